/** A server that is full, one that has become read-only, and a pooler in between. */
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Redacted } from "effect"
import { SqlClient } from "effect/sql"
import { Recurring, WorkerConfig, WorkerPool } from "millrace"
import { connect as connectApp, start } from "millrace/app"
import { PgStore } from "millrace/postgres"
import { describe, expect, it } from "vitest"
import { detectPooling } from "#internal/store/postgres/pooler.js"
import { ended, eventually, makeGate, makeJob, onPostgres, runWith, stored, work } from "../engine/support.js"
import { call, openApp, projectWith } from "../jobFiles/support.js"
import { connect, defer, freshDatabase, needs, query, startPgBouncer } from "../support/index.js"

/** A database that belongs to an ordinary role, to which connection limits apply. `admin` runs a superuser's SQL. */
async function ownedDatabase() {
  const target = await freshDatabase()
  const name = new URL(target).pathname.slice(1)
  const client = await connect(target)
  await client.query(`create role ${name} login password 'test'; alter database ${name} owner to ${name}`)
  defer(() => client.query(`reassign owned by ${name} to current_user; drop role ${name}`))
  const admin = (text) => Effect.promise(async () => (await client.query(text)).rows)
  return { name, admin, url: Object.assign(new URL(target), { username: name, password: "test" }).href }
}

const logged = (logs, text) => logs.some((log) => log.text.includes(text))

describe.runIf(needs("postgres")).concurrent("on a server with no connection left", () => {
  const sleeper = (job, runs) =>
    WorkerConfig.make(job, (payload) => (runs.push(payload), Effect.as(Effect.sleep(5_000), "")), {
      visibilityTimeout: 4_000
    })

  it("a job that outlasts its lease runs once", async () => {
    const { url, name, admin } = await ownedDatabase()
    await runWith(onPostgres(url), function* () {
      const [job, runs] = [makeJob(), []]
      yield* work(sleeper(job, runs), { pollInterval: 200 })
      yield* job.enqueue("a")
      yield* eventually(() => runs.length === 1)
      yield* admin(`alter role ${name} connection limit 0`)
      expect([yield* ended(job), runs]).toEqual([["completed/1"], ["a"]])
    })
  })

  it("a job and a loop keep their leases when the renewals' connection is lost, and nothing is claimed", async () => {
    const { url, name, admin } = await ownedDatabase()
    await runWith(onPostgres(url), function* (logs) {
      const [job, runs, done] = [makeJob(), [], makeGate()]
      const loop = Recurring.continuous(
        "loop",
        Effect.suspend(() => (runs.push("loop"), Effect.never))
      )
      const handler = (payload) => (runs.push(payload), Effect.as(done.opened, ""))
      yield* job.enqueue("first")
      yield* work([loop, WorkerConfig.make(job, handler, { visibilityTimeout: 4_000 })], { pollInterval: 200 })
      yield* eventually(() => runs.length === 2)
      yield* admin(`alter role ${name} connection limit 0`)
      // The renewals' pool may have opened a second connection at the start, which has renewed nothing.
      const renewing = `from pg_stat_activity where usename = '${name}' and query ~ 'renew\\(|with taken|^(select 1)?$'`
      // Until both have been renewed, which tells their connections from the others.
      const [{ until }] = yield* admin("select until::text from millrace.loop")
      const renewed = admin(`select from millrace.renewal, millrace.loop where loop.until > '${until}'`)
      yield* eventually(Effect.map(renewed, (rows) => rows.length > 0))
      yield* admin(`select pg_terminate_backend(pid, 5000) ${renewing}`)
      yield* job.enqueue("second", { delay: 200 })
      yield* Effect.sleep("10 seconds")
      yield* done.open
      yield* eventually(Effect.map(stored(job), ([first]) => first.state === "completed"))
      expect([runs.toSorted(), logged(logs, "lease")]).toEqual([["first", "loop"], false])
      yield* admin(`alter role ${name} connection limit -1`)
      expect(yield* ended(job)).toEqual(["completed/1", "completed/1"])
    })
  })
})

