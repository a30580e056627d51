import { Effect } from "effect"
import { expect } from "vitest"
import { outcomesPage } from "#internal/store/constants.js"
import * as op from "../operations.js"

const parents = { names: { parent: {} } }
const parentOf = (jobs, fields) => op.enqueue("parent", { name: "parent", after: jobs.map(({ id }) => id), ...fields })

export default (test) => {
  for (const when of ["before", "after"]) {
    test(`gives a job the outcomes of dependencies that end, in any state, ${when} it is enqueued`, function* () {
      yield* op.enqueueAll(op.many(4))
      const jobs = yield* op.claim()
      const endAll = Effect.gen(function* () {
        yield* op.settle(jobs[0], op.completed("zero"))
        yield* op.settle(jobs[1], op.dead("why"))
        yield* op.settle(jobs[2], op.retry(1_000))
        yield* op.transaction(op.ack(jobs[3], "three"))
        expect(yield* op.claim(parents)).toEqual([])
        yield* op.cancel(jobs[2].id)
      })
      if (when === "before") yield* endAll
      const { id } = yield* parentOf([...jobs, jobs[0]].toReversed())
      if (when === "after") yield* endAll
      expect(yield* op.claim(parents)).toMatchObject([{ id }])
      expect(yield* op.outcomes(id)).toEqual(
        [
          { state: "completed", result: '"zero"' },
          { state: "dead", reason: "why" },
          { state: "cancelled" },
          { state: "completed", result: '"three"' }
        ].map((outcome, index) => ({ id: jobs[index].id, name: "a", payload: `${index}`, ...outcome }))
      )
    })
  }

  test("takes no slot of a limit while it waits", function* () {
    const child = yield* op.enqueue("child", { priority: 1 })
    yield* op.enqueue("parent", { after: [child.id] })
    expect(yield* op.claimLabels({ slots: 1, limits: { maxConcurrency: 1 } })).toEqual(["child"])
  })

  test("fans out and in to any depth", function* () {
    let level = []
    for (const width of [1, 3, 2, 1]) {
      level = yield* op.enqueueAll(op.many(width, level.length > 0 ? { after: level.map(({ id }) => id) } : {}))
    }
    for (const width of [1, 3, 2, 1, 0]) {
      const jobs = yield* op.claim()
      expect(jobs).toHaveLength(width)
      yield* op.settleAll(jobs)
    }
  })

  test("wakes the queue of a dependant, and gives its key a turn", function* () {
    const child = yield* op.running("child")
    yield* parentOf([child], { queue: "other", key: "k" })
    expect(yield* op.claim({ queue: "other", ...parents })).toEqual([])
    const signals = []
    yield* op.store((store) => store.signals.subscribe("jobs", (signal) => signals.push(signal)))
    yield* op.settle(child)
    expect(signals).toContainEqual({ topic: "jobs", subject: "other" })
    expect(yield* op.claim({ queue: "other", ...parents })).toHaveLength(1)
  })

  test("still waits out its own delay", function* () {
    const child = yield* op.running("child")
    yield* parentOf([child], { delay: 1_000 })
    yield* op.settle(child)
    expect(yield* op.settleAndClaim([], parents)).toMatchObject({ batches: [], dueIn: 1_000 })
  })

  test("pages the outcomes of one name", function* () {
    const children = yield* op.enqueueAll([op.job("other", { name: "b" }), ...op.many(outcomesPage + 1)])
    const { id } = yield* parentOf(children)
    yield* op.settleAll(yield* op.claim({ slots: 1_000, names: { a: {}, b: {} } }))
    const page = yield* op.outcomes(id)
    expect(op.labels(page)).toEqual(op.labels(op.many(outcomesPage)))
    expect(op.labels(yield* op.outcomes(id, "a", page.at(-1).id))).toEqual([outcomesPage])
    expect(op.labels(yield* op.outcomes(id, "b"))).toEqual(["other"])
  })

  test("does not revive a dependant that was cancelled", function* () {
    const child = yield* op.running("child")
    const { id } = yield* parentOf([child])
    yield* op.cancel(id)
    yield* op.settle(child)
    expect(yield* op.claim(parents)).toEqual([])
    expect(yield* op.outcomes(id)).toEqual([])
  })

  test("waits again for a dead job that has been retried", function* () {
    const child = yield* op.running("child", { dedupe: { key: "k", onConflict: "ignore" } })
    yield* op.settle(child, op.dead())
    yield* op.retryDead(child.id)
    yield* parentOf([child])
    expect(yield* op.claim(parents)).toEqual([])
  })

  test(
    "keeps outcomes until the dependant ends, through its retries and the DLQ, with no history kept",
    function* () {
      const child = yield* op.running("child")
      const { id } = yield* parentOf([child])
      yield* op.settle(child, op.completed(7))
      yield* op.settleAll(yield* op.claim(parents), op.dead())
      yield* op.maintain
      yield* op.retryDead(id)
      const jobs = yield* op.claim(parents)
      expect(yield* op.outcomes(id)).toMatchObject([{ payload: '"child"', result: "7" }])
      yield* op.settleAll(jobs)
      expect(yield* op.outcomes(id)).toEqual([])

      const refusal = yield* Effect.flip(parentOf([child]))
      expect(refusal._tag).toBe("InvalidPayload")
      expect(refusal.message).toContain(`there is no job ${child.id}.`)
    },
    { retention: 0 }
  )

  test(
    "keeps the outcome of a job that is acked in the transaction that enqueues its dependant",
    function* () {
      const child = yield* op.running("child")
      const { id } = yield* op.transaction(Effect.tap(parentOf([child]), op.ack(child, 7)))
      expect(yield* op.claim(parents)).toHaveLength(1)
      expect(yield* op.outcomes(id)).toMatchObject([{ result: "7" }])
    },
    { retention: 0 }
  )
}
