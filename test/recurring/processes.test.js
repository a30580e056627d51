import { Effect } from "effect"
import { JobStore } from "millrace"
import { beforeAll, describe, expect, it } from "vitest"
import { makeJob } from "../limits/jobs.js"
import { inOrderOfStart, peak, startFleet, startsIn, startWorker } from "../limits/fleet.js"
import { defer, embeddedFolder, needs, query, until } from "../support/index.js"

const everySecond = { cron: "* * * * * *", overlap: "allow", catchUp: "all" }
const ticksIn = (runs) => runs.flatMap(({ payload }) => payload.n / 1_000 || []).toSorted((a, b) => a - b)
const stopAll = async (stops) => inOrderOfStart(await Promise.all(stops.map((stop) => stop())))
const loopsIn = (workers) => startsIn(workers).filter(({ id }) => id === "loop")

/** Waits until this many more of what `list` gives have started. */
function more(count, list) {
  const target = list().length + count
  return until(() => list().length >= target)
}

const expectOneJobEachSecond = (ticks) => expect(ticks).toEqual(ticks.map((_, index) => ticks[0] + index))

describe.runIf(needs("postgres"))("across processes", () => {
  let fleet
  const started = () => startsIn(fleet.workers)
  const waitingTicks = async (name) =>
    ticksIn(await query(fleet.url, "select payload from millrace.jobs where name = $1 and state = 'waiting'", [name]))
  beforeAll(async () => {
    fleet = await startFleet(5)
  }, 150_000)

  it("a tick gets one job, with five of them on one host, one frozen, and no history kept", async () => {
    // The retention is stored, and the later tests read history.
    defer(() => query(fleet.url, "delete from millrace.setting where name = 'retention'"))
    const stop = await fleet.run({ name: "five", cron: everySecond, retention: 0, report: true })
    await more(1, started)
    fleet.workers[0].freeze()
    await more(2, started).finally(() => fleet.workers[0].thaw())
    await more(1, started)
    expectOneJobEachSecond([...ticksIn(await stop()), ...(await waitingTicks("five"))].toSorted((a, b) => a - b))
  })

  it("1,000 ticks that all of them missed are made up for once, and the rest recorded", async () => {
    const pool = { name: "missed", cron: { cron: "@hourly", catchUp: "all" } }
    const stored = async () =>
      (await query(fleet.url, "select skipped::int from millrace.schedule where name = 'missed'"))[0]
    const stopFirst = await fleet.run(pool)
    await until(stored)
    await stopFirst()
    await fleet.skip(1_000 * 3_600_000)
    const stop = await fleet.run(pool)
    await until(async () => (await fleet.count("missed", ["completed"])) >= 100)
    const runs = await stop()
    const hours = runs.map(({ payload }) => payload.n / 3_600_000)
    expect(hours).toEqual(hours.map((_, index) => hours[0] + index))
    expect(peak(runs)).toBe(1)
    // One more if a full hour came round during the test.
    expect((await stored()).skipped + hours.length).toBeOneOf([1_000, 1_001])
  })

  it("a changed schedule takes over when the old one's last process has gone, and a removed one stops", async () => {
    const [old, changed, removed, witness] = fleet.workers
    const version = (seconds) => ({
      name: "changed",
      cron: { ...everySecond, cron: `${seconds} * * * * *` },
      report: true
    })
    const ticks = async () =>
      ticksIn(await query(fleet.url, "select payload from millrace.jobs where name = 'changed'"))
    const oneMore = async (parity) => {
      const before = (await ticks()).length
      await until(async () => (await ticks()).slice(before).some((tick) => tick % 2 === parity))
    }
    const stopOld = old.run(version("*/2"))
    await until(async () => (await query(fleet.url, "select from millrace.schedule where name = 'changed'")).length)
    const stopChanged = changed.run(version("1-59/2"))
    await fleet.announced("changed", 2)
    await oneMore(0)
    expect((await ticks()).filter((tick) => tick % 2 === 1)).toEqual([])

    await stopOld()
    removed.run({ name: "changed" })
    await oneMore(1)
    await stopChanged()
    const all = await ticks()
    expect(all.map((tick) => tick % 2).join("")).toMatch(/^0+1+$/)
    expect(new Set(all).size).toBe(all.length)

    witness.run({ name: "witness", cron: everySecond, report: true })
    await more(3, () => startsIn([witness]))
    expect(await ticks()).toEqual(all)
  })

  it("stored schedules get one job each, through a kill and beside a transaction that holds one of them", async () => {
    const job = makeJob("stored")
    const schedule = (n) => job.schedule(String(n), { cron: "0 0 1 1 *", payload: { n } })
    const numbers = Array.from({ length: 1_500 }, (_, n) => n)
    await fleet.produce(JobStore.withTransaction(Effect.forEach(numbers, schedule)))
    const enqueued = () => fleet.count("stored", ["waiting", "running", "completed"])
    const victim = await startWorker({ url: fleet.url })
    const others = Effect.promise(async () => {
      await fleet.skip(366 * 24 * 3_600_000)
      victim.run({ name: "stored" })
      await until(enqueued)
      for (const worker of fleet.workers.slice(0, 3)) worker.run({ name: "stored" })
      await victim.kill()
      await until(async () => (await enqueued()) >= numbers.length - 1)
    })
    await fleet.produce(JobStore.withTransaction(Effect.andThen(schedule(0), others)))
    await until(async () => (await enqueued()) >= numbers.length)
    const jobs = await query(fleet.url, "select payload from millrace.jobs where name = 'stored'")
    expect(jobs.map(({ payload }) => payload.n).toSorted((a, b) => a - b)).toEqual(numbers)
  })

  it("a continuous job has one loop, which another takes over after a shutdown and after a kill", async () => {
    const pool = { name: "single", loop: { cooldown: 20 }, report: true }
    const victim = await startWorker({ url: fleet.url })
    const [first, last] = fleet.workers
    const stopFirst = first.run(pool)
    await first.waitForMessage("started")
    victim.run(pool)
    await fleet.announced("single", 2)
    await more(5, () => loopsIn([first]))
    const firstRuns = await stopFirst()
    expect((await victim.waitForMessage("started")).start).toBeGreaterThan(firstRuns.at(-1).end)

    last.run(pool)
    await fleet.announced("single", 2)
    await more(5, () => loopsIn([victim]))
    await victim.kill()
    expect(loopsIn([last])).toEqual([])
    await fleet.skip(10_000)
    await last.waitForMessage("started")
  })

  it("a continuous job has as many loops in all as maxConcurrency says", async () => {
    const stop = await fleet.run({ name: "double", loop: { cooldown: 0, maxConcurrency: 2 }, report: true })
    await more(40, started)
    expect(peak(await stop())).toBeLessThanOrEqual(2)
    expect(
      await query(fleet.url, "select from millrace.loop where name = 'double loop' and until > millrace.clock()")
    ).toEqual([])
  })
})

it("two processes on the embedded database share a schedule and a continuous job", async () => {
  const directory = embeddedFolder()
  const workers = await Promise.all([startWorker({ directory }), startWorker({ directory })])
  const stops = workers.map((worker) =>
    worker.run({ name: "a", cron: everySecond, loop: { cooldown: 50 }, report: true })
  )
  await until(() => ticksIn(startsIn(workers)).length >= 3 && loopsIn(workers).length >= 3, { timeout: 120_000 })
  const runs = await stopAll(stops)
  const ticks = ticksIn(runs)
  expect(new Set(ticks).size).toBe(ticks.length)
  expect(peak(runs.filter(({ id }) => id === "loop"))).toBe(1)
}, 180_000)
