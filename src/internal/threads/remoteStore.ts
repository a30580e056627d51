/**
 * The main thread's memory store, as a thread uses it. A transaction stays in the thread: the changes that a call
 * wants made on commit wait on the main thread, each until the thread says that it has committed.
 */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import { ForeignTransaction, InvalidPayload, LeaseLost, StoreError } from "../../Errors.ts"
import { defaultRetention } from "../store/constants.ts"
import { makeTransactions } from "../store/memory/transactions.ts"
import { makeLocalSignals, type Signal } from "../store/signals.ts"
import type { Store } from "../store/Store.ts"
import { OuterTransaction, type Transaction } from "../store/transactions.ts"
import type { Peer } from "./host/task.ts"
import { pack, type Portable, unpack } from "./portable.ts"
import type { Host } from "./worker/runner.ts"

const transactions = makeTransactions()

const groups = ["producer", "worker", "recurring", "mailbox", "journal", "admin"] as const

type Group = (typeof groups)[number]

/** The operations of a store. One that takes no arguments is an effect, not a function. */
export type Operations = ReadonlyArray<{ readonly group: Group; readonly name: string; readonly isEffect: boolean }>

export interface Call {
  readonly group: Group
  readonly name: string
  readonly args: ReadonlyArray<unknown> | undefined
  readonly transaction: number | undefined
}

interface Reply {
  readonly result: { readonly value: unknown } | { readonly error: Portable }
  /** The numbers, within its transaction, of the changes that the call left waiting. */
  readonly changes: ReadonlyArray<number>
  readonly doomed: boolean
}

export type News =
  | { readonly _tag: "Committed"; readonly transaction: number; readonly change: number }
  | { readonly _tag: "Forgotten"; readonly transaction: number }
  | { readonly _tag: "Signal"; readonly signal: Signal }

export const operationsOf = (store: Store): Operations =>
  groups.flatMap((group) =>
    Object.entries(store[group]).map(([name, operation]) => ({ group, name, isEffect: Effect.isEffect(operation) }))
  )

/** The main thread's end, for one thread. */
export const serve = (store: Store): Peer<Call, News> => {
  const waiting = new Map<number, Array<Effect.Effect<void>>>()

  const answer = Effect.fnUntraced(function* ({ args, group, name, transaction }: Call) {
    const root = (transaction !== undefined && waiting.get(transaction)) || []
    if (transaction !== undefined) waiting.set(transaction, root)
    const changes: Array<number> = []
    let doomed = false
    const standIn: Transaction = {
      root,
      level: root,
      query: () => Effect.die("The memory store runs no SQL"),
      afterCommit: (change) => Effect.sync(() => void changes.push(root.push(change) - 1)),
      doom: Effect.sync(() => void (doomed = true))
    }
    const operation = Reflect.get(store[group], name)
    const call: Effect.Effect<unknown, unknown> = args === undefined ? operation : operation(...args)
    const result = yield* call.pipe(
      Effect.provideService(OuterTransaction, transaction === undefined ? undefined : standIn),
      Effect.match({ onSuccess: (value) => ({ value }), onFailure: (error) => ({ error: pack(error) }) })
    )
    return { result, changes, doomed } satisfies Reply
  })

  const hear = (news: News) => {
    if (news._tag === "Signal") store.signals.send(news.signal)
    else if (news._tag === "Forgotten") waiting.delete(news.transaction)
    else Effect.runSync(waiting.get(news.transaction)?.[news.change] ?? Effect.void)
  }

  return { answer, hear }
}

const errorClasses = { ForeignTransaction, InvalidPayload, LeaseLost, StoreError }

/** Gives the store's errors their classes back. */
const revive = (error: unknown): unknown => {
  const match = Object.entries(errorClasses).find(([tag]) => Predicate.isTagged(error, tag))
  return match ? Object.setPrototypeOf(error, match[1].prototype) : error
}

/** The thread's end. */
export const connect = (operations: Operations, host: Host<Call, News>): Store => {
  const ids = new WeakMap<object, number>()
  let lastId = 0
  // A transaction does not say when it rolls back, so its changes are dropped once nothing here refers to it.
  const forgetter = new FinalizationRegistry<number>((transaction) => host.tell({ _tag: "Forgotten", transaction }))

  const idOf = ({ root }: Transaction): number => {
    const known = ids.get(root)
    if (known !== undefined) return known
    ids.set(root, ++lastId)
    forgetter.register(root, lastId)
    return lastId
  }

  const call = Effect.fnUntraced(function* (group: Group, name: string, args: Call["args"]) {
    const open = yield* transactions.current
    const reply = (yield* Effect.orDie(host.ask({ group, name, args, transaction: open && idOf(open) }))) as Reply
    if (open !== undefined) {
      if (reply.doomed) yield* open.doom
      for (const change of reply.changes) {
        yield* open.afterCommit(Effect.sync(() => host.tell({ _tag: "Committed", transaction: idOf(open), change })))
      }
    }
    return yield* "error" in reply.result
      ? Exit.fail(revive(unpack(reply.result.error)))
      : Exit.succeed(reply.result.value)
  })

  const proxyOf = (wanted: Group) =>
    Object.fromEntries(
      operations
        .filter(({ group }) => group === wanted)
        .map(({ group, isEffect, name }) => [
          name,
          isEffect ? call(group, name, undefined) : (...args: Array<unknown>) => call(group, name, args)
        ])
    )

  return {
    // The main thread's signals do not reach it.
    capabilities: { shared: true, remote: true, singleSession: false },
    retention: defaultRetention,
    transactions,
    signals: { ...makeLocalSignals(), send: (signal) => host.tell({ _tag: "Signal", signal }) },
    // Each group has the operations that the main thread's has, with the same arguments and results.
    ...(Object.fromEntries(groups.map((group) => [group, proxyOf(group)])) as unknown as Pick<Store, Group>)
  }
}
