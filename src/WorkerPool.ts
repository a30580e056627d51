/** A pool works one queue, with a number of slots that its members share. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import type { PoolError } from "./Errors.ts"
import { type ResolvedPool, resolvePools } from "./internal/engine/config.ts"
import type { AnyConfig, PoolEntryTypeId } from "./internal/engine/poolEntry.ts"
import { CurrentRun, type Health, runsOnStore } from "./internal/engine/Runs.ts"
import { startInBackground, workPools } from "./internal/engine/Supervisor.ts"
import type { Defined } from "./internal/job/definition.ts"
import type { JobStore } from "./JobStore.ts"
import type { WorkerConfig } from "./WorkerConfig.ts"

export type { Health }

/** The options of a pool. */
export interface Options {
  /** How many handlers run at once in this process. Default 10. A batch takes one slot. */
  readonly concurrency?: number | undefined
  /**
   * How often an idle pool looks for jobs, in case a wake-up was lost. Default 5 s. Each look is one query. Jobs start
   * on time without it.
   */
  readonly pollInterval?: Duration.Input | undefined
  /**
   * How long running handlers get to finish at shutdown. Default 25 s. Keep it 5 s shorter than the time that the
   * platform allows before it kills the process.
   */
  readonly gracefulShutdownTimeout?: Duration.Input | undefined
  /** A job, or several, to enqueue in the same commit as each death in this queue. Their own deaths enqueue none. */
  readonly onDead?: Alert | ReadonlyArray<Alert> | undefined
}

/** The payload of an `onDead` job. */
export const Death = Schema.Struct({
  id: Schema.String,
  name: Schema.String,
  queue: Schema.String,
  reason: Schema.String
})

type Alert = Defined & { readonly enqueue: (death: typeof Death.Type) => unknown }

/** A queue and the configs that work it. They need the services `R`, and their layers can fail with `E`. */
export interface WorkerPool<out R = never, out E = never> extends Options {
  /** The queue that it works. */
  readonly name: string
  readonly members: ReadonlyArray<WorkerConfig<R, E>>
}

type Of<Config extends AnyConfig, Key extends "_R" | "_E"> = ReturnType<
  NonNullable<Config[typeof PoolEntryTypeId][Key]>
>

/** A pool with any services and errors. */
export type Any = WorkerPool<unknown, unknown>

/** The services that the handlers of these pools need. */
export type Services<Pool extends Any> = Of<Pool["members"][number], "_R">

/** What the layers provided to these pools can fail with. */
export type Errors<Pool extends Any> = Of<Pool["members"][number], "_E">

/**
 * Defines the pool that works a queue. Nothing is checked or started until it is given to `run` or `layer`.
 *
 * **Example**
 *
 * ```ts
 * import { Effect } from "effect"
 * import { Job, WorkerConfig, WorkerPool } from "millrace"
 *
 * const SendDigest = Job.make("send-digest", { queue: "mail" })
 * const sendDigest = WorkerConfig.make(SendDigest, () => Effect.log("sent"))
 *
 * export const mail = WorkerPool.named("mail", [sendDigest], { concurrency: 5 })
 * ```
 */
export const named = <Config extends AnyConfig>(
  queue: string,
  members: ReadonlyArray<Config>,
  options?: Options
): WorkerPool<Of<Config, "_R">, Of<Config, "_E">> =>
  // A union of configs is a config of the unions, which the compiler cannot see through the type parameter.
  ({ ...options, name: queue, members: members as ReadonlyArray<AnyConfig> as ReadonlyArray<WorkerConfig> })

/** Restores the error type of user code, which is `unknown` inside the engine. */
const typed = <Pool extends Any, R>(
  effect: Effect.Effect<void, unknown, R>
): Effect.Effect<void, PoolError | Errors<Pool>, R> => effect as Effect.Effect<void, never, R>

/**
 * Works the enabled pools until `shutdown` or the first failure. Interrupting it also drains them. A database outage is
 * not a failure: the pools wait, and resume.
 *
 * **Example**
 *
 * ```ts
 * import { Effect } from "effect"
 * import { Job, MemoryStore, WorkerConfig, WorkerPool } from "millrace"
 *
 * const Ping = Job.make("ping")
 * const pools = [WorkerPool.named("default", [WorkerConfig.make(Ping, () => Effect.log("pong"))])]
 *
 * const program = Effect.gen(function* () {
 *   yield* Effect.forkChild(WorkerPool.run(pools))
 *   const { id } = yield* Ping.enqueue()
 *   yield* Ping.await(id)
 *   yield* WorkerPool.shutdown(pools)
 * })
 *
 * await Effect.runPromise(Effect.provide(program, MemoryStore.layer))
 * ```
 */
