import { makeAdopt } from "./adoption.ts"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import * as SqlClient from "effect/sql/SqlClient"
import type { StoreError } from "../../../Errors.ts"
import { permanentError } from "../../util/problems.ts"
import { defaultRetention } from "../constants.ts"
import { encrypting, type Encryption, keysOf } from "../encryption.ts"
import { toRetention } from "../settings.ts"
import type { SqlOrigin, Store } from "../Store.ts"
import { makeAdmin } from "./admin/index.ts"
import { makeSettleAndClaim } from "./claim.ts"
import { guardClaims } from "./claimGuard.ts"
import {
  type Connections,
  isPgClient,
  lifetimes,
  makeConnections,
  queryOn,
  repeatingQueryOn,
  withFallback
} from "./connections.ts"
import type { Database } from "./database.ts"
import { makeEndings } from "./endings.ts"
import { makeEnqueue, makeInsertDead, makeSetBucket } from "./enqueue.ts"
import { watchedQuery, watchForFailover, watchInTransaction } from "./failover.ts"
import { makeJournal } from "./journal.ts"
import { makeMailbox } from "./mailbox/index.ts"
import { bufferingInTurns } from "./mailbox/turn.ts"
import { agreeRetention, makeMaintenance } from "./maintenance.ts"
import { migrate } from "./migrator.ts"
import { makeNotifications } from "./notifications.ts"
import { makeResults } from "./results.ts"
import { makeRecurring } from "./schedules.ts"
import { jobSchema } from "./schema.ts"
import { makeAck, makeCancel, makeProtect, makeRenew, makeReport } from "./settle.ts"
import { makeTransactions } from "./transactions.ts"

export interface Options {
  readonly schema?: string | undefined
  readonly migrate?: boolean | undefined
  readonly retention?: Duration.Input | undefined
  readonly encryption?: Encryption | undefined
  /** Set for the embedded database. */
  readonly directory?: string | undefined
  /** For a thread, whose process has checked the database already: opens no connection until one is needed. */
  readonly checked?: boolean | undefined
}

const toOrigin = Effect.fnUntraced(function* (
  options: Options
): Effect.fn.Return<SqlOrigin, StoreError, SqlClient.SqlClient> {
  const client = yield* SqlClient.SqlClient
  if (!isPgClient(client))
    return yield* permanentError("The job store needs the SqlClient of @effect/sql-pg: provide PgClient.layer.")
  const schema = options.schema ?? "millrace"
  // The name is written into the bodies of functions, so it is kept to characters that mean nothing there.
  if (!/^[a-z_][a-z0-9_]{0,62}$/.test(schema)) {
    return yield* permanentError(
      `schema: ${JSON.stringify(schema)} must be at most 63 lower-case letters, digits and underscores.`
    )
  }
  return {
    singleSession: options.directory !== undefined,
    client,
    schema,
    migrate: options.migrate ?? true,
    retention: yield* toRetention(options.retention),
    directory: options.directory,
    keys: options.encryption && Redacted.make(keysOf(options.encryption))
  }
})

/** What the engine's connections have to set. Usually nothing, which matters: a pooler refuses most such settings. */
const engineSettings = Effect.fnUntraced(function* (origin: SqlOrigin) {
  const [[version, encoding, isolation]] = yield* queryOn(origin.client)<[string, string, string]>(
    `select current_setting('server_version_num'), current_setting('server_encoding'),
            current_setting('default_transaction_isolation')`
  )
  if (Number(version) < 14_00_00) return yield* permanentError("Millrace needs PostgreSQL 14 or later.")
  // In any other encoding, an error's text could keep the error from being recorded. SQL_ASCII takes any bytes.
  if (encoding !== "UTF8" && encoding !== "SQL_ASCII") {
    return yield* permanentError(`Millrace needs a database whose encoding is UTF8, and this one's is ${encoding}.`)
  }
  // A claim depends on each of its statements seeing what was committed before it.
  const settings: Record<string, string> = {}
  if (isolation !== "read committed") settings.default_transaction_isolation = "read committed"
  return settings
})

/** A pooler may drop those settings and say nothing. */
const checkIsolation = Effect.fnUntraced(function* ({ query }: Connections) {
  const [[isolation]] = yield* query<[string]>("select current_setting('transaction_isolation')")
  if (isolation === "read committed") return
  return yield* permanentError(
    `Millrace's own connections need READ COMMITTED, but a pooler keeps them ${isolation.toUpperCase()}. Leave the default at READ COMMITTED, and raise it for each transaction that needs more.`
  )
})

export const makePgStore = Effect.fnUntraced(function* (
  options: Options
): Effect.fn.Return<Store, StoreError, SqlClient.SqlClient | Scope.Scope> {
  const origin = yield* toOrigin(options)
  const s = `"${origin.schema}"`
  const settings: Record<string, string> = options.checked ? {} : yield* engineSettings(origin)
  const engine = yield* makeConnections(origin, 4, settings)
  const leases = yield* makeConnections(origin, 2, settings, lifetimes.kept)
  const listener = yield* makeConnections(origin, 8, settings, lifetimes.singleUse)
  if (settings.default_transaction_isolation) yield* checkIsolation(engine)
  if (!options.checked) yield* migrate(engine.client, origin, jobSchema)

  const watch = yield* watchForFailover(origin.singleSession ? [] : [origin.client, engine.client, leases.client])
  const database: Database = {
    origin,
    s,
    app: watchedQuery(watch, watchedQuery(watchInTransaction(origin), repeatingQueryOn(origin.client))),
    engine: watchedQuery(watch, engine.query),
    leases: withFallback(watchedQuery(watch, leases.query), watchedQuery(watch, engine.query)),
    transactions: yield* makeTransactions(origin, watch),
    signals: yield* makeNotifications(origin.schema, engine, listener)
  }
  const endings = yield* makeEndings(database)
  const store: Store = {
    capabilities: { shared: true, remote: true, singleSession: origin.singleSession },
    sql: origin,
    retention: options.checked ? (origin.retention ?? defaultRetention) : yield* agreeRetention(database),
    scope: yield* Effect.scope,
    mailbox: yield* makeMailbox(database),
    transactions: { ...database.transactions, adopt: yield* makeAdopt(origin, database.app) },
    signals: database.signals,
    producer: {
      enqueue: bufferingInTurns(database, yield* makeEnqueue(database)),
      insertDead: makeInsertDead(database),
      cancel: makeCancel(database),
      setBucket: makeSetBucket(database),
      awaitEnd: endings.awaitEnd,
      ...makeResults(database)
    },
    worker: {
      settleAndClaim: guardClaims(makeSettleAndClaim(database, endings), origin, engine, leases),
      ack: makeAck(database),
      renew: makeRenew(database),
      report: makeReport(database),
      protect: makeProtect(database),
      ...makeMaintenance(database)
    },
    recurring: makeRecurring(database),
    journal: yield* makeJournal(database),
    admin: makeAdmin(database)
  }
  return encrypting(store, origin.keys && Redacted.value(origin.keys))
})
