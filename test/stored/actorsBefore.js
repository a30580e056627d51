// Run under an earlier release: stores states, waiting messages and timers. Then sends once more when it is told to.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Logger, ManagedRuntime, Redacted, Schema } from "effect"
import { Rpc } from "effect/rpc"
import { Actor } from "millrace/cluster"
import { PgStore } from "millrace/postgres"

const List = Actor.make("list", {
  state: Schema.Array(Schema.String),
  initial: [],
  messages: [Rpc.make("Add", { payload: { item: Schema.String } })]
})
const Live = List.toLayer({ Add: ({ item }, self) => self.set([...self.state, item]) })

const [url, id] = process.argv.slice(2)
const actors = (mode) =>
  Actor.layer({ mode }).pipe(
    Layer.provide(PgStore.layer()),
    Layer.provide([PgClient.layer({ url: Redacted.make(url) }), Logger.layer([])])
  )

await Effect.runPromise(
  Effect.provide(List.ask(id, "Add", { item: "handled" }), Layer.provideMerge(Live, actors("single")))
)

const client = ManagedRuntime.make(actors("client"))
for (const item of ["1", "2 \0 \ud800 ' \\ 🌊", "3"]) await client.runPromise(List.tell(id, "Add", { item }))
for (const to of [id, `${id}!`]) await client.runPromise(List.tell(to, "Add", { item: "timer \0" }, { delay: "1 day" }))

process.on("message", () =>
  client
    .runPromise(Effect.flip(List.tell(id, "Add", { item: "too late" })))
    .then(({ message }) => process.send({ message }))
)
process.send("stored")
