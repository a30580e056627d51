import { Effect, Fiber } from "effect"
import { expect } from "vitest"
import { describe } from "#internal/util/failure.js"
import * as op from "../operations.js"

export default (test) => {
  test("completes a job with its result, and tells whoever waits", function* () {
    const job = yield* op.running("x")
    const waiting = yield* Effect.forkChild(op.awaitEnd(job.id), { startImmediately: true })
    expect(yield* op.settle(job, op.completed({ n: 1 }))).toBeUndefined()
    const ending = { id: job.id, name: "a", state: "completed", result: '{"n":1}', reason: undefined }
    expect(yield* Fiber.join(waiting)).toMatchObject(ending)
    expect(yield* op.list()).toMatchObject([{ state: "completed", attempts: 1 }])
  })

  test("notes why a completed job has no result", function* () {
    const job = yield* op.running("x")
    yield* op.settle(job, { _tag: "Completed", result: undefined, unstored: "too large" })
    expect(yield* op.awaitEnd(job.id)).toMatchObject({ state: "completed", result: undefined, reason: "too large" })
  })

  for (const [outcome, delay, charged] of [
    [op.retry(500), 500, { attempts: 1, crashes: 0 }],
    [op.nack(500), 500, { attempts: 0, crashes: 0 }],
    [op.crashed, 0, { attempts: 0, crashes: 1 }],
    [op.released, 0, { attempts: 0, crashes: 0 }]
  ]) {
    test(`puts a job back on ${outcome._tag}, charging it only what that costs`, function* () {
      yield* op.settle(yield* op.running("x"), outcome)
      if (delay > 0) expect(yield* op.settleAndClaim([], {})).toMatchObject({ batches: [], dueIn: delay })
      yield* op.advance(delay)
      expect(yield* op.claim()).toMatchObject([charged])
    })
  }

  test("gives a released job its old place, and a retried one a new place", function* () {
    yield* op.enqueueAll([op.job("retried"), op.job("released"), op.job("untouched")])
    const [first, second] = yield* op.claim({ slots: 2 })
    yield* op.advance(10)
    yield* op.settle(first, op.retry(0))
    yield* op.settle(second, op.released)
    expect(yield* op.claimLabels()).toEqual(["released", "untouched", "retried"])
  })

  test("keeps a dead job until it is retried, with its retries whole", function* () {
    const job = yield* op.running("x")
    expect(yield* op.retryDead(job.id)).toBe("not-found")
    yield* op.settle(job, op.dead("why"))
    expect(yield* op.awaitEnd(job.id)).toMatchObject({ state: "dead", reason: "why" })
    expect(yield* op.claim()).toEqual([])
    expect(yield* op.retryDead(job.id)).toBe("retried")
    expect(yield* op.claim()).toMatchObject([{ id: job.id, attempts: 0 }])
  })

  test("matches each outcome of a batch to its job, in any order", function* () {
    yield* op.enqueueAll(op.many(5))
    const jobs = yield* op.claim()
    const { mismatches } = yield* op.settleAndClaim([
      { ...jobs[4], outcome: op.completed("four") },
      { ...jobs[1], outcome: op.dead() },
      { ...jobs[3], token: "999999999", outcome: op.completed("stale") },
      { ...jobs[0], outcome: op.completed("zero") },
      { ...jobs[2], outcome: op.retry(10) }
    ])
    expect([...mismatches]).toEqual([[2, "lost"]])
    expect(Object.values(yield* op.states())).toEqual(["completed", "dead", "waiting", "running", "completed"])
    expect((yield* op.awaitEnd(jobs[0].id)).result).toBe('"zero"')
    expect((yield* op.awaitEnd(jobs[4].id)).result).toBe('"four"')
  })

  test("records an error that PostgreSQL's text cannot hold, beside the other outcomes", function* () {
    yield* op.enqueueAll(op.many(3))
    const jobs = yield* op.claim()
    const failure = describe(new Error("a\0b\ud800c"))
    const outcomes = [{ ...op.retry(10), failure }, { ...op.dead(), failure }, op.completed()]
    yield* op.settleAndClaim(jobs.map((job, index) => ({ ...job, outcome: outcomes[index] })))
    expect(Object.values(yield* op.states())).toEqual(["waiting", "dead", "completed"])
    expect((yield* op.awaitEnd(jobs[1].id)).reason).toBe("a\uFFFDb\uFFFDc")
  })

  for (const [outcome, state] of [
    [op.completed(), "completed"],
    [op.retry(10), "waiting"],
    [op.dead(), "dead"]
  ]) {
    test(`does nothing when ${outcome._tag} is sent again, and says so`, function* () {
      const job = yield* op.running("x")
      yield* op.settle(job, outcome)
      expect(yield* op.settle(job, outcome)).toBe(state)
      expect(yield* op.list()).toMatchObject([{ state, attempts: 1 }])
    })
  }

  test("tells an old claim of a job from the new one in the same batch", function* () {
    const old = yield* op.running("x")
    yield* op.settle(old, op.released)
    const [current] = yield* op.claim()
    const { mismatches } = yield* op.settleAndClaim([
      { ...current, outcome: op.completed("current") },
      { ...old, outcome: op.dead() }
    ])
    expect([...mismatches]).toEqual([[1, "lost"]])
    expect((yield* op.awaitEnd(old.id)).result).toBe('"current"')
  })

  test("cancels a waiting job once, and only under its own name", function* () {
    const { id } = yield* op.enqueue("x", { delay: 10 })
    expect(yield* op.cancel(id, "b")).toBe(false)
    expect(yield* op.cancel(id, "a")).toBe(true)
    expect(yield* op.cancel(id, "a")).toBe(false)
    yield* op.advance(10)
    expect(yield* op.claim()).toEqual([])
    expect(yield* op.awaitEnd(id)).toMatchObject({ state: "cancelled" })
  })

  for (const outcome of [op.completed(1), op.retry(0), op.dead(), op.released]) {
    test(`ends a running job that was cancelled as cancelled, even on ${outcome._tag}`, function* () {
      const job = yield* op.running("x")
      expect([yield* op.cancel(job.id), yield* op.cancel(job.id)]).toEqual([true, false])
      expect(yield* op.states()).toEqual({ x: "running" })
      expect(yield* op.settle(job, outcome)).toBe("cancelled")
      expect(yield* op.awaitEnd(job.id)).toMatchObject({ state: "cancelled", result: undefined })
    })
  }

  test(
    "keeps no trace of a completed job when no history is kept, but keeps a dead one",
    function* () {
      const job = yield* op.running("completed")
      yield* op.settle(job)
      expect(yield* op.settle(job)).toBe("gone")
      yield* op.cancel((yield* op.enqueue("cancelled")).id)
      yield* op.settle(yield* op.running("dead"), op.dead())
      expect(yield* op.states()).toEqual({ dead: "dead" })
    },
    { retention: 0 }
  )
}
