// What follows a job that does not complete.
import { Effect } from "effect"
import { expect } from "vitest"
import * as op from "../operations.js"

const inOrder = { limits: { ordered: true } }
const onKey = (label, fields) => op.enqueue(label, { key: "k", ordered: true, ...fields })
const after = (label, { id }, fields) => op.enqueue(label, { after: [id], mustComplete: true, ...fields })
const admin = (use) => op.store((store) => use(store.admin))

const killHead = Effect.fnUntraced(function* (fields) {
  const { id } = yield* onKey("paid", fields)
  yield* op.settleAll(yield* op.claim(inOrder), op.deadHolding)
  return id
})

export default (test) => {
  test("holds an ordered key while its job is dead, and a retry puts that first", function* () {
    const id = yield* killHead()
    const next = yield* onKey("shipped")
    yield* onKey("other", { key: "free" })
    expect(yield* op.claimLabels(inOrder)).toEqual(["other"])
    expect(yield* op.backlog).toMatchObject([{ ready: 0, blocked: 1 }])
    expect(yield* admin(({ counts }) => counts)).toMatchObject([{ waiting: 1, heldByDead: 1 }])
    expect(yield* admin(({ heldUpBy }) => heldUpBy(id))).toEqual({ count: 1, ids: [next.id] })
    expect((yield* admin(({ obstacles }) => obstacles(next.id, {}))).deadJobs).toEqual({ count: 1, ids: [id] })

    yield* op.retryDead(id)
    for (const label of ["paid", "shipped"]) {
      const jobs = yield* op.claim(inOrder)
      expect(op.labels(jobs)).toEqual([label])
      yield* op.settleAll(jobs)
    }
  })

  test("lets the key go on once the dead job is purged", function* () {
    const id = yield* killHead()
    yield* onKey("shipped")
    expect(yield* op.claim(inOrder)).toEqual([])
    yield* op.purge(id)
    expect(yield* op.claimLabels(inOrder)).toEqual(["shipped"])
  })

  for (const when of ["before", "after"]) {
    const start = Effect.fnUntraced(function* (end) {
      const backup = yield* op.running("backup")
      if (when === "before") yield* end(backup)
      const cleanup = yield* after("cleanup", backup)
      yield* after("report", cleanup)
      yield* op.enqueue("count", { name: "b", after: [backup.id] })
      if (when === "after") yield* end(backup)
      yield* op.followUp
      expect(yield* op.claimLabels({ names: { a: {}, b: {} } })).toEqual(["count"])
      return { backup, cleanup }
    })
    const die = (job) => op.settle(job, op.dead())

    test(`holds a dependant of a job that dies ${when} it is enqueued, until that completes`, function* () {
      const { backup, cleanup } = yield* start(die)
      expect(yield* admin(({ heldUpBy }) => heldUpBy(backup.id))).toEqual({ count: 1, ids: [cleanup.id] })
      yield* op.retryDead(backup.id)
      const jobs = yield* op.claim()
      expect(op.labels(jobs)).toEqual(["backup"])
      yield* op.settleAll(jobs, op.completed("saved"))
      expect(yield* op.claimLabels()).toEqual(["cleanup"])
      expect(yield* op.outcomes(cleanup.id)).toMatchObject([{ state: "completed", result: '"saved"' }])
    })

    test(`cancels, at a purge, the dependants of a job that died ${when} they were enqueued`, function* () {
      const { backup, cleanup } = yield* start(die)
      yield* op.purge(backup.id)
      yield* op.followUp
      expect(yield* op.states()).toEqual({ cleanup: "cancelled", report: "cancelled" })
      expect((yield* op.awaitEnd(cleanup.id)).reason).toBe(`It was to run after job ${backup.id}, which was purged.`)
    })

    test(`cancels, to any depth, the dependants of a job that is cancelled ${when} they are enqueued`, function* () {
      yield* start((job) => Effect.andThen(op.cancel(job.id), op.settle(job, op.released)))
      expect(yield* op.states()).toEqual({ backup: "cancelled", cleanup: "cancelled", report: "cancelled" })
    })
  }

  test("counts a key as blocked while its first job waits for a dead one", function* () {
    const backup = yield* op.running("backup")
    yield* op.settle(backup, op.dead())
    yield* after("first", backup, { key: "k", ordered: true })
    yield* onKey("second")
    yield* op.followUp
    expect(yield* op.backlog).toMatchObject([{ ready: 0, blocked: 2 }])
  })

  test("releases a dedupe successor at any ending", function* () {
    const dedupe = { key: "d", onConflict: "replace" }
    const first = yield* op.running("first", { dedupe })
    yield* op.enqueue("second", { dedupe })
    yield* op.settle(first, op.deadHolding)
    expect(yield* op.claimLabels()).toEqual(["second"])
  })

  test("retries a dead job whose duplicate it holds up, and runs the two in order", function* () {
    const dedupe = { key: "d", onConflict: "ignore" }
    const id = yield* killHead({ dedupe })
    const duplicate = yield* onKey("again", { dedupe })
    expect(yield* op.retryDead(id)).toBe("retried")
    expect(yield* onKey("third", { dedupe })).toEqual({ id: duplicate.id, status: "duplicate" })
    const jobs = yield* op.claim(inOrder)
    yield* op.settleAll(jobs)
    expect([...op.labels(jobs), ...(yield* op.claimLabels(inOrder))]).toEqual(["paid", "again"])
  })

  test("retries a dead job whose duplicate waits for it through another job", function* () {
    const dedupe = { key: "d", onConflict: "ignore" }
    const first = yield* op.running("first", { dedupe })
    yield* op.settle(first, op.dead())
    yield* after("again", yield* after("between", first), { dedupe })
    expect(yield* op.retryDead(first.id)).toBe("retried")
  })

  test("a death's alerts are enqueued with it, once, and not for a cancelled job", function* () {
    const dying = { ...op.dead(), alerts: [op.job("alert", { name: "b" })] }
    const [job, cancelled] = [yield* op.running("job"), yield* op.running("cancelled")]
    yield* op.cancel(cancelled.id)
    for (const each of [job, job, cancelled]) yield* op.settle(each, dying)
    expect(op.labels(yield* op.list("b"))).toEqual(["alert"])
  })
}
