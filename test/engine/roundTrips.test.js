/** What spares round trips: signalled endings, narrow wake-ups, slots on loan, and a short look for a pooler. */
import { PgClient } from "@effect/sql-pg"
import { Context, Effect, Fiber, Layer } from "effect"
import { JobStore, WorkerConfig, WorkerPool } from "millrace"
import { describe, expect, it } from "vitest"
import { Lane } from "#internal/engine/pool/lane.js"
import { detectPooling } from "#internal/store/postgres/pooler.js"
import { connect, migratedDatabase, needs, startProxy } from "../support/index.js"
import { ended, eventually, makeGate, makeJob, onPostgres, runWith, work } from "./support.js"

const test = (name, body) =>
  it(name, async (context) => {
    const url = await migratedDatabase()
    await runWith(onPostgres(url), () => body(url), context)
  })

/** The subjects of the signals under a topic that reach this store from now on. */
const subjectsOf = Effect.fnUntraced(function* (topic) {
  const subjects = []
  const { signals } = yield* JobStore.JobStore
  yield* signals.subscribe(topic, ({ subject }) => subjects.push(subject))
  return subjects
})

describe.runIf(needs("postgres"))("await", () => {
  test("is told by another process of its job's end, and nothing is sent for other jobs", function* (url) {
    const job = makeJob()
    const [finish, started] = [makeGate(), []]
    const handler = (text) => (started.push(text), Effect.as(finish.opened, text))
    yield* work(WorkerConfig.make(job, handler))
    const [announced, sent] = [yield* subjectsOf("awaited"), yield* subjectsOf("ended")]
    const [{ id }] = yield* job.enqueueAll(["awaited", "ignored"])
    const { signals: own } = yield* JobStore.JobStore
    yield* eventually(() => started.length === 2 && own.listeners.hearing === 1)

    const other = yield* Layer.build(Layer.fresh(onPostgres(url)))
    const heard = yield* Effect.provideContext(subjectsOf("ended"), other)
    const waiter = yield* Effect.forkScoped(Effect.provideContext(job.await(id), other))
    const { listeners } = Context.get(other, JobStore.JobStore).signals
    yield* eventually(() => announced.includes(id) && listeners.hearing === 1)
    yield* finish.open
    expect(yield* Fiber.join(waiter)).toBe("awaited")
    yield* ended(job)
    yield* eventually(() => heard.includes(id))
    expect(sent.filter(Boolean)).toEqual([id])
  })

  test("is told although its announcement crossed with the job's end", function* () {
    const job = makeJob()
    const hasRun = makeGate()
    yield* work(WorkerConfig.make(job, Effect.succeed, { hooks: { onSuccess: () => hasRun.open } }))
    const sent = yield* subjectsOf("ended")
    const { id } = yield* job.enqueue("a")
    yield* hasRun.opened
    const { signals } = yield* JobStore.JobStore
    signals.send({ topic: "awaited", subject: `999,${id}` })
    yield* eventually(() => sent.includes(id))
    expect(sent.filter(Boolean)).toEqual([id])
  })

  test("announces more jobs than one notification can hold", function* (url) {
    const job = makeJob()
    const listener = yield* Effect.promise(() => connect(url))
    const announced = new Set()
    listener.on("notification", ({ payload }) => {
      for (const id of payload.split(":awaited:")[1]?.split(",") ?? []) announced.add(id)
    })
    yield* Effect.promise(() => listener.query("listen millrace; select setval('millrace.job_id', 1e15::bigint)"))
    const ids = (yield* job.enqueueAll(Array(600).fill("a"))).map(({ id }) => id)
    yield* Effect.forkScoped(Effect.forEach(ids, (id) => job.await(id), { concurrency: "unbounded" }))
    yield* eventually(() => announced.size === ids.length)
    expect(announced).toEqual(new Set(ids))
  })
})

