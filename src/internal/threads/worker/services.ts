/** The `SqlClient` and `JobStore` of a thread. Each driver is imported only by a thread that needs it. */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as SqlClient from "effect/sql/SqlClient"
import { JobStore } from "../../../JobStore.ts"
import { fromSettings } from "../clientSettings.ts"
import type { Placement } from "../inThread.ts"
import type { ProgramQuestion, StoreRecipe } from "../protocol.ts"
import * as RemoteStore from "../remoteStore.ts"
import { ThreadShare } from "../share.ts"
import type { Host } from "./runner.ts"

type StoreHost = Host<ProgramQuestion, RemoteStore.News>

const copiedClient = Effect.fnUntraced(function* ({ client, store }: StoreRecipe, host: StoreHost) {
  if (store.via === "sql" && store.directory !== undefined) {
    return (yield* Effect.promise(() => import("../../embedded/sqlClient.ts"))).layer(store.directory)
  }
  if (client === undefined) return Layer.empty
  const PgClient = yield* Effect.promise(() => import("@effect/sql-pg/PgClient"))
  const password = Effect.map(Effect.orDie(host.ask("password")), String)
  const maxConnections = (yield* ThreadShare)?.connections
  return PgClient.layer({ ...fromSettings(client, password), minConnections: 0, maxConnections })
})

const openStore = Effect.fnUntraced(function* ({ store }: StoreRecipe, host: StoreHost) {
  if (store.via === "host") return RemoteStore.connect(store.operations, host)
  const { makePgStore } = yield* Effect.promise(() => import("../../store/postgres/store.ts"))
  return yield* makePgStore({ ...store, checked: true })
})

export interface Services {
  readonly layer: Layer.Layer<JobStore, unknown>
  /** Builds that layer, and those provided to configs on top of it, once. */
  readonly memoMap: Layer.MemoMap
}

/** By store, then by the client that a config brought, if it did. */
const known = new Map<number, Map<Placement["client"], Services>>()

export const servicesFor = (recipe: StoreRecipe, ownClient: Placement["client"], host: StoreHost): Services => {
  const byClient = known.get(recipe.id) ?? new Map<Placement["client"], Services>()
  known.set(recipe.id, byClient)
  // There is a client wherever the store needs one.
  const client = ownClient ?? (Layer.unwrap(copiedClient(recipe, host)) as Layer.Layer<SqlClient.SqlClient, unknown>)
  const services = byClient.get(ownClient) ?? {
    layer: Layer.provideMerge(Layer.effect(JobStore, openStore(recipe, host)), client),
    memoMap: Layer.makeMemoMapUnsafe()
  }
  byClient.set(ownClient, services)
  return services
}
