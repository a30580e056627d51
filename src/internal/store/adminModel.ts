/** What Admin answers. These schemas are also the HTTP API's bodies, and their encoded form is what the page reads. */
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { ActorCounts } from "./actorModel.ts"
import { limitUnits } from "./limits.ts"

export const Time = Schema.DateTimeUtcFromString
const Count = Schema.Int
const Limit = Schema.optional(Schema.NullOr(Schema.Int.check(Schema.isBetween({ minimum: 1, maximum: 2 ** 31 - 1 }))))

export const states = ["running", "waiting", "dead", "failed", "completed", "cancelled"] as const
export const State = Schema.Literals(states)
export type State = typeof State.Type

/** What a waiting job needs first: a worker, its time, or other jobs to end. */
const Stage = Schema.Literals(["ready", "delayed", "blocked"])

/** In an override, `null` lifts a limit and an absent field leaves the job's own. */
export const Limits = Schema.Struct(Record.map(limitUnits, () => Limit)).annotate({ identifier: "Limits" })
export type Limits = typeof Limits.Type

export const Counts = Schema.Struct({
  /** The sum of `ready`, `delayed` and `blocked`. */
  waiting: Count,
  ready: Count,
  delayed: Count,
  blocked: Count,
  /** The waiting jobs that a dead job holds up directly: the rest of its ordered key, and its dependants. */
  heldByDead: Count,
  running: Count,
  completed: Count,
  /** Runs of workflows that ended in failure. */
  failed: Count,
  cancelled: Count,
  dead: Count,
  /** How long the oldest ready job has been due. */
  oldestWaitingMs: Schema.NullOr(Count)
})
export type Counts = typeof Counts.Type

export const JobCounts = Schema.Struct({
  name: Schema.String,
  ...Counts.fields,
  /** Live pools that have a handler for it. */
  workers: Count,
  /** As the newest of those pools defines them. */
  limits: Limits,
  override: Limits
}).annotate({ identifier: "JobCounts" })
export type JobCounts = typeof JobCounts.Type

export const Queue = Schema.Struct({
  name: Schema.String,
  ...Counts.fields,
  paused: Schema.Boolean,
  workers: Count,
  jobs: Schema.Array(JobCounts)
}).annotate({ identifier: "Queue" })
export type Queue = typeof Queue.Type

export const Status = Schema.Struct({ now: Time, queues: Schema.Array(Queue), actors: Schema.Array(ActorCounts) })
export type Status = typeof Status.Type

export const JobSummary = Schema.Struct({
  id: Schema.String,
  queue: Schema.String,
  name: Schema.String,
  state: State,
  stage: Schema.NullOr(Stage),
  key: Schema.NullOr(Schema.String),
  priority: Schema.Int,
  attempts: Count,
  enqueuedAt: Time,
  /** When it is due if it waits, when it started if it runs, and otherwise when it ended. */
  at: Time,
  /** The start of the payload's JSON. */
  preview: Schema.String,
  /** Why it died, or else its last error. */
  error: Schema.NullOr(Schema.String)
}).annotate({ identifier: "JobSummary" })
export type JobSummary = typeof JobSummary.Type

export const JobPage = Schema.Struct({
  jobs: Schema.Array(JobSummary),
  /** The `cursor` of the next page. */
  next: Schema.NullOr(Schema.String),
  /** For a search that has more to read: when the oldest job that it has read was enqueued. */
  searchedTo: Schema.optional(Time)
})
export type JobPage = typeof JobPage.Type

const AttemptError = Schema.Struct({
  attempt: Count,
  at: Time,
  message: Schema.String,
  stack: Schema.optional(Schema.String)
})

export const LogLine = Schema.Struct({ at: Time, level: Schema.String, message: Schema.String })

/** An entry of a run's journal, or a signal that the run waits for. */
export const Step = Schema.Struct({
  kind: Schema.Literals(["step", "timer", "signal", "child", "interrupt"]),
  name: Schema.String,
  /** An activity's attempt, or which use of this name it is in a job file. */
  number: Count,
  state: Schema.Literals(["waiting", "completed", "failed", "cancelled"]),
  /** When a timer was set, or a child started. */
  startedAt: Schema.NullOr(Time),
  /** When it ended, or when a timer will. */
  at: Schema.NullOr(Time),
  /** A child's job id. */
  job: Schema.NullOr(Schema.String),
  /** The first 1,000 characters of its result's JSON. */
  result: Schema.NullOr(Schema.String),
  error: Schema.NullOr(Schema.String)
}).annotate({ identifier: "Step" })
export type Step = typeof Step.Type

