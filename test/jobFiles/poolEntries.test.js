/* What the options mean, on the memory store under a test clock. */
import { catalogOf, loadJobFiles } from "#internal/jobFiles/catalog.js"
import { loadSettings } from "#internal/jobFiles/config.js"
import { poolsOf } from "#internal/jobFiles/pools.js"
import { makeResources } from "#internal/jobFiles/ctx/resources.js"
import { fromDefinition } from "#internal/job/client.js"
import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Logger } from "effect"
import { TestClock } from "effect/testing"
import { TestJobs } from "millrace/testing"
import { tempProject } from "../support/index.js"
import { configFile, jobFiles } from "./support.js"

const [second, minute, hour] = [1000, 60_000, 3_600_000]

/** A project of one job, whose handler records when it starts and then does `work`. */
const setUp = Effect.fnUntraced(function* (options, work = () => {}, config = {}) {
  const folder = tempProject({
    ...jobFiles({ a: `{ ${options} handler() {} }` }),
    "millrace.config.js": configFile(config)
  })
  const clock = yield* Clock.Clock
  const starts = []
  const handler = (ctx) => {
    starts.push(clock.currentTimeMillisUnsafe())
    return work(ctx, starts.length)
  }
  const settings = yield* loadSettings(folder, {})
  const [file] = yield* loadJobFiles(settings)
  const jobs = [{ ...file, options: { ...file.options, handler } }]
  const pools = poolsOf(yield* makeResources(settings, catalogOf(settings, jobs)), jobs, true)
  const job = fromDefinition(file.definition)
  return {
    starts,
    job,
    config: pools[0].members[0],
    pool: pools[0],
    drain: (advance) => TestJobs.drain(pools, { advance })
  }
})

const test = (name, body) =>
  it.effect(name, () => Effect.gen(body).pipe(Effect.provide([TestJobs.layer, Logger.layer([])])))

const fail = () => {
  throw new Error("no")
}

const gaps = (times) => times.slice(1).map((time, index) => time - times[index])

describe("retries", () => {
  test("are none by default", function* () {
    const { starts, job, drain } = yield* setUp("", fail)
    yield* job.enqueue()
    yield* drain(minute)
    expect(starts).toEqual([0])
    expect(yield* TestJobs.list(job)).toMatchObject([{ state: "dead" }])
  })

  test("make one attempt more than their number, 1 s, 2 s and 4 s apart", function* () {
    const { starts, job, drain } = yield* setUp("retries: 3,", fail)
    yield* job.enqueue()
    yield* drain(minute)
    expect(gaps(starts)).toEqual([second, 2 * second, 4 * second])
  })

  test("double from backoffMs, up to an hour", function* () {
    const { starts, job, drain } = yield* setUp(`retries: 3, backoffMs: ${20 * minute},`, fail)
    yield* job.enqueue()
    yield* drain(2 * hour)
    expect(gaps(starts)).toEqual([20 * minute, 40 * minute, hour])
  })

  test("follow at once with a backoffMs of 0", function* () {
    const { starts, job, drain } = yield* setUp("retries: 2, backoffMs: 0,", fail)
    yield* job.enqueue()
    yield* drain(second)
    expect(starts).toEqual([0, 0, 0])
  })
})

describe("limits", () => {
  test("throughput holds both windows at once", function* () {
    const { starts, job, drain } = yield* setUp("throughput: { maxPerSecond: 2, maxPerMinute: 3 },")
    yield* job.enqueueAll([1, 2, 3, 4])
    yield* drain(2 * minute)
    expect(starts.map((time) => Math.floor(time / second))).toEqual([0, 0, 1, 60])
  })

  test("an ordered key waits for its earlier job's retry, and other keys do not", function* () {
    const seen = []
    const work = ({ payload, job }) => {
      if (payload.n === 1 && job.attempt === 1) fail()
      seen.push(payload.n)
    }
    const { job, drain } = yield* setUp("retries: 1, perKey: { key: (p) => p.user, ordered: true },", work)
    yield* job.enqueueAll([
      { user: 7, n: 1 },
      { user: 7, n: 2 },
      { user: 8, n: 3 }
    ])
    yield* drain(minute)
    expect(seen).toEqual([3, 1, 2])
  })

  test("a job is in the default queue, whose pool has the config's concurrency", function* () {
    expect((yield* setUp("")).pool).toMatchObject({ name: "default", concurrency: 10 })
    const { pool } = yield* setUp("queue: 'mail',", undefined, { jobs: { concurrency: 3 } })
    expect(pool).toMatchObject({ name: "mail", concurrency: 3 })
  })
})

