/** Actors on the memory store. They take the same turns as on PostgreSQL, with no cluster. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { Store } from "../store/Store.ts"
import { onCommit } from "../store/transactions.ts"
import type { Actors } from "./Actors.ts"
import { keyOf, type Message, type Reply } from "./message.ts"
import { startMessageJobs } from "./messageJobs.ts"
import { makeRegistry } from "./registry.ts"
import { type Mailbox, makeTurns } from "./turn.ts"

export const makeMemoryActors = Effect.fnUntraced(function* (
  store: Store
): Effect.fn.Return<Actors["Service"], never, Scope.Scope> {
  const registry = makeRegistry()
  const turns = makeTurns(store, registry)
  const states = new Map<string, string>()
  const queues = new Map<string, Semaphore.Semaphore>()
  const fork = yield* FiberSet.makeRuntime()
  const context = yield* Effect.context<Scope.Scope>()

  const mailboxOf =
    (message: Message, key: string): Mailbox =>
    (take) => {
      const settle = (_: Reply, state?: string) =>
        onCommit(store.transactions, () => state === undefined || states.set(key, state))
      return store.transactions.run(
        Effect.suspend(() => take({ id: key, message, state: states.get(key), crashes: 0, settle }))
      )
    }

  const send = (message: Message) => {
    const key = keyOf(message)
    const queue = queues.get(key) ?? Semaphore.makeUnsafe(1)
    queues.set(key, queue)
    return fork(queue.withPermit(turns.endNext(message, mailboxOf(message, key))))
  }

  const tell = (message: Message) => onCommit(store.transactions, () => send(message))
  // Not until there is an actor, so that a test of jobs alone has no pool that it did not start.
  const startOnce = yield* Effect.cached(Effect.setContext(startMessageJobs(store, tell), context))

  return {
    store,
    tell,
    ask: (message) =>
      // The mailbox of one message is never empty.
      Effect.suspend(() => Effect.map(Fiber.join(send(message)), (ended) => ended!.reply)),
    state: (address) => Effect.sync(() => states.get(keyOf(address))),
    register: (actor, behaviour) => Effect.andThen(startOnce, registry.register(actor, behaviour))
  }
})
