// How turns are read, grouped and fenced on PostgreSQL.
import { PgClient } from "@effect/sql-pg"
import { describe, expect, it } from "@effect/vitest"
import { Context, Effect, Fiber, Latch, Layer, Redacted, Schedule, Scope, Stream, Tracer } from "effect"
import { SqlClient } from "effect/sql"
import { JobStore } from "millrace"
import { TestJobs } from "millrace/testing"
import { connect, freshDatabase, needs } from "../support/index.js"
import { deadLetters, eventually, mailboxOf, on, onFreshDatabase, run } from "./fixtures/hosts.js"
import { onPostgres } from "./fixtures/ledger.js"
import { add, handlers, List, makeList, Note, serve, TooMany } from "./fixtures/list.js"

const single = { mode: "single" }
const test = (title, body, layer = onFreshDatabase(single)) => it.live(title, on(layer, body))
const range = (length) => Array.from({ length }, (_, index) => String(index))
const notes = Effect.map(TestJobs.list(Note), (jobs) => jobs.map(({ payload }) => payload))
const together = (effects) => JobStore.withTransaction(Effect.all(effects))

/** Another session on the test's database, as a function that runs a statement. */
const session = Effect.gen(function* () {
  const { config } = yield* PgClient.PgClient
  const client = yield* Effect.promise(() => connect(Redacted.value(config.url)))
  return (text) => Effect.promise(() => client.query(text))
})

const insertMessage = (tag, item) =>
  `insert into millrace.actor_mailbox (key, tag, payload) values ('list/a', '${tag}', '{"item":"${item}"}')`

