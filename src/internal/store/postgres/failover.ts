/** Drops the connections that a failover has left on a read-only server, so that their replacements find the primary. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { activeTransactionConnection } from "effect/sql/SqlClient"
import { makeAlarm } from "../../util/alarm.ts"
import { inRealTime } from "../../util/time.ts"
import { isReadOnly } from "../sqlError.ts"
import type { SqlOrigin } from "../Store.ts"
import type { Query } from "../transactions.ts"

type Client = SqlOrigin["client"]

/** A `PgClient` has no way to discard a connection, so the session ends itself. Every role may do that. */
const endIfReadOnly = `select pg_terminate_backend(pg_backend_pid())
  where pg_is_in_recovery() or current_setting('default_transaction_read_only') = 'on'`

/** Checks the connections of a pool. One that it misses is found when it next refuses a write. */
export const dropReadOnly = (client: Client): Effect.Effect<void> =>
  Effect.gen(function* () {
    const check = Effect.flatMap(client.reserve, (connection) =>
      Effect.ignore(connection.executeValuesUnprepared(endIfReadOnly, []))
    )
    const { idle, used, max } = yield* client.poolStats
    // Idle ones are held until the end, or the pool would give the same one again. A full pool gives each in turn.
    yield* used < max ? Effect.replicateEffect(check, idle) : Effect.replicateEffect(Effect.scoped(check), used)
  }).pipe(Effect.scoped, Effect.timeout("2 seconds"), Effect.ignore, inRealTime)

/** Changes nothing about the effect. If it fails because a server refused a write, all the pools are checked. */
export type Watch = <A, E, R>(effect: Effect.Effect<A, E, R>) => Effect.Effect<A, E, R>

/**
 * For work whose failure ends the transaction that it is in. A busy pool may never leave that connection idle, so it is
 * checked here. The chained transaction is aborted in turn, so that a commit still fails.
 */
export const watchInTransaction =
  ({ client, singleSession }: SqlOrigin): Watch =>
  (effect) =>
    Effect.tapCause(effect, (cause) =>
      Effect.flatMap(Effect.serviceOption(client.transactionService), (level) => {
        // A savepoint's failure need not end the transaction.
        if (singleSession || level._tag === "None" || level.value[1] > 0 || !isReadOnly(Cause.squash(cause)))
          return Effect.void
        const run = (text: string) =>
          Effect.flatMap(activeTransactionConnection(level.value), (connection) =>
            connection.executeValuesUnprepared(text, [])
          )
        const abort = "do $$ begin raise exception 'millrace: the transaction is read-only'; end $$"
        return Effect.ignore(Effect.forEach(["rollback and chain", endIfReadOnly, abort], run))
      })
    )

export const watchedQuery =
  (watch: Watch, query: Query): Query =>
  (text, params) =>
    watch(query(text, params))

export const watchForFailover = Effect.fnUntraced(function* (
  clients: ReadonlyArray<Client>
): Effect.fn.Return<Watch, never, Scope.Scope> {
  const alarm = makeAlarm()
  const sweep = Effect.forEach(clients, dropReadOnly, { concurrency: "unbounded", discard: true })
  // Twice, since the connection that failed may still be in its transaction the first time.
  yield* Effect.forkScoped(Effect.forever(Effect.all([alarm.wait(), sweep, Effect.sleep(250), sweep])))
  return (effect) =>
    Effect.tapCause(effect, (cause) => (isReadOnly(Cause.squash(cause)) ? Effect.sync(alarm.ring) : Effect.void))
}, inRealTime)
