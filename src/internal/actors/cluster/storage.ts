/** The cluster's storage of messages, with each operation on the right connections. */
import * as NodeCrypto from "@effect/platform-node/NodeCrypto"
import type * as MessageStorage from "effect/cluster/MessageStorage"
import * as SqlMessageStorage from "effect/cluster/SqlMessageStorage"
import * as Effect from "effect/Effect"
import { identity } from "effect/Function"
import type * as Semaphore from "effect/Semaphore"
import { SqlClient } from "effect/sql/SqlClient"
import type { Store } from "../../store/Store.ts"
import type { Suspects } from "./suspects.ts"

/** What the parts that use SQL share. */
export interface Database {
  readonly store: Store
  /** The application's client, which the store's transactions are on. */
  readonly sql: SqlClient
  /** The cluster's own connections, which no handler can starve. */
  readonly own: SqlClient
  /** The schema and the prefix of the tables. */
  readonly prefix: string
  /** A turn holds one for as long as it holds a connection. */
  readonly slots: Semaphore.Semaphore
  readonly suspects: Suspects
}

/** A reply is only ever saved inside a turn, where a savepoint around it would be two round trips for nothing. */
const withoutSavepoints = (sql: SqlClient): SqlClient => {
  const client: SqlClient = Object.assign(sql.bind(undefined), sql, {
    withTransaction: identity,
    withoutTransforms: () => client
  })
  return client
}

export const makeMessages = Effect.fnUntraced(function* ({ sql, own, prefix, slots, suspects }: Database) {
  const on = (client: SqlClient) =>
    Effect.provideService(SqlMessageStorage.makeEncodedStorage({ prefix }), SqlClient, client)
  const joining = yield* on(withoutSavepoints(sql))
  const apart = yield* on(own)
  return identity<MessageStorage.Encoded>({
    ...apart,
    saveEnvelope: joining.saveEnvelope,
    saveReply: joining.saveReply,
    // Not before the turns that are waiting have started: a backlog stays in the table, and is read in fewer batches.
    unprocessedMessages: (...query) =>
      Effect.andThen(slots.withPermit(Effect.void), apart.unprocessedMessages(...query)),
    resetShards: (shards) => Effect.andThen(Effect.ignore(suspects.noteUnfinished(shards)), apart.resetShards(shards))
  })
}, Effect.provide(NodeCrypto.layerDigest))
