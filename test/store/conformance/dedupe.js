import { Effect } from "effect"
import { expect } from "vitest"
import * as op from "../operations.js"

const ignoring = { dedupe: { key: "k", onConflict: "ignore" } }
const replacing = { dedupe: { key: "k", onConflict: "replace" } }

export default (test) => {
  test("ignores a duplicate of a job that is waiting, running or in backoff", function* () {
    const { id } = yield* op.enqueue("first", ignoring)
    const duplicate = { id, status: "duplicate" }
    expect(yield* op.enqueue("second", ignoring)).toEqual(duplicate)
    const [job] = yield* op.claim()
    expect(yield* op.enqueue("second", ignoring)).toEqual(duplicate)
    yield* op.settle(job, op.retry(1_000))
    expect(yield* op.enqueue("second", ignoring)).toEqual(duplicate)
    expect(yield* op.states()).toEqual({ first: "waiting" })
  })

  test("keeps the keys of each name apart", function* () {
    const enqueued = yield* op.enqueueAll([op.job(1, { name: "b", ...ignoring }), op.job(2, ignoring)])
    expect(enqueued.map(({ status }) => status)).toEqual(["inserted", "inserted"])
  })

  for (const [how, end] of [
    ["completed", (job) => op.settle(job)],
    ["been acked", (job) => op.transaction(op.ack(job))],
    ["died", (job) => op.settle(job, op.dead())],
    ["been cancelled", (job) => Effect.andThen(op.settle(job, op.released), op.cancel(job.id))]
  ]) {
    test(`frees the key as soon as its job has ${how}`, function* () {
      yield* end(yield* op.running("first", ignoring))
      const { id, status } = yield* op.enqueue("second", ignoring)
      expect(status).toBe("inserted")
      expect(yield* op.claimLabels()).toEqual(["second"])
      expect(yield* op.enqueue("third", ignoring)).toEqual({ id, status: "duplicate" })
    })
  }

  test("queues a job behind one that is being cancelled, and does not ignore it", function* () {
    const job = yield* op.running("first", ignoring)
    yield* op.cancel(job.id)
    expect((yield* op.enqueue("second", ignoring)).status).toBe("inserted")
    expect(yield* op.claim()).toEqual([])
    yield* op.settle(job, op.released)
    expect(yield* op.claimLabels()).toEqual(["second"])
  })

  for (const [where, run] of [
    ["one call", op.enqueueAll],
    ["one transaction", (jobs) => op.transaction(Effect.forEach(jobs, (job) => op.enqueueAll([job])))]
  ]) {
    test(`settles conflicts within ${where} in the order given`, function* () {
      const enqueued = (yield* run([op.job(1, ignoring), op.job(2, replacing), op.job(3, ignoring)])).flat()
      expect(enqueued).toEqual(["inserted", "replaced", "duplicate"].map((status) => ({ id: enqueued[0].id, status })))
      expect(yield* op.claimLabels()).toEqual([2])
    })
  }

  test("lets one of many concurrent calls insert, and answers all of them", function* () {
    const enqueued = yield* Effect.all(Array(10).fill(op.enqueue("x", replacing)), { concurrency: "unbounded" })
    expect(enqueued.filter(({ status }) => status === "inserted")).toHaveLength(1)
    expect(new Set(enqueued.map(({ id }) => id)).size).toBe(1)
  })

  test("replaces the payload of a ready job, which keeps its id and its place", function* () {
    const { id } = yield* op.enqueue("old", replacing)
    yield* op.enqueue("other")
    yield* op.advance(10)
    expect(yield* op.enqueue("new", replacing)).toEqual({ id, status: "replaced" })
    expect(yield* op.claimLabels()).toEqual(["new", "other"])
  })

  test("restarts the delay with each replacement", function* () {
    yield* op.enqueue("old", { ...replacing, delay: 1_000 })
    yield* op.advance(900)
    yield* op.enqueue("new", { ...replacing, delay: 1_000 })
    expect(yield* op.settleAndClaim([], {})).toMatchObject({ batches: [], dueIn: 1_000 })
  })

  test("gives a replaced job in backoff a fresh start", function* () {
    yield* op.settle(yield* op.running("old", replacing), op.retry(60_000))
    yield* op.enqueue("new", { ...replacing, priority: 4 })
    expect(yield* op.claim()).toMatchObject([{ payload: '"new"', attempts: 0, priority: 4 }])
  })

  test("keeps a replaced job ahead of one in its new key that waits for it", function* () {
    const inOrder = { limits: { ordered: true } }
    const { id } = yield* op.enqueue("old", { ...replacing, key: "from", ordered: true })
    const between = yield* op.enqueue("between", { after: [id], key: "other", ordered: true })
    yield* op.enqueue("dependant", { after: [between.id], key: "to", ordered: true })
    yield* op.enqueue("new", { ...replacing, key: "to", ordered: true })
    for (const label of ["new", "between", "dependant"]) {
      const jobs = yield* op.claim(inOrder)
      expect(op.labels(jobs)).toEqual([label])
      yield* op.settleAll(jobs)
    }
  })

  test("moves a replaced job to the tail of its new key, and frees the old one", function* () {
    const inOrder = { limits: { ordered: true } }
    const [x, y] = ["x", "y"].map((key) => ({ key, ordered: true }))
    yield* op.settle(yield* op.running("old", { ...x, ...replacing }, inOrder), op.retry(60_000))
    yield* op.enqueueAll([op.job("x", x), op.job("y", y)])
    yield* op.enqueue("new", { ...y, ...replacing })
    const jobs = yield* op.claim(inOrder)
    expect(op.labels(jobs).toSorted()).toEqual(["x", "y"])
    yield* op.settleAll(jobs)
    expect(yield* op.claimLabels(inOrder)).toEqual(["new"])
  })

  test("leaves a running job one successor, with the latest payload, that runs after it", function* () {
    const job = yield* op.running("first", replacing)
    const successor = yield* op.enqueue("second", replacing)
    expect(successor).toEqual({ id: expect.not.stringMatching(`^${job.id}$`), status: "replaced" })
    expect(yield* op.enqueue("third", replacing)).toEqual(successor)
    expect(yield* op.claim()).toEqual([])
    yield* op.settle(job)
    expect(yield* op.claimLabels()).toEqual(["third"])
    expect(yield* op.outcomes(successor.id)).toEqual([])
  })

  test("lets a job with a successor fail, retry and die, and refuses to retry it beside the successor", function* () {
    const first = yield* op.running("first", replacing)
    yield* op.enqueue("second", replacing)
    expect(yield* op.settle(first, op.retry(0))).toBeUndefined()
    const again = yield* op.claim()
    expect(op.labels(again)).toEqual(["first"])
    yield* op.settleAll(again, op.dead())
    expect(yield* op.retryDead(first.id)).toBe("conflict")
    expect(yield* op.states()).toEqual({ first: "dead", second: "waiting" })
    yield* op.settleAll(yield* op.claim())
    expect(yield* op.retryDead(first.id)).toBe("retried")
    expect(yield* op.enqueue("third", ignoring)).toEqual({ id: first.id, status: "duplicate" })
  })

  test("gives the key back to the running job if its successor is cancelled", function* () {
    const { id } = yield* op.running("first", replacing)
    yield* op.cancel((yield* op.enqueue("second", replacing)).id)
    expect(yield* op.claim()).toEqual([])
    expect(yield* op.enqueue("third", ignoring)).toEqual({ id, status: "duplicate" })
  })

  test("lets a handler enqueue its own successor with its ack", function* () {
    const job = yield* op.running("first", replacing)
    const { id } = yield* op.transaction(Effect.tap(op.enqueue("second", replacing), op.ack(job)))
    expect(yield* op.claim()).toMatchObject([{ id, payload: '"second"' }])
  })

  test("maxWait bounds how long replacing puts a job off", function* () {
    const debounced = { delay: 1000, dedupe: { key: "k", onConflict: "replace", maxWait: 2500 } }
    for (const label of ["1", "2", "3"]) {
      yield* Effect.andThen(op.enqueue(label, debounced), op.advance(800))
      expect(yield* op.claimLabels()).toEqual([])
    }
    yield* Effect.andThen(op.enqueue("4", debounced), op.advance(100))
    expect(yield* op.claimLabels()).toEqual(["4"])
  })

  test(
    "keepFor makes a duplicate for that long after a completion, and after no other ending",
    function* () {
      const dedupe = { key: "k", onConflict: "ignore", keepFor: 1000 }
      yield* op.settle(yield* op.running("dead", { dedupe }), op.dead())
      for (const complete of [(job) => op.settle(job), (job) => op.transaction(op.ack(job))]) {
        const job = yield* op.running("first", { dedupe })
        yield* complete(job)
        for (const millis of [0, 999]) {
          yield* Effect.andThen(op.advance(millis), op.maintain)
          expect(yield* op.enqueue("second", { dedupe })).toEqual({ id: job.id, status: "duplicate" })
          yield* op.followUp
        }
        yield* op.advance(1)
      }
    },
    { retention: 0 }
  )
}
