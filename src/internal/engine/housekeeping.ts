/** The loops that a run has one of, whatever its pools. Each is safe in every process at once. */
import * as Effect from "effect/Effect"
import type * as Latch from "effect/Latch"
import { randomUUID } from "node:crypto"
import { hostname } from "node:os"
import type { StoreError } from "../../Errors.ts"
import type { Presence } from "../store/model.ts"
import { inRealTime } from "../util/time.ts"
import type { ResolvedPool } from "./config.ts"
import { reconnectDelay } from "./Connectivity.ts"
import type { Runtime } from "./runtime.ts"

const announceEvery = 5_000

const clamp = (value: number, least: number, most: number): number => Math.min(Math.max(value, least), most)

/** Recovers the jobs of dead workers, and prunes. */
export const runMaintenance = Effect.fnUntraced(function* (
  { store, connectivity }: Runtime,
  resolved: ReadonlyArray<ResolvedPool>
): Effect.fn.Return<never, StoreError> {
  const leases = resolved.flatMap(({ handlers }) => handlers.map(({ config }) => config.lease))
  const every = clamp(Math.min(...leases) / 4, 100, 5_000)
  while (true) {
    const dueIn = yield* connectivity.persist(store.worker.maintain)
    yield* Effect.sleep(Math.max(dueIn ?? every, 1))
  }
})

/** Keeps a LISTEN connection. Without it nothing is lost, and jobs wait for the next poll. */
export const runWakeups = Effect.fnUntraced(function* (
  { store, connectivity }: Runtime,
  resolved: ReadonlyArray<ResolvedPool>
): Effect.fn.Return<never> {
  const checkEvery = clamp(2 * Math.min(...resolved.map(({ pollInterval }) => pollInterval)), 1_000, 10_000)
  let failures = 0
  let warned = false
  let listening = false
  const onListening = Effect.suspend(() => {
    const resumed = warned
    listening = true
    failures = 0
    warned = false
    return resumed ? Effect.logInfo("Listening for wake-ups again") : Effect.void
  })
  // The store's checks begin once LISTEN has been answered, and a connection can go silent before that.
  const unanswered =
    store.origin.kind === "postgres"
      ? Effect.flatMap(inRealTime(Effect.sleep(checkEvery + 5_000)), () =>
          listening ? Effect.never : Effect.fail({ message: "LISTEN was not answered." })
        )
      : Effect.never
  while (true) {
    listening = false
    const error = yield* Effect.flip(Effect.raceFirst(store.signals.listen(checkEvery, onListening), unanswered))
    if (!warned && connectivity.isUp()) {
      warned = true
      yield* Effect.logWarning(`Not listening for wake-ups, so jobs wait for the next poll: ${error.message}`)
    }
    yield* Effect.sleep(yield* reconnectDelay(++failures, 10_000))
  }
})

const toPresence = ({ queue, concurrency, handlers, crons }: ResolvedPool): Presence => ({
  id: randomUUID(),
  queue,
  host: hostname(),
  pid: process.pid,
  concurrency,
  jobs: Object.fromEntries(handlers.map(({ config }) => [config.definition.name, config.definition.limits])),
  schedules: Object.fromEntries(crons.map(({ name, timetable }) => [name, timetable.version]))
})

/** Tells the store that these pools are alive and what they have done, and at the end that they have gone. */
export const runPresence = Effect.fnUntraced(function* (
  { store, connectivity, metrics, polls }: Runtime,
  resolved: ReadonlyArray<ResolvedPool>,
  announced: Latch.Latch
) {
  const pools = resolved.map(toPresence)
  const leave = Effect.suspend(() =>
    Effect.andThen(store.worker.announce([], metrics.take()), store.worker.leave(pools.map(({ id }) => id)))
  )
  yield* Effect.addFinalizer(() =>
    connectivity.isUp() ? Effect.ignore(Effect.timeout(Effect.interruptible(leave), 1_000)) : Effect.void
  )
  while (true) {
    yield* connectivity.persist(store.worker.announce(pools, metrics.take()))
    yield* announced.open
    if (!polls) yield* metrics.alarm.wait()
    yield* Effect.sleep(announceEvery)
  }
}, Effect.scoped)
