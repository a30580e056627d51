// What is particular to the store on a PostgreSQL server: its start, its client and its notifications.
import { Context, Deferred, Effect, Layer } from "effect"
import { SqlClient } from "effect/sql"
import { MemoryStore } from "millrace"
import { describe, expect, it } from "vitest"
import { connect, freshDatabase, needs, query, startPgBouncer, until } from "../support/index.js"
import { pgClient, pgStore, serializableDatabase, sql } from "./backends.js"
import * as op from "./operations.js"

const run = (layer, body) => Effect.runPromise(Effect.provide(Effect.scoped(Effect.gen(body)), layer))
const start = (...args) => Effect.runPromise(Effect.provide(Effect.void, pgStore(...args)))
const refusal = (...args) => Effect.runPromise(Effect.flip(Effect.provide(Effect.void, pgStore(...args))))

describe.runIf(needs("postgres"))("migrations", () => {
  it.for([freshDatabase, serializableDatabase])(
    "are applied once when six stores start together (%#)",
    async (make) => {
      const url = await make()
      await Promise.all(Array.from({ length: 6 }, () => start(url)))
      expect(await query(url, "select migration_id from millrace.migrations order by 1")).toEqual([
        { migration_id: 1 },
        { migration_id: 2 }
      ])
    }
  )

  it("wait for no lock when there is nothing to apply", async () => {
    const url = await freshDatabase()
    await start(url)
    const busy = await connect(url)
    await busy.query("begin; lock millrace.waiting, millrace.running; lock millrace.migrations in exclusive mode")
    await expect(start(url)).resolves.toBeUndefined()
  })

  it("refuse a database that is newer than the code", async () => {
    const url = await freshDatabase()
    await start(url)
    await query(url, "insert into millrace.migrations (migration_id, name) values (99, 'later')")
    expect((await refusal(url)).message).toMatch(/has format 99, which is newer .* Upgrade Millrace/)
  })

  it("only check when turned off", async () => {
    const url = await freshDatabase()
    expect((await refusal(url, { migrate: false })).message).toContain('Run "millrace migrate"')
    expect(await query(url, "select from pg_namespace where nspname = 'millrace'")).toEqual([])
    await start(url)
    await start(url, { migrate: false })
  })

  it("leave nothing behind if they fail", async () => {
    const url = await freshDatabase()
    await query(url, "create schema millrace; create table millrace.history ()")
    expect((await refusal(url)).message).toContain('"history" already exists')
    expect(await query(url, "select tablename from pg_tables where schemaname = 'millrace'")).toHaveLength(1)
  })
})

describe.runIf(needs("postgres"))("PgStore.layer", () => {
  it("keeps two schemas apart, even one named by a reserved word", async () => {
    const url = await freshDatabase()
    const limited = { limits: { maxConcurrency: 1 } }
    for (const schema of ["one", "select"]) {
      await run(pgStore(url, { schema }), function* () {
        yield* op.enqueueAll([op.job(schema, { key: "k" }), op.job("second", { key: "k" })])
        expect(yield* op.claimLabels(limited)).toEqual([schema])
      })
    }
  })

  it("names the option that is bad", async () => {
    const url = await freshDatabase()
    expect((await refusal(url, { schema: 'a"; --' })).message).toMatch(/^schema: .* lower-case letters/)
    expect((await refusal(url, { retention: "soon" })).message).toMatch(/^retention must be a duration/)
    expect((await refusal(url, { retension: 0 })).message).toMatch(/^retension is not an option/)
    await expect(
      Effect.runPromise(Effect.provide(Effect.void, MemoryStore.layerWith({ retension: 0 })))
    ).rejects.toThrow("retension is not an option")
  })

  it.runIf(needs("pgbouncer"))("refuses a pooler that keeps the engine above READ COMMITTED", async () => {
    const target = await serializableDatabase()
    const { url } = await startPgBouncer(target, { ignore_startup_parameters: "default_transaction_isolation" })
    expect((await refusal(url, {}, { prepare: false })).message).toContain("need READ COMMITTED")
  })

  it("works in a database that publishes all its tables", async () => {
    const url = await freshDatabase()
    await query(url, "create publication everything for all tables")
    await run(pgStore(url), function* () {
      const job = yield* op.running("x", { key: "k", dedupe: { key: "k", onConflict: "ignore" } })
      yield* op.settle(job, op.nack(0, "key"))
      yield* op.settleAll(yield* op.claim({ limits: { maxPerSecond: 5 } }))
      yield* op.maintain
      expect(yield* op.states()).toEqual({ x: "completed" })
    })
  })

  it("lists a claim's jobs by the value of their ids", async () => {
    await run(pgStore(await freshDatabase()), function* () {
      yield* op.enqueueAll(op.many(12))
      expect(yield* op.claimLabels()).toEqual(op.labels(op.many(12)))
    })
  })
})

