import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as LogLevel from "effect/LogLevel"
import * as Predicate from "effect/Predicate"
import * as References from "effect/References"
import { pack, unpack } from "../../threads/portable.ts"
import type { Log } from "../types.ts"

/** Logs through the loggers in `context`, with its span and its annotations, such as the job's name and id. */
export const makeLog = (context: Context.Context<never>, secrets: ReadonlyArray<string> = []): Log => {
  const taken = Context.get(context, References.CurrentLogAnnotations)
  // A field such as an order's `id` must not replace the job's own annotation.
  const renameIfTaken = ([name, value]: [string, unknown]) => [
    Object.hasOwn(taken, name) ? `fields.${name}` : name,
    value
  ]
  const hide = (value: unknown): unknown => {
    if (Predicate.isNumber(value)) return secrets.includes(String(value)) ? "<redacted>" : value
    return Predicate.isString(value)
      ? secrets.reduce((text, secret) => text.replaceAll(secret, "<redacted>"), value)
      : value
  }
  const entryOf = (level: LogLevel.Severity, [message, fields, ...more]: ReadonlyArray<unknown>) => {
    const entry = Predicate.isError(message)
      ? Effect.logWithLevel(level)(message.message, ...more, Cause.fail(message))
      : Effect.logWithLevel(level)(message, ...more)
    return Effect.annotateLogs(entry, Object.fromEntries(Object.entries(annotationsOf(fields)).map(renameIfTaken)))
  }
  const at =
    (level: LogLevel.Severity) =>
    (...given: Array<unknown>) => {
      const args = secrets.length === 0 ? given : given.map((value) => unpack(pack(value, hide)))
      // If a getter or a proxy throws, the entry is made from a copy that has a note in its place.
      const fromCopy = () =>
        entryOf(
          level,
          args.map((value) => unpack(pack(value)))
        )
      Effect.runForkWith(context)(
        Effect.catchDefect(
          Effect.suspend(() => entryOf(level, args)),
          fromCopy
        )
      )
    }
  return { debug: at("Debug"), info: at("Info"), warn: at("Warn"), error: at("Error") }
}

const annotationsOf = (fields: unknown): object => {
  if (fields === undefined) return {}
  if (Predicate.isError(fields)) return { error: fields }
  return Predicate.isObject(fields) ? fields : { value: fields }
}
