// Work in the background of a PostgreSQL store stays small, and holds up nothing else.
import { randomBytes } from "node:crypto"
import { Effect, Layer } from "effect"
import { Job, WorkerConfig, WorkerPool } from "millrace"
import { describe, expect, it } from "vitest"
import { connect, freshDatabase, needs, query } from "../support/index.js"
import { pgStore, sql } from "./backends.js"
import * as op from "./operations.js"

const run = (layer, body) => Effect.runPromise(Effect.provide(Effect.scoped(Effect.gen(body)), layer))
const one = (text) => Effect.map(sql(text), ([[value]]) => value)
const count = (rows) => one(`select count(*)::int from millrace.${rows}`)
const noise = (length) => randomBytes(length / 2).toString("hex")
const parents = { names: { parent: {} }, slots: 5_000 }

describe.runIf(needs("postgres"))("a large outcome", () => {
  it.for(["before", "after"])("is stored once for 2,000 jobs enqueued %s it ends", async (when) => {
    await run(pgStore(await freshDatabase()), function* () {
      const [child, result] = [yield* op.running("child"), noise(900_000)]
      const enqueue = op.enqueueAll(op.many(2_000, { name: "parent", after: [child.id], mustComplete: true }))
      if (when === "before") yield* enqueue
      yield* op.settle(child, op.completed(result))
      if (when === "after") yield* enqueue
      yield* op.followUp
      const bytes = "pg_total_relation_size('millrace.dependency') + pg_total_relation_size('millrace.outcome')"
      expect(yield* one(`select (${bytes})::float8`)).toBeLessThan(5_000_000)

      const jobs = yield* op.claim(parents)
      expect(jobs).toHaveLength(2_000)
      yield* op.settleAll(jobs.slice(1))
      yield* Effect.andThen(op.followUp, op.maintain)
      expect(yield* op.outcomes(jobs[0].id)).toMatchObject([{ payload: '"child"', result: `"${result}"` }])
      yield* op.settle(jobs[0])
      yield* op.maintain
      expect([yield* count("outcome"), yield* count("dependency")]).toEqual([0, 0])
    })
  })

  it("ends a page of outcomes early", async () => {
    await run(pgStore(await freshDatabase()), function* () {
      const children = yield* op.enqueueAll(op.many(20))
      const { id } = yield* op.enqueue("parent", { name: "parent", after: children.map((child) => child.id) })
      yield* op.settleAll(yield* op.claim(), op.completed("x".repeat(1_000_000)))
      yield* op.followUp
      const page = yield* op.outcomes(id)
      expect([page.length, (yield* op.outcomes(id, "a", page.at(-1).id)).length]).toEqual([16, 4])
    })
  })
})

describe.runIf(needs("postgres"))("a producer's open transaction", () => {
  const enqueueKeys = `select count(millrace.enqueue('a', queue => 'q', dedupe_key => n::text, on_conflict => 'ignore'))
                       from generate_series(1, 2500) as n`

  it("that holds many dedupe keys delays no dependant, and leaves workers nothing to poll for", async () => {
    const url = await freshDatabase()
    await run(pgStore(url), function* () {
      yield* sql(enqueueKeys)
      const jobs = yield* op.claim({ slots: 2_500 })
      const child = yield* op.running("child")
      yield* op.enqueue("parent", { name: "parent", after: [child.id] })
      const producer = yield* Effect.promise(() => connect(url))
      yield* Effect.promise(() => producer.query(`begin; ${enqueueKeys}`))
      yield* op.settleAll([...jobs, child])
      expect((yield* op.followUp).dueIn).toBeUndefined()
      expect(yield* op.claimLabels(parents)).toEqual(["parent"])

      yield* Effect.promise(() => producer.query("rollback"))
      yield* op.store(({ worker }) => Effect.repeat(worker.prune, { while: (dueIn) => dueIn === 0 }))
      expect(yield* count("dedupe")).toBe(0)
    })
  })

  it("that has locked the dependant of many jobs delays no other", async () => {
    const url = await freshDatabase()
    await run(pgStore(url), function* () {
      const children = yield* op.enqueueAll(op.many(2_501))
      const locked = yield* op.enqueue("locked", { name: "parent", after: children.slice(0, -1).map(({ id }) => id) })
      yield* op.enqueue("free", { name: "parent", after: [children.at(-1).id] })
      const producer = yield* Effect.promise(() => connect(url))
      yield* Effect.promise(() =>
        producer.query(`begin; select from millrace.waiting where id = ${locked.id} for update`)
      )
      yield* op.settleAll(yield* op.claim({ slots: 3_000 }))
      const next = Effect.repeat(op.claimLabels(parents), { until: (labels) => labels.length > 0 })
      expect(yield* next).toEqual(["free"])
      yield* Effect.promise(() => producer.query("rollback"))
      expect(yield* next).toEqual(["locked"])
    })
  })
})

describe.runIf(needs("postgres"))("pruning", () => {
  const age = (days) => sql(`update millrace.history set finished_at = now() - interval '${days} days'`)

  it("goes by the retention that another process was given, until one is given another", async () => {
    const url = await freshDatabase()
    await run(pgStore(url), function* () {
      yield* op.settle(yield* op.running("x"))
      yield* Effect.scoped(Layer.build(Layer.fresh(pgStore(url, { retention: "90 days" }))))
      yield* Effect.andThen(age(89), op.maintain)
      expect(yield* count("history")).toBe(1)
      yield* Effect.scoped(Layer.build(Layer.fresh(pgStore(url, { retention: "30 days" }))))
      yield* op.maintain
      expect(yield* count("history")).toBe(0)
    })
  })

  it("that is stuck keeps no job from being recovered and run", async () => {
    const url = await freshDatabase()
    await run(pgStore(url), function* () {
      const { id } = yield* op.running(null, {}, { names: { a: { lease: 300 } } })
      const locker = yield* Effect.promise(() => connect(url))
      yield* Effect.promise(() => locker.query("begin; lock millrace.cache"))
      const job = Job.make("a", { queue: "q" })
      const config = WorkerConfig.make(job, () => Effect.void, { visibilityTimeout: "2 seconds" })
      yield* Layer.build(WorkerPool.layer([WorkerPool.named("q", [config])]))
      yield* job.await(id)
      const waiting = "select from pg_stat_activity where datname = current_database() and wait_event = 'relation'"
      expect(yield* Effect.promise(() => query(url, waiting))).toHaveLength(1)
    })
  })
})
