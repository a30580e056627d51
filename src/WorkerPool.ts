/** A pool works one queue, with a number of slots that its members share. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { PoolError } from "./Errors.ts"
import { type ResolvedPool, resolvePools } from "./internal/engine/config.ts"
import type { AnyConfig, PoolEntryTypeId } from "./internal/engine/poolEntry.ts"
import { CurrentRun, type Health, runsOnStore, withRun } from "./internal/engine/Runs.ts"
import { startInBackground, supervise } from "./internal/engine/Supervisor.ts"
import type { JobStore } from "./JobStore.ts"
import type { WorkerConfig } from "./WorkerConfig.ts"

export type { Health }

export interface Options {
  /** How many handlers run at once in this process. Default 10. A batch takes one slot. */
  readonly concurrency?: number | undefined
  /** How long a job can wait if its wake-up is lost. Default 5 s. Jobs start on time without it. */
  readonly pollInterval?: Duration.Input | undefined
  /** How long running handlers get to finish at shutdown. Default 25 s. Keep it 5 s short of the platform's own. */
  readonly gracefulShutdownTimeout?: Duration.Input | undefined
}

export interface WorkerPool<out R = never, out E = never> extends Options {
  /** The queue that it works. */
  readonly name: string
  readonly members: ReadonlyArray<WorkerConfig<R, E>>
}

type Of<Config extends AnyConfig, Key extends "_R" | "_E"> = ReturnType<
  NonNullable<Config[typeof PoolEntryTypeId][Key]>
>

export type Any = WorkerPool<unknown, unknown>

/** The services that the handlers of these pools need. */
export type Services<Pool extends Any> = Of<Pool["members"][number], "_R">

/** What their provided layers can fail with. */
export type Errors<Pool extends Any> = Of<Pool["members"][number], "_E">

export const named = <Config extends AnyConfig>(
  queue: string,
  members: ReadonlyArray<Config>,
  options?: Options
): WorkerPool<Of<Config, "_R">, Of<Config, "_E">> =>
  // A union of configs is a config of the unions, which the compiler cannot see through the type parameter.
  ({ ...options, name: queue, members: members as ReadonlyArray<AnyConfig> as ReadonlyArray<WorkerConfig> })

/** The engine forgets the types of user code, and these are the ones that it can have. */
const typed = <Pool extends Any, R>(
  effect: Effect.Effect<void, unknown, R>
): Effect.Effect<void, PoolError | Errors<Pool>, R> => effect as Effect.Effect<void, never, R>

/**
 * Works the enabled pools until `shutdown` or the first failure. Being interrupted drains them too. A database outage
 * is no failure: the pools wait, and resume.
 */
export const run = <Pool extends Any>(
  pools: ReadonlyArray<Pool>
): Effect.Effect<void, PoolError | Errors<Pool>, Services<Pool> | JobStore> =>
  typed<Pool, JobStore>(
    Effect.flatMap(resolvePools(pools), (resolved) => withRun(resolved, (self) => supervise(self, resolved)))
  )

/** Works the pools for as long as the layer lives. It fails if they cannot start, and restarts them if they fail later. */
export const layer = <Pool extends Any>(
  pools: ReadonlyArray<Pool>
): Layer.Layer<never, PoolError | Errors<Pool>, Services<Pool> | JobStore> =>
  Layer.effectDiscard(Effect.flatMap(resolvePools(pools), (resolved) => typed(startInBackground(resolved))))

/** Drains the run that these pools are part of, and waits until it has ended. Inside a handler it does not wait. */
export const shutdown = Effect.fnUntraced(function* (
  pools: ReadonlyArray<Any>
): Effect.fn.Return<void, never, JobStore> {
  // A run that has only just been forked gets to start first.
  yield* Effect.yieldNow
  const own = yield* CurrentRun
  const runs = (yield* runsOnStore).filter(({ queues }) => pools.some(({ name }) => queues.includes(name)))
  for (const one of runs) yield* one.shutdown.open
  for (const one of runs) if (one !== own) yield* one.ended.await
})

/** Of the pools running on this store in this process. With none running, both are false. */
export const health: Effect.Effect<Health, never, JobStore> = Effect.map(runsOnStore, (runs) => {
  const all = runs.map((one) => one.health())
  return {
    live: all.length > 0 && all.every(({ live }) => live),
    ready: all.length > 0 && all.every(({ ready }) => ready)
  }
})

/** Left over for the application itself, and for a transactional handler that wants a second connection. */
const spareConnections = 4

const connectionsFor = ({ concurrency, handlers, loops }: ResolvedPool): number => {
  const slotsOf = (transactional: boolean): number =>
    handlers
      .filter(({ config }) => (config.mode === "transactional") === transactional)
      .reduce((sum, { config }) => Math.min(sum + config.concurrency, concurrency), 0)
  // Other handlers hold a connection for part of their time at most.
  const shared = Math.min(Math.ceil(slotsOf(false) / 2), 10)
  return Math.min(slotsOf(true) + shared, concurrency) + loops.reduce((sum, loop) => sum + loop.maxConcurrency, 0)
}

/** Options for `PgClient.layer` that fit the enabled pools. The engine's own connections come on top of these. */
export const poolConfigFor = (
  pools: ReadonlyArray<Any>
): Effect.Effect<{ readonly maxConnections: number; readonly acquireTimeout: Duration.Input }, PoolError> =>
  Effect.map(resolvePools(pools), (resolved) => ({
    maxConnections: resolved.reduce((sum, pool) => sum + connectionsFor(pool), spareConnections),
    acquireTimeout: "30 seconds"
  }))
