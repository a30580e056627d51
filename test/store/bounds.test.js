// Work in the background of a PostgreSQL store stays small, and holds up nothing else.
import { randomBytes } from "node:crypto"
import { Effect, Layer } from "effect"
import { Job, WorkerConfig, WorkerPool } from "millrace"
import { describe, expect, it } from "vitest"
import { connect, migratedDatabase, needs, query, until } from "../support/index.js"
import { pgStore, sql } from "./backends.js"
import * as op from "./operations.js"

const run = (layer, body) => Effect.runPromise(Effect.provide(Effect.scoped(Effect.gen(body)), layer))
const one = (text) => Effect.map(sql(text), ([[value]]) => value)
const count = (rows) => one(`select count(*)::int from millrace.${rows}`)
const noise = (length) => randomBytes(length / 2).toString("hex")
const parents = { names: { parent: {} }, slots: 5_000 }

describe.runIf(needs("postgres"))("a journal", () => {
  /** Gives each job `entries` entries, named by their numbers. */
  const write = (entries, value) =>
    sql(`insert into millrace.journal (job_id, at, name, value)
         select id, now(), n, ${value} from millrace.jobs, generate_series(1, ${entries}) as n`)
  const megabyte = "to_json(repeat('x', 1048576))"

  it("is read no further than its limits, and a statement that many runs share stops at a bound of bytes", async () => {
    await run(pgStore(await migratedDatabase()), function* () {
      const { id } = yield* op.enqueue("long")
      yield* write(10_500, "'1'")
      expect((yield* op.read(id)).entries).toHaveLength(10_001)
      yield* Effect.andThen(sql("truncate millrace.journal"), write(40, megabyte))
      expect((yield* op.read(id)).entries).toHaveLength(32)
      expect(yield* count(`read_journals(array[${id}, ${id}]) where o_name is null`)).toBe(1)
      const names = "array(select generate_series(1, 40)::text)"
      expect(yield* count(`look_in_journals(array_fill(${id}, '{40}'), ${names})`)).toBe(16)
    })
  })

  it("has its notes dealt with a thousand at a time, past those of a job that is locked", async () => {
    const url = await migratedDatabase()
    await run(pgStore(url), function* () {
      const [locked] = yield* op.enqueueAll(op.many(1_501))
      yield* op.settleAll(yield* op.claim({ slots: 2_000 }), op.suspended(["1"]))
      yield* sql("select count(millrace.put_entry(id, '1', '1'))::int from millrace.waiting")
      const outsider = yield* Effect.promise(() => connect(url))
      yield* Effect.promise(() =>
        outsider.query(`begin; select from millrace.waiting where id = ${locked.id} for update`)
      )
      expect([(yield* op.settleAndClaim([])).dueIn, yield* count("wake")]).toEqual([0, 501])
      yield* op.settleAndClaim([])
      expect(yield* count("waiting where stage = 'ready'")).toBe(1_500)
      yield* Effect.promise(() => outsider.query("rollback"))
      expect(yield* op.claim({ slots: 2_000 })).toHaveLength(1_501)
    })
  })

  it("is swept away with its key if its job is deleted by hand, and the key can be used at once", async () => {
    await run(pgStore(await migratedDatabase()), function* () {
      const ids = [yield* op.start("x", "reused"), yield* op.start("x", "left")]
      yield* Effect.andThen(write(3, "'1'"), sql("delete from millrace.waiting"))
      const id = yield* op.start("x", "reused")
      expect([ids.includes(id), yield* op.entries(id)]).toEqual([false, {}])
      yield* op.maintain
      expect([yield* count("journal"), yield* count("run")]).toEqual([0, 1])
    })
  })
})

describe.runIf(needs("postgres"))("a long history of runs", () => {
  it("counts and lists the failed ones apart once it is cut into segments, and as they are deleted", async () => {
    await run(pgStore(await migratedDatabase()), function* () {
      yield* sql(`insert into millrace.history (id, enqueued_at, finished_at, queue, name, cancelled, failed)
                  select n, now(), now() - interval '1 day' + n * interval '1 second', 'q', 'a', n % 10 = 0,
                         nullif(n % 4000 = 0, false) from generate_series(1, 21000) as n`)
      yield* op.maintain
      expect(yield* count("segment")).toBe(4)
      const { admin } = yield* op.store(Effect.succeed)
      const newest = (state) =>
        Effect.map(admin.list(state, {}, undefined, 200), (page) => page.map(({ job }) => +job.id))
      expect(yield* admin.counts).toMatchObject([{ completed: 18_900, cancelled: 2_095, failed: 5 }])
      expect(yield* newest("failed")).toEqual([20_000, 16_000, 12_000, 8_000, 4_000])
      expect(yield* newest("cancelled")).not.toContain(20_000)
      yield* sql("delete from millrace.history where id <= 4000")
      expect(yield* admin.counts).toMatchObject([{ completed: 15_300, cancelled: 1_696, failed: 4 }])
    })
  })
})

describe.runIf(needs("postgres"))("a large outcome", () => {
  it.for(["before", "after"])("is stored once for 2,000 jobs enqueued %s it ends", async (when) => {
    await run(pgStore(await migratedDatabase()), function* () {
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
    await run(pgStore(await migratedDatabase()), function* () {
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
    const url = await migratedDatabase()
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
    const url = await migratedDatabase()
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
    const url = await migratedDatabase()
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
    const url = await migratedDatabase()
    await run(pgStore(url), function* () {
      const { id } = yield* op.running(null)
      const locker = yield* Effect.promise(() => connect(url))
      yield* Effect.promise(() => locker.query("begin; lock millrace.cache"))
      const job = Job.make("a", { queue: "q" })
      const config = WorkerConfig.make(job, () => Effect.void, { visibilityTimeout: "2 seconds" })
      yield* Layer.build(WorkerPool.layer([WorkerPool.named("q", [config])]))
      const waiting = "select from pg_stat_activity where datname = current_database() and wait_event = 'relation'"
      yield* Effect.promise(() => until(async () => (await query(url, waiting)).length))
      yield* sql("update millrace.running set lease_until = now()")
      yield* job.await(id)
      expect(yield* Effect.promise(() => query(url, waiting))).toHaveLength(1)
    })
  })
})
