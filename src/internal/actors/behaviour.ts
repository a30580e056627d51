/** An actor's handlers, wrapped so that only JSON text goes in and comes out. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import type { Self } from "../../Actor.ts"
import { DeadLetter, Nack, Retry } from "../../Errors.ts"
import { addressOf, type StoredMessage } from "../store/mailbox.ts"
import { missingKey } from "../store/secrets.ts"
import { aFunction, problemsOf, required, show } from "../util/options.ts"
import { fromTraceparent } from "../util/tracing.ts"
import { type Definition, invalid, type MessageDefinition } from "./definition.ts"
import type { Reply } from "./message.ts"
import { NotForThisHost, type State, toStored, upgraded } from "./state.ts"

export type Handlers = Readonly<
  Record<string, (payload: unknown, self: Self<unknown>) => Effect.Effect<unknown, unknown, Scope.Scope>>
>

/** The handler failed with an error that its message declares. */
export class Refusal extends Data.TaggedError("Refusal")<{ readonly error: string; readonly cause: unknown }> {}

export interface HandlerResult {
  readonly reply: Reply
  /** `undefined` leaves the state as it is, and `null` deletes it. */
  readonly state: State | null | undefined
}

export interface Behaviour {
  readonly definition: Definition
  /** The services of the layer that the handlers were given to. */
  readonly context: Context.Context<never>
  /**
   * Fails with a `Refusal`, with `NotForThisHost`, or with what went wrong. `waited` is a clock of the time that does not
   * count towards `maxDuration`.
   */
  readonly handle: (
    key: string,
    message: StoredMessage,
    state: State | undefined,
    waited: () => number
  ) => Effect.Effect<HandlerResult, unknown>
}

interface Handling {
  readonly key: string
  readonly id: number
  /** The handler has deleted its own actor. */
  isDeleted: boolean
}

/** The message whose handler this fiber is running. */
export const CurrentMessage = Context.Reference<Handling | undefined>("millrace/actors/CurrentMessage", {
  defaultValue: () => undefined
})

/** Throws `InvalidDefinition` unless there is exactly one handler for each message. */
export const checkHandlers = ({ name, messages }: Definition, handlers: Handlers): void => {
  const shape = Object.fromEntries([...messages.keys()].map((tag) => [tag, required(aFunction)]))
  const problems = problemsOf(shape, handlers, "handlers.")
  if (problems.length > 0) throw invalid(name, problems)
}

const retry = (what: string) => (problem: string | NotForThisHost) =>
  problem instanceof NotForThisHost ? problem : new Retry({ reason: `${what}: ${problem}` })

const choosesOutcome = (error: unknown): boolean =>
  error instanceof Retry || error instanceof DeadLetter || error instanceof Nack

const refuseIfDeclared = (expected: MessageDefinition, cause: Cause.Cause<unknown>): Effect.Effect<never, unknown> => {
  const error = Cause.squash(cause)
  const declared = Cause.hasFails(cause) && !Cause.hasDies(cause) && expected.isDeclared(error)
  if (!declared || choosesOutcome(error)) return Effect.failCause(cause)
  return expected.error.encode(error).pipe(
    Effect.mapError(retry("The handler's error could not be stored")),
    Effect.flatMap((encoded) => Effect.fail(new Refusal({ error: encoded, cause: error })))
  )
}

const checked = (tag: string, returned: ReturnType<Handlers[string]>): ReturnType<Handlers[string]> => {
  if (Effect.isEffect(returned)) return returned
  const isPromise = Predicate.isPromiseLike(returned)
  // Its rejection would otherwise end the process.
  if (isPromise) Promise.resolve(returned).catch(() => {})
  const what = isPromise ? "a promise. Wrap the call in Effect.tryPromise" : `${show(returned)}. Use Effect.succeed`
  return Effect.die(new TypeError(`The handler of ${show(tag)} must return an Effect, but returned ${what}.`))
}

const expiry = Effect.fnUntraced(function* (maxDuration: number, waited: () => number, from: number) {
  for (let left = maxDuration; left >= 1; from += left) {
    yield* Effect.sleep(left)
    left = waited() - from
  }
  return yield* new Retry({ reason: `The handler ran past its maxDuration of ${maxDuration} ms` })
})

let lastWriter = 0

/** Wraps the handlers with decoding, encoding, the time limit and tracing. `context` is that of their layer. */
export const toBehaviour = (definition: Definition, handlers: Handlers, context: Context.Context<never>): Behaviour => {
  const writer = ++lastWriter
  const run = Effect.fnUntraced(function* (handling: Handling, { tag, payload: json }: StoredMessage, stored?: State) {
    const expected = definition.messages.get(tag)
    if (expected === undefined)
      return yield* new NotForThisHost({ message: `This process has no handler for ${show(tag)}.` })
    const locked = missingKey(json)
    if (locked) return yield* new NotForThisHost({ message: `A message cannot be read: ${locked}.` })
    const unfit = retry("The stored state does not fit the schema")
    const text = yield* Effect.mapErrorEager(upgraded(definition, stored), unfit)
    const payload = yield* Effect.mapErrorEager(
      expected.payload.decode(json),
      (problem) => new DeadLetter({ reason: `The stored payload does not fit the schema: ${problem}` })
    )
    let isSet = false
    // Decoded afresh for each attempt, so a handler that changes the value in place and then fails leaves no trace.
    const self = {
      id: addressOf(handling.key).id,
      state: yield* Effect.mapErrorEager(definition.state.decode(text), unfit),
      set: (next: unknown) =>
        Effect.sync(() => {
          self.state = next
          isSet = true
        })
    }
    const result = yield* Effect.suspend(() => checked(tag, handlers[tag](payload, self))).pipe(
      Effect.scoped,
      Effect.catchCause((cause) => refuseIfDeclared(expected, cause))
    )
    const value = yield* Effect.mapErrorEager(expected.success.encode(result), retry("The reply could not be stored"))
    const reply: Reply = { _tag: "Done", value }
    if (handling.isDeleted || !isSet) return { reply, state: handling.isDeleted ? null : undefined }
    const before = stored === undefined || stored.knownTo === writer ? undefined : text
    const state = toStored(definition, self.state, before, writer)
    return { reply, state: yield* Effect.mapError(state, retry("The state could not be stored")) }
  })

  const isTraced = Context.get(context, References.TracerEnabled)
  const hasTracer = isTraced && Context.get(context, Tracer.Tracer) !== Tracer.nativeTracer

  const handle: Behaviour["handle"] = (key, message, state, waited) => {
    const handling = { key, id: message.id, isDeleted: false }
    const timed = Effect.raceFirst(run(handling, message, state), expiry(definition.maxDuration, waited, waited()))
    const annotated = Effect.annotateLogs(timed, { actor: definition.name, actorId: addressOf(key).id })
    const body = Effect.provideService(annotated, CurrentMessage, handling)
    if (!hasTracer) return body
    const parent = fromTraceparent(message.trace)
    const span = { kind: "consumer", parent, root: !parent, attributes: spanAttributes(key, message.tag) } as const
    return Effect.withTracerEnabled(Effect.withSpan(body, `process ${definition.name}.${message.tag}`, span), true)
  }

  return { definition, context, handle }
}

export const spanAttributes = (key: string, tag: string) => {
  const { actor, id } = addressOf(key)
  return { "messaging.system": "millrace", "millrace.actor": actor, "millrace.actor.id": id, "millrace.message": tag }
}
