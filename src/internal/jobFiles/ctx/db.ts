/**
 * `ctx.db`. One Knex pool serves a whole thread, and each attempt gets its own handle on it, which refuses once that
 * has been stopped.
 */
import * as Predicate from "effect/Predicate"
import type { Knex } from "knex"
import { createRequire } from "node:module"
import type { Client as Connection } from "pg"
import { secondConnectionMessage } from "../../embedded/database.ts"
import { isReadOnly } from "../../store/sqlError.ts"
import type { Log } from "../types.ts"
import * as Transactions from "./transactions.ts"

interface PoolOptions {
  /** The identity under which `Transactions` follows this database. */
  readonly database: object
  /** Called when the first connection opens. */
  readonly connection: () => Promise<object>
  readonly max: number
  /** While transactions hold `max` connections or more, the pool grows to one more than they hold, up to this. */
  readonly ceiling: number
  /** The embedded database runs one transaction at a time. */
  readonly singleSession: boolean
  readonly log: Log
}

/** The user of a handle: an attempt, or the web server's `app`. */
export interface Holder {
  readonly signal: AbortSignal
  /** For each transaction that is still open, the function with which `endTransactions` ends it. */
  readonly transactions: Set<() => Promise<void>>
}

/** Knex copies its config into transactions and clones, so what is kept there reaches every query. */
interface KnexConfig extends Knex.Config {
  readonly millrace: Pick<PoolOptions, "singleSession"> & {
    readonly database: () => object
    readonly countTransactions: (change: 1 | -1) => void
    /** Stops the pool from giving out any connection that it has now. */
    readonly dropConnections: () => void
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
  let usable = new WeakSet<Connection>()
  const dropConnections = () => void (usable = new WeakSet())
  const config: KnexConfig = {
    client: (guardedClient ??= defineClient()),
    connection,
    pool: {
      min: 0,
      max,
      afterCreate: (opened: Connection, done: () => void) => (usable.add(opened), done()),
      validate: (opened: Connection) => usable.has(opened)
    },
    // Knex would ask on its first connection, and on the embedded database that waits behind any open transaction.
    ...(singleSession && { version: "19" }),
    // Its failures reach the caller as errors; by default Knex would also print them.
    log: {
      warn: log.debug,
      debug: log.debug,
      deprecate: (old, instead) => log.warn(`Knex: ${old} is deprecated`, { instead }),
      error: log.error
    },
    millrace: { singleSession, database: () => database, countTransactions, dropConnections }
  }
  const knex: Knex = require("knex")(config)
  return knex
}

export const handleOn = (pool: Knex, holder: Holder): Knex => {
  const handle = pool.withUserParams({})
  handle.client.config.holder = () => holder
  return handle
}

/** The identity of the pool that opened it, or `undefined` for another Knex instance. */
export const databaseOf = (trx: Knex.Transaction): object | undefined => trx.client.config.millrace?.database()

/**
 * Ends the transactions that a handler has left open, which would otherwise keep their connections and locks. Returns
 * an error for each one that did not commit.
 */
export const endTransactions = async ({ signal, transactions }: Holder): Promise<Array<unknown>> => {
  const errors: Array<unknown> = []
  // The abort has closed their connections. Until then, a callback that is still running may begin more.
  while (transactions.size > 0 && !signal.aborted) {
    const ending = [...transactions].map((end) => end().catch((error) => void errors.push(error)))
    transactions.clear()
    await Promise.all(ending)
  }
  return errors
}

const leftOpen =
  "The handler ended with a transaction still open, so that was rolled back. " +
  "Await trx.commit(), or use db.transaction(async (trx) => { … })."

const rolledBack =
  "The transaction was rolled back, because a statement in it failed and its error was caught. " +
  "To go on after a statement fails, run it in a nested transaction: trx.transaction(async (inner) => { … })."

const rawBegin =
  "A statement began a transaction and did not end it, so that was rolled back: " +
  "the next statement may get another connection. Use db.transaction."

/** Connections that have run a statement outside `db.transaction` since they left the pool. */
const usedDirectly = new WeakSet<Connection>()

let guardedClient: typeof Knex.Client | undefined

const defineClient = (): typeof Knex.Client => {
  const PostgresClient: typeof Knex.Client = require("knex/lib/dialects/postgres/index.js")
  return class GuardedClient extends PostgresClient {
    declare config: KnexConfig
    declare transacting: boolean | undefined

    override async acquireConnection() {
      const { database, singleSession } = this.config.millrace
      this.config.holder?.().signal.throwIfAborted()
      if (singleSession && Transactions.currentIfOpen(database())) throw new Error(secondConnectionMessage)
      return super.acquireConnection()
    }

    /** In the pool, an open transaction would take in other jobs' writes, and never commit them. */
    override async releaseConnection(connection: Connection) {
      const status = usedDirectly.delete(connection) ? connection.getTransactionStatus() : "I"
      // It fails only if the connection is broken, and the pool drops those.
      if (status !== "I") await connection.query("ROLLBACK").catch(() => {})
      await super.releaseConnection(connection)
      if (status === "T") throw new Error(rawBegin)
    }

    override async query(connection: Connection, statement: unknown) {
      const isRollback = typeof statement === "string" && statement.startsWith("ROLLBACK")
      if (!isRollback) this.config.holder?.().signal.throwIfAborted()
      if (!this.transacting) usedDirectly.add(connection)
      const result = await super.query(connection, statement).catch((error: unknown) => {
        // A failover may have left them all on a standby. Their replacements find the primary.
        if (isReadOnly(error)) this.config.millrace.dropConnections()
        throw error
      })
      // PostgreSQL reports no error for the COMMIT of a transaction in which a statement has failed.
      if (statement === "COMMIT;" && result.response.command === "ROLLBACK") throw new Error(rolledBack)
      return result
    }

    override transaction(container: (trx: Knex.Transaction) => unknown, config: unknown, outer: unknown) {
      const holder = this.config.holder?.()
      const { countTransactions, database } = this.config.millrace
      let onManual: (trx: Knex.Transaction) => void
      const manual = new Promise<Knex.Transaction>((resolve) => (onManual = resolve))
      const follow = (trx: Knex.Transaction) => {
        if (!outer) {
          countTransactions(1)
          whenOver(trx, () => countTransactions(-1))
        }
        if (holder !== undefined && !outer) closeOnAbort(holder.signal, trx, this)
        const result = Transactions.inside(database(), trx, () => container(trx))
        if (!Predicate.isPromiseLike(result)) onManual(trx)
        return result
      }
      const started = super.transaction(follow, config, outer)
      if (holder !== undefined && !outer) trackUntilEnded(holder, started, manual)
      return started
    }

    /** The pool outlives a handle, and others are using it. */
    override async destroy(callback?: () => void) {
      return this.config.holder === undefined ? super.destroy(callback) : callback?.()
    }
  }
}

const whenOver = (trx: Knex.Transaction, then: () => void) => void trx.executionPromise.then(then, then)

/** `manual` resolves once the transaction has begun, if it has no callback whose promise will end it. */
const trackUntilEnded = ({ transactions }: Holder, started: object, manual: Promise<Knex.Transaction>) => {
  const ended: Promise<unknown> = Reflect.get(started, "_promise")
  const end = async () => {
    const trx = await Promise.race([manual, ended.then(() => undefined)])
    if (trx === undefined || trx.isCompleted()) return void (await ended)
    await trx.rollback()
    throw new Error(leftOpen)
  }
  const forget = () => transactions.delete(end)
  transactions.add(end)
  // `ended` settles later than `trx.commit()`, whose failure the handler may have caught by then.
  void manual.then((trx) => whenOver(trx, forget))
  // Replaces the caller's promise. A listener on it would hide a failure that the caller never awaits.
  Object.assign(started, { _promise: ended.finally(forget) })
}

/**
 * On abort, closes the transaction's connection: that rolls it back and frees its locks even if its callback never
 * settles. `trx.rollback` would also settle the transaction's promise, and the handler would seem to have stopped
 * while its callback still ran.
 */
const closeOnAbort = (signal: AbortSignal, trx: Knex.Transaction, client: Knex.Client) => {
  const close = async () => {
    const connection: Connection = await trx.client.acquireConnection()
    // Once its COMMIT or ROLLBACK is on the way, the connection may already belong to another caller.
    if (trx.isCompleted()) return
    Object.assign(connection, { __knex__disposed: signal.reason })
    void connection.end()
    await client.releaseConnection(connection)
  }
  if (signal.aborted) return void close()
  signal.addEventListener("abort", close, { once: true })
  whenOver(trx, () => signal.removeEventListener("abort", close))
}
