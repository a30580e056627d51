import * as NodeCrypto from "@effect/platform-node/NodeCrypto"
import { PgClient } from "@effect/sql-pg"
import { describe, expect, it } from "@effect/vitest"
import { ConfigProvider, Context, Effect, Fiber, Latch, Layer, Schedule, Schema, String as Text } from "effect"
import { ClusterSchema, Entity, SingleRunner } from "effect/cluster"
import { Rpc } from "effect/rpc"
import { SqlClient } from "effect/sql"
import { WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"
import { EmbeddedStore } from "millrace/embedded"
import { embeddedFolder, freePort, freshDatabase, needs, query, startPgBouncer, startProxy } from "../support/index.js"
import { deadLetters, eventually, on, onFreshDatabase, run, withTimings } from "./fixtures/hosts.js"
import { onPostgres } from "./fixtures/ledger.js"
import { add, handlers, List, makeList, serve, TooMany } from "./fixtures/list.js"

const single = { mode: "single" }
const startFailure = (layer) => Effect.map(Effect.flip(Effect.scoped(Layer.build(layer))), (error) => error.message)
const test = (title, layer, body) => it.live(title, on(layer, body))

describe.runIf(needs("postgres", "pgbouncer"))("actors behind PgBouncer", () => {
  const behind = (settings) =>
    Effect.promise(async () => ({ ...(await startPgBouncer(await freshDatabase(), settings)), port: await freePort() }))
  const unprepared = { client: { prepare: false } }
  const works = (layer) =>
    Effect.gen(function* () {
      yield* serve(add)
      yield* List.ask("a", "Do", { item: "x" })
      expect(yield* List.ask("a", "Get")).toEqual(["x"])
    }).pipe(Effect.scoped, Effect.provide(layer))

  test(
    "refuses a runner in transaction mode before it sets anything, and takes mode single",
    Layer.empty,
    function* () {
      const { url, port } = yield* behind()
      expect(yield* startFailure(onPostgres(url, { mode: "runner", port }, unprepared))).toContain("session locks")
      expect(yield* Effect.promise(() => query(url, "show idle_session_timeout"))).toEqual([
        { idle_session_timeout: "0" }
      ])
      expect(yield* startFailure(onPostgres(url, single))).toContain("prepare: false")
      yield* works(onPostgres(url, single, unprepared))
    }
  )

  test("takes a runner in session mode", Layer.empty, function* () {
    const { url, port } = yield* behind({ pool_mode: "session" })
    yield* works(onPostgres(url, { mode: "runner", port }))
  })
})

describe.runIf(needs("postgres"))("actors on PostgreSQL", () => {
  test(
    "commits a handler's own SQL with its state, and never one without the other",
    onFreshDatabase(single),
    function* () {
      yield* run("create table items (item text unique deferrable initially deferred)")
      const endings = { refuse: Effect.fail(new TooMany({ length: 0 })), swallow: Effect.ignore(run("select 1 / 0")) }
      yield* serve(({ item }, self) =>
        Effect.all([run(`insert into items values ('${item}')`), add({ item }, self), endings[item] ?? Effect.void])
      )
      const outcome = (item) =>
        Effect.match(List.ask("a", "Do", { item }), { onSuccess: () => "done", onFailure: (e) => e._tag })
      const outcomes = yield* Effect.forEach(["kept", "refuse", "swallow", "kept"], outcome)
      expect(outcomes).toEqual(["done", "TooMany", "MessageFailed", "MessageFailed"])
      expect([yield* run("select item from items"), yield* List.ask("a", "Get")]).toEqual([["kept"], ["kept"]])
    }
  )

  test(
    "applies a message once when the answer to its commit is lost, and waits out an outage",
    Layer.empty,
    function* () {
      const url = yield* Effect.promise(freshDatabase)
      const proxy = yield* Effect.promise(() => startProxy(url))
      const Strict = makeList({ retries: 1 })
      const lose = () => proxy.dropReplyAfter(/actor_commit/)
      const acts = { commit: lose, group: lose, outage: () => proxy.refuse() }
      const attempts = []
      const handler = (payload, self) => {
        if (!attempts.includes(payload.item)) void acts[payload.item]()
        attempts.push(payload.item)
        return Effect.andThen(payload.item === "commit" ? run("select 1") : Effect.void, add(payload, self))
      }
      yield* Layer.build(
        Layer.provide(handlers(handler, Strict), onPostgres(proxy.url, single, { client: { prepare: false } }))
      )
      const client = yield* Layer.build(onPostgres(url, { mode: "client" }))
      const ask = (...message) => Effect.provideContext(Strict.ask("a", ...message), client)

      yield* ask("Do", { item: "group" })
      yield* ask("Do", { item: "commit" })
      const asker = yield* Effect.forkChild(ask("Do", { item: "outage" }))
      yield* eventually(
        Effect.sync(() => attempts.length),
        3
      )
      const before = proxy.accepted
      yield* eventually(
        Effect.sync(() => proxy.accepted > before + 10),
        true
      )
      proxy.resume()
      yield* Fiber.join(asker)
      expect(yield* ask("Get")).toEqual(["group", "commit", "outage"])
      expect(attempts).toEqual(["group", "commit", "outage", "outage"])
    }
  )

  test(
    "lets a handler take longer than a frozen one may",
    withTimings(onFreshDatabase(single), { transactionExpiry: 1000 }),
    function* () {
      let attempts = 0
      yield* serve(() => Effect.all([run("select 1"), Effect.sync(() => attempts++), Effect.sleep(1300)]))
      yield* List.ask("a", "Do", { item: "" })
      expect(attempts).toBe(1)
    }
  )

  test("needs no poll to deliver a client's messages", Layer.empty, function* () {
    const url = yield* Effect.promise(freshDatabase)
    const heard = yield* Latch.make()
    const server = withTimings(onPostgres(url, single), { poll: 3_600_000, report: 3_600_000 })
    yield* Layer.build(
      Layer.provide(
        handlers(() => heard.open),
        server
      )
    )
    yield* Effect.gen(function* () {
      const sql = yield* SqlClient.SqlClient
      yield* eventually(
        run("select count(*)::int from pg_stat_activity where datname = current_database() and query ilike 'listen%'"),
        [1]
      )
      yield* List.ask("a", "Get")
      yield* sql.withTransaction(Effect.andThen(List.tell("a", "Do", { item: "" }), Effect.sleep(50)))
      yield* heard.await
    }).pipe(Effect.provide(onPostgres(url, { mode: "client" })))
  })

  test("serves 1,000 actors while a poison message waits for its retry", onFreshDatabase(single), function* () {
    const Patient = makeList({ backoff: Schedule.spaced("1 hour") })
    yield* serve(() => Effect.die("poison"), Patient)
    yield* Patient.tell("poisoned", "Do", { item: "" })
    yield* Patient.tell("poisoned", "Add", { item: "behind" })
    const ids = Array.from({ length: 1000 }, (_, index) => `healthy ${index}`)
    const lengths = yield* Effect.forEach(ids, (id) => Patient.ask(id, "Add", { item: "x" }), { concurrency: 50 })
    expect(new Set(lengths)).toEqual(new Set([1]))
    expect(yield* run("select key from millrace.actor_mailbox")).toEqual(["list/poisoned", "list/poisoned"])
  })

  test(
    "keeps no handled message, and no reply for long",
    withTimings(onFreshDatabase(single), { retention: 3000 }),
    function* () {
      yield* serve(() => Effect.never)
      yield* run(
        "insert into millrace.actor_reply (at, ask, reply) values (now() - interval '1 hour', 'gone:1', ''), (now() + interval '1 hour', 'slow:1', '')"
      )
      yield* List.tell("busy", "Do", { item: "" })
      yield* List.ask("a", "Add", { item: "kept" })
      yield* eventually(run("select ask from millrace.actor_reply"), ["slow:1"])
      expect([yield* run("select key from millrace.actor_mailbox"), yield* List.state("a")]).toEqual([
        ["list/busy"],
        ["kept"]
      ])
    }
  )

  test("leaves a state that no longer fits untouched, and sees it fixed in SQL", onFreshDatabase(single), function* () {
    yield* serve()
    yield* List.ask("a", "Add", { item: "one" })
    yield* run(`update millrace.actor_state set state = '{"items": ["old"]}'`)
    expect((yield* Effect.flip(List.ask("a", "Add", { item: "two" }))).reason).toContain("stored state does not fit")
    expect((yield* Effect.flip(List.state("a"))).message).toContain("stored state does not fit")
    yield* run("update millrace.actor_state set state = state -> 'items'")
    expect(yield* List.ask("a", "Get")).toEqual(["old"])
    expect(yield* deadLetters).toHaveLength(1)
  })

  test("refuses to tell inside another client's transaction", onFreshDatabase(single), function* () {
    const { config } = yield* PgClient.PgClient
    const other = Context.get(yield* Layer.build(PgClient.layer(config)), SqlClient.SqlClient)
    const error = yield* Effect.flip(other.withTransaction(List.tell("a", "Get")))
    expect(error._tag).toBe("ForeignTransaction")
  })

  const Own = Entity.make("own", [Rpc.make("Ping", { success: Schema.String }).annotate(ClusterSchema.Persisted, true)])
  const particular = Own.toLayer({ Ping: () => Effect.succeed("pong") }).pipe(
    Layer.provideMerge(SingleRunner.layer().pipe(Layer.provide(NodeCrypto.layerDigest))),
    Layer.provideMerge(
      onFreshDatabase(single, {
        store: { schema: "order" },
        client: { maxConnections: 3, transformResultNames: Text.snakeToCamel, transformQueryNames: Text.camelToSnake }
      })
    ),
    Layer.provide(ConfigProvider.layer(ConfigProvider.fromUnknown({ MILLRACE_ENABLED_QUEUES: "email" })))
  )

  test(
    "keeps to the store's schema, apart from the application's cluster, pools and settings",
    particular,
    function* () {
      yield* serve()
      yield* List.tell("a", "Add", { item: "timer" }, { delay: 1 })
      yield* eventually(List.ask("a", "Get"), ["timer"])
      expect(yield* (yield* Own.client)("a").Ping()).toBe("pong")
      expect(yield* run("select distinct schemaname::text from pg_tables where tablename like 'actor%'")).toEqual([
        "order"
      ])
      expect(yield* run("select entity_type from cluster_messages")).toEqual(["own"])
      expect(yield* WorkerPool.health).toEqual({ live: false, ready: false })
    }
  )

  test("makes its tables once for processes that start together, unless migrate is off", Layer.empty, function* () {
    const url = yield* Effect.promise(freshDatabase)
    const start = (store) => onPostgres(url, { mode: "client" }, { store })
    yield* Effect.all(
      [1, 2, 3].map(() => Layer.build(start())),
      { concurrency: "unbounded" }
    )
    yield* Layer.build(start({ migrate: false }))
    yield* Effect.promise(() => query(url, "insert into millrace.actor_state_migrations values (99, now(), 'future')"))
    expect(yield* startFailure(start())).toContain("Upgrade Millrace")
    yield* Effect.promise(() => query(url, "drop table millrace.actor_state_migrations"))
    expect(yield* startFailure(start({ migrate: false }))).toContain("migrate is off")
  })

  test("listens on 127.0.0.1 only, and says when its port is taken", Layer.empty, function* () {
    const [url, port] = yield* Effect.promise(() => Promise.all([freshDatabase(), freePort()]))
    yield* Layer.build(onPostgres(url, { mode: "runner", port }))
    expect(yield* startFailure(onPostgres(url, { mode: "runner", port }))).toMatch(
      /could not listen.*EADDRINUSE.*127\.0\.0\.1/
    )
  })
})

describe("actors on the embedded database", () => {
  const directory = embeddedFolder()
  const embedded = (options) => Layer.provideMerge(Actor.layer(options), EmbeddedStore.layer({ directory }))

  test("keeps one state when two hosts in single mode take the same actor's messages", Layer.empty, function* () {
    const start = Effect.suspend(() => Layer.build(Layer.provideMerge(handlers(), embedded(single))))
    const hosts = [yield* start, yield* start]
    const items = (name) => Array.from({ length: 20 }, (_, index) => `${name} ${index}`)
    const send = (host, name) =>
      Effect.provideContext(
        Effect.forEach(items(name), (item) => List.ask("a", "Add", { item })),
        host
      )
    const lengths = yield* Effect.forEach(hosts, send, { concurrency: 2 })
    expect(new Set(lengths.flat()).size).toBe(40)
    const state = yield* Effect.provideContext(List.state("a"), hosts[0])
    expect([0, 1].map((name) => state.filter((item) => item.startsWith(name)))).toEqual([items(0), items(1)])
  })

  test("refuses to be a runner", Layer.empty, function* () {
    expect(yield* startFailure(embedded({ mode: "runner", port: yield* Effect.promise(freePort) }))).toContain(
      `use mode "single"`
    )
  })
})
