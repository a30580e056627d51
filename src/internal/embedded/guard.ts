/** Turns the one deadlock that is particular to the embedded database into an immediate error. */
import { AsyncLocalStorage } from "node:async_hooks"
import type { Knex } from "knex"
import type { Database } from "./database.ts"

export const secondConnectionMessage =
  "This code holds a transaction on the embedded database and asked for a second connection. The embedded database " +
  "runs one transaction at a time, so that connection would wait for ever. Run the query in the transaction, or " +
  "after it has ended, or move to PostgreSQL."

/** A transaction that the running code is inside. Work that it started can outlive it, hence `isOpen`. */
export interface Held {
  readonly directory: string
  readonly isOpen: () => boolean
}

export const holds = (held: ReadonlyArray<Held>, database: Database): boolean =>
  held.some((transaction) => transaction.directory === database.directory && transaction.isOpen())

export const alsoHolding = (held: ReadonlyArray<Held>, { directory }: Database, isOpen: () => boolean): Array<Held> => [
  ...held.filter((transaction) => transaction.isOpen()),
  { directory, isOpen }
]

const transactions = new AsyncLocalStorage<ReadonlyArray<Held>>()

/** Makes a query on `knex` fail at once inside `knex.transaction(async (trx) => ...)`, instead of waiting on it. */
export const guardKnex = <K extends Pick<Knex, "client">>(database: Database, knex: K): K => {
  const { client } = knex
  const acquire = client.acquireConnection.bind(client)
  const transaction = client.transaction.bind(client)
  client.acquireConnection = async () => {
    if (holds(transactions.getStore() ?? [], database)) throw new Error(secondConnectionMessage)
    return acquire()
  }
  client.transaction = (body: (trx: Knex.Transaction) => unknown, ...rest: ReadonlyArray<unknown>) => {
    const marked = (trx: Knex.Transaction) => {
      const held = alsoHolding(transactions.getStore() ?? [], database, () => !trx.isCompleted())
      return transactions.run(held, () => {
        const result = body(trx)
        // A query that is returned and not awaited starts when its `then` is called, which has to happen in here.
        return typeof Object(result).then === "function" ? Promise.resolve(result) : result
      })
    }
    return transaction(marked, ...rest)
  }
  return knex
}
