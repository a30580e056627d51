/** Actors on PostgreSQL or the embedded database: the parts, put together. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { SqlClient } from "effect/sql/SqlClient"
import { ForeignTransaction, type StoreError } from "../../../Errors.ts"
import { makeConnections } from "../../store/postgres/connections.ts"
import { dropReadOnly } from "../../store/postgres/failover.ts"
import { detectPooling, statementsAreLost } from "../../store/postgres/pooler.ts"
import { toStoreError } from "../../store/sqlError.ts"
import type { SqlOrigin, Store } from "../../store/Store.ts"
import { describe } from "../../util/failure.ts"
import { permanentError } from "../../util/problems.ts"
import { inRealTime } from "../../util/time.ts"
import type { Actors } from "../Actors.ts"
import { makeMailboxes } from "../mailbox.ts"
import type { Address, Message } from "../message.ts"
import { startMessageJobs } from "../messageJobs.ts"
import { makeRegistry } from "../registry.ts"
import type { Role } from "../role.ts"
import { migrate, prefixIn } from "../tables.ts"
import { makeTurns } from "../turn.ts"
import { host } from "./host.ts"
import { makeSender } from "./sender.ts"
import * as Sharding from "./sharding.ts"
import { type Database, makeMessages } from "./storage.ts"
import { makeSuspects } from "./suspects.ts"

/** One holds the shard locks, one reads messages, and two are for the rest. */
const ownConnections = 4

const checkPooler = Effect.fnUntraced(function* (own: SqlOrigin["client"], role: Role) {
  const { sharesSessions, losesStatements } = yield* detectPooling(own, own)
  if (sharesSessions && role.mode === "runner") {
    return yield* permanentError(
      `An actor runner holds session locks and settings, which a pooler in transaction mode would pass to other clients. Connect directly or in session mode, or use mode "single".`
    )
  }
  if (losesStatements) return yield* statementsAreLost()
})

const openDatabase = Effect.fnUntraced(function* (store: Store, origin: SqlOrigin, role: Role) {
  const { client: own } = yield* makeConnections(origin, ownConnections, {})
  if (!origin.singleSession) {
    yield* checkPooler(own, role)
    // The cluster handles the failures of its statements itself, so they cannot prompt this.
    yield* Effect.forkScoped(Effect.forever(Effect.delay(dropReadOnly(own), "5 seconds")))
  }
  yield* migrate(own, origin)
  const { max } = yield* origin.client.poolStats
  const prefix = prefixIn(origin.schema)
  return {
    store,
    sql: origin.client.withoutTransforms(),
    own,
    prefix,
    slots: Semaphore.makeUnsafe(origin.singleSession ? 1 : (role.concurrency ?? Math.ceil(max / 2))),
    suspects: makeSuspects(own, prefix)
  } satisfies Database
})

export const makeClusteredActors = Effect.fnUntraced(function* (
  store: Store,
  origin: SqlOrigin,
  role: Role
): Effect.fn.Return<Actors["Service"], StoreError, Scope.Scope> {
  if (origin.singleSession && role.mode === "runner") {
    return yield* permanentError(`Runners need a PostgreSQL server. On the embedded database, use mode "single".`)
  }
  const database = yield* openDatabase(store, origin, role)
  const { sql, own, prefix } = database
  const messages = yield* makeMessages(database)
  const cluster = yield* Layer.build(Sharding.layer(role, { prefix, messages, signals: store.signals })).pipe(
    Effect.provideService(SqlClient, own),
    Effect.mapError((error) => permanentError(`The runner could not listen: ${describe(error).message}`))
  )
  const sender = yield* Effect.provideContext(makeSender(sql, store.signals), cluster)
  const registry = makeRegistry()

  const tell = (message: Message) =>
    Effect.withFiber(({ context }) =>
      Effect.flatMap(store.transactions.current, (transaction): Effect.Effect<void, ForeignTransaction | StoreError> =>
        transaction && !Context.getOrUndefined(context, sql.transactionService)
          ? Effect.fail(new ForeignTransaction())
          : sender.tell(message)
      )
    )

  if (role.mode !== "client") {
    yield* makeMailboxes(database, messages).pipe(
      Effect.flatMap((mailboxes) => host(mailboxes, makeTurns(store, registry), store.signals)),
      Effect.provideContext(cluster)
    )
    yield* startMessageJobs(store, tell)
  }

  const stateTable = sql(`${prefix}_state`)
  const state = ({ actor, id }: Address) =>
    Effect.mapBoth(
      sql<{ state: string }>`select state::text from ${stateTable} where actor = ${actor} and id = ${id}`,
      {
        onSuccess: (rows) => rows.at(0)?.state,
        onFailure: toStoreError
      }
    )

  return { store, tell, ask: sender.ask, state, register: registry.register }
}, inRealTime)
