// Logical replication of the whole database, between two real servers.
import { randomBytes } from "node:crypto"
import { readFileSync } from "node:fs"
import { isDeepStrictEqual } from "node:util"
import { Effect, Layer, Schema } from "effect"
import { Rpc } from "effect/rpc"
import { Actor } from "millrace/cluster"
import { describe, expect, it } from "vitest"
import { needs, query, run, startPostgres, until } from "../support/index.js"
import { pgStore, sql } from "./backends.js"
import * as op from "./operations.js"

const Counter = Actor.make("counter", { state: Schema.Int, initial: 0, messages: [Rpc.make("Add")] })
const CounterLive = Counter.toLayer({ Add: (_, self) => self.set(self.state + 1) })

const large = randomBytes(3_000).toString("hex")

const load = Effect.gen(function* () {
  const limits = { maxPerSecond: 100 }
  const job = yield* op.running("x", { key: "k", dedupe: { key: "k", onConflict: "ignore" } }, { limits })
  yield* op.enqueue("next", { after: [job.id] })
  yield* op.renew(job)
  yield* op.settle(job, op.nack(0, "key"))
  for (let round = 0; round < 2; round++) yield* op.settleAll(yield* op.claim({ limits }), op.completed(large))
  const dead = yield* op.running("dead")
  yield* op.settle(dead, op.dead())

  const kept = yield* op.running("kept", {
    tags: ["t"],
    retention: 1000,
    dedupe: { key: "kept", onConflict: "ignore", keepFor: 1000 }
  })
  yield* op.store(({ worker }) => worker.report(kept, { progress: "1", logs: [] }))
  yield* op.settle(kept)

  yield* op.store(({ producer }) => producer.setBucket("l\n", { maxConcurrency: 1 }))
  yield* op.enqueueAll(op.many(2))
  for (let round = 0; round < 2; round++) yield* op.claim({ limits: { shared: { l: { by: false } } } })
  yield* op.running(
    "tenant's",
    { queue: "t", buckets: { t: "t" } },
    { queue: "t", limits: { shared: { t: { by: true } } } }
  )

  const { admin, journal, recurring, worker } = yield* op.store(Effect.succeed)
  yield* journal.signal({ name: "a", key: "run" }, { name: "signal/go", value: "null" }, { reserve: true })
  yield* admin.purge([dead.id])
  for (const on of [true, false]) {
    yield* admin.setPaused("q", on)
    yield* admin.setOverride("a", on ? limits : undefined)
  }
  const pool = {
    id: "p",
    queue: "q",
    host: "h",
    pid: 1,
    concurrency: 1,
    jobs: {},
    declared: { a: { version: 1 } },
    schedules: {}
  }
  const activity = { queue: "q", name: "a", started: 1, waited: 1, completed: 1, retried: 0, dead: 0 }
  const loop = { name: "l", queue: "q", slot: 0, holder: "h", lease: 1000 }
  for (const version of ["1", "2"]) {
    yield* worker.announce([pool], [activity])
    yield* recurring.declare([{ name: "s", queue: "q", job: "a", expression: "* * * * *", zone: "UTC", version }])
    yield* recurring.leaseLoop(loop)
    yield* Counter.ask("one", "Add")
  }
  yield* sql("insert into millrace.cache (key, value, expires_at) values ('c', '{}', now())")
  // Enough old history for a segment, which pruning then takes from.
  yield* sql(`insert into millrace.history (id, enqueued_at, finished_at, queue, name)
              select -n, now(), now() - n * interval '1 second', 'q', 'old' from generate_series(10, 10100) as n`)
  yield* op.maintain
  yield* sql("delete from millrace.history where id < -10000")
})

describe.runIf(needs("postgres-server"))("a publication for all tables", () => {
  it("goes on through an upgrade by the documented steps", async () => {
    const [publisher, subscriber] = await Promise.all([
      startPostgres({ wal_level: "logical", fsync: "off" }),
      startPostgres({ fsync: "off" })
    ])
    const stored = readFileSync(new URL("../stored/format-1/postgres.sql", import.meta.url), "utf8")
    for (const { url } of [publisher, subscriber]) await query(url, stored)
    await query(publisher.url, "create publication everything for all tables")
    await query(
      subscriber.url,
      `create subscription everything connection '${publisher.url}' publication everything with (copy_data = false)`
    )
    const start = ({ url }, options) =>
      Effect.runPromise(Effect.provide(op.enqueue("x", { key: "k" }), pgStore(url, options)))

    await Effect.runPromise(Effect.provide(Effect.void, pgStore(subscriber.url)))
    await query(subscriber.url, "delete from millrace.migrations where migration_id > 1")
    // A migration's own errors, which it handles, are in the log too.
    const migrated = subscriber.log.length
    await start(publisher, { retention: "1 day" })
    await query(subscriber.url, "alter subscription everything refresh publication")

    const contents = ({ url }) =>
      Promise.all(
        ["migrations", "setting", "waiting", "turn"].map((name) =>
          query(url, `select one::text from millrace.${name} as one order by 1`)
        )
      )
    const expected = await contents(publisher)
    await until(async () => {
      expect(subscriber.log.slice(migrated)).not.toContain("ERROR")
      return isDeepStrictEqual(await contents(subscriber), expected)
    })
  })

  it("is applied by a subscriber, through a load that writes every table", async () => {
    const [publisher, subscriber] = await Promise.all([
      startPostgres({ wal_level: "logical", fsync: "off" }),
      startPostgres({ fsync: "off" })
    ])
    const within = (mode, effect) =>
      Effect.runPromise(
        Effect.provide(
          effect,
          Layer.provideMerge(
            Actor.layer({ mode }),
            pgStore(publisher.url, { retention: mode === "client" ? undefined : "1 day" })
          )
        )
      )
    await within("client", Effect.void)
    const dump = await run("pg_dump", ["--inserts", "--no-owner", publisher.url])
    await query(subscriber.url, dump.replace(/^\\(un)?restrict .*\n/gm, ""))
    await query(publisher.url, "create publication everything for all tables")
    await query(
      subscriber.url,
      `create subscription everything connection '${publisher.url}' publication everything with (copy_data = false)`
    )
    await query(publisher.url, "select pg_create_logical_replication_slot('seen', 'test_decoding')")
    await within("single", Effect.provide(load, CounterLive))

    const tables = await query(
      publisher.url,
      `select relname as name, relreplident = 'd' and exists (select from pg_index where indrelid = c.oid and indisprimary) as keyed
       from pg_class as c where relnamespace = 'millrace'::regnamespace and relkind = 'r'`
    )
    expect(tables.filter(({ keyed }) => !keyed)).toEqual([])
    const changes =
      "select distinct substring(data from '^table millrace.\"?(\\w+)') as name from pg_logical_slot_get_changes('seen', null, null)"
    const written = (await query(publisher.url, changes)).map(({ name }) => name)
    // Records of migrations were made before the dump, and effect/cluster writes its own only for runners with a port.
    const unwritten = tables.filter(
      ({ name }) => !written.includes(name) && !/migrations$|^actor_(locks|runners)$/.test(name)
    )
    expect(unwritten).toEqual([])

    await query(publisher.url, "insert into millrace.pause (queue, since) values ('the end', now())")
    await until(async () => {
      expect(subscriber.log).not.toContain("ERROR")
      return (await query(subscriber.url, "select from millrace.pause")).length > 0
    })
    for (const { name } of tables) {
      const rows = `select one::text from millrace.${name} as one order by 1`
      expect(await query(subscriber.url, rows), name).toEqual(await query(publisher.url, rows))
    }
  })
})
