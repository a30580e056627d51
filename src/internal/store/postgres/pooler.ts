/** Finds out whether a pooler, such as PgBouncer in transaction mode, moves clients between server sessions. */
import * as PgClient from "@effect/sql-pg/PgClient"
import * as PgPool from "@effect/sql-pg/PgPool"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Connection } from "effect/sql/SqlConnection"
import type { SqlError } from "effect/sql/SqlError"
import { StoreError } from "../../../Errors.ts"
import { uniqueId } from "../../util/ids.ts"
import { permanentError } from "../../util/problems.ts"
import { inRealTime } from "../../util/time.ts"
import { isOutage, toStoreError } from "../sqlError.ts"
import type { SqlOrigin } from "../Store.ts"

type Client = SqlOrigin["client"]

export const prepares = ({ config }: Client): boolean =>
  config.prepare !== false && config.preparedStatementCacheSize !== 0

export interface Pooling {
  /** Session settings and session locks would pass to other clients. */
  readonly sharesSessions: boolean
  /** A prepared statement can be missing from the next transaction, which then aborts. */
  readonly losesStatements: boolean
}

export const statementsAreLost = (): StoreError =>
  permanentError(
    "The database is behind a pooler that loses prepared statements, so transactions would fail at random. Set prepare: false on the PgClient (for job files, database.prepare), or turn on the pooler's max_prepared_statements."
  )

/** Other clients of a pooler can hide it in one round, by taking and returning a session at just the wrong moments. */
const rounds = 4

const patience = 10_000

/** Each step has its own limit: over a slow link, all the rounds together take longer than one. */
const inTime = Effect.timeout(patience)

const selectSession = "select pg_backend_pid()"

/** A pooler greets a client with a process id of its own making, since no one session will serve that client. */
const isDirect = (config: PgClient.PgPoolConfig): Effect.Effect<boolean, SqlError> =>
  Effect.gen(function* () {
    const pool = yield* PgPool.make({ ...config, minConnections: 0, prepare: false, types: undefined })
    const connection = yield* pool.get
    const [[session]] = yield* connection.queryValues(selectSession)
    return session === connection.processId
  }).pipe(Effect.scoped, Effect.withTracerEnabled(false), inRealTime)

/** A client that, unless `prepare` is set, prepares statements only where no pooler could lose them. */
export const makeClient = (config: PgClient.PgPoolConfig) =>
  Effect.flatMap(config.prepare === undefined ? isDirect(config) : Effect.succeed(config.prepare), (prepare) =>
    PgClient.make({ ...config, prepare })
  )

/** Opens a transaction until the scope closes, and returns the server session that it is in. */
const holdSession = Effect.fnUntraced(function* (connection: Connection) {
  const run = (text: string) => connection.executeValuesUnprepared(text, [])
  yield* Effect.addFinalizer(() => Effect.ignore(Effect.timeout(Effect.interruptible(run("rollback")), patience)))
  yield* run("begin")
  return (yield* run(selectSession))[0][0]
})

/**
 * Unless the connection is direct: prepares a statement on one connection, tries to take its session with another, and
 * runs the statement again.
 */
export const detectPooling = (first: Client, second: Client): Effect.Effect<Pooling, StoreError> =>
  Effect.suspend(() => {
    let sharesSessions = false
    /** A client that prepares no statement can lose none. */
    const isKnown = (): boolean => sharesSessions && !prepares(first)
    const round = Effect.fnUntraced(function* (
      mine: Connection,
      other: Connection,
      skip: boolean
    ): Effect.fn.Return<boolean, SqlError | StoreError, Scope.Scope> {
      const statement = mine.executeValues(`${selectSession} -- ${yield* uniqueId}`, [])
      const [[session]] = yield* statement
      // A pooler that gives out two sessions in turn would otherwise return each client to its own in every round.
      if (skip) yield* other.executeValuesUnprepared(selectSession, [])
      if ((yield* holdSession(other)) === session) sharesSessions = true
      if (isKnown() || (yield* holdSession(mine)) === session) return false
      sharesSessions = true
      return yield* Effect.matchEffect(Effect.mapError(statement, toStoreError), {
        onSuccess: () => Effect.succeed(false),
        onFailure: (error) => (isOutage(error) ? Effect.fail(error) : Effect.succeed(true))
      })
    }, Effect.scoped)

    return Effect.gen(function* () {
      if (yield* inTime(isDirect(first.config))) return { sharesSessions, losesStatements: false }
      const [mine, other] = [yield* inTime(first.reserve), yield* inTime(second.reserve)]
      let losesStatements = false
      for (let done = 0; done < rounds && !losesStatements && !isKnown(); done++)
        losesStatements = yield* inTime(round(mine, other, done % 2 === 1))
      return { sharesSessions, losesStatements }
    }).pipe(
      Effect.scoped,
      // A pooler with a single session keeps the second transaction waiting. It loses statements when it replaces it.
      Effect.catchTag("TimeoutError", () =>
        sharesSessions
          ? Effect.succeed({ sharesSessions, losesStatements: prepares(first) })
          : Effect.fail(new StoreError({ message: "The database did not answer in time.", retryable: true }))
      ),
      Effect.mapError(toStoreError),
      inRealTime
    )
  })
