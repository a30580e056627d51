import * as PgClient from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { Threads, WorkerPool } from "millrace"
import { PgStore } from "millrace/postgres"
import { connect } from "../../test/support/postgres.js"
import { until } from "../../test/support/until.js"
import noop, { Noop } from "./_thread-jobs.js"

/** The clock runs from before the thread is started until the last job's completion can be seen. */
const drain = Effect.fnUntraced(function* (observer, count, size) {
  const { id: last } = (yield* Noop.enqueueAll(Array.from({ length: count }, (_, n) => ({ n })))).at(-1)
  yield* Effect.promise(() => observer.query("analyze"))
  const isDrained = async () => (await observer.query("select from millrace.running limit 1")).rowCount === 0
  const workers = Layer.provide(WorkerPool.layer([WorkerPool.named("default", [noop])]), Threads.layer({ size }))
  const started = performance.now()
  yield* Layer.build(workers)
  yield* Noop.await(last)
  yield* Effect.promise(() => until(isDrained, { interval: 5 }))
  return Math.round((count * 1000) / (performance.now() - started))
}, Effect.scoped)

export default {
  title: "No-op jobs through one worker thread, and inline",
  async run({ url, scale }) {
    const count = Math.ceil(100_000 * scale)
    const observer = await connect(url)
    const store = Layer.provide(PgStore.layer(), PgClient.layer({ url: Redacted.make(url) }))
    const rates = await Effect.all({
      "one thread, jobs/s": drain(observer, count, 1),
      "inline, jobs/s": drain(observer, count, 0)
    }).pipe(Effect.provide(store), Effect.runPromise)
    const { rows } = await observer.query("select count(*)::int from millrace.jobs where state = 'completed'")
    if (rows[0].count !== 2 * count) throw new Error(`${rows[0].count} of ${2 * count} jobs completed`)
    return rates
  }
}
