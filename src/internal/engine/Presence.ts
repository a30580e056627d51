/** Tells the store that a run's pools are alive and what they have done, and at the end that they have gone. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schedule from "effect/Schedule"
import { hostname } from "node:os"
import { JobStore } from "../../JobStore.ts"
import { describeUnserved } from "../admin/words.ts"
import type { Declared, LivePool } from "../store/model.ts"
import { uniqueId } from "../util/ids.ts"
import type { ResolvedPool } from "./config.ts"
import { Connectivity } from "./Connectivity.ts"
import { Metrics } from "./Metrics.ts"
import type { Handler } from "./poolEntry.ts"
import { forkReported } from "./Supervision.ts"

interface Service {
  /** Waits until the store knows of the pools. Until then, another version of a schedule could take it over. */
  readonly announced: Effect.Effect<void>
  /** Has each announcement say which claims the pool holds, so that operators can find a running job's worker. */
  readonly watchClaims: (pool: ResolvedPool, tokens: () => ReadonlyArray<string>) => void
}

const announceEvery = 5_000

const declaredAs = (queue: string, { name, definition }: Handler): Declared => ({
  version: definition.version,
  ordered: definition.limits.ordered,
  ...(name === definition.name && queue === definition.queue
    ? { hasFormer: definition.formerly.length > 0 || undefined }
    : { root: definition.name })
})

const describe = ({ queue, concurrency, handlers, crons }: ResolvedPool): Effect.Effect<LivePool> =>
  Effect.map(uniqueId, (id) => ({
    id,
    queue,
    host: hostname(),
    pid: process.pid,
    concurrency,
    jobs: Object.fromEntries(
      handlers.map(({ config: { name, definition } }) => [
        name,
        { ...definition.limits, version: definition.version, keyed: definition.keyOf !== undefined }
      ])
    ),
    declared: Object.fromEntries(handlers.map(({ config }) => [config.name, declaredAs(queue, config)])),
    schedules: Object.fromEntries(crons.map(({ name, timetable }) => [name, timetable.version]))
  }))

/** Jobs stay in the queue that they were enqueued on, which their definition may have left since. */
const warnOfUnserved = Effect.fnUntraced(function* (pools: ReadonlyArray<LivePool>) {
  const store = yield* JobStore
  const places = pools.flatMap(({ queue, jobs }) => Object.keys(jobs).map((name) => ({ queue, name })))
  const strays = yield* store.worker.elsewhere(places)
  const workers = strays.length === 0 ? [] : yield* store.admin.workers
  for (const { queue, name, count } of strays) {
    const served = places.find((place) => place.name === name)?.queue ?? queue
    if (workers.some((pool) => pool.queue === queue && pool.jobs.some((job) => job.name === name))) continue
    yield* Effect.logWarning(describeUnserved(count, name, queue, served))
  }
})

const make = Effect.fnUntraced(function* (pools: ReadonlyArray<ResolvedPool>) {
  const { worker, capabilities } = yield* JobStore
  const connectivity = yield* Connectivity
  const metrics = yield* Metrics
  const livePools = yield* Effect.forEach(pools, describe)
  const announced = Latch.makeUnsafe(false)
  const claims = new Map<ResolvedPool, () => ReadonlyArray<string>>()

  const leave = Effect.suspend(() =>
    Effect.andThen(worker.announce([], metrics.take()), worker.leave(livePools.map(({ id }) => id)))
  )
  yield* Effect.addFinalizer(() =>
    connectivity.isUp() ? Effect.ignore(Effect.timeout(Effect.interruptible(leave), 1_000)) : Effect.void
  )
  const round = Effect.gen(function* () {
    const holding = livePools.map((pool, index) => ({ ...pool, claims: claims.get(pools[index])?.() }))
    yield* connectivity.persist(worker.announce(holding, metrics.take()))
    yield* announced.open
    if (!capabilities.shared) yield* metrics.alarm.wait()
  })
  yield* forkReported(Effect.repeat(round, Schedule.spaced(announceEvery)))
  yield* Effect.forkScoped(Effect.andThen(announced.await, Effect.ignore(warnOfUnserved(livePools))))
  return { announced: announced.await, watchClaims: (pool, tokens) => void claims.set(pool, tokens) } satisfies Service
})

export class Presence extends Context.Service<Presence, Service>()("millrace/engine/Presence") {
  static readonly make = make
}
