import * as NodeServices from "@effect/platform-node/NodeServices"
import * as Cause from "effect/Cause"
import * as CliConfig from "effect/cli/CliConfig"
import * as CliError from "effect/cli/CliError"
import * as CliOutput from "effect/cli/CliOutput"
import * as Command from "effect/cli/Command"
import * as GlobalFlag from "effect/cli/GlobalFlag"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Runtime from "effect/Runtime"
import { createRequire } from "node:module"
import { loadEnvFile } from "../jobFiles/envFile.ts"
import { messageOf } from "../jobFiles/error.ts"
import { loggerLayer, logLevelLayer } from "../jobFiles/logger.ts"
import { printableLines } from "../util/printable.ts"
import { commands } from "./commands.ts"
import { commands as operations } from "./operations/index.ts"
import { note } from "./output.ts"
import { enterRoot, Root } from "./root.ts"
import { untilSignalled } from "./signals.ts"

const { version }: { version: string } = createRequire(import.meta.url)("../../../package.json")

const millrace = Command.make("millrace").pipe(
  Command.withDescription("Durable background jobs, stored in PostgreSQL"),
  Command.withSubcommands([...commands, ...operations]),
  Command.withGlobalFlags([Root])
)

const complain = (message: string) => note(`millrace: ${printableLines(message)}`)

/** A mistyped command gets its message alone. The whole help would bury it, and land in a script's output. */
const presenter: CliOutput.Presenter = {
  present: (event) =>
    event._tag === "InvalidInvocation"
      ? complain([...event.errors.map(messageOf), `See "${event.commandPath.join(" ")} --help".`].join("\n"))
      : CliOutput.defaultPresenter.present(event)
}

const environment = Layer.mergeAll(
  NodeServices.layer,
  CliConfig.layer({ builtIns: [GlobalFlag.Help, GlobalFlag.Version, GlobalFlag.Completions, GlobalFlag.LogLevel] }),
  CliOutput.layerPresenter(presenter),
  loggerLayer(process.stderr),
  logLevelLayer
)

const explain = (cause: Cause.Cause<unknown>): Effect.Effect<number> => {
  if (Cause.hasInterruptsOnly(cause)) return Effect.succeed(130)
  const error = Cause.squash(cause)
  // The parser has printed its own message.
  if (CliError.isCliError(error)) return Effect.succeed(Runtime.getErrorExitCode(error))
  return Effect.as(complain(messageOf(error)), 1)
}

const flush = (stream: NodeJS.WriteStream) => new Promise((resolve) => stream.write("", resolve))

/** Exits explicitly, because a job file or a config may have left a socket or a timer open. */
export const main = async (): Promise<never> => {
  // A reader such as `head` may leave early.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {})
  const code = await enterRoot.pipe(
    Effect.andThen(() => loadEnvFile(process.cwd())),
    Effect.andThen(Effect.provide(Command.run(millrace, { version }), environment)),
    untilSignalled,
    Effect.matchCauseEffect({ onFailure: explain, onSuccess: () => Effect.succeed(0) }),
    Effect.runPromise
  )
  await Promise.all([flush(process.stdout), flush(process.stderr)])
  return process.exit(code)
}
