/** What a pool is made of, behind the typed `WorkerConfig` records. */
import type * as Cause from "effect/Cause"
import type * as DateTime from "effect/DateTime"
import type * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import { pipeArguments } from "effect/Pipeable"
import type * as Scope from "effect/Scope"
import type { Attempt, WorkerConfig } from "../../WorkerConfig.ts"
import type { Definition } from "../job/definition.ts"
import type { CatchUp, Overlap } from "../store/recurring.ts"
import type { Executor } from "./attempt/execute.ts"
import type { Timetable } from "./recurring/timetable.ts"

export const PoolEntryTypeId = "~millrace/WorkerConfig"

/** A user's effect with its types erased. `WorkerPool.run` requires its services, and runs it with them. */
export type UserEffect = Effect.Effect<unknown, unknown>

export type AnyConfig = WorkerConfig<unknown, unknown>

export type Mode = "make" | "transactional" | "manual" | "batched"

export interface Hooks {
  readonly onSuccess?: ((event: { payload: unknown; result: unknown; attempt: Attempt }) => UserEffect) | undefined
  readonly onRetry?:
    | ((event: { payload: unknown; cause: Cause.Cause<unknown>; attempt: Attempt }) => UserEffect)
    | undefined
  readonly onDeadLetter?: ((event: { payload: unknown; reason: string; attempt: Attempt }) => UserEffect) | undefined
}

/** A handler's config with its defaults filled in, and times in milliseconds. */
export interface Handler {
  readonly definition: Definition
  /** The name of the jobs that it claims: the definition's, or a former one. */
  readonly name: string
  readonly mode: Mode
  readonly handler: (input: unknown, attempt?: Attempt) => UserEffect
  readonly hooks: Hooks | undefined
  readonly batchSize: number
  readonly concurrency: number
  readonly lease: number
  readonly heartbeat: number
  readonly maxDuration: number | undefined
}

export interface CronEntry {
  readonly kind: "cron"
  readonly name: string
  readonly definition: Definition
  readonly timetable: Timetable
  readonly payload: (tick: DateTime.Zoned) => unknown
  readonly catchUp: CatchUp
  readonly overlap: Overlap
}

export interface LoopEntry {
  readonly kind: "continuous"
  readonly name: string
  readonly iteration: UserEffect
  readonly cooldown: number
  readonly maxConcurrency: number
  readonly maxDuration: number | undefined
}

export interface HandlerEntry {
  readonly kind: "handler"
  readonly mode: Mode
  /** Runs the attempts somewhere else, such as a thread. Called once, as the pool starts. */
  readonly makeExecutor?: ((handler: Handler) => Effect.Effect<Executor, unknown, Scope.Scope>) | undefined
}

export type PoolEntry = (HandlerEntry | CronEntry | LoopEntry) & {
  /** What `WorkerConfig.provide` has given it. */
  readonly layer?: Layer.Layer<never, unknown> | undefined
}

/** Wraps an entry as a `WorkerConfig`. Nothing checks `R` and `E`, so the caller must get them right. */
export const toConfig = <R, E>(entry: PoolEntry, fields?: object): WorkerConfig<R, E> => ({
  ...fields,
  [PoolEntryTypeId]: entry,
  pipe() {
    // Only the overloads of `Pipeable` can say what this returns.
    return pipeArguments(this, arguments) as never
  }
})
