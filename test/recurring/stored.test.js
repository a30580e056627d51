import { describe, expect, it } from "@effect/vitest"
import { Clock, Cron, DateTime, Effect, Layer, Logger, Schema } from "effect"
import { TestClock } from "effect/testing"
import { Admin, Job, JobStore, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { TestJobs } from "millrace/testing"

const services = Layer.merge(Layer.provideMerge(Admin.layer, TestJobs.layer), Logger.layer([]))
const test = (title, body) => it.effect(title, () => Effect.provide(Effect.gen(body), services))

const minute = 60_000
const Digest = Job.make("digest", { payload: Schema.String })
const schedule = (key, options) => Digest.schedule(key, { cron: "* * * * *", payload: key, ...options })

/** Runs one pool for a while, and returns each job's payload with the minute in which it started. */
const run = Effect.fnUntraced(function* (advance, { job = Digest, work = Effect.void, members = [] } = {}) {
  const handled = []
  const handler = WorkerConfig.make(job, (payload) =>
    Effect.flatMap(Clock.currentTimeMillis, (now) => (handled.push(`${payload} ${now / minute}`), work))
  )
  yield* TestJobs.drain([WorkerPool.named(job.queue, [handler, ...members])], { advance })
  return handled
})

const admin = (use) => Admin.Admin.use(use)
const listed = admin(({ schedules }) => Effect.map(schedules, (page) => page.schedules))

describe("Job.schedule", () => {
  test("enqueues each key's payload at its own times and in its own zone, until it is removed", function* () {
    yield* schedule("tokyo", { cron: "0 10 * * *", timeZone: "Asia/Tokyo" })
    yield* schedule("utc", { cron: "0 10 * * *" })
    expect(yield* run("1 day")).toEqual(["tokyo 60", "utc 600"])
    yield* Digest.unschedule("tokyo")
    yield* Digest.unschedule("tokyo")
    expect(yield* run("1 day")).toEqual(["utc 2040"])
  })

  test("shows its next tick before any worker has run", function* () {
    yield* schedule("a", { cron: "@hourly" })
    expect(yield* listed).toMatchObject([{ name: "digest", key: "a", nextAt: DateTime.makeUnsafe(60 * minute) }])
  })

  test("wakes a pool that is running", function* () {
    yield* Digest.enqueue("first", { delay: "90 seconds" })
    expect(yield* run("3 minutes", { work: schedule("a") })).toEqual(["first 1.5", "a 2", "a 3"])
  })

  for (const [catchUp, fired] of [
    [undefined, 1],
    ["none", 0],
    ["all", 100]
  ]) {
    test(`makes up for ${fired} of 500 missed ticks with catchUp ${catchUp ?? "unset"}, also if stored again`, function* () {
      yield* Effect.all([schedule("a", { catchUp }), schedule("b", { catchUp })])
      yield* TestClock.adjust(500.5 * minute)
      yield* schedule("a", { catchUp })
      expect(yield* run("1 second")).toHaveLength(2 * fired)
      expect(yield* listed).toMatchObject([{ skipped: 500 - fired }, { skipped: 500 - fired }])
    })
  }

  test("skips a tick while the last one of that key is live, unless overlap is allowed", function* () {
    yield* Effect.all([schedule("a"), schedule("b", { overlap: "allow" })])
    const handled = yield* run("3 minutes", { work: Effect.sleep("90 seconds") })
    expect(handled.toSorted()).toEqual(["a 1", "a 3", "b 1", "b 2", "b 3"])
  })

  test("starts from now when edited, and makes up only for ticks that both versions have", function* () {
    yield* schedule("a", { cron: "*/2 * * * *", catchUp: "all" })
    yield* TestClock.adjust("13 minutes")
    yield* schedule("a", { cron: "*/3 * * * *", catchUp: "all", payload: "new" })
    expect(yield* run("3 minutes")).toEqual(["new 13", "new 13", "new 15"])
  })

  test("follows its job to another queue, with the tick that was waiting", function* () {
    yield* schedule("a")
    yield* admin(({ pause }) => pause("default"))
    expect(yield* run("150 seconds")).toEqual([])
    const job = Job.make("digest", { payload: Schema.String, queue: "mail" })
    expect(yield* run("30 seconds", { job })).toEqual(["a 2.5", "a 3"])
  })

  test("is erased by its own tags and by its job's, with its ticks", function* () {
    const job = Job.make("digest", { payload: Schema.String, tags: (user) => [`user:${user}`] })
    for (const user of ["a", "b", "c"]) {
      yield* job.schedule(user, { cron: "* * * * *", payload: user, tags: [`team:${user}`] })
    }
    yield* run("1 minute", { job })
    for (const tag of ["user:a", "team:b"])
      expect(yield* admin(({ erase }) => erase({ tag }))).toMatchObject({ erased: 1 })
    expect(yield* run("1 minute", { job })).toEqual(["c 2"])
  })

  test("goes on after its job gets a new name, queue and version, until its key is used under the new name", function* () {
    yield* Effect.forEach(["a", "b", "c"], (key) => schedule(key))
    const job = Job.make("summary", {
      payload: Schema.String,
      queue: "mail",
      version: 2,
      upgrade: { 1: (old) => `old ${old}` },
      formerly: [{ name: "digest", queue: "default" }, { queue: "default" }]
    })
    yield* job.schedule("b", { cron: "* * * * *", payload: "new b" })
    yield* job.unschedule("c")
    expect((yield* run("1 minute", { job })).toSorted()).toEqual(["new b 1", "old a 1"])
    expect(yield* listed).toMatchObject([
      { name: "digest", queue: "default" },
      { name: "summary", queue: "mail" }
    ])
  })

  test("does not fire while no pool handles its job", function* () {
    yield* schedule("a")
    yield* run("2 minutes", { job: Job.make("other") })
    expect(yield* TestJobs.list(Digest)).toEqual([])
  })

  test("enqueues more than a batch, once each, beside a declared schedule of the same job", function* () {
    const keys = Array.from({ length: 1_200 }, (_, index) => String(index))
    yield* Effect.forEach(keys, (key) => schedule(key))
    const members = [Recurring.cron(Digest, { cron: "* * * * *", payload: () => "declared" })]
    expect((yield* run("1 minute", { members })).toSorted()).toEqual(
      [...keys, "declared"].map((key) => `${key} 1`).toSorted()
    )
  })

  test("bounds a commit by the bytes of its payloads", function* () {
    for (let key = 0; key < 9; key++) yield* schedule(String(key), { payload: "x".repeat(1_000_000) })
    const store = yield* JobStore.JobStore
    const sizes = []
    const advance = (batch) => (sizes.push(batch.length), store.recurring.advance(batch))
    yield* Effect.provideService(run("1 minute"), JobStore.JobStore, {
      ...store,
      recurring: { ...store.recurring, advance }
    })
    expect(sizes).toEqual([4, 4, 1])
  })

  test("leaves a schedule that it cannot read to other processes, and goes on with the rest", function* () {
    const { recurring } = yield* JobStore.JobStore
    const template = { queue: "default", name: "digest", payload: '"odd"' }
    const timetable = { expression: "* * * * *", zone: "Mars/Olympus", version: "1", first: { after: 0, at: 0 } }
    yield* recurring.put({ name: "digest\nodd", ...timetable, template, catchUp: "all", overlap: "skip" })
    yield* schedule("a")
    expect(yield* run("2 minutes")).toEqual(["a 1", "a 2"])
  })

  for (const [key, options, message] of [
    ["a", { cron: "61 * * * *" }, "cron '61 * * * *' is not valid"],
    ["a", { cron: "0 0 30 2 *" }, "never comes round"],
    ["a", { cron: undefined }, "cron is missing"],
    ["a", { cron: Cron.parseUnsafe("* * * * *") }, "cron must be an expression"],
    ["a", { timeZone: "Tokyo" }, "timeZone 'Tokyo' is not known"],
    ["a", { timeZone: null }, "timeZone null is not known"],
    ["a", { timezone: "UTC" }, "timezone is not an option"],
    ["a", { tags: "user:1" }, "was not scheduled: tags must be"],
    ["a", { catchUp: true }, "catchUp must be"],
    ["a", { overlap: "queue" }, "overlap must be"],
    ["a", { payload: 1 }, "was not scheduled: its payload is invalid"],
    ["a", { payload: () => "a" }, "a function cannot be stored"],
    ["", { payload: "a" }, "key must not be empty"],
    [undefined, { payload: "a" }, "key must be a string"],
    ["a\0", {}, "key must be a string of at most 1,024 bytes, with no NUL"]
  ]) {
    test(`refuses bad input and changes nothing: ${message}`, function* () {
      yield* schedule("a", { cron: "@daily" })
      const before = yield* listed
      const error = yield* Effect.flip(schedule(key, options))
      expect(error).toMatchObject({ _tag: "InvalidPayload", message: expect.stringContaining(message) })
      expect(yield* listed).toEqual(before)
    })
  }

  test("refuses to unschedule with no key, which leaves a declared schedule of that name alone", function* () {
    expect((yield* Effect.flip(Digest.unschedule())).message).toContain("key must be a string")
  })
})
