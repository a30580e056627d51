/** A job is a name, the schemas of its payload and result, and its policies. It holds no handler. */
import type * as DateTime from "effect/DateTime"
import type * as Duration from "effect/Duration"
import type * as Effect from "effect/Effect"
import type * as Schedule from "effect/Schedule"
import type * as Schema from "effect/Schema"
import type * as Stream from "effect/Stream"
import type { WorkflowInstance } from "effect/workflow/WorkflowEngine"
import type { ForeignTransaction, InvalidPayload, JobFailed, StoreError } from "./Errors.ts"
import { fromDefinition } from "./internal/job/client.ts"
import { define, type Defined } from "./internal/job/definition.ts"
import type { Enqueued, JobState } from "./internal/store/model.ts"
import type { JobStore } from "./JobStore.ts"
import type { Limit } from "./Limit.ts"

export type { Enqueued }

/** Whether the jobs that follow a dead one wait for it, or go on. */
export type OnFailure = "hold" | "continue"

/** What makes two jobs the same, and what becomes of the second. */
export interface Dedupe {
  /** Jobs of one name with the same key are duplicates. At most 1,024 bytes. */
  readonly key: string
  /** `ignore` drops the second job. `replace` gives the first one its payload or, if that has started, runs after it. */
  readonly onConflict: "ignore" | "replace"
  /** With `replace`: however often it is replaced, the job is due this long after it was first enqueued. Default: no bound. */
  readonly maxWait?: Duration.Input | undefined
  /** With `ignore`: a second job is still a duplicate for this long after this one has completed. Default 0. */
  readonly keepFor?: Duration.Input | undefined
}

/** When a job may start, and whether it is a duplicate. */
export interface EnqueueOptions {
  /** How long to wait before it may start, by the store's clock. Default: no wait. */
  readonly delay?: Duration.Input | undefined
  /** The earliest time at which it may start. Default: now. Give this or `delay`, not both. */
  readonly runAt?: DateTime.DateTime.Input | undefined
  /** Lower runs first. Default 0. */
  readonly priority?: number | undefined
  /**
   * Allows one live job of this name with this key. A second is ignored, or replaces the first one's payload. Default:
   * no check.
   */
  readonly dedupe?: Dedupe | undefined
  /** Labels to find, count, cancel and erase it by, beside those of its definition. At most 16 in all. Default: none. */
  readonly tags?: ReadonlyArray<string> | undefined
  /** The ids of jobs that must complete before this one starts. Default: none. */
  readonly after?: Iterable<string> | undefined
  /**
   * What follows when a job in `after` does not complete. With the default, `hold`, this job waits while that one is dead,
   * and is cancelled if that one is cancelled or purged. With `continue`, any ending will do.
   */
  readonly onFailure?: OnFailure | undefined
}

/** When a stored schedule ticks, and what it enqueues. */
export type ScheduleOptions<Input> = {
  /** Five fields, six with seconds first, or a macro such as `@daily`. */
  readonly cron: string
  /** An IANA name, not an abbreviation. Default UTC. */
  readonly timeZone?: string | undefined
  /** Which of the ticks missed while no worker ran to make up for. Default `latest`; `all` is the last 100. */
  readonly catchUp?: "latest" | "none" | "all" | undefined
  /** Whether a tick gets a job while the previous tick's job has not ended. Default `skip`. */
  readonly overlap?: "skip" | "allow" | undefined
  /** Added to the definition's, on the schedule and on each tick's job. Erasing a tag removes the schedule. */
  readonly tags?: ReadonlyArray<string> | undefined
} & (undefined extends Input ? { readonly payload?: Input } : { readonly payload: Input })

/** How a job is run as a step of a workflow. */
export interface ActivityOptions {
  /** The step's name in the run's journal. */
  readonly name: string
}

/** What `enqueue` and `enqueueAll` can fail with. */
export type EnqueueError = InvalidPayload | ForeignTransaction | StoreError

/** How one of a job's dependencies ended. */
export type Settled<Payload, Result> = { readonly id: string } & (
  | { readonly state: "completed"; readonly payload: Payload; readonly result: Result }
  | { readonly state: "dead" | "cancelled" | "no-result"; readonly payload: Payload; readonly reason: string }
  /** The dependency was erased, with its payload. */
  | { readonly state: "erased"; readonly payload: never; readonly reason: string }
)

