/** Follows `db.transaction` callbacks, so that a push inside one joins it without being told. */
import type { Knex } from "knex"
import { AsyncLocalStorage } from "node:async_hooks"

interface Entered {
  /** Tells one project's database from another's in the same process. */
  readonly database: object
  readonly trx: Knex.Transaction
  readonly outer: Entered | undefined
  committed: boolean
}

const entered = new AsyncLocalStorage<Entered | undefined>()

export const inside = <A>(database: object, trx: Knex.Transaction, callback: () => A): A => {
  const self: Entered = { database, trx, outer: entered.getStore(), committed: false }
  const { commit } = trx
  trx.commit = (value) => {
    self.committed ||= !trx.isCompleted()
    return commit(value)
  }
  return entered.run(self, callback)
}

/**
 * The transaction whose callback started the running code. One that has committed no longer counts. One that has
 * rolled back still does: what its stragglers push must fail, not commit apart.
 */
export const current = (database: object): Knex.Transaction | undefined => {
  let self = entered.getStore()
  while (self !== undefined && (self.database !== database || self.committed)) self = self.outer
  return self?.trx
}

/** A push can wake the dispatcher from inside a callback, and the handlers that it starts are no part of that. */
export const outside = <A>(run: () => A): A => (entered.getStore() === undefined ? run() : entered.run(undefined, run))
