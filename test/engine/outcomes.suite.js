/** How an attempt ends, and what becomes of its job. */
import { Clock, Data, Effect, Fiber, Schedule, Schema } from "effect"
import { DeadLetter, Job, Nack, Retry, WorkerConfig, WorkerPool } from "millrace"
import { describe, expect } from "vitest"
import { modes } from "./modes.js"
import { ended, eventually, failureOf, makeGate, makeJob, pass, recordingHooks, stored, work } from "./support.js"

class Declined extends Data.TaggedError("Declined") {}

export function outcomes(test, kind) {
  describe.each(Object.entries(modes))("a %s handler", (mode, toConfig) => {
    test("completes its job and stores the result", function* () {
      const job = makeJob()
      const attempts = []
      const before = yield* Clock.currentTimeMillis
      const { id, status } = yield* job.enqueue("a")
      yield* work(toConfig(job, (payload, attempt) => Effect.sync(() => (attempts.push(attempt), `${payload}!`))))
      expect(yield* job.await(id)).toBe("a!")
      expect(status).toBe("inserted")
      expect(attempts).toMatchObject([{ id, number: 1, isLast: false }])
      expect(Math.abs(attempts[0].enqueuedAt.epochMilliseconds - before)).toBeLessThan(10_000)
    })

    test("uses a retry for every kind of failure, and dead-letters the job with the last", function* () {
      const failures = [
        () => new Retry({ reason: "Not yet" }),
        () => Effect.fail("a string"),
        () => Effect.die(new Error("A defect")),
        () => Effect.interrupt,
        () => JSON.parse("{"),
        () => new Declined({ code: 402 })
      ]
      const job = makeJob({ retries: 5 })
      const [seen, events] = [[], []]
      const handler = (_, { number, isLast }) => (seen.push([number, isLast]), failures[number - 1]())
      const { id } = yield* job.enqueue("a")
      yield* work(toConfig(job, handler, { hooks: recordingHooks(events) }))
      expect(yield* ended(job)).toEqual(["dead/6"])
      expect(seen).toEqual([1, 2, 3, 4, 5, 6].map((number) => [number, number === 6]))
      expect(yield* failureOf(job, id)).toMatchObject({ state: "dead", reason: "Declined: { code: 402 }" })
      yield* eventually(() => events.length === 6)
      expect(events.toSorted()).toEqual(["dead a", ...Array(5).fill("retry a")])
    })

    test("puts a nacked job back after its delay, with no retry used", function* (logs) {
      const job = makeJob({ retries: 0 })
      const [starts, events] = [[], []]
      const handler = Effect.fnUntraced(function* (_, { number }) {
        starts.push(yield* Clock.currentTimeMillis)
        return starts.length < 3 ? yield* new Nack({ delay: 40 }) : `attempt ${number}`
      })
      const { id } = yield* job.enqueue("a")
      yield* work(toConfig(job, handler, { hooks: recordingHooks(events) }))
      expect(yield* ended(job)).toEqual(["completed/1"])
      expect(yield* job.await(id)).toBe("attempt 1")
      expect(starts[2] - starts[0]).toBeGreaterThanOrEqual(78)
      yield* eventually(() => events.length > 0)
      expect([events, logs]).toEqual([["success a"], []])
    })

    test("dead-letters its job at once when it asks to", function* () {
      const job = makeJob()
      const { id } = yield* job.enqueue("a")
      yield* work(toConfig(job, () => new DeadLetter({ reason: "No such account" })))
      expect(yield* ended(job)).toEqual(["dead/1"])
      expect((yield* failureOf(job, id)).reason).toBe("No such account")
    })

    test("is stopped at its time limit, before the next attempt starts", function* () {
      const job = makeJob({ retries: 1, backoff: Schedule.spaced(0) })
      const events = []
      const handler = Effect.fnUntraced(function* (_, { number }) {
        events.push(`start ${number}`)
        yield* Effect.addFinalizer(() => Effect.map(Effect.sleep(30), () => events.push(`stop ${number}`)))
        return yield* Effect.never
      })
      const { id } = yield* job.enqueue("a")
      yield* work(toConfig(job, handler, { maxJobDuration: 30 }))
      expect((yield* failureOf(job, id)).reason).toBe("The handler was stopped at its time limit of 30ms.")
      expect(events).toEqual(["start 1", "stop 1", "start 2", "stop 2"])
    })

    test("leaves its job ready and uncharged at shutdown, once it has stopped", function* () {
      const job = makeJob({ retries: 0 })
      const [started, stopping, mayStop] = [makeGate(), makeGate(), makeGate()]
      const stop = Effect.andThen(stopping.open, mayStop.opened)
      yield* job.enqueue("a")
      const pools = yield* work(toConfig(job, () => Effect.ensuring(Effect.andThen(started.open, Effect.never), stop)))
      yield* started.opened
      const shutdown = yield* Effect.forkChild(WorkerPool.shutdown(pools))
      yield* stopping.opened
      // A transaction has the embedded database to itself.
      if (kind !== "embedded" || mode !== "transactional") expect((yield* stored(job))[0].state).toBe("running")
      yield* mayStop.open
      yield* Fiber.join(shutdown)
      expect(yield* stored(job)).toMatchObject([{ state: "waiting", attempts: 0 }])
      yield* work(toConfig(job, () => Effect.succeed("done")))
      expect(yield* ended(job)).toEqual(["completed/1"])
    })

    if (kind === "embedded" && mode === "transactional") return

    test("is interrupted when its job is cancelled, and no hook runs", function* () {
      const job = makeJob()
      const [started, stopped, events] = [makeGate(), makeGate(), []]
      const handler = () => Effect.ensuring(Effect.andThen(started.open, Effect.never), stopped.open)
      const { id } = yield* job.enqueue("a")
      const pools = yield* work(toConfig(job, handler, { hooks: recordingHooks(events) }))
      yield* started.opened
      expect(yield* job.cancel(id)).toBe(true)
      yield* stopped.opened
      expect((yield* failureOf(job, id)).state).toBe("cancelled")
      expect(yield* job.cancel(id)).toBe(false)
      yield* WorkerPool.shutdown(pools)
      expect(events).toEqual([])
    })

    test("runs a job whose result cannot be stored only once", function* (logs) {
      const job = makeJob()
      const results = { wrong: 7, huge: "x".repeat(2 ** 20) }
      const [wrong, huge] = yield* job.enqueueAll(["wrong", "huge"])
      yield* work(toConfig(job, (payload) => Effect.succeed(results[payload])))
      expect(yield* ended(job)).toEqual(["completed/1", "completed/1"])
      expect(yield* failureOf(job, wrong.id)).toMatchObject({
        state: "no-result",
        reason: expect.stringContaining("Expected string")
      })
      expect((yield* failureOf(job, huge.id)).reason).toContain("the limit is 1 MiB")
      yield* eventually(() => logs.length === 2)
      expect(logs.map(({ level, id }) => `${level} ${id}`).toSorted()).toEqual(
        [`Error ${wrong.id}`, `Error ${huge.id}`].toSorted()
      )
    })
  })

  test("a handler that returns a promise fails with the mend, and leaves no transaction open", function* () {
    const job = makeJob({ retries: 12 })
    const { id } = yield* job.enqueue("a")
    yield* work(WorkerConfig.transactional(job, async () => "done"))
    expect((yield* failureOf(job, id)).reason).toContain("must return an Effect")
  })

  test("the end of the backoff Schedule is the end of the retries", function* () {
    const job = makeJob({ backoff: Schedule.recurs(2) })
    const last = []
    yield* job.enqueue("a")
    yield* work(WorkerConfig.make(job, (_, { isLast }) => Effect.fail(last.push(isLast))))
    expect(yield* ended(job)).toEqual(["dead/3"])
    expect(last).toEqual([false, false, true])
  })

  test("a Retry's own delay replaces the backoff", function* () {
    const job = makeJob({ backoff: Schedule.spaced("1 day") })
    const handler = (_, { number }) => (number > 1 ? Effect.succeed("") : new Retry({ reason: "Soon", delay: 20 }))
    yield* job.enqueue("a")
    yield* work(WorkerConfig.make(job, handler))
    expect(yield* ended(job)).toEqual(["completed/2"])
  })

  for (const [hold, expected] of [
    ["key", ["a1", "b1", "wait"]],
    ["job", ["a1", "wait"]]
  ]) {
    test(`a nack can hold its whole ${hold}`, function* () {
      const job = makeJob({ perKey: { key: (payload) => payload[0] } })
      const other = makeJob({}, "other")
      const started = []
      const handler = (payload) =>
        started.push(payload) === 1 ? new Nack({ delay: "1 hour", hold }) : Effect.succeed("")
      yield* job.enqueueAll(["a1", "a2", "b1"])
      yield* work([WorkerConfig.make(job, handler), WorkerConfig.make(other, handler)], { concurrency: 1 })
      yield* eventually(() => started.length === expected.length - 1)
      yield* other.await((yield* other.enqueue("wait", { priority: 1 })).id)
      expect(started).toEqual(expected)
    })
  }

  test("only the job whose payload no longer fits is dead-lettered, and its payload is kept", function* () {
    const before = Job.make("work", { payload: Schema.Struct({ size: Schema.Unknown }) })
    const after = Job.make("work", { payload: Schema.Struct({ size: Schema.Number }) })
    const [, bad] = yield* before.enqueueAll([{ size: 1 }, { size: "large" }, { size: 3 }])
    const batches = []
    const handler = (claims) => {
      batches.push(claims.map(({ payload }) => payload.size))
      return Effect.forEach(claims, (claim) => claim.ack())
    }
    yield* work(WorkerConfig.batched(after, handler, { batchSize: 10 }))
    expect(yield* ended(after)).toEqual(["completed/1", "dead/1", "completed/1"])
    expect(batches).toEqual([[1, 3]])
    expect((yield* failureOf(after, bad.id)).reason).toMatch(/does not fit the job's schema[^]*size/)
    expect((yield* stored(after))[1].payload).toBe('{"size":"large"}')
  })

  test("a job that a manual handler leaves unsettled uses a retry, and waits out its visibility", function* () {
    const job = makeJob({ retries: 1 })
    const starts = []
    const handler = () => Effect.map(Clock.currentTimeMillis, (now) => starts.push(now))
    const { id } = yield* job.enqueue("a")
    yield* work(WorkerConfig.manual(job, handler, { visibilityTimeout: 1500 }))
    expect((yield* failureOf(job, id)).reason).toBe("The handler returned without settling the job.")
    expect(starts).toHaveLength(2)
    expect(starts[1] - starts[0]).toBeGreaterThanOrEqual(1499)
  })

  test("a batch's failure falls on its unsettled claims only, and a second settlement does nothing", function* () {
    const job = makeJob({ retries: 0 })
    const events = []
    const handler = Effect.fnUntraced(function* (claims) {
      for (const claim of claims.slice(0, 7)) yield* claim.ack("first")
      yield* claims[7].fail(new Retry({ reason: "Its own" }))
      yield* claims[0].ack("second")
      yield* claims[1].fail(new DeadLetter({ reason: "Too late" }))
      yield* claims[2].nack()
      yield* claims[7].ack("second")
      throw new Error("Thrown")
    })
    const jobs = yield* job.enqueueAll([..."0123456789"])
    yield* work(WorkerConfig.batched(job, handler, { batchSize: 10, hooks: recordingHooks(events) }))
    yield* ended(job)
    const endings = yield* Effect.forEach(jobs, ({ id }) =>
      Effect.catch(job.await(id), ({ reason }) => Effect.succeed(reason))
    )
    expect(endings).toEqual([...Array(7).fill("first"), "Its own", "Thrown", "Thrown"])
    yield* eventually(() => events.length === 10)
    expect(events).toEqual([..."0123456789"].map((n) => `${n < 7 ? "success" : "dead"} ${n}`))
  })

  test("cancelling one job of a batch costs the others no retry", function* () {
    const job = makeJob({ retries: 0 })
    const batches = []
    const handler = (claims) =>
      batches.push(claims.map(({ payload }) => payload)) === 1
        ? Effect.never
        : Effect.forEach(claims, (claim) => claim.ack(""))
    const [, second] = yield* job.enqueueAll(["a", "b", "c"])
    yield* work(WorkerConfig.batched(job, handler, { batchSize: 3 }))
    yield* eventually(() => batches.length === 1)
    yield* job.cancel(second.id)
    expect(yield* ended(job)).toEqual(["completed/1", "cancelled/1", "completed/1"])
    expect(batches.map((batch) => batch.join(""))).toEqual(["abc", "ac"])
  })

  test("a claim that outlives its handler can no longer settle the job", function* () {
    const job = makeJob({ retries: 0 })
    let kept
    yield* job.enqueue("a")
    yield* work(WorkerConfig.manual(job, (claim) => Effect.sync(() => (kept = claim))))
    expect(yield* ended(job)).toEqual(["dead/1"])
    expect((yield* Effect.flip(kept.ack("late")))._tag).toBe("LeaseLost")
    expect(yield* ended(job)).toEqual(["dead/1"])
  })

  test("jobs start by priority, then in the order enqueued, and none before its time", function* () {
    const job = makeJob()
    const started = []
    const enqueuedAt = yield* Clock.currentTimeMillis
    const later = [yield* job.enqueue("", { delay: 300 }), yield* job.enqueue("", { runAt: enqueuedAt + 300 })]
    yield* job.enqueueAll(["c", "b1", "a", "b2"], (payload) => ({ priority: { a: -1, c: 1 }[payload] }))
    const handler = (payload) => Effect.map(Clock.currentTimeMillis, (now) => (started.push(payload), String(now)))
    yield* work(WorkerConfig.make(job, handler), { concurrency: 1, pollInterval: "1 hour" })
    yield* ended(job)
    expect(started.filter(Boolean)).toEqual(["a", "b1", "b2", "c"])
    for (const { id } of later) expect(Number(yield* job.await(id))).toBeGreaterThanOrEqual(enqueuedAt + 299)
  })

  test("a job whose name the worker does not know waits untouched", function* () {
    const [known, unknown] = [makeJob(), makeJob({}, "next-release")]
    yield* unknown.enqueue("a", { priority: -1 })
    yield* work(WorkerConfig.make(known, Effect.succeed), { concurrency: 1 })
    yield* known.await((yield* known.enqueue("b")).id)
    yield* pass(20)
    expect(yield* stored(unknown)).toMatchObject([{ state: "waiting", attempts: 0 }])
  })
}
