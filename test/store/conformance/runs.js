import { Effect } from "effect"
import { expect } from "vitest"
import { sql } from "../backends.js"
import * as op from "../operations.js"

const minute = 60_000
const children = { names: { child: {} } }
const ordered = { key: "k", ordered: true }
const inOrder = { limits: { ordered: true } }
const onGo = op.suspended(["go"])

/** The counts of the live jobs of the name `a`, without the zeros. */
const backlog = Effect.map(op.backlog, (all) =>
  Object.fromEntries(Object.entries(all.find(({ name }) => name === "a") ?? {}).filter(([, count]) => count > 0))
)

/** A parent that is suspended on its child, which is running. */
const family = Effect.gen(function* () {
  const parent = yield* op.running("parent")
  yield* op.startChild(parent, "c", "k")
  yield* op.settle(parent, op.suspended(["ended c"]))
  return { parent, child: (yield* op.claim(children))[0] }
})

const endingIn = (parent) => Effect.map(op.entries(parent.id), (entries) => entries["ended c"])

const expectNothingLeft = Effect.fnUntraced(function* (...jobs) {
  yield* op.followUp
  for (const { id } of jobs) expect(yield* op.entries(id)).toEqual({})
  if (!(yield* op.store((store) => Effect.succeed(store.sql)))) return
  const tables = ["journal", "run", "wake", "dependency", "ended"]
  expect(yield* sql(tables.map((table) => `select '${table}' from millrace.${table}`).join(" union "))).toEqual([])
})

