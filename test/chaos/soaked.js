// The process under a soak: `node --expose-gc soaked.js URL_OR_FOLDER JOBS_PER_SECOND MINUTES`.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Redacted, References, Schedule, Schema, Stream } from "effect"
import { Rpc } from "effect/rpc"
import { SqlClient } from "effect/sql"
import { Activity, DurableClock, DurableDeferred, Workflow } from "effect/workflow"
import { Job, Limit, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"
import { EmbeddedStore } from "millrace/embedded"
import { PgStore } from "millrace/postgres"
import { Workflows } from "millrace/workflow"
import { startJobFiles } from "./jobFiles.js"
import { effectsTable } from "./jobs.js"

const [target, jobsPerSecond, minutes] = process.argv.slice(2)
const retention = "1 minute"
const onPostgres = target.startsWith("postgres:")
const store = onPostgres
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
const Alarm = Job.make("alarm")
const Tenant = Limit.make("tenant", { maxConcurrency: 1, throughput: { maxPerSecond: 5 } })
const Shared = Job.make("shared", { payload, limits: [{ limit: Tenant, by: (n) => String(n >> 2) }] })
const File = Job.make("file", { payload: Schema.Struct({ n: payload }), queue: "files" })
const Trip = Workflow.make("trip", { payload: { n: payload }, idempotencyKey: ({ n }) => String(n) })
const Approved = DurableDeferred.make("approved")
const Session = Actor.make("session", { state: Schema.Int, initial: 0, messages: [Rpc.make("Touch"), Rpc.make("End")] })

let done = 0
let next = 0
const count = Effect.sync(() => void done++)
const numbers = (share) => Array.from({ length: Math.ceil(jobsPerSecond * share) }, () => next++)

const TripLive = Trip.toLayer(
  Effect.fnUntraced(function* ({ n }) {
    yield* Workflows.transactional(Activity.make({ name: "book", execute: count }))
    yield* DurableDeferred.await(Approved)
    yield* Effect.orDie(Write.activity(n, { name: "write" }))
    yield* DurableClock.sleep({ name: "rest", duration: "2 seconds" })
  })
)

const SessionLive = Session.toLayer({
  Touch: (_, self) => Effect.andThen(self.set(self.state + 1), count),
  End: (_, self) => Session.delete(self.id)
})

const pool = WorkerPool.named("default", [
  Workflows.worker(Trip),
  WorkerConfig.make(Shared, () => count),
  WorkerConfig.make(Alarm, () => count),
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

const trip = Effect.fnUntraced(function* (n) {
  const executionId = yield* Trip.execute({ n }, { discard: true })
  const token = DurableDeferred.tokenFromExecutionId(Approved, { workflow: Trip, executionId })
  yield* DurableDeferred.succeed(Approved, { token, value: undefined })
})

/** Each actor is new, and deletes itself a moment later. */
const session = Effect.fnUntraced(function* (n) {
  yield* Session.tell(String(n), "Touch")
  yield* Session.ask(String(n), "Touch")
  yield* Session.tell(String(n), "End", { delay: "2 seconds", timer: "end" })
})

let seconds = 0

const oneSecondOfLoad = Effect.gen(function* () {
  yield* Alarm.schedule(String(++seconds), { cron: "*/2 * * * * *" })
  yield* Alarm.unschedule(String(seconds - 5))
  yield* Effect.forEach(numbers(0.01), trip, { concurrency: "unbounded" })
  yield* Effect.forEach(numbers(0.02), session, { concurrency: "unbounded" })
  yield* Shared.enqueueAll(numbers(0.05))
  if (onPostgres) yield* File.enqueueAll(numbers(0.02).map((n) => ({ n })))
  yield* Plain.enqueueAll(numbers(0.5), (n) => ({ delay: n % 1000 }))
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

/** The chaos run's job file, which completes in its own transaction. The embedded database has room for one store only. */
const jobFiles = Effect.gen(function* () {
  if (!onPostgres) return
  const sql = yield* SqlClient.SqlClient
  yield* sql.unsafe(effectsTable)
  yield* startJobFiles(target)
})

const app = Layer.merge(WorkerPool.layer([pool]), Layer.effectDiscard(jobFiles)).pipe(
  Layer.provide([TripLive, SessionLive]),
  Layer.provideMerge(Layer.merge(Workflows.layer, Actor.layer({ mode: "single" }))),
  Layer.provideMerge(store)
)

await Effect.all([every("1 second", oneSecondOfLoad), every("10 seconds", sample)], { concurrency: 2 }).pipe(
  Effect.timeoutOption(minutes * 60_000),
  Effect.provide(app),
  Effect.provideService(References.MinimumLogLevel, "Error"),
  Effect.runPromise
)
process.disconnect()
