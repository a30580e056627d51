import * as PgClient from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import * as PersistedQueue from "effect/persistence/PersistedQueue"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"

/** Effect's own queue, on a few pipelined connections. It is here for its enqueue rate, and has no worker. */
export async function open({ url }) {
  const client = PgClient.layer({ url: Redacted.make(url), maxConnections: 4, multiplex: true })
  const store = Layer.provide(PersistedQueue.layerStoreSql(), client)
  const runtime = ManagedRuntime.make(Layer.provide(PersistedQueue.layer, store))
  const schema = Schema.Struct({ n: Schema.Number, to: Schema.String })
  const queue = await runtime.runPromise(PersistedQueue.make({ name: "job", schema }))
  const offer = (payload) => queue.offer(payload)
  return {
    enqueue: (payload) => runtime.runPromise(offer(payload)),
    // It has no bulk call.
    enqueueAll: (payloads) => runtime.runPromise(Effect.forEach(payloads, offer, { concurrency: 100 })),
    unacknowledged: (count) => count("effect_queue")
  }
}