export const run = <Pool extends Any>(
  pools: ReadonlyArray<Pool>
): Effect.Effect<void, PoolError | Errors<Pool>, Services<Pool> | JobStore> =>
  typed<Pool, JobStore>(Effect.flatMap(resolvePools(pools), (enabledPools) => workPools(enabledPools)))

/**
 * Works the pools for as long as the layer lives. It fails if they cannot start, and restarts them if they fail later.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Layer } from "effect"
 * import { Job, MemoryStore, WorkerConfig, WorkerPool } from "millrace"
 *
 * const Ping = Job.make("ping")
 * const pool = WorkerPool.named("default", [WorkerConfig.make(Ping, () => Effect.log("pong"))])
 * const Live = Layer.provideMerge(WorkerPool.layer([pool]), MemoryStore.layer)
 *
 * const program = Effect.flatMap(Ping.enqueue(), ({ id }) => Ping.await(id))
 * await Effect.runPromise(Effect.provide(program, Live))
 * ```
 */
export const layer = <Pool extends Any>(
  pools: ReadonlyArray<Pool>
): Layer.Layer<never, PoolError | Errors<Pool>, Services<Pool> | JobStore> =>
  Layer.effectDiscard(Effect.flatMap(resolvePools(pools), (enabledPools) => typed(startInBackground(enabledPools))))

/**
 * Drains the call of `run` or `layer` that works these pools, and waits until it has ended. Inside a handler it does not
 * wait. The example for `run` shows its use.
 */
export const shutdown = Effect.fnUntraced(function* (
  pools: ReadonlyArray<Any>
): Effect.fn.Return<void, never, JobStore> {
  // A run that has only just been forked gets to start first.
  yield* Effect.yieldNow
  const ownRun = yield* CurrentRun
  const runs = (yield* runsOnStore).filter(({ queues }) => pools.some(({ name }) => queues.includes(name)))
  for (const run of runs) yield* run.shutdown.open
  for (const run of runs) if (run !== ownRun) yield* run.ended.await
})

/**
 * Reports whether this process's pools on this store are live and ready. With none running, both are false.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Layer } from "effect"
 * import { Job, MemoryStore, WorkerConfig, WorkerPool } from "millrace"
 *
 * const pool = WorkerPool.named("default", [WorkerConfig.make(Job.make("ping"), () => Effect.void)])
 * const Live = Layer.provideMerge(WorkerPool.layer([pool]), MemoryStore.layer)
 *
 * console.log(await Effect.runPromise(Effect.provide(WorkerPool.health, Live)))
 * ```
 */
export const health: Effect.Effect<Health, never, JobStore> = Effect.map(runsOnStore, (runs) => {
  const all = runs.map((run) => run.health())
  return {
    live: all.length > 0 && all.every(({ live }) => live),
    ready: all.length > 0 && all.every(({ ready }) => ready)
  }
})

/** Connections reserved for the application itself, and for a transactional handler that wants a second connection. */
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

/**
 * Returns settings that fit the enabled pools, for the `client` option of `PgStore.layerUrl`. The engine opens its own
 * connections in addition.
 *
 * **Example**
 *
 * ```ts
 * import { Config, Effect, Layer } from "effect"
 * import { Job, WorkerConfig, WorkerPool } from "millrace"
 * import { PgStore } from "millrace/postgres"
 *
 * const pools = [WorkerPool.named("default", [WorkerConfig.transactional(Job.make("ping"), () => Effect.void)])]
 *
 * export const Store = Layer.unwrap(
 *   Effect.map(WorkerPool.poolConfigFor(pools), (client) => PgStore.layerUrl(Config.Redacted("DATABASE_URL"), { client }))
 * )
 * ```
 */
export const poolConfigFor = (
  pools: ReadonlyArray<Any>
): Effect.Effect<{ readonly maxConnections: number; readonly acquireTimeout: Duration.Input }, PoolError> =>
  Effect.map(resolvePools(pools), (enabledPools) => ({
    maxConnections: enabledPools.reduce((sum, pool) => sum + connectionsFor(pool), spareConnections),
    acquireTimeout: "30 seconds"
  }))