function suspending(test) {
  test("blocks a run until one of its entries comes, and gives it its retries and crashes back", function* () {
    yield* op.settle(yield* op.running("x"), op.retry(0))
    yield* op.settleAll(yield* op.claim(), op.crashed)
    const [job] = yield* op.claim()
    const suspend = op.settle(job, op.suspended(["go", "stop"]))
    expect([yield* suspend, yield* suspend]).toEqual([undefined, "waiting"])
    yield* op.signal(job.id, "other")
    yield* op.rolledBack(op.signal(job.id, "go"))
    yield* op.advance(365 * 24 * 60 * minute)
    yield* op.maintain
    expect(yield* op.store(({ admin }) => admin.promote(job.id))).toBe(false)
    expect(yield* op.settleAndClaim([], {})).toMatchObject({ batches: [], dueIn: undefined })
    const hints = yield* op.hints("jobs")
    yield* op.signal(job.id, "stop")
    expect(hints).toContain("q")
    expect(yield* op.claim()).toMatchObject([{ id: job.id, attempts: 0, crashes: 0, waited: 0 }])
  })

  test("delays a run until its timer, or an entry that comes sooner", function* () {
    yield* op.enqueueAll([op.job("timer"), op.job("entry")])
    const jobs = yield* op.claim()
    yield* op.settleAll(jobs, op.suspended(["go"], (yield* op.now) + minute))
    expect([yield* op.dueIn(), yield* backlog]).toEqual([minute, { delayed: 2 }])
    yield* op.advance(minute - 1)
    yield* op.signal(jobs[1].id, "go")
    expect(yield* op.claimLabels()).toEqual(["entry"])
    yield* op.advance(1)
    expect(yield* op.claimLabels()).toEqual(["timer"])
  })

  test("readies a run at once if its entry or its time came while it ran", function* () {
    const job = yield* op.running("x")
    yield* op.signal(job.id, "go")
    yield* op.followUp
    yield* op.settle(job, onGo)
    yield* op.settleAll(yield* op.claim(), op.suspended(["never"], (yield* op.now) - 1))
    expect(yield* op.claimLabels()).toEqual(["x"])
  })

  test("does not let an entry that a run once waited for cut a later backoff short", function* () {
    const job = yield* op.running("x")
    yield* op.settle(job, op.suspended(["go"], yield* op.now))
    yield* op.settleAll(yield* op.claim(), op.retry(minute))
    yield* op.signal(job.id, "go")
    expect([yield* op.claim(), yield* backlog]).toEqual([[], { backoff: 1 }])
  })

  test("ends a run that is cancelled before or after it suspends", function* () {
    const [before, after] = [yield* op.running("before"), yield* op.running("after")]
    yield* op.cancel(before.id)
    expect([yield* op.settle(before, onGo), yield* op.settle(after, onGo)]).toEqual(["cancelled", undefined])
    yield* op.signal(after.id, "go")
    expect([yield* op.cancel(after.id), yield* op.claim()]).toEqual([true, []])
    expect(yield* op.states()).toEqual({ before: "cancelled", after: "cancelled" })
  })

  for (const how of ["an entry", "a timer"]) {
    test(`holds its ordered key while it waits for ${how}, and is first when it wakes`, function* () {
      yield* op.enqueueAll([op.job("run", ordered), op.job("next", ordered)])
      const [job] = yield* op.claim(inOrder)
      yield* op.settle(job, how === "a timer" ? op.suspended([], (yield* op.now) + minute) : onGo)
      expect(yield* op.claim(inOrder)).toEqual([])
      expect(yield* backlog).toEqual(how === "a timer" ? { delayed: 1, blocked: 1 } : { blocked: 2 })
      yield* how === "a timer" ? op.advance(minute) : op.signal(job.id, "go")
      const woken = yield* op.claim(inOrder)
      yield* op.settleAll(woken)
      expect([...op.labels(woken), ...(yield* op.claimLabels(inOrder))]).toEqual(["run", "next"])
    })
  }

  for (const [limit, key] of [["maxConcurrency"], ["keyMaxConcurrency", "k"]]) {
    test(`frees its place in ${limit}, and needs one to go on`, function* () {
      const request = { limits: { [limit]: 1 } }
      yield* op.enqueueAll([op.job("run", { key }), op.job("next", { key })])
      const [job] = yield* op.claim(request)
      yield* op.settle(job, onGo)
      const next = yield* op.claim(request)
      yield* op.signal(job.id, "go")
      expect([op.labels(next), yield* op.claim(request)]).toEqual([["next"], []])
      yield* op.settleAll(next)
      expect(yield* op.claimLabels(request)).toEqual(["run"])
    })
  }

  test("counts against a throughput limit at each resume", function* () {
    const request = { limits: { maxPerMinute: 2 } }
    const { id } = yield* op.enqueue("x")
    for (const name of ["one", "two"]) {
      yield* op.settleAll(yield* op.claim(request), op.suspended([name]))
      yield* op.signal(id, name)
    }
    expect(yield* op.claim(request)).toEqual([])
    yield* op.advance(2 * minute)
    expect(yield* op.claimLabels(request)).toEqual(["x"])
  })

  test("is in the backlog as ready from the moment of its signal", function* () {
    const job = yield* op.running("x")
    yield* op.settle(job, onGo)
    expect(yield* backlog).toEqual({ blocked: 1 })
    yield* op.signal(job.id, "go")
    expect(yield* backlog).toEqual({ ready: 1 })
  })

  for (const [what, prepare] of [
    ["has a journal", (job) => Effect.andThen(op.checkpoint(job, "step"), op.settle(job, op.retry(minute)))],
    ["is suspended with no entry yet", (job) => op.settle(job, onGo)]
  ]) {
    test(`is followed and not replaced by a duplicate once it ${what}`, function* () {
      const replacing = { dedupe: { key: "k", onConflict: "replace" } }
      const job = yield* op.running("old", replacing)
      yield* prepare(job)
      const successor = yield* op.enqueue("new", replacing)
      expect(yield* op.enqueue("newer", replacing)).toEqual({ id: successor.id, status: "replaced" })
      expect(yield* op.claim()).toEqual([])
      yield* Effect.andThen(op.signal(job.id, "go"), op.advance(minute))
      const resumed = yield* op.claim()
      yield* op.settleAll(resumed)
      expect([...op.labels(resumed), ...(yield* op.claimLabels())]).toEqual(["old", "newer"])
    })
  }
}

