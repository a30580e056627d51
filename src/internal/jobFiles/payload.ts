/** The payloads and results of job files, which follow `JSON.stringify`. */
import type { StandardSchemaV1 } from "@standard-schema/spec"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { type Codec, toJson } from "../job/codec.ts"
import type { Json } from "../store/model.ts"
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

export const payloadCodec = (schema: StandardSchemaV1 | undefined): Codec => {
  const validate = schema === undefined ? Effect.succeed : validator(schema)
  const decode = (json: Json) => Effect.mapEager(validate(fromJson(json)), (value): Payload => ({ json, value }))
  return {
    make: (input) => Effect.flatMapEager(toJson(input), decode),
    // The engine encodes only what `make` gave it.
    encode: (payload) => Effect.succeed((payload as Payload).json),
    decode
  }
}

export const resultCodec: Codec = {
  make: Effect.succeed,
  encode: toJson,
  decode: (json) => Effect.sync(() => fromJson(json))
}

const validator = (schema: StandardSchemaV1) => {
  // An Effect schema has to be asked for its standard form. One that needs a service fails when it is run.
  const { "~standard": standard } = Schema.isSchema(schema)
    ? Schema.toStandardSchemaV1(schema as unknown as Schema.Codec<unknown>)
    : schema
  return (value: unknown): Effect.Effect<unknown, string> => {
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

const verdict = (result: StandardSchemaV1.Result<unknown>): Effect.Effect<unknown, string> =>
  result.issues ? Effect.fail(result.issues.slice(0, mostIssues).map(inWords).join("; ")) : Effect.succeed(result.value)

const inWords = ({ path = [], message }: StandardSchemaV1.Issue): string => {
  const place = path.map((step) => String(typeof step === "object" ? step.key : step)).join(".")
  return place === "" ? message : `${place}: ${message}`
}
