/**
 * A transaction that takes no connection until its first statement. It is the client's own `withTransaction`, run over a
 * stand-in connection, so savepoints and `afterCommit` work in it as in any other.
 */
import type * as PgConnection from "@effect/sql-pg/PgConnection"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { SqlClient } from "effect/sql/SqlClient"
import type { Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import * as Stream from "effect/Stream"

/** What a `PgClient` reserves. Its type does not name these two members. */
export type Reserved = Required<Connection> & { readonly connection: PgConnection.PgConnection }

type Method<Name extends keyof Connection> = Parameters<Required<Connection>[Name]>

/**
 * Before each statement, @effect/sql-pg asks this private member whether the session has died. Nothing else in Millrace
 * relies on its internals, and test/actors/turns.test.js fails if this one changes.
 */
const alive = { "~@effect/sql-pg/PgConnection/internals": { deadError: () => undefined } }

const committed = { command: "COMMIT" }

export interface FirstStatement {
  readonly statement: readonly [sql: string, params: ReadonlyArray<unknown>]
  /** Set if it has been run. */
  rows?: ReadonlyArray<object> | undefined
}

export abstract class LazyConnection implements Connection {
  /** Set once the real transaction has begun. */
  protected real: Reserved | undefined
  /** Before and after the body, the only statements are the client's BEGIN, COMMIT and ROLLBACK. */
  protected phase: "before" | "body" | "after" = "before"

  /** Begins the real transaction, unless that has been done. It may run `first` in the same round trip. */
  protected abstract open(first?: FirstStatement): Effect.Effect<Reserved, SqlError>
  protected abstract commit(): Effect.Effect<void>
  protected abstract rollBack(): Effect.Effect<void>

  private readonly sql: SqlClient

  constructor(sql: SqlClient) {
    this.sql = sql
  }

  protected transact<E>(body: Effect.Effect<void, E>): Effect.Effect<void, E | SqlError> {
    const { sql } = this
    const ended = Effect.sync(() => (this.phase = "after"))
    // One level below the top, so the client takes this connection and treats its own level as the top.
    return Effect.provideService(sql.withTransaction(Effect.ensuring(body, ended)), sql.transactionService, [this, -1])
  }

  private use<A>(run: (real: Reserved) => Effect.Effect<A, SqlError>): Effect.Effect<A, SqlError> {
    return Effect.flatMap(this.open(), run)
  }

  get connection() {
    return (
      this.real?.connection ?? {
        ...alive,
        queryTextValues: (sql: string, params?: ReadonlyArray<unknown>) =>
          this.use((real) => real.connection.queryTextValues(sql, params))
      }
    )
  }

  execute(...[sql, params, transform]: Method<"execute">) {
    if (this.phase !== "before") {
      const first: FirstStatement = { statement: [sql, params] }
      return Effect.flatMap(this.open(first), (real) =>
        first.rows ? Effect.succeed(transform?.(first.rows) ?? first.rows) : real.execute(sql, params, transform)
      )
    }
    this.phase = "body"
    // The client has made its own level. Left in place, ours would catch the statements of `afterCommit` callbacks.
    return Effect.withFiber((fiber) => {
      fiber.setContext(Context.omit(this.sql.transactionService)(fiber.context))
      return Effect.succeed([])
    })
  }

  executeRaw(...statement: Method<"executeRaw">) {
    if (this.phase === "after") return Effect.as(this.commit(), committed)
    return this.use((real) => real.executeRaw(...statement))
  }

  executeUnprepared(...statement: Method<"executeUnprepared">) {
    if (this.phase === "body") return this.use((real) => real.executeUnprepared(...statement))
    return Effect.as(this.rollBack(), [])
  }

  executeValues(...statement: Method<"executeValues">) {
    return this.use((real) => real.executeValues(...statement))
  }

  executeValuesUnprepared(...statement: Method<"executeValuesUnprepared">) {
    return this.use((real) => real.executeValuesUnprepared(...statement))
  }

  executeBatch(...statements: Method<"executeBatch">) {
    return this.use((real) => real.executeBatch(...statements))
  }

  executeStream(...statement: Method<"executeStream">) {
    return Stream.unwrap(Effect.map(this.open(), (real) => real.executeStream(...statement)))
  }
}
