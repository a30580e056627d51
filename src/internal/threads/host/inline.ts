/** Runs a thread's configs on the main thread, with the same services that a thread would give them. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as SqlClient from "effect/sql/SqlClient"
import { JobStore } from "../../../JobStore.ts"
import { makeExecutor } from "../../engine/attempt/execute.ts"
import type { MakeExecutor } from "../inThread.ts"

export const makeInline: Effect.Effect<MakeExecutor> = Effect.contextWith((outer: Context.Context<never>) => {
  // Shared, so that a layer given to several configs is built once.
  const memoMap = Layer.CurrentMemoMap.forkOrCreate(outer)
  return Effect.succeed(
    Effect.fnUntraced(function* (handler, { layer = Layer.empty }) {
      const store = yield* JobStore
      const sql = store.sql === undefined ? Context.empty() : Context.make(SqlClient.SqlClient, store.sql.client)
      const provided = yield* Effect.provideContext(Layer.buildWithMemoMap(layer, memoMap, yield* Effect.scope), sql)
      const services = Context.merge(sql, provided)
      const execute = makeExecutor(handler, store)
      return (jobs, sink) => Effect.provideContext(execute(jobs, sink), services)
    })
  )
})
