/** What a handler fails with to choose its outcome, and what Millrace itself can fail with. */
import * as Data from "effect/Data"
import type * as Duration from "effect/Duration"
import * as Schema from "effect/Schema"

/**
 * Ends the attempt as a failure. It uses a retry, and the job runs again after `delay` or its backoff.
 *
 * **Example**
 *
 * ```ts
 * import { Effect } from "effect"
 * import { Job, Retry, WorkerConfig } from "millrace"
 *
 * export const sync = WorkerConfig.make(Job.make("sync"), () =>
 *   Effect.fail(new Retry({ reason: "The server is busy", delay: "30 seconds" }))
 * )
 * ```
 */
export class Retry extends Data.TaggedError("Retry")<{
  readonly reason: string
  /** The wait before the next attempt. Default: the job's backoff. */
  readonly delay?: Duration.Input | undefined
  readonly cause?: unknown
}> {
  override get message(): string {
    return this.reason
  }
}

/** How long a job that is put back waits, and which other jobs wait with it. */
export interface NackOptions {
  /** The wait before the job may start again. Default 1 second. */
  readonly delay?: Duration.Input | undefined
  /** Also keeps every job of the same key, or of the same name, from starting for that long. Default: neither. */
  readonly hold?: "key" | "job" | undefined
}

/**
 * Puts the job back without using a retry or recording an error.
 *
 * **Example**
 *
 * ```ts
 * import { Effect } from "effect"
 * import { Job, Nack, WorkerConfig } from "millrace"
 *
 * // The service has asked for a pause, so no job of this name starts for a minute.
 * export const sync = WorkerConfig.make(Job.make("sync"), () =>
 *   Effect.fail(new Nack({ delay: "1 minute", hold: "job" }))
 * )
 * ```
 */
export class Nack extends Data.TaggedError("Nack")<NackOptions> {
  constructor(options: NackOptions = {}) {
    super(options)
  }
}

/**
 * Sends the job to the dead-letter queue now, whatever retries it has left.
 *
 * **Example**
 *
 * ```ts
 * import { Effect } from "effect"
 * import { DeadLetter, Job, WorkerConfig } from "millrace"
 *
 * export const sync = WorkerConfig.make(Job.make("sync"), () =>
 *   Effect.fail(new DeadLetter({ reason: "The account no longer exists" }))
 * )
 * ```
 */
export class DeadLetter extends Data.TaggedError("DeadLetter")<{
  readonly reason: string
  readonly cause?: unknown
}> {
  override get message(): string {
    return this.reason
  }
}

/** The store could not carry out an operation. */
export class StoreError extends Schema.TaggedError<StoreError>()("StoreError", {
  message: Schema.String,
  /** Whether the same call may succeed later, as after an outage. */
  retryable: Schema.Boolean,
  /** PostgreSQL's SQLSTATE, where it gave one. */
  code: Schema.optional(Schema.String),
  cause: Schema.optional(Schema.Defect())
}) {}

/** A payload, or an option given with it, was refused. Nothing was enqueued. */
export class InvalidPayload extends Schema.TaggedError<InvalidPayload>()("InvalidPayload", {
  message: Schema.String
}) {}

/** The open transaction belongs to another `SqlClient` than the store's, so the two could not commit together. */
export class ForeignTransaction extends Schema.TaggedError<ForeignTransaction>()("ForeignTransaction", {}) {
  override get message(): string {
    return "The open transaction belongs to another SqlClient than the job store's, so they cannot commit together. Build the store on the client that opens the transaction, or make this call outside it."
  }
}

/** The awaited job has no result: it is dead, cancelled or unknown, or its result cannot be read. */
export class JobFailed extends Schema.TaggedError<JobFailed>()("JobFailed", {
  id: Schema.String,
  /**
   * `no-result`: the job completed, but its result could not be stored or no longer fits the schema. `failed`: it is the
   * run of a workflow, which ended in failure.
   */
  state: Schema.Literals(["dead", "failed", "cancelled", "not-found", "no-result"]),
  reason: Schema.String
}) {
  override get message(): string {
    return `Job ${this.id} gave no result (${this.state}): ${this.reason}`
  }
}

/** The claim no longer owns its job: its lease ran out, or the job was cancelled. */
export class LeaseLost extends Schema.TaggedError<LeaseLost>()("LeaseLost", { id: Schema.String }) {
  override get message(): string {
    return `This attempt no longer owns job ${this.id}: its lease ran out or the job was cancelled.`
  }
}

/** The pools could not start, or one of them could not go on. */
export class PoolError extends Schema.TaggedError<PoolError>()("PoolError", {
  problems: Schema.Array(Schema.String),
  cause: Schema.optional(Schema.Defect())
}) {
  override get message(): string {
    return listed(this.problems)
  }
}

/** Thrown where a job or a schedule is defined with a bad option. */
export class InvalidDefinition extends Schema.TaggedError<InvalidDefinition>()("InvalidDefinition", {
  problems: Schema.Array(Schema.String)
}) {
  override get message(): string {
    return listed(this.problems)
  }
}

const listed = (problems: ReadonlyArray<string>): string =>
  problems.length === 1 ? problems[0] : [`${problems.length} problems:`, ...problems].join("\n- ")
