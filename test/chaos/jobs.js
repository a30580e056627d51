// What a chaos run and the simulation put to work. Each payload has a number `n` that no other has.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Option, Redacted, Schedule, Schema } from "effect"
import { Rpc } from "effect/rpc"
import { SqlClient } from "effect/sql"
import { DurableDeferred, Workflow } from "effect/workflow"
import { Job, Limit } from "millrace"
import { Actor } from "millrace/cluster"
import { PgStore } from "millrace/postgres"
import { Workflows } from "millrace/workflow"

export const limits = { concurrency: 3, perSecond: 100, tenant: { concurrency: 2, perSecond: 5 } }

/** Short, so that a freeze or a stall of a few seconds costs a worker its jobs. */
export const timings = { visibilityTimeout: "2 seconds" }

export const failsOnce = (n) => n % 211 === 0
export const isDoomed = (n) => n % 4001 === 0

const payload = Schema.Struct({ n: Schema.Number, key: Schema.optionalKey(Schema.String) })
const retrying = { retries: 100, backoff: Schedule.spaced("100 millis") }
const job = (name, queue, options) => Job.make(name, { payload, queue, ...retrying, ...options })

const Tenant = Limit.make("tenant", {
  maxConcurrency: limits.tenant.concurrency,
  throughput: { maxPerSecond: limits.tenant.perSecond }
})
const byTenant = { limits: [{ limit: Tenant, by: ({ key }) => key }] }

export const jobs = {
  plain: job("plain", "bulk"),
  batched: job("batched", "bulk"),
  transactional: job("transactional", "writes"),
  manual: job("manual", "writes"),
  threaded: job("threaded", "writes"),
  child: job("child", "writes", { result: Schema.Number }),
  parent: job("parent", "writes"),
  tick: job("tick", "writes"),
  alarm: job("alarm", "writes"),
  leg: job("leg", "writes", { result: Schema.Number }),
  file: job("file", "files"),
  pull: job("pull", "tenants", byTenant),
  push: job("push", "tenants", byTenant),
  limited: job("limited", "rules", { maxConcurrency: limits.concurrency }),
  throttled: job("throttled", "rules", { throughput: { maxPerSecond: limits.perSecond } }),
  ordered: job("ordered", "rules", { perKey: { key: ({ key }) => key, ordered: true, onFailure: "continue" } }),
  deduped: job("deduped", "rules")
}

/** How many ticks each stored schedule of `alarm` has. */
export const ringsPerAlarm = 3

/** Its last step has the effect `n`, its first `n + 1`, and its child job `n + 2`. */
export const Trip = Workflow.make("trip", {
  payload: { n: Schema.Number },
  idempotencyKey: ({ n }) => String(n)
}).annotate(Workflows.Options, { queue: "writes", ...retrying })

export const Approved = DurableDeferred.make("approved", { success: Schema.Number })

/** Its state is the number of messages that it has handled. Each reply, and each effect's value, is the number before. */
export const Counter = Actor.make("counter", {
  state: Schema.Int,
  initial: 0,
  messages: [Rpc.make("Count", { payload, success: Schema.Int })],
  ...retrying
})

/** A message's key is its sender, a dash, and its actor. */
export const actorOf = (key) => key.split("-")[1]

/** The kinds that have no effect in the transaction that ends them, and only note that they ran. */
export const atLeastOnce = ["plain", "limited", "throttled", "pull", "push"]

/** Nothing in this table refuses a second row for one job. */
export const effectsTable = "create table effects (seq bigserial, kind text, n bigint, key text, value float8)"

/** An effect for a transaction that is to run no SQL: a job that nobody works. */
export const Written = Job.make("written", { payload: Schema.Json, queue: "written" })

export const enqueueEffect = (kind, { n, key = null }, value = null) => Written.enqueue({ kind, n, key, value })

const withSql = (write, otherwise) =>
  Effect.flatMap(Effect.serviceOption(SqlClient.SqlClient), Option.match({ onSome: write, onNone: otherwise }))

export const writeEffect = (kind, { n, key = null }, value = null) =>
  withSql(
    (sql) => sql`insert into effects (kind, n, key, value) values (${kind}, ${n}, ${key}, ${value})`,
    () => enqueueEffect(kind, { n, key }, value)
  )

export const writeEffects = (kind, payloads) =>
  withSql(
    (sql) => sql`insert into effects (kind, n) select ${kind}, unnest(${payloads.map(({ n }) => String(n))}::bigint[])`,
    () => Effect.forEach(payloads, (one) => enqueueEffect(kind, one))
  )

/** A process may start in the middle of an outage. */
export const storeAt = (url, sizing) =>
  Layer.provideMerge(PgStore.layer(), PgClient.layer({ url: Redacted.make(url), ...sizing })).pipe(
    Layer.build,
    Effect.retry({ schedule: Schedule.spaced("200 millis"), while: (error) => error.retryable }),
    Layer.effectContext
  )
