/**
 * A program: `node --expose-gc growth.js URL SIZE`. Repeats each kind of work SIZE times, and starts and stops a
 * thousandth as often, and prints as JSON what the process holds afterwards beyond what it held after a warm-up.
 */
import { setTimeout as sleep } from "node:timers/promises"
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Redacted, Schema } from "effect"
import { Job, JobStore, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { PgStore } from "millrace/postgres"
import { Client } from "pg"

const [url, size] = [process.argv[2], Number(process.argv[3])]
const Work = Job.make("work", { payload: Schema.Number })
const Hooked = Job.make("hooked", { payload: Schema.Number })
const store = Layer.provideMerge(PgStore.layer({ retention: 0 }), PgClient.layer({ url: Redacted.make(url) }))

let done = 0
const count = Effect.sync(() => void done++)
const reach = (total) => Effect.repeat(Effect.sleep(2), { until: () => done >= total })
const poolOf = (members) => WorkerPool.layer([WorkerPool.named("default", members)])

const observer = new Client({ connectionString: url })
await observer.connect()

const measure = Effect.promise(async () => {
  await sleep(100)
  const { rows } = await observer.query("select from pg_stat_activity where datname = current_database()")
  globalThis.gc()
  return {
    kilobytes: Math.round(process.memoryUsage().heapUsed / 1024),
    handles: process.getActiveResourcesInfo().length,
    listeners: process.eventNames().reduce((sum, name) => sum + process.listenerCount(name), 0),
    connections: rows.length
  }
})

/** `repeat(n)` does the work n times. */
const growthOf = Effect.fnUntraced(function* (times, repeat) {
  yield* repeat(Math.ceil(times / 2))
  const before = yield* measure
  yield* repeat(times)
  return Object.fromEntries(Object.entries(yield* measure).map(([name, value]) => [name, value - before[name]]))
})

const idlePools = ["a", "b", "c", "d"].map((queue) =>
  WorkerPool.named(queue, [WorkerConfig.make(Job.make(queue, { queue }), () => Effect.void)], { pollInterval: 1 })
)

const polls = JobStore.JobStore.use((real) => {
  const settleAndClaim = (...args) => Effect.tap(real.worker.settleAndClaim(...args), count)
  return growthOf(size, (times) => reach(done + times)).pipe(
    Effect.provide(WorkerPool.layer(idlePools)),
    Effect.provideService(JobStore.JobStore, { ...real, worker: { ...real.worker, settleAndClaim } })
  )
})

const jobs = growthOf(size, (times) =>
  Effect.gen(function* () {
    const total = done + times
    for (const job of [Work, Hooked]) yield* job.enqueueAll(Array(Math.ceil(times / 2)).fill(0))
    yield* reach(total)
  })
).pipe(
  Effect.provide(
    poolOf([
      WorkerConfig.make(Work, () => count, { maxJobDuration: "1 hour" }),
      WorkerConfig.transactional(Hooked, () => Effect.void, { hooks: { onSuccess: () => count } })
    ])
  )
)

const iterations = Effect.provide(
  growthOf(size, (times) => reach(done + times)),
  poolOf([Recurring.continuous("loop", count, { cooldown: 0 })])
)

const oneLife = Effect.suspend(() => Effect.andThen(Work.enqueue(0), reach(done + 1))).pipe(
  Effect.provide(Layer.provideMerge(poolOf([WorkerConfig.make(Work, () => count)]), store))
)
const restarts = growthOf(Math.max(Math.ceil(size / 1000), 10), (times) => Effect.repeat(oneLife, { times: times - 1 }))

const growth = await Effect.runPromise(
  Effect.all({
    polls: Effect.provide(polls, store),
    jobs: Effect.provide(jobs, store),
    iterations: Effect.provide(iterations, store),
    restarts
  })
)
await observer.end()
console.log(JSON.stringify(growth))
