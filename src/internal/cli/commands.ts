/** Definitions only. Each command loads its handler when it is chosen. */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import { jsonFlag, lazily, optional, toggle } from "./define.ts"

const init = Command.make(
  "init",
  {},
  lazily(async () => (await import("./init.ts")).init)
).pipe(Command.withDescription("Create a working project in this folder, overwriting nothing"))

const run = Command.make(
  "run",
  {
    drain: toggle("drain", "Start no schedules, and exit when no job is left to work"),
    watch: toggle("watch", "Drain and start again whenever a script of the project changes"),
    json: toggle("json", "Log as JSON even on a terminal"),
    healthPort: optional(Flag.Int("health-port"), "Serve health checks and metrics on this port"),
    healthHost: optional(Flag.String("health-host"), "The address for --health-port; the default is every interface")
  },
  lazily(async () => (await import("./run.ts")).run)
).pipe(Command.withDescription("Work the project's jobs"))

const push = Command.make(
  "push",
  {
    name: Argument.String("name").pipe(Argument.withDescription("The job's name")),
    payload: Argument.String("payload").pipe(
      Argument.withDescription('JSON, or "-" to read one payload a line from standard input, all or nothing'),
      Argument.withDefault(undefined)
    ),
    delayMs: optional(Flag.Int("delay-ms"), "Wait this many milliseconds before running"),
    priority: optional(Flag.Int("priority"), "Lower runs first; the default is 0"),
    tags: Flag.String("tag").pipe(Flag.withDescription("A tag to add; repeat it for several"), Flag.atLeast(0)),
    after: Flag.String("after").pipe(
      Flag.withDescription("The id of a job that must complete first; repeat it for several"),
      Flag.atLeast(0)
    ),
    onFailure: optional(
      Flag.Literals("on-failure", ["hold", "continue"]),
      "With --after: wait while such a job is dead (the default), or run however it ends"
    ),
    wait: toggle("wait", "Wait for the job to end, and print its result"),
    json: jsonFlag
  },
  lazily(async () => (await import("./push.ts")).push)
).pipe(
  Command.withDescription("Enqueue a job and print its id"),
  Command.withExamples([
    { command: `millrace push hello '{"name":"Ada"}'`, description: "One job" },
    { command: "millrace push hello - < people.jsonl", description: "One job for each line" }
  ])
)

const migrate = Command.make(
  "migrate",
  { json: jsonFlag },
  lazily(async () => (await import("./migrate.ts")).migrate)
).pipe(Command.withDescription("Create or update Millrace's tables"))

const types = Command.make(
  "types",
  {},
  lazily(async () => (await import("./types.ts")).types)
).pipe(Command.withDescription("Write the declarations with which TypeScript checks job names, payloads and results"))

export const commands = [init, run, push, migrate, types] as const
