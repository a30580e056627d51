/** The loggers of the command line and of `millrace/app`. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import type * as LogLevel from "effect/LogLevel"
import * as Predicate from "effect/Predicate"
import * as References from "effect/References"
import type { WriteStream } from "node:tty"
import { inspect, styleText } from "node:util"
import { pack, packCause, packRecord, unpack, unpackCause, unpackRecord } from "../threads/portable.ts"
import { oneOf } from "../util/options.ts"
import { printable, printableLines } from "../util/printable.ts"
import type { Settings } from "./config.ts"
import type { AppLogger } from "./configTypes.ts"
import { messageOf, type ProjectError, refusal } from "./error.ts"

interface Entry {
  readonly time: Date
  readonly level: string
  readonly message: string
  readonly fields: Readonly<Record<string, unknown>>
  readonly cause: string | undefined
}

/** Writes readably to a terminal, and one JSON object a line to anything else. */
const makeLogger = (stream: WriteStream, forceJson: boolean): Logger.Logger<unknown, void> => {
  const format = stream.isTTY && !forceJson ? (entry: Entry) => readable(entry, stream.hasColors()) : json
  // A progress line may be under the cursor.
  const clear = stream.isTTY ? "\r\x1b[K" : ""
  const lineOf = (options: Logger.Options<unknown>): string => {
    try {
      return format(entryOf(options))
    } catch {
      return format(safeEntryOf(options))
    }
  }
  // Without a listener, a closed pipe or a full disk would end the process.
  if (!stream.listeners("error").includes(ignore)) stream.on("error", ignore)
  return Logger.make((options) => void stream.write(`${clear}${lineOf(options)}\n`))
}

const ignore = () => {}

/** A logger that throws would fail the fiber that logged, which may be one of the engine's. */
const neverThrowing = (logger: Logger.Logger<unknown, void>): Logger.Logger<unknown, void> =>
  Logger.make((options) => {
    try {
      logger.log(options)
    } catch {
      // There is nowhere left to report it.
    }
  })

const layerOf = (logger: Logger.Logger<unknown, void>): Layer.Layer<never> =>
  Logger.layer([logger, Logger.tracerLogger].map(neverThrowing))

export const loggerLayer = (stream: WriteStream, forceJson = false): Layer.Layer<never> =>
  layerOf(makeLogger(stream, forceJson))

const methods = ["debug", "info", "warn", "error"] as const

const methodOf = (level: string): (typeof methods)[number] =>
  methods.find((method) => method === level) ?? (level === "fatal" ? "error" : "debug")

const forwardingTo = (target: AppLogger): Logger.Logger<unknown, void> => {
  const write = ({ level, message, fields }: Entry, cause: Cause.Cause<unknown>) =>
    target[methodOf(level)](cause.reasons.length > 0 ? { ...fields, err: Cause.squash(cause) } : { ...fields }, message)
  return Logger.make((options) => {
    try {
      write(entryOf(options), options.cause)
    } catch {
      write(safeEntryOf(options), unpackCause(packCause(options.cause)))
    }
  })
}

/** Replaces the logger with the config's, if it has one. Threads send their entries to the main thread's. */
export const configuredLogger = ({ logger, configName }: Settings): Layer.Layer<never, ProjectError> => {
  if (logger === undefined) return Layer.empty
  const make = async () => {
    const target = await logger()
    if (methods.every((method) => Predicate.isFunction(target?.[method]))) return layerOf(forwardingTo(target))
    throw new TypeError(`it must return an object with the methods ${methods.join(", ")}.`)
  }
  return Layer.unwrap(
    Effect.tryPromise({ try: make, catch: (error) => refusal(`logger of ${configName} failed: ${messageOf(error)}`) })
  )
}

const levels: Readonly<Record<string, LogLevel.LogLevel>> = {
  debug: "Debug",
  info: "Info",
  warn: "Warn",
  error: "Error",
  none: "None"
}

