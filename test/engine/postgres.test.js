/** What only a real server shows: other clients, isolation levels, locks, and a claim that takes a round trip. */
import { PgClient } from "@effect/sql-pg"
import { Context, Effect, Fiber, Layer, Redacted, Schedule, Schema, Scope, String as Text } from "effect"
import { SqlClient } from "effect/sql"
import { Admin, JobStore, MemoryStore, WorkerConfig, WorkerPool } from "millrace"
import { describe, expect, it } from "vitest"
import { migratedDatabase, needs, query } from "../support/index.js"
import { ended, eventually, failureOf, makeGate, makeJob, onPostgres, runWith, stored, work } from "./support.js"

const clientOf = (url) => PgClient.layer({ url: Redacted.make(url) })
const rows = (url, text, values) => Effect.promise(() => query(url, text, values))

const test = (name, body, options) =>
  it(name, async (context) => {
    const url = await migratedDatabase()
    await runWith(onPostgres(url, options), (logs) => body(url, logs), context)
  })

describe.runIf(needs("postgres")).concurrent("transactions", () => {
  test("of another client are refused by enqueue, cancel, ack and await", function* (url) {
    const job = makeJob({ retries: 0 })
    const other = yield* Effect.provideContext(SqlClient.SqlClient, yield* Layer.build(clientOf(url)))
    const refusal = (effect) => Effect.map(Effect.flip(other.withTransaction(effect)), ({ _tag }) => _tag)
    const { id } = yield* job.enqueue("a")
    for (const call of [job.enqueue("b"), job.enqueueAll(["b", "c"]), job.cancel(id)]) {
      expect(yield* refusal(call)).toBe("ForeignTransaction")
    }
    expect(yield* refusal(job.await(id))).toBe("StoreError")
    yield* work(WorkerConfig.manual(job, (claim) => Effect.flatMap(refusal(claim.ack("apart")), claim.ack)))
    expect([yield* job.await(id), yield* ended(job)]).toEqual(["ForeignTransaction", ["completed/1"]])
  })

  test("of a handler that has another client than the store's are refused at the start", function* (url) {
    const config = WorkerConfig.provide(clientOf(url))(WorkerConfig.transactional(makeJob(), () => Effect.void))
    const { message } = yield* Effect.flip(WorkerPool.run([WorkerPool.named("default", [config])]))
    expect(message).toContain("its SqlClient is not the job store's")
  })

  test("complete a job whose handler cancels it, and run it once", function* () {
    const job = makeJob()
    const { id } = yield* job.enqueue("a")
    yield* work(WorkerConfig.transactional(job, (_, attempt) => Effect.as(job.cancel(attempt.id), "done")))
    expect([yield* job.await(id), yield* ended(job)]).toEqual(["done", ["completed/1"]])
  })

  it("on the memory store are those of the client that it was built with", async () => {
    const client = clientOf(await migratedDatabase())
    await runWith(Layer.provideMerge(MemoryStore.layer, client), function* () {
      const [job, sql] = [makeJob(), yield* SqlClient.SqlClient]
      const withoutClient = Effect.updateContext(Context.omit(SqlClient.SqlClient))
      yield* withoutClient(sql.withTransaction(job.enqueue("kept")))
      yield* Effect.flip(withoutClient(sql.withTransaction(Effect.andThen(job.enqueue("dropped"), Effect.fail("no")))))
      expect(yield* stored(job)).toHaveLength(1)
    })
  })

  it("fail, and do not hang, once the store has closed", async () => {
    const job = makeJob()
    const store = await runWith(onPostgres(await migratedDatabase()), function* () {
      return yield* JobStore.JobStore
    })
    for (const call of [job.enqueue("a"), job.await("1")]) {
      const late = Effect.provideService(call, JobStore.JobStore, store)
      await expect(Effect.runPromise(late)).rejects.toThrow("has been closed")
    }
  })

  it("on the memory store are those of the application's client", async () => {
    const url = await migratedDatabase()
    await runWith(Layer.merge(MemoryStore.layer, clientOf(url)), function* () {
      const [job, next] = [makeJob(), makeJob({ queue: "unworked" }, "next")]
      const sql = yield* SqlClient.SqlClient
      yield* sql`create table attempts (number int)`
      const handler = Effect.fnUntraced(function* (_, { number }) {
        yield* sql`insert into attempts values (${number})`
        yield* next.enqueue(String(number))
        return number === 1 ? yield* Effect.fail("Again") : ""
      })
      yield* Effect.ignore(sql.withTransaction(Effect.andThen(job.enqueue("rolled back"), Effect.fail("No"))))
      yield* sql.withTransaction(job.enqueue("a"))
      yield* work(WorkerConfig.transactional(job, handler))
      expect(yield* ended(job)).toEqual(["completed/2"])
      expect([yield* sql`select * from attempts`, yield* stored(next)]).toMatchObject([
        [{ number: 2 }],
        [{ payload: '"2"' }]
      ])
    })
  })

  for (const level of ["repeatable read", "serializable"]) {
    test(
      `at ${level} can ack after their lease has been renewed`,
      function* (url) {
        const job = makeJob({ retries: 0 })
        const sql = yield* SqlClient.SqlClient
        const handler = Effect.fnUntraced(function* () {
          const [[isolation]] = yield* sql`select current_setting('transaction_isolation')`.values
          const renewed = "select from millrace.renewal where until > $1::timestamptz + interval '1 minute'"
          const since = new Date()
          yield* eventually(Effect.map(rows(url, renewed, [since]), (found) => found.length > 0))
          return isolation
        })
        yield* work(WorkerConfig.transactional(job, handler, { jobHeartbeatInterval: 50 }))
        expect(yield* job.await((yield* job.enqueue("a")).id)).toBe(level)
      },
      { startupParameters: { default_transaction_isolation: level } }
    )
  }

  test("that have acked and stay open hold up no other job", function* () {
    const [slow, quick] = [makeJob({}, "slow"), makeJob({}, "quick")]
    const [acked, commit] = [makeGate(), makeGate()]
    const handler = (claim) => JobStore.withTransaction(Effect.all([claim.ack(""), acked.open, commit.opened]))
    yield* slow.enqueue("a")
    yield* work([
      WorkerConfig.manual(slow, handler, { jobHeartbeatInterval: 20 }),
      WorkerConfig.make(quick, Effect.succeed)
    ])
    yield* acked.opened
    expect(yield* quick.await((yield* quick.enqueue("b")).id)).toBe("b")
    yield* commit.open
    expect(yield* ended(slow)).toEqual(["completed/1"])
  })

  test(
    "that cannot be opened for want of a connection use no retry",
    function* (url) {
      const job = makeJob({ retries: 0 })
      const sql = yield* SqlClient.SqlClient
      const { id } = yield* job.enqueue("a")
      yield* Effect.scoped(
        Effect.gen(function* () {
          yield* sql.reserve
          yield* Scope.provide(work(WorkerConfig.transactional(job, Effect.succeed)), yield* Effect.scope)
          yield* eventually(Effect.map(rows(url, "select from millrace.waiting where token > 0"), (found) => found[0]))
        })
      )
      yield* work(WorkerConfig.transactional(job, Effect.succeed))
      expect(yield* job.await(id)).toBe("a")
    },
    { maxConnections: 1, acquireTimeout: 2_000 }
  )

  test(
    "of a client that renames columns work too",
    function* () {
      const job = makeJob()
      yield* work(WorkerConfig.transactional(job, Effect.succeed))
      expect(yield* job.await((yield* job.enqueue("snake_case")).id)).toBe("snake_case")
    },
    { transformResultNames: Text.snakeToCamel, transformQueryNames: Text.camelToSnake }
  )
})

