import { expect } from "vitest"
import * as op from "../operations.js"

export default (test) => {
  test("recovers a job when its lease runs out, and no sooner, counting a crash", function* () {
    yield* op.running("x")
    yield* op.advance(op.lease - 1)
    yield* op.maintain
    expect(yield* op.states()).toEqual({ x: "running" })
    yield* op.advance(1)
    yield* op.maintain
    expect(yield* op.claim()).toMatchObject([{ attempts: 0, crashes: 1 }])
  })

  test("counts a renewed lease from its renewal", function* () {
    const job = yield* op.running("x")
    yield* op.advance(op.lease - 1)
    expect(yield* op.renew(job)).toEqual([])
    yield* op.advance(op.lease - 1)
    yield* op.maintain
    expect(yield* op.states()).toEqual({ x: "running" })
    yield* op.advance(1)
    yield* op.maintain
    expect(yield* op.states()).toEqual({ x: "waiting" })
  })

  test("changes nothing for a job that completed after its lease ran out", function* () {
    const job = yield* op.running("x")
    yield* op.advance(op.lease)
    expect(yield* op.settle(job)).toBeUndefined()
    yield* op.maintain
    expect(yield* op.states()).toEqual({ x: "completed" })
  })

  test("lets a claim that was reaped touch nothing, before or after the next claim", function* () {
    const old = yield* op.running("x")
    yield* op.advance(op.lease)
    yield* op.maintain
    expect(yield* op.settle(old)).toBe("lost")
    yield* op.claim()
    for (const outcome of [op.completed(), op.retry(0), op.dead()]) expect(yield* op.settle(old, outcome)).toBe("lost")
    yield* op.advance(op.lease - 1)
    expect(yield* op.renew(old)).toEqual([{ id: old.id, token: old.token, reason: "lost" }])
    yield* op.advance(1)
    yield* op.maintain
    expect(yield* op.states()).toEqual({ x: "waiting" })
  })

  test("tells a renewal of a cancel, and ends the job as cancelled if its worker is gone", function* () {
    const job = yield* op.running("x")
    yield* op.cancel(job.id)
    expect(yield* op.renew(job)).toMatchObject([{ id: job.id, reason: "cancelled" }])
    yield* op.advance(op.lease)
    yield* op.maintain
    expect(yield* op.states()).toEqual({ x: "cancelled" })
  })

  test(
    "prunes only completed and cancelled jobs, once their retention has passed",
    function* () {
      yield* op.settle(yield* op.running("completed"))
      yield* op.cancel((yield* op.enqueue("cancelled")).id)
      yield* op.settle(yield* op.running("dead"), op.dead())
      yield* op.settle(yield* op.running("backoff"), op.retry(5_000))
      const { id } = yield* op.running("running")
      yield* op.enqueueAll([op.job("ready"), op.job("delayed", { delay: 5_000 }), op.job("blocked", { after: [id] })])
      yield* op.enqueue("paused", { queue: "paused" })
      yield* op.store(({ admin }) => admin.setPaused("paused", true))
      yield* op.advance(999)
      yield* op.maintain
      const { completed, cancelled, ...kept } = yield* op.states()
      expect([completed, cancelled, Object.keys(kept).length]).toEqual(["completed", "cancelled", 7])
      yield* op.advance(1)
      yield* op.maintain
      expect(yield* op.states()).toEqual(kept)
    },
    { retention: "1 second" }
  )
}
