/** A network that stalls or drops, a server that goes away, and a pool that is too small. */
import { Context, Effect, Layer, Schedule } from "effect"
import { SqlClient } from "effect/sql"
import { WorkerConfig, WorkerPool } from "millrace"
import { describe, expect, it } from "vitest"
import { modes } from "../engine/modes.js"
import * as engine from "../engine/support.js"
import { migratedDatabase, needs, query, startPgBouncer, startProxy } from "../support/index.js"

const { ended, eventually, failureOf, makeGate, makeJob, onPostgres, recordingHooks, runWith, stored, work } = engine

/** Runs `body` on a new database. `through(effect)` gives an effect a store of its own, behind `proxy`. */
async function withProxy(body, options) {
  const url = await migratedDatabase()
  const proxy = await startProxy(url)
  await runWith(onPostgres(url, options), function* (logs) {
    const proxied = yield* Layer.build(Layer.fresh(onPostgres(proxy.url, options)))
    yield* body({ url, proxy, logs, through: Effect.provideContext(proxied) })
  })
}

const health = (expected) =>
  eventually(Effect.map(WorkerPool.health, ({ live, ready }) => live === expected.live && ready === expected.ready))

describe.runIf(needs("postgres")).concurrent("over a faulty network", () => {
  it("a healthy handler of any mode outlasts three leases beside a second worker, and runs once", () =>
    withProxy(function* ({ through }) {
      const runs = []
      const handler = (mode) => (runs.push(mode), Effect.as(Effect.sleep(9_000), ""))
      const configs = Object.entries(modes).map(([mode, toConfig]) =>
        toConfig(makeJob({}, mode), handler, { visibilityTimeout: 3_000 })
      )
      yield* Effect.all([work(configs), through(work(configs))])
      for (const { job } of configs) yield* job.enqueue(job.name)
      for (const { job } of configs) expect(yield* ended(job)).toEqual(["completed/1"])
      expect(runs.toSorted()).toEqual(Object.keys(modes).toSorted())
    }))

  it.each(["make", "transactional"])("a %s handler that is cut off stops before another can start", (mode) =>
    withProxy(function* ({ proxy, through, logs }) {
      const job = makeJob({ retries: 0 })
      const events = []
      const note = (event) => Effect.sync(() => String(events.push(event)))
      const cutOff = () => Effect.ensuring(Effect.andThen(note("first starts"), Effect.never), note("first stops"))
      yield* job.enqueue("a")
      yield* through(work(modes[mode](job, cutOff, { visibilityTimeout: 2_000 })))
      yield* eventually(() => events.length === 1)
      proxy.stall()
      yield* work(modes[mode](job, () => note("second starts"), { visibilityTimeout: 2_000 }))
      expect(yield* ended(job)).toEqual(["completed/1"])
      expect(events).toEqual(["first starts", "first stops", "second starts"])
      expect(logs.map(({ text }) => text)).toContain("Stopping 1 job(s) whose lease could not be renewed in time")
      proxy.resume()
    })
  )

  it("a worker that starts over a link with a round trip of 400 ms takes jobs", () =>
    withProxy(function* ({ proxy, through }) {
      const job = makeJob()
      const { id } = yield* job.enqueue("a")
      proxy.delay(200)
      yield* through(work(WorkerConfig.make(job, Effect.succeed)))
      expect(yield* job.await(id)).toBe("a")
      proxy.delay(0)
    }))

  it("a claim whose answer comes after its lease has ended starts nothing", () =>
    withProxy(function* ({ url, proxy, through, logs }) {
      const job = makeJob()
      const started = []
      const handler = (who) => () => Effect.sync(() => String(started.push(who)))
      const options = { visibilityTimeout: 1_000 }
      const first = makeJob({}, "first")
      const configs = [WorkerConfig.make(job, handler("late"), options), WorkerConfig.make(first, Effect.succeed)]
      const late = yield* through(work(configs))
      yield* first.await((yield* first.enqueue("a")).id)
      proxy.delay(200)
      yield* job.enqueue("a")
      yield* eventually(Effect.map(stored(job), ([{ state }]) => state === "running" || started.length > 0))
      proxy.stall()
      yield* work(WorkerConfig.make(job, () => Effect.never))
      const passedOn = `select from millrace.running where crashes = 1
        union all select from millrace.history where name = 'work'`
      yield* eventually(Effect.promise(async () => (await query(url, passedOn))[0]))
      // On a machine so busy that the answer got through first, there is nothing late to see.
      const expected = started.length > 0 ? ["late"] : []
      proxy.delay(0)
      proxy.resume()
      yield* through(WorkerPool.shutdown(late))
      yield* Effect.sleep(100)
      expect(started).toEqual(expected)
      expect(logs.filter(({ text }) => text.includes("event loop"))).toEqual([])
    }))

  it.each(["make", "manual"])("a %s handler that ends during an outage runs once, with one success hook", (mode) =>
    withProxy(function* ({ proxy, through }) {
      const job = makeJob()
      const events = []
      const handler = () => Effect.sync(() => (events.push("run"), proxy.refuse(), "done"))
      const pools = yield* through(work(modes[mode](job, handler, { hooks: recordingHooks(events) })))
      const { id } = yield* job.enqueue("a")
      yield* through(health({ live: true, ready: false }))
      expect(events).toEqual(["run"])
      proxy.resume()
      expect(yield* job.await(id)).toBe("done")
      yield* through(WorkerPool.shutdown(pools))
      expect(events).toEqual(["run", "success a"])
    })
  )

  it.each([
    ["make", "exchange", undefined],
    ["make", "exchange", 0],
    ["transactional", /^commit/i, undefined],
    ["transactional", /^commit/i, 0]
  ])("a %s ack that commits (%s) and loses its reply counts once, with retention %s", (mode, statement, retention) =>
    withProxy(
      function* ({ proxy, through }) {
        const job = makeJob()
        const events = []
        let dropped
        const handler = () => Effect.sync(() => (events.push("run"), (dropped = proxy.dropReplyAfter(statement)), ""))
        yield* job.enqueue("a")
        const pools = yield* through(
          work(modes[mode](job, handler, { hooks: recordingHooks(events) }), { concurrency: 1 })
        )
        yield* eventually(() => events.length > 1)
        yield* Effect.promise(() => dropped)
        yield* through(WorkerPool.shutdown(pools))
        expect([events, yield* ended(job)]).toEqual([["run", "success a"], retention === 0 ? [] : ["completed/1"]])
      },
      { retention }
    )
  )

  it("a transaction that is lost at its ack, or cannot be opened, uses no retry", () =>
    withProxy(function* ({ proxy, through }) {
      const job = makeJob({ retries: 0 })
      let runs = 0
      const handler = () => Effect.sync(() => (++runs === 1 && proxy.drop(), ""))
      yield* job.enqueue("a")
      yield* through(work(WorkerConfig.transactional(job, handler)))
      expect([yield* ended(job), runs]).toEqual([["completed/1"], 2])
    }))

  it.each(["listen", "pg_notify"])(
    "polling delivers when the listener goes silent after %s, and that is mended",
    (word) =>
      withProxy(function* ({ proxy, through, logs }) {
        const job = makeJob()
        const stalled = proxy
          .nextStatement((sql) => sql.toLowerCase().includes(word) && proxy.listeners > 0)
          .then(() => proxy.stallListeners())
        yield* through(work(WorkerConfig.make(job, Effect.succeed), { pollInterval: 300 }))
        yield* Effect.promise(() => stalled)
        expect(yield* job.await((yield* job.enqueue("a")).id)).toBe("a")
        yield* eventually(() => logs.some(({ text }) => text === "Listening for wake-ups again"))
        expect([logs[0].text, proxy.listeners]).toEqual([expect.stringContaining("Not listening for wake-ups"), 1])
        proxy.resume()
      })
  )

  it("another store's enqueue and cancel arrive with no poll or heartbeat, also after a reconnect", () =>
    withProxy(function* ({ proxy, through }) {
      const job = makeJob()
      const config = WorkerConfig.make(job, () => Effect.never, { visibilityTimeout: "1 day" })
      yield* through(work(config, { pollInterval: "1 day" }))
      for (const round of [0, 1]) {
        const { id } = yield* job.enqueue("a")
        yield* eventually(Effect.map(stored(job), (jobs) => jobs[round].state === "running"))
        yield* job.cancel(id)
        expect((yield* failureOf(job, id)).state).toBe("cancelled")
        proxy.drop()
      }
    }))
})