/** A job's state, progress, result and errors at one moment. */
export interface Status<Result> {
  readonly state: JobState
  /** The latest progress that an attempt has reported. */
  readonly progress: unknown
  /** Set once it has completed, unless its result could not be stored or no longer fits the schema. */
  readonly result: Result | undefined
  /** The errors of its latest attempts, oldest first. */
  readonly errors: ReadonlyArray<{ readonly attempt: number; readonly at: DateTime.Utc; readonly message: string }>
  readonly attempts: number
  /** When it is due, while it is waiting. */
  readonly runAt: DateTime.Utc | undefined
}

/**
 * A job's definition, with the methods that enqueue, await and cancel it. `Input` is the payload as its schema's
 * constructor takes it, so fields that have a default are optional.
 */
export interface Job<Payload, Result, Input = Payload> extends Defined {
  readonly name: string
  readonly queue: string
  /** Stores one job and returns its id. Inside a transaction, the job commits or rolls back with it. */
  readonly enqueue: (payload: Input, options?: EnqueueOptions) => Effect.Effect<Enqueued, EnqueueError, JobStore>
  /** Stores all of the jobs or none, and returns their ids in the order given. */
  // A method, so that `options` does not stop every job from being a `Job<Payload, Result, never>`.
  enqueueAll(
    payloads: Iterable<Input>,
    options?: EnqueueOptions | ((payload: Input) => EnqueueOptions)
  ): Effect.Effect<ReadonlyArray<Enqueued>, EnqueueError, JobStore>
  /**
   * Stores a schedule that enqueues this job at each tick until it is removed, or replaces the one that has this key.
   * Inside a transaction, the change commits or rolls back with it.
   */
  // `Given` is always `Input`. As a parameter, it lets every job be a `Job<Payload, Result, never>`.
  schedule<Given extends Input = Input>(
    key: string,
    options: ScheduleOptions<NoInfer<Given>>
  ): Effect.Effect<void, EnqueueError, JobStore>
  /** Removes the schedule that has this key, if there is one. Jobs that it has enqueued stay. Joins a transaction. */
  readonly unschedule: (key: string) => Effect.Effect<void, EnqueueError, JobStore>
  /**
   * A step of a workflow that enqueues this job, once, and suspends the run until it has a result. The job has its own
   * queue, limits and retries. While it is dead, the run goes on waiting.
   */
  readonly activity: (payload: Input, options: ActivityOptions) => Effect.Effect<Result, JobFailed, WorkflowInstance>
  /** Waits for the job to end, in any process, and returns its result. */
  readonly await: (id: string) => Effect.Effect<Result, JobFailed | StoreError, JobStore>
  /** Returns the job's status, or `undefined` if there is no such job of this name. */
  readonly get: (id: string) => Effect.Effect<Status<Result> | undefined, StoreError, JobStore>
  /** Streams the job's status as it changes, until it has ended. It asks the store four times a second. */
  readonly watch: (id: string) => Stream.Stream<Status<Result>, JobFailed | StoreError, JobStore>
  /**
   * Cancels a job, or returns false if it had already ended. A running handler is interrupted, and its transaction
   * rolled back.
   */
  readonly cancel: (id: string) => Effect.Effect<boolean, ForeignTransaction | StoreError, JobStore>
  /** Streams the endings of the jobs of this name that job `id` was enqueued `after`, oldest first. */
  readonly outcomes: (id: string) => Stream.Stream<Settled<Payload, Result>, StoreError, JobStore>
}

/** Limits that apply across all processes. They cost speed: each claim takes a lock on the name and counts. */
export interface Limits {
  /** How many may be running at once. Default: no limit. */
  readonly maxConcurrency?: number | undefined
  /** How many may start in any second, and in any minute. Default: no limit. */
  readonly throughput?:
    | { readonly maxPerSecond?: number | undefined; readonly maxPerMinute?: number | undefined }
    | undefined
}

