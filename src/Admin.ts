/** Inspects and controls the queues. The command line, the HTTP API and the dashboard all call this one service. */
import * as Context from "effect/Context"
import type * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type { StoreError } from "./Errors.ts"
import { activity } from "./internal/admin/activity.ts"
import * as actors from "./internal/admin/actors.ts"
import * as bulk from "./internal/admin/bulk.ts"
import * as controls from "./internal/admin/controls.ts"
import * as dead from "./internal/admin/dead.ts"
import type { InvalidInput, NotFound, Refused } from "./internal/admin/errors.ts"
import { makeGauges } from "./internal/admin/gauges.ts"
import * as jobs from "./internal/admin/jobs.ts"
import * as runs from "./internal/admin/runs.ts"
import * as schedules from "./internal/admin/schedules.ts"
import { status } from "./internal/admin/status.ts"
import { why } from "./internal/admin/why.ts"
import type { ActorDetail, ActorHost, ActorMailbox } from "./internal/store/actorModel.ts"
import type * as Filters from "./internal/store/adminFilters.ts"
import type * as Model from "./internal/store/adminModel.ts"
import { JobStore } from "./JobStore.ts"

export { InvalidInput, NotFound, Refused } from "./internal/admin/errors.ts"
export type { ActorCounts, ActorDetail, ActorHost, ActorMailbox } from "./internal/store/actorModel.ts"
export type {
  ActivityFilter,
  CountFilter,
  DeadFilter,
  GroupFilter,
  Holds,
  JobFilter,
  LiveFilter,
  ScheduleFilter,
  Selection,
  Signal,
  Tagged
} from "./internal/store/adminFilters.ts"
export type {
  Activity,
  Bucket,
  Counts,
  DeadGroup,
  DeadGroups,
  Hold,
  HoldList,
  JobCounts,
  JobDetail,
  JobPage,
  JobSummary,
  Limits,
  Loop,
  Purged,
  Queue,
  Reason,
  Recurring,
  Retried,
  Schedule,
  SharedLimit,
  State,
  StateCounts,
  Status,
  Step,
  Warning,
  Why,
  Worker
} from "./internal/store/adminModel.ts"

type Call<A, E = never> = Effect.Effect<A, E | StoreError>

/** The operations of `Admin`. */
export interface Service {
  /** Returns the time by the store's clock, which decides delays, limits and ticks. */
  readonly now: Call<DateTime.Utc>
  /** Returns counts and the age of the oldest waiting job by queue and job, with pauses and limits, the same by actor name, and warnings. */
  readonly status: Call<Model.Status>
  /**
   * Returns one page of jobs, state by state: waiting and running ones oldest first, ended ones newest first. A job that
   * changes state between two pages can be on both, or on neither. With `search: ""` pages go by id, and have no such gap.
   */
  readonly list: (filter?: Filters.JobFilter) => Call<Model.JobPage, InvalidInput>
  /** Returns the job that has this id, up to 20 that have this tag, and up to 20 live or dead ones that have this key. */
  readonly lookUp: (text: string) => Call<ReadonlyArray<Model.JobSummary>, InvalidInput>
  /** Counts the waiting and running jobs that match: those that `cancelAll` would cancel. */
  readonly countLive: (filter?: Filters.LiveFilter) => Call<number, InvalidInput>
  /** Counts the jobs that match, by state. */
  readonly count: (filter?: Filters.CountFilter) => Call<Model.StateCounts, InvalidInput>
  /** Returns one job, with its payload, result and errors, and a run's steps. */
  readonly job: (id: string) => Call<Model.JobDetail, NotFound>
  /** Returns everything that the job is waiting for, starting with what needs a person. */
  readonly why: (id: string) => Call<Model.Why, NotFound>
  /** Cancels a waiting job, or interrupts a running one, which is `cancelling` until its handler stops. */
  readonly cancel: (id: string) => Call<void, NotFound | Refused>
  /** Cancels the jobs that match and were enqueued before the call. An empty filter is refused. */
  readonly cancelAll: (filter: Filters.LiveFilter) => Call<{ readonly cancelled: number }, InvalidInput>
  /** Stops and permanently deletes the jobs that have the tag, in any state, with every copy of their data, and its schedules. */
  readonly erase: (tagged: Filters.Tagged) => Call<{ readonly erased: number }, InvalidInput>
  /** Ends a job's delay or backoff. Its dependencies, limits and order still apply. */
  readonly promote: (id: string) => Call<void, NotFound | Refused>
  /** Sends a run a signal: it ends a job file's `step.waitFor`, or completes a workflow's deferred of that name. */
  readonly signal: (id: string, signal: Filters.Signal) => Call<void, InvalidInput | NotFound | Refused>

