/** Effect's PostgreSQL client on an embedded database. */
import * as PgClient from "@effect/sql-pg/PgClient"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import type * as SqlClient from "effect/sql/SqlClient"
import { ConnectionError, SqlError, UnknownError } from "effect/sql/SqlError"
import { connectTimeoutMillis, type Database, open, secondConnectionMessage } from "./database.ts"

/** A transaction that the running code is inside. Work that it started can outlive it, hence `isOpen`. */
interface EnclosingTransaction {
  readonly directory: string
  readonly isOpen: () => boolean
}

const EnclosingTransactions = Context.Reference<ReadonlyArray<EnclosingTransaction>>(
  "millrace/embedded/EnclosingTransactions",
  {
    defaultValue: () => []
  }
)

/** Holds the folder's server open for the life of the scope. */
export const acquire = (directory: string, unref = false): Effect.Effect<Database, SqlError, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.tryPromise({
      try: (signal) => open(directory, { signal, unref }),
      catch: (cause) => {
        const message = cause instanceof Error ? cause.message : String(cause)
        return new SqlError({ reason: new ConnectionError({ cause, message, operation: "connect" }) })
      }
    }),
    (database) => Effect.sync(database.close),
    { interruptible: true }
  )

const refuseSecondConnection = (database: Database): Effect.Effect<void, SqlError> =>
  Effect.withFiber((fiber) => {
    const isHere = ({ directory, isOpen }: EnclosingTransaction) => directory === database.directory && isOpen()
    if (!fiber.getRef(EnclosingTransactions).some(isHere)) return Effect.void
    const reason = new UnknownError({ cause: undefined, message: secondConnectionMessage, operation: "acquire" })
    return Effect.fail(new SqlError({ reason }))
  })

/** Settings for an Effect client. It restarts a dead server, and refuses a second connection inside a transaction. */
export const config = (database: Database): PgClient.PgPoolConfig => ({
  username: database.pg.user,
  database: database.pg.database,
  ssl: false,
  stream: database.pg.stream,
  connectTimeout: connectTimeoutMillis,
  // The pool is large, so that the refusal below is not enclosing up by a wait for it. A connection costs only a socket.
  maxConnections: 200,
  // The hook is typed as infallible, but runs as a step of acquiring a connection, which already fails with SqlError.
  onAcquire: refuseSecondConnection(database) as Effect.Effect<void>
})

const insideTransaction = <A, E, R>(database: Database, body: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.withFiber((fiber) => {
    let isOpen = true
    const outer = fiber.getRef(EnclosingTransactions).filter((transaction) => transaction.isOpen())
    const enclosing = [...outer, { directory: database.directory, isOpen: () => isOpen }]
    return body.pipe(
      Effect.provideService(EnclosingTransactions, enclosing),
      Effect.ensuring(Effect.sync(() => (isOpen = false)))
    )
  })

type ClientLayer = Layer.Layer<PgClient.PgClient | SqlClient.SqlClient, SqlError>

/** A `PgClient` and `SqlClient` on a database that is already held. It connects on first use. */
export const layerOn = (database: Database): ClientLayer =>
  PgClient.layerFrom(
    Effect.map(PgClient.make(config(database)), (client) => {
      const { withTransaction } = client
      return Object.assign(client, {
        withTransaction: <R, E, A>(body: Effect.Effect<A, E, R>) => withTransaction(insideTransaction(database, body))
      })
    })
  )

/** A `PgClient` and `SqlClient` on the folder's database. */
export const layer = (directory: string, unref = false): ClientLayer =>
  Layer.unwrap(Effect.map(acquire(directory, unref), layerOn))
