/** Listens for other processes' signals. Without them nothing is lost, and jobs wait for the next poll. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Num from "effect/Number"
import * as Schedule from "effect/Schedule"
import { JobStore } from "../../JobStore.ts"
import { inRealTime } from "../util/time.ts"
import type { ResolvedPool } from "./config.ts"
import { Connectivity, reconnecting } from "./Connectivity.ts"
import { forkReported } from "./Supervision.ts"

const make = Effect.fnUntraced(function* (pools: ReadonlyArray<ResolvedPool>) {
  const { signals, capabilities } = yield* JobStore
  const connectivity = yield* Connectivity
  const pollInterval = Math.min(...pools.map((pool) => pool.pollInterval))
  const checkEvery = Num.clamp(2 * pollInterval, { minimum: 1_000, maximum: 10_000 })
  let warned = false
  let listening = false

  const onListening = Effect.suspend(() => {
    const resumed = warned
    listening = true
    warned = false
    return resumed ? Effect.logInfo("Listening for wake-ups again") : Effect.void
  })
  const warn = ({ message }: { readonly message: string }) => {
    if (warned || !connectivity.isUp()) return Effect.void
    warned = true
    return Effect.logWarning(`Not listening for wake-ups, so jobs wait for the next poll: ${message}`)
  }
  // The store starts checking the connection only after LISTEN returns, so this times out a LISTEN that hangs.
  const listenTimeout = capabilities.singleSession
    ? Effect.never
    : Effect.flatMap(inRealTime(Effect.sleep(checkEvery + 5_000)), () =>
        listening ? Effect.never : Effect.fail({ message: "LISTEN was not answered." })
      )
  const listen = Effect.suspend(() => {
    listening = false
    return Effect.tapError(Effect.raceFirst(signals.listen(checkEvery, onListening), listenTimeout), warn)
  })
  // The retry delays start again from the shortest after a connection that worked.
  const untilLost = Effect.ignore(Effect.retry(listen, { until: () => listening, schedule: reconnecting(10_000) }))
  if (capabilities.shared) yield* forkReported(Effect.repeat(untilLost, Schedule.jittered(Schedule.spaced(40))))
})

export class Wakeups extends Context.Service<Wakeups, void>()("millrace/engine/Wakeups") {
  static readonly make = make
}
