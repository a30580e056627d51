import { Effect } from "effect"
import { JobStore } from "millrace"
import { beforeAll, describe, expect, it } from "vitest"
import { makeRandom } from "../store/model.js"
import { needs, query, until } from "../support/index.js"
import { busiest, groupBy, peak, startFleet, startsIn, startWorker } from "./fleet.js"
import { machineTime, makeJob } from "./jobs.js"

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index))

describe.runIf(needs("postgres"))("across three processes", () => {
  let fleet
  beforeAll(async () => {
    fleet = await startFleet(3)
  }, 150_000)

  it("15,000 keyed starts, with retries and slow enqueueing transactions, keep their order and their limit", async () => {
    const options = { maxConcurrency: 120, perKey: { ordered: true } }
    const job = makeJob("ordered", options)
    const stop = await fleet.run({ name: "ordered", job: options, pool: { concurrency: 60 } })

    const random = makeRandom(1)
    const transactions = []
    const size = 50
    const produce = Effect.fnUntraced(function* (index) {
      const payloads = times(size, (n) => ({ key: `${random.below(300)}`, n: index * size + n, fail: n % 25 === 7 }))
      const began = machineTime()
      yield* JobStore.withTransaction(Effect.andThen(job.enqueueAll(payloads), Effect.sleep(random.pick([0, 5, 80]))))
      transactions[index] = { began, committed: machineTime() }
    })
    await fleet.produce(Effect.forEach(times(290, Number), produce, { concurrency: 8 }))
    await fleet.idle("ordered", 240_000)
    const runs = await stop()

    expect(await fleet.count("ordered", ["completed"])).toBe(290 * size)
    expect(runs.length).toBeGreaterThanOrEqual(15_000)
    expect(new Set(runs.map(({ pid }) => pid)).size).toBe(3)
    expect(peak(runs)).toBeLessThanOrEqual(120)
    const transactionOf = ({ payload }) => transactions[Math.floor(payload.n / size)]
    const isBefore = (a, b) =>
      transactionOf(a) === transactionOf(b)
        ? a.payload.n < b.payload.n
        : transactionOf(a).committed < transactionOf(b).began
    const breaches = [...groupBy(runs, ({ payload }) => payload.key).values()].flatMap((ofKey) =>
      ofKey.filter((run, index) => {
        const later = ofKey.slice(index + 1)
        const losesItsKey = run.payload.fail && run.attempt === 1 && later[0].id !== run.id
        return losesItsKey || later[0]?.start < run.end || later.some((other) => isBefore(other, run))
      })
    )
    expect(breaches).toEqual([])
  }, 300_000)

  it("limits on a name and on its keys are filled, and never passed, also with acks in transactions", async () => {
    const options = { maxConcurrency: 7, perKey: { maxConcurrency: 2 } }
    const job = makeJob("filled", options)
    const stop = await fleet.run({
      name: "filled",
      job: options,
      mode: "transactional",
      pool: { concurrency: 3 },
      report: true
    })
    const holders = await fleet.produce(job.enqueueAll(times(8, (n) => ({ key: `${n % 4}`, hang: true }))))
    await until(() => startsIn(fleet.workers).length >= 7)
    await fleet.produce(job.enqueueAll(times(200, (n) => ({ key: `${n % 5}`, sleep: 2, fail: n % 9 === 0 }))))
    await fleet.produce(Effect.forEach(holders, ({ id }) => job.cancel(id)))
    await fleet.idle("filled")
    const runs = await stop()
    expect(peak(runs)).toBe(7)
    expect(Math.max(...[...groupBy(runs, ({ payload }) => payload.key).values()].map(peak))).toBe(2)
  })

  it("no window passes either throughput limit, through a burst, a restart and batches", async () => {
    const pool = {
      name: "rated",
      job: { throughput: { maxPerSecond: 10, maxPerMinute: 30 } },
      pool: { pollInterval: 200 }
    }
    const job = makeJob("rated", pool.job)
    const [first, ...others] = fleet.workers
    const stopFirst = first.run(pool)
    for (const worker of others) worker.run({ ...pool, mode: "batched" })
    await fleet.announced("rated", 3)
    const completed = (count) => until(async () => (await fleet.count("rated", ["completed"])) >= count)

    await fleet.produce(job.enqueue({}))
    await completed(1)
    await fleet.produce(
      job.enqueueAll(
        times(50, () => ({})),
        { delay: 850 }
      )
    )
    await completed(10)
    await stopFirst()
    first.run(pool)
    // The log of starts also has any that were handed back.
    const admitted = "select sum(count)::int as count from millrace.starts where name = 'rated'"
    await until(async () => (await query(fleet.url, admitted))[0].count >= 30)
    await until(async () => (await fleet.count("rated", ["running"])) === 0)
    const inFirstMinute = await fleet.count("rated", ["completed"])
    await fleet.skip(58_000)
    await completed(inFirstMinute + 11)

    const rows = await query(
      fleet.url,
      "select started_at from millrace.jobs where name = 'rated' and state = 'completed'"
    )
    const starts = rows.map((row) => row.started_at.getTime())
    expect(busiest(starts, 1_000)).toBeLessThanOrEqual(10)
    expect(busiest(starts, 60_000)).toBeLessThanOrEqual(30)
  })

  describe("a limit of one, with 21 free slots, passes on when its holder", () => {
    const poolOf = (name, config) => ({
      name,
      job: { maxConcurrency: 1, retries: 0 },
      config,
      pool: { concurrency: 7 },
      report: true
    })
    const followers = times(10, () => ({ sleep: 2 }))

    it.for([
      ["is cancelled", undefined, "cancelled"],
      ["times out", { maxJobDuration: 1_000 }, "dead"]
    ])("%s", async ([name, config, state]) => {
      const job = makeJob(name)
      const stop = await fleet.run(poolOf(name, config))
      const [{ id }] = await fleet.produce(job.enqueueAll([{ hang: true }, ...followers]))
      await until(() => startsIn(fleet.workers).length > 0)
      if (state === "cancelled") await fleet.produce(job.cancel(id))
      await fleet.idle(name)
      const runs = await stop()
      expect([runs.length, peak(runs)]).toEqual([11, 1])
      expect(await fleet.produce(Effect.flip(job.await(id)))).toMatchObject({ state })
    })

    it("has a payload that does not decode", async () => {
      const bad = { queue: "bad", name: "bad", payload: '{"n":"text"}' }
      await fleet.produce(JobStore.JobStore.use(({ producer }) => producer.enqueue([bad])))
      await fleet.produce(makeJob("bad").enqueueAll(followers))
      const stop = await fleet.run(poolOf("bad"))
      await fleet.idle("bad")
      const runs = await stop()
      expect([runs.length, peak(runs), await fleet.count("bad", ["dead"])]).toEqual([10, 1, 1])
    })

    it("is killed, but only once its lease has run out", async () => {
      const job = makeJob("killed")
      const [{ id }] = await fleet.produce(job.enqueueAll([{ hang: true }, ...followers]))
      const victim = await startWorker({ url: fleet.url })
      victim.run(poolOf("killed"))
      await victim.waitForMessage("started")
      await victim.kill()
      // A short lease of their own only makes the others look for dead workers more often.
      const stops = fleet.workers.map((worker) => worker.run(poolOf("killed", { visibilityTimeout: 10_000 })))
      await fleet.announced("killed", 4)
      await fleet.produce(job.cancel(id))
      const expiredAt = machineTime()
      await fleet.skip(61_000)
      await fleet.idle("killed")
      const runs = (await Promise.all(stops.map((stop) => stop()))).flat()
      expect([runs.length, peak(runs)]).toEqual([10, 1])
      expect(Math.min(...runs.map(({ start }) => start))).toBeGreaterThan(expiredAt)
    })
  })

  it("four producers that replace ten keys are all answered, and each key's last payload runs last", async () => {
    const job = makeJob("replaced")
    const stop = await fleet.run({ name: "replaced" })
    const random = makeRandom(2)
    const calls = []
    const replace = Effect.gen(function* () {
      const call = { key: `${random.below(10)}`, began: machineTime() }
      const n = calls.push(call) - 1
      yield* job.enqueue({ key: call.key, n, sleep: 2 }, { dedupe: { key: call.key, onConflict: "replace" } })
      call.answered = machineTime()
    })
    await fleet.produce(Effect.all(Array(600).fill(replace), { concurrency: 4 }))
    await fleet.idle("replaced")

    const byKey = groupBy(await stop(), ({ payload }) => payload.key)
    expect(byKey.size).toBe(10)
    for (const [key, runs] of byKey) {
      const last = calls[runs.at(-1).payload.n]
      expect(calls.filter((call) => call.key === key && call.began > last.answered)).toEqual([])
      expect(peak(runs)).toBe(1)
    }
  })

  it("ten jobs of one key start among the first, though 20,000 of another came before them", async () => {
    const options = { maxConcurrency: 4, perKey: {} }
    const job = makeJob("fair", options)
    await fleet.produce(job.enqueueAll(times(20_000, () => ({ key: "big" }))))
    await fleet.produce(job.enqueueAll(times(10, () => ({ key: "small" }))))
    const stop = await fleet.run({ name: "fair", job: options })
    await until(async () => (await fleet.count("fair", ["completed"])) >= 100)
    await stop()
    const first = await query(
      fleet.url,
      "select key from millrace.jobs where name = 'fair' order by started_at limit 24"
    )
    expect(first.filter(({ key }) => key === "small")).toHaveLength(10)
  })
})
