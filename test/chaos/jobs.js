// The jobs of a chaos run. Each payload has a number `n` that no other job has.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Redacted, Schedule, Schema } from "effect"
import { SqlClient } from "effect/sql"
import { Job } from "millrace"
import { PgStore } from "millrace/postgres"

export const limits = { concurrency: 3, perSecond: 100 }

/** Short, so that a freeze or a stall of a few seconds costs a worker its jobs. */
export const timings = { visibilityTimeout: "2 seconds" }

export const failsOnce = (n) => n % 211 === 0
export const isDoomed = (n) => n % 4001 === 0

const payload = Schema.Struct({ n: Schema.Number, key: Schema.optionalKey(Schema.String) })
const job = (name, queue, options) =>
  Job.make(name, { payload, queue, retries: 100, backoff: Schedule.spaced("100 millis"), ...options })

export const jobs = {
  plain: job("plain", "bulk"),
  batched: job("batched", "bulk"),
  transactional: job("transactional", "writes"),
  manual: job("manual", "writes"),
  threaded: job("threaded", "writes"),
  child: job("child", "writes", { result: Schema.Number }),
  parent: job("parent", "writes"),
  tick: job("tick", "writes"),
  limited: job("limited", "rules", { maxConcurrency: limits.concurrency }),
  throttled: job("throttled", "rules", { throughput: { maxPerSecond: limits.perSecond } }),
  ordered: job("ordered", "rules", { perKey: { key: ({ key }) => key, ordered: true, onFailure: "continue" } }),
  deduped: job("deduped", "rules")
}

/** The jobs whose handler writes a row of `effects` in the transaction of its ack. */
export const exactlyOnce = ["batched", "transactional", "manual", "threaded", "child", "parent", "ordered"]

/** Nothing in this table refuses a second row for one job. */
export const effectsTable = "create table effects (seq bigserial, kind text, n bigint, key text, value float8)"

export const writeEffect = (kind, { n, key = null }, value = null) =>
  SqlClient.SqlClient.use(
    (sql) => sql`insert into effects (kind, n, key, value) values (${kind}, ${n}, ${key}, ${value})`
  )

/** A process may start in the middle of an outage. */
export const storeAt = (url, sizing) =>
  Layer.provideMerge(PgStore.layer(), PgClient.layer({ url: Redacted.make(url), ...sizing })).pipe(
    Layer.build,
    Effect.retry({ schedule: Schedule.spaced("200 millis"), while: (error) => error.retryable }),
    Layer.effectContext
  )
