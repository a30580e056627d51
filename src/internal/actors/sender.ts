/** Sends messages, and brings replies to those who ask. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type { ForeignTransaction, StoreError } from "../../Errors.ts"
import type { NewMessage } from "../store/mailbox.ts"
import { about } from "../store/signals.ts"
import type { Store } from "../store/Store.ts"
import { makeAlarm } from "../util/alarm.ts"
import { uniqueId } from "../util/ids.ts"
import { topics } from "./message.ts"
import { Timings } from "./timings.ts"

export interface Sender {
  /** Joins the open transaction. */
  readonly tell: (message: NewMessage) => Effect.Effect<void, ForeignTransaction | StoreError>
  /** Returns the encoded reply. Interrupting it does not take the message back. */
  readonly ask: (message: NewMessage) => Effect.Effect<string, ForeignTransaction | StoreError>
}

/** The host in this process, which can be reached without a signal. */
interface LocalHost {
  readonly handles: (key: string) => boolean
  readonly wake: () => void
}

export const makeSender = Effect.fnUntraced(function* (store: Store, localHost: LocalHost | undefined) {
  const { mailbox, signals, transactions, capabilities } = store
  const { poll } = yield* Timings
  const self = yield* uniqueId
  const alarm = makeAlarm()
  const waiting = new Map<string, Deferred.Deferred<string>>()
  /** The asks whose stored replies can be deleted. */
  const received: Array<string> = []
  let asked = 0

  const wake = (key: string) => (localHost?.handles(key) ? localHost.wake() : signals.send({ topic: topics.messages }))
  const wakeAll = Effect.sync(() => signals.send({ topic: topics.messages }))
  // One callback for each transaction or savepoint: there may be millions of tells.
  const waking = new WeakSet<object>()

  const tell: Sender["tell"] = (message) =>
    Effect.flatMap(Effect.andThen(mailbox.send(message), transactions.current), (transaction) => {
      if (transaction === undefined) return Effect.sync(() => wake(message.key))
      if (waking.has(transaction.level)) return Effect.void
      waking.add(transaction.level)
      return transaction.afterCommit(wakeAll)
    })

  const receive = (ask: string, reply: string): void => {
    const deferred = waiting.get(ask)
    waiting.delete(ask)
    if (received.push(ask) === 1000) alarm.ring()
    if (deferred) Deferred.doneUnsafe(deferred, Effect.succeed(reply))
  }

  /** Passes on a reply that has just committed here. */
  const deliver = (ask: string, reply: string): void => {
    const asker = ask.slice(0, ask.indexOf(":"))
    if (asker === self) receive(ask, reply)
    else signals.send({ topic: topics.replies, subject: asker })
  }

  const collect = Effect.gen(function* () {
    yield* alarm.wait(capabilities.shared ? poll : Infinity)
    if (waiting.size + received.length === 0) return
    const replies = yield* mailbox.replies([...waiting.keys()], received.splice(0))
    for (const [ask, reply] of replies) receive(ask, reply)
  })
  yield* signals.subscribe(topics.replies, about(self, alarm.ring))
  // After a failure the next round asks again, and what it left undeleted is pruned.
  yield* Effect.forkScoped(Effect.forever(Effect.ignore(collect)))

  // A host already listens for signals, through its pool of message jobs. A client starts to at its first ask.
  const listen = Effect.repeat(Effect.ignore(signals.listen(10_000, Effect.void)), Schedule.spaced("1 second"))
  const context = yield* Effect.context<never>()
  const started = Effect.setContext(Effect.forkIn(listen, yield* Effect.scope), context)
  const listening = localHost ? Effect.void : yield* Effect.cached(started)

  const ask: Sender["ask"] = (message) =>
    Effect.suspend(() => {
      // Registered before it is sent, since the reply can come before the insert returns.
      const ask = `${self}:${++asked}`
      const reply = Deferred.makeUnsafe<string>()
      waiting.set(ask, reply)
      return listening.pipe(
        Effect.andThen(tell({ ...message, ask })),
        Effect.andThen(Deferred.await(reply)),
        Effect.onError(() => Effect.sync(() => waiting.delete(ask)))
      )
    })

  return { tell, ask, deliver }
})
