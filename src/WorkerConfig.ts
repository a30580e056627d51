/** A worker config joins a job to its handler. It is a plain record: change it by spreading it. */
import type * as Cause from "effect/Cause"
import type * as DateTime from "effect/DateTime"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { Pipeable } from "effect/Pipeable"
import type * as Scope from "effect/Scope"
import {
  type DeadLetter,
  type ForeignTransaction,
  InvalidDefinition,
  type InvalidPayload,
  type LeaseLost,
  type NackOptions,
  type Retry,
  type StoreError
} from "./Errors.ts"
import { type Mode, type PoolEntry, PoolEntryTypeId, toConfig } from "./internal/engine/poolEntry.ts"
import { show } from "./internal/util/options.ts"
import type { Job } from "./Job.ts"
import type { JobStore } from "./JobStore.ts"

/** What a handler is told about the attempt that it is running. */
export interface Attempt {
  /** The job's id. */
  readonly id: string
  /** The same for every attempt of this job, and for no other work. Unlike `id`, it is not given again after a failover. */
  readonly idempotencyKey: string
  /** The attempt's number, from 1. It rises only when a retry is used. */
  readonly number: number
  /** Whether a failure now would send the job to the dead-letter queue. */
  readonly isLast: boolean
  readonly enqueuedAt: DateTime.Utc
  /** Reports how far the job has come, as JSON of at most 16 KiB. The latest wins, and no transaction rolls it back. */
  readonly progress: (value: unknown) => Effect.Effect<void, InvalidPayload>
}

/** A job that a manual or batched handler settles itself. Only the first settlement counts. */
export interface Claim<Payload, Result> {
  readonly payload: Payload
  readonly attempt: Attempt
  /** Completes the job. Inside a transaction it commits with it, and a rollback leaves the claim unsettled. */
  readonly ack: (result: Result) => Effect.Effect<void, LeaseLost | ForeignTransaction | StoreError>
  /** Ends the attempt as a failure: the job is retried, or goes to the dead-letter queue. */
  readonly fail: (error: Retry | DeadLetter) => Effect.Effect<void, LeaseLost>
  /** Puts the job back without using a retry. */
  readonly nack: (options?: NackOptions) => Effect.Effect<void, LeaseLost>
}

/** A handler's share of its pool, its lease and its time limit. */
export interface Timings {
  /** The most of its pool's slots that this job may take. Default: all of them. */
  readonly concurrency?: number | undefined
  /**
   * The lease: how long a claim lasts without a renewal. Default 60 s. A longer lease delays recovery from a crash. A
   * shorter one is lost in a shorter outage.
   */
  readonly visibilityTimeout?: Duration.Input | undefined
  /** How often the lease is renewed. Default: a quarter of the lease. Each renewal is a write to the store. */
  readonly jobHeartbeatInterval?: Duration.Input | undefined
  /** How long a handler may run before it is interrupted, which uses a retry. Default: no limit. */
  readonly maxJobDuration?: Duration.Input | undefined
}

type Hook<Event, R> = (event: Event & { readonly attempt: Attempt }) => Effect.Effect<unknown, unknown, R>

/** Effects that run once an outcome is committed. If one fails, that is logged and changes nothing. */
export interface Hooks<Payload, Result, R1, R2, R3> {
  /** Runs when the job has completed. */
  readonly onSuccess?: Hook<{ readonly payload: Payload; readonly result: Result }, R1> | undefined
  /** Runs when an attempt has failed and the job will be retried. */
  readonly onRetry?: Hook<{ readonly payload: Payload; readonly cause: Cause.Cause<unknown> }, R2> | undefined
  /** Runs when a failed attempt has sent the job to the dead-letter queue. */
  readonly onDeadLetter?: Hook<{ readonly payload: Payload; readonly reason: string }, R3> | undefined
}

/** The options of a handler. */
export interface Options<Payload, Result, R1, R2, R3> extends Timings {
  /**
   * Effects to run after each outcome. Default: none. A hook waits for its job's outcome to be written, and then runs in
   * one of the pool's slots.
   */
  readonly hooks?: Hooks<Payload, Result, R1, R2, R3> | undefined
}

/** A member of a pool. It needs the services `R`, and the layers provided to it can fail with `E`. */
export interface WorkerConfig<out R = never, out E = never> extends Timings, Pipeable {
  readonly [PoolEntryTypeId]: PoolEntry & { readonly _R?: () => R; readonly _E?: () => E }
}

/** The services that a handler needs from the application. The pool itself provides a `Scope` and the store. */
export type Needs<R> = Exclude<R, Scope.Scope | JobStore>

type Handler<Payload, Result, R> = (payload: Payload, attempt: Attempt) => Effect.Effect<NoInfer<Result>, unknown, R>

const inMode =
  (mode: Mode) =>
  <R>(job: unknown, handler: unknown, options?: object): WorkerConfig<R> =>
    toConfig({ kind: "handler", mode }, { job, handler, ...options })

