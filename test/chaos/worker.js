// A worker process of a chaos run: `node worker.js DATABASE_URL`.
import { NodeRuntime } from "@effect/platform-node"
import { DateTime, Effect, Fiber, Layer, References, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { DeadLetter, JobStore, Recurring, Threads, WorkerConfig, WorkerPool } from "millrace"
import { failsOnce, isDoomed, jobs, storeAt, timings, writeEffect } from "./jobs.js"
import { note } from "./journal.js"
import threaded from "./threaded.js"

const noted = (event, fields) => Effect.sync(() => note(event, fields))

/** Comes after the work, so that a failure has something to roll back. */
const mishap = ({ n }, attempt) => {
  if (isDoomed(n)) return Effect.fail(new DeadLetter({ reason: "doomed" }))
  return failsOnce(n) && attempt.number === 1 ? Effect.fail("a first attempt fails") : Effect.void
}

let spans = 0

/**
 * Records when the effect started, and when it ended or was interrupted. The fork keeps that record from waiting while
 * the driver cancels a query on a stalled connection, during which the handler can do nothing more.
 */
const spanned = (kind, payload, effect) =>
  Effect.acquireUseRelease(
    Effect.sync(() => {
      note("start", { kind, span: ++spans, ...payload })
      return spans
    }),
    () => Effect.flatMap(Effect.forkScoped(effect, { startImmediately: true }), Fiber.join),
    (span) => noted("stop", { span })
  )

const plain = (kind, work = () => Effect.void) =>
  WorkerConfig.make(
    jobs[kind],
    (payload, attempt) =>
      work(payload).pipe(Effect.andThen(mishap(payload, attempt)), Effect.andThen(noted("done", payload))),
    timings
  )

const write = (kind, payload, attempt) => Effect.andThen(writeEffect(kind, payload), mishap(payload, attempt))

const transactional = (kind, handler) => WorkerConfig.transactional(jobs[kind], handler, timings)

const batched = Effect.fnUntraced(function* (claims) {
  const sql = yield* SqlClient.SqlClient
  const sound = claims.filter(({ payload }) => !isDoomed(payload.n))
  for (const claim of claims) if (!sound.includes(claim)) yield* claim.fail(new DeadLetter({ reason: "doomed" }))
  const numbers = sound.map(({ payload }) => String(payload.n))
  yield* JobStore.withTransaction(
    Effect.andThen(
      sql`insert into effects (kind, n) select 'batched', unnest(${numbers}::bigint[])`,
      Effect.forEach(sound, (claim) => claim.ack())
    )
  )
})

const sumOfChildren = (id) =>
  Stream.runFold(
    jobs.child.outcomes(id),
    () => 0,
    (sum, outcome) => sum + (outcome.result ?? 0)
  )

const options = { gracefulShutdownTimeout: "1 second", pollInterval: "1 second" }
const pools = [
  WorkerPool.named(
    "bulk",
    [plain("plain"), WorkerConfig.batched(jobs.batched, batched, { ...timings, batchSize: 20 })],
    options
  ),
  WorkerPool.named(
    "writes",
    [
      threaded,
      transactional("transactional", (payload, attempt) => write("transactional", payload, attempt)),
      transactional("child", (payload, attempt) => Effect.as(write("child", payload, attempt), payload.n)),
      transactional("parent", (payload, { id }) =>
        Effect.flatMap(sumOfChildren(id), (sum) => writeEffect("parent", payload, sum))
      ),
      transactional("tick", (payload) => writeEffect("tick", payload)),
      WorkerConfig.manual(
        jobs.manual,
        // It swallows the error of a stale ack, as careless code would.
        (claim) =>
          JobStore.withTransaction(
            Effect.andThen(write("manual", claim.payload, claim.attempt), Effect.ignore(claim.ack()))
          ),
        timings
      ),
      Recurring.cron(jobs.tick, {
        cron: "* * * * * *",
        catchUp: "all",
        overlap: "allow",
        payload: (tick) => ({ n: DateTime.toEpochMillis(tick) / 1000 })
      })
    ],
    options
  ),
  WorkerPool.named(
    "rules",
    [
      plain("limited", (payload) => spanned("limited", payload, Effect.sleep("15 millis"))),
      plain("throttled", (payload) => spanned("throttled", payload, Effect.void)),
      plain("deduped", (payload) => spanned("deduped", payload, Effect.sleep("2 millis"))),
      transactional("ordered", (payload, attempt) => spanned("ordered", payload, write("ordered", payload, attempt)))
    ],
    options
  )
]

Effect.gen(function* () {
  const services = Layer.merge(
    storeAt(process.argv[2], yield* WorkerPool.poolConfigFor(pools)),
    Threads.layer({ size: 1 })
  )
  yield* Effect.provide(
    Effect.andThen(
      Effect.sync(() => process.send("started")),
      WorkerPool.run(pools)
    ),
    services
  )
}).pipe(
  Effect.provideService(References.MinimumLogLevel, "Fatal"),
  Effect.tapCause((cause) => Effect.sync(() => console.error(String(cause)))),
  NodeRuntime.runMain
)
