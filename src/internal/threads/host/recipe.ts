/** Describes the application's store for a thread, and serves what only the main thread can. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as SqlClient from "effect/sql/SqlClient"
import { JobStore } from "../../../JobStore.ts"
import type { Handler } from "../../engine/poolEntry.ts"
import { isPgClient } from "../../store/postgres/connections.ts"
import type { Store } from "../../store/Store.ts"
import { toSettings } from "../clientSettings.ts"
import { type Placement, refuse } from "../inThread.ts"
import { isBundled } from "../load/scan.ts"
import type { ProgramQuestion, StoreRecipe } from "../protocol.ts"
import * as RemoteStore from "../remoteStore.ts"
import type { Peer } from "./task.ts"

const storeIds = new WeakMap<Store, number>()
let lastStoreId = 0

const idOf = (store: Store): number => storeIds.get(store) ?? (storeIds.set(store, ++lastStoreId), lastStoreId)

export const makeRecipe = Effect.fnUntraced(function* (handler: Handler, placement: Placement) {
  if (isBundled()) {
    return yield* refuse(
      handler,
      'Millrace is inside a bundle, where a thread cannot load it. Mark "millrace" as external in the bundler, or run ' +
        "handlers inline: with start({ jobs }) or jobs.workerPoolSize: 0 for job files, else with Threads.layer({ size: 0 })."
    )
  }
  const context = yield* Effect.context<JobStore>()
  const store = Context.get(context, JobStore)
  const { sql } = store
  const client = sql?.client ?? Context.getOrUndefined(context, SqlClient.SqlClient)
  const config = isPgClient(client) && sql?.directory === undefined && !placement.client ? client.config : undefined
  const copy = config && toSettings(config)
  // The memory store needs no client, so there only a handler that uses one misses it.
  if (sql !== undefined && copy && copy.stuck.length > 0) {
    return yield* refuse(
      handler,
      `the PgClient's ${copy.stuck.join(" and ")} cannot be copied to one. Give Threads.make the client's layer as its "client" option.`
    )
  }
  const recipe: StoreRecipe = {
    id: idOf(store),
    client: copy?.stuck.length === 0 ? copy.settings : undefined,
    store:
      sql === undefined
        ? { via: "host", operations: RemoteStore.operationsOf(store) }
        : {
            via: "sql",
            schema: sql.schema,
            retention: sql.retention,
            directory: sql.directory,
            encryption: sql.keys && { keys: Redacted.value(sql.keys) }
          }
  }

  const password = Effect.isEffect(config?.password) ? Effect.map(config.password, Redacted.value) : Effect.void
  const makePeer = (): Peer<ProgramQuestion, RemoteStore.News> => {
    const { answer, hear } = RemoteStore.serve(store)
    return {
      hear,
      answer: (question) => Effect.provideContext(question === "password" ? password : answer(question), context)
    }
  }
  return { recipe, makePeer }
})
