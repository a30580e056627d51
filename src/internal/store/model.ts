/** The values that cross the boundary between the engine and a store. */
import type { Histogram } from "./histogram.ts"
import type { Limits } from "./limits.ts"

/** JSON text with no line break in it, or `undefined` for no value at all. */
export type Json = string | undefined

export interface Dedupe {
  readonly key: string
  readonly onConflict: "ignore" | "replace"
  /** However often the job is replaced, it is due this long after it was first enqueued. */
  readonly maxWait?: number | undefined
  /** For this long after the job has completed, one that would be ignored beside it still is. */
  readonly keepFor?: number | undefined
}

export interface NewJob {
  readonly queue: string
  readonly name: string
  readonly payload: Json
  readonly key?: string | undefined
  readonly ordered?: boolean | undefined
  readonly priority?: number | undefined
  readonly delay?: number | undefined
  readonly runAt?: number | undefined
  readonly dedupe?: Dedupe | undefined
  /** Of its payload. Unset for 1. */
  readonly version?: number | undefined
  /** Its key under each shared limit that has one, by the limit's name. */
  readonly buckets?: Readonly<Record<string, string>> | undefined
  /** Distinct, and with no line break. */
  readonly tags?: ReadonlyArray<string> | undefined
  /** How long it stays in history, if not as long as the store's other jobs. */
  readonly retention?: number | undefined
  readonly after?: ReadonlyArray<string> | undefined
  /** Whether the jobs in `after` must complete. A dead one then holds this job up, and a cancelled one cancels it. */
  readonly mustComplete?: boolean | undefined
  /** The enqueueing span, as a W3C `traceparent`. */
  readonly trace?: string | undefined
}

/** What an enqueue returns. */
export interface Enqueued {
  /** The job that will do the work: for a duplicate, the one that was already there. */
  readonly id: string
  readonly status: "inserted" | "duplicate" | "replaced"
}

export type JobState = "waiting" | "running" | "completed" | "failed" | "cancelled" | "dead"

/** How a job ended. A completed job has a `reason` only if its result could not be stored. */
export interface Ending {
  readonly id: string
  readonly name: string
  /** Only a run can have `failed`. It has a result all the same, and is never retried. */
  readonly state: "completed" | "failed" | "cancelled" | "dead"
  readonly result: Json
  readonly reason: string | undefined
}

export interface StoredPayload {
  readonly payload: Json
  /** Unset for 1. */
  readonly version?: number | undefined
}

export interface ListedJob extends StoredPayload {
  readonly id: string
  readonly state: JobState
  readonly attempts: number
}

export const unknownDependency = (id: string): string =>
  `after: there is no job ${id}. It was never enqueued, or it ended and has been pruned.`

/** An error as it is stored: capped, and free of characters that PostgreSQL refuses. */
export interface Failure {
  readonly message: string
  readonly stack?: string | undefined
}

export type Outcome =
  /** `unstored` says why there is no result. */
  | { readonly _tag: "Completed"; readonly result: Json; readonly unstored?: string | undefined }
  | { readonly _tag: "Retry"; readonly delay: number; readonly failure: Failure }
  | { readonly _tag: "Nack"; readonly delay: number; readonly hold?: "key" | "job" | undefined }
  /** With `holdsKey`, the rest of its ordered key waits until it is retried or purged, unless it is a tick. */
  | {
      readonly _tag: "Dead"
      readonly failure: Failure
      readonly holdsKey?: boolean | undefined
      /** Enqueued in the same commit. */
      readonly alerts?: ReadonlyArray<NewJob> | undefined
    }
  | { readonly _tag: "Crashed"; readonly failure: Failure }
  /** A run has ended without success, and goes to history with its result. */
  | { readonly _tag: "Ended"; readonly state: "failed" | "cancelled"; readonly result: Json; readonly reason: string }
  /** A run waits for any of these entries, or until a time on the store's clock. It gets its retries and crashes back. */
  | { readonly _tag: "Suspended"; readonly waits: ReadonlyArray<string>; readonly until?: number | undefined }
  /** Back to its old place in the queue, uncharged. */
  | { readonly _tag: "Released" }

export type Completed = Extract<Outcome, { readonly _tag: "Completed" }>

/** One claim of one job. Every write after the claim is conditional on the token. */
export interface Fence {
  readonly id: string
  readonly token: string
}

export interface Settlement extends Fence {
  /** With the job's name, the store can tell those who await it here at once. */
  readonly name?: string | undefined
  readonly outcome: Outcome
}

