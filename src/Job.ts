/** A job is a name, the schemas of its payload and result, and its policies. It holds no handler. */
import type * as DateTime from "effect/DateTime"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Schedule from "effect/Schedule"
import type * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"
import type { ForeignTransaction, InvalidPayload, JobFailed, StoreError } from "./Errors.ts"
import { fromDefinition } from "./internal/job/client.ts"
import { define, type Defined } from "./internal/job/definition.ts"
import type { Enqueued } from "./internal/store/model.ts"
import type { JobStore } from "./JobStore.ts"

export type { Enqueued }

export interface EnqueueOptions {
  /** Measured on the store's clock. Default: none. */
  readonly delay?: Duration.Input | undefined
  readonly runAt?: DateTime.DateTime.Input | undefined
  /** Lower runs first. Default 0. */
  readonly priority?: number | undefined
  /** At most one live job of this name has the key. A second is ignored, or replaces the first one's payload. */
  readonly dedupe?: { readonly key: string; readonly onConflict: "ignore" | "replace" } | undefined
  /** The ids of jobs that must have ended, in any state, before this one starts. */
  readonly after?: Iterable<string> | undefined
}

export type EnqueueError = InvalidPayload | ForeignTransaction | StoreError

/** How one of a job's dependencies ended. */
export type Settled<Payload, Result> = { readonly id: string; readonly payload: Payload } & (
  | { readonly state: "completed"; readonly result: Result }
  | { readonly state: "dead" | "cancelled" | "no-result"; readonly reason: string }
)

/** `Input` is the payload as its schema's constructor takes it, so with defaulted fields optional. */
export interface Job<Payload, Result, Input = Payload> extends Defined {
  readonly name: string
  readonly queue: string
  /** Inside a transaction, the job commits or rolls back with it. */
  readonly enqueue: (payload: Input, options?: EnqueueOptions) => Effect.Effect<Enqueued, EnqueueError, JobStore>
  /** All or nothing. Answers in the order given. */
  // A method, so that `options` does not stop every job from being a `Job<Payload, Result, never>`.
  enqueueAll(
    payloads: Iterable<Input>,
    options?: EnqueueOptions | ((payload: Input) => EnqueueOptions)
  ): Effect.Effect<ReadonlyArray<Enqueued>, EnqueueError, JobStore>
  /** Waits for the job to end, in whichever process, and gives its result. */
  readonly await: (id: string) => Effect.Effect<Result, JobFailed | StoreError, JobStore>
  /** False if the job had already ended. A running handler is interrupted, and its transaction rolled back. */
  readonly cancel: (id: string) => Effect.Effect<boolean, ForeignTransaction | StoreError, JobStore>
  /** The jobs of this name that job `id` was enqueued `after`, oldest first. */
  readonly outcomes: (id: string) => Stream.Stream<Settled<Payload, Result>, StoreError, JobStore>
}

/** These hold across all processes. By default there are none. */
export interface Limits {
  /** How many may be running at once. */
  readonly maxConcurrency?: number | undefined
  /** How many may start in any second, and in any minute. */
  readonly throughput?:
    | { readonly maxPerSecond?: number | undefined; readonly maxPerMinute?: number | undefined }
    | undefined
}

export interface PerKey<Payload> extends Limits {
  /** At most 1,024 bytes. Keys are served in turn, even with no limit on them. */
  readonly key: (payload: Payload) => string
  /** One job of a key at a time, in the order enqueued. A job in backoff then holds up the rest of its key. */
  readonly ordered?: boolean | undefined
}

/** A schema that needs no service, since a payload must decode in any process. */
export type Codec = Schema.Codec<unknown, unknown>

export interface Options<Payload extends Codec, Result extends Codec> extends Limits {
  /** Default: no payload. */
  readonly payload?: Payload | undefined
  /** Default: no result is stored. */
  readonly result?: Result | undefined
  /** Default `default`. A job is worked only by the pool of this name. */
  readonly queue?: string | undefined
  /** Attempts after the first. Default 9. */
  readonly retries?: number | undefined
  /** Default 1 s, 2 s, 4 s and so on, at most an hour. When the schedule ends, so do the retries. */
  readonly backoff?: Schedule.Schedule<unknown> | undefined
  readonly perKey?: PerKey<Payload["Type"]> | undefined
}

/** Throws `InvalidDefinition` if an option is bad. */
export const make = <Payload extends Codec = Schema.Void, Result extends Codec = Schema.Void>(
  name: string,
  options: Options<Payload, Result> = {}
): Job<Payload["Type"], Result["Type"], Payload["~type.make.in"]> => fromDefinition(define(name, options))
