// Every release opens what every earlier one stored, whole, and finishes its work.
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { Effect, Layer, Redacted, Schedule } from "effect"
import { Admin, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"
import { EmbeddedStore } from "millrace/embedded"
import { PgStore } from "millrace/postgres"
import { Workflows } from "millrace/workflow"
import { describe, expect, it } from "vitest"
import { freshDatabase, needs, query, run, tempFolder } from "../support/index.js"
import { awkward, Counter, CounterLive, Echo, Flaky, Gather, Held, pools, Step, text } from "./application.js"
import * as stateful from "./stateful.js"

const { Bill, encryption, Entry, Order, pack, Pay, payment, Seat, Sum } = stateful

const here = fileURLToPath(new URL(".", import.meta.url))
const formats = readdirSync(here).filter((name) => name.startsWith("format-"))
const options = { retention: Infinity, encryption }

const poll = (read, holds) => Effect.repeat(read, { until: holds, schedule: Schedule.spaced(50) })

const opens = Effect.fnUntraced(function* (ids) {
  const admin = yield* Admin.Admin
  const states = {}
  for (const [label, id] of Object.entries(ids)) states[label] = (yield* admin.job(id)).state
  expect(states).toEqual({
    ...Object.fromEntries(Object.keys(ids).map((label) => [label, "waiting"])),
    completed: "completed",
    cancelled: "cancelled",
    dead: "dead",
    running: "running"
  })
  expect(yield* Echo.await(ids.completed)).toEqual(text(awkward))
  expect(yield* Effect.flip(Flaky.await(ids.dead))).toMatchObject({ state: "dead", reason: "not yet" })
  expect((yield* admin.job(ids.backoff)).errors).toMatchObject([{ attempt: 1, message: "not yet" }])
  expect((yield* admin.why(ids.paused)).reasons).toContainEqual(expect.objectContaining({ kind: "paused" }))
  expect((yield* admin.schedules).schedules).toContainEqual(expect.objectContaining({ name: "yearly" }))
  const dedupe = { key: "latest", onConflict: "ignore" }
  expect(yield* Echo.enqueue(text("again"), { dedupe })).toEqual({ id: ids.successor, status: "duplicate" })
})

const finishes = Effect.fnUntraced(function* (ids, steps) {
  const admin = yield* Admin.Admin
  yield* Effect.all([
    admin.promote(ids.delayed),
    admin.promote(ids.backoff),
    admin.retry(ids.dead),
    admin.resume("paused")
  ])
  for (const label of ["ready", "running", "successor", "delayed"])
    expect(yield* Echo.await(ids[label])).toEqual(text(label))
  expect(yield* Gather.await(ids.blocked)).toEqual([awkward, "running", "delayed"])
  expect([yield* Flaky.await(ids.backoff), yield* Flaky.await(ids.dead)]).toEqual([2, 1])
  yield* Held.await(ids.paused)
  yield* Step.await((yield* Step.enqueue(4)).id)
  expect(steps).toEqual([1, 2, 3, 4])
  expect(yield* poll(Counter.state("one"), (sum) => sum > 100)).toBe(111)
})

const opensStateful = Effect.fnUntraced(function* (ids) {
  const admin = yield* Admin.Admin
  expect(yield* admin.job(ids.paid)).toMatchObject({
    state: "completed",
    payload: { user: "a", card: "<redacted>" },
    tags: ["user:a"],
    progress: { user: "a" },
    logs: [{ message: "paying for a" }]
  })
  expect(yield* Pay.enqueue(payment("a"), { dedupe: { key: "event", onConflict: "ignore" } })).toEqual({
    id: ids.paid,
    status: "duplicate"
  })
  expect(yield* admin.count({ tag: "user:b" })).toMatchObject({ waiting: 1 })
  for (const id of [ids.held, ids.sum])
    expect((yield* admin.why(id)).reasons.flatMap(({ jobs }) => jobs)).toContain(ids.holder)
  expect((yield* admin.job(ids.failed)).state).toBe("failed")
  expect(yield* Effect.flip(Order.execute({ id: "refused" }))).toBe("refused")
  expect((yield* admin.schedules).schedules).toContainEqual(expect.objectContaining({ job: "pay", key: "c" }))
})

const finishesStateful = Effect.fnUntraced(function* (ids, done) {
  const admin = yield* Admin.Admin
  expect([yield* Pay.await(ids.unpaid), yield* Bill.await(ids.renamed)]).toEqual(["card of b", "none"])
  yield* admin.runNow("pay", "c")
  yield* poll(admin.count({ tag: "user:c" }), ({ completed }) => completed === 1)

  yield* admin.retry(ids.holder)
  yield* Entry.await(ids.held)
  expect(yield* Sum.await(ids.sum)).toBe(stateful.large.length)

  yield* pack("parent", "late")
  yield* admin.signal(ids.sleeping, { name: "DurableClock/cooling" })
  expect([yield* Order.execute({ id: "parent" }), yield* Order.execute({ id: "sleeping" })]).toEqual(["late", "early"])
  expect(done).toEqual(["entry 1", "entry 2"])

  expect(Redacted.value((yield* Seat.state("1A")).holder)).toBe("first")
  expect(yield* admin.count({ name: "actor-message" })).toMatchObject({ waiting: 1 })
  yield* Seat.cancelTimer("1A", "expiry")
  expect(yield* admin.count({ name: "actor-message" })).toMatchObject({ waiting: 0 })
})

function check(store, { stateful: statefulIds, ...ids }) {
  const [steps, done] = [[], []]
  const actors = Layer.provideMerge(Layer.merge(CounterLive, stateful.SeatLive), Actor.layer({ mode: "single" }))
  return Effect.gen(function* () {
    yield* opens(ids)
    yield* Effect.provide(finishes(ids, steps), [WorkerPool.layer(pools({ mended: true, steps })), actors])
    if (statefulIds === undefined) return
    yield* opensStateful(statefulIds)
    yield* Effect.provide(finishesStateful(statefulIds, done), [
      stateful.statefulWorkers({ mended: true, done }),
      actors
    ])
  }).pipe(Effect.provide(Layer.provideMerge(Layer.merge(Admin.layer, Workflows.layer), store)), Effect.runPromise)
}

it("has a fixture of each format", () => expect(formats).toEqual(["format-1", "format-2"]))

describe.each(formats)("data stored in %s", (format) => {
  const ids = JSON.parse(readFileSync(join(here, format, "ids.json"), "utf8"))

  it.runIf(needs("postgres"))("opens and finishes on PostgreSQL", async () => {
    const url = await freshDatabase()
    await query(url, readFileSync(join(here, format, "postgres.sql"), "utf8"))
    await check(PgStore.layerUrl(url, options), ids.postgres)
  })

  it("opens and finishes on the embedded database", async () => {
    const directory = tempFolder()
    await run("tar", ["-xzf", join(here, format, "embedded.tar.gz"), "--no-same-owner", "-C", directory])
    await check(EmbeddedStore.layer({ directory, ...options }), ids.embedded)
  })
})
