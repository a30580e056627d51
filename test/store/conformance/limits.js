import { Effect } from "effect"
import { expect } from "vitest"
import { minuteWindow, secondWindow } from "#internal/store/limits.js"
import * as op from "../operations.js"

const one = { limits: { maxConcurrency: 1 } }

export default (test) => {
  test("lets no more run than maxConcurrency, counting each job of a batch", function* () {
    const request = { names: { a: { limits: { maxConcurrency: 3 }, batchSize: 2 } } }
    yield* op.enqueueAll(op.many(9))
    const answer = yield* op.settleAndClaim([], request)
    expect(answer.batches).toMatchObject([{ limited: true, throttled: false, jobs: { length: 3 } }])
    expect(yield* op.claim(request)).toEqual([])
    const next = yield* op.settleAndClaim(op.settlements(op.claimed(answer).slice(1)), request)
    expect(op.claimed(next)).toMatchObject([{ attempts: 0 }, { attempts: 0 }])
  })

  test("gives the one slot to one of twenty racing claims", function* () {
    yield* op.enqueueAll(op.many(20))
    for (let round = 0; round < 3; round++) {
      const jobs = (yield* Effect.all(Array(20).fill(op.claim(one)), { concurrency: "unbounded" })).flat()
      expect(op.labels(jobs)).toEqual([round])
      yield* op.settleAll(jobs)
    }
  })

  for (const [how, end] of [
    ["is acked", (job) => op.transaction(op.ack(job))],
    ["goes into backoff", (job) => op.settle(job, op.retry(600_000))],
    ["is dead", (job) => op.settle(job, op.dead())],
    ["is reaped", () => op.maintain]
  ]) {
    test(`keeps a job's slot, even past its lease, until it ${how}`, function* () {
      const holder = yield* op.running("holder", {}, one)
      yield* op.enqueueAll(op.many(2))
      yield* op.advance(op.lease)
      expect(yield* op.claim(one)).toEqual([])
      yield* end(holder)
      expect(yield* op.claim(one)).toHaveLength(1)
    })
  }

  test("keeps a cancelled job's slot until its handler has stopped", function* () {
    const holder = yield* op.running("holder", {}, one)
    yield* op.enqueue("next")
    yield* op.cancel(holder.id)
    expect(yield* op.claim(one)).toEqual([])
    yield* op.settle(holder, op.released)
    expect(yield* op.claimLabels(one)).toEqual(["next"])
  })

  test("takes the limit from the claim, and counts jobs that started without it", function* () {
    yield* op.enqueueAll(op.many(6))
    yield* op.claim({ slots: 2 })
    expect(yield* op.claim({ limits: { maxConcurrency: 3 } })).toHaveLength(1)
  })

  test("spends no slot on a name that waits for its limit", function* () {
    yield* op.running("holder", {}, one)
    yield* op.enqueueAll([...op.many(3, { priority: -1 }), op.job("free", { name: "b" })])
    expect(yield* op.claimLabels({ slots: 1, names: { a: one, b: {} } })).toEqual(["free"])
  })

  test("slides the window over the starts, and says when it opens", function* () {
    const request = { limits: { maxPerSecond: 10 } }
    yield* op.running("first", {}, request)
    yield* op.advance(990)
    yield* op.enqueueAll(op.many(50))
    expect((yield* op.settleAndClaim([], request)).batches).toMatchObject([{ throttled: true, jobs: { length: 9 } }])
    expect(yield* op.dueIn(request)).toBe(secondWindow - 990)
    yield* op.advance(secondWindow - 991)
    expect(yield* op.claim(request)).toEqual([])
    yield* op.advance(1)
    expect(yield* op.claim(request)).toHaveLength(1)
    yield* op.advance(990)
    expect(yield* op.claim(request)).toHaveLength(9)
  })

  test("asks to be called again after the claim that uses up a window", function* () {
    yield* op.enqueueAll(op.many(3))
    expect(yield* op.dueIn({ limits: { maxPerSecond: 2 } })).toBeLessThanOrEqual(secondWindow)
  })

  test("applies both windows at once, through maintenance", function* () {
    const request = { limits: { maxPerSecond: 2, maxPerMinute: 5 } }
    yield* op.enqueueAll(op.many(10))
    for (const count of [2, 2, 1, 0]) {
      const jobs = yield* op.claim(request)
      expect(jobs).toHaveLength(count)
      yield* op.settleAll(jobs)
      yield* op.advance(2_000)
    }
    expect(yield* op.dueIn(request)).toBe(minuteWindow - 8_000)
    yield* op.advance(minuteWindow - 8_001)
    yield* op.maintain
    expect(yield* op.claim(request)).toEqual([])
    yield* op.advance(2)
    yield* op.maintain
    expect(yield* op.claim(request)).toHaveLength(2)
  })

  test("counts a retry as a start", function* () {
    const request = { limits: { maxPerSecond: 1 } }
    yield* op.settle(yield* op.running("x", {}, request), op.retry(0))
    expect(yield* op.claim(request)).toEqual([])
  })

  test("takes under a throughput limit only what can start at once", function* () {
    yield* op.enqueueAll(op.many(10))
    expect(yield* op.claim({ names: { a: { limits: { maxPerSecond: 9 }, promptSlots: 2 } } })).toHaveLength(2)
  })

  test("holds a whole name for the longest of its nacks, and no other name", function* () {
    yield* op.enqueueAll(op.many(2))
    const [first, second] = yield* op.claim()
    yield* op.settle(first, op.nack(2_000, "job"))
    yield* op.settle(second, op.nack(1_000, "job"))
    yield* op.enqueueAll([op.job("held"), op.job("held", { key: "k" }), op.job("free", { name: "b" })])
    yield* op.advance(1_999)
    const answer = yield* op.settleAndClaim([], { names: { a: {}, b: {} } })
    expect([op.labels(op.claimed(answer)), answer.dueIn]).toEqual([["free"], 1])
    yield* op.advance(1)
    expect(yield* op.claim()).toHaveLength(4)
  })

  test("release lifts the holds of a key, or all of a name", function* () {
    const release = (holds) => op.store(({ admin }) => admin.release(holds))
    for (const key of ["k", "l"]) yield* op.settle(yield* op.running(key, { key }), op.nack(60_000, "key"))
    yield* op.enqueueAll([op.job("k2", { key: "k" }), op.job("l2", { key: "l" })])
    expect([yield* op.claimLabels(), yield* release({ name: "b" }), yield* release({ name: "a", key: "k" })]).toEqual([
      [],
      false,
      true
    ])
    yield* op.settleAll(yield* op.claim(), op.nack(60_000, "job"))
    expect([yield* release({ name: "a" }), yield* op.claimLabels()]).toEqual([true, ["l2"]])
  })
}