/**
 * Joins a job to a handler whose return value completes the job. The handler runs at least once.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Job, WorkerConfig } from "millrace"
 *
 * const Double = Job.make("double", { payload: Schema.Int, result: Schema.Int })
 *
 * export const double = WorkerConfig.make(Double, (n) => Effect.succeed(n * 2), { maxJobDuration: "1 minute" })
 * ```
 */
export const make: <Payload, Result, R, R1 = never, R2 = never, R3 = never>(
  job: Job<Payload, Result, never>,
  handler: Handler<Payload, Result, R>,
  options?: Options<Payload, Result, R1, R2, R3>
) => WorkerConfig<Needs<R | R1 | R2 | R3>> = inMode("make")

/**
 * Like `make`, but runs the handler and the ack in one transaction, so its database writes commit exactly once. Each
 * running handler holds a connection.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { SqlClient } from "effect/sql/SqlClient"
 * import { Job, WorkerConfig } from "millrace"
 *
 * const Credit = Job.make("credit", { payload: Schema.Struct({ account: Schema.String, cents: Schema.Int }) })
 *
 * export const credit = WorkerConfig.transactional(
 *   Credit,
 *   Effect.fn(function* ({ account, cents }) {
 *     const sql = yield* SqlClient
 *     yield* sql`update accounts set balance = balance + ${cents} where id = ${account}`
 *   })
 * )
 * ```
 */
export const transactional: typeof make = inMode("transactional")

/**
 * Joins a job to a handler that settles its claim itself. A handler that returns without doing so uses a retry.
 *
 * **Example**
 *
 * ```ts
 * import { Schema } from "effect"
 * import { Job, WorkerConfig } from "millrace"
 *
 * const Remind = Job.make("remind", { payload: Schema.String })
 *
 * export const remind = WorkerConfig.manual(Remind, (claim) =>
 *   new Date().getHours() < 8 ? claim.nack({ delay: "1 hour" }) : claim.ack()
 * )
 * ```
 */
export const manual: <Payload, Result, R, R1 = never, R2 = never, R3 = never>(
  job: Job<Payload, Result, never>,
  handler: (claim: Claim<Payload, Result>) => Effect.Effect<unknown, unknown, R>,
  options?: Options<Payload, Result, R1, R2, R3>
) => WorkerConfig<Needs<R | R1 | R2 | R3>> = inMode("manual")

/**
 * Like `manual`, for up to `batchSize` ready jobs at once (at most 10,000). A batch takes one slot, and never waits to
 * fill up.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Job, WorkerConfig } from "millrace"
 *
 * const Index = Job.make("index", { payload: Schema.String })
 *
 * export const index = WorkerConfig.batched(
 *   Index,
 *   Effect.fn(function* (claims) {
 *     yield* Effect.log("indexing", claims.map(({ payload }) => payload))
 *     yield* Effect.forEach(claims, (claim) => claim.ack(), { concurrency: "unbounded" })
 *   }),
 *   { batchSize: 100 }
 * )
 * ```
 */
export const batched: <Payload, Result, R, R1 = never, R2 = never, R3 = never>(
  job: Job<Payload, Result, never>,
  handler: (claims: ReadonlyArray<Claim<Payload, Result>>) => Effect.Effect<unknown, unknown, R>,
  options: Options<Payload, Result, R1, R2, R3> & { readonly batchSize: number }
) => WorkerConfig<Needs<R | R1 | R2 | R3>> = inMode("batched")

/**
 * Gives a config the services of a layer. The layer is built once, and only if the config's pool is enabled.
 *
 * **Example**
 *
 * ```ts
 * import { Context, Effect, Layer } from "effect"
 * import { Job, WorkerConfig } from "millrace"
 *
 * class Greeting extends Context.Service<Greeting, string>()("Greeting") {}
 *
 * export const greet = WorkerConfig.make(Job.make("greet"), () => Effect.flatMap(Greeting, Effect.log)).pipe(
 *   WorkerConfig.provide(Layer.succeed(Greeting, "Hello"))
 * )
 * ```
 *
 * Throws `InvalidDefinition` if it is given anything but a layer.
 */
export const provide =
  <Out, E2, In>(layer: Layer.Layer<Out, E2, In>) =>
  <R, E>(config: WorkerConfig<R, E>): WorkerConfig<Exclude<R, Out> | Exclude<In, JobStore>, E | E2> => {
    if (!Layer.isLayer(layer)) {
      throw new InvalidDefinition({
        problems: [`What WorkerConfig.provide is given must be a Layer, but is ${show(layer)}.`]
      })
    }
    const entry: PoolEntry = config[PoolEntryTypeId]
    // `In` moves to the config's type, and `WorkerPool.run` builds the layer with those services.
    const given = layer as Layer.Layer<never, E2, unknown> as Layer.Layer<never, E2>
    return toConfig({ ...entry, layer: entry.layer ? Layer.provideMerge(entry.layer, given) : given }, config)
  }
