import { readFile } from "node:fs/promises"
import { PgClient } from "@effect/sql-pg"
import { Clock, Context, DateTime, Effect, Fiber, Layer, Redacted, Schedule, Schema } from "effect"
import { SqlClient } from "effect/sql"
import { TestClock } from "effect/testing"
import { Job, Nack, WorkerConfig, WorkerPool } from "millrace"
import { TestJobs } from "millrace/testing"
import { describe, expect, it } from "vitest"
import { makeJob, memoryTest, runWith } from "./engine/support.js"
import { migratedDatabase, needs } from "./support/index.js"

const poolsOf = (...configs) => [WorkerPool.named("default", configs)]
const states = (job) => Effect.map(TestJobs.list(job), (jobs) => jobs.map(({ state }) => state))

describe("TestJobs.drain", () => {
  it.runIf(needs("postgres")).for([{}, { minConnections: 2 }])(
    "waits for a PgClient %j to connect",
    async (options) => {
      const client = PgClient.layer({ url: Redacted.make(await migratedDatabase()), ...options })
      await runWith(Layer.provideMerge(Layer.merge(TestJobs.layer, client), TestClock.layer()), function* () {
        const sql = yield* SqlClient.SqlClient
        const job = makeJob()
        yield* job.enqueueAll(["a", "b", "c"])
        yield* TestJobs.drain(poolsOf(WorkerConfig.transactional(job, () => Effect.as(sql`select 1`, ""))))
        expect(yield* states(job)).toEqual(["completed", "completed", "completed"])
      })
    }
  )
  memoryTest("waits for a fiber from outside the pools that a handler joins", function* () {
    const job = makeJob()
    let resolve
    const promise = new Promise((settle) => (resolve = settle))
    const outside = yield* Effect.forkScoped(Effect.promise(() => promise))
    const handler = () => (setTimeout(resolve, 100, ""), Fiber.join(outside))
    yield* job.enqueue("a")
    yield* TestJobs.drain(poolsOf(WorkerConfig.make(job, handler)))
    expect(yield* states(job)).toEqual(["completed"])
  })
  it("refuses a store that was built beside the test clock, and so keeps real time", async () => {
    const drain = TestJobs.drain(poolsOf(), { advance: "1 hour" })
    await expect(Effect.runPromise(Effect.provide(drain, [TestJobs.layer, TestClock.layer()]))).rejects.toThrow(
      "does not follow this TestClock"
    )
  })
  for (const [what, wait] of [
    ["waits for nothing", Effect.void],
    ["awaits promises", Effect.promise(async () => await Promise.resolve())],
    ["awaits real I/O", Effect.promise(() => readFile(new URL(import.meta.url)))],
    ["awaits a real timer", Effect.promise(() => new Promise((resolve) => setTimeout(resolve, 5)))],
    ["awaits promises in fibers", Effect.forEach([1, 2], () => Effect.promise(async () => {}), { concurrency: 2 })]
  ]) {
    memoryTest(`runs hours of retries, each at its exact time, for a handler that ${what}`, function* () {
      const job = Job.make("flaky", { retries: 14 })
      const seconds = []
      const handler = Effect.fnUntraced(function* () {
        yield* wait
        seconds.push((yield* Clock.currentTimeMillis) / 1000)
        return yield* Effect.fail("Down")
      })
      yield* job.enqueue()
      yield* TestJobs.drain(poolsOf(WorkerConfig.make(job, handler)), { advance: "4 hours" })
      expect(seconds).toEqual([0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 1023, 2047, 4095, 7695, 11_295])
      expect(yield* TestJobs.list(job)).toMatchObject([{ state: "dead", attempts: 15 }])
      expect(yield* Clock.currentTimeMillis).toBe(4 * 3_600_000)
    })
  }

  memoryTest("runs what is due up to the very end of the advance, and no more", function* () {
    const job = makeJob()
    const pools = poolsOf(WorkerConfig.make(job, Effect.succeed))
    yield* job.enqueueAll(["0", "7000", "7001"], (delay) => ({ delay: Number(delay) }))
    yield* TestJobs.drain(pools)
    expect(yield* states(job)).toEqual(["completed", "waiting", "waiting"])
    yield* TestJobs.drain(pools, { advance: "7 seconds" })
    expect(yield* states(job)).toEqual(["completed", "completed", "waiting"])
  })

  memoryTest("follows jobs that enqueue and await others, across pools", function* () {
    const [parent, child] = [makeJob(), makeJob({ queue: "children" }, "child")]
    const handler = (text) => Effect.flatMap(child.enqueue(text, { delay: "1 day" }), ({ id }) => child.await(id))
    const pools = [
      ...poolsOf(WorkerConfig.make(parent, handler, { visibilityTimeout: "1 day" })),
      WorkerPool.named("children", [WorkerConfig.make(child, (text) => Effect.promise(async () => `${text}!`))])
    ]
    const { id } = yield* parent.enqueue("a")
    yield* TestJobs.drain(pools, { advance: "1 day" })
    expect(yield* parent.await(id)).toBe("a!")
  })

  memoryTest("waits for a provided layer that is built from a promise", function* () {
    const job = makeJob()
    const Client = Context.Service("Client")
    const connect = Effect.promise(() => new Promise((resolve) => setTimeout(resolve, 20, "connected")))
    const config = WorkerConfig.provide(Layer.effect(Client, connect))(WorkerConfig.make(job, () => Client))
    yield* job.enqueue("a")
    yield* TestJobs.drain(poolsOf(config))
    expect(yield* states(job)).toEqual(["completed"])
  })

  memoryTest("leaves a handler that is still asleep ready again, with no retry used", function* () {
    const job = makeJob()
    const pools = poolsOf(WorkerConfig.make(job, () => Effect.as(Effect.sleep("1 minute"), "")))
    yield* job.enqueue("a")
    yield* TestJobs.drain(pools, { advance: "59 seconds" })
    expect(yield* TestJobs.list(job)).toMatchObject([{ state: "waiting", attempts: 0 }])
    yield* TestJobs.drain(pools, { advance: "1 minute" })
    expect(yield* states(job)).toEqual(["completed"])
  })

  memoryTest("moves on past a promise that never settles, so a time limit can be tested", function* () {
    const job = makeJob({ retries: 0 })
    const config = WorkerConfig.make(job, () => Effect.promise(() => new Promise(() => {})), { maxJobDuration: 5_000 })
    yield* job.enqueue("a")
    yield* TestJobs.drain(poolsOf(config), { advance: "5 seconds", patience: 20 })
    expect(yield* states(job)).toEqual(["dead"])
  })

  memoryTest("gives a nack its default second, and a Schedule its own delays", function* () {
    const job = makeJob({ backoff: Schedule.exponential("1 minute", 3) })
    const seconds = []
    const handler = Effect.fnUntraced(function* () {
      return yield* seconds.push((yield* Clock.currentTimeMillis) / 1000) === 2 ? new Nack() : Effect.fail("No")
    })
    yield* job.enqueue("a")
    yield* TestJobs.drain(poolsOf(WorkerConfig.make(job, handler)), { advance: "15 minutes" })
    expect(seconds).toEqual([0, 60, 61, 241, 781])
  })

  memoryTest("fails as the pools would", function* () {
    const config = WorkerConfig.make(makeJob(), Effect.succeed)
    expect((yield* Effect.flip(TestJobs.drain(poolsOf(config, config)))).message).toContain("two handlers")
    const failing = WorkerConfig.provide(Layer.effectDiscard(Effect.fail("No")))(config)
    expect(yield* Effect.flip(TestJobs.drain(poolsOf(failing), { advance: "1 hour" }))).toBe("No")
  })

  it("works on the real clock, and says that it cannot advance that", async () => {
    const job = makeJob()
    const pools = poolsOf(WorkerConfig.make(job, Effect.succeed))
    const body = function* () {
      yield* job.enqueue("a")
      yield* TestJobs.drain(pools)
      expect(yield* states(job)).toEqual(["completed"])
      yield* TestJobs.drain(pools, { advance: "1 second" })
    }
    await expect(runWith(TestJobs.layer, body)).rejects.toThrow("can advance only a TestClock")
  })
})