function parenting(test) {
  const purged = ({ id }) => Effect.andThen(op.followUp, op.purge(id))
  const endings = {
    completes: [(job) => op.settle(job, op.completed([7])), { state: "completed", result: [7], reason: null }],
    "is acked": [(job) => op.transaction(op.ack(job, null)), { state: "completed", result: null, reason: null }],
    "has no result": [(job) => op.settle(job), { state: "completed", reason: null }],
    fails: [(job) => op.settle(job, op.ended("failed", "no")), { state: "failed", result: "no", reason: "why" }],
    "is interrupted": [
      (job) => op.settle(job, op.ended("cancelled", 0)),
      { state: "cancelled", result: 0, reason: "why" }
    ],
    "is cancelled": [
      (job) => Effect.andThen(op.settle(job, op.released), op.cancel(job.id)),
      { state: "cancelled", reason: null }
    ],
    "dies and is purged": [
      (job) => Effect.andThen(op.settle(job, op.dead("why")), purged(job)),
      { state: "purged", reason: "why" }
    ]
  }
  for (const [how, [end, ending]] of Object.entries(endings)) {
    test(`wakes a parent with the ending of a child that ${how}`, function* () {
      const { parent, child } = yield* family
      expect(yield* op.claim()).toEqual([])
      yield* end(child)
      expect(yield* backlog).toEqual({ ready: 1 })
      expect(yield* op.claimLabels()).toEqual(["parent"])
      expect(yield* op.entries(parent.id)).toEqual({ "started c": { id: child.id }, "ended c": ending })
    })
  }

  test("gives a parent the ending of a child that ended before the link, of any size", function* () {
    for (const result of ["small", Array.from({ length: 5_000 }, Math.random)]) {
      const key = typeof result
      const id = yield* op.start("child", key, { name: "child" })
      yield* op.settleAll(yield* op.claim(children), op.ended("failed", result))
      const [parent, hints] = [yield* op.running("parent"), yield* op.hints("journal")]
      expect(yield* op.startChild(parent, "c", key)).toBe(id)
      expect(yield* endingIn(parent)).toEqual({ state: "failed", result, reason: "why" })
      yield* op.followUp
      expect(hints).toContain(parent.id)
    }
  })

  test("tells a parent that is running, and each of several parents", function* () {
    const { parent, child } = yield* family
    const second = yield* op.running("second")
    expect(yield* op.startChild(second, "c", "k")).toBe(child.id)
    const hints = yield* op.hints("journal")
    yield* op.settle(child)
    expect(hints).toContain(second.id)
    for (const job of [parent, second]) expect(yield* endingIn(job)).toMatchObject({ state: "completed" })
  })

  test(
    "starts a child once, and keeps its ending after it has been pruned",
    function* () {
      const parent = yield* op.running("parent", {}, { names: { a: { lease: 9 * minute } } })
      const startBoth = Effect.all([op.startChild(parent, "c", "k"), op.startChild(parent, "keyless")])
      const ids = yield* startBoth
      yield* op.settleAll(yield* op.claim(children), op.completed(7))
      yield* Effect.andThen(op.advance(minute), op.maintain)
      expect([yield* startBoth, yield* op.list("child")]).toEqual([ids, []])
      expect(yield* endingIn(parent)).toMatchObject({ result: 7 })
    },
    { retention: minute }
  )

  test("keeps parents waiting for a dead child, linked before or after its death, until it completes", function* () {
    const { parent, child } = yield* family
    yield* op.settle(child, op.dead())
    const late = yield* op.running("late")
    yield* op.startChild(late, "c", "k")
    yield* op.settle(late, op.suspended(["ended c"]))
    expect([yield* op.claim(), yield* backlog]).toEqual([[], { blocked: 2 }])
    yield* op.retryDead(child.id)
    yield* op.settleAll(yield* op.claim(children), op.completed(7))
    expect(yield* op.claimLabels()).toEqual(["parent", "late"])
    expect(yield* endingIn(parent)).toMatchObject({ result: 7 })
  })

  test("keeps a child's ending for a dead parent's retry", function* () {
    const parent = yield* op.running("parent")
    yield* op.startChild(parent, "c")
    yield* op.settle(parent, op.dead())
    yield* op.settleAll(yield* op.claim(children), op.completed(7))
    expect(yield* op.claim()).toEqual([])
    yield* op.retryDead(parent.id)
    expect(yield* endingIn(parent)).toMatchObject({ result: 7 })
  })

  for (const [how, end] of [
    ["completed", (job) => op.settle(job)],
    ["been cancelled", (job) => Effect.andThen(op.settle(job, op.suspended(["ended c"])), op.cancel(job.id))],
    ["been purged", (job) => Effect.andThen(op.settle(job, op.dead()), op.purge(job.id))]
  ]) {
    test(
      `lets a child outlive a parent that has ${how}`,
      function* () {
        const parent = yield* op.running("parent")
        yield* op.startChild(parent, "c", "k")
        yield* end(parent)
        yield* op.settleAll(yield* op.claim(children))
        expect([yield* op.states("child"), yield* op.claim()]).toEqual([{ c: "completed" }, []])
        expect(yield* endingIn(parent)).toBeUndefined()
        yield* Effect.andThen(op.advance(minute), op.maintain)
        yield* expectNothingLeft(parent)
      },
      { retention: minute }
    )
  }
}

