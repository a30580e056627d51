/** The methods of an actor, untyped. `Actor.make` gives them their types. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import * as Tracer from "effect/Tracer"
import { randomUUID } from "node:crypto"
import type { TellOptions } from "../../Actor.ts"
import { ForeignTransaction, InvalidPayload, type StoreError } from "../../Errors.ts"
import { JobStore } from "../../JobStore.ts"
import { keyOf, type NewMessage, timerKey } from "../store/mailbox.ts"
import type { Store } from "../store/Store.ts"
import { onCommit } from "../store/transactions.ts"
import { aName, anything, problemsOf, required, type Shape, show } from "../util/options.ts"
import { permanentError } from "../util/problems.ts"
import { isTracing, toTraceparent } from "../util/tracing.ts"
import { Actors } from "./Actors.ts"
import { checkHandlers, CurrentMessage, type Handlers, spanAttributes, toBehaviour } from "./behaviour.ts"
import { type Definition, idRule, isId } from "./definition.ts"
import { decodeReply, encodeReply, MessageFailed, topics } from "./message.ts"
import { MessageJob, toJobPayload } from "./messageJobs.ts"
import { type NotForThisHost, upgraded } from "./state.ts"

const refuse = ({ name }: Definition, problem: string): InvalidPayload =>
  new InvalidPayload({ message: `Actor ${show(name)}: ${problem}` })

const check = (definition: Definition, shape: Shape, options: unknown): Effect.Effect<void, InvalidPayload> => {
  const problems = problemsOf(shape, options)
  return problems.length === 0 ? Effect.void : refuse(definition, problems.join("; "))
}

const unreadable = (what: string) => (problem: string | NotForThisHost) =>
  permanentError(
    typeof problem === "string" ? `The stored ${what} does not fit the schema: ${problem}` : problem.message
  )

const toKey = (definition: Definition, id: string): Effect.Effect<string, InvalidPayload> =>
  isId(id) ? Effect.succeed(keyOf({ actor: definition.name, id })) : refuse(definition, `an id must be ${idRule}`)

const toNewMessage = Effect.fnUntraced(function* (definition: Definition, id: string, tag: string, input: unknown) {
  const key = yield* toKey(definition, id)
  const expected = definition.messages.get(tag)
  if (expected === undefined) {
    const known = [...definition.messages.keys()].join(", ")
    return yield* refuse(definition, `there is no message ${show(tag)}; the messages are ${known}`)
  }
  const payload = yield* Effect.mapErrorEager(
    Effect.flatMapEager(expected.payload.make(input), expected.payload.encode),
    (problem) => refuse(definition, `the payload of ${show(tag)} is invalid: ${problem}`)
  )
  return { expected, message: { key, tag, payload } }
})

const traced = <A, E>(name: string, message: NewMessage, send: (message: NewMessage) => Effect.Effect<A, E>) =>
  Effect.withFiber((fiber) => {
    if (!isTracing(fiber)) return send(message)
    const options = { kind: "producer", attributes: spanAttributes(message.key, message.tag) } as const
    return Effect.useSpan(`${name}.${message.tag}`, options, (span) =>
      Effect.withParentSpan(send({ ...message, trace: toTraceparent(span) }), span)
    )
  })

/** Removes one timer, or else everything, and then runs `next` in the same transaction. */
const removing = Effect.fnUntraced(function* <E>(
  { mailbox, signals, transactions }: Store,
  key: string,
  timer: string | undefined,
  next: Effect.Effect<unknown, E>
) {
  const current = yield* CurrentMessage
  const isJoining = (yield* transactions.current) !== undefined
  const own = isJoining && current?.key === key ? current : undefined
  const body = Effect.gen(function* () {
    const removed = yield* mailbox.remove({ key, timer, during: own?.id, reply: encodeReply({ _tag: "Deleted" }) })
    // Its host may be waiting to retry a message that has gone, and askers for their replies.
    const signal = () => [{ topic: topics.messages, subject: key }, { topic: topics.replies }].forEach(signals.send)
    if (removed) yield* onCommit(transactions, signal)
    yield* next
  })
  yield* isJoining ? body : transactions.run(body)
  if (own && timer === undefined) own.isDeleted = true
})

