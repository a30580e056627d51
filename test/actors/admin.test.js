import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Metric, Schedule } from "effect"
import { Admin } from "millrace"
import { makeProject } from "../jobFiles/support.js"
import { migratedDatabase, needs } from "../support/index.js"
import { eventually, hosts, mailboxOf, on, onFreshDatabase, withTimings } from "./fixtures/hosts.js"
import { onPostgres } from "./fixtures/ledger.js"
import { makeList, serve } from "./fixtures/list.js"

const Patient = makeList({ backoff: Schedule.spaced("1 hour") })

/** Leaves one actor with a state, a message that has failed, and one behind that. */
const getStuck = Effect.gen(function* () {
  yield* serve(() => Effect.die("poison \x1b[2J"), Patient)
  yield* Patient.ask("a/b", "Add", { item: "kept" })
  yield* Patient.tell("a/b", "Do", { item: "x".repeat(2000) })
  yield* Patient.tell("a/b", "Get")
  yield* eventually(mailboxOf("list/a/b"), ["Do: poison \x1b[2J", "Get"])
})

describe.for(Object.keys(hosts))("Admin on %s", (name) => {
  it.live.runIf(name !== "PostgreSQL" || needs("postgres"))(
    "shows the backlog, one actor and the hosts",
    on(Layer.provideMerge(Admin.layer, hosts[name]()), function* () {
      const admin = yield* Admin.Admin
      expect((yield* admin.status).actors).toEqual([])
      yield* getStuck
      expect((yield* admin.status).actors).toEqual([
        { name: "list", waiting: 2, oldestWaitingMs: expect.any(Number), hosts: 1 }
      ])
      const actor = yield* admin.actor("list", "a/b")
      expect(actor).toMatchObject({ state: ["kept"], version: 1, waiting: 2, lastError: "poison \x1b[2J" })
      expect(actor.messages.map(({ tag, attempts, preview }) => [tag, attempts, preview.length])).toEqual([
        ["Do", 1, 1000],
        ["Get", 0, 4]
      ])
      expect(yield* admin.actorHosts).toMatchObject([
        { pid: process.pid, address: null, actors: ["list"], shards: 256 }
      ])
      expect((yield* Effect.flip(admin.actor("list", "a")))._tag).toBe("NotFound")
      expect((yield* Effect.flip(admin.actor("list/a", "b")))._tag).toBe("InvalidInput")
    })
  )
})

describe.runIf(needs("postgres"))("operators", () => {
  it("see waiting messages from the command line while every host is down", async () => {
    const url = await migratedDatabase()
    await Effect.runPromise(
      on(onPostgres(url, { mode: "single" }), function* () {
        yield* getStuck
      })()
    )
    const { cli } = makeProject({}, { DATABASE_URL: url })
    const [status, show, live] = await Promise.all(
      [["status"], ["actors", "show", "list", "a/b"], ["actors", "hosts"]].map((args) => cli(args))
    )
    expect(status.stdout).toMatch(/^ACTOR +WAITING +OLDEST\nlist +2 .* no host$/m)
    expect(show.stdout).toMatch(/2 messages waiting.*version 1.*"kept".*Last error: poison \\u001b.*\nDo .*\nGet /s)
    expect(live.stdout).toBe("No live hosts.\n")
  })

  it.live(
    "get the backlog as metrics",
    on(withTimings(onFreshDatabase({ mode: "single" }), { report: 50 }), function* () {
      const gauges = Effect.map(Metric.snapshot, (all) =>
        Object.fromEntries(
          all.filter(({ attributes }) => attributes?.actor === "list").map(({ id, state }) => [id, state.value])
        )
      )
      const expected = (waiting, age) => ({
        millrace_actor_messages_waiting: waiting,
        millrace_actor_oldest_message_seconds: age,
        millrace_actor_hosts: 1
      })
      yield* getStuck
      yield* eventually(
        gauges,
        expected(
          2,
          expect.toSatisfy((age) => age > 0)
        )
      )
      yield* Patient.delete("a/b")
      yield* eventually(gauges, expected(0, 0))
    })
  )
})