describe.runIf(needs("postgres"))("the transaction of another client", () => {
  const otherClient = (url) => Effect.map(Layer.build(pgClient(url)), Context.get(SqlClient.SqlClient))

  it("shows under the key of Effect's that the store looks for", async () => {
    await run(pgClient(await freshDatabase()), function* () {
      const client = yield* SqlClient.SqlClient
      const innermost = Context.Service("effect/sql/CurrentTransactionService")
      const context = yield* client.withTransaction(Effect.context())
      expect(Context.getOrUndefined(context, innermost)).toBe(client.transactionService)
    })
  })

  it("makes every write fail rather than commit apart, even within one of the store's own", async () => {
    const url = await freshDatabase()
    await run(pgStore(url), function* () {
      const other = yield* otherClient(url)
      const job = yield* op.running("x")
      for (const write of [op.enqueue("y"), op.cancel(job.id), op.ack(job)]) {
        expect((yield* Effect.flip(other.withTransaction(write)))._tag).toBe("ForeignTransaction")
        expect((yield* Effect.flip(op.transaction(other.withTransaction(write))))._tag).toBe("ForeignTransaction")
      }
      expect(yield* op.states()).toEqual({ x: "running" })
    })
  })
})

describe.runIf(needs("postgres"))("concurrent enqueues", () => {
  it("share statements, and one that the database refuses fails alone", async () => {
    await run(pgStore(await freshDatabase()), function* () {
      yield* sql("alter table millrace.waiting add constraint refused check (payload::text <> '13')")
      const enqueueAll = (jobs) =>
        Effect.forEach(jobs, (job) => Effect.result(op.enqueueAll([job])), { concurrency: "unbounded" })
      const results = yield* enqueueAll(op.many(30))
      expect(results.flatMap((result, index) => (result._tag === "Failure" ? [index] : []))).toEqual([13])
      expect(results[13].failure.message).toContain("refused")
      expect(op.labels(yield* op.claim()).toSorted((a, b) => a - b)).toEqual(op.labels(op.many(30)).toSpliced(13, 1))

      yield* enqueueAll(Array(30).fill(op.job("good")))
      const [[commits]] = yield* sql("select count(distinct xmin::text)::int from millrace.waiting")
      expect(commits).toBeLessThan(10)
    })
  })

  it("in a hundred transactions wait for none of the others, and notify from outside them", async () => {
    const url = await freshDatabase()
    const listener = await connect(url)
    const senders = []
    listener.on("notification", ({ processId }) => senders.push(processId))
    await listener.query("listen millrace")
    await run(pgStore(url, {}, { maxConnections: 101 }), function* () {
      const allOpen = yield* Deferred.make()
      const backends = []
      const enqueue = op.transaction(function* () {
        yield* op.enqueue("x", { key: "same", ordered: true })
        const [[pid]] = yield* sql("select pg_backend_pid()")
        if (backends.push(pid) === 100) yield* Deferred.succeed(allOpen, undefined)
        yield* Deferred.await(allOpen)
      })
      yield* Effect.all(Array(100).fill(enqueue), { concurrency: "unbounded" })
      yield* Effect.promise(() => until(() => senders.length > 0))
      // A transaction that has sent a NOTIFY commits under a lock on the whole database.
      expect(senders.filter((pid) => backends.includes(pid))).toEqual([])
      expect(yield* op.list()).toHaveLength(100)
    })
  })
})
