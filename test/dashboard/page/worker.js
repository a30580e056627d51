// A worker process with three pools. With the argument "cron" it also has the queue "reports" to itself.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Redacted } from "effect"
import { Job, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { PgStore } from "millrace/postgres"

const [url, role] = process.argv.slice(2)
const endless = (queue) => WorkerConfig.make(Job.make(`${queue}-job`, { queue }), () => Effect.never)

const pools = ["a", "b", "c"].map((queue) => WorkerPool.named(queue, [endless(queue)]))
if (role === "cron") {
  const Report = Job.make("report", { queue: "reports" })
  pools.push(
    WorkerPool.named("reports", [
      WorkerConfig.make(Report, () => Effect.never),
      Recurring.cron(Report, { cron: "0 0 29 2 *" }),
      Recurring.continuous("poll", Effect.never)
    ])
  )
}
const store = Layer.provide(PgStore.layer(), PgClient.layer({ url: Redacted.make(url), applicationName: role }))
await Effect.runPromise(Layer.launch(Layer.provide(WorkerPool.layer(pools), store)))
