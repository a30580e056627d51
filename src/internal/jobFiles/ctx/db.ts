/**
 * `ctx.db`. One Knex pool serves a whole thread, and each task gets its own handle on it, which refuses once the task
 * has been stopped.
 */
import type { Knex } from "knex"
import { createRequire } from "node:module"
import type { Client as Connection } from "pg"
import { secondConnectionMessage } from "../../embedded/guard.ts"
import type { Log } from "../types.ts"
import * as Transactions from "./transactions.ts"

export interface PoolOptions {
  /** The identity under which `Transactions` follows this database. */
  readonly database: object
  /** Asked when the first connection opens. */
  readonly connection: () => Promise<object>
  readonly max: number
  /** While transactions hold `max` connections or more, the pool grows to one more than they hold, up to this. */
  readonly ceiling: number
  /** The embedded database runs one transaction at a time. */
  readonly singleSession: boolean
  readonly log: Log
}

/** The user of a handle: a task, or the web server's `app`. */
export interface Holder {
  readonly signal: AbortSignal
  /** Transactions begun without a callback, which end only if the holder remembers to end them. */
  readonly unmanaged: Set<Knex.Transaction>
}

/** Knex copies its config into transactions and clones, so what is kept there reaches every query. */
interface Carried extends Knex.Config {
  readonly millrace: Pick<PoolOptions, "singleSession"> & {
    readonly database: () => object
    readonly countTransactions: (change: 1 | -1) => void
  }
  holder?: () => Holder
}

const require = createRequire(import.meta.url)

export const openPool = ({ ceiling, connection, database, log, max, singleSession }: PoolOptions): Knex => {
  let transactions = 0
  const countTransactions = (change: 1 | -1) => {
    transactions += change
    const { pool } = knex.client
    if (pool === undefined) return
    pool.max = Math.max(max, Math.min(transactions + 1, ceiling))
    // Those already waiting would otherwise not see the new limit until the next request or release.
    pool["_tryAcquireOrCreate"]()
  }
  const config: Carried = {
    client: (guardedClient ??= defineClient()),
    connection,
    pool: { min: 0, max },
    // Knex would ask on its first connection, and on the embedded database that waits behind any open transaction.
    ...(singleSession && { version: "19" }),
    // Its failures reach the caller as errors; by default Knex would also print them.
    log: {
      warn: log.debug,
      debug: log.debug,
      deprecate: (old, instead) => log.warn(`Knex: ${old} is deprecated`, { instead }),
      error: log.error
    },
    millrace: { singleSession, database: () => database, countTransactions }
  }
  const knex: Knex = require("knex")(config)
  return knex
}

export const handleOn = (pool: Knex, holder: Holder): Knex => {
  const handle = pool.withUserParams({})
  handle.client.config.holder = () => holder
  return handle
}

let guardedClient: typeof Knex.Client | undefined

const defineClient = (): typeof Knex.Client => {
  const PostgresClient: typeof Knex.Client = require("knex/lib/dialects/postgres/index.js")
  return class GuardedClient extends PostgresClient {
    declare config: Carried

    override async acquireConnection() {
      const { database, singleSession } = this.config.millrace
      this.config.holder?.().signal.throwIfAborted()
      if (singleSession && Transactions.currentIfOpen(database())) throw new Error(secondConnectionMessage)
      return super.acquireConnection()
    }

    override async query(connection: unknown, statement: unknown) {
      const isRollback = typeof statement === "string" && statement.startsWith("ROLLBACK")
      if (!isRollback) this.config.holder?.().signal.throwIfAborted()
      return super.query(connection, statement)
    }

    override transaction(container: (trx: Knex.Transaction) => unknown, config: unknown, outer: unknown) {
      const holder = this.config.holder?.()
      const { countTransactions, database } = this.config.millrace
      const follow = (trx: Knex.Transaction) => {
        if (!outer) {
          countTransactions(1)
          whenOver(trx, () => countTransactions(-1))
        }
        if (holder !== undefined && !outer) endWith(holder.signal, trx, this)
        const result = Transactions.inside(database(), trx, () => container(trx))
        if (holder !== undefined && result === undefined) remember(holder.unmanaged, trx)
        return result
      }
      return super.transaction(follow, config, outer)
    }

    /** The pool outlives a handle, and others are using it. */
    override async destroy(callback?: () => void) {
      return this.config.holder === undefined ? super.destroy(callback) : callback?.()
    }
  }
}

const whenOver = (trx: Knex.Transaction, then: () => void) => void trx.executionPromise.then(then, then)

const remember = (open: Set<Knex.Transaction>, trx: Knex.Transaction) => {
  open.add(trx)
  whenOver(trx, () => open.delete(trx))
}

/**
 * On abort, closes the transaction's connection: that rolls it back and frees its locks even if its callback never
 * settles. `trx.rollback` would also settle the transaction's promise, and the handler would seem to have stopped
 * while its callback still ran.
 */
const endWith = (signal: AbortSignal, trx: Knex.Transaction, client: Knex.Client) => {
  const close = async () => {
    const connection: Connection = await trx.client.acquireConnection()
    // Once its COMMIT or ROLLBACK is on the way, the connection is as good as another caller's.
    if (trx.isCompleted()) return
    Object.assign(connection, { __knex__disposed: signal.reason })
    void connection.end()
    await client.releaseConnection(connection)
  }
  if (signal.aborted) return void close()
  signal.addEventListener("abort", close, { once: true })
  whenOver(trx, () => signal.removeEventListener("abort", close))
}
