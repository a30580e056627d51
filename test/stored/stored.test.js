// Every release opens what every earlier one stored, whole, and finishes its work.
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Redacted, Schedule } from "effect"
import { Admin, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"
import { EmbeddedStore } from "millrace/embedded"
import { PgStore } from "millrace/postgres"
import { describe, expect, it } from "vitest"
import { freshDatabase, needs, query, run, tempFolder } from "../support/index.js"
import { awkward, Counter, CounterLive, Echo, Flaky, Gather, Held, pools, Step, text } from "./application.js"

const here = fileURLToPath(new URL(".", import.meta.url))
const formats = readdirSync(here).filter((name) => name.startsWith("format-"))
const retention = Infinity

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
  expect((yield* admin.schedules).schedules).toMatchObject([{ name: "yearly" }])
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
  expect(yield* Effect.repeat(Counter.state("one"), { until: (sum) => sum > 100, schedule: Schedule.spaced(50) })).toBe(
    111
  )
})

function check(store, ids) {
  const steps = []
  const workers = Layer.merge(
    WorkerPool.layer(pools({ mended: true, steps })),
    Layer.provideMerge(CounterLive, Actor.layer({ mode: "single" }))
  )
  return opens(ids).pipe(
    Effect.andThen(Effect.provide(finishes(ids, steps), workers)),
    Effect.provide(Layer.provideMerge(Admin.layer, store)),
    Effect.runPromise
  )
}

it("has a fixture of the first format", () => expect(formats).toContain("format-1"))

describe.each(formats)("data stored in %s", (format) => {
  const ids = JSON.parse(readFileSync(join(here, format, "ids.json"), "utf8"))

  it.runIf(needs("postgres"))("opens and finishes on PostgreSQL", async () => {
    const url = await freshDatabase()
    await query(url, readFileSync(join(here, format, "postgres.sql"), "utf8"))
    await check(
      Layer.provideMerge(PgStore.layer({ retention }), PgClient.layer({ url: Redacted.make(url) })),
      ids.postgres
    )
  })

  it("opens and finishes on the embedded database", async () => {
    const directory = tempFolder()
    await run("tar", ["-xzf", join(here, format, "embedded.tar.gz"), "--no-same-owner", "-C", directory])
    await check(EmbeddedStore.layer({ directory, retention }), ids.embedded)
  })
})
