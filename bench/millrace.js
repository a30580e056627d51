import * as PgClient from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { Job, WorkerConfig, WorkerPool } from "millrace"
import { PgStore } from "millrace/postgres"

const payload = Schema.Struct({
  n: Schema.Number,
  to: Schema.String,
  key: Schema.optionalKey(Schema.String),
  sentAt: Schema.optionalKey(Schema.Number)
})

const looseLimits = { maxConcurrency: 100_000, throughput: { maxPerSecond: 1_000_000, maxPerMinute: 60_000_000 } }

/** Millrace as the docs set it up. The options choose the workload; none of them is tuning. */
export async function open({ url, concurrency, history = true, hook, limits, ordered, transactional }) {
  const job = Job.make("job", {
    payload,
    ...(limits && looseLimits),
    ...(ordered && { perKey: { key: ({ key }) => key, ordered: true } })
  })
  const options = hook && { hooks: { onSuccess: () => Effect.void } }
  const plain = (handler) => WorkerConfig.make(job, (data) => Effect.sync(() => handler(data)), options)
  const inserting = (handler) =>
    WorkerConfig.transactional(job, (data) => {
      handler(data)
      return Effect.asVoid(sql`insert into work (n) values (${data.n})`)
    })
  const pools = (handler) => [
    WorkerPool.named("default", [(transactional ? inserting : plain)(handler)], { concurrency })
  ]

  // A process that only enqueues has no pools to size its connections by.
  const sizing = concurrency && (await Effect.runPromise(WorkerPool.poolConfigFor(pools(() => {}))))
  const client = PgClient.layer({ url: Redacted.make(url), ...sizing })
  const runtime = ManagedRuntime.make(Layer.provideMerge(PgStore.layer(history ? {} : { retention: 0 }), client))
  const sql = await runtime.runPromise(PgClient.PgClient)
  if (transactional)
    await runtime.runPromise(sql`create table if not exists work (id bigserial primary key, n int not null)`)

  return {
    enqueue: (data) => runtime.runPromise(job.enqueue(data)),
    enqueueAll: (all) => runtime.runPromise(job.enqueueAll(all)),
    result: ({ id }) => runtime.runPromise(job.await(id)),
    // A failure is an unhandled rejection, which ends the measurement.
    work: (handler) => void runtime.runPromise(WorkerPool.run(pools(handler))),
    unacknowledged: (count) => count("millrace.jobs where state in ('waiting', 'running', 'dead')"),
    acknowledged: (count) => count("millrace.jobs where state = 'completed'")
  }
}