describe.runIf(needs("postgres")).concurrent("with a pool of four connections", () => {
  /** Four transactional handlers that each want a second connection, once `together` of them have begun. */
  const greedy = Effect.fnUntraced(function* (together) {
    const job = makeJob({ retries: 0 })
    const sql = yield* SqlClient.SqlClient
    const all = makeGate()
    const counts = { runs: 0 }
    const handler = Effect.fnUntraced(function* () {
      if (++counts.runs >= together) yield* all.open
      yield* all.opened
      yield* Effect.updateContext(sql`select 1`, Context.omit(sql.transactionService))
      return ""
    })
    const jobs = yield* job.enqueueAll([..."abcd"])
    yield* work(WorkerConfig.transactional(job, handler, { visibilityTimeout: 3_000 }))
    return { job, jobs, counts }
  })

  it("leases hold while handlers wait for a fifth, and the wait ends in a message that names the cause", async () =>
    runWith(onPostgres(await migratedDatabase(), { maxConnections: 4, acquireTimeout: 5_000 }), function* () {
      const { job, jobs, counts } = yield* greedy(4)
      const endings = yield* Effect.forEach(jobs, ({ id }) => Effect.catch(job.await(id), Effect.succeed))
      expect(endings.find(Boolean).reason).toContain("needs a larger pool: see WorkerPool.poolConfigFor")
      expect(counts.runs).toBe(4)
    }))

  it("and no acquire timeout, one is left free so that all finish", async () =>
    runWith(onPostgres(await migratedDatabase(), { maxConnections: 4 }), function* () {
      const { job } = yield* greedy(3)
      expect(yield* ended(job)).toEqual(Array(4).fill("completed/1"))
    }))
})

describe.runIf(needs("postgres", "pgbouncer")).concurrent("behind a transaction pooler", () => {
  it("every mode of handler works, by polling", async () => {
    const { url } = await startPgBouncer(await migratedDatabase())
    await runWith(onPostgres(url, { prepare: false }), function* () {
      const handler = (payload, { number }) => (number === 1 ? Effect.fail("Again") : Effect.succeed(payload))
      const configs = Object.entries(modes).map(([mode, toConfig]) =>
        toConfig(makeJob({ backoff: Schedule.spaced(50) }, mode), handler)
      )
      yield* work(configs, { pollInterval: 200 })
      for (const { job } of configs) yield* job.enqueueAll(["a", "b"])
      for (const { job } of configs) expect(yield* ended(job)).toEqual(["completed/2", "completed/2"])
    })
  })
})
