// What the engine does at its default settings when a job dies, or its definition changes.
import { Effect, Layer, Schedule, Schema } from "effect"
import { TestClock } from "effect/testing"
import { Admin, Job, JobStore, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { TestJobs } from "millrace/testing"
import { describe, expect, it } from "vitest"
import { sql } from "../store/backends.js"
import { migratedDatabase, needs } from "../support/index.js"
import { eventually, memoryTest, onPostgres, runWith } from "./support.js"

const admin = (use) => Effect.provide(Admin.Admin.use(use), Admin.layer)
const pool = (configs, queue = "default") => [WorkerPool.named(queue, configs)]
const states = (job) => Effect.map(TestJobs.list(job), (jobs) => jobs.map(({ state }) => state))

describe("after a dead job", () => {
  const events = Effect.fnUntraced(function* (options) {
    const job = Job.make("event", {
      payload: Schema.String,
      retries: 0,
      perKey: { key: () => "17", ordered: true, ...options }
    })
    const [seen, failing] = [[], new Set(["paid"])]
    const handler = (event) =>
      Effect.suspend(() => (failing.delete(event) ? Effect.fail("No") : Effect.succeed(seen.push(event))))
    const drain = TestJobs.drain(pool([WorkerConfig.make(job, handler)]))
    const ids = (yield* job.enqueueAll(["placed", "paid", "shipped"])).map(({ id }) => id)
    yield* drain
    return { seen, ids, drain }
  })

  memoryTest("an ordered key waits, Admin says so, and a retry keeps the order", function* () {
    const { seen, ids, drain } = yield* events()
    expect(seen).toEqual(["placed"])
    expect((yield* admin(({ why }) => why(ids[2]))).reasons[0]).toMatchObject({ kind: "dead-job", jobs: [ids[1]] })
    expect((yield* admin(({ why }) => why(ids[1]))).reasons[1]).toMatchObject({ kind: "holding", jobs: [ids[2]] })
    expect((yield* admin(({ status }) => status)).queues).toMatchObject([{ heldByDead: 1 }])
    yield* Effect.andThen(
      admin(({ retry }) => retry(ids[1])),
      drain
    )
    expect(seen).toEqual(["placed", "paid", "shipped"])
  })

  memoryTest("a key that was told to continue does", function* () {
    expect((yield* events({ onFailure: "continue" })).seen).toEqual(["placed", "shipped"])
  })

  for (const [what, options, state] of [
    ["waits", {}, "waiting"],
    ["runs if it was told to continue", { onFailure: "continue" }, "completed"]
  ]) {
    memoryTest(`a job that is after it ${what}`, function* () {
      const [backup, cleanup] = [Job.make("backup", { retries: 0 }), Job.make("cleanup")]
      yield* cleanup.enqueue(undefined, { after: [(yield* backup.enqueue()).id], ...options })
      yield* TestJobs.drain(
        pool([WorkerConfig.make(backup, () => Effect.fail("No")), WorkerConfig.make(cleanup, () => Effect.void)])
      )
      expect(yield* states(cleanup)).toEqual([state])
    })
  }

  memoryTest("onFailure is refused where it would do nothing", function* () {
    expect(() => Job.make("a", { perKey: { key: String, onFailure: "hold" } })).toThrow("needs perKey.ordered")
    const refusal = yield* Effect.flip(Job.make("a").enqueue(undefined, { onFailure: "continue" }))
    expect(refusal.message).toContain("onFailure goes with after")
  })
})

describe("a schedule that is changed", () => {
  const ticking = (cron, queue = "default", outcome = Effect.void) => {
    const job = Job.make("tick", { payload: Schema.Int, queue, backoff: Schedule.spaced("150 seconds") })
    const payload = (tick) => tick.epochMilliseconds / 60_000
    const drain = (advance) =>
      TestJobs.drain(
        pool([WorkerConfig.make(job, () => outcome), Recurring.cron(job, { cron, payload, catchUp: "all" })], queue),
        { advance }
      )
    return { job, drain, minutes: Effect.map(TestJobs.list(job), (jobs) => jobs.map((tick) => tick.payload)) }
  }

  memoryTest("makes up for the ticks that both versions have, and no other", function* () {
    yield* ticking("*/2 * * * *").drain("150 seconds")
    yield* TestClock.adjust("10 minutes")
    const { drain, minutes } = ticking("*/3 * * * *")
    yield* drain("3 minutes")
    expect(yield* minutes).toEqual([2, 6, 12, 15])
  })

  memoryTest("takes a tick that is in backoff to its new queue, and logs the ticks that it skips", function* (logs) {
    yield* ticking("* * * * *", "old", Effect.fail("No")).drain("90 seconds")
    const { job, drain, minutes } = ticking("* * * * *", "new")
    yield* drain("200 seconds")
    expect([yield* minutes, yield* states(job)]).toEqual([
      [1, 4],
      ["completed", "completed"]
    ])
    expect(logs.filter(({ text }) => text.includes("earlier tick has not ended"))).toHaveLength(2)
  })
})

memoryTest("a starting worker says when its jobs sit in a queue that nobody serves", function* (logs) {
  yield* Job.make("mail", { queue: "old" }).enqueue()
  yield* TestJobs.drain(pool([WorkerConfig.make(Job.make("mail"), () => Effect.void)]))
  expect(logs).toMatchObject([{ level: "Warn", text: expect.stringContaining('"old" has 1 job named "mail"') }])
})

memoryTest("an idempotency key lasts through retries, but not through a replacement", function* () {
  const job = Job.make("charge", { payload: Schema.Int })
  const keys = []
  const handler = (_, { idempotencyKey }) => Effect.suspend(() => Effect.fail(keys.push(idempotencyKey)))
  const dedupe = { key: "order", onConflict: "replace" }
  yield* job.enqueue(1, { dedupe })
  yield* TestJobs.drain(pool([WorkerConfig.make(job, handler)]), { advance: "1 second" })
  yield* job.enqueue(2, { dedupe })
  yield* TestJobs.drain(pool([WorkerConfig.make(job, handler)]))
  expect(keys.map((key) => keys.indexOf(key))).toEqual([0, 0, 2])
})

describe.runIf(needs("postgres"))("on PostgreSQL", () => {
  it("an id that is given again, as after a failover, has another idempotency key", async () => {
    await runWith(onPostgres(await migratedDatabase()), function* () {
      const job = Job.make("charge", { result: Schema.Array(Schema.String) })
      const config = WorkerConfig.make(job, (_, { id, idempotencyKey }) => Effect.succeed([id, idempotencyKey]))
      yield* Layer.build(WorkerPool.layer(pool([config])))
      const once = Effect.flatMap(job.enqueue(), ({ id }) => job.await(id))
      const first = yield* once
      yield* Effect.all([sql("delete from millrace.history"), sql("alter sequence millrace.job_id restart")])
      const second = yield* once
      expect([second[0] === first[0], second[1] === first[1]]).toEqual([true, false])
    })
  })

  const cancelledUnseen = async (config, lastLine) => {
    return runWith(onPostgres(await migratedDatabase()), function* (logs) {
      const job = Job.make("slow")
      // In SQL, and with renewals that report nothing, so that the handler is not interrupted before it ends.
      const store = yield* JobStore.JobStore
      const unaware = { ...store, worker: { ...store.worker, renew: () => Effect.succeed([]) } }
      const cancel = (id) => sql("select was from millrace.cancel($1, null, true)", [id])
      const other = yield* Effect.context()
      yield* Layer.build(
        WorkerPool.layer(pool([config(job, (id) => Effect.promise(() => Effect.runPromiseWith(other)(cancel(id))))]))
      ).pipe(Effect.provideService(JobStore.JobStore, unaware))
      expect(yield* Effect.flip(job.await((yield* job.enqueue()).id))).toMatchObject({ state: "cancelled" })
      if (lastLine) yield* eventually(() => logs.some(({ text }) => text.includes(lastLine)))
      return logs.map(({ text }) => text)
    })
  }

  it("a transactional job that returns after its cancel logs no retry", async () => {
    const config = (job, cancel) => WorkerConfig.transactional(job, (_, { id }) => Effect.asVoid(cancel(id)))
    expect(await cancelledUnseen(config)).toEqual([])
  })

  it("a job that was cancelled before the ack in its own transaction logs no retry", async () => {
    const config = (job, cancel) =>
      WorkerConfig.manual(job, ({ attempt, ack }) =>
        JobStore.withTransaction(Effect.andThen(cancel(attempt.id), ack()))
      )
    expect(await cancelledUnseen(config)).toEqual([])
  })

  it("a job that fails before it learns of its cancel says that no retry comes", async () => {
    const config = (job, cancel) =>
      WorkerConfig.transactional(job, (_, { id }) => Effect.andThen(cancel(id), Effect.fail("No")))
    const lastLine = "cancelled, so it is neither retried"
    expect((await cancelledUnseen(config, lastLine)).at(-1)).toContain(lastLine)
  })
})
