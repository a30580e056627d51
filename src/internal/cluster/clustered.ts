/** Actors on PostgreSQL or the embedded database: the parts, put together. */
import * as NodeCrypto from "@effect/platform-node/NodeCrypto"
import type * as MessageStorage from "effect/cluster/MessageStorage"
import * as SqlMessageStorage from "effect/cluster/SqlMessageStorage"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { SqlClient } from "effect/sql/SqlClient"
import { ForeignTransaction, StoreError } from "../../Errors.ts"
import { describe } from "../failure.ts"
import { makeConnections } from "../store/postgres/connections.ts"
import { toStoreError } from "../store/sqlError.ts"
import type { SqlOrigin, Store } from "../store/store.ts"
import { inRealTime } from "../time.ts"
import type { Actors } from "./Actors.ts"
import { host } from "./host.ts"
import { makeMailboxes } from "./mailboxes.ts"
import type { Address, Message } from "./message.ts"
import { startMessageJobs } from "./messageJobs.ts"
import { makeRegistry } from "./registry.ts"
import type { Role } from "./role.ts"
import { makeSender } from "./sender.ts"
import * as Sharding from "./sharding.ts"
import { makeSuspects, type Suspects } from "./suspects.ts"
import { migrate, prefixIn } from "./tables.ts"
import { makeTurns } from "./turn.ts"

/** One holds the shard locks, one reads messages, and two are for the rest. */
const ownConnections = 4

const refuse = (message: string): StoreError => new StoreError({ message, retryable: false })

/** A reply is only ever saved inside a turn, where a savepoint around it would be two round trips for nothing. */
const withoutSavepoints = (sql: SqlClient): SqlClient => {
  const client: SqlClient = Object.assign(sql.bind(undefined), sql, {
    withTransaction: identity,
    withoutTransforms: () => client
  })
  return client
}

/** Writes go through the application's client, to join its transactions. The cluster's reading must not wait on that. */
const makeMessages = Effect.fnUntraced(function* (prefix: string, app: SqlClient, own: SqlClient, suspects: Suspects) {
  const on = (sql: SqlClient) => Effect.provideService(SqlMessageStorage.makeEncodedStorage({ prefix }), SqlClient, sql)
  const { saveEnvelope, saveReply } = yield* on(withoutSavepoints(app))
  const messages = yield* on(own)
  return identity<MessageStorage.Encoded>({
    ...messages,
    saveEnvelope,
    saveReply,
    resetShards: (shards) =>
      Effect.andThen(Effect.ignore(suspects.noteUnfinished(shards)), messages.resetShards(shards))
  })
}, Effect.provide(NodeCrypto.layerDigest))

export const makeClusteredActors = Effect.fnUntraced(function* (
  store: Store,
  origin: SqlOrigin,
  role: Role
): Effect.fn.Return<Actors["Service"], StoreError, Scope.Scope> {
  const singleSession = origin.kind === "embedded"
  if (singleSession && role.mode === "runner") {
    return yield* refuse(`Runners need a PostgreSQL server. On the embedded database, use mode "single".`)
  }
  // A `PgClient` is a `SqlClient`, though its type leaves out the brand.
  const sql = origin.client.withoutTransforms() as unknown as SqlClient
  const { client: own } = yield* makeConnections(origin, ownConnections, {})
  yield* migrate(own, origin)

  const prefix = prefixIn(origin.schema)
  const suspects = makeSuspects(own, prefix)
  const messages = yield* makeMessages(prefix, sql, own, suspects)
  const cluster = yield* Layer.build(Sharding.layer(role, { prefix, messages, signals: store.signals })).pipe(
    Effect.provideService(SqlClient, own),
    Effect.mapError((error) => refuse(`The runner could not listen: ${describe(error).message}`))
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
    const { max } = yield* origin.client.poolStats
    const turnsAtOnce = singleSession ? 1 : (role.concurrency ?? Math.ceil(max / 2))
    yield* makeMailboxes({ store, sql, own, prefix, messages, suspects, concurrency: turnsAtOnce, singleSession }).pipe(
      Effect.flatMap((mailboxes) => host(mailboxes, makeTurns(store, registry), store.signals)),
      Effect.provideContext(cluster)
    )
    yield* startMessageJobs(store, tell)
  }

  const state = ({ actor, id }: Address) =>
    sql<{
      state: string
    }>`select state::text from ${sql(`${prefix}_state`)} where actor = ${actor} and id = ${id}`.pipe(
      Effect.mapBoth({ onSuccess: (rows) => rows.at(0)?.state, onFailure: toStoreError })
    )

  return { store, tell, ask: sender.ask, state, register: registry.register }
}, inRealTime)
