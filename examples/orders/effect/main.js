import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Console, Effect, Layer } from "effect"
import { SqlClient } from "effect/sql"
import { DurableDeferred } from "effect/workflow"
import { WorkerPool } from "millrace"
import { EmbeddedStore } from "millrace/embedded"
import { Workflows } from "millrace/workflow"
import { samples, tables } from "../shop.js"
import { Order, OrderLive, Packed } from "./order.js"

/** The order and its run commit together. The order's id is the run's idempotency key, so a repeat starts nothing. */
const place = Effect.fn(function* (order) {
  const sql = yield* SqlClient.SqlClient
  const insert = sql`insert into orders (id) values (${order.id}) on conflict do nothing`
  yield* sql.withTransaction(Effect.andThen(insert, Order.execute(order, { discard: true })))
})

/** What a webhook's route would do. It may come before the run waits for it, or twice. */
const onPacked = Effect.fn(function* (order, parcel) {
  const token = yield* DurableDeferred.tokenFromPayload(Packed, { workflow: Order, payload: order })
  yield* DurableDeferred.succeed(Packed, { token, value: parcel })
})

const program = Effect.gen(function* () {
  const sql = yield* SqlClient.SqlClient
  for (const statement of tables) yield* sql.unsafe(statement)
  for (const { order, parcel } of samples) {
    yield* place(order)
    if (parcel) yield* onPacked(order, parcel)
    const outcome = yield* Effect.catch(Order.execute(order), (reason) => Effect.succeed(`refunded, ${reason}`))
    yield* Console.log(`order ${order.id}: ${outcome}`)
  }
})

// The lease is short so that a restart after `kill -9` resumes soon.
const worker = Workflows.worker(Order, { visibilityTimeout: "10 seconds" })

const App = WorkerPool.layer([WorkerPool.named("default", [worker])]).pipe(
  Layer.provide(OrderLive),
  Layer.provideMerge(Workflows.layer),
  Layer.provideMerge(EmbeddedStore.layer({ directory: ".millrace" }))
)

program.pipe(Effect.provide(App), NodeRuntime.runMain)