/**
 * Why a settlement was not carried out as asked. A state: the job was cancelled, or this same claim had already put it
 * there. `busy`: an open transaction has it locked, so ask again. `lost`: it has passed to someone else. `gone`: there
 * is no trace of it, as when no history is kept.
 */
export type SettleMismatch = "completed" | "failed" | "waiting" | "dead" | "cancelled" | "busy" | "lost" | "gone"

export interface ClaimedJob extends Fence, StoredPayload {
  readonly key: string | undefined
  readonly priority: number
  readonly enqueuedAt: number
  /** How long it had been due when it was claimed. */
  readonly waited: number
  /** The attempts that have used a retry. */
  readonly attempts: number
  readonly crashes: number
  readonly trace: string | undefined
  /** Whether its payload has a secret that is not stored under the key that now encrypts. */
  readonly exposed?: boolean | undefined
}

/** A job name that a pool has room for. A slot holds one batch. */
export interface NameRequest {
  readonly name: string
  /** Newer jobs are left waiting. Unset for 1. */
  readonly version?: number | undefined
  readonly limits: Limits
  readonly lease: number
  readonly batchSize: number
  readonly slots: number
  /** The most that it takes under a throughput limit, where a claimed job has to start at once. */
  readonly promptSlots: number
}

export interface ClaimRequest {
  /** For all names together. */
  readonly slots: number
  /** Sorted by name, which is the order that their locks are taken in. */
  readonly names: ReadonlyArray<NameRequest>
  /** Whether one job with `suspectAt` crashes or more may be among those claimed. */
  readonly suspect: boolean
}

/** The jobs of one name in one claim, which share a token and a lease. */
export interface ClaimedBatch {
  readonly name: string
  readonly token: string
  readonly jobs: ReadonlyArray<ClaimedJob>
  readonly limited: boolean
  readonly throttled: boolean
  /** If throttled: how long into the round trip the jobs were counted, and how late after that they may start. */
  readonly countedAfter: number
  readonly slack: number
}

export interface SettleAndClaimResult {
  /** By position in the settlements. The others were carried out. */
  readonly mismatches: ReadonlyMap<number, SettleMismatch>
  readonly batches: ReadonlyArray<ClaimedBatch>
  /** When a claim might next find something, if no signal comes first. */
  readonly dueIn: number | undefined
  readonly suspectsWaiting: boolean
}

export interface LogLine {
  readonly at: number
  readonly level: string
  readonly message: string
}

/** What an attempt has to show since its last report. */
export interface Report {
  readonly progress: Json
  readonly logs: ReadonlyArray<LogLine>
}

export interface Renewal {
  readonly token: string
  readonly lease: number
  readonly ids: ReadonlyArray<string>
}

export interface Declared {
  readonly version: number
  readonly ordered?: boolean | undefined
  readonly root?: string | undefined
  /** Whether it has former names or queues. If not, those that are stored for it are forgotten. */
  readonly hasFormer?: boolean | undefined
}

/** A live pool, as operators and other pools see it. */
export interface LivePool {
  readonly id: string
  readonly queue: string
  readonly host: string
  readonly pid: number
  readonly concurrency: number
  /** By job name. */
  readonly jobs: Readonly<Record<string, Limits & { readonly version?: number | undefined; readonly keyed?: boolean }>>
  /** The tokens of the claims that it holds. */
  readonly claims?: ReadonlyArray<string> | undefined
  /** By job name: the newest version that it runs and, for a name or queue that the job has left, its present name. */
  readonly declared?: Readonly<Record<string, Declared>> | undefined
  /** The version of each schedule that it declares, by name. */
  readonly schedules: Readonly<Record<string, string>>
}

/** What one job name did since the last report. `waited` is the sum over the jobs `started`. */
export interface Activity {
  readonly queue: string
  readonly name: string
  readonly started: number
  readonly waited: number
  readonly completed: number
  readonly retried: number
  readonly dead: number
  /** How long each job waited, and how long each handler ran. */
  readonly waits?: Histogram | undefined
  readonly runs?: Histogram | undefined
}

export interface Place {
  readonly queue: string
  readonly name: string
}

/** The live jobs of one name. `ready` includes those that a limit holds back, and those whose delay has just ended. */
export interface Backlog {
  readonly queue: string
  readonly name: string
  readonly paused: boolean
  readonly ready: number
  readonly running: number
  readonly backoff: number
  readonly delayed: number
  /** By other jobs: those that it runs after, or one that holds up its ordered key and is dead or blocked itself. */
  readonly blocked: number
}
