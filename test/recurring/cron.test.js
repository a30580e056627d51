import { describe, expect, it } from "@effect/vitest"
import { Clock, DateTime, Effect, Layer, Logger, Schema } from "effect"
import { TestClock } from "effect/testing"
import { Admin, Job, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { TestJobs } from "millrace/testing"

const services = Layer.merge(Layer.provideMerge(Admin.layer, TestJobs.layer), Logger.layer([]))
const test = (title, body) => it.effect(title, () => Effect.provide(Effect.gen(body), services))

const Tick = Job.make("tick", { payload: Schema.Number })
const minute = 60_000
const cron = (options) => Recurring.cron(Tick, { cron: "* * * * *", payload: DateTime.toEpochMillis, ...options })

/** Runs one pool for a while, and gives the minutes of the ticks that it handled. */
const run = Effect.fnUntraced(function* (schedules, advance, takes = 0) {
  const handled = []
  const handler = WorkerConfig.make(Tick, (at) =>
    Effect.andThen(
      Effect.sleep(takes),
      Effect.sync(() => handled.push(at / minute))
    )
  )
  yield* TestJobs.drain([WorkerPool.named("default", [handler, ...schedules])], { advance })
  return handled
})

const stored = Admin.Admin.use((admin) => Effect.map(admin.schedules, ({ schedules }) => schedules[0]))

describe("Recurring.cron", () => {
  for (const [month, first, times] of [
    ["2026-03-15", "2026-03-15T02:30:00.000+01:00", { "02:30": 29, "03:30": 1 }],
    ["2026-10-15", "2026-10-15T02:30:00.000+02:00", { "02:30": 30 }]
  ]) {
    test(`fires once a day, on time, for the month from ${month} in which Oslo's clocks change`, function* () {
      yield* TestClock.setTime(Date.parse(month))
      const Digest = Job.make("digest", { payload: Schema.String })
      const runs = []
      const pool = WorkerPool.named("default", [
        WorkerConfig.make(Digest, (tick) => Effect.map(Clock.currentTimeMillis, (at) => runs.push({ tick, at }))),
        Recurring.cron(Digest, { cron: "30 2 * * *", timeZone: "Europe/Oslo", payload: DateTime.formatIsoOffset })
      ])
      yield* TestJobs.drain([pool], { advance: "30 days" })

      expect(runs[0].tick).toBe(first)
      expect(new Set(runs.map(({ tick }) => tick.slice(0, 10))).size).toBe(30)
      expect(runs.map(({ at }) => at)).toEqual(runs.map(({ tick }) => Date.parse(tick)))
      const counts = {}
      for (const { tick } of runs) counts[tick.slice(11, 16)] = (counts[tick.slice(11, 16)] ?? 0) + 1
      expect(counts).toEqual(times)
    })
  }

  test("starts from now, with no tick for the time before it was first declared", function* () {
    yield* TestClock.adjust("10 minutes")
    expect(yield* run([cron({ catchUp: "all" })], "2 minutes")).toEqual([11, 12])
  })

  for (const [catchUp, missed, fired] of [
    [undefined, 1, 1],
    [undefined, 1_000, 1],
    ["none", 1, 0],
    ["none", 1_000, 0],
    ["all", 1, 1],
    ["all", 1_000, 100]
  ]) {
    test(`makes up for ${fired} of ${missed} missed ticks with catchUp ${catchUp ?? "unset"}, and records the rest`, function* () {
      yield* run([cron({ catchUp })])
      yield* TestClock.adjust(missed * minute + 30_000)
      const expected = Array.from({ length: fired + 1 }, (_, index) => missed - fired + 1 + index)
      expect(yield* run([cron({ catchUp })], "30 seconds")).toEqual(expected)
      const skipped = missed - fired
      expect(yield* stored).toMatchObject({ skipped, skips: skipped > 0 ? [{ count: skipped, reason: "missed" }] : [] })
    })
  }

  test("skips and records the ticks that come while the last one's job is live", function* () {
    expect(yield* run([cron()], "7 minutes", "150 seconds")).toEqual([1, 4])
    const { skipped, skips } = yield* stored
    expect([skipped, skips.map(({ reason }) => reason).join()]).toEqual([4, "overlap,overlap,overlap,overlap"])
  })

  test("lets jobs overlap if asked to", function* () {
    expect(yield* run([cron({ overlap: "allow" })], "7 minutes", "150 seconds")).toEqual([1, 2, 3, 4])
  })

  test("skips and records a tick whose payload cannot be made, and goes on", function* () {
    const payload = (tick) =>
      [undefined, "not a number", DateTime.toEpochMillis(tick)][DateTime.toEpochMillis(tick) / minute - 1].valueOf()
    expect(yield* run([cron({ payload })], "3 minutes")).toEqual([3])
    expect((yield* stored).skips).toMatchObject([{ reason: "payload" }, { reason: "payload" }])
  })

  test("starts a changed schedule from now, and the old one again after a rollback", function* () {
    const [even, odd] = ["*/2", "1-59/2"].map((minutes) => cron({ cron: `${minutes} * * * *`, catchUp: "all" }))
    expect(yield* run([even], "4 minutes")).toEqual([2, 4])
    yield* TestClock.adjust("4 minutes")
    expect(yield* run([odd], "4 minutes")).toEqual([9, 11])
    expect(yield* stored).toMatchObject({ cron: "1-59/2 * * * *", timeZone: "UTC" })
    yield* TestClock.adjust("4 minutes")
    expect(yield* run([even], "2 minutes")).toEqual([18])
  })

  test("does not fire a schedule that no pool declares", function* () {
    yield* run([cron()])
    expect(yield* run([], "5 minutes")).toEqual([])
  })

  test("keeps two schedules of one job apart by name", function* () {
    const schedules = [cron({ name: "two", cron: "*/2 * * * *" }), cron({ name: "three", cron: "*/3 * * * *" })]
    expect(yield* run(schedules, "6 minutes")).toEqual([2, 3, 4, 6, 6])
  })

  it.for([
    [{ cron: "0 0 30 2 *" }, /cron '0 0 30 2 \*' never comes round: choose a day/],
    [{ cron: "61 * * * *" }, /cron '61 \* \* \* \*' is not valid .* as in "0 9/],
    [{ cron: "@reboot" }, /is not valid .*@hourly/],
    [{ cron: undefined }, /cron is undefined: write minute/],
    [{ timeZone: "Oslo" }, /timeZone 'Oslo' is not known: use an IANA name/],
    [{ timezone: "UTC" }, /timezone is not an option/],
    [{ catchUp: true }, /catchUp must be "latest" or "none" or "all"/],
    [{ overlap: "queue", cron: "x" }, /^2 problems/]
  ])("refuses %j where it is defined", ([options, message]) => {
    expect(() => cron(options)).toThrow(message)
  })
})
