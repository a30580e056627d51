// One process of a rolling upgrade, run under either release. Arguments: the database's URL, and "produce" or "work".
import { PgClient } from "@effect/sql-pg"
import { DateTime, Effect, Layer, Redacted, Schema } from "effect"
import { SqlClient } from "effect/sql"
import { Job, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { PgStore } from "millrace/postgres"

const [url, role] = process.argv.slice(2)
const payload = Schema.Int
const Ordered = Job.make("ordered", { payload, perKey: { key: (n) => String(n % 5), ordered: true } })
const Limited = Job.make("limited", { payload, maxConcurrency: 2 })
const Paid = Job.make("paid", { payload })
const Later = Job.make("later", { payload })
const Tick = Job.make("tick", { payload })
const second = (tick) => DateTime.toEpochMillis(tick) / 1_000

const record = (name) => (n) =>
  SqlClient.SqlClient.use(
    (sql) => sql`insert into done (name, n, pid, running)
                 values (${name}, ${n}, ${process.pid}, (select count(*) from millrace.running where name = ${name}))`
  ).pipe(Effect.asVoid)

const pool = WorkerPool.named("default", [
  WorkerConfig.make(Ordered, record("ordered")),
  WorkerConfig.make(Limited, record("limited")),
  WorkerConfig.transactional(Paid, record("paid")),
  WorkerConfig.make(Later, record("later")),
  WorkerConfig.make(Tick, record("tick")),
  Recurring.cron(Tick, { cron: "* * * * * *", catchUp: "all", overlap: "allow", payload: second })
])

let stopping = false
process.on("message", () => (stopping = true))

const produce = Effect.gen(function* () {
  let n = 0
  for (; ; n++) {
    if (stopping) break
    yield* Ordered.enqueue(n)
    yield* Limited.enqueue(n)
    const { id } = yield* Paid.enqueue(n, { dedupe: { key: String(n), onConflict: "ignore" } })
    yield* Later.enqueue(n, { after: [id] })
  }
  process.send({ produced: n })
})

const program = role === "produce" ? produce : WorkerPool.run([pool])
await Effect.runPromise(
  Effect.provide(program, Layer.provideMerge(PgStore.layer(), PgClient.layer({ url: Redacted.make(url) })))
)
process.disconnect()
