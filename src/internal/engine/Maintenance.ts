/** Recovers the jobs of dead workers, and deletes old rows. It is safe to run in every process at once. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Num from "effect/Number"
import { JobStore } from "../../JobStore.ts"
import { makeAlarm } from "../util/alarm.ts"
import type { ResolvedPool } from "./config.ts"
import { Connectivity } from "./Connectivity.ts"
import { forkReported } from "./Supervision.ts"

const make = Effect.fnUntraced(function* (pools: ReadonlyArray<ResolvedPool>) {
  const store = yield* JobStore
  const connectivity = yield* Connectivity
  const leases = pools.flatMap(({ handlers }) => handlers.map(({ config }) => config.lease))
  const every = Num.clamp(Math.min(...leases) / 4, { minimum: 100, maximum: 5_000 })
  const alarm = makeAlarm()
  yield* store.signals.subscribe("maintenance", alarm.ring)
  const recover = Effect.flatMap(connectivity.persist(store.worker.recover), (dueIn) =>
    alarm.wait(Math.max(dueIn ?? every, 1))
  )
  // Jobs go on without pruning, so a failure here neither ends the run nor counts as an outage.
  const prune = store.worker.prune.pipe(
    Effect.catch((error) => {
      // The other loops report a lost connection. A statement that was cancelled for its time is this one's to tell.
      if (error.retryable && error.code !== "57014") return Effect.undefined
      return Effect.as(Effect.logWarning(`Pruning failed, and is tried again in a minute: ${error.message}`), 60_000)
    }),
    Effect.flatMap((dueIn) => Effect.sleep(Math.max(dueIn ?? every, 1)))
  )
  yield* forkReported(Effect.forever(recover))
  yield* forkReported(Effect.forever(prune))
})

export class Maintenance extends Context.Service<Maintenance, void>()("millrace/engine/Maintenance") {
  static readonly make = make
}
