/** What Admin takes. These schemas are also the HTTP API's queries and bodies. */
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { State, Time } from "./adminModel.ts"

/** PostgreSQL's text cannot hold NUL, so nothing stored could match it. */
export const Text = Schema.String.check(
  Schema.isMaxLength(1024),
  Schema.isPattern(/^[^\0]*$/, { message: "Expected text without a NUL character" })
)

/** The fields that most filters have. A job must match all that are given. */
export const Selection = Schema.Struct({
  queue: Schema.optional(Text),
  name: Schema.optional(Text),
  key: Schema.optional(Text),
  tag: Schema.optional(Text)
})
export type Selection = typeof Selection.Type

/** Chooses among the waiting and running jobs. */
export const LiveFilter = Schema.Struct({
  ...Selection.fields,
  /** By default both. */
  state: Schema.optional(Schema.Literals(["waiting", "running"])),
  /** Only jobs that had been enqueued by then. */
  enqueuedBy: Schema.optional(Time)
})
export type LiveFilter = typeof LiveFilter.Type

/** Chooses the jobs that `count` counts. */
export const CountFilter = Selection.mapFields(Struct.omit(["key"]))
export type CountFilter = typeof CountFilter.Type

/** Chooses the jobs that have a tag. */
export const Tagged = Schema.Struct({ tag: Text.check(Schema.isNonEmpty()) })
export type Tagged = typeof Tagged.Type

/** Chooses the holds to lift. With no key, that is every hold on the name or on one of its keys. */
export const Holds = Schema.Struct({ name: Text, key: Schema.optional(Text) })
export type Holds = typeof Holds.Type

/** Chooses among the dead jobs. */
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

/** Chooses the jobs that `list` returns, and the page. */
export const JobFilter = Schema.Struct({
  /** By default all, in the order running, waiting, dead, failed, completed, cancelled. `error`, `group` and `diedBy` imply dead. */
  state: Schema.optional(State),
  ...DeadFilter.fields,
  /** Text in the payload, result, key or errors, in any case. A search lists all states together, newest first. `""` is in every job. */
  search: Schema.optional(Text),
  /** 50 by default. */
  limit: Schema.optional(Schema.Int.check(Schema.isBetween({ minimum: 1, maximum: 1000 }))),
  cursor: Schema.optional(Text)
})
export type JobFilter = typeof JobFilter.Type

/** Chooses the dead jobs to group, and the page of groups. */
export const GroupFilter = Schema.Struct({
  ...DeadFilter.fields,
  /** Default 200. */
  limit: JobFilter.fields.limit,
  /** How many groups to pass over. */
  offset: Schema.optional(Schema.Int.check(Schema.isGreaterThanOrEqualTo(0)))
})
export type GroupFilter = typeof GroupFilter.Type

export const Lookup = Schema.Struct({ text: Text.check(Schema.isNonEmpty()) })

/** Chooses schedules, and the page. */
export const ScheduleFilter = Schema.Struct({
  /** Text in its name, key or job, in any case. */
  search: Schema.optional(Text),
  tag: Schema.optional(Text),
  /** Default 1,000. */
  limit: JobFilter.fields.limit,
  cursor: JobFilter.fields.cursor
})
export type ScheduleFilter = typeof ScheduleFilter.Type

/** Chooses the period and the jobs that `activity` sums. */
export const ActivityFilter = Schema.Struct({
  /** How far back to look: 15 by default. */
  minutes: Schema.optional(Schema.Int.check(Schema.isBetween({ minimum: 1, maximum: 1440 }))),
  queue: Schema.optional(Text),
  name: Schema.optional(Text)
})
export type ActivityFilter = typeof ActivityFilter.Type

/** A named value to send to a run. */
export const Signal = Schema.Struct({
  name: Schema.NonEmptyString,
  /** Default: none. For a workflow, the deferred's success value as its schema encodes it. */
  value: Schema.optional(Schema.Json),
  /** Replaces a signal that a dead run could not read. */
  replace: Schema.optional(Schema.Boolean)
})
export type Signal = typeof Signal.Type
