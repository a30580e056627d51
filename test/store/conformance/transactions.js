import { Cause, Effect } from "effect"
import { expect } from "vitest"
import * as op from "../operations.js"

export default (test) => {
  test("commits enqueues, cancels and acks together, and signals only then", function* () {
    const job = yield* op.running("acked")
    const { id } = yield* op.enqueue("cancelled")
    const signals = []
    yield* op.store((store) => store.signals.subscribe("jobs", (signal) => signals.push(signal)))
    yield* op.transaction(function* () {
      yield* op.enqueue("enqueued")
      yield* op.cancel(id)
      yield* op.ack(job, "\0")
      expect(signals).toEqual([])
    })
    expect(signals).not.toEqual([])
    expect(yield* op.states()).toEqual({ acked: "completed", cancelled: "cancelled", enqueued: "waiting" })
    expect((yield* op.awaitEnd(job.id)).result).toBe(JSON.stringify("\0"))
  })

  test("rolls all of them back together, leaving the claim unsettled", function* () {
    const job = yield* op.running("acked")
    const { id } = yield* op.enqueue("cancelled")
    yield* op.rolledBack(function* () {
      yield* op.enqueue("enqueued")
      yield* op.store(({ producer }) => producer.insertDead(op.job("buried"), { message: "why" }))
      yield* op.cancel(id)
      yield* op.ack(job)
    })
    expect(yield* op.states()).toEqual({ acked: "running", cancelled: "waiting" })
    expect(yield* op.settle(job)).toBeUndefined()
  })

  test(
    "takes a repeated ack as done even with no history kept",
    function* () {
      const job = yield* op.running("x")
      yield* op.transaction(Effect.all([op.transaction(op.ack(job)), op.ack(job, "", true), op.enqueue("next")]))
      expect(yield* op.states()).toEqual({ next: "waiting" })
    },
    { retention: 0 }
  )

  test("treats a nested transaction as a savepoint", function* () {
    yield* op.transaction(function* () {
      yield* op.enqueue("before")
      yield* op.rolledBack(op.enqueue("dropped"))
      yield* op.transaction(op.enqueue("kept"))
    })
    yield* op.rolledBack(function* () {
      yield* op.transaction(op.enqueue("dropped with the outer one"))
    })
    expect(yield* op.claimLabels()).toEqual(["before", "kept"])
  })

  for (const [how, spoil] of [
    ["passed to another claim", (job) => Effect.andThen(op.settle(job, op.released), op.claim())],
    ["been cancelled", (job) => op.cancel(job.id)]
  ]) {
    test(`commits nothing with the ack of a job that has ${how}, even if the error is caught`, function* () {
      const job = yield* op.running("x")
      yield* spoil(job)
      for (const stale of [op.ack(job), op.transaction(op.ack(job))]) {
        let caught
        const exit = yield* Effect.exit(
          op.transaction(function* () {
            yield* op.enqueue("before")
            caught = Cause.squash((yield* Effect.exit(stale)).cause)
            yield* Effect.ignore(op.enqueue("after"))
          })
        )
        expect(caught).toMatchObject({ _tag: "LeaseLost", id: job.id })
        expect(Cause.squash(exit.cause)._tag).toBe("StoreError")
        expect(yield* op.states()).toEqual({ x: "running" })
      }
    })
  }

  test("lets a transaction depend on and cancel its own jobs", function* () {
    const parent = yield* op.transaction(function* () {
      const children = yield* op.enqueueAll([op.job("kept"), op.job("cancelled")])
      expect([yield* op.cancel(children[1].id), yield* op.cancel(children[1].id)]).toEqual([true, false])
      return yield* op.enqueue("parent", { after: children.map(({ id }) => id) })
    })
    yield* op.settleAll(yield* op.claim())
    expect(yield* op.claimLabels()).toEqual(["parent"])
    expect((yield* op.outcomes(parent.id)).map(({ state }) => state)).toEqual(["completed", "cancelled"])
  })

  test("gives a dedupe key to the next job if the first is cancelled as it is enqueued", function* () {
    const [{ id }, dedupe] = [yield* op.enqueue("cancelled"), { key: "k", onConflict: "ignore" }]
    yield* op.cancel(id)
    const jobs = [op.job("doomed", { dedupe, after: [id], mustComplete: true }), op.job("kept", { dedupe })]
    const [, kept] = yield* op.transaction(op.enqueueAll(jobs))
    expect([kept.status, yield* op.claim()]).toMatchObject(["inserted", [{ id: kept.id }]])
  })

  test("forgets the jobs of a transaction that rolled back", function* () {
    const dedupe = { key: "k", onConflict: "ignore" }
    let gone
    yield* op.rolledBack(function* () {
      gone = yield* op.enqueue("gone", { dedupe })
    })
    expect(yield* Effect.flip(op.transaction(op.enqueue("x", { after: [gone.id] })))).toMatchObject({
      _tag: "InvalidPayload"
    })
    expect((yield* op.transaction(op.enqueue("kept", { dedupe }))).status).toBe("inserted")
  })

  test("answers with an id that exists after a savepoint with the same dedupe key rolled back", function* () {
    const dedupe = { key: "k", onConflict: "ignore" }
    const { id } = yield* op.transaction(function* () {
      yield* op.rolledBack(op.enqueue("gone", { dedupe }))
      return yield* op.enqueue("kept", { dedupe })
    })
    expect(yield* op.claim()).toMatchObject([{ id, payload: '"kept"' }])
  })
}
