/** The payloads and results of job files, which follow `JSON.stringify` wherever that keeps the value. */
import type { StandardSchemaV1 } from "@standard-schema/spec"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { types } from "node:util"
import { type Codec, toJson } from "../job/codec.ts"
import type { Json } from "../store/model.ts"
import { describe } from "../util/failure.ts"
import { messageOf } from "./error.ts"

/**
 * What was pushed is what is stored, and the handler gets what the schema makes of that. So a schema that transforms
 * does it once for the handler, and a push is checked in the form that the handler's check will see.
 */
export interface Payload {
  readonly json: Json
  readonly value: unknown
}

export const fromJson = (json: Json): unknown => (json === undefined ? undefined : JSON.parse(json))

/**
 * Returns a value's JSON text, which is `undefined` for `undefined`. Fails with what is wrong if JSON would lose part of
 * the value, or the text is over the limits. The failure names the path and never the value.
 */
export const toPlainJson = (value: unknown): Effect.Effect<Json, string> => {
  const problem = jsonProblem(value)
  return problem === undefined ? toJson(value) : Effect.fail(problem)
}

/** The same, as the value of a journal's entry. */
export const toStoredExit = (value: unknown): Effect.Effect<string, string> =>
  Effect.map(toPlainJson(value), (json) => `{"_tag":"Success"${json === undefined ? "" : `,"value":${json}`}}`)

/** Names the first part of a value that `JSON.stringify` would drop, empty or fail on. */
export const jsonProblem = (root: unknown): string | undefined => {
  const path: Array<string | number> = []
  const ancestors = new Set<object>()

  const visit = (given: unknown, inInstance: boolean): string | undefined => {
    if (Predicate.isPromiseLike(given)) return "a promise"
    if (types.isDate(given) && Number.isNaN(given.getTime())) return "an invalid Date"
    const value = replaced(given, path.at(-1) ?? "")
    if (typeof value === "number") return Number.isFinite(value) ? undefined : String(value)
    if (typeof value === "bigint") return "a BigInt"
    // In an instance of a class, such as the result of a Knex insert, these are its workings and not its data.
    if (typeof value === "function" || typeof value === "symbol") return inInstance ? undefined : `a ${typeof value}`
    if (typeof value !== "object" || value === null) return undefined
    if (ancestors.has(value)) return "a circular reference"
    const isInstance = !Array.isArray(value) && !isPlain(value)
    if (isInstance && hidesItsData(value)) return `an instance of ${value.constructor?.name || "a built-in class"}`
    ancestors.add(value)
    for (const key of Array.isArray(value) ? value.keys() : Object.keys(value)) {
      path.push(key)
      const found = visit(Reflect.get(value, key), inInstance || isInstance)
      if (found !== undefined) return found
      path.pop()
    }
    ancestors.delete(value)
    return undefined
  }

  try {
    const found = visit(root, false)
    return found && `${path.length === 0 ? "it" : path.join(".")} is ${found}, which JSON cannot hold`
  } catch (error) {
    return error instanceof RangeError && path.length > 500 ? "it is nested too deeply" : describe(error).message
  }
}

/** What `JSON.stringify` writes in a value's place. */
const replaced = (value: unknown, key: string | number): unknown => {
  if (typeof value !== "bigint" && (typeof value !== "object" || value === null)) return value
  const { toJSON } = Object(value)
  if (typeof toJSON === "function") return toJSON.call(value, String(key))
  return types.isBoxedPrimitive(value) ? value.valueOf() : value
}

/** Also true for an object literal of another realm. */
const isPlain = (value: object): boolean => {
  const prototype: unknown = Object.getPrototypeOf(value)
  return prototype === null || Object.getPrototypeOf(prototype) === null
}

/** Errors, collections, and instances with no public field, such as a `RegExp` or a `Response`. */
const hidesItsData = (instance: object): boolean =>
  types.isNativeError(instance) ||
  instance instanceof Error ||
  Symbol.iterator in instance ||
  Symbol.asyncIterator in instance ||
  Object.keys(instance).length === 0

export const payloadCodec = (schema: StandardSchemaV1 | undefined): Codec => {
  const validate = schema === undefined ? Effect.succeed : validator(schema)
  const decode = (json: Json) => Effect.mapEager(validate(fromJson(json)), (value): Payload => ({ json, value }))
  return {
    make: (input) => Effect.flatMapEager(toPlainJson(input), decode),
    // The engine encodes only what `make` gave it.
    encode: (payload) => Effect.succeed((payload as Payload).json),
    decode
  }
}

export const resultCodec: Codec = {
  make: Effect.succeed,
  encode: toPlainJson,
  decode: (json) => Effect.sync(() => fromJson(json))
}

const validator = (schema: StandardSchemaV1) => {
  // An Effect schema has to be asked for its standard form. One that needs a service fails when it is run.
  const { "~standard": standard } = Schema.isSchema(schema)
    ? Schema.toStandardSchemaV1(schema as unknown as Schema.Codec<unknown>)
    : schema
  return (value: unknown): Effect.Effect<unknown, string> => {
    const verdict = (result: StandardSchemaV1.Result<unknown>): Effect.Effect<unknown, string> => {
      if (!result.issues) return Effect.succeed(result.value)
      const issues = result.issues.slice(0, mostIssues)
      return Effect.fail(issues.map((issue) => inWords(issue, value, standard.vendor)).join("; "))
    }
    try {
      const result = standard.validate(value)
      return Predicate.isPromise(result)
        ? Effect.flatMap(Effect.tryPromise({ try: () => result, catch: messageOf }), verdict)
        : verdict(result)
    } catch (error) {
      return Effect.fail(messageOf(error))
    }
  }
}

const mostIssues = 5

/** Libraries whose messages never quote the value. A number in one of those is a limit, and has to stay. */
const discreet = new Set(["zod", "effect"])

const inWords = (issue: StandardSchemaV1.Issue, payload: unknown, vendor: string): string => {
  const keys = (issue.path ?? []).map((step) => (typeof step === "object" ? step.key : step))
  const message = discreet.has(vendor) ? issue.message : quotable(issue, keys, payload).reduce(mask, issue.message)
  return keys.length === 0 ? message : `${keys.map(String).join(".")}: ${message}`
}

/** The texts by which a message may show the value. Valibot's `received` is the value after any transformation. */
const quotable = (issue: object, keys: ReadonlyArray<PropertyKey>, payload: unknown): Array<string> => {
  const value = keys.reduce((parent, key) => Object(parent)[key], payload)
  const { input, received } = Object(issue)
  return [Predicate.isNullish(input) ? undefined : received, value]
    .filter((text) => Predicate.isString(text) || Predicate.isNumber(text))
    .map(String)
}

/** Replaces `text` wherever it is not part of a longer word. */
const mask = (message: string, text: string): string =>
  text === ""
    ? message
    : message.replaceAll(text, (found, at: number) =>
        /\w/.test(message.charAt(at - 1) + message.charAt(at + found.length)) ? found : "…"
      )
