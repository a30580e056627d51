import type * as DateTime from "effect/DateTime"
import type * as Effect from "effect/Effect"
import type { StoreError } from "../../Errors.ts"
import type * as Model from "./adminModel.ts"
import type { Limits } from "./limits.ts"

/** `conflict`: a live job has its dedupe key, so it stays dead. */
export type Retried = "retried" | "conflict" | "not-found"

/** Where a page ended. Live jobs go by rising id; ended ones by falling time, in microseconds, and then id. */
export interface Position {
  readonly id: string
  readonly endedAt: string
}

export interface Listed {
  readonly job: Model.JobSummary
  readonly position: Position
}

export interface Controls {
  readonly paused: ReadonlyArray<string>
  readonly overrides: ReadonlyMap<string, Model.Limits>
}

/** Some jobs: how many, and the ids of the first few. */
export interface Sample {
  readonly count: number
  readonly ids: ReadonlyArray<string>
}

/** What stands between a subject, which is a job's name or its key, and its next start. */
export interface Gate {
  readonly running: Sample
  /** By a Nack. */
  readonly heldUntil: DateTime.Utc | null
  /** When its throughput limit will next allow a start, if it allows none now. */
  readonly opensAt: DateTime.Utc | null
}

/** What a store knows of a waiting job's surroundings. */
export interface Obstacles {
  /** Whether an attempt put it back. */
  readonly returned: boolean
  /** The live jobs that it was enqueued after. */
  readonly dependencies: Sample
  /** The dead jobs that hold it up: the one that holds its key, and those that it was enqueued after. */
  readonly deadJobs: Sample
  /** The live job that it queues behind though nobody asked: the one it replaces, or an earlier tick. */
  readonly predecessor: string | null
  /** The jobs of its name and key that are in line before it. The count stops at `aheadCounted`. */
  readonly ahead: Sample
  readonly name: Gate
  readonly key: Gate
  /** The shared limits that allow it no start now. `key` is empty for a limit with one bucket. */
  readonly fullBuckets: ReadonlyArray<{
    readonly limit: string
    readonly key: string
    readonly opensAt: DateTime.Utc | null
  }>
  readonly runningInQueue: number
}

/** The sums of one step, counted from the start of the period. */
export interface ActivityStep {
  readonly step: number
  readonly started: number
  readonly waited: number
  readonly completed: number
  readonly retried: number
  readonly dead: number
}

export interface Period {
  readonly from: number
  readonly to: number
  readonly step: number
}

export type BatchFilter = Model.DeadFilter & { readonly enqueuedBy?: DateTime.Utc }

type Answer<A> = Effect.Effect<A, StoreError>

export interface ScheduleQuery extends Pick<Model.ScheduleFilter, "search" | "tag"> {
  /** These two are names in the store, as `joinName` makes them. */
  readonly name?: string | undefined
  readonly after?: string | undefined
  readonly limit: number
}

export interface AdminStore {
  readonly now: Answer<DateTime.Utc>
  /** Exact, and of one moment. */
  readonly counts: Answer<ReadonlyArray<Model.Counts & { readonly queue: string; readonly name: string }>>
  readonly controls: Answer<Controls>
  readonly workers: Answer<ReadonlyArray<Model.Worker>>
  /** Declared schedules and then stored ones, each by its name in the store. */
  readonly schedules: (query: ScheduleQuery) => Answer<ReadonlyArray<Model.Schedule>>
  readonly loops: Answer<ReadonlyArray<Model.Loop>>
  readonly activity: (period: Period, filter: Model.ActivityFilter) => Answer<ReadonlyArray<ActivityStep>>

  readonly list: (
    state: Model.State,
    filter: Model.DeadFilter,
    after: Position | undefined,
    limit: number
  ) => Answer<ReadonlyArray<Listed>>
  /** Reads jobs by falling id, until it has found `limit` or a time is up. `readTo` is absent if there are no more. */
  readonly search: (
    text: string,
    filter: Model.Selection & { readonly state?: Model.State | undefined },
    beforeId: string | undefined,
    limit: number
  ) => Answer<{
    readonly jobs: ReadonlyArray<Model.JobSummary>
    readonly readTo?: { readonly id: string; readonly enqueuedAt: DateTime.Utc }
  }>
  readonly countTagged: (filter: Model.CountFilter & Model.Tagged) => Answer<Partial<Model.StateCounts>>
  /** The next batch of the jobs in these states, by rising id. It is empty at the end. */
  readonly ids: (
    states: ReadonlyArray<Model.State>,
    filter: BatchFilter,
    afterId: string
  ) => Answer<ReadonlyArray<string>>
  /** Returns how many of them it cancelled. */
  readonly cancel: (ids: ReadonlyArray<string>) => Answer<number>
  /** Deletes jobs in any state, and every copy of their data. Returns how many there were. */
  readonly erase: (ids: ReadonlyArray<string>) => Answer<number>
  readonly job: (id: string) => Answer<Model.StoredJob | undefined>
  /** `undefined` unless the job is waiting. `limits` are those in force. */
  readonly obstacles: (id: string, limits: Limits) => Answer<Obstacles | undefined>
  /** The waiting jobs that a dead job holds up directly. */
  readonly heldUpBy: (id: string) => Answer<Sample>
  /** Whether it was waiting for its time. */
  readonly promote: (id: string) => Answer<boolean>

  /** The `groupsListed` largest. */
  readonly deadGroups: (filter: Model.DeadFilter) => Answer<ReadonlyArray<Model.DeadGroup>>
  readonly countDead: (filter: Model.DeadFilter) => Answer<number>
  /** Puts dead jobs back with all their retries, first in a key that they hold. Returns them in the order asked. */
  readonly retry: (ids: ReadonlyArray<string>) => Answer<ReadonlyArray<Retried>>
  /** Returns how many of them were dead. Their keys go on, and their dependants are cancelled. */
  readonly purge: (ids: ReadonlyArray<string>) => Answer<number>

  /** Lifts holds that a `Nack` asked for, and returns whether there were any. */
  readonly release: (holds: Model.Holds) => Answer<boolean>
  readonly setPaused: (queue: string, paused: boolean) => Answer<void>
  /** `undefined` removes it. */
  readonly setOverride: (name: string, limits: Model.Limits | undefined) => Answer<void>
  readonly requestRun: (schedule: string) => Answer<void>
}

export const sampleSize = 20
export const aheadCounted = 10_000
export const groupsListed = 200
export const previewLength = 200

/**
 * Reasons are grouped by the start of their first line, with each word that holds a digit masked, unless it could be
 * the status of an HTTP error. PostgreSQL and JavaScript read this pattern alike.
 */
export const varyingWord = "(?<![A-Za-z0-9_-])(?![45][0-9]{2}(?![A-Za-z0-9_-]))[A-Za-z_-]*[0-9][A-Za-z0-9_-]*"
export const groupLength = 200
