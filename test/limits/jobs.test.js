// Limits, keys, dedupe and dependencies as a user meets them, under TestClock.
import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Schedule, Schema, Stream } from "effect"
import { Admin, DeadLetter, Job, JobStore, Nack, WorkerConfig, WorkerPool } from "millrace"
import { TestJobs } from "millrace/testing"
import { busiest, peak } from "./fleet.js"
import { makeJob } from "./jobs.js"

const test = (title, body) => it.effect(title, () => Effect.provide(Effect.gen(body), TestJobs.layer))
const times = (count, payload) => Array.from({ length: count }, (_, n) => ({ n, ...payload }))

/** Drains the jobs' queue, and gives each run with its times. `handle` gets the payload and the run's position. */
const drain = Effect.fnUntraced(function* (jobs, advance, { handle = () => Effect.void, ...pool } = {}) {
  const runs = []
  const handler = Effect.fnUntraced(function* (payload) {
    const run = { ...payload, start: yield* Clock.currentTimeMillis }
    run.end = run.start + (payload.sleep ?? 0)
    const position = runs.push(run) - 1
    yield* Effect.sleep(payload.sleep ?? 0)
    yield* handle(payload, position)
  })
  const configs = [jobs].flat().map((job) => WorkerConfig.make(job, handler))
  yield* TestJobs.drain([WorkerPool.named([jobs].flat()[0].queue, configs, pool)], { advance })
  return runs
})

const startsOf = (runs) => runs.map(({ start }) => start)

describe("a limit under backlog", () => {
  test("on concurrency is used in full", function* () {
    const job = makeJob("a", { maxConcurrency: 3 })
    yield* job.enqueueAll(times(30, { sleep: 1_000 }))
    const runs = yield* drain(job, "10 seconds")
    expect([runs.length, peak(runs), runs.at(-1).end]).toEqual([30, 3, 10_000])
  })

  test("per second is used to at least 90%, with a margin for the service being called", function* () {
    const job = makeJob("a", { throughput: { maxPerSecond: 10 } })
    yield* job.enqueueAll(times(300))
    const starts = startsOf(yield* drain(job, "20 seconds"))
    expect(busiest(starts, 1_050)).toBe(10)
    expect(starts.length).toBeGreaterThanOrEqual(0.9 * 200)
  })

  test("per second and per minute holds in every window, after one job and then a burst", function* () {
    const job = makeJob("a", { throughput: { maxPerSecond: 10, maxPerMinute: 100 } })
    yield* job.enqueue({})
    yield* job.enqueueAll(times(400), { delay: 990 })
    const starts = startsOf(yield* drain(job, "3 minutes"))
    expect([busiest(starts, 1_000), busiest(starts, 60_000), starts.length]).toEqual([10, 100, 300])
  })

  test("costs the jobs that wait no attempt, and the pool no slot", function* () {
    const [slow, free] = [makeJob("a", { throughput: { maxPerMinute: 1 }, retries: 0 }), makeJob("b", { queue: "a" })]
    yield* slow.enqueueAll(times(3, { key: "slow" }))
    yield* free.enqueue({ key: "free" })
    const runs = yield* drain([slow, free], "3 minutes", { concurrency: 1 })
    expect(runs.find(({ key }) => key === "free").start).toBe(0)
    expect(
      (yield* TestJobs.list(slow)).filter(({ state, attempts }) => state === "completed" && attempts === 1)
    ).toHaveLength(3)
  })

  test("is the worker's and not the producer's, unless an operator overrides it", function* () {
    const enqueue = makeJob("a", { maxConcurrency: 1 }).enqueueAll(times(6, { sleep: 1_000 }))
    const job = makeJob("a", { maxConcurrency: 2 })
    yield* enqueue
    expect(peak(yield* drain(job, "1 minute"))).toBe(2)
    yield* Effect.provide(
      Admin.Admin.use((admin) => admin.overrideLimits("a", { maxConcurrency: 5 })),
      Admin.layer
    )
    yield* enqueue
    expect(peak(yield* drain(job, "1 minute"))).toBe(5)
  })
})

