import { Effect } from "effect"
import { expect } from "vitest"
import * as op from "../operations.js"

const both = { a: {}, b: {} }

/** A waiting job that has crashed twice. */
const suspect = Effect.fnUntraced(function* (label, fields) {
  const request = { names: { [fields?.name ?? "a"]: {} }, suspect: true }
  const { id } = yield* op.enqueue(label, fields)
  for (let crashes = 0; crashes < 2; crashes++) {
    for (const job of yield* op.claim(request)) yield* op.settle(job, job.id === id ? op.crashed : op.released)
  }
})

export default (test) => {
  test("finds a name's ready, keyed and delayed jobs in queues other than the given ones", function* () {
    const strays = op.store(({ worker }) => worker.elsewhere([{ queue: "q", name: "a" }]))
    yield* op.enqueueAll([op.job("home"), op.job("another name", { queue: "old", name: "b" })])
    for (const fields of [{}, { key: "k" }, { delay: 60_000 }]) {
      expect(yield* strays).toEqual([])
      const { id } = yield* op.enqueue("stray", { queue: "old", ...fields })
      expect(yield* strays).toEqual([{ queue: "old", name: "a", count: 1 }])
      yield* op.cancel(id)
    }
  })

  test("takes lower priorities first, and then older jobs", function* () {
    yield* op.enqueueAll([op.job("late", { priority: 1 }), op.job("first"), op.job("second")])
    yield* op.enqueue("urgent", { priority: -1 })
    expect(yield* op.claimLabels({ slots: 2 })).toEqual(["urgent", "first"])
    expect(yield* op.claimLabels()).toEqual(["second", "late"])
    expect(yield* op.settleAndClaim([], {})).toMatchObject({ batches: [], dueIn: undefined })
  })

  test("takes only the names and the queue asked for", function* () {
    yield* op.enqueueAll([op.job("name", { name: "b" }), op.job("queue", { queue: "other" }), op.job("mine")])
    expect(yield* op.claimLabels()).toEqual(["mine"])
  })

  test("gives concurrent claims different jobs", function* () {
    yield* op.enqueueAll(op.many(40))
    const claims = yield* Effect.all(Array(8).fill(op.claimLabels({ slots: 5 })), { concurrency: "unbounded" })
    expect(claims.flat().toSorted((a, b) => a - b)).toEqual(op.labels(op.many(40)))
  })

  test("holds a job back until its time, and says when that is", function* () {
    yield* op.enqueue("delay", { delay: 1_000 })
    yield* op.enqueue("runAt", { runAt: (yield* op.now) + 3_000 })
    expect(yield* op.settleAndClaim([], {})).toMatchObject({ batches: [], dueIn: 1_000 })
    yield* op.advance(999)
    expect(yield* op.claim()).toEqual([])
    yield* op.advance(1)
    const answer = yield* op.settleAndClaim([], {})
    expect([op.labels(op.claimed(answer)), answer.dueIn]).toEqual([["delay"], 2_000])
    yield* op.advance(2_000)
    expect(yield* op.claimLabels()).toEqual(["runAt"])
  })

  test("fills a slot with a whole batch", function* () {
    yield* op.enqueueAll(op.many(8))
    expect(yield* op.claim({ slots: 2, names: { a: { batchSize: 3 } } })).toHaveLength(6)
  })

  test("serves several names as one line", function* () {
    yield* op.enqueueAll([op.job(1, { name: "b" }), op.job(2), op.job(3, { name: "b" }), op.job(4)])
    yield* op.enqueue(0, { priority: -1 })
    for (const label of [0, 1, 2, 3, 4]) expect(yield* op.claimLabels({ slots: 1, names: both })).toEqual([label])
  })

  test("gives the slots that one name may not take to another", function* () {
    yield* op.enqueueAll([...op.many(5), ...op.many(5, { name: "b" })])
    const { batches } = yield* op.settleAndClaim([], { slots: 4, names: { a: { slots: 1 }, b: {} } })
    expect(batches.map(({ name, jobs }) => [name, jobs.length])).toEqual([
      ["a", 1],
      ["b", 3]
    ])
    expect(batches[0].token).not.toBe(batches[1].token)
  })

  test("can claim what the same round trip has put back", function* () {
    const first = yield* op.running("x")
    const [second] = op.claimed(yield* op.settleAndClaim(op.settlements([first], op.released), {}))
    expect(second.id).toBe(first.id)
    expect(second.token).not.toBe(first.token)
  })

  for (const [kind, fields] of [
    ["job", () => ({})],
    ["keyed job", (key) => ({ key })]
  ]) {
    test(`gives out one twice-crashed ${kind} at a time, and only when asked`, function* () {
      yield* suspect("one", fields("1"))
      yield* suspect("two", fields("2"))
      yield* op.enqueue("healthy", fields("3"))
      const answer = yield* op.settleAndClaim([], {})
      expect([op.labels(op.claimed(answer)), answer.suspectsWaiting]).toEqual([["healthy"], true])
      expect(yield* op.claim({ suspect: true })).toMatchObject([{ crashes: 2 }])
      expect(yield* op.claim({ suspect: true })).toMatchObject([{ crashes: 2 }])
      expect((yield* op.settleAndClaim([], { suspect: true })).suspectsWaiting).toBe(false)
    })
  }

  test("keeps no slot for a twice-crashed job that cannot start", function* () {
    yield* suspect("held", { name: "c" })
    yield* op.settle(yield* op.running("holder", { name: "c" }, { names: { c: {} } }), op.nack(60_000, "job"))
    yield* op.enqueueAll([op.job("a"), op.job("b", { name: "b" })])
    expect(yield* op.claimLabels({ slots: 1, suspect: true, names: { ...both, c: {} } })).toEqual(["a"])
  })

  test("counts the live jobs of each name by what they wait for", function* () {
    yield* op.settle(yield* op.running("backoff"), op.retry(1_000))
    const { id } = yield* op.running("running")
    yield* op.enqueueAll([op.job("ready"), op.job("delayed", { delay: 5_000 }), op.job("blocked", { after: [id] })])
    const counts = { queue: "q", name: "a", paused: false, ready: 1, running: 1, backoff: 1, delayed: 1, blocked: 1 }
    expect(yield* op.backlog).toEqual([counts])
    yield* op.advance(1_000)
    expect(yield* op.backlog).toEqual([{ ...counts, ready: 2, backoff: 0 }])
  })

  for (const [kind, fields] of Object.entries({ plain: () => ({}), keyed: (n) => ({ key: `k${n}` }) })) {
    test(`stops at a bound of bytes among ${kind} jobs, however well they compress, and leaves none behind`, function* () {
      const payload = JSON.stringify("x".repeat(1_000_000))
      yield* op.enqueueAll(Array.from({ length: 20 }, (_, n) => op.job(n, { ...fields(n), payload })))
      const first = yield* op.settleAndClaim([], {})
      expect([op.claimed(first).length, first.dueIn]).toEqual([16, 0])
      expect(yield* op.claim()).toHaveLength(4)
    })
  }
}