  /** Groups dead jobs by queue, name and error, and returns the 200 largest groups. */
  readonly deadGroups: (filter?: Filters.DeadFilter) => Call<ReadonlyArray<Model.DeadGroup>, InvalidInput>
  /** Returns a page of those groups, and how many there are. */
  readonly listDeadGroups: (filter?: Filters.GroupFilter) => Call<Model.DeadGroups, InvalidInput>
  /** Counts the dead jobs that match. */
  readonly countDead: (filter?: Filters.DeadFilter) => Call<number, InvalidInput>
  /** Puts a dead job at the tail of its queue, with all its retries. */
  readonly retry: (id: string) => Call<void, NotFound | Refused>
  /** Retries the jobs that match and were dead when the call began, in the order enqueued. `{}` matches all. */
  readonly retryAll: (filter: Filters.DeadFilter) => Call<Model.Retried, InvalidInput>
  /** Deletes a dead job permanently. */
  readonly purge: (id: string) => Call<void, NotFound | Refused>
  /** Deletes the jobs that match and were dead when the call began. `{}` matches all. */
  readonly purgeAll: (filter: Filters.DeadFilter) => Call<Model.Purged, InvalidInput>

  /** Keeps every process from starting the queue's jobs. Running jobs finish, and new ones are still accepted. */
  readonly pause: (queue: string) => Call<void, InvalidInput>
  /** Lets a paused queue's jobs start again. */
  readonly resume: (queue: string) => Call<void, InvalidInput>
  /** Returns the holds that are in force. */
  readonly holds: Call<Model.HoldList>
  /** Returns the shared limits that live workers use, and how full they are. */
  readonly sharedLimits: Call<ReadonlyArray<Model.SharedLimit>>
  /** Lifts a hold that a `Nack` asked for. With no key, it lifts every hold of that job name. */
  readonly release: (holds: Filters.Holds) => Call<void, InvalidInput | NotFound>
  /** Replaces the job's stored override, whose fields win over its definition in every process. `{}` removes it. */
  readonly overrideLimits: (name: string, limits: Model.Limits) => Call<void, InvalidInput>

  /** Returns the first 1,000 schedules with their next and skipped ticks, and the continuous jobs. */
  readonly schedules: Call<Model.Recurring>
  /** Returns a page of the schedules that match, declared ones first. Pass its `next` as `cursor` for the page after. */
  readonly listSchedules: (filter?: Filters.ScheduleFilter) => Call<Model.Recurring, InvalidInput>
  /** Asks a worker to enqueue one job of a schedule now, in addition to its ticks. A stored one needs its key. */
  readonly runNow: (name: string, key?: string) => Call<void, NotFound | Refused>
  /** Deletes a stored schedule, by its job's name and its key, or a schedule or continuous job that no live worker has. */
  readonly removeSchedule: (name: string, key?: string) => Call<void, NotFound | Refused>
  /** Returns the pools that are running, in every process. */
  readonly workers: Call<ReadonlyArray<Model.Worker>>
  /** Returns the pools that have gone silent without stopping, in the last hour. */
  readonly lostWorkers: Call<ReadonlyArray<Model.Worker>>
  /** Returns outcomes and times over at most a day, in about 90 steps, with percentiles for one name. It lags by up to 15 seconds. */
  readonly activity: (filter?: Filters.ActivityFilter) => Call<Model.Activity, InvalidInput>

  /** Returns one actor's stored state, the start of its mailbox, and the error that holds that up. */
  readonly actor: (name: string, id: string) => Call<ActorDetail, InvalidInput | NotFound>
  /** Returns the 50 actors of a name whose messages have waited longest. */
  readonly mailboxes: (name: string) => Call<ReadonlyArray<ActorMailbox>, InvalidInput>
  /** Returns the processes that handle actors. */
  readonly actorHosts: Call<ReadonlyArray<ActorHost>>
}

