/** What Admin returns. These schemas are also the HTTP API's bodies, and their encoded form is what the page reads. */
import * as Record from "effect/Record"
import * as Schema from "effect/Schema"
import { ActorCounts } from "./actorModel.ts"
import { limitAdvice, limitRange, limitUnits } from "./limits.ts"

export const Time = Schema.DateTimeUtcFromString
const Count = Schema.Int
const Limit = Schema.optional(Schema.NullOr(Schema.Int.check(Schema.isBetween(limitRange, { message: limitAdvice }))))

export const states = ["running", "waiting", "dead", "failed", "completed", "cancelled"] as const
/** A job's state. Only the run of a workflow can be `failed`. */
export const State = Schema.Literals(states)
export type State = typeof State.Type

/** What a waiting job needs first: a worker, its time, or other jobs to end. */
const Stage = Schema.Literals(["ready", "delayed", "blocked"])

/** The limits on a job name. In an override, `null` lifts a limit and an absent field leaves the job's own. */
export const Limits = Schema.Struct(Record.map(limitUnits, () => Limit)).annotate({ identifier: "Limits" })
export type Limits = typeof Limits.Type

/** How many jobs are in each state, and why the waiting ones wait. */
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

/** The counts, workers and limits of one job name in one queue. */
export const JobCounts = Schema.Struct({
  name: Schema.String,
  ...Counts.fields,
  /** Live processes that have a handler for it. */
  workers: Count,
  /** As the newest of those defines them. */
  limits: Limits,
  /** Whether any of those gives its jobs keys. Null if there is none to say. */
  keyed: Schema.NullOr(Schema.Boolean),
  override: Limits
}).annotate({ identifier: "JobCounts" })
export type JobCounts = typeof JobCounts.Type

/** One queue's counts, in all and by job name. */
export const Queue = Schema.Struct({
  name: Schema.String,
  ...Counts.fields,
  paused: Schema.Boolean,
  workers: Count,
  jobs: Schema.Array(JobCounts)
}).annotate({ identifier: "Queue" })
export type Queue = typeof Queue.Type

/** Something that needs a person. */
export const Warning = Schema.Struct({
  kind: Schema.Literals(["lost-worker", "no-worker", "schedule", "loop", "no-host", "dead-job", "paused", "hold"]),
  message: Schema.String,
  queue: Schema.NullOr(Schema.String),
  /** Of the job, continuous job or actor. */
  name: Schema.NullOr(Schema.String),
  /** The jobs that wait because of it. */
  waiting: Count
}).annotate({ identifier: "Warning" })
export type Warning = typeof Warning.Type

/** The overview of a store, as `Admin.status` returns it. */
export const Status = Schema.Struct({
  now: Time,
  /** Live processes, however many pools each has. */
  workers: Count,
  queues: Schema.Array(Queue),
  actors: Schema.Array(ActorCounts),
  /** The gravest first. */
  warnings: Schema.Array(Warning)
})
export type Status = typeof Status.Type

/** One job in a list. */
export const JobSummary = Schema.Struct({
  id: Schema.String,
  queue: Schema.String,
  name: Schema.String,
  state: State,
  stage: Schema.NullOr(Stage),
  key: Schema.NullOr(Schema.String),
  priority: Schema.Int,
  /** Those that count against its retries. */
  attempts: Count,
  /** The number of its latest attempt, counting crashes and those before a retry by hand. 0 if it has had none. */
  lastAttempt: Count,
  /** It has been cancelled, and its handler has yet to stop. */
  cancelling: Schema.Boolean,
  enqueuedAt: Time,
  /** When it is due if it waits, when it started if it runs, and otherwise when it ended. */
  at: Time,
  /** The start of the payload's JSON. */
  preview: Schema.String,
  /** Why it died, or else its last error. */
  error: Schema.NullOr(Schema.String),
  /** Where a search found its text, and what stands around it. */
  match: Schema.optional(
    Schema.Struct({
      field: Schema.Literals(["id", "tag", "key", "payload", "result", "error"]),
      excerpt: Schema.String
    })
  )
}).annotate({ identifier: "JobSummary" })
export type JobSummary = typeof JobSummary.Type

/** One page of a list of jobs. */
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

/** All that is stored about one job, with its secrets masked. */
export const JobDetail = Schema.Struct({
  ...JobSummary.fields,
  crashes: Count,
  /** Of its payload. */
  version: Count,
  dedupeKey: Schema.NullOr(Schema.String),
  payload: Schema.optional(Schema.Json),
  /** The JSON as stored, if `payload` would be written otherwise: as when a number is too long for JavaScript. */
  payloadText: Schema.optional(Schema.String),
  result: Schema.optional(Schema.Json),
  errors: Schema.Array(AttemptError),
  tags: Schema.optional(Schema.Array(Schema.String)),
  progress: Schema.optional(Schema.Json),
  /** Its last log lines, if its definition has `keepLogs`. */
  logs: Schema.optional(Schema.Array(LogLine)),
  /** Oldest first, if it is a run that has any. */
  steps: Schema.optional(Schema.Array(Step)),
  /** The jobs that wait to run after it, if any: how many, and the first 20. */
  dependants: Schema.optional(Schema.Struct({ count: Count, ids: Schema.Array(Schema.String) })),
  /** The run that started it as a child. */
  parent: Schema.optional(Schema.String),
  /** The process that is running it. That is known within 5 seconds of its start. */
  worker: Schema.optional(Schema.Struct({ host: Schema.String, pid: Schema.Int, lost: Schema.Boolean }))
}).annotate({ identifier: "JobDetail" })
export type JobDetail = typeof JobDetail.Type