describe.runIf(needs("postgres"))("turns", () => {
  test("commit in groups, with their jobs and tells, while the pool has no free connection", function* () {
    const sql = yield* SqlClient.SqlClient
    const items = range(200)
    const done = yield* Latch.make()
    yield* together(items.map((item) => List.tell("a", "Do", { item })))
    yield* Effect.gen(function* () {
      yield* Effect.replicateEffect(sql.reserve, (yield* sql.poolStats).max)
      yield* serve(({ item }) =>
        Effect.all([
          Note.enqueue(item),
          List.tell("b", "Add", { item }),
          sql.afterCommit(item === "199" ? Effect.asVoid(done.open) : Effect.void)
        ])
      )
      yield* done.await
    }).pipe(Effect.scoped)
    yield* serve()
    expect([yield* List.ask("b", "Get"), yield* notes]).toEqual([items, items])
    expect((yield* run("select count(distinct xmin::text)::int from millrace.waiting"))[0]).toBeLessThan(50)
  })

  test("open their transaction for any kind of first statement, and see what came before", function* () {
    const sql = yield* PgClient.PgClient
    const count = "select count(*)::int from millrace.jobs"
    const ways = {
      rows: Effect.map(sql.unsafe(count), ([row]) => row.count),
      raw: Effect.map(sql.unsafe(count).raw, ({ rows }) => rows[0].count),
      unprepared: Effect.map(sql.unsafe(count).unprepared, ([row]) => row.count),
      stream: Effect.map(Stream.runCollect(sql.unsafe(count).stream), ([row]) => row.count),
      batch: Effect.map(sql.batch([sql.unsafe(count)]), ([[row]]) => row.count),
      savepoint: Effect.map(sql.withTransaction(run(count)), ([value]) => value),
      concurrent: Effect.map(Effect.all([run(count), run(count), run(count)], { concurrency: 3 }), ([[value]]) => value)
    }
    yield* serve(
      Effect.fnUntraced(function* ({ item }, self) {
        yield* Note.enqueue(item)
        if (item in ways) yield* add({ item: String(yield* ways[item]) }, self)
      })
    )
    yield* together(Object.keys(ways).flatMap((way) => ["buffered", way].map((item) => List.tell("a", "Do", { item }))))
    expect(yield* List.ask("a", "Get")).toEqual(["2", "4", "6", "8", "10", "12", "14"])
  })

  test("give a first statement's own error to the handler", function* () {
    const sql = yield* SqlClient.SqlClient
    const codes = []
    yield* serve(() =>
      Effect.catch(sql`select 1 / 0`, ({ reason }) => {
        codes.push(reason.cause.code)
        return new TooMany({ length: 0 })
      })
    )
    expect([(yield* Effect.flip(List.ask("a", "Do", { item: "" })))._tag, codes]).toEqual(["TooMany", ["22012"]])
  })

  test("roll back a savepoint alone, and run afterCommit only for what has committed", function* () {
    const sql = yield* SqlClient.SqlClient
    const seen = []
    const effects = (item) =>
      Effect.all([
        Note.enqueue(item),
        sql.afterCommit(Effect.map(notes, (all) => void seen.push([item, all.includes(item)])).pipe(Effect.orDie))
      ])
    const rest = {
      plain: Effect.void,
      refused: Effect.fail(new TooMany({ length: 0 })),
      "refused after SQL": Effect.andThen(run("select 1"), new TooMany({ length: 0 })),
      savepoint: Effect.ignore(sql.withTransaction(Effect.andThen(effects("undone"), Effect.fail("no"))))
    }
    yield* serve(({ item }) => Effect.andThen(effects(item), rest[item]))
    yield* Effect.forEach(Object.keys(rest), (item) => Effect.ignore(List.ask("a", "Do", { item })))
    yield* eventually(
      Effect.sync(() => seen.toSorted()),
      [
        ["plain", true],
        ["savepoint", true]
      ]
    )
    expect(yield* notes).toEqual(["plain", "savepoint"])
  })

  test(
    "do not count the wait for a connection towards maxDuration",
    function* () {
      const Hasty = makeList({ retries: 0, maxDuration: 1500 })
      yield* serve(() => Effect.andThen(run("select 1"), Effect.sleep(150)), Hasty)
      yield* Effect.forEach(range(14), (id) => Hasty.ask(id, "Do", { item: "" }), { concurrency: "unbounded" })
      expect(yield* deadLetters).toEqual([])
    },
    onFreshDatabase({ ...single, concurrency: 1 })
  )

  test("find a message that commits after later ones", function* () {
    const other = yield* session
    yield* serve()
    yield* other(`begin; ${insertMessage("Add", "late")}`)
    yield* List.tell("a", "Add", { item: "told" })
    expect(yield* List.ask("a", "Get")).toEqual(["told"])
    yield* other("commit")
    yield* eventually(List.state("a"), ["told", "late"])
  })

  it.live.each([
    ["rewritten", `update millrace.actor_state set state = '["rewritten"]'`, ["rewritten", "next"]],
    ["deleted", "delete from millrace.actor_state", ["next"]]
  ])("start again from a state that is %s in SQL under them", ([, statement, expected]) =>
    on(onFreshDatabase(single), function* () {
      const once = yield* Effect.cached((yield* session)(statement))
      yield* serve((payload, self) => Effect.all([once, add(payload, self), Note.enqueue("once")]))
      yield* List.ask("a", "Add", { item: "first" })
      yield* List.ask("a", "Do", { item: "next" })
      expect([yield* List.state("a"), yield* notes]).toEqual([expected, ["once"]])
    })()
  )

  test("wait for a state that is held locked, without holding up other actors", function* () {
    const other = yield* session
    let attempts = 0
    yield* serve((payload, self) =>
      Effect.andThen(
        Effect.sync(() => attempts++),
        add(payload, self)
      )
    )
    yield* List.ask("a", "Add", { item: "first" })
    yield* other("begin; select from millrace.actor_state for update")
    const asker = yield* Effect.forkChild(List.ask("a", "Do", { item: "second" }))
    yield* eventually(
      Effect.sync(() => attempts > 3),
      true
    )
    expect(yield* List.ask("b", "Add", { item: "free" })).toBe(1)
    yield* other("commit")
    yield* Fiber.join(asker)
    expect([yield* List.state("a"), yield* deadLetters]).toEqual([["first", "second"], []])
  })

  test(
    "lose no update when two hosts start on different messages that set no state",
    function* () {
      const url = yield* Effect.promise(freshDatabase)
      const [first, second] = yield* Effect.all([0, 1].map(() => Layer.build(onPostgres(url, single))))
      const [hasRead, release] = [yield* Latch.make(), yield* Latch.make()]
      const increment = Effect.fnUntraced(function* () {
        const [{ value }] = yield* (yield* SqlClient.SqlClient)`select value from counter`
        yield* Effect.andThen(hasRead.open, release.await)
        yield* run(`update counter set value = ${value + 1}`)
      })
      yield* Effect.gen(function* () {
        const other = yield* session
        yield* other("create table counter as select 0 as value")
        yield* other(`begin; ${insertMessage("Do", "lower id")}`)
        yield* List.tell("a", "Do", { item: "higher id" })
        yield* serve(increment)
        yield* hasRead.await
        yield* other("commit")
        yield* Effect.provideContext(Layer.build(Layer.fresh(handlers(increment))), Context.omit(Scope.Scope)(second))
        const inTurn =
          "select count(*)::int from pg_stat_activity where datname = current_database() and xact_start < now() - interval '200 ms'"
        yield* eventually(run(inTurn), [2])
        yield* release.open
        yield* eventually(mailboxOf("list/a"), [])
        expect(yield* run("select value from counter")).toEqual([2])
      }).pipe(Effect.provideContext(first))
    },
    Layer.empty
  )

  test("pin a batch that the server refuses on the one turn that caused it", function* () {
    yield* run("alter table millrace.actor_state add constraint clean check (state::text not like '%dirty%')")
    const items = ["1", "2", "dirty", "3"]
    yield* together(items.flatMap((item) => [List.tell("a", "Add", { item }), List.tell("b", "Add", { item: "x" })]))
    const Strict = makeList({ retries: 0 })
    yield* serve(undefined, Strict)
    expect([yield* Strict.ask("a", "Get"), yield* List.ask("b", "Get")]).toEqual([
      ["1", "2", "3"],
      ["x", "x", "x", "x"]
    ])
    expect((yield* deadLetters).map(({ payload }) => payload.payload)).toEqual([{ item: "dirty" }])
  })

  test("go on, in order, after a poison message with 5,000 behind it", function* () {
    let next = 0
    yield* List.tell("a", "Do", { item: "poison" })
    yield* run(`insert into millrace.actor_mailbox (key, tag, payload)
                select 'list/a', 'Do', json_build_object('item', n::text) from generate_series(0, 4999) as n`)
    yield* serve(({ item }, self) => (item === String(next) ? self.set([String(++next)]) : Effect.die(item)))
    expect([yield* List.ask("a", "Get"), (yield* deadLetters).length]).toEqual([["5000"], 1])
  })

  test("reach every actor, in order, when there are more than a host holds or a read lists", function* () {
    yield* serve()
    yield* List.ask("warm", "Get")
    yield* run(`insert into millrace.actor_mailbox (key, tag, payload)
                select 'list/' || n % 11000, 'Add', json_build_object('item', (n / 11000)::text) from generate_series(0, 21999) as n`)
    expect(yield* List.ask("9999", "Get")).toEqual(["0", "1"])
    yield* eventually(run(`select count(*)::int from millrace.actor_state where state::text = '["0","1"]'`), [11_000])
  })

  test("never handle a timer that was cancelled as it fired, and lose none beside it", function* () {
    const other = yield* session
    const Patient = makeList({ backoff: Schedule.spaced("1 hour") })
    yield* together(
      ["a", "b"].map((id) => Patient.tell(id, "Add", { item: "fired" }, { timer: "expiry", delay: "1 hour" }))
    )
    // The timers are claimed together, and then wait for this lock to join the mailbox.
    yield* other("begin; lock table millrace.actor_mailbox in share mode")
    yield* run("update millrace.waiting set run_at = now(), stage = 'ready'")
    yield* eventually(run("select count(*)::int from millrace.running"), [2])
    const cancel = yield* Effect.forkChild(Patient.cancelTimer("a", "expiry"))
    yield* eventually(
      run(
        "select count(*)::int from pg_locks where not granted and relation = 'millrace.actor_mailbox'::regclass and database = (select oid from pg_database where datname = current_database())"
      ),
      [2]
    )
    yield* other("commit")
    yield* Fiber.join(cancel)
    yield* serve(undefined, Patient)
    yield* eventually(Patient.state("b"), ["fired"])
    yield* eventually(run("select state from millrace.jobs order by id"), ["cancelled", "completed"])
    expect(yield* Patient.ask("a", "Get")).toEqual([])
  })

  test("have spans named after the actor and the message, in the sender's trace", function* () {
    const spans = []
    const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
    yield* Effect.gen(function* () {
      yield* serve(({ item }) => List.tell("b", "Add", { item }))
      yield* List.ask("a", "Do", { item: "" })
      yield* List.ask("b", "Get").pipe(Effect.withTracerEnabled(false))
    }).pipe(Effect.withTracer(tracer))
    const trace = spans.filter(({ traceId }) => traceId === spans[0].traceId)
    expect(trace.map(({ name }) => name)).toEqual([
      "ask list.Do",
      "process list.Do",
      "tell list.Add",
      "process list.Add"
    ])
    expect(trace[3].attributes.get("millrace.actor.id")).toBe("b")
  })
})
