import type * as Effect from "effect/Effect"
import type { ForeignTransaction, InvalidPayload, StoreError } from "../../Errors.ts"
import type { Failure } from "./worker.ts"

/** JSON text with no line break in it, or `undefined` for no value at all. */
export type Json = string | undefined

export interface NewJob {
  readonly queue: string
  readonly name: string
  readonly payload: Json
  readonly key?: string | undefined
  readonly ordered?: boolean | undefined
  readonly priority?: number | undefined
  readonly delay?: number | undefined
  readonly runAt?: number | undefined
  readonly dedupe?: { readonly key: string; readonly onConflict: "ignore" | "replace" } | undefined
  readonly after?: ReadonlyArray<string> | undefined
  /** The enqueueing span, as a W3C `traceparent`. */
  readonly trace?: string | undefined
}

export interface Enqueued {
  /** The job that will do the work: for a duplicate, the one that was already there. */
  readonly id: string
  readonly status: "inserted" | "duplicate" | "replaced"
}

export type JobState = "waiting" | "running" | "completed" | "cancelled" | "dead"

/** How a job ended. A completed job has a `reason` only if its result could not be stored. */
export interface Ending {
  readonly id: string
  readonly name: string
  readonly state: "completed" | "cancelled" | "dead"
  readonly result: Json
  readonly reason: string | undefined
}

export interface ListedJob {
  readonly id: string
  readonly state: JobState
  readonly payload: Json
  readonly attempts: number
}

export interface ProducerStore {
  /** All or nothing, in the order given. Joins the open transaction. */
  readonly enqueue: (
    jobs: ReadonlyArray<NewJob>
  ) => Effect.Effect<ReadonlyArray<Enqueued>, InvalidPayload | ForeignTransaction | StoreError>
  /** Puts a job that was never enqueued straight into the DLQ. Joins the open transaction. */
  readonly insertDead: (job: NewJob, failure: Failure) => Effect.Effect<string, ForeignTransaction | StoreError>
  /**
   * Whether this call cancelled a live job (of that name, if one is given). A running job is only marked: it keeps its
   * place in every limit until its handler has stopped. Joins the open transaction.
   */
  readonly cancel: (id: string, name?: string) => Effect.Effect<boolean, ForeignTransaction | StoreError>
  /** Waits for the job to end. `undefined` if there is no such job. */
  readonly awaitEnd: (id: string) => Effect.Effect<Ending | undefined, StoreError>
  /** One page, by rising id, of the ended jobs of one name that job `id` was enqueued after. */
  readonly outcomes: (
    id: string,
    name: string,
    afterId: string | undefined
  ) => Effect.Effect<ReadonlyArray<Ending & { readonly payload: Json }>, StoreError>
  /** Every job of one name, by rising id. For tests: it is not paged. */
  readonly list: (name: string) => Effect.Effect<ReadonlyArray<ListedJob>, StoreError>
}

export const unknownDependency = (id: string): string =>
  `after: there is no job ${id}. It was never enqueued, or it ended and has been pruned.`
