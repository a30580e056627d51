/** Lets a push join a Knex transaction: the one it is given, or the one whose callback is running. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { Knex } from "knex"
import { AsyncLocalStorage } from "node:async_hooks"
import type { Client as Connection } from "pg"
import type { StoreError } from "../../../Errors.ts"
import { toStoreError } from "../../store/sqlError.ts"
import type { Query, Transaction } from "../../store/transactions.ts"
import { permanentError } from "../../util/problems.ts"

/** Knex settles a transaction's promise alike for a commit and for `trx.rollback()`, so its `commit` is watched. */
interface Watch {
  committing: boolean
  readonly afterCommit: Array<() => void>
}

const watches = new WeakMap<Knex.Transaction, Watch>()

const watch = (trx: Knex.Transaction): Watch => {
  const known = watches.get(trx)
  if (known !== undefined) return known
  const self: Watch = { committing: false, afterCommit: [] }
  const { commit, parentTransaction } = trx
  const onReply = (reply: unknown) => {
    // Knex resolves with nothing if the statement failed.
    self.committing &&= reply !== undefined
    for (const action of self.committing ? self.afterCommit.splice(0) : []) {
      if (parentTransaction) watch(parentTransaction).afterCommit.push(action)
      else action()
    }
  }
  const commitOrReject = async (value: unknown) => {
    const isFirst = !trx.isCompleted()
    if (isFirst) self.committing = true
    const reply = await commit(value)
    if (isFirst) onReply(reply)
    // Knex reports a failed commit only here, and a transaction without a callback has nobody who awaits this.
    await trx.executionPromise
    return reply
  }
  Object.assign(trx, { commit: commitOrReject })
  watches.set(trx, self)
  return self
}

interface Entered {
  /** Tells one project's database from another's in the same process. */
  readonly database: object
  readonly trx: Knex.Transaction
  readonly outer: Entered | undefined
}

const entered = new AsyncLocalStorage<Entered | undefined>()

export const inside = (database: object, trx: Knex.Transaction, callback: () => unknown): unknown => {
  watch(trx)
  return entered.run({ database, trx, outer: entered.getStore() }, () => {
    const result = callback()
    // A query builder starts only when its `then` is called, and that has to happen in here too.
    return Predicate.isPromiseLike(result) ? Promise.resolve(result) : result
  })
}

/**
 * The transaction whose callback started the running code. One that has committed no longer counts. One that has
 * rolled back still does: a later push from its callback must fail, not commit by itself.
 */
export const current = (database: object): Knex.Transaction | undefined => {
  let self = entered.getStore()
  while (self !== undefined && (self.database !== database || watch(self.trx).committing)) self = self.outer
  return self?.trx
}

export const currentIfOpen = (database: object): Knex.Transaction | undefined => {
  const trx = current(database)
  return trx?.isCompleted() ? undefined : trx
}

/** A push can wake the dispatcher from inside a callback, and the handlers that it starts must not join that transaction. */
export const outside = <A>(run: () => A): A => (entered.getStore() === undefined ? run() : entered.run(undefined, run))

export const transactionEnded = (): StoreError =>
  permanentError("The transaction has already ended, so nothing was pushed. Await the push inside the transaction.")

export const queryIn =
  (trx: Knex.Transaction): Query =>
  (text, params = []) =>
    Effect.tryPromise({
      try: async () => {
        const connection: Connection = await trx.client.acquireConnection()
        // After its end the connection is another caller's.
        if (trx.isCompleted()) throw transactionEnded()
        // The caller names the row type that its statement gives.
        return (await connection.query({ text, values: [...params], rowMode: "array" })).rows as Array<never>
      },
      catch: toStoreError
    })

const rootOf = (trx: Knex.Transaction): Knex.Transaction =>
  trx.parentTransaction ? rootOf(trx.parentTransaction) : trx

/** The Knex transaction as a store sees one. */
export const toTransaction = (trx: Knex.Transaction): Transaction => ({
  root: rootOf(trx),
  level: trx,
  query: queryIn(trx),
  afterCommit: (effect) =>
    Effect.withFiber(({ context }) =>
      Effect.sync(() => void watch(trx).afterCommit.push(() => Effect.runForkWith(context)(effect)))
    ),
  doom: Effect.promise(async () => void (await rootOf(trx).rollback(transactionEnded())))
})
