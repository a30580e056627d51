import * as Cause from "effect/Cause"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as LogLevel from "effect/LogLevel"
import * as Predicate from "effect/Predicate"
import type { Log } from "../types.ts"

/** Logs through the loggers and the span in `context`. `identity` is on every entry, whatever its fields say. */
export const makeLog = (context: Context.Context<never>, identity: Record<string, unknown>): Log => {
  const at = (level: LogLevel.Severity) => (message: unknown, fields?: unknown) => {
    const entry = Predicate.isError(message)
      ? Effect.logWithLevel(level)(message.message, Cause.fail(message))
      : Effect.logWithLevel(level)(message)
    Effect.runForkWith(context)(Effect.annotateLogs(entry, { ...annotationsOf(fields), ...identity }))
  }
  return { debug: at("Debug"), info: at("Info"), warn: at("Warn"), error: at("Error") }
}

const annotationsOf = (fields: unknown): object => {
  if (fields === undefined) return {}
  if (Predicate.isError(fields)) return { error: fields }
  return Predicate.isObject(fields) ? fields : { value: fields }
}
