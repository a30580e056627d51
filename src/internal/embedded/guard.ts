/** Turns the one deadlock that is particular to the embedded database into an immediate error. */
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
