import { Effect } from "effect"
import { expect } from "vitest"
import { secondWindow } from "#internal/store/limits.js"
import * as op from "../operations.js"

const inOrder = { limits: { ordered: true } }
const ordered = (key = "k") => ({ key, ordered: true })
const keysOf = (jobs) => jobs.map(({ key }) => key).toSorted()

/** Claims and completes until nothing is left. Gives the jobs of each claim. */
const drain = Effect.fnUntraced(function* (request) {
  const claims = []
  for (let answer = yield* op.settleAndClaim([], request); answer.batches.length > 0 || answer.dueIn <= 100;) {
    if (answer.batches.length > 0) claims.push(op.claimed(answer))
    answer = yield* op.settleAndClaim(op.settlements(op.claimed(answer)), request)
  }
  return claims
})

export default (test) => {
  test("serves keys in turn, whatever their backlogs", function* () {
    yield* op.enqueueAll([...op.many(12, { key: "big" }), ...op.many(2, { key: "m" }), ...op.many(2, { key: "s" })])
    const served = (yield* drain({ slots: 1 })).flat()
    expect(keysOf(served.slice(0, 3))).toEqual(["big", "m", "s"])
    expect(keysOf(served.slice(3, 6))).toEqual(["big", "m", "s"])
    expect(served).toHaveLength(16)
  })

  test("deals one claim's slots evenly, and gives a key what the others leave", function* () {
    yield* op.enqueueAll([...op.many(9, { key: "x" }), ...op.many(9, { key: "y" }), op.job(0, { key: "z" })])
    expect(keysOf(yield* op.claim({ slots: 7 })).join("")).toBe("xxxyyyz")
  })

  test("takes turns between a keyed name and the others", function* () {
    yield* op.enqueueAll([...op.many(6), ...op.many(6, { name: "b", key: "k" })])
    const served = (yield* drain({ slots: 1, names: { a: {}, b: {} } })).flat()
    expect(served.slice(0, 6).filter(({ key }) => key === "k")).toHaveLength(3)
  })

  test("goes by priority within a key, and passes over its delayed jobs", function* () {
    const fields = [{ delay: 1_000, priority: -9 }, {}, { priority: -1 }]
    yield* op.enqueueAll(fields.map((own, index) => op.job(index, { key: "k", ...own })))
    expect((yield* drain({ slots: 1 })).map(op.labels)).toEqual([[2], [1]])
    yield* op.advance(1_000)
    expect(yield* op.claimLabels()).toEqual([0])
  })

  test("limits each key's concurrency, within the limit of the name", function* () {
    const limits = { keyMaxConcurrency: 2 }
    yield* op.enqueueAll([...op.many(5, { key: "x" }), ...op.many(5, { key: "y" })])
    const first = yield* op.claim({ limits: { ...limits, maxConcurrency: 3 } })
    expect(first).toHaveLength(3)
    const jobs = [...first, ...(yield* op.claim({ limits }))]
    expect(keysOf(jobs).join("")).toBe("xxyy")
    yield* op.settle(jobs.find(({ key }) => key === "y"))
    expect(keysOf(yield* op.claim({ limits }))).toEqual(["y"])
  })

  test("finds a free key among many that are full", function* () {
    const limits = { keyMaxConcurrency: 1 }
    const busy = op.many(300).map((job, index) => ({ ...job, key: `${index}` }))
    yield* op.enqueueAll(busy)
    yield* op.claim({ slots: 300, limits })
    yield* op.enqueueAll([...busy, op.job("free", { key: "free" })])
    expect((yield* drain({ slots: 1, limits })).map(op.labels)).toEqual([["free"]])
  })

  test("gives each key a window of its own, and says when it opens", function* () {
    const request = { limits: { keyMaxPerSecond: 2 } }
    yield* op.enqueueAll(op.many(5, { key: "x" }))
    expect(keysOf(yield* op.claim(request))).toEqual(["x", "x"])
    yield* op.advance(500)
    yield* op.enqueue(0, { key: "y" })
    const answer = yield* op.settleAndClaim([], request)
    expect([keysOf(op.claimed(answer)), answer.dueIn]).toEqual([["y"], secondWindow - 500])
    yield* op.advance(secondWindow - 499)
    expect(keysOf(yield* op.claim(request))).toEqual(["x", "x"])
  })

  test("holds one key for a nack, even from jobs that come later", function* () {
    yield* op.settle(yield* op.running("nacked", { key: "x" }), op.nack(1_000, "key"))
    yield* op.enqueueAll([op.job("held", { key: "x" }), op.job("free", { key: "y" })])
    expect(yield* op.claimLabels()).toEqual(["free"])
    yield* op.advance(1_000)
    expect((yield* op.claimLabels()).toSorted()).toEqual(["held", "nacked"])
  })

  test("holds only the job itself if it has no key to hold", function* () {
    yield* op.settle(yield* op.running("nacked"), op.nack(1_000, "key"))
    yield* op.enqueue("free")
    expect(yield* op.claimLabels()).toEqual(["free"])
  })

  test("starts the jobs of an ordered key one at a time, in the order of one bulk call", function* () {
    const dedupe = (index) => ({ key: `${99 - index}`, onConflict: "ignore" })
    yield* op.enqueueAll(op.many(20, ordered()))
    yield* op.enqueueAll(op.many(5).map((_, index) => op.job(20 + index, { ...ordered(), dedupe: dedupe(index) })))
    expect((yield* drain(inOrder)).map(op.labels)).toEqual(op.labels(op.many(25)).map((label) => [label]))
  })

  test("keeps the order of the calls in one transaction", function* () {
    yield* op.transaction(Effect.forEach([0, 1, 2], (label) => op.enqueue(label, ordered())))
    expect((yield* drain(inOrder)).flatMap(op.labels)).toEqual([0, 1, 2])
  })

  for (const outcome of [op.retry(1_000), op.nack(1_000)]) {
    test(`holds up an ordered key, and no other, while its head waits after ${outcome._tag}`, function* () {
      yield* op.enqueueAll(op.many(2, ordered()))
      yield* op.settleAll(yield* op.claim(inOrder), outcome)
      yield* op.enqueue("other", ordered("other"))
      expect(yield* op.claimLabels(inOrder)).toEqual(["other"])
      yield* op.advance(1_000)
      expect((yield* drain(inOrder)).flatMap(op.labels)).toEqual([0, 1])
    })
  }

  test("keeps a reaped job at the head of its key", function* () {
    yield* op.enqueueAll(op.many(2, ordered()))
    yield* op.claim(inOrder)
    yield* op.advance(op.lease)
    yield* op.maintain
    expect((yield* drain(inOrder)).flatMap(op.labels)).toEqual([0, 1])
  })

  test("frees an ordered key when its head is dead, which joins the tail when retried", function* () {
    yield* op.enqueueAll(op.many(3, ordered()))
    const [head] = yield* op.claim(inOrder)
    yield* op.settle(head, op.dead())
    yield* op.retryDead(head.id)
    yield* op.enqueue(3, ordered())
    expect((yield* drain(inOrder)).flatMap(op.labels)).toEqual([1, 2, 0, 3])
  })

  test("frees an ordered key when a head in backoff is cancelled", function* () {
    const [head] = yield* op.enqueueAll(op.many(2, ordered()))
    yield* op.settleAll(yield* op.claim(inOrder), op.retry(60_000))
    expect(yield* op.claim(inOrder)).toEqual([])
    yield* op.cancel(head.id)
    expect(yield* op.claimLabels(inOrder)).toEqual([1])
  })

  test("holds up an ordered key while its head waits for another job", function* () {
    const { id } = yield* op.enqueue("needed", { name: "b" })
    yield* op.enqueueAll([op.job(0, { ...ordered(), after: [id] }), op.job(1, ordered())])
    expect(yield* op.claim(inOrder)).toEqual([])
    yield* op.cancel(id)
    expect((yield* drain(inOrder)).flatMap(op.labels)).toEqual([0, 1])
  })
}
