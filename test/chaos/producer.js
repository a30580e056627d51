// A producer process of a chaos run: `node producer.js DATABASE_URL INDEX`. Asked for so many jobs, it answers once it
// has had that many accepted.
import { Effect, Layer, ManagedRuntime, Scope } from "effect"
import { Actor } from "millrace/cluster"
import { Workflows } from "millrace/workflow"
import { storeAt } from "./jobs.js"
import { note } from "./journal.js"
import { makeLoad } from "./load.js"

const [url, index] = process.argv.slice(2)

/** A thousand jobs, with over 20 workflows and 200 messages. */
const everything = {
  plain: 750,
  delayed: 20,
  batched: 80,
  transactional: 25,
  manual: 10,
  threaded: 10,
  file: 10,
  child: 10,
  limited: 12,
  throttled: 20,
  pull: 10,
  push: 10,
  ordered: 24,
  deduped: 8,
  trip: 21,
  toldTogether: 205,
  toldApart: 10,
  timer: 5,
  ask: 10
}
const mix = process.env.CHAOS_MIX ? JSON.parse(process.env.CHAOS_MIX) : everything
const keys = { tenants: 40, ordered: 6, actors: 30 }

const runtime = ManagedRuntime.make(
  Layer.provideMerge(Layer.merge(Workflows.layer, Actor.layer({ mode: "client" })), storeAt(url))
)
// Far above any tick, whose number is its second.
const firstN = Number(index) * 1e10
const load = await runtime.runPromise(Scope.provide(makeLoad({ note, index, firstN, mix, keys }), runtime.scope))

process.on("message", async ({ total, isLast }) => {
  await runtime.runPromise(
    Effect.whileLoop({ while: () => load.accepted() < total, body: () => load.round, step: () => {} })
  )
  if (isLast) await runtime.runPromise(load.finish)
  process.send({ total })
})
process.send("started")