/** Groups jobs by a key, such as a customer, and applies limits to each key separately. */
export interface PerKey<Payload> extends Limits {
  /** Returns the key of a payload, of at most 1,024 bytes. Keys are served in turn, even with no limit on them. */
  readonly key: (payload: Payload) => string
  /**
   * Runs one job of a key at a time, in the order enqueued. Default false. A job that waits for a retry then blocks the
   * rest of its key.
   */
  readonly ordered?: boolean | undefined
  /** What follows when a job of an ordered key dies. With the default, `hold`, the key waits until it is retried or purged. */
  readonly onFailure?: OnFailure | undefined
}

/** A schema that needs no service, since a payload must decode in any process. */
export type Codec = Schema.Codec<unknown, unknown>

/** A name or a queue, or both, that a job used to have. */
export interface Former {
  readonly name?: string | undefined
  readonly queue?: string | undefined
}

// A method, so that its parameter may be given the old payload's type.
type Upgrade = { step(old: { readonly [field: string]: unknown }): unknown }["step"]

/** The fields of a payload that is a `Schema.Struct`. */
export type Fields = { readonly [field: PropertyKey]: Codec }

type SchemaOf<Payload extends Codec | Fields> = Payload extends Codec
  ? Payload
  : Payload extends Fields
    ? Schema.Struct<Payload>
    : never

/** The schemas and policies of a job. */
export interface Options<Payload extends Codec | Fields, Result extends Codec> extends Limits {
  /** The payload's schema, or its fields. Default: no payload. A payload is at most 1 MiB as JSON. */
  readonly payload?: Payload | undefined
  /** The result's schema. Default: no result is stored. A result is at most 1 MiB as JSON. */
  readonly result?: Result | undefined
  /** The queue that it waits in. Only the pool of that name works it. Default `default`. */
  readonly queue?: string | undefined
  /** How many attempts may follow the first, before the job goes to the dead-letter queue. Default 9. */
  readonly retries?: number | undefined
  /**
   * The wait before each retry. Default 1 s, 2 s, 4 s and so on, at most an hour. When the schedule ends, so do the
   * retries.
   */
  readonly backoff?: Schedule.Schedule<unknown> | undefined
  /** Fairness, limits and order for each key. Default: jobs have no key. */
  readonly perKey?: PerKey<SchemaOf<Payload>["Type"]> | undefined
  /** Limits that it shares with other jobs. It starts when all of them allow. Default: none. They cost as its own limits do. */
  readonly limits?:
    | ReadonlyArray<Limit | { readonly limit: Limit; readonly by: (payload: SchemaOf<Payload>["Type"]) => string }>
    | undefined
  /** The version of its payload. Default 1. A worker leaves the jobs of a newer version than its own waiting. */
  readonly version?: number | undefined
  /** For each earlier version, a function from its payload's JSON to that of the next. */
  readonly upgrade?: { readonly [from: number]: Upgrade } | undefined
  /** Names and queues that it used to have. Workers take those jobs too, under one order and one set of limits. */
  readonly formerly?: ReadonlyArray<Former> | undefined
  /** Labels to find, count, cancel and erase its jobs by. Default: none. Each is a row that lasts as long as the job. */
  readonly tags?: ReadonlyArray<string> | ((payload: SchemaOf<Payload>["Type"]) => ReadonlyArray<string>) | undefined
  /** How long its jobs stay in history. Default: the store's retention. With it, jobs are completed one at a time. */
  readonly retention?: Duration.Input | undefined
  /** Keeps each job's last 200 log lines with it. Default false. It costs a few writes a second while a job logs. */
  readonly keepLogs?: boolean | undefined
}

/**
 * Defines a job: its name, schemas and policies.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Job, MemoryStore } from "millrace"
 *
 * const SendEmail = Job.make("send-email", { payload: Schema.Struct({ to: Schema.String }), retries: 3 })
 *
 * const enqueue = SendEmail.enqueue({ to: "user@example.com" }, { delay: "5 minutes" })
 * const { id } = await Effect.runPromise(Effect.provide(enqueue, MemoryStore.layer))
 * console.log("enqueued", id)
 * ```
 *
 * Throws `InvalidDefinition` if an option is bad.
 */
export const make = <Payload extends Codec | Fields = Schema.Void, Result extends Codec = Schema.Void>(
  name: string,
  options: Options<Payload, Result> = {}
): Job<SchemaOf<Payload>["Type"], Result["Type"], SchemaOf<Payload>["~type.make.in"]> =>
  fromDefinition(define(name, options))
