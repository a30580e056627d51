/** Turns payloads and results into the JSON text that stores hold, and back. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schema from "effect/Schema"
import * as SchemaIssue from "effect/SchemaIssue"
import * as SchemaParser from "effect/SchemaParser"
import type { Json } from "../store/model.ts"
import { missingKey } from "../store/secrets.ts"
import { describe } from "../util/failure.ts"
import { markSecrets, type Secrets, secretsOf } from "./secrets.ts"

/** Encodes and decodes one kind of value. A failure is a message that names the path, and never shows the value. */
export interface Codec<A = unknown> {
  /** Applies the defaults of a schema's constructor. */
  readonly make: (input: unknown) => Effect.Effect<A, string>
  readonly encode: (value: A) => Effect.Effect<Json, string>
  readonly decode: (json: Json) => Effect.Effect<A, string>
  /** Which fields are secret. `encode` marks them in the JSON. */
  readonly secrets?: Secrets
}

const maxBytes = 1024 * 1024

/** Far below the depth at which PostgreSQL's JSON parser runs out of stack. */
const maxNesting = 500

const nestsTooDeep = (json: string): boolean => {
  let depth = 0
  let quoted = false
  for (let index = 0; index < json.length; index++) {
    const character = json[index]
    if (character === "\\") index++
    else if (character === '"') quoted = !quoted
    else if (quoted) continue
    else if (character === "]" || character === "}") depth--
    else if ((character === "[" || character === "{") && ++depth > maxNesting) return true
  }
  return false
}

/** `JSON.stringify`, within the limits. */
export const toJson = (value: unknown): Effect.Effect<Json, string> => {
  try {
    const json: Json = JSON.stringify(value)
    if (json === undefined || json.length <= maxNesting) return Effect.succeed(json)
    const bytes = Buffer.byteLength(json)
    if (bytes > maxBytes)
      return Effect.fail(`it is ${bytes.toLocaleString("en")} bytes as JSON, and the limit is 1 MiB`)
    return nestsTooDeep(json)
      ? Effect.fail(`it is nested deeper than the limit of ${maxNesting}`)
      : Effect.succeed(json)
  } catch (error) {
    return Effect.fail(describe(error).message)
  }
}

const formatIssue = SchemaIssue.makeFormatterDefault()

/** Turns a parser's failure into a message. A transformation that throws also counts as an invalid value. */
const explained =
  <I, A>(parse: (input: I) => Effect.Effect<A, SchemaIssue.Issue>) =>
  (input: I): Effect.Effect<A, string> => {
    try {
      const parsed = parse(input)
      if (Exit.isExit(parsed) && Exit.isSuccess(parsed)) return parsed as Exit.Success<A>
      return Effect.catchCause(parsed, (cause) => {
        const error = Cause.squash(cause)
        return Effect.fail(SchemaIssue.isIssue(error) ? formatIssue(error) : describe(error).message)
      })
    } catch (error) {
      return Effect.fail(describe(error).message)
    }
  }

export const withSecrets = <A>(secrets: Secrets, codec: Codec<A>): Codec<A> => ({
  ...codec,
  secrets,
  encode: secrets
    ? (value) => Effect.mapEager(codec.encode(value), (json) => markSecrets(json, secrets))
    : codec.encode,
  decode: (json) => {
    const problem = missingKey(json)
    return problem ? Effect.fail(problem) : codec.decode(json)
  }
})

export const fromSchema = <A>(schema: Schema.Codec<A, unknown>): Codec<A> => {
  const json = Schema.toCodecJson(schema)
  const encode = explained(SchemaParser.encodeUnknownEffect(json))
  const decode = SchemaParser.decodeUnknownEffect(json)
  return withSecrets(secretsOf([json.ast]), {
    make: explained((input) => schema.makeEffect(input)),
    encode: (value) => Effect.flatMapEager(encode(value), toJson),
    decode: explained((text: Json) => decode(text === undefined ? null : JSON.parse(text)))
  })
}

const nothing = Effect.undefined

/** For a job that has no payload, or no result. It ignores any result, but refuses a payload, which would be lost. */
export const noValue: Codec = {
  make: (input) => (input == null ? nothing : Effect.fail("the job takes none. Give Job.make a payload schema")),
  encode: () => nothing,
  decode: () => nothing
}