describe.runIf(needs("postgres")).concurrent("the reaper", () => {
  const claim = (store, lease, slots) => {
    const want = { name: "work", limits: {}, lease, batchSize: 1, slots, promptSlots: slots }
    const exchanged = store.worker.settleAndClaim("default", [], { slots, names: [want], suspect: false })
    return Effect.map(exchanged, ({ batches }) => batches.flatMap(({ jobs }) => jobs))
  }
  const completed = { _tag: "Completed", result: '""' }

  test("leaves alone an expired job whose ack is about to commit", function* (url) {
    const store = yield* JobStore.JobStore
    yield* makeJob().enqueue("a")
    const [job] = yield* claim(store, 1, 1)
    const ack = store.worker.ack(job, completed, 60_000, false)
    yield* JobStore.withTransaction(Effect.all([ack, Effect.sleep(5), store.worker.recover]))
    yield* store.worker.recover
    expect(yield* rows(url, "select state, errors from millrace.jobs")).toEqual([{ state: "completed", errors: null }])
  })

  test("changes no job that completes, or is claimed again, while it is at work", function* (url) {
    const store = yield* JobStore.JobStore
    yield* makeJob().enqueueAll(Array(200).fill(""))
    const [accepted, reclaimed] = [[], []]
    for (let round = 0; round < 20; round++) {
      const expired = yield* claim(store, 1, 10)
      const settle = Effect.map(
        store.worker.settleAndClaim(
          "default",
          expired.map((job) => ({ ...job, outcome: completed })),
          undefined
        ),
        ({ mismatches }) => accepted.push(...expired.filter((_, position) => !mismatches.has(position)))
      )
      const again = Effect.map(claim(store, 600_000, 2), (jobs) => reclaimed.push(...jobs))
      const racers = [store.worker.recover, Effect.delay(settle, round % 3), store.worker.recover, again]
      yield* Effect.all(racers, { concurrency: "unbounded" })
    }
    const fences = (jobs) => jobs.map(({ id, token }) => `${id} ${token}`).toSorted()
    expect(fences(yield* rows(url, "select id, token from millrace.history"))).toEqual(fences(accepted))
    const held = yield* rows(url, "select id, token from millrace.running where lease_until > now()")
    expect([fences(held), (yield* stored(makeJob())).length]).toEqual([fences(reclaimed), 200])
  })
})