export const JobDetail = Schema.Struct({
  ...JobSummary.fields,
  crashes: Count,
  /** Of its payload. */
  version: Count,
  dedupeKey: Schema.NullOr(Schema.String),
  payload: Schema.optional(Schema.Json),
  result: Schema.optional(Schema.Json),
  errors: Schema.Array(AttemptError),
  tags: Schema.optional(Schema.Array(Schema.String)),
  progress: Schema.optional(Schema.Json),
  /** Its last log lines, if its definition has `keepLogs`. */
  logs: Schema.optional(Schema.Array(LogLine)),
  /** Oldest first, if it is a run that has any. */
  steps: Schema.optional(Schema.Array(Step))
}).annotate({ identifier: "JobDetail" })
export type JobDetail = typeof JobDetail.Type

/** `waits` has the entries of its journal that it waits for, while it is a suspended run. */
export type StoredJob = Omit<JobDetail, "steps"> & { readonly waits?: ReadonlyArray<string> }

export const Signal = Schema.Struct({
  name: Schema.NonEmptyString,
  /** Default: none. For a workflow, the deferred's success value as its schema encodes it. */
  value: Schema.optional(Schema.Json),
  /** Replaces a signal that a dead run could not read. */
  replace: Schema.optional(Schema.Boolean)
})
export type Signal = typeof Signal.Type

export const Reason = Schema.Struct({
  kind: Schema.Literals([
    "paused",
    "no-worker",
    "version",
    "dead-job",
    "dependencies",
    "signal",
    "timer",
    "child",
    "predecessor",
    "delay",
    "backoff",
    "hold",
    "key-order",
    "concurrency",
    "key-concurrency",
    "throughput",
    "key-throughput",
    "shared-limit",
    "busy",
    "ready",
    "running",
    "ended",
    "holding"
  ]),
  message: Schema.String,
  /** When it ends by itself, if that is known. */
  until: Schema.NullOr(Time),
  /** Ids of jobs that it waits for or, if it is `holding`, holds up: at most 20. */
  jobs: Schema.Array(Schema.String)
}).annotate({ identifier: "Reason" })
export type Reason = typeof Reason.Type

export const Why = Schema.Struct({ id: Schema.String, state: State, reasons: Schema.Array(Reason) })
export type Why = typeof Why.Type

export const DeadGroup = Schema.Struct({
  queue: Schema.String,
  name: Schema.String,
  /** The first line of the reason, with `#` in place of ids and numbers. */
  group: Schema.String,
  /** The reason of its newest job. */
  example: Schema.String,
  count: Count,
  firstAt: Time,
  lastAt: Time
}).annotate({ identifier: "DeadGroup" })
export type DeadGroup = typeof DeadGroup.Type

export const Retried = Schema.Struct({
  retried: Count,
  /** Jobs that stay dead because a live job has their dedupe key. */
  conflicts: Count
})
export type Retried = typeof Retried.Type

export const Purged = Schema.Struct({ purged: Count })
export type Purged = typeof Purged.Type

export const Skip = Schema.Struct({
  from: Time,
  to: Time,
  count: Count,
  reason: Schema.Literals(["missed", "overlap", "payload"])
})
export type Skip = typeof Skip.Type

export const Schedule = Schema.Struct({
  /** A stored schedule has the name of its job. */
  name: Schema.String,
  /** `null` if code declares it. */
  key: Schema.NullOr(Schema.String),
  queue: Schema.String,
  job: Schema.String,
  cron: Schema.String,
  timeZone: Schema.String,
  /** Whether a live worker declares it or, if it is stored, handles its job. No other schedule fires. */
  active: Schema.Boolean,
  nextAt: Schema.NullOr(Time),
  /** The job of its last tick, unless that has been pruned. */
  lastJob: Schema.NullOr(Schema.Struct({ id: Schema.String, state: State, enqueuedAt: Time })),
  /** Ticks that got no job, in all. */
  skipped: Count,
  /** The latest runs of such ticks, oldest first. */
  skips: Schema.Array(Skip),
  runRequested: Schema.Boolean
}).annotate({ identifier: "Schedule" })
export type Schedule = typeof Schedule.Type