describe("TestJobs.list", () => {
  memoryTest("gives the jobs of one name, oldest first, with their payloads decoded", function* () {
    const Remind = Job.make("remind", { payload: Schema.Date })
    const [first, second] = yield* Remind.enqueueAll([new Date(2), new Date(1)])
    yield* makeJob().enqueue("other")
    yield* Remind.cancel(second.id)
    const untried = { attempts: 0, errors: [], tags: [] }
    expect(yield* TestJobs.list(Remind)).toEqual([
      { id: first.id, payload: new Date(2), state: "waiting", runAt: DateTime.makeUnsafe(0), ...untried },
      { id: second.id, payload: new Date(1), state: "cancelled", ...untried }
    ])
  })

  memoryTest("gives a job's due time, errors, tags and decoded result", function* () {
    const Dated = Job.make("dated", { result: Schema.Date, tags: ["b"], backoff: Schedule.spaced("1 minute") })
    const handler = (_, { number }) => (number === 1 ? Effect.fail("not yet") : Effect.succeed(new Date(7)))
    const pools = [WorkerPool.named("default", [WorkerConfig.make(Dated, handler)])]
    yield* Dated.enqueue(undefined, { tags: ["a"] })
    yield* TestJobs.drain(pools)
    const always = { tags: ["a", "b"], errors: [{ attempt: 1, message: "not yet" }] }
    expect(yield* TestJobs.list(Dated)).toMatchObject([
      { ...always, runAt: DateTime.makeUnsafe(60_000), result: undefined }
    ])
    yield* TestJobs.drain(pools, { advance: "1 minute" })
    expect(yield* TestJobs.list(Dated)).toMatchObject([{ ...always, runAt: undefined, result: new Date(7) }])
  })
})