describe.runIf(needs("postgres")).concurrent("a job", () => {
  test("keeps only its last ten errors, each cut short, through 100 retries", function* (url) {
    const job = makeJob({ retries: 100, backoff: Schedule.spaced(0) })
    const error = new Error("x".repeat(10_000_000))
    yield* job.enqueue("a")
    yield* work(WorkerConfig.make(job, () => Effect.fail(error)))
    expect(yield* ended(job)).toEqual(["dead/101"])
    const [{ errors }] = yield* rows(url, "select errors from millrace.jobs")
    expect(errors.map(({ attempt }) => attempt)).toEqual([92, 93, 94, 95, 96, 97, 98, 99, 100, 101])
    expect(JSON.stringify(errors).length).toBeLessThan(100_000)
  })

  test("that fails its 1,025th attempt is put off for a finite time", function* (url) {
    const job = makeJob({ retries: Infinity, backoff: Schedule.exponential("1 second") })
    yield* job.enqueue("a")
    yield* rows(url, "update millrace.waiting set attempts = 1024")
    yield* work(WorkerConfig.make(job, () => Effect.fail("No")))
    const found =
      "select round(extract(epoch from run_at - now()) / 86400)::int as days, errors from millrace.waiting where attempts = 1025"
    expect(yield* eventually(Effect.map(rows(url, found), ([row]) => row))).toMatchObject({
      days: 30,
      errors: [{ message: "No" }]
    })
  })

  test("whose payload did not decode runs once the schema is mended and it is retried", function* () {
    const [job, broken] = [makeJob(), makeJob({ payload: Schema.Boolean })]
    const { id } = yield* job.enqueue("a")
    const pools = yield* work(WorkerConfig.make(broken, () => Effect.succeed("")))
    expect((yield* failureOf(job, id)).state).toBe("dead")
    yield* WorkerPool.shutdown(pools)
    yield* work(WorkerConfig.make(job, Effect.succeed))
    yield* Effect.provide(
      Admin.Admin.use((admin) => admin.retry(id)),
      Admin.layer
    )
    expect(yield* job.await(id)).toBe("a")
  })

  test("whose decoding kills its process is dead-lettered without being decoded again", function* (url) {
    let decoded = 0
    const { id } = yield* makeJob().enqueue("a")
    yield* rows(url, "update millrace.waiting set crashes = 6")
    const job = makeJob({ payload: Schema.String.check(Schema.makeFilter(() => ++decoded > 0)) })
    yield* work(WorkerConfig.make(job, Effect.succeed))
    expect([(yield* failureOf(job, id)).reason, decoded]).toEqual([expect.stringContaining("crashed 6 times"), 0])
  })

  test("whose result the database refuses completes without it, and its neighbours keep theirs", function* (url) {
    const job = makeJob()
    yield* rows(url, `alter table millrace.history add check (result::text <> '"refused"')`)
    const [first, refused, last] = yield* job.enqueueAll(["first", "refused", "last"])
    yield* work(WorkerConfig.make(job, Effect.succeed))
    expect((yield* failureOf(job, refused.id)).state).toBe("no-result")
    expect([yield* job.await(first.id), yield* job.await(last.id)]).toEqual(["first", "last"])
  })

  test(
    "that has ended is pruned by a running pool, unless it is dead",
    function* () {
      const job = makeJob({ retries: 0 })
      const [, , cancelled] = yield* job.enqueueAll(["done", "dead", "cancelled", "later"], (payload) => ({
        delay: payload.length > 4 ? "1 hour" : 0
      }))
      yield* job.cancel(cancelled.id)
      const handler = (payload) => (payload === "dead" ? Effect.fail("No") : Effect.succeed(""))
      yield* work(WorkerConfig.make(job, handler, { visibilityTimeout: 4_000 }))
      const left = yield* eventually(Effect.map(stored(job), (jobs) => jobs.length <= 2 && jobs))
      expect(left.map(({ state }) => state)).toEqual(["dead", "waiting"])
    },
    { retention: "1 second" }
  )
})

