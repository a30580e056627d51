import { DateTime, Effect, Schema } from "effect"
import { Job, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { expect, it } from "vitest"
import { until } from "../support/index.js"
import { completed, dead, onBothStores, retried } from "./support.js"

const hour = 3_600_000
const idsOf = ({ jobs }) => jobs.map(({ id }) => id)
const fails = (promise, _tag, message) =>
  expect(promise).rejects.toMatchObject({ _tag, message: expect.stringContaining(message) })

/** Polling is off for all practical purposes, so a test passes only if its change wakes the pool. */
const pool = (...members) =>
  WorkerPool.named("default", members, { pollInterval: "1 hour", gracefulShutdownTimeout: 1 })

onBothStores((fresh) => {
  it("counts jobs by queue, name and state, and lists names that only a worker or a pause knows", async () => {
    const { admin, add, addEnded, hold, announce } = await fresh()
    expect((await admin.status()).queues).toEqual([])
    await addEnded("mail", completed())
    await addEnded("mail", dead("no"))
    await admin.cancel(await add("mail"))
    const running = await add("mail")
    await hold("mail")
    await add("mail", { runAt: 1000 })
    await add("mail", { delay: hour })
    await add("mail", { after: [running] })
    await add("resize", { queue: "images", delay: 1 })
    await announce({ mail: { maxConcurrency: 3 }, idle: {} })
    await admin.overrideLimits("mail", { maxPerSecond: 5 })
    await admin.pause("later")
    await until(async () => (await admin.status()).queues[1].ready === 1)

    const { queues } = await admin.status()
    const counts = { waiting: 3, ready: 1, delayed: 1, blocked: 1, running: 1, completed: 1, cancelled: 1, dead: 1 }
    expect(queues).toMatchObject([
      {
        name: "default",
        ...counts,
        paused: false,
        workers: 1,
        jobs: [
          { name: "idle", waiting: 0, oldestWaitingMs: null, workers: 1 },
          { name: "mail", ...counts, limits: { maxConcurrency: 3 }, override: { maxPerSecond: 5 } }
        ]
      },
      { name: "images", waiting: 1, delayed: 0, workers: 0, jobs: [{ name: "resize", workers: 0 }] },
      { name: "later", paused: true, jobs: [] }
    ])
    expect(queues[0].oldestWaitingMs).toSatisfy((age) => age !== null && age >= 0 && age < hour)
  })

  it("pages through every state once, with any page size, and filters", async () => {
    const { admin, add, addEnded, hold } = await fresh()
    const ids = { completed: [], dead: [], running: [], waiting: [] }
    for (let n = 0; n < 3; n++) ids.completed.unshift(await addEnded("a", completed()))
    for (let n = 0; n < 3; n++) ids.dead.unshift(await addEnded("a", dead(`Reason ${"xyz"[n]}`)))
    for (let n = 0; n < 5; n++) ids[n < 2 ? "running" : "waiting"].push(await add("a"))
    await hold("a", { slots: 2 })
    const other = await add("b", { queue: "other", key: "k" })

    for (const limit of [1, 2, 5, 12, 13]) {
      const pages = [await admin.list({ limit })]
      while (pages.at(-1).next !== null) pages.push(await admin.list({ limit, cursor: pages.at(-1).next }))
      expect(pages.flatMap(idsOf)).toEqual([...ids.running, ...ids.waiting, other, ...ids.dead, ...ids.completed])
      expect(pages).toHaveLength(Math.ceil(12 / limit))
    }
    expect(idsOf(await admin.list({ state: "completed", name: "a" }))).toEqual(ids.completed)
    expect(idsOf(await admin.list({ error: "reason Y" }))).toEqual([ids.dead[1]])
    for (const filter of [{ queue: "other" }, { name: "b" }, { key: "k" }]) {
      expect(idsOf(await admin.list(filter))).toEqual([other])
    }
    for (const error of ["%", "_", "' or true --"]) expect((await admin.list({ error })).jobs).toEqual([])
  })

  it("shows a job with its payload, attempts, errors and result", async () => {
    const { admin, add, hold, settle } = await fresh()
    const payload = { text: "nul \0, lone \ud800, 😀", long: "x".repeat(500) }
    const id = await add("a", { payload, priority: 2, key: "k", dedupe: { key: "d", onConflict: "ignore" } })
    await settle((await hold("a"))[0], { ...retried("first"), failure: { message: "first", stack: "first\n  at f" } })
    expect(await admin.job(id)).toMatchObject({ stage: "delayed", attempts: 1, error: "first", dedupeKey: "d" })

    await admin.promote(id)
    const [claim] = await hold("a")
    expect(await admin.job(id)).toMatchObject({ state: "running", stage: null, attempts: 2 })
    await settle(claim, completed(null))
    const job = await admin.job(id)
    expect(job).toMatchObject({ id, state: "completed", key: "k", priority: 2, attempts: 2, payload, result: null })
    expect(job.errors).toEqual([
      { attempt: 1, at: expect.toSatisfy(DateTime.isUtc), message: "first", stack: "first\n  at f" }
    ])
    expect(job.preview).toBe([...JSON.stringify(payload)].slice(0, 200).join(""))
    expect(await admin.job(await add("bare"))).not.toHaveProperty("payload")
  })

  it("says why a change or a filter is refused, and changes nothing", async () => {
    const { admin, add, addEnded } = await fresh()
    const [done, died, ready] = [await addEnded("a", completed()), await addEnded("a", dead("no")), await add("a")]
    const before = await admin.list()
    for (const verb of ["job", "why", "cancel", "promote", "retry", "purge"]) {
      for (const id of ["999", "nonsense", "1; drop table", "9".repeat(40)])
        await fails(admin[verb](id), "NotFound", "no job")
    }
    await fails(admin.cancel(done), "Refused", "is completed")
    await fails(admin.promote(died), "Refused", "is dead")
    await fails(admin.promote(ready), "Refused", "due already")
    await fails(admin.retry(ready), "Refused", "only a dead job")
    await fails(admin.purge(done), "Refused", "only a dead job")
    await fails(admin.purgeAll({ qeueu: "other" }), "InvalidInput", "qeueu")
    await fails(admin.purgeAll({ error: "" }), "InvalidInput", "error")
    await fails(admin.purgeAll(), "InvalidInput", "object")
    await fails(admin.list({ limit: 1001 }), "InvalidInput", "1000")
    await fails(admin.list({ key: "\0" }), "InvalidInput", "NUL")
    await fails(admin.list({ state: "dead", cursor: "waiting.0.1" }), "InvalidInput", "cursor")
    await fails(admin.pause(""), "InvalidInput", "queue's name")
    await fails(admin.overrideLimits("a", { maxConcurrency: 0 }), "InvalidInput", "maxConcurrency")
    await fails(admin.runNow("nightly"), "NotFound", "no schedule")
    expect(await admin.list()).toEqual(before)
  })

  it("groups dead jobs whose errors differ only in ids, and retries or purges by filter", async () => {
    const { admin, addEnded, hold } = await fresh()
    const missing = []
    for (const order of ["7", "ord_1a2B", "550e8400-e29b-41d4-a716-446655440000"]) {
      missing.push(await addEnded("ship", dead(`Order ${order} is missing\nline two ${order}`)))
    }
    await addEnded("ship", dead("HTTP 503"))
    await addEnded("ship", dead("HTTP 404"))
    await addEnded("bill", dead("HTTP 404"))
    const groups = await admin.deadGroups()
    expect(groups.map(({ name, group, count }) => [name, group, count])).toEqual([
      ["ship", "Order # is missing", 3],
      ["bill", "HTTP 404", 1],
      ["ship", "HTTP 404", 1],
      ["ship", "HTTP 503", 1]
    ])
    expect(groups[0].example).toContain("550e8400")

    expect(await admin.retryAll({ group: groups[0].group })).toEqual({ retried: 3, conflicts: 0 })
    expect(await admin.job(missing[0])).toMatchObject({ state: "waiting", attempts: 0 })
    expect((await hold("ship", { slots: 9 })).map(({ id }) => id)).toEqual(missing)
    expect(await admin.purgeAll({ diedBy: DateTime.makeUnsafe(0) })).toEqual({ purged: 0 })
    expect(await admin.purgeAll({ name: "ship", error: "http 4" })).toEqual({ purged: 1 })
    expect(await admin.countDead()).toBe(2)
  })

  it("leaves a job dead while a live one has its dedupe key", async () => {
    const { admin, add, addEnded } = await fresh()
    const dedupe = (key) => ({ dedupe: { key, onConflict: "ignore" } })
    const held = await addEnded("a", dead("no"), dedupe("taken"))
    await addEnded("a", dead("no"), dedupe("free"))
    await addEnded("a", dead("no"))
    await add("a", dedupe("taken"))
    await fails(admin.retry(held), "Refused", "same dedupe key")
    expect(await admin.retryAll({})).toEqual({ retried: 2, conflicts: 1 })
    await admin.purge(held)
    await fails(admin.job(held), "NotFound", "purged")
  })

  it("retries more jobs than one batch holds", async () => {
    const { admin, run, store, hold } = await fresh()
    await run(store.producer.enqueue(Array.from({ length: 620 }, () => ({ queue: "default", name: "a" }))))
    const claims = await hold("a", { slots: 620 })
    await run(
      store.worker.settleAndClaim(
        "default",
        claims.map((claim) => ({ ...claim, outcome: dead("no") }))
      )
    )
    expect(await admin.retryAll({})).toEqual({ retried: 620, conflicts: 0 })
  })

  it("wakes a running pool when a queue is resumed or a job is promoted or retried, and interrupts a cancelled job", async () => {
    const { admin, run, work, reaches } = await fresh()
    const Task = Job.make("task", { payload: Schema.String, retries: 0, perKey: { key: (kind) => kind } })
    let mended = false
    const handle = (kind) => (kind === "endless" ? Effect.never : mended ? Effect.void : Effect.fail("broken"))
    await admin.pause("default")
    await work(pool(WorkerConfig.make(Task, handle)))
    const { id } = await run(Task.enqueue("quick"))
    expect((await admin.why(id)).reasons).toMatchObject([{ kind: "paused" }])
    await admin.resume("default")
    await reaches(id, "dead")
    mended = true
    await admin.retry(id)
    await reaches(id, "completed")

    const later = await run(Task.enqueue("endless", { delay: "1 hour" }))
    await admin.promote(later.id)
    await reaches(later.id, "running")
    await admin.cancel(later.id)
    await reaches(later.id, "cancelled")
  })

  it.for([
    ["maxConcurrency", { maxConcurrency: 1 }],
    ["maxPerMinute", { throughput: { maxPerMinute: 1 } }],
    ["keyMaxConcurrency", { perKey: { key: () => "k", maxConcurrency: 1 } }],
    ["keyMaxPerMinute", { perKey: { key: () => "k", throughput: { maxPerMinute: 1 } } }]
  ])("raises and lifts %s while jobs wait on it", async ([limit, options]) => {
    const { admin, run, work } = await fresh()
    const Task = Job.make("task", options)
    const runs = (count) => until(async () => (await admin.status()).queues[0].running === count)
    await run(Task.enqueueAll(Array.from({ length: 5 })))
    await work(pool(WorkerConfig.make(Task, () => Effect.never)))
    await runs(1)
    await admin.overrideLimits("task", { [limit]: 3 })
    await runs(3)
    await admin.overrideLimits("task", { [limit]: null })
    await runs(5)
    await admin.overrideLimits("task", {})
    expect((await admin.status()).queues[0].jobs[0]).toMatchObject({ limits: { [limit]: 1 }, override: {} })
  })

  it("lists workers, loops and schedules, and runs a schedule now", async () => {
    const { admin, work } = await fresh()
    const Digest = Job.make("digest", { maxConcurrency: 2 })
    await work(
      pool(
        WorkerConfig.make(Digest, () => Effect.void),
        Recurring.cron(Digest, { cron: "0 9 29 2 *", timeZone: "Europe/Oslo" }),
        Recurring.continuous("poll", Effect.never)
      )
    )
    expect(await admin.workers()).toMatchObject([
      { pid: process.pid, queue: "default", concurrency: 10, jobs: [{ name: "digest", limits: { maxConcurrency: 2 } }] }
    ])
    const shows = (test) => until(() => admin.schedules().then((found) => test(found) && found))
    const { schedules, loops } = await shows(({ schedules, loops }) => schedules[0]?.nextAt && loops.length > 0)
    expect(loops).toEqual([{ name: "poll", queue: "default", state: "running", running: 1, failure: null }])
    expect(schedules).toMatchObject([{ name: "digest", timeZone: "Europe/Oslo", active: true, lastJob: null }])
    expect(DateTime.formatIso(schedules[0].nextAt)).toMatch(/-02-29T08:00:00/)

    await admin.runNow("digest")
    await shows(({ schedules }) => schedules[0].lastJob?.state === "completed")
  })

  it("pages, searches, runs and removes stored schedules", async () => {
    const { admin, run, work } = await fresh()
    const Digest = Job.make("digest", {})
    const never = { cron: "0 9 29 2 *" }
    for (const key of ["user:1", "user:2", "team:1"]) await run(Digest.schedule(key, never))
    await fails(admin.runNow("digest", "user:1"), "Refused", "No live worker handles")
    await work(
      pool(
        WorkerConfig.make(Digest, () => Effect.void),
        Recurring.cron(Digest, never)
      )
    )
    await until(async () => (await admin.schedules()).schedules.length === 4)

    const first = await admin.listSchedules({ limit: 2 })
    const second = await admin.listSchedules({ limit: 2, cursor: first.next })
    expect([...first.schedules, ...second.schedules].map(({ key }) => key)).toEqual([
      null,
      "team:1",
      "user:1",
      "user:2"
    ])
    expect(second.next).toBeNull()
    for (const cursor of ["nonsense", "00"]) await fails(admin.listSchedules({ cursor }), "InvalidInput", "cursor")

    await admin.runNow("digest", "user:1")
    await until(
      async () => (await admin.listSchedules({ search: "USER:1" })).schedules[0].lastJob?.state === "completed"
    )
    await admin.removeSchedule("digest", "user:1")
    for (const key of ["user:1", "\0"])
      await fails(admin.removeSchedule("digest", key), "NotFound", "no stored schedule")
    await fails(admin.removeSchedule("digest"), "Refused", "A live worker declares")
    expect((await admin.schedules()).schedules).toHaveLength(3)
  })

  it("shows skipped ticks, and does not run a schedule that no worker declares", async () => {
    const { admin, run, store } = await fresh()
    const declared = { name: "old", queue: "default", job: "a", expression: "* * * * *", zone: "UTC", version: "1" }
    const [{ cursor }] = (await run(store.recurring.declare([declared]))).states
    const skip = { from: 60_000, to: 180_000, count: 3, reason: "missed" }
    const move = { from: cursor, to: cursor + 1, nextAt: cursor + 2, ticks: [], skips: [skip] }
    await run(store.recurring.advance([{ ...declared, ...move, overlap: "skip", requested: false }]))
    expect((await admin.schedules()).schedules).toMatchObject([
      {
        active: false,
        skipped: 3,
        skips: [{ ...skip, from: DateTime.makeUnsafe(60_000), to: DateTime.makeUnsafe(180_000) }]
      }
    ])
    await fails(admin.runNow("old"), "Refused", "No live worker")
    await admin.removeSchedule("old")
    expect((await admin.schedules()).schedules).toEqual([])
  })

  it("sums reported activity by step, for one queue or all", async () => {
    const { admin, run, store } = await fresh()
    const report = { name: "a", started: 4, waited: 100, completed: 3, retried: 2, dead: 1 }
    await run(
      store.worker.announce(
        [],
        ["one", "two"].map((queue) => ({ queue, ...report }))
      )
    )
    const now = Math.floor(DateTime.toEpochMillis(await admin.now()) / 10_000) * 10_000
    const period = { from: now - 150_000, to: now + 30_000, step: 60_000 }
    expect(await run(store.admin.activity(period, {}))).toEqual([
      { step: 2, started: 8, waited: 200, completed: 6, retried: 4, dead: 2 }
    ])
    expect(await run(store.admin.activity(period, { queue: "two" }))).toMatchObject([{ completed: 3 }])
    const { stepSeconds, points } = await admin.activity({ minutes: 1440 })
    expect([stepSeconds, points.length]).toEqual([960, 90])
  })
})
