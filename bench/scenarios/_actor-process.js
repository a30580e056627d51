// One process of the actors' scenario. It runs under any release, so it imports nothing beside it.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Logger, ManagedRuntime, Redacted, Schema } from "effect"
import { Rpc } from "effect/rpc"
import { SqlClient } from "effect/sql"
import { Actor } from "millrace/cluster"
import { PgStore } from "millrace/postgres"

const [url, options] = process.argv.slice(2)

const Counter = Actor.make("counter", {
  state: Schema.Int,
  initial: 0,
  messages: [Rpc.make("Add", { success: Schema.Int }), Rpc.make("Insert")]
})

const CounterLive = Counter.toLayer({
  Add: (_, self) => Effect.map(self.set(self.state + 1), () => self.state),
  Insert: (_, self) =>
    Effect.andThen(
      SqlClient.SqlClient.use((sql) => sql`insert into entries (actor) values (${self.id})`),
      self.set(self.state + 1)
    )
})

const runtime = ManagedRuntime.make(
  CounterLive.pipe(
    Layer.provideMerge(Actor.layer(JSON.parse(options))),
    Layer.provide(PgStore.layer()),
    Layer.provide([PgClient.layer({ url: Redacted.make(url) }), Logger.layer([])])
  )
)

/** Each caller asks again as soon as it is answered, going round the ids. */
const keepAsking = Effect.fnUntraced(function* ({ callers, ids, seconds, tag = "Add" }) {
  const start = performance.now()
  let asks = 0
  let longest = 0
  const caller = Effect.gen(function* () {
    while (performance.now() < start + seconds * 1000) {
      const sent = performance.now()
      yield* Counter.ask(String(asks++ % ids), tag)
      longest = Math.max(longest, performance.now() - sent)
    }
  })
  yield* Effect.all(Array(callers).fill(caller), { concurrency: "unbounded" })
  return { asks, rate: (1000 * asks) / (performance.now() - start), longest: longest / 1000 }
})

await runtime.context()
process.on("message", async ({ call, load }) => {
  const measured = load && (await runtime.runPromise(keepAsking(load)))
  process.send({ call, ...measured, peakMB: process.resourceUsage().maxRSS / 1024 })
})
process.send("ready")