describe("keys", () => {
  test("each have their own throughput", function* () {
    const job = makeJob("a", { perKey: { throughput: { maxPerMinute: 2 } } })
    yield* job.enqueueAll([...times(5, { key: "x" }), ...times(2, { key: "y" })])
    const runs = yield* drain(job, "90 seconds")
    expect(
      runs
        .map(({ key, start }) => `${key}${Math.floor(start / 60_000)}`)
        .toSorted()
        .join()
    ).toBe("x0,x0,x1,x1,y0,y0")
  })

  test("that are ordered wait out the backoff of their head", function* () {
    const job = makeJob("a", { perKey: { ordered: true }, backoff: Schedule.spaced("5 seconds") })
    yield* job.enqueueAll(times(3, { key: "x" }))
    const runs = yield* drain(job, "1 minute", {
      handle: (_, position) => (position === 0 ? Effect.fail("no") : Effect.void)
    })
    expect(runs.map(({ n, start }) => `${n}@${start}`)).toEqual(["0@0", "0@5000", "1@5000", "2@5000"])
  })

  for (const [hold, otherKeyStarts] of [
    ["key", 0],
    ["job", 30_000]
  ]) {
    test(`are held back by Nack with hold "${hold}"`, function* () {
      const job = makeJob("a", { perKey: {} })
      yield* job.enqueueAll([...times(2, { key: "x" }), { key: "y" }])
      const handle = (_, position) =>
        position === 0 ? Effect.fail(new Nack({ delay: "30 seconds", hold })) : Effect.void
      const runs = yield* drain(job, "1 minute", { handle, concurrency: 1 })
      expect(startsOf(runs.filter(({ key }) => key === "x"))).toEqual([0, 30_000, 30_000])
      expect(runs.find(({ key }) => key === "y").start).toBe(otherKeyStarts)
    })
  }
})

describe("what cannot work is refused, naming the field", () => {
  it.for([
    [{ maxConcurrency: 0 }, "maxConcurrency must be a whole number from 1"],
    [{ throughput: { maxPerSecond: 0.5 } }, "throughput.maxPerSecond must be a whole number"],
    [{ throughput: { maxPerHour: 5 } }, "throughput.maxPerHour is not an option"],
    [{ perKey: { maxConcurrency: 2 } }, "perKey.key is missing"],
    [{ perKey: { key: String, ordered: true, maxConcurrency: 2 } }, "perKey.maxConcurrency must be 1 or left out"]
  ])("where a job is defined with %j", ([options, message]) => {
    expect(() => Job.make("a", options)).toThrow(message)
  })

  for (const [options, message, key = "k"] of [
    [{ delay: 5 }, "cannot take delay"],
    [{ runAt: 5 }, "cannot take runAt"],
    [{ priority: 1 }, "cannot take priority"],
    [{ dedupe: { key: "k" } }, "dedupe.onConflict is missing"],
    [{ dedupe: { onConflict: "ignore" } }, "dedupe.key must be a string"],
    [{ dedupe: { key: "\ud800", onConflict: "ignore" } }, "dedupe.key must be a string"],
    [{ after: ["1"], dedupe: { key: "k", onConflict: "replace" } }, "after cannot go with"],
    [{ after: ["404"] }, "there is no job 404"],
    [{}, "with no NUL", "a\0b"]
  ]) {
    test(`where an ordered job is enqueued with ${JSON.stringify({ key, ...options })}`, function* () {
      const job = makeJob("a", { perKey: { ordered: true } })
      const error = yield* Effect.flip(job.enqueueAll([{ key: "good" }, { key }], options))
      expect([error._tag, yield* TestJobs.list(job)]).toEqual(["InvalidPayload", []])
      expect(error.message).toContain(message)
    })
  }
})

describe("outcomes", () => {
  const Child = Job.make("child", { payload: Schema.Number, result: Schema.BigInt })
  const Parent = Job.make("parent", { result: Schema.Unknown })
  const children = WorkerConfig.make(Child, (n) =>
    n < 0 ? Effect.fail(new DeadLetter({ reason: "negative" })) : Effect.succeed(BigInt(n))
  )

  test("are typed, and include failures", function* () {
    const after = (yield* Child.enqueueAll([1, -1, 2])).map(({ id }) => id)
    yield* Child.cancel(after[2])
    yield* Parent.enqueue(undefined, { after, onFailure: "continue" })
    let seen
    const parent = WorkerConfig.make(Parent, (_, { id }) =>
      Effect.map(Stream.runCollect(Child.outcomes(id)), (outcomes) => void (seen = outcomes))
    )
    yield* TestJobs.drain([WorkerPool.named("default", [children, parent])])
    expect(seen).toMatchObject([
      { payload: 1, state: "completed", result: 1n },
      { payload: -1, state: "dead", reason: "negative" },
      { payload: 2, state: "cancelled" }
    ])
  })

  test("are read a page at a time, as the handler consumes them", function* () {
    const after = (yield* Child.enqueueAll(Array(2_000).fill(1))).map(({ id }) => id)
    const { id } = yield* Parent.enqueue(undefined, { after })
    yield* TestJobs.drain([WorkerPool.named("default", [children])])

    const store = yield* JobStore.JobStore
    let [read, consumed, mostHeld] = [0, 0, 0]
    const outcomes = (...args) =>
      Effect.tap(store.producer.outcomes(...args), (page) => Effect.sync(() => (read += page.length)))
    yield* Stream.runForEach(Child.outcomes(id), () =>
      Effect.sync(() => (mostHeld = Math.max(mostHeld, read - consumed++)))
    ).pipe(Effect.provideService(JobStore.JobStore, { ...store, producer: { ...store.producer, outcomes } }))
    expect([consumed, mostHeld]).toEqual([2_000, 200])
  })
})
