/** Finds the transaction that the calling fiber is in, whoever opened it. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as SqlClient from "effect/sql/SqlClient"
import { isSqlError } from "effect/sql/SqlError"
import { ForeignTransaction, type StoreError } from "../../Errors.ts"
import { toStoreError } from "./sqlError.ts"

/** Runs one statement. Parameters are text, for the server to cast, and a row is an array of its columns. */
export type Query = <Row extends ReadonlyArray<unknown>>(
  text: string,
  params?: ReadonlyArray<string | null>
) => Effect.Effect<ReadonlyArray<Row>, StoreError>

export interface Transaction {
  /** The same object throughout the transaction, savepoints included. */
  readonly root: object
  /** The same object throughout one savepoint. */
  readonly level: object
  readonly query: Query
  /** Runs after the outermost commit, and not at all if this level or one around it rolls back. */
  readonly afterCommit: (effect: Effect.Effect<void>) => Effect.Effect<void>
  /** Makes sure that nothing in it commits, even from inside a savepoint. */
  readonly doom: Effect.Effect<void>
}

export interface Transactions {
  /** A savepoint if a transaction is already open. */
  readonly run: <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E | StoreError, R>
  readonly current: Effect.Effect<Transaction | undefined, ForeignTransaction>
  /**
   * Joins the transaction in which `query` runs, if this store is in a database. Savepoints cannot be seen from
   * outside, so its `afterCommit` also runs for one that has rolled back. Its statements must each return rows.
   */
  readonly adopt?: ((query: Query) => Effect.Effect<Transaction, StoreError>) | undefined
}

/** Makes a change once the open transaction has committed, or now if there is none. */
export const onCommit = ({ current }: Transactions, change: () => void): Effect.Effect<void, ForeignTransaction> =>
  Effect.flatMap(current, (transaction) => transaction?.afterCommit(Effect.sync(change)) ?? Effect.sync(change))

/** A transaction that no `SqlClient` opened, such as Knex's. */
export const OuterTransaction = Context.Reference<Transaction | undefined>("millrace/OuterTransaction", {
  defaultValue: () => undefined
})

/** Effect keeps the innermost transaction's key here, whichever client opened it, but does not export the reference. */
const InnermostTransaction = Context.Reference<Context.Key<unknown, object> | undefined>(
  "effect/sql/CurrentTransactionService",
  { defaultValue: () => undefined }
)

export const findTransaction = (
  context: Context.Context<never>,
  sql: SqlClient.Base | undefined
): Effect.Effect<Transaction | undefined, ForeignTransaction> => {
  const innermost = Context.get(context, InnermostTransaction)
  if (innermost !== undefined && innermost.key !== sql?.transactionService.key) {
    if (Context.getOrUndefined(context, innermost) !== undefined) return Effect.fail(new ForeignTransaction())
  }
  const level = sql && Context.getOrUndefined(context, sql.transactionService)
  return Effect.succeed(sql && level ? ofClient(sql, level) : Context.get(context, OuterTransaction))
}

const ofClient = (sql: SqlClient.Base, level: SqlClient.TransactionConnection.Service): Transaction => {
  const query: Query = (text, params = []) =>
    Effect.mapError(
      Effect.flatMap(SqlClient.activeTransactionConnection(level), (connection) =>
        connection.executeValues(text, params)
      ),
      toStoreError
      // The caller names the row type that its statement gives.
    ) as Effect.Effect<never, StoreError>
  return {
    root: level[0],
    level,
    query,
    afterCommit: sql.afterCommit,
    doom: Effect.suspend(() => doomWith(query, level[1] > 0))
  }
}

/** An error alone aborts only a savepoint. So end the whole transaction, and abort the empty one chained to it. */
export const doomWith = (query: Query, inSavepoint: boolean): Effect.Effect<void> =>
  Effect.ignore(
    Effect.andThen(
      inSavepoint ? query("rollback and chain") : Effect.void,
      query("do $$ begin raise exception 'millrace: the lease was lost'; end $$")
    )
  )

/** `sql.withTransaction`, with a failure to begin or commit as a `StoreError` and the body's own failures untouched. */
export const runOnClient = <A, E, R>(
  sql: SqlClient.Base,
  body: Effect.Effect<A, E, R>
): Effect.Effect<A, E | StoreError, R> =>
  Effect.suspend(() => {
    let bodyFailed = false
    const watched = Effect.onExit(body, (exit) => {
      bodyFailed = Exit.isFailure(exit)
      return Effect.void
    })
    return Effect.catchIf(
      sql.withTransaction(watched),
      (error) => !bodyFailed && isSqlError(error),
      (error) => Effect.fail(toStoreError(error))
      // What is left of the failures can only be the body's.
    ) as Effect.Effect<A, E | StoreError, R>
  })