describe.runIf(needs("postgres")).concurrent("while renewals fail", () => {
  it("a pool claims nothing, and resumes when they work", async () => {
    const { url, admin } = await ownedDatabase()
    await runWith(onPostgres(url), function* (logs) {
      const [job, runs] = [makeJob(), []]
      const handler = (payload) => (runs.push(payload), Effect.never)
      yield* job.enqueue("first")
      yield* work(WorkerConfig.make(job, handler, { visibilityTimeout: "1 minute", jobHeartbeatInterval: 200 }))
      yield* eventually(() => runs.length === 1)
      const [{ working, signature }] = yield* admin(
        `select pg_get_functiondef(oid) as working, split_part(pg_get_functiondef(oid), 'LANGUAGE', 1) as signature
         from pg_proc where proname ~ '^renew' and pronamespace = 'millrace'::regnamespace`
      )
      yield* admin(`${signature} language plpgsql as $$ begin raise 'No memory' using errcode = '53200'; end $$`)
      yield* eventually(() => logged(logs, "No memory"))
      yield* job.enqueue("second")
      yield* Effect.sleep(500)
      expect(runs).toEqual(["first"])
      yield* admin(working)
      yield* eventually(() => runs.length === 2)
    })
  })
})

describe.runIf(needs("postgres")).concurrent("with connections left on a read-only server", () => {
  /** The sessions that `open` opens are read-only for good, and later ones are not. */
  const leftBehind = Effect.fnUntraced(function* ({ name, admin }, open) {
    yield* admin(`alter role ${name} set default_transaction_read_only = on`)
    yield* admin(`select pg_terminate_backend(pid, 5000) from pg_stat_activity where usename = '${name}'`)
    yield* open
    yield* admin(`alter role ${name} reset default_transaction_read_only`)
  })

  it("a worker drops them and goes on", async () => {
    const database = await ownedDatabase()
    await runWith(onPostgres(database.url), function* (logs) {
      const job = makeJob({ retries: 0 })
      yield* job.enqueue("a", { delay: "1 day" })
      yield* work(WorkerConfig.make(job, Effect.succeed), { pollInterval: 100 })
      const refused = Effect.gen(function* () {
        yield* eventually(Effect.map(WorkerPool.health, ({ ready }) => !ready || logged(logs, "cannot be reached")))
        yield* Effect.sleep(1_000)
      })
      yield* leftBehind(database, refused)
      const [{ now }] = yield* database.admin("select (now() - interval '500 ms')::text as now")
      const old = database.admin(
        `select from pg_stat_activity where usename = '${database.name}' and backend_start < '${now}' and query !~* '^listen'`
      )
      yield* eventually(Effect.map(old, (sessions) => sessions.length === 0))
      const producer = yield* Layer.build(Layer.fresh(onPostgres(database.url)))
      const { id } = yield* Effect.provideContext(job.enqueue("b"), producer)
      expect(yield* job.await(id)).toBe("b")
    })
  })

  it("a transactional handler's refused write uses no retry", async () => {
    const database = await ownedDatabase()
    await runWith(onPostgres(database.url), function* () {
      const sql = yield* SqlClient.SqlClient
      const job = makeJob({ retries: 0 })
      yield* sql`create table notes (text text)`
      yield* job.enqueue("a")
      yield* sql`set default_transaction_read_only = on`
      yield* work(WorkerConfig.transactional(job, () => Effect.as(sql`insert into notes values ('a')`, "")))
      expect(yield* ended(job)).toEqual(["completed/1"])
      expect(yield* sql`table notes`).toEqual([{ text: "a" }])
      const [{ errors }] = yield* sql`select errors::text from millrace.jobs`
      expect(errors).toContain("The database was read-only")
    })
  })

  it("a transactional handler whose write is always refused ends in the dead-letter queue", async () => {
    await runWith(onPostgres(await freshDatabase()), function* () {
      const sql = yield* SqlClient.SqlClient
      const job = makeJob({ retries: Infinity })
      const write = Effect.andThen(sql`set transaction read only`, sql`create table notes (text text)`)
      yield* job.enqueue("a")
      yield* work(WorkerConfig.transactional(job, () => write))
      expect(yield* ended(job)).toEqual([expect.stringMatching(/^dead/)])
    })
  })

  it("ctx.db drops them all at the first refused write", async () => {
    const { db } = await openApp(connectApp, await projectWith({}))
    await db.raw("create table notes (text text)")
    const opened = await Promise.all([1, 2, 3].map(() => db.transaction()))
    for (const trx of opened) await trx.raw("set default_transaction_read_only = on").then(() => trx.commit())
    const write = () => db("notes").insert({ text: "a" })
    await expect(write()).rejects.toMatchObject({ code: "25006" })
    await Promise.all([write(), write(), db.transaction((trx) => write().transacting(trx))])
    expect(await db("notes")).toHaveLength(3)
  })

  it.for([
    ["alone", 10],
    ["in a transaction", 10],
    ["alone", 2]
  ])("enqueues %s free a pool of %i of them", async ([where, maxConnections]) => {
    const database = await ownedDatabase()
    await runWith(onPostgres(database.url, { maxConnections }), function* () {
      const sql = yield* SqlClient.SqlClient
      const job = makeJob()
      const three = Effect.all(Array(3).fill(sql`select pg_sleep(0.1)::text`), { concurrency: 3 })
      yield* leftBehind(database, Effect.retry(three, { times: 3 }))
      const enqueue = where === "alone" ? job.enqueue("a") : sql.withTransaction(job.enqueue("a"))
      expect(yield* Effect.flip(enqueue)).toMatchObject({ code: "25006", retryable: true })
      const many = Effect.all(Array(30).fill(enqueue), { concurrency: 3, mode: "result" })
      yield* eventually(Effect.map(many, (results) => results.every(({ _tag }) => _tag === "Success")))
    })
  })
})

