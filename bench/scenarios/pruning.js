import { Effect, Latch, Schedule, Schema } from "effect"
import { Job, WorkerConfig, WorkerPool } from "millrace"
import { pgStore, sql } from "../../test/store/backends.js"

const job = Job.make("job", { payload: Schema.Struct({ n: Schema.Number, to: Schema.String }) })
const payloads = (first) =>
  Array.from({ length: 1000 }, (_, n) => ({ n: first + n, to: `user${first + n}@example.com` }))

const insertExpired = (count) =>
  sql(`insert into millrace.history (id, enqueued_at, finished_at, queue, name, payload)
       select nextval('millrace.job_id'), now(), now() - interval '8 days' + n * interval '10 microseconds', 'default', 'job',
              json_build_object('n', n, 'to', 'user' || n || '@example.com')
       from generate_series(1, ${count}) as n`)

const untilNone = (rows) =>
  Effect.repeat(sql(rows), { until: (found) => found.length === 0, schedule: Schedule.spaced(20) })

/** The seconds until `jobs` jobs have been drained, and until `expired` rows of history have been pruned meanwhile. */
const drain = Effect.fnUntraced(function* (jobs, expired) {
  yield* sql("truncate millrace.history, millrace.waiting, millrace.running")
  yield* insertExpired(expired)
  for (let n = 0; n < jobs; n += 1000) yield* job.enqueueAll(payloads(n))
  yield* sql("analyze")
  const [[last]] = yield* sql("select max(id)::text from millrace.history")

  let left = jobs
  const started = Latch.makeUnsafe()
  const handler = WorkerConfig.make(job, () => Effect.sync(() => void (--left === 0 && started.openUnsafe())))
  const start = performance.now()
  const timed = (effect) => Effect.map(effect, () => (performance.now() - start) / 1000)
  const ends = {
    drained: timed(Effect.andThen(started.await, untilNone("select from millrace.running limit 1"))),
    pruned: timed(untilNone(`select from millrace.history where id = ${last}`))
  }
  const pool = WorkerPool.run([WorkerPool.named("default", [handler], { concurrency: 24 })])
  return yield* Effect.raceFirst(Effect.all(ends, { concurrency: 2 }), pool)
})

export default {
  title: "A drain of 300,000 jobs while as many rows of history expire, as they do under a steady load",
  run: ({ url, scale }) =>
    Effect.gen(function* () {
      const jobs = Math.ceil(300 * scale) * 1000
      yield* drain(Math.min(jobs, 20_000), 1000)
      const alone = jobs / (yield* drain(jobs, 0)).drained
      const { drained, pruned } = yield* drain(jobs, jobs)
      const sustained = jobs / Math.max(drained, pruned)
      return {
        "jobs/s with nothing to prune": alone,
        "jobs/s drained and pruned": sustained,
        ratio: sustained / alone,
        "rows/s pruned during the drain": jobs / pruned
      }
    }).pipe(Effect.provide(pgStore(url)), Effect.runPromise)
}
