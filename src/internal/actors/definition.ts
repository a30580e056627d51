/** What Millrace knows about an actor, behind the typed `Actor` value. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as PrimaryKey from "effect/PrimaryKey"
import * as Result from "effect/Result"
import * as Rpc from "effect/rpc/Rpc"
import * as RpcSchema from "effect/rpc/RpcSchema"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import * as SchemaAST from "effect/SchemaAST"
import type { InvalidDefinition } from "../../Errors.ts"
import { type Codec, fromSchema } from "../job/codec.ts"
import { anything, must, problemsOf, required, show, timer, wholeFrom } from "../util/options.ts"
import { invalidDefinition } from "../util/problems.ts"
import { toMillis } from "../util/time.ts"

/** Like a job's codec, but there is always some text. */
interface TextCodec extends Codec {
  readonly encode: (value: unknown) => Effect.Effect<string, string>
}

export interface MessageDefinition {
  readonly payload: TextCodec
  readonly success: TextCodec
  readonly error: TextCodec
  readonly hasPayload: boolean
  readonly isDeclared: (error: unknown) => boolean
}

/** By the version that each one upgrades from. */
type Upgrades = Readonly<Record<number, ((old: never) => unknown) | undefined>>

export interface Definition {
  readonly name: string
  readonly state: TextCodec
  /** As JSON text, so that no two actors share the value. */
  readonly initial: string
  readonly version: number
  readonly upgrade: Upgrades
  readonly messages: ReadonlyMap<string, MessageDefinition>
  readonly retries: number
  readonly backoff: Schedule.Schedule<unknown> | undefined
  readonly maxDuration: number
}

export interface DefinitionOptions {
  readonly state: Schema.Top
  readonly initial: unknown
  readonly version?: number | undefined
  readonly upgrade?: Upgrades | undefined
  readonly messages: ReadonlyArray<Rpc.Any>
  readonly retries?: number | undefined
  readonly backoff?: Schedule.Schedule<unknown> | undefined
  readonly maxDuration?: Duration.Input | undefined
}

const anActorName = must(
  "1 to 50 letters, digits, dots, dashes and underscores",
  (name) => Predicate.isString(name) && /^[\w.-]{1,50}$/.test(name)
)

export const isId = (id: unknown): id is string =>
  Predicate.isString(id) && id.length > 0 && id.length <= 200 && id.isWellFormed() && !id.includes("\0")

export const idRule = "a string of 1 to 200 characters, with no NUL and no lone surrogate"

const isRpcList = (value: unknown): value is ReadonlyArray<Rpc.AnyWithProps> =>
  Array.isArray(value) && value.length > 0 && value.every(Rpc.isRpc)

const shape = {
  state: required(must("a Schema", Schema.isSchema)),
  initial: anything,
  version: wholeFrom(1),
  upgrade: must("an object of functions", Predicate.isObject),
  messages: required(must("an array of at least one Rpc.make(...)", isRpcList)),
  retries: wholeFrom(0),
  backoff: must("a Schedule", Schedule.isSchedule),
  maxDuration: timer
}

const upgradeProblems = ({ version = 1, upgrade = {} }: DefinitionOptions): Array<string> =>
  Object.entries(upgrade).flatMap(([from, step]) => {
    if (!/^[1-9]\d*$/.test(from) || Number(from) >= version)
      return `upgrade.${from} is not from a version below ${version}`
    return Predicate.isFunction(step) ? [] : `upgrade.${from} must be a function, but is ${show(step)}`
  })

const messageProblems = (rpc: Rpc.AnyWithProps, index: number, all: ReadonlyArray<Rpc.AnyWithProps>): Array<string> =>
  [
    all.findIndex(({ _tag }) => _tag === rpc._tag) < index && "is listed twice: rename one",
    RpcSchema.isStreamSchema(rpc.successSchema) && "is a stream, but a message has one reply: return an array",
    rpc.middlewares.size > 0 && "has middleware, which actors do not run: wrap its handler instead",
    Predicate.hasProperty(rpc.payloadSchema, "prototype") &&
      PrimaryKey.isPrimaryKey(rpc.payloadSchema.prototype) &&
      "has a primaryKey, which actors do not use: keep the keys that it has seen in the actor's state"
  ].flatMap((problem) => (problem ? [`message ${show(rpc._tag)} ${problem}`] : []))

// The types of `Actor.make` admit only schemas that need no service.
const withoutServices = (schema: Schema.Top) => schema as Schema.Codec<unknown, unknown>

const toCodec = (schema: Schema.Top): TextCodec => {
  const codec = fromSchema(withoutServices(schema))
  return { ...codec, encode: (value) => Effect.mapEager(codec.encode(value), (json) => json ?? "null") }
}

const toMessage = (rpc: Rpc.AnyWithProps): MessageDefinition => ({
  payload: toCodec(rpc.payloadSchema),
  success: toCodec(rpc.successSchema),
  error: toCodec(rpc.errorSchema),
  hasPayload: !SchemaAST.isVoid(rpc.payloadSchema.ast),
  isDeclared: Schema.is(withoutServices(rpc.errorSchema))
})

export const invalid = (name: unknown, problems: ReadonlyArray<string>): InvalidDefinition =>
  invalidDefinition(`Actor ${show(name)}`, problems)

/** Checks an actor's options and fills in their defaults. Throws `InvalidDefinition` if one is bad. */
export const define = (name: string, options: DefinitionOptions): Definition => {
  const rpcs = isRpcList(options?.messages) ? options.messages : []
  const problems = [
    ...problemsOf({ name: required(anActorName) }, { name }),
    ...problemsOf(shape, options),
    ...rpcs.flatMap(messageProblems)
  ]
  if (problems.length === 0) problems.push(...upgradeProblems(options))
  if (problems.length > 0) throw invalid(name, problems)
  const state = toCodec(options.state)
  const initial = Effect.runSync(Effect.result(state.encode(options.initial)))
  if (Result.isFailure(initial)) throw invalid(name, [`initial does not fit the state's schema: ${initial.failure}`])
  return {
    name,
    state,
    initial: initial.success,
    version: options.version ?? 1,
    upgrade: options.upgrade ?? {},
    messages: new Map(rpcs.map((rpc) => [rpc._tag, toMessage(rpc)])),
    retries: options.retries ?? 5,
    backoff: options.backoff,
    maxDuration: toMillis(options.maxDuration ?? "1 minute")
  }
}