function ending(test) {
  for (const [state, words] of [
    ["failed", "failed"],
    ["cancelled", "was cancelled"]
  ]) {
    test(`ends a run as ${state} with its result, frees its keys, and cancels what needed it`, function* () {
      const fields = { ...ordered, dedupe: { key: "k", onConflict: "ignore" } }
      const job = yield* op.running("run", fields, inOrder)
      const dependant = (label, mustComplete) => op.enqueue(label, { name: "b", after: [job.id], mustComplete })
      yield* op.enqueue("next", ordered)
      const [before, anyway] = [yield* dependant("before", true), yield* dependant("anyway", false)]
      const end = op.settle(job, op.ended(state, "exit"))
      expect([yield* end, yield* end]).toEqual([undefined, state])
      expect(yield* op.awaitEnd(job.id)).toMatchObject({ state, result: '"exit"', reason: "why" })
      for (const { id } of [before, yield* dependant("after", true)]) {
        const reason = `It was to run after job ${job.id}, which ${words}.`
        expect(yield* op.awaitEnd(id)).toMatchObject({ state: "cancelled", reason })
      }
      expect(yield* op.outcomes(anyway.id)).toMatchObject([{ state, result: '"exit"' }])
      expect([yield* op.claimLabels(inOrder), yield* op.retryDead(job.id)]).toEqual([["next"], "not-found"])
      expect((yield* op.enqueue("again", fields)).status).toBe("inserted")
    })
  }

  test("counts and lists a failed run as failed, and as nothing else", function* () {
    const outcomes = { completed: op.completed(), failed: op.ended("failed"), cancelled: op.ended("cancelled") }
    for (const [state, outcome] of Object.entries(outcomes)) yield* op.settle(yield* op.running(state), outcome)
    const { admin, sql: origin } = yield* op.store(Effect.succeed)
    expect(yield* admin.counts).toMatchObject([{ completed: 1, failed: 1, cancelled: 1, dead: 0 }])
    for (const state in outcomes) {
      const preview = `"${state}"`
      expect((yield* op.states())[state]).toBe(state)
      expect(yield* admin.list(state, {}, undefined, 10)).toMatchObject([{ job: { state, preview } }])
      if (origin)
        expect(yield* sql(`select payload::text from millrace.jobs where state = '${state}'`)).toEqual([[preview]])
    }
  })

  const settled = (outcome) => (job) => op.settle(job, outcome)
  const pruned = (job) => Effect.all([op.settle(job), op.advance(minute), op.maintain])
  for (const [how, retention, end] of [
    ["is pruned", minute, pruned],
    ["is purged", minute, (job) => Effect.all([op.settle(job, op.dead()), op.signal(job.id, "b"), op.purge(job.id)])],
    ["completes with no history kept", 0, settled(op.completed())],
    ["fails with no history kept", 0, settled(op.ended("failed"))],
    ["is acked with no history kept", 0, (job) => op.transaction(op.ack(job))],
    ["is cancelled with no history kept", 0, (job) => Effect.andThen(op.settle(job, op.retry(1)), op.cancel(job.id))]
  ]) {
    test(
      `forgets the journal, key and notes of a run that ${how}`,
      function* () {
        const id = yield* op.start("x", "k")
        const [job] = yield* op.claim()
        yield* Effect.andThen(op.checkpoint(job, "step"), op.signal(id, "a"))
        yield* end(job)
        yield* expectNothingLeft(job)
        expect(yield* op.find("k")).toBeUndefined()
        expect(yield* op.start("x", "k")).not.toBe(id)
      },
      { retention }
    )
  }

  test(
    "passes a child's ending on with no history kept, and keeps a dead run's journal",
    function* () {
      const { parent, child } = yield* family
      yield* op.transaction(op.ack(child, 7))
      yield* op.settleAll(yield* op.claim(), op.dead())
      yield* op.maintain
      expect(yield* endingIn(parent)).toMatchObject({ result: 7 })
    },
    { retention: 0 }
  )
}

export default (test) => [suspending, parenting, ending].forEach((declare) => declare(test))
