import { writeFileSync } from "node:fs"
import { join } from "node:path"
import * as Effect from "effect/Effect"
import { Admin } from "millrace"
import { describe, expect, it } from "vitest"
import { LateStarts } from "#internal/engine/pool/lane.js"
import { needs, query, tempFolder } from "../support/index.js"
import { blocking, holdingHere, holdingThere, limited, unlimited, waiting, waitingThere } from "./fixtures/handlers.js"
import { startApp } from "./support.js"

function makeGate() {
  const path = join(tempFolder(), "open")
  return { path, open: () => writeFileSync(path, "") }
}

const enqueueMany = (app, { job }, count, payload) => app.run(job.enqueueAll(Array(count).fill(payload)))
const outcomes = (app, config, jobs) => Promise.all(jobs.map(({ id }) => app.outcome(config, id)))
const running = async (app) => (await query(app.url, "select from millrace.jobs where state = 'running'")).length

describe.runIf(needs("postgres"))("each queue's slots", () => {
  it("are all in use at once in one thread", async () => {
    const app = await startApp([waiting, waitingThere])
    const gate = makeGate()
    const here = await enqueueMany(app, waiting, 10, gate.path)
    const there = await enqueueMany(app, waitingThere, 10, gate.path)
    const started = await app.heard("waiting", 20)
    expect(new Set(started.map(({ message }) => message[1])).size).toBe(1)
    gate.open()
    expect([await outcomes(app, waiting, here), await outcomes(app, waitingThere, there)].flat()).toEqual(
      Array(20).fill(true)
    )
  })

  it("have connections for their transactional handlers, whatever another queue holds", async () => {
    const app = await startApp([holdingHere, holdingThere], { pool: { concurrency: 22 } })
    const gate = makeGate()
    const sleepers = await enqueueMany(app, holdingHere, 22, gate.path)
    await app.heard("holding-here", 20)
    expect(await app.call(holdingThere, tempFolder())).toBe(true)
    expect(await running(app)).toBe(20)
    gate.open()
    expect(await outcomes(app, holdingHere, sleepers)).toEqual(Array(22).fill(true))
  })
})

describe.runIf(needs("postgres"))("no job is claimed", () => {
  it.for([
    ["a seat", { tasksPerThread: 1 }, waiting, waitingThere, "waiting"],
    ["a connection of a set budget", { maxConnections: 2 }, holdingHere, holdingThere, "holding-here"]
  ])("without %s, and it is once one is free", async ([, threads, here, there, started]) => {
    const app = await startApp([here, there], { threads, pool: { pollInterval: "1 hour" } })
    const gate = makeGate()
    const first = await enqueueMany(app, here, 3, gate.path)
    await app.heard(started)
    const second = await enqueueMany(app, there, 3, gate.path)
    expect(await running(app)).toBe(1)
    gate.open()
    expect([await outcomes(app, here, first), await outcomes(app, there, second)].flat()).toEqual(Array(6).fill(true))
  })
})

describe.runIf(needs("postgres"))("a throughput limit holds while every thread computes", () => {
  it.for([
    ["of the job's own", limited],
    ["that only an override sets", unlimited]
  ])("with a limit %s", async ([, config]) => {
    const app = await startApp([config, blocking])
    const override = Admin.Admin.use((admin) => admin.overrideLimits("unlimited", { maxPerSecond: 2 }))
    await app.run(Effect.provide(override, Admin.layer))
    await app.call(config, "")
    await app.enqueue(blocking, "3500")
    await app.heard("blocking")
    const starts = (await outcomes(app, config, await enqueueMany(app, config, 5, ""))).toSorted((a, b) => a - b)
    // Jobs that had piled up would start together. The margin is for a thread that is paused before it reads the clock.
    for (let at = 2; at < starts.length; at++) expect(starts[at] - starts[at - 2]).toBeGreaterThan(600)
  })
})

it("claims pause for as long as a late start is in a window that the store thinks it has left", () => {
  const late = new LateStarts({ maxPerSecond: 5, maxPerMinute: 100 })
  const deadline = { countedAt: 0, slack: 35 }
  expect(late.track(deadline, 0)(20)).toBe(false)
  const started = late.track(deadline, 0)
  expect([late.pausedUntil(20), late.pausedUntil(300)]).toEqual([0, Infinity])
  expect([started(400), started(900)]).toEqual([true, false])
  expect([500, 1100, 1425, 60_500, 61_000].map((now) => late.pausedUntil(now))).toEqual([0, 1425, 0, 60_865, 0])
})
