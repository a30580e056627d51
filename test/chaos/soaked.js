// The process under a soak: `node --expose-gc soaked.js URL_OR_FOLDER JOBS_PER_SECOND MINUTES`.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Redacted, References, Schedule, Schema, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { Job, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { EmbeddedStore } from "millrace/embedded"
import { PgStore } from "millrace/postgres"

const [target, jobsPerSecond, minutes] = process.argv.slice(2)
const retention = "1 minute"
const store = target.startsWith("postgres:")
  ? Layer.provideMerge(PgStore.layer({ retention }), PgClient.layer({ url: Redacted.make(target) }))
  : EmbeddedStore.layer({ directory: target, retention })

const payload = Schema.Number
const Plain = Job.make("plain", { payload, backoff: Schedule.spaced("200 millis") })
const Write = Job.make("write", { payload, result: Schema.Number })
const Keyed = Job.make("keyed", {
  payload,
  perKey: { key: (n) => String(n >> 2), ordered: true, throughput: { maxPerSecond: 10 } }
})
const Parent = Job.make("parent", { payload, maxConcurrency: 2 })
const Tick = Job.make("tick")

let done = 0
let next = 0
const count = Effect.sync(() => void done++)
const numbers = (share) => Array.from({ length: Math.ceil(jobsPerSecond * share) }, () => next++)

const pool = WorkerPool.named("default", [
  WorkerConfig.make(Plain, (n, attempt) => (n % 50 === 0 && attempt.number === 1 ? Effect.fail("once") : count)),
  WorkerConfig.transactional(Write, (n) =>
    SqlClient.SqlClient.use((sql) => Effect.andThen(sql`select 1`, Effect.as(count, n)))
  ),
  WorkerConfig.make(Keyed, () => count, { hooks: { onSuccess: () => Effect.void } }),
  WorkerConfig.make(Parent, (_, { id }) => Effect.andThen(Stream.runDrain(Write.outcomes(id)), count)),
  WorkerConfig.make(Tick, () => count),
  Recurring.cron(Tick, { cron: "* * * * * *" }),
  Recurring.continuous("loop", Effect.void, { cooldown: "100 millis" })
])

const oneSecondOfLoad = Effect.gen(function* () {
  yield* Plain.enqueueAll(numbers(0.6), (n) => ({ delay: n % 1000 }))
  yield* Plain.enqueueAll(numbers(0.1), (n) => ({ dedupe: { key: String(n), onConflict: "replace" } }))
  yield* Keyed.enqueueAll(numbers(0.2))
  const children = yield* Write.enqueueAll(numbers(0.1))
  yield* Parent.await((yield* Parent.enqueue(next++, { after: children.map(({ id }) => id) })).id)
})

const sample = Effect.gen(function* () {
  const sql = yield* SqlClient.SqlClient
  // `activity` is left out: it is meant to grow for its first day.
  const [{ live, history }] = yield* sql`
    select sum(pg_total_relation_size(oid)) filter (where relname not in ('history', 'activity'))::float8 as live,
           sum(pg_total_relation_size(oid)) filter (where relname = 'history')::float8 as history
    from pg_class where relnamespace = 'millrace'::regnamespace and relkind = 'r'`
  const megabytes = (bytes) => Math.round(bytes / 1e5) / 10
  globalThis.gc()
  process.send({
    "jobs done": done,
    "heap MB": megabytes(process.memoryUsage().heapUsed),
    connections: process.getActiveResourcesInfo().filter((kind) => /^(TCPSocket|Pipe)Wrap$/.test(kind)).length,
    "live tables MB": megabytes(live),
    "history MB": megabytes(history)
  })
})

const every = (period, effect) => Effect.repeat(effect, Schedule.fixed(period))

await Effect.all([every("1 second", oneSecondOfLoad), every("10 seconds", sample)], { concurrency: 2 }).pipe(
  Effect.timeoutOption(minutes * 60_000),
  Effect.provide(Layer.provideMerge(WorkerPool.layer([pool]), store)),
  Effect.provideService(References.MinimumLogLevel, "Error"),
  Effect.runPromise
)
process.disconnect()