/** A continuous job, and how many of its loops hold a lease. */
export const Loop = Schema.Struct({ name: Schema.String, queue: Schema.String, running: Count })
export type Loop = typeof Loop.Type

/** A page of schedules, by name and key with the declared ones first, and every continuous job. */
export const Recurring = Schema.Struct({
  schedules: Schema.Array(Schedule),
  /** The cursor of the next page, if there is one. */
  next: Schema.NullOr(Schema.String),
  loops: Schema.Array(Loop)
})
export type Recurring = typeof Recurring.Type

/** One live pool. */
export const Worker = Schema.Struct({
  id: Schema.String,
  host: Schema.String,
  pid: Schema.Int,
  queue: Schema.String,
  concurrency: Count,
  startedAt: Time,
  seenAt: Time,
  jobs: Schema.Array(
    Schema.Struct({
      name: Schema.String,
      limits: Limits,
      ordered: Schema.Boolean,
      /** The newest that it runs. */
      version: Count,
      /** The limits that it shares with other jobs, by name. */
      shared: Schema.Record(Schema.String, Schema.Struct({ ...Limits.fields, by: Schema.Boolean }))
    })
  )
}).annotate({ identifier: "Worker" })
export type Worker = typeof Worker.Type

const ActivityPoint = Schema.Struct({
  at: Time,
  completed: Count,
  retried: Count,
  dead: Count,
  /** The mean time from due to started. */
  waitMs: Schema.NullOr(Schema.Finite)
})

export const Activity = Schema.Struct({ stepSeconds: Count, points: Schema.Array(ActivityPoint) })
export type Activity = typeof Activity.Type

/** PostgreSQL's text cannot hold NUL, so nothing stored could match it. */
export const Text = Schema.String.check(
  Schema.isMaxLength(1024),
  Schema.isPattern(/^[^\0]*$/, { message: "Expected text without a NUL character" })
)

export const Selection = Schema.Struct({
  queue: Schema.optional(Text),
  name: Schema.optional(Text),
  key: Schema.optional(Text),
  tag: Schema.optional(Text)
})
export type Selection = typeof Selection.Type

export const CountFilter = Selection.mapFields(Struct.omit(["key"]))
export type CountFilter = typeof CountFilter.Type

export const StateCounts = Schema.Record(State, Count)
export type StateCounts = typeof StateCounts.Type

export const Tagged = Schema.Struct({ tag: Text.check(Schema.isNonEmpty()) })
export type Tagged = typeof Tagged.Type

/** With no key, every hold on the name or on one of its keys. */
export const Holds = Schema.Struct({ name: Text, key: Schema.optional(Text) })
export type Holds = typeof Holds.Type

export const DeadFilter = Schema.Struct({
  ...Selection.fields,
  /** Text that the reason contains, in any case. Not empty, as from an unset variable: that would match all. */
  error: Schema.optional(Text.check(Schema.isNonEmpty())),
  /** The `group` of a `DeadGroup`. */
  group: Schema.optional(Text),
  /** Only jobs that had died by then. */
  diedBy: Schema.optional(Time)
})
export type DeadFilter = typeof DeadFilter.Type

export const JobFilter = Schema.Struct({
  /** By default all, in the order running, waiting, dead, failed, completed, cancelled. `error`, `group` and `diedBy` imply dead. */
  state: Schema.optional(State),
  ...DeadFilter.fields,
  /** Text in the payload, result, key or errors, in any case. A search lists all states together, newest first. */
  search: Schema.optional(Text.check(Schema.isNonEmpty())),
  /** 50 by default. */
  limit: Schema.optional(Schema.Int.check(Schema.isBetween({ minimum: 1, maximum: 1000 }))),
  cursor: Schema.optional(Text)
})
export type JobFilter = typeof JobFilter.Type

export const ScheduleFilter = Schema.Struct({
  /** Text in its name, key or job, in any case. */
  search: Schema.optional(Text),
  tag: Schema.optional(Text),
  /** Default 1,000. */
  limit: JobFilter.fields.limit,
  cursor: JobFilter.fields.cursor
})
export type ScheduleFilter = typeof ScheduleFilter.Type

export const ActivityFilter = Schema.Struct({
  /** How far back to look: 15 by default. */
  minutes: Schema.optional(Schema.Int.check(Schema.isBetween({ minimum: 1, maximum: 1440 }))),
  queue: Schema.optional(Text),
  name: Schema.optional(Text)
})
export type ActivityFilter = typeof ActivityFilter.Type
