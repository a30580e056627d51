/** See and steer the queue. The command line, the HTTP API and the dashboard are thin over this one service. */
import * as Context from "effect/Context"
import type * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { StoreError } from "./Errors.ts"
import { activity } from "./internal/admin/activity.ts"
import * as controls from "./internal/admin/controls.ts"
import * as dead from "./internal/admin/dead.ts"
import type { InvalidInput, NotFound, Refused } from "./internal/admin/errors.ts"
import * as jobs from "./internal/admin/jobs.ts"
import { status } from "./internal/admin/status.ts"
import { why } from "./internal/admin/why.ts"
import type * as Model from "./internal/store/adminModel.ts"
import { JobStore } from "./JobStore.ts"

export { InvalidInput, NotFound, Refused } from "./internal/admin/errors.ts"
export type {
  Activity,
  ActivityFilter,
  Counts,
  DeadFilter,
  DeadGroup,
  JobCounts,
  JobDetail,
  JobFilter,
  JobPage,
  JobSummary,
  Limits,
  Purged,
  Queue,
  Reason,
  Recurring,
  Retried,
  Schedule,
  State,
  Status,
  Why,
  Worker
} from "./internal/store/adminModel.ts"

type Answer<A, E = never> = Effect.Effect<A, E | StoreError>

export interface Service {
  /** The time by the store's clock, which is the one that delays, limits and ticks go by. */
  readonly now: Answer<DateTime.Utc>
  /** Counts and the oldest waiting age by queue and job, with pauses and limits. */
  readonly status: Answer<Model.Status>
  /** One page of jobs: waiting and running ones oldest first, ended ones newest first. */
  readonly list: (filter?: Model.JobFilter) => Answer<Model.JobPage, InvalidInput>
  readonly job: (id: string) => Answer<Model.JobDetail, NotFound>
  /** Everything that the job is waiting for, starting with what needs a person. */
  readonly why: (id: string) => Answer<Model.Why, NotFound>
  /** Cancels a waiting job, or interrupts a running one. */
  readonly cancel: (id: string) => Answer<void, NotFound | Refused>
  /** Ends a job's delay or backoff. Its dependencies, limits and order still hold. */
  readonly promote: (id: string) => Answer<void, NotFound | Refused>

  /** Dead jobs by queue, name and error: the 200 largest groups. */
  readonly deadGroups: (filter?: Model.DeadFilter) => Answer<ReadonlyArray<Model.DeadGroup>, InvalidInput>
  readonly countDead: (filter?: Model.DeadFilter) => Answer<number, InvalidInput>
  /** Puts a dead job at the tail of its queue, with all its retries. */
  readonly retry: (id: string) => Answer<void, NotFound | Refused>
  /** Retries the jobs that match and were dead when the call began, in the order enqueued. `{}` matches all. */
  readonly retryAll: (filter: Model.DeadFilter) => Answer<Model.Retried, InvalidInput>
  /** Deletes a dead job for good. */
  readonly purge: (id: string) => Answer<void, NotFound | Refused>
  /** Deletes the jobs that match and were dead when the call began. `{}` matches all. */
  readonly purgeAll: (filter: Model.DeadFilter) => Answer<Model.Purged, InvalidInput>

  /** Keeps every process from starting the queue's jobs. Running jobs finish, and new ones are still accepted. */
  readonly pause: (queue: string) => Answer<void, InvalidInput>
  readonly resume: (queue: string) => Answer<void, InvalidInput>
  /** Replaces the job's stored override, whose fields win over its definition in every process. `{}` removes it. */
  readonly overrideLimits: (name: string, limits: Model.Limits) => Answer<void, InvalidInput>

  /** Schedules with their next and skipped ticks, and continuous jobs. */
  readonly schedules: Answer<Model.Recurring>
  /** Has a worker enqueue one job of the schedule now, beside its ticks. */
  readonly runNow: (schedule: string) => Answer<void, NotFound | Refused>
  readonly workers: Answer<ReadonlyArray<Model.Worker>>
  /** Outcomes and waiting time over at most a day, in about 90 steps. It runs up to 15 seconds behind. */
  readonly activity: (filter?: Model.ActivityFilter) => Answer<Model.Activity, InvalidInput>
}

export class Admin extends Context.Service<Admin, Service>()("millrace/Admin") {}

export const layer: Layer.Layer<Admin, never, JobStore> = Layer.effect(
  Admin,
  Effect.map(JobStore, ({ admin: store, producer }): Service => ({
    now: store.now,
    status: status(store),
    list: (filter = {}) => jobs.list(store, filter),
    job: (id) => jobs.find(store, id),
    why: (id) => why(store, id),
    cancel: (id) => jobs.cancel(store, producer, id),
    promote: (id) => jobs.promote(store, id),

    deadGroups: (filter = {}) => Effect.flatMap(dead.checkFilter(filter), store.deadGroups),
    countDead: (filter = {}) => Effect.flatMap(dead.checkFilter(filter), store.countDead),
    retry: (id) => dead.retry(store, id),
    retryAll: (filter) => dead.retryAll(store, filter),
    purge: (id) => dead.purge(store, id),
    purgeAll: (filter) => dead.purgeAll(store, filter),

    pause: (queue) => controls.setPaused(store, queue, true),
    resume: (queue) => controls.setPaused(store, queue, false),
    overrideLimits: (name, limits) => controls.overrideLimits(store, name, limits),

    schedules: store.recurring,
    runNow: (schedule) => controls.runNow(store, schedule),
    workers: store.workers,
    activity: (filter = {}) => activity(store, filter)
  }))
)