describe.runIf(needs("postgres")).concurrent("a transactional handler that cannot be interrupted", () => {
  it("lets the client close, and commits nothing", async () => {
    const url = await freshDatabase()
    await query(url, "create table notes (text text)")
    const [started, resume] = [makeGate(), makeGate()]
    let late
    await runWith(onPostgres(url), function* () {
      const sql = yield* SqlClient.SqlClient
      const job = makeJob()
      const write = sql`insert into notes values ('a')`
      const writeLate = Effect.map(Effect.exit(write), ({ _tag }) => (late = _tag))
      const handler = () => Effect.uninterruptible(Effect.all([write, started.open, resume.opened, writeLate]))
      yield* job.enqueue("a")
      yield* work(WorkerConfig.transactional(job, handler))
      yield* started.opened
    })
    await Effect.runPromise(
      Effect.andThen(
        resume.open,
        eventually(() => late)
      )
    )
    expect([late, await query(url, "table notes")]).toEqual(["Failure", []])
  })
})

describe.runIf(needs("postgres", "pgbouncer")).concurrent("behind PgBouncer, with prepared statements", () => {
  const transactional = (job) => WorkerConfig.transactional(job, Effect.succeed)

  it.for([0, 1])("a worker is refused before it claims, with server_round_robin %i", async (server_round_robin) => {
    const target = await freshDatabase()
    const { url } = await startPgBouncer(target, { server_round_robin })
    await runWith(onPostgres(url), function* () {
      const job = makeJob()
      yield* job.enqueue("a")
      const error = yield* Effect.flip(WorkerPool.run([WorkerPool.named("default", [transactional(job)])]))
      expect(error.message).toContain("Set prepare: false")
    })
    expect(await query(target, "select state, attempts from millrace.jobs")).toEqual([
      { state: "waiting", attempts: 0 }
    ])
  })

  it.for([2, 3])("a pooler is noticed that gives out %i sessions in turn", async (sessions) => {
    const { url } = await startPgBouncer(await freshDatabase(), { server_round_robin: 1 })
    await runWith(PgClient.layer({ url: Redacted.make(url) }), function* () {
      const sql = yield* PgClient.PgClient
      const open = yield* Effect.forEach(Array(sessions), () => sql.reserve)
      for (const text of ["begin", "commit"]) for (const one of open) yield* one.executeValuesUnprepared(text, [])
      expect(yield* detectPooling(sql, sql)).toEqual({ sharesSessions: true, losesStatements: true })
    })
  })

  it("layerUrl and job files prepare nothing there, and do on a direct connection", async () => {
    const target = await freshDatabase()
    const { url } = await startPgBouncer(target, { server_round_robin: 1 })
    const prepares = Effect.map(PgClient.PgClient, ({ config }) => config.prepare)
    expect(await Effect.runPromise(Effect.provide(prepares, PgStore.layerUrl(target)))).toBe(true)
    await runWith(PgStore.layerUrl(url), function* () {
      const job = makeJob({ retries: 0 })
      yield* job.enqueueAll(Array(20).fill("a"))
      yield* work(transactional(job))
      expect(yield* ended(job)).toEqual(Array(20).fill("completed/1"))
    })
    const jobs = { count: "{ handler: ({ cache, payload }) => cache.set('n', payload).then(() => cache.get('n')) }" }
    const project = await projectWith(jobs, { database: { connection: url }, jobs: { pollIntervalMs: 100 } })
    expect(await call(await openApp(start, project), "count", 1)).toBe(1)
  })

  it("a worker runs in session mode", async () => {
    const { url } = await startPgBouncer(await freshDatabase(), { pool_mode: "session" })
    await runWith(onPostgres(url), function* () {
      const job = makeJob()
      yield* job.enqueue("a")
      yield* work(transactional(job))
      expect(yield* ended(job)).toEqual(["completed/1"])
    })
  })
})