describe("staleTimeout", () => {
  test("is the job's, else the config's, else 5 minutes", function* () {
    const jobs = { staleTimeoutMs: minute }
    expect((yield* setUp("staleTimeout: 5000,", undefined, { jobs })).config.maxJobDuration).toBe(5000)
    expect((yield* setUp("", undefined, { jobs })).config.maxJobDuration).toBe(minute)
    expect((yield* setUp("")).config.maxJobDuration).toBe(5 * minute)
  })

  test("gives a lease that runs out within it or 2 minutes, with time left to notice", function* () {
    expect((yield* setUp("")).config.visibilityTimeout).toBe(2 * minute - 5 * second)
    expect((yield* setUp("staleTimeout: 10_000,")).config.visibilityTimeout).toBe(8 * second)
  })
})

describe("schedule", () => {
  test("runs a cron job at each tick, in UTC or its timeZone", function* () {
    const utc = yield* setUp("schedule: '30 1 * * *',")
    const oslo = yield* setUp("name: 'b', schedule: '30 3 * * *', timeZone: 'Europe/Oslo',")
    yield* utc.drain(2 * hour)
    yield* oslo.drain(hour)
    expect([utc.starts, oslo.starts]).toEqual([[1.5 * hour], [2.5 * hour]])
  })

  test("gives a tick a job while the last one's has not ended, only with overlap", function* () {
    const options = "schedule: '* * * * *', retries: 1, backoffMs: 3_600_000,"
    const skipping = yield* setUp(options, () => Promise.reject(new Error("later")))
    const allowing = yield* setUp(`name: 'b', overlap: 'allow', ${options}`, () => Promise.reject(new Error("later")))
    yield* skipping.drain(3 * minute)
    yield* allowing.drain(3 * minute)
    expect([skipping.starts.length, allowing.starts.length]).toEqual([1, 3])
  })

  test("runs the ticks that were missed as catchUp says", function* () {
    const { starts, drain } = yield* setUp("schedule: '* * * * *', catchUp: 'all', overlap: 'allow',")
    yield* drain(0)
    yield* TestClock.adjust(3 * minute)
    yield* drain(0)
    expect(starts).toHaveLength(3)
  })

  test("runs one continuous loop, a second from start to start, with no time limit", function* () {
    const { starts, drain, config } = yield* setUp("schedule: 'continuous',")
    yield* drain(3500)
    expect(starts).toEqual([0, 1000, 2000, 3000])
    expect(config["~millrace/WorkerConfig"].maxDuration).toBeUndefined()
  })

  test("takes cooldownMs, maxConcurrency and staleTimeout for a loop", function* () {
    const { starts, drain, config } = yield* setUp(
      "schedule: 'continuous', cooldownMs: 400, maxConcurrency: 2, staleTimeout: 50,"
    )
    yield* drain(500)
    expect(starts).toEqual([0, 0, 400, 400])
    expect(config["~millrace/WorkerConfig"].maxDuration).toBe(50)
  })

  test("runs a loop back to back with a cooldownMs of 0", function* () {
    const { starts, drain } = yield* setUp("schedule: 'continuous', cooldownMs: 0,", (_, count) => count >= 5 && fail())
    yield* drain(500)
    expect(starts).toEqual([0, 0, 0, 0, 0])
  })

  test("paces loops to their throughput", function* () {
    const options = "schedule: 'continuous', cooldownMs: 0, maxConcurrency: 2, throughput: { maxPerSecond: 5 },"
    const { starts, drain } = yield* setUp(options)
    yield* drain(3000)
    expect(starts.length).toBeGreaterThanOrEqual(10)
    expect(starts.slice(5).every((time, index) => time - starts[index] > second)).toBe(true)
  })
})
