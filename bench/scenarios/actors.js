import * as NodeClusterSocket from "@effect/platform-node/NodeClusterSocket"
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Logger, ManagedRuntime, Option, Redacted, Schema } from "effect"
import { ClusterSchema, Entity, RunnerAddress } from "effect/cluster"
import { Rpc } from "effect/rpc"
import { Actor } from "millrace/cluster"
import { deepStrictEqual } from "node:assert"
import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"
import { surviveFaults } from "../../test/actors/fixtures/faults.js"
import { onPostgres } from "../../test/actors/fixtures/ledger.js"
import { freshDatabase } from "../../test/support/postgres.js"
import { freePort } from "../../test/support/programs.js"

const Add = Rpc.make("Add", { success: Schema.Int })

const Counter = Actor.make("counter", { state: Schema.Int, initial: 0, messages: [Add, Rpc.make("Poison")] })
const CounterLive = Counter.toLayer({
  Add: (_, self) => Effect.map(self.set(self.state + 1), () => self.state),
  Poison: () => Effect.die("poison")
})

/** What an actor is built on, at its default settings. Its count is in memory, so it writes less than an actor does. */
const Bare = Entity.make("bare", [Add])
  .annotateRpcs(ClusterSchema.Persisted, true)
  .annotateRpcs(ClusterSchema.WithTransaction, true)
const BareLive = Bare.toLayer(
  Effect.sync(() => {
    let count = 0
    return { Add: () => Effect.sync(() => ++count) }
  })
)

export default {
  title: "Actors: asks beside a bare Entity, a poison message, 100,000 actors, and runners that fail",
  rounds: 1,
  async run({ scale }) {
    const figures = {}
    for (const part of [throughput, poison, memory, faults])
      Object.assign(figures, await part(await freshDatabase(), scale))
    return figures
  }
}

/** Builds each layer by itself, as a process would, and runs the program with the last. */
async function using(layers, program) {
  const runtimes = layers.map((layer) => ManagedRuntime.make(Layer.provide(layer, Logger.layer([]))))
  try {
    for (const runtime of runtimes) await runtime.context()
    return await program((effect) => runtimes.at(-1).runPromise(effect))
  } finally {
    for (const runtime of runtimes.toReversed()) await runtime.dispose()
  }
}

const single = (url) => Layer.provideMerge(CounterLive, onPostgres(url, { mode: "single" }))
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1]
const range = (length) => Array.from({ length }, (_, index) => index)

/** Each caller asks again as soon as it is answered, going round the ids. Gives every ask's milliseconds. */
async function keepAsking(run, ask, { callers, ids, seconds }) {
  const end = performance.now() + seconds * 1000
  const times = []
  let next = 0
  const caller = Effect.gen(function* () {
    while (performance.now() < end) {
      const start = performance.now()
      yield* ask(String(next++ % ids))
      times.push(performance.now() - start)
    }
  })
  await run(Effect.forEach(range(callers), () => caller, { concurrency: "unbounded" }))
  return times
}

/** A runner and a client of each kind, talking over loopback, measured in turns. */
export async function throughput(url, scale) {
  const [port, barePort] = [await freePort(), await freePort()]
  const bare = (options) => Layer.provide(NodeClusterSocket.layer(options), PgClient.layer({ url: Redacted.make(url) }))
  const runnerAddress = Option.some(RunnerAddress.make("127.0.0.1", barePort))
  const layers = [
    Layer.provide(CounterLive, onPostgres(url, { mode: "runner", port })),
    Layer.provide(BareLive, bare({ shardingConfig: { runnerAddress } })),
    Layer.merge(onPostgres(url, { mode: "client" }), bare({ clientOnly: true }))
  ]
  return using(layers, async (run) => {
    const client = await run(Bare.client)
    const asks = { actor: (id) => Counter.ask(id, "Add"), bare: (id) => client(id).Add() }
    const seconds = 2 * Math.max(scale, 0.25)
    const rate = async (kind, callers) => {
      const start = performance.now()
      const { length } = await keepAsking(run, asks[kind], { callers, ids: 200, seconds })
      return (1000 * length) / (performance.now() - start)
    }
    for (const kind in asks)
      await run(Effect.forEach(range(1000), (n) => asks[kind](String(n % 200)), { concurrency: 64 }))
    const figures = {}
    for (const callers of [1, 64]) {
      const rates = { actor: [], bare: [] }
      for (const _ of range(5)) for (const kind in asks) rates[kind].push(await rate(kind, callers))
      figures[`asks/s, ${callers} at once`] = median(rates.actor)
      figures[`bare Entity asks/s, ${callers} at once`] = median(rates.bare)
      figures[`ratio, ${callers} at once`] = median(rates.actor) / median(rates.bare)
    }
    return figures
  })
}

/** The same traffic to 1,000 actors, before and while another actor retries a message that always fails. */
export const poison = (url, scale) =>
  using([single(url)], async (run) => {
    const traffic = { callers: 16, ids: 1000, seconds: 8 * Math.max(scale, 0.25) }
    const measure = async (when) => {
      const times = (await keepAsking(run, (id) => Counter.ask(id, "Add"), traffic)).toSorted((a, b) => a - b)
      return { [`ask ms ${when}, median`]: median(times), [`ask ms ${when}, longest`]: times.at(-1) }
    }
    await measure("warming up")
    const before = await measure("without poison")
    await run(Effect.andThen(Counter.tell("poisoned", "Poison"), Counter.tell("poisoned", "Add")))
    const during = await measure("beside poison")
    deepStrictEqual(await run(Counter.state("poisoned")), 0)
    return { ...before, ...during }
  })

/** The heap after a full collection, as actors are each asked once and then left. */
export const memory = (url, scale) =>
  using([single(url)], async (run) => {
    setFlagsFromString("--expose-gc")
    const collect = runInNewContext("gc")
    const step = Math.ceil(20_000 * scale)
    const figures = {}
    for (const part of range(5)) {
      const ask = (index) => Counter.ask(`${part} ${index}`, "Add")
      await run(Effect.forEach(range(step), ask, { concurrency: 64, discard: true }))
      collect()
      figures[`heap MB after ${(part + 1) * step} actors`] = process.memoryUsage().heapUsed / 2 ** 20
    }
    return figures
  })

/** At 100 messages a second: under a load that saturates the machine, the time to resume is mostly time in the queue. */
export async function faults(url, scale) {
  const accounts = Math.ceil(100 * scale)
  const outcome = await surviveFaults(url, { accounts, calm: 3000 * scale, pause: accounts * 20 })
  deepStrictEqual(outcome.faults, { lost: 0, twice: 0, overtaken: 0, receipts: 0, dead: 0, money: 0 })
  const resumed = Object.entries(outcome.resumed).map(([fault, seconds]) => [
    `s until every actor has answered, after ${fault}`,
    seconds
  ])
  return { transfers: outcome.transfers, ...Object.fromEntries(resumed) }
}