/** The service that inspects and controls the queues. `Admin.layer` provides it. */
export class Admin extends Context.Service<Admin, Service>()("millrace/Admin") {}

/**
 * Provides `Admin` on the job store.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Layer } from "effect"
 * import { Admin, Job, MemoryStore } from "millrace"
 *
 * const program = Effect.gen(function* () {
 *   const admin = yield* Admin.Admin
 *   const { id } = yield* Job.make("report").enqueue(undefined, { delay: "1 hour" })
 *   console.log(yield* admin.why(id))
 * })
 *
 * await Effect.runPromise(Effect.provide(program, Layer.provideMerge(Admin.layer, MemoryStore.layer)))
 * ```
 */
export const layer: Layer.Layer<Admin, never, JobStore> = Layer.effect(
  Admin,
  Effect.map(JobStore, ({ admin: store, producer, journal, recurring, mailbox, sql }): Service => ({
    now: store.now,
    status: status(store, mailbox),
    list: (filter = {}) => jobs.list(store, filter),
    lookUp: (text) => jobs.lookUp(store, text),
    countLive: (filter = {}) => bulk.countLive(store, filter),
    count: (filter = {}) => bulk.count(store, filter),
    job: (id) => runs.detail(store, journal, id),
    why: (id) => why(store, journal, id),
    cancel: (id) => jobs.cancel(store, producer, id),
    cancelAll: (filter) => bulk.cancelAll(store, filter),
    erase: (tagged) => bulk.erase({ admin: store, recurring }, tagged),
    promote: (id) => jobs.promote(store, id),
    signal: (id, signal) => runs.signal({ admin: store, journal, sql }, id, signal),

    deadGroups: (filter = {}) => Effect.map(dead.groups(store, filter), ({ groups }) => groups),
    listDeadGroups: (filter = {}) => dead.groups(store, filter),
    countDead: (filter = {}) => Effect.flatMap(dead.checkFilter(filter), store.countDead),
    retry: (id) => dead.retry(store, id),
    retryAll: (filter) => dead.retryAll(store, filter),
    purge: (id) => dead.purge(store, id),
    purgeAll: (filter) => dead.purgeAll(store, filter),

    pause: (queue) => controls.setPaused(store, queue, true),
    resume: (queue) => controls.setPaused(store, queue, false),
    holds: store.holds,
    sharedLimits: controls.sharedLimits(store),
    release: (holds) => controls.release(store, holds),
    overrideLimits: (name, limits) => controls.overrideLimits(store, name, limits),

    schedules: schedules.page(store, {}),
    listSchedules: (filter = {}) => schedules.list(store, filter),
    runNow: (name, key) => schedules.runNow(store, name, key),
    removeSchedule: (name, key) => schedules.remove(store, recurring, name, key),
    workers: store.workers,
    lostWorkers: store.lostWorkers,
    activity: (filter = {}) => activity(store, filter),

    actor: (name, id) => actors.detail(mailbox, { name, id }),
    mailboxes: (name) => actors.mailboxes(mailbox, name),
    actorHosts: actors.hosts(mailbox)
  }))
)

/**
 * Keeps gauges of each job name's backlog, oldest age and dead jobs. It counts every 15 seconds, which reads every live
 * job, so one process of a deployment is enough.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Layer, Metric } from "effect"
 * import { Admin, MemoryStore } from "millrace"
 *
 * const Gauges = Layer.provide(Admin.layerMetrics, MemoryStore.layer)
 * console.log(await Effect.runPromise(Effect.provide(Metric.snapshot, Gauges)))
 * ```
 */
export const layerMetrics: Layer.Layer<never, never, JobStore> = Layer.effectDiscard(
  Effect.gen(function* () {
    const update = Effect.ignore(Effect.flatMap((yield* Admin).status, makeGauges()), { log: "Warn" })
    yield* update
    yield* Effect.forkScoped(Effect.forever(Effect.delay(update, "15 seconds")))
  })
).pipe(Layer.provide(layer))
