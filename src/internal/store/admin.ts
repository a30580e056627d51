/** The store's contract for what operators read and change. */
import type * as DateTime from "effect/DateTime"
import type * as Effect from "effect/Effect"
import type { StoreError } from "../../Errors.ts"
import type * as Filters from "./adminFilters.ts"
import type * as Model from "./adminModel.ts"
import type { Histogram } from "./histogram.ts"
import type { Limits } from "./limits.ts"

/** `conflict`: a live job has its dedupe key, so it stays dead. */
export type RetryResult = "retried" | "conflict" | "not-found"

/** Where a page ended. Live jobs go by rising id; ended ones by falling time, in microseconds, and then id. */
export interface Position {
  readonly id: string
  readonly endedAt: string
}

export interface Listed {
  readonly job: Model.JobSummary
  readonly position: Position
}

/** `waits` has the entries of its journal that it waits for, while it is a suspended run. */
export type StoredJob = Omit<Model.JobDetail, "steps" | "dependants" | "parent" | "worker"> & {
  readonly waits?: ReadonlyArray<string>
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

/** The running jobs, holds and rates that limit a job's name, or its key. */
export interface Usage {
  readonly running: Sample
  /** The end of the hold that a `Nack` asked for. */
  readonly heldUntil: DateTime.Utc | null
  /** When its throughput limit will next allow a start, if it allows none now. */
  readonly opensAt: DateTime.Utc | null
}

/** What the store knows that could keep a waiting job from starting. */
export interface Obstacles {
  /** Whether an attempt put it back. */
  readonly returned: boolean
  /** The live jobs that it was enqueued after. */
  readonly dependencies: Sample
  /** The dead jobs that hold it up: the one that holds its key, and those that it was enqueued after. */
  readonly deadJobs: Sample
  /** The live job that it follows without an `after`: the one it replaces, or an earlier tick. */
  readonly predecessor: string | null
  /** The jobs of its name and key that are in line before it. The count stops at `aheadCounted`. */
  readonly ahead: Sample
  readonly name: Usage
  readonly key: Usage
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
  /** Only if the filter has a name. */
  readonly waits?: Histogram
  readonly runs?: Histogram
}

export interface Relations {
  readonly dependants: Sample
  readonly parent: string | null
  readonly worker: NonNullable<Model.JobDetail["worker"]> | null
}

/** The job names that are under a shared limit, and whether they have keys under it. */
export interface LimitUse {
  readonly limit: string
  readonly by: boolean
  readonly names: ReadonlyArray<string>
}

export interface Period {
  readonly from: number
  readonly to: number
  readonly step: number
}

export type BatchFilter = Filters.DeadFilter & { readonly enqueuedBy?: DateTime.Utc | undefined }

type Call<A> = Effect.Effect<A, StoreError>

export interface ScheduleQuery extends Pick<Filters.ScheduleFilter, "search" | "tag"> {
  /** These two are names in the store, as `joinName` makes them. */
  readonly name?: string | undefined
  readonly after?: string | undefined
  readonly limit: number
}

export interface AdminStore {
  readonly now: Call<DateTime.Utc>
  /** Exact counts, all from one snapshot. */
  readonly counts: Call<ReadonlyArray<Model.Counts & { readonly queue: string; readonly name: string }>>
  readonly controls: Call<Controls>
  readonly workers: Call<ReadonlyArray<Model.Worker>>
  /** The latest `listedAtMost` pools that went silent without leaving, the latest first. */
  readonly lostWorkers: Call<ReadonlyArray<Model.Worker>>
  /** Declared schedules and then stored ones, each by its name in the store. */
  readonly schedules: (query: ScheduleQuery) => Call<ReadonlyArray<Model.Schedule>>
  /** Counts the schedules that match, up to `schedulesCounted`. */
  readonly countSchedules: (query: Pick<ScheduleQuery, "search" | "tag">) => Call<number>
  /** The jobs that have a schedule which no live worker fires, by name. */
  readonly idleSchedules: Call<ReadonlyArray<{ readonly queue: string; readonly name: string }>>
  /** By name. */
  readonly loops: Call<ReadonlyArray<Omit<Model.Loop, "state">>>
  readonly holds: Call<Model.HoldList>
  /** The `sampleSize` busiest buckets of each limit, the busiest first. */
  readonly buckets: (uses: ReadonlyArray<LimitUse>) => Call<ReadonlyArray<Model.Bucket>>
  readonly activity: (period: Period, filter: Filters.ActivityFilter) => Call<ReadonlyArray<ActivityStep>>

  /** Lists the states one after another, as of one moment. `after` is a position in the first of them. */
  readonly list: (
    states: Model.State | ReadonlyArray<Model.State>,
    filter: Filters.DeadFilter,
    after: Position | undefined,
    limit: number
  ) => Call<ReadonlyArray<Listed>>
  /**
   * Reads jobs by falling id, until it has found `limit` or a time is up. `readTo` is absent if there are no more.
   * Every job has the empty text. Given a tag, it reads only that tag's jobs.
   */
  readonly search: (
    text: string,
    filter: Filters.Selection & { readonly state?: Model.State | undefined },
    beforeId: string | undefined,
    limit: number
  ) => Call<{
    readonly jobs: ReadonlyArray<Model.JobSummary>
    readonly readTo?: { readonly id: string; readonly enqueuedAt: DateTime.Utc }
  }>
  readonly countTagged: (filter: Filters.CountFilter & Filters.Tagged) => Call<Partial<Model.StateCounts>>
  readonly countLive: (filter: Filters.LiveFilter) => Call<number>
  /** The next batch of the jobs in these states, by rising id. It is empty at the end. */
  readonly ids: (
    states: ReadonlyArray<Model.State>,
    filter: BatchFilter,
    afterId: string
  ) => Call<ReadonlyArray<string>>
  /** Returns how many of them it cancelled. */
  readonly cancel: (ids: ReadonlyArray<string>) => Call<number>
  /** Deletes jobs in any state, and every copy of their data. Returns how many there were. */
  readonly erase: (ids: ReadonlyArray<string>) => Call<number>
  readonly job: (id: string) => Call<StoredJob | undefined>
  readonly relations: (id: string) => Call<Relations>
  /** `undefined` unless the job is waiting. `limits` are those in force. */
  readonly obstacles: (id: string, limits: Limits) => Call<Obstacles | undefined>
  /** Every name that workers have declared for the job of this name: the present one, then the former ones in order. */
  readonly namesOf: (name: string) => Call<ReadonlyArray<string>>
  /** The waiting jobs that a dead job holds up directly. */
  readonly heldUpBy: (id: string) => Call<Sample>
  /** Makes a delayed job due now, and returns whether it was delayed. */
  readonly promote: (id: string) => Call<boolean>

  readonly deadGroups: (filter: Filters.DeadFilter, offset: number, limit: number) => Call<Model.DeadGroups>
  readonly countDead: (filter: Filters.DeadFilter) => Call<number>
  /** Puts dead jobs back with all their retries, first in a key that they hold. Returns them in the order asked. */
  readonly retry: (ids: ReadonlyArray<string>) => Call<ReadonlyArray<RetryResult>>
  /** Returns how many of them were dead. Their keys go on, and their dependants are cancelled. */
  readonly purge: (ids: ReadonlyArray<string>) => Call<number>

  /** Lifts holds that a `Nack` asked for, and returns whether there were any. */
  readonly release: (holds: Filters.Holds) => Call<boolean>
  readonly setPaused: (queue: string, paused: boolean) => Call<void>
  /** Replaces a job name's override. `undefined` removes it. */
  readonly setOverride: (name: string, limits: Model.Limits | undefined) => Call<void>
  /** Deletes those slots of a continuous job that no worker holds. */
  readonly forgetLoop: (name: string) => Call<void>
  readonly requestRun: (schedule: string) => Call<void>
}

export const sampleSize = 20
export const aheadCounted = 10_000
export const listedAtMost = 200
export const schedulesCounted = 10_000
export const previewLength = 200

/** How many characters a match's excerpt has before the text that was found, and after it. */
export const excerptMargins = { before: 30, after: 100 }

/** The fields of a job that hold its payload, from the stored JSON. */
export const payloadFields = (text: string): Pick<Model.JobDetail, "payload" | "payloadText"> => {
  const payload = JSON.parse(text)
  return JSON.stringify(payload) === text ? { payload } : { payload, payloadText: text }
}
