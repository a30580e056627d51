/** Definitions only. Each command loads its handler when it is chosen. */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import * as Effect from "effect/Effect"
import { jsonFlag as json, lazily, optional, toggle } from "../define.ts"
import type { Operation } from "./handlers.ts"

const argument = (name: string, description: string) =>
  Argument.String(name).pipe(Argument.withDescription(description))

const id = argument("id", "The job's id")
const ids = argument("id", "Ids of dead jobs").pipe(Argument.variadic())
const queue = argument("queue", "The queue's name")

const filter = {
  queue: optional(Flag.String("queue"), "Only jobs of this queue"),
  name: optional(Flag.String("name"), "Only jobs of this name"),
  key: optional(Flag.String("key"), "Only jobs of this key"),
  tag: optional(Flag.String("tag"), "Only jobs with this tag")
}
const deadFilter = { ...filter, error: optional(Flag.String("error"), "Only jobs whose reason contains this text") }
const page = {
  limit: optional(Flag.Int("limit"), "Jobs to a page: 50 by default, at most 1000"),
  cursor: optional(Flag.String("cursor"), "Go on where an earlier page ended")
}

type Handlers = typeof import("./handlers.ts")

/** A command that runs one of the handlers, on the project's store. */
const command = <const Name extends string, const Config extends Command.Command.Config>(
  name: Name,
  description: string,
  config: Config,
  choose: (handlers: Handlers) => (input: Command.Command.Config.Infer<Config>) => Operation
) =>
  Command.make(name, config, (input) =>
    Effect.flatMap(
      Effect.promise(() => import("./handlers.ts")),
      (handlers) => handlers.withAdmin(choose(handlers)(input))
    )
  ).pipe(Command.withDescription(description))

const state = optional(
  Flag.Literals("state", ["waiting", "running", "completed", "failed", "cancelled", "dead"]),
  "Only jobs in this state"
)

const search = optional(Flag.String("search"), "Only jobs with this text in their payload, result, key or errors")

const jobs = Command.make("jobs").pipe(
  Command.withDescription("List, show, cancel and promote jobs"),
  Command.withSubcommands([
    command(
      "list",
      "List jobs, live ones first",
      { state, ...filter, search, ...page, json },
      (handlers) => handlers.listJobs
    ),
    command(
      "show",
      "Show a job with its payload, errors, result and steps",
      { id, json },
      (handlers) => handlers.showJob
    ),
    command(
      "cancel",
      "Cancel a waiting or running job, or those that match a filter",
      { id: id.pipe(Argument.withDefault(undefined)), filter, json },
      (handlers) => handlers.cancel
    ),
    command("promote", "Make a delayed job due now", { id, json }, (handlers) => handlers.promote)
  ])
)

const offset = optional(Flag.Int("offset"), "Pass over this many groups")
const all = toggle("all", "Retry every dead job")
const yes = toggle("yes", "Do not ask").pipe(Flag.withAlias("y"))

const dlq = Command.make("dlq").pipe(
  Command.withDescription("List, retry and purge dead jobs"),
  Command.withSubcommands([
    command("list", "List dead jobs, newest first", { ...deadFilter, ...page, json }, (handlers) => handlers.listDead),
    command("groups", "Count dead jobs by error", { ...deadFilter, offset, json }, (handlers) => handlers.groupDead),
    command(
      "retry",
      "Retry dead jobs, by id or by filter",
      { ids, filter: deadFilter, all, json },
      (handlers) => handlers.retry
    ),
    command(
      "purge",
      "Delete dead jobs: by id, by filter or all",
      { ids, filter: deadFilter, yes, json },
      (handlers) => handlers.purge
    )
  ])
)

const schedule = {
  name: argument("name", "The schedule's name, which for a stored one is its job's"),
  key: optional(Flag.String("key"), "The key of a stored schedule"),
  json
}
const scheduleFilter = {
  search: optional(Flag.String("search"), "Only schedules whose name, key or job contains this text"),
  tag: optional(Flag.String("tag"), "Only schedules that have this tag"),
  limit: optional(Flag.Int("limit"), "Schedules to a page: at most 1000, which is the default"),
  cursor: page.cursor,
  json
}

