/** Runs handlers in worker threads, so that CPU-bound work blocks neither the leases nor a server beside them. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import type * as SqlClient from "effect/sql/SqlClient"
import { availableParallelism } from "node:os"
import { isAbsolute } from "node:path"
import { workerData } from "node:worker_threads"
import { PoolEntryTypeId } from "./internal/engine/poolEntry.ts"
import { makeInline } from "./internal/threads/host/inline.ts"
import { inThread, Threads } from "./internal/threads/inThread.ts"
import { defaultTasksPerThread, maxTasksPerThread } from "./internal/threads/share.ts"
import { must, problemsOf, required, wholeFrom } from "./internal/util/options.ts"
import { invalidDefinition } from "./internal/util/problems.ts"
import type { WorkerConfig } from "./WorkerConfig.ts"

export { Threads }

/** Options for `Threads.make`. */
export interface MakeOptions<E> {
  /**
   * The thread's `SqlClient`. Default: a copy of the application's. Needed only where that has settings which are
   * functions, and so cannot be copied. Its pool is not held to `maxConnections`.
   */
  readonly client?: Layer.Layer<SqlClient.SqlClient, E> | undefined
}

const check = (subject: string, problems: ReadonlyArray<string>): void => {
  if (problems.length > 0) throw invalidDefinition(subject, problems)
}

const makeShape = {
  moduleUrl: required(
    must(
      "the module's own import.meta.url",
      (url) => Predicate.isString(url) && (url.startsWith("file:") || isAbsolute(url))
    )
  ),
  config: required(
    must(
      "the WorkerConfig of a job (schedules and continuous jobs always run inline)",
      (config) => (config as Partial<WorkerConfig> | null)?.[PoolEntryTypeId]?.kind === "handler"
    )
  ),
  options: { client: must("a Layer", Layer.isLayer) }
}

/**
 * Makes a config run in a thread. The module must export the result: each thread imports it from `moduleUrl`, and
 * builds its own `SqlClient`, `JobStore` and provided layers, once. Every other service must have been provided.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Layer, Schema } from "effect"
 * import { Job, MemoryStore, Threads, WorkerConfig, WorkerPool } from "millrace"
 * import { isMainThread } from "node:worker_threads"
 *
 * const Square = Job.make("square", { payload: Schema.Int, result: Schema.Int })
 *
 * export const squaring = Threads.make(import.meta.url, WorkerConfig.make(Square, (n) => Effect.succeed(n * n)))
 *
 * // Each thread imports this module too. In an application, what follows goes in another.
 * if (isMainThread) {
 *   const App = WorkerPool.layer([WorkerPool.named("default", [squaring])]).pipe(
 *     Layer.provideMerge([Threads.layer(), MemoryStore.layer])
 *   )
 *   const program = Effect.flatMap(Square.enqueue(7), ({ id }) => Square.await(id))
 *   console.log(await Effect.runPromise(Effect.provide(program, App)))
 * }
 * ```
 *
 * Throws `InvalidDefinition` if an argument is bad.
 */
export const make = <E, E2 = never>(
  moduleUrl: string,
  config: WorkerConfig<SqlClient.SqlClient, E>,
  options: MakeOptions<E2> = {}
): WorkerConfig<Threads, E> => {
  check("Threads.make", problemsOf(makeShape, { moduleUrl, config, options }))
  return inThread(config, { module: moduleUrl, exported: true }, options.client)
}

/** Options for `Threads.layer`. */
export interface Options {
  /** The number of threads. Default: one fewer than the machine's cores, and at least 1. With 0 every handler runs inline. */
  readonly size?: number | undefined
  /**
   * The most attempts in one thread, from all queues together. Default: as many as the pools have slots. With 1 no job
   * shares a thread, no more than `size` run at once, and one that reaches its time limit is terminated at once.
   */
  readonly tasksPerThread?: number | undefined
  /**
   * Database connections, split evenly among the threads with at least 2 for each. Default: 20, or more if the pools
   * need them for their transactional handlers, up to 20 for each pool.
   */
  readonly maxConnections?: number | undefined
}

const layerShape = {
  size: wholeFrom(0),
  tasksPerThread: wholeFrom(1, maxTasksPerThread),
  maxConnections: wholeFrom(1)
}

const startedInThread =
  "A worker thread has imported a module that starts the application. Move Threads.make to a module of its own."

/**
 * Provides a pool of threads, each started when it is first needed, and closed with the layer.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Layer } from "effect"
 * import { Job, MemoryStore, Threads, WorkerConfig, WorkerPool } from "millrace"
 * import { isMainThread, threadId } from "node:worker_threads"
 *
 * const Where = Job.make("where")
 *
 * export const logging = Threads.make(import.meta.url, WorkerConfig.make(Where, () => Effect.log("In thread", threadId)))
 *
 * if (isMainThread) {
 *   const App = WorkerPool.layer([WorkerPool.named("default", [logging])]).pipe(
 *     Layer.provide(Threads.layer({ size: 2, tasksPerThread: 1 })),
 *     Layer.provideMerge(MemoryStore.layer)
 *   )
 *   const program = Effect.flatMap(Where.enqueue(), ({ id }) => Where.await(id))
 *   await Effect.runPromise(Effect.provide(program, App))
 * }
 * ```
 *
 * Throws `InvalidDefinition` if an option is bad.
 */
export const layer = (options: Options = {}): Layer.Layer<Threads> => {
  check("Threads.layer", problemsOf(layerShape, options))
  const {
    maxConnections,
    size = Math.max(1, availableParallelism() - 1),
    tasksPerThread = defaultTasksPerThread
  } = options
  const threaded = Effect.gen(function* () {
    // Each thread would start threads of its own, without end.
    if (Predicate.hasProperty(workerData, "millrace")) return yield* Effect.die(new Error(startedInThread))
    // Imported here, so that an application without threads does not load RPC and the driver.
    const { makeForwarder } = yield* Effect.promise(() => import("./internal/threads/host/forward.ts"))
    return yield* makeForwarder({ size, tasksPerThread, maxConnections })
  })
  return Layer.effect(
    Threads,
    Effect.map(size === 0 ? makeInline : threaded, (makeExecutor) => ({ makeExecutor }))
  )
}