export const logLevelLayer: Layer.Layer<never, ProjectError> = Layer.effect(
  References.MinimumLogLevel,
  Effect.suspend(() => {
    const name = process.env.MILLRACE_LOG_LEVEL?.trim().toLowerCase() || "info"
    const problem = oneOf(...Object.keys(levels))(name)
    return problem ? Effect.fail(refusal(`MILLRACE_LOG_LEVEL ${problem}.`)) : Effect.succeed(levels[name])
  })
)

/** By default Node would exit, and one handler's forgotten `await` would take every running job with it. */
export const logStrayRejections = Effect.flatMap(Effect.context<never>(), (context) => {
  const onRejection = (error: unknown) =>
    Effect.runForkWith(context)(Effect.logError("A promise failed that nothing awaits", Cause.fail(error)))
  return Effect.sync(() => void process.on("unhandledRejection", onRejection))
})

const entryOf = ({ cause, date, fiber, logLevel, message }: Logger.Options<unknown>): Entry => ({
  time: date,
  level: logLevel.toLowerCase(),
  message: [message].flat().map(inWords).join(" "),
  fields: fiber.getRef(References.CurrentLogAnnotations),
  cause: cause.reasons.length > 0 ? Cause.pretty(cause) : undefined
})

/** The entry with a note in place of each value whose getter, `toJSON` or proxy throws. */
const safeEntryOf = (options: Logger.Options<unknown>): Entry => {
  const entry = entryOf({
    ...options,
    message: unpack(pack(options.message)),
    cause: unpackCause(packCause(options.cause))
  })
  return { ...entry, fields: unpackRecord(packRecord(entry.fields)) }
}

const inWords = (value: unknown): string =>
  Predicate.isString(value) ? value : inspect(value, { depth: 4, breakLength: Infinity })

/** JSON would leave out an error's message and stack, and the entries of a collection. */
const plain = (value: unknown): unknown => {
  if (Predicate.isError(value)) return { name: value.name, message: value.message, stack: value.stack }
  return value instanceof Set || value instanceof Map ? [...value] : value
}

const json = ({ time, level, message, fields, cause }: Entry): string => {
  const line: Record<string, unknown> = { time: time.toISOString(), level, message, cause }
  for (const [name, value] of Object.entries(fields)) {
    line[name in line || name === "toJSON" ? `fields.${name}` : name] = plain(value)
  }
  return Formatter.formatJson(line)
}

type Style = Parameters<typeof styleText>[0]

const levelStyles: Readonly<Record<string, Style>> = { info: "green", warn: "yellow", error: "red", fatal: "red" }

const ownFolder = new URL("../../", import.meta.url).pathname

/** The frames below a handler are always the same, and would hide its own. */
const isOurFrame = (line: string): boolean =>
  /^\s+at /.test(line) && (line.includes(ownFolder) || /node_modules[\\/]effect[\\/]|\(<anonymous>\)/.test(line))

const readable = ({ time, level, message, fields, cause }: Entry, colours: boolean): string => {
  const paint = (style: Style, text: string) => (colours ? styleText(style, text, { validateStream: false }) : text)
  const [headline, ...more] = printableLines(cause === undefined ? message : `${message}\n${cause}`).split("\n")
  const head = [
    paint("dim", time.toTimeString().slice(0, 8)),
    paint(levelStyles[level] ?? "dim", level.toUpperCase().padEnd(5)),
    headline,
    ...Object.entries(fields).map(([name, value]) => paint("dim", `${printable(name)}=`) + printable(fieldText(value)))
  ].join(" ")
  // Indented, so that no line of a user's text can pass for an entry.
  const rest = more.filter((line) => !isOurFrame(line)).map((line) => `    ${line}`)
  return [head, ...rest].join("\n")
}

const fieldText = (value: unknown): string => {
  const text = Predicate.isError(value) ? String(value) : inWords(value)
  return /\s/.test(text) && (Predicate.isString(value) || Predicate.isError(value)) ? JSON.stringify(text) : text
}