const schedules = Command.make("schedules").pipe(
  Command.withDescription("List, run and remove schedules"),
  Command.withSubcommands([
    command(
      "list",
      "List schedules with their next and skipped ticks",
      scheduleFilter,
      (handlers) => handlers.listSchedules
    ),
    command("run", "Run a schedule now", schedule, (handlers) => handlers.runSchedule),
    command(
      "remove",
      "Delete a stored schedule, or a schedule or continuous job that no worker has",
      schedule,
      (handlers) => handlers.removeSchedule
    )
  ])
)

const actor = { name: argument("name", "The actor's name"), id: argument("id", "The actor's id"), json }

const actors = Command.make("actors").pipe(
  Command.withDescription("List and show actors, or the processes that host actors"),
  Command.withSubcommands([
    command("show", "Show an actor's state, mailbox and last error", actor, (handlers) => handlers.showActor),
    command(
      "list",
      "List the actors of a name whose messages have waited longest",
      { name: actor.name, json },
      (handlers) => handlers.listActors
    ),
    command("hosts", "List the live processes that handle actors", { json }, (handlers) => handlers.actorHosts)
  ])
)

const limitFlag = (name: string, description: string) =>
  Flag.String(name).pipe(
    Flag.filter(
      (text) => /^([1-9]\d*|none)$/.test(text),
      () => 'a whole number from 1, or "none"'
    ),
    Flag.map((text) => (text === "none" ? null : Number(text))),
    Flag.withMetavar("N|none"),
    (flag) => optional(flag, description)
  )

const limitOptions = {
  name: argument("name", "The job's name"),
  limits: {
    maxConcurrency: limitFlag("max-concurrency", "Jobs that may run at once"),
    maxPerSecond: limitFlag("max-per-second", "Jobs that may start in any second"),
    maxPerMinute: limitFlag("max-per-minute", "Jobs that may start in any minute"),
    keyMaxConcurrency: limitFlag("key-max-concurrency", "Jobs of one key that may run at once"),
    keyMaxPerSecond: limitFlag("key-max-per-second", "Jobs of one key that may start in any second"),
    keyMaxPerMinute: limitFlag("key-max-per-minute", "Jobs of one key that may start in any minute")
  },
  clear: toggle("clear", "Go back to the job's own limits"),
  json
}

const signal = {
  id,
  name: argument("name", "The name that the run waits for"),
  value: argument("value", "The value, as JSON").pipe(Argument.withDefault("null")),
  replace: toggle("replace", "Replace a signal that a dead run could not read"),
  json
}

const dashboard = Command.make(
  "dashboard",
  {
    port: optional(Flag.Int("port"), "The port: by default 4680, or any free one if that is taken"),
    host: Flag.String("host").pipe(Flag.withDescription("The address to listen on"), Flag.withDefault("127.0.0.1"))
  },
  lazily(async () => (await import("./dashboard.ts")).dashboard)
).pipe(Command.withDescription("Serve the dashboard and the HTTP API"))

export const commands = [
  command("status", "Count jobs by queue, name and state", { json }, (handlers) => handlers.status),
  command("why", "Say what a job is waiting for", { id, json }, (handlers) => handlers.why),
  jobs,
  command("signal", "Send a signal to a run", signal, (handlers) => handlers.signal),
  dlq,
  command(
    "erase",
    "Delete a tag's jobs, with every copy of their data",
    { tag: Flag.String("tag").pipe(Flag.withDescription("The tag")), yes, json },
    (handlers) => handlers.erase
  ),
  command("pause", "Stop starting a queue's jobs, in every process", { queue, json }, (handlers) => handlers.pause),
  command("resume", "Start a paused queue's jobs again", { queue, json }, (handlers) => handlers.resume),
  command("limit", "Override a job's limits, in every process", limitOptions, (handlers) => handlers.limit),
  command(
    "release",
    "Lift a hold that a Nack asked for",
    { name: limitOptions.name, key: optional(Flag.String("key"), "Only the hold on this key"), json },
    (handlers) => handlers.release
  ),
  command("limits", "List the holds, and how full the shared limits are", { json }, (handlers) => handlers.limits),
  schedules,
  command("workers", "List the live and the lost worker pools", { json }, (handlers) => handlers.workers),
  actors,
  dashboard
] as const
