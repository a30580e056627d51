/** The payloads and results of job files. */
import type { StandardSchemaV1 } from "@standard-schema/spec"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { type Codec, withSecrets } from "../job/codec.ts"
import { toPlainJson } from "../job/plainJson.ts"
import type { Json } from "../store/model.ts"
import { messageOf } from "./error.ts"

/**
 * `json` is what was pushed, and is what is stored. `value` is the schema's output for it, which the handler gets. So a
 * schema's transformation is never applied twice, and a push is checked in the same form as the handler's input.
 */
export interface Payload {
  readonly json: Json
  readonly value: unknown
}

export const fromJson = (json: Json): unknown => (json === undefined ? undefined : JSON.parse(json))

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

export const resultCodec: Codec = withSecrets(undefined, {
  make: Effect.succeed,
  encode: toPlainJson,
  decode: (json) => Effect.sync(() => fromJson(json))
})

const validator = (schema: StandardSchemaV1) => {
  // An Effect schema has to be asked for its standard form. One that needs a service fails when it is run.
  const { "~standard": standard } = Schema.isSchema(schema)
    ? Schema.toStandardSchemaV1(schema as unknown as Schema.Codec<unknown>)
    : schema
  return (value: unknown): Effect.Effect<unknown, string> => {
    const toEffect = (result: StandardSchemaV1.Result<unknown>): Effect.Effect<unknown, string> => {
      if (!result.issues) return Effect.succeed(result.value)
      const issues = result.issues.slice(0, mostIssues)
      return Effect.fail(issues.map((issue) => inWords(issue, value, standard.vendor)).join("; "))
    }
    try {
      const result = standard.validate(value)
      return Predicate.isPromise(result)
        ? Effect.flatMap(Effect.tryPromise({ try: () => result, catch: messageOf }), toEffect)
        : toEffect(result)
    } catch (error) {
      return Effect.fail(messageOf(error))
    }
  }
}

const mostIssues = 5

/** Libraries whose messages never quote the value. A number in one of those is a limit, and has to stay. */
const vendorsThatNeverQuote = new Set(["zod", "effect"])

const inWords = (issue: StandardSchemaV1.Issue, payload: unknown, vendor: string): string => {
  const keys = (issue.path ?? []).map((step) => (typeof step === "object" ? step.key : step))
  const message = vendorsThatNeverQuote.has(vendor)
    ? issue.message
    : quotable(issue, keys, payload).reduce(mask, issue.message)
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