/** One thing that a job is waiting for. */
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
    "cancelling",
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

/** Everything that a job is waiting for, starting with what needs a person. */
export const Why = Schema.Struct({ id: Schema.String, state: State, reasons: Schema.Array(Reason) })
export type Why = typeof Why.Type

/** The dead jobs of one name in one queue that died of similar errors. */
export const DeadGroup = Schema.Struct({
  queue: Schema.String,
  name: Schema.String,
  /** The start of the reason, with `#` in place of ids and numbers. */
  group: Schema.String,
  /** The reason of its newest job. */
  example: Schema.String,
  count: Count,
  /** Whether the reasons of its jobs differ. */
  varied: Schema.Boolean,
  firstAt: Time,
  lastAt: Time
}).annotate({ identifier: "DeadGroup" })
export type DeadGroup = typeof DeadGroup.Type

/** A page of groups, the largest first. `total` counts the groups of all pages. */
export const DeadGroups = Schema.Struct({ groups: Schema.Array(DeadGroup), total: Count })
export type DeadGroups = typeof DeadGroups.Type

/** The result of `retryAll`. */
export const Retried = Schema.Struct({
  retried: Count,
  /** Jobs that stay dead because a live job has their dedupe key. */
  conflicts: Count
})
export type Retried = typeof Retried.Type

/** The result of `purgeAll`. */
export const Purged = Schema.Struct({ purged: Count })
export type Purged = typeof Purged.Type

/** Consecutive ticks of a schedule that got no job. */
export const Skip = Schema.Struct({
  from: Time,
  to: Time,
  count: Count,
  reason: Schema.Literals(["missed", "overlap", "payload"])
})
export type Skip = typeof Skip.Type

/** A cron schedule, declared by code or stored at run time. */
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
  /** The latest stretches of such ticks, oldest first. */
  skips: Schema.Array(Skip),
  runRequested: Schema.Boolean
}).annotate({ identifier: "Schedule" })
export type Schedule = typeof Schedule.Type

/** A continuous job. */
export const Loop = Schema.Struct({
  name: Schema.String,
  queue: Schema.String,
  state: Schema.Literals(["running", "failing", "paused", "no-worker"]),
  /** How many of its loops hold a lease. */
  running: Count,
  /** The error of the loop that has failed most often in a row, and how often that is. */
  failure: Schema.NullOr(Schema.Struct({ count: Count, message: Schema.String }))
})
export type Loop = typeof Loop.Type

/** A page of schedules, by name and key with the declared ones first, and every continuous job. */
export const Recurring = Schema.Struct({
  schedules: Schema.Array(Schedule),
  /** The cursor of the next page, if there is one. */
  next: Schema.NullOr(Schema.String),
  /** How many schedules match, on all pages. The count stops at 10,000. */
  total: Count,
  loops: Schema.Array(Loop)
})
export type Recurring = typeof Recurring.Type

/** One pool in one process. */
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
      /** Whether it has `perKey`. Null for a worker of 0.1.0. */
      keyed: Schema.NullOr(Schema.Boolean),
      /** The newest that it runs. */
      version: Count,
      /** The limits that it shares with other jobs, by name. */
      shared: Schema.Record(Schema.String, Schema.Struct({ ...Limits.fields, by: Schema.Boolean }))
    })
  )
}).annotate({ identifier: "Worker" })
export type Worker = typeof Worker.Type

/** In milliseconds, to within a tenth. Null if there was no job, or the filter has no name. */
const Percentiles = Schema.NullOr(Schema.Struct({ p50: Schema.Finite, p95: Schema.Finite }))

const ActivityPoint = Schema.Struct({
  at: Time,
  completed: Count,
  retried: Count,
  dead: Count,
  /** The mean time from due to started. */
  waitMs: Schema.NullOr(Schema.Finite),
  /** For one job name: the time from due to started, and the time that a handler ran. */
  wait: Percentiles,
  run: Percentiles
})

/** Outcomes and times over a period, in steps of equal length. */
export const Activity = Schema.Struct({
  stepSeconds: Count,
  points: Schema.Array(ActivityPoint),
  /** Of the whole period. */
  wait: Percentiles,
  run: Percentiles
})
export type Activity = typeof Activity.Type

/** A hold that a `Nack` has put on a job name, or on one of its keys. */
export const Hold = Schema.Struct({ name: Schema.String, key: Schema.NullOr(Schema.String), until: Time })
export type Hold = typeof Hold.Type

/** The first 200, with those on a whole name first, and how many there are. */
export const HoldList = Schema.Struct({ holds: Schema.Array(Hold), total: Count })
export type HoldList = typeof HoldList.Type

/** How full a shared limit is for one key. Starts are counted only where there is a rate. */
export const Bucket = Schema.Struct({
  limit: Schema.String,
  /** Empty for a limit that has one bucket. */
  key: Schema.String,
  /** Those that were set for this key. */
  override: Limits,
  running: Count,
  lastSecond: Count,
  lastMinute: Count,
  /** The jobs under it that are due. */
  ready: Count
})
export type Bucket = typeof Bucket.Type

/** A limit that several jobs share, and how full it is. */
export const SharedLimit = Schema.Struct({
  name: Schema.String,
  limits: Limits,
  jobs: Schema.Array(Schema.String),
  /** The 20 busiest. */
  buckets: Schema.Array(Bucket)
}).annotate({ identifier: "SharedLimit" })
export type SharedLimit = typeof SharedLimit.Type

/** How many jobs are in each state. */
export const StateCounts = Schema.Record(State, Count)
export type StateCounts = typeof StateCounts.Type