describe.runIf(needs("postgres"))("a pool", () => {
  test("is woken by the cancel of a waiting job only if it has that job or a dependant", function* () {
    const [job, dependant] = [makeJob({ queue: "first" }), makeJob({ queue: "second" }, "dependant")]
    const [alone, needed] = yield* job.enqueueAll(["alone", "needed"])
    yield* dependant.enqueue("a", { after: [needed.id] })
    const woken = yield* subjectsOf("jobs")
    yield* job.cancel(alone.id)
    expect(woken.splice(0)).toEqual(["first"])
    yield* job.cancel(needed.id)
    expect(woken).toEqual(["first", "second"])
  })

  test("runs each hook once, and no more handlers and hooks at a time than it has slots", function* () {
    const job = makeJob()
    const payloads = Array.from({ length: 1000 }, (_, index) => String(index))
    const hooked = []
    let [running, most] = [0, 0]
    const inSlot = Effect.gen(function* () {
      most = Math.max(most, ++running)
      yield* Effect.yieldNow
      running--
    })
    const hooks = { onSuccess: ({ payload }) => Effect.map(inSlot, () => hooked.push(payload)) }
    yield* job.enqueueAll(payloads)
    const config = WorkerConfig.make(job, (text) => Effect.as(inSlot, text), { hooks })
    yield* work(config, { concurrency: 3 })
    yield* eventually(() => hooked.length >= payloads.length)
    expect([hooked.toSorted(), most <= 3]).toEqual([payloads.toSorted(), true])
  })

  test("that is shut down amid quick jobs runs the hook of each that completed", function* () {
    const job = makeJob()
    const [underWay, hooked] = [makeGate(), []]
    const hooks = { onSuccess: ({ attempt }) => (hooked.push(attempt.id) === 300 ? underWay.open : Effect.void) }
    yield* job.enqueueAll(Array(2000).fill("a"))
    const pools = yield* work(WorkerConfig.make(job, Effect.succeed, { hooks }), { gracefulShutdownTimeout: 60_000 })
    yield* underWay.opened
    yield* WorkerPool.shutdown(pools)
    const sql = yield* PgClient.PgClient
    const completed = yield* sql`select id::text from millrace.history`
    expect(hooked.toSorted()).toEqual(completed.map(({ id }) => id).toSorted())
  })

  test("writes every outcome of a backlog that mixes completions with retries", function* () {
    const job = makeJob()
    const payloads = Array.from({ length: 6000 }, (_, index) => (index % 1500 === 700 ? "retry" : "a"))
    const handler = (text, { number }) => (text === "retry" && number === 1 ? Effect.fail("No") : Effect.succeed(text))
    let calls = 0
    yield* job.enqueueAll(payloads)
    yield* work(WorkerConfig.make(job, (...given) => (calls++, handler(...given))))
    yield* eventually(() => calls >= payloads.length)
    expect(yield* ended(job)).toEqual(payloads.map((text) => (text === "retry" ? "completed/2" : "completed/1")))
  })

  it("finds that its connection is direct with one statement", async () => {
    const proxy = await startProxy(await migratedDatabase())
    await runWith(onPostgres(proxy.url), function* () {
      const sql = yield* PgClient.PgClient
      const before = proxy.statements
      expect(yield* detectPooling(sql, sql)).toEqual({ sharesSessions: false, losesStatements: false })
      expect(proxy.statements - before).toBe(1)
    })
  })
})

it.for([
  [{ maxPerSecond: 10 }, 0],
  [{ maxPerSecond: 1_000 }, 50],
  [{ maxPerSecond: 1_000_000, maxPerMinute: 100 }, 5],
  [{ maxPerSecond: 1_000_000 }, 100],
  [{ maxPerSecond: 1_000_000, keyMaxPerSecond: 1_000_000 }, 0],
  [{}, 0]
])("under the throughput limits %j, a lane that has just finished 400 jobs claims %i ahead", ([limits, ahead]) => {
  const lane = new Lane({ batchSize: 1, definition: { limits } }, undefined, () => Effect.void)
  lane.noteClaimed({ jobs: [{}], throttled: true })
  for (let job = 0; job < 400; job++) lane.noteFinished(1, 1)
  expect(lane.toClaimAhead(1)).toBe(ahead)
})
