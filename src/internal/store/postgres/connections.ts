/** The engine's own connections. They are apart from the application's pool, so no handler can starve them. */
import * as PgClient from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Reactivity from "effect/reactivity/Reactivity"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import type * as SqlClient from "effect/sql/SqlClient"
import { StoreError } from "../../../Errors.ts"
import { inRealTime } from "../../util/time.ts"
import { isOutage, lostConflict, toStoreError } from "../sqlError.ts"
import type { SqlOrigin } from "../Store.ts"
import type { Query } from "../transactions.ts"

/** Far longer than any of the engine's statements takes. This timeout detects a connection that has gone silent. */
const patience = 30_000

const noAnswer = (): Effect.Effect<never, StoreError> =>
  Effect.fail(new StoreError({ message: `The database did not answer within ${patience / 1000} s.`, retryable: true }))

export const isPgClient = (client: unknown): client is SqlOrigin["client"] =>
  Predicate.hasProperty(client, PgClient.TypeId)

const untraced = Effect.provideService(References.TracerEnabled, false)

/** Joins the fiber's transaction on that client, if there is one. */
export const queryOn = (sql: SqlClient.Base): Query => {
  const plain = sql.withoutTransforms()
  return (text, params = []) =>
    // The caller names the row type that its statement gives.
    Effect.mapError(untraced(plain.unsafe(text, params).values), toStoreError) as Effect.Effect<never, StoreError>
}

/**
 * `queryOn`, repeating a statement that lost a conflict outside any transaction, where it is known to have written
 * nothing. Above READ COMMITTED, that is how one of two concurrent enqueues of a dedupe key ends.
 */
export const repeatingQueryOn = (sql: SqlClient.Base): Query => {
  const once = queryOn(sql)
  const query: Query = (text, params) =>
    Effect.catch(once(text, params), (error) =>
      Effect.flatMap(Effect.serviceOption(sql.transactionService), (transaction) =>
        transaction._tag === "None" && lostConflict(error) ? query(text, params) : Effect.fail(error)
      )
    )
  return query
}

export interface Connections {
  readonly client: SqlOrigin["client"]
  readonly query: Query
}

/** Runs a statement on `spare` if the first connections cannot. Only for statements that are safe to repeat. */
export const withFallback =
  (first: Query, spare: Query): Query =>
  <Row extends ReadonlyArray<unknown>>(...statement: Parameters<Query>) =>
    Effect.catchIf(first<Row>(...statement), isOutage, () => spare<Row>(...statement))

/** When a pool closes a connection that still works. */
export const lifetimes = {
  // Age moves connections off a server that has been replaced but still takes writes.
  ordinary: { idleTimeout: "1 minute", connectionTTL: "10 minutes" },
  // A server that is full would not give it back.
  kept: { idleTimeout: "1 day", connectionTTL: undefined },
  // A listener is given up only when it has failed, perhaps for being on a standby.
  singleUse: { idleTimeout: "1 minute", connectionTTL: 0 }
} as const

/** A pool that starts empty, with the application's address and credentials. */
export const makeConnections = Effect.fnUntraced(
  function* (
    origin: SqlOrigin,
    maxConnections: number,
    startupParameters: Readonly<Record<string, string>>,
    lifetime: Pick<PgClient.PgPoolConfig, "idleTimeout" | "connectionTTL"> = lifetimes.ordinary
  ): Effect.fn.Return<Connections, StoreError, Scope.Scope | Reactivity.Reactivity> {
    const config = origin.client.config
    const client = yield* PgClient.make({
      ...config,
      maxConnections,
      minConnections: 0,
      ...lifetime,
      keepAlive: config.keepAlive ?? "30 seconds",
      startupParameters: { ...config.startupParameters, ...startupParameters },
      acquireTimeout: undefined,
      connectRetrySchedule: undefined,
      multiplex: false,
      types: undefined,
      maxMessageSize: undefined,
      transformQueryNames: undefined,
      transformResultNames: undefined
    }).pipe(Effect.mapError(toStoreError))
    const query = queryOn(client)
    const bounded: Query = (text, params) =>
      Effect.timeoutOrElse(query(text, params), { duration: patience, orElse: noAnswer })
    const chosen = origin.singleSession ? query : bounded
    return { client, query: (text, params) => inRealTime(chosen(text, params)) }
  },
  Effect.provideServiceEffect(Reactivity.Reactivity, Reactivity.make),
  untraced,
  inRealTime
)