describe.runIf(needs("postgres")).concurrent("a run", () => {
  test("fails, naming the cause, when its tables are gone", function* (url) {
    const { fiber } = yield* work(WorkerConfig.make(makeJob(), Effect.succeed), { pollInterval: 50 })
    yield* rows(url, "alter schema millrace rename to gone")
    expect((yield* Effect.flip(Fiber.join(fiber))).message).toMatch(/cannot go on: .*"millrace.*does not exist/)
  })

  it("that was forked and outlives its store is drained before that closes", async () => {
    const url = await migratedDatabase()
    const job = makeJob()
    const started = makeGate()
    const handler = () => Effect.as(Effect.andThen(started.open, Effect.sleep(200)), "")
    await runWith(onPostgres(url), function* () {
      yield* job.enqueue("a")
      yield* Effect.forkChild(WorkerPool.run([WorkerPool.named("default", [WorkerConfig.transactional(job, handler)])]))
      yield* started.opened
    })
    expect(await query(url, "select state from millrace.jobs")).toEqual([{ state: "completed" }])
  })
})

describe.runIf(needs("postgres"))("two workers", () => {
  for (const fast of [0, 3_000]) {
    test(`share a backlog of slow jobs evenly after ${fast} fast ones`, function* (url) {
      const job = makeJob({ retries: 0 })
      const second = yield* Layer.build(Layer.fresh(onPostgres(url)))
      const started = { first: 0, second: 0 }
      const gates = Array.from({ length: 3 }, makeGate)
      const configOf = (worker) =>
        WorkerConfig.make(job, (payload) => {
          if (payload === "fast") return Effect.succeed("")
          started[worker]++
          return Effect.as(gates.find((gate) => !gate.isOpen()).opened, "")
        })
      yield* job.enqueueAll([...Array(fast).fill("fast"), ...Array(60).fill("slow")])
      // The first is alone with the fast jobs, so it has claimed far ahead when it comes to the slow ones.
      yield* work(configOf("first"), { pollInterval: "1 hour" })
      yield* eventually(() => started.first === 10)
      yield* Effect.provideContext(work(configOf("second"), { pollInterval: "1 hour" }), second)
      for (const [round, gate] of gates.entries()) {
        yield* eventually(() => started.first + started.second === 20 * (round + 1))
        expect(started).toEqual({ first: 10 * (round + 1), second: 10 * (round + 1) })
        yield* gate.open
      }
      expect(new Set(yield* ended(job))).toEqual(new Set(["completed/1"]))
      expect(yield* rows(url, "select from millrace.jobs where errors is not null")).toEqual([])
    })
  }
})
