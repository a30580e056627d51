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
  type LeaseLost,
  type NackOptions,
  type Retry,
  type StoreError
} from "./Errors.ts"
import { type Mode, type PoolEntry, PoolEntryTypeId, toConfig } from "./internal/engine/poolEntry.ts"
import { show } from "./internal/util/options.ts"
import type { Job } from "./Job.ts"
import type { JobStore } from "./JobStore.ts"

export interface Attempt {
  /** The job's id. */
  readonly id: string
  /** From 1. It rises only when a retry is used. */
  readonly number: number
  /** Whether a failure now would send the job to the dead-letter queue. */
  readonly isLast: boolean
  readonly enqueuedAt: DateTime.Utc
}

/** A job that a manual or batched handler settles itself. Only the first settlement counts. */
export interface Claim<Payload, Result> {
  readonly payload: Payload
  readonly attempt: Attempt
  /** Completes the job. Inside a transaction it commits with it, and a rollback leaves the claim unsettled. */
  readonly ack: (result: Result) => Effect.Effect<void, LeaseLost | ForeignTransaction | StoreError>
  readonly fail: (error: Retry | DeadLetter) => Effect.Effect<void, LeaseLost>
  readonly nack: (options?: NackOptions) => Effect.Effect<void, LeaseLost>
}

export interface Timings {
  /** The most of its pool's slots that this job may take. Default: all of them. */
  readonly concurrency?: number | undefined
  /** The lease. Default 60 s. A longer one delays recovery from a crash; a shorter one is lost in a briefer outage. */
  readonly visibilityTimeout?: Duration.Input | undefined
  /** How often the lease is renewed. Default: a quarter of it. */
  readonly jobHeartbeatInterval?: Duration.Input | undefined
  /** A handler that runs longer is interrupted, which uses a retry. Default: no cap. */
  readonly maxJobDuration?: Duration.Input | undefined
}

type Hook<Event, R> = (event: Event & { readonly attempt: Attempt }) => Effect.Effect<unknown, unknown, R>

/** A hook runs once its outcome is committed. If it fails, that is logged and changes nothing. */
export interface Hooks<Payload, Result, R1, R2, R3> {
  readonly onSuccess?: Hook<{ readonly payload: Payload; readonly result: Result }, R1> | undefined
  readonly onRetry?: Hook<{ readonly payload: Payload; readonly cause: Cause.Cause<unknown> }, R2> | undefined
  readonly onDeadLetter?: Hook<{ readonly payload: Payload; readonly reason: string }, R3> | undefined
}

export interface Options<Payload, Result, R1, R2, R3> extends Timings {
  readonly hooks?: Hooks<Payload, Result, R1, R2, R3> | undefined
}

/** A entry of a pool, which needs the services `R` and whose provided layers can fail with `E`. */
export interface WorkerConfig<out R = never, out E = never> extends Timings, Pipeable {
  readonly [PoolEntryTypeId]: PoolEntry & { readonly _R?: () => R; readonly _E?: () => E }
}

/** What a handler's needs leave for the pool to ask for: every attempt has its own `Scope`, and the store. */
export type Needs<R> = Exclude<R, Scope.Scope | JobStore>

type Handler<Payload, Result, R> = (payload: Payload, attempt: Attempt) => Effect.Effect<NoInfer<Result>, unknown, R>

const inMode =
  (mode: Mode) =>
  <R>(job: unknown, handler: unknown, options?: object): WorkerConfig<R> =>
    toConfig({ kind: "handler", mode }, { job, handler, ...options })

/** Returning completes the job. The handler runs at least once. */
export const make: <Payload, Result, R, R1 = never, R2 = never, R3 = never>(
  job: Job<Payload, Result, never>,
  handler: Handler<Payload, Result, R>,
  options?: Options<Payload, Result, R1, R2, R3>
) => WorkerConfig<Needs<R | R1 | R2 | R3>> = inMode("make")

/** Runs the handler and the ack in one transaction, so its database writes commit exactly once. */
export const transactional: typeof make = inMode("transactional")

/** The handler settles its claim itself. One that returns without doing so uses a retry. */
export const manual: <Payload, Result, R, R1 = never, R2 = never, R3 = never>(
  job: Job<Payload, Result, never>,
  handler: (claim: Claim<Payload, Result>) => Effect.Effect<unknown, unknown, R>,
  options?: Options<Payload, Result, R1, R2, R3>
) => WorkerConfig<Needs<R | R1 | R2 | R3>> = inMode("manual")

/** Like `manual`, for up to `batchSize` ready jobs at once. A batch takes one slot, and never waits to fill up. */
export const batched: <Payload, Result, R, R1 = never, R2 = never, R3 = never>(
  job: Job<Payload, Result, never>,
  handler: (claims: ReadonlyArray<Claim<Payload, Result>>) => Effect.Effect<unknown, unknown, R>,
  options: Options<Payload, Result, R1, R2, R3> & { readonly batchSize: number }
) => WorkerConfig<Needs<R | R1 | R2 | R3>> = inMode("batched")

/** Gives a config the services of a layer, which is built once, and only if the config's pool is enabled. */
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