export const tell = Effect.fnUntraced(function* (
  definition: Definition,
  id: string,
  tag: string,
  ...rest: Array<unknown>
) {
  const { store, tell } = yield* Actors
  const isShort = rest.length === 1 && definition.messages.get(tag)?.hasPayload === false
  const [input, options = {}] = isShort ? [undefined, ...rest] : rest
  const { message } = yield* toNewMessage(definition, id, tag, input)
  // Enqueueing checks the times.
  yield* check(definition, { delay: anything, runAt: anything, timer: aName }, options)
  const { delay, runAt, timer } = options as TellOptions
  if (delay === undefined && runAt === undefined) {
    if (timer !== undefined) return yield* refuse(definition, "timer goes with delay or runAt")
    return yield* traced(`tell ${definition.name}`, message, tell)
  }
  // Every timer has a dedupe key, by which `delete` finds it.
  const key = timer === undefined ? `${timerKey(message.key)}#${randomUUID()}` : timerKey(message.key, timer)
  const dedupe = { key, onConflict: "replace" } as const
  const job = MessageJob.enqueue(toJobPayload({ ...message, timer }), { delay, runAt, dedupe })
  const enqueue = Effect.provideService(job, JobStore, store)
  yield* timer === undefined ? enqueue : removing(store, message.key, timer, enqueue)
})

const askedInTransaction = (): StoreError =>
  permanentError(
    "ask was called inside a transaction or an actor's handler. The message could not be delivered until that commits: use tell, or ask afterwards."
  )

export const ask = Effect.fnUntraced(
  function* (definition: Definition, id: string, tag: string, input: unknown) {
    const { store, ask } = yield* Actors
    if ((yield* store.transactions.current) !== undefined) return yield* askedInTransaction()
    const { expected, message } = yield* toNewMessage(definition, id, tag, input)
    const reply = decodeReply(yield* traced(`ask ${definition.name}`, message, ask))
    switch (reply._tag) {
      case "Done":
        return yield* Effect.mapErrorEager(expected.success.decode(reply.value), unreadable("reply"))
      case "Refused":
        return yield* Effect.fail(yield* Effect.mapError(expected.error.decode(reply.error), unreadable("error")))
      case "Dead":
        return yield* new MessageFailed({ jobId: reply.jobId, reason: reply.reason })
      case "Deleted":
        return yield* permanentError(`The actor was deleted before it handled ${show(tag)}.`)
    }
  },
  Effect.mapError((error) => (error instanceof ForeignTransaction ? askedInTransaction() : error))
)

export const state = Effect.fnUntraced(function* (definition: Definition, id: string) {
  const stored = yield* (yield* Actors).store.mailbox.state(yield* toKey(definition, id))
  return yield* Effect.mapError(
    Effect.flatMap(upgraded(definition, stored), definition.state.decode),
    unreadable("state")
  )
})

export const cancelTimer = Effect.fnUntraced(function* (definition: Definition, id: string, timer: string) {
  yield* check(definition, { timer: required(aName) }, { timer })
  yield* removing((yield* Actors).store, yield* toKey(definition, id), timer, Effect.void)
})

export const remove = Effect.fnUntraced(function* (definition: Definition, id: string) {
  yield* removing((yield* Actors).store, yield* toKey(definition, id), undefined, Effect.void)
})

export const toLayer = (definition: Definition, handlers: Handlers): Layer.Layer<never, never, Actors> => {
  checkHandlers(definition, handlers)
  return Layer.effectDiscard(
    Effect.gen(function* () {
      const actors = yield* Actors
      const services = Context.omit(Scope.Scope, Tracer.ParentSpan)(yield* Effect.context<never>())
      yield* actors.register(toBehaviour(definition, handlers, Context.add(services, JobStore, actors.store)))
    })
  )
}
