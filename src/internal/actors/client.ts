/** The verbs of an actor, untyped. `Actor.make` gives them their types. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import type { TellOptions } from "../../Actor.ts"
import { InvalidPayload, type StoreError } from "../../Errors.ts"
import { JobStore } from "../../JobStore.ts"
import { anything, problemsOf, show } from "../util/options.ts"
import { permanentError } from "../util/problems.ts"
import { Actors } from "./Actors.ts"
import { checkHandlers, type Handlers, toHandle } from "./behaviour.ts"
import { type Definition, idRule, isId } from "./definition.ts"
import { MessageFailed } from "./message.ts"
import { MessageJob, toJobPayload } from "./messageJobs.ts"

const refuse = ({ name }: Definition, problem: string): InvalidPayload =>
  new InvalidPayload({ message: `Actor ${show(name)}: ${problem}` })

const unreadable = (what: string) => (problem: string) =>
  permanentError(`The stored ${what} does not fit the schema: ${problem}`)

const toAddress = (definition: Definition, id: string) =>
  isId(id) ? Effect.succeed({ actor: definition.name, id }) : Effect.fail(refuse(definition, `an id must be ${idRule}`))

const prepare = Effect.fnUntraced(function* (definition: Definition, id: string, tag: string, input: unknown) {
  const address = yield* toAddress(definition, id)
  const expected = definition.messages.get(tag)
  if (expected === undefined) {
    const known = [...definition.messages.keys()].join(", ")
    return yield* refuse(definition, `there is no message ${show(tag)}; the messages are ${known}`)
  }
  const payload = yield* expected.payload.make(input).pipe(
    Effect.flatMap(expected.payload.encode),
    Effect.mapError((problem) => refuse(definition, `the payload of ${show(tag)} is invalid: ${problem}`))
  )
  return { expected, message: { ...address, tag, payload, asked: false } }
})

export const tell = Effect.fnUntraced(function* (
  definition: Definition,
  id: string,
  tag: string,
  input: unknown,
  options: TellOptions = {}
) {
  const actors = yield* Actors
  const { message } = yield* prepare(definition, id, tag, input)
  // Enqueueing checks the values.
  const problems = problemsOf({ delay: anything, runAt: anything }, options)
  if (problems.length > 0) return yield* refuse(definition, problems.join("; "))
  if (options.delay === undefined && options.runAt === undefined) return yield* actors.tell(message)
  yield* Effect.provideService(MessageJob.enqueue(toJobPayload(message), options), JobStore, actors.store)
})

const askedInTransaction = (): StoreError =>
  permanentError(
    "ask was called inside a transaction or an actor's handler. The message could not be delivered until that commits: use tell, or ask afterwards."
  )

export const ask = Effect.fnUntraced(function* (definition: Definition, id: string, tag: string, input: unknown) {
  const actors = yield* Actors
  const transaction = yield* Effect.mapError(actors.store.transactions.current, askedInTransaction)
  if (transaction !== undefined) return yield* askedInTransaction()
  const { expected, message } = yield* prepare(definition, id, tag, input)
  const reply = yield* actors.ask({ ...message, asked: true })
  switch (reply._tag) {
    case "Done":
      return yield* Effect.mapError(expected.success.decode(reply.value), unreadable("reply"))
    case "Refused":
      return yield* Effect.fail(yield* Effect.mapError(expected.error.decode(reply.error), unreadable("error")))
    case "Dead":
      return yield* new MessageFailed({ jobId: reply.jobId, reason: reply.reason })
  }
})

export const state = Effect.fnUntraced(function* (definition: Definition, id: string) {
  const stored = yield* (yield* Actors).state(yield* toAddress(definition, id))
  return yield* Effect.mapError(definition.state.decode(stored ?? definition.initial), unreadable("state"))
})

export const toLayer = (definition: Definition, handlers: Handlers): Layer.Layer<never, never, Actors> => {
  checkHandlers(definition, handlers)
  return Layer.effectDiscard(
    Effect.gen(function* () {
      const actors = yield* Actors
      const services = Context.omit(Scope.Scope, Tracer.ParentSpan)(yield* Effect.context<never>())
      const context = Context.add(services, JobStore, actors.store)
      yield* actors.register(definition.name, { definition, context, handle: toHandle(definition, handlers) })
    })
  )
}
