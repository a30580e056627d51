import { Effect } from "effect"
import { expect } from "vitest"
import { presenceLasts } from "#internal/store/constants.js"
import * as op from "../operations.js"

const declare = (version = "1", fields = {}) =>
  op.store(({ recurring }) =>
    Effect.map(
      recurring.declare([
        { name: "s", queue: "q", job: "a", expression: "* * * * *", zone: "UTC", version, ...fields }
      ]),
      ({ states }) => states[0]
    )
  )

/** Moves the cursor by a second for each label. */
const advance = (from, labels, fields) =>
  op.store(({ recurring }) => {
    const ticks = labels.map((label, index) => ({ at: from + 1_000 * (index + 1), job: op.job(label) }))
    const to = ticks.at(-1).at
    const defaults = { name: "s", version: "1", queue: "q", skips: [], overlap: "skip", requested: false }
    const move = { ...defaults, from, to, nextAt: to + 1_000, ticks, ...fields }
    return Effect.map(recurring.advance([move]), ([result]) => result)
  })

const tick = (...args) => Effect.map(advance(...args), (result) => result !== "stale")

const announce = (id, version) =>
  op.store(({ worker }) =>
    worker.announce([{ id, queue: "q", host: "h", pid: 1, concurrency: 1, jobs: {}, schedules: { s: version } }], [])
  )

const loop = (holder, slot = 0) => ({ name: "loop", queue: "q", slot, holder, lease: 10_000 })
const holds = (request) => op.store(({ recurring }) => Effect.map(recurring.leaseLoop(request), ({ held }) => held))
const release = (request) => op.store(({ recurring }) => recurring.releaseLoop(request))

export default (test) => {
  test("starts a new schedule from now, and keeps its cursor after that", function* () {
    yield* op.advance(123)
    const state = { active: true, cursor: yield* op.now, nextAt: undefined, runRequested: false }
    expect(yield* declare()).toEqual(state)
    yield* op.advance(5_000)
    expect(yield* declare()).toEqual(state)
    yield* tick(state.cursor, ["x"])
    expect(yield* declare()).toEqual({ ...state, cursor: state.cursor + 1_000, nextAt: state.cursor + 2_000 })
  })

  test("follows a schedule to another job and queue, without starting it afresh", function* () {
    const state = yield* declare()
    yield* op.advance(5_000)
    expect(yield* declare("1", { queue: "other", job: "b" })).toEqual(state)
    expect(yield* op.store(({ admin }) => admin.schedules({ limit: 9 }))).toMatchObject([{ queue: "other", job: "b" }])
  })

  test("enqueues a tick once, however many try", function* () {
    const { cursor } = yield* declare()
    const won = yield* Effect.all(Array(5).fill(tick(cursor, ["x"], { overlap: "allow" })), {
      concurrency: "unbounded"
    })
    expect(won.filter(Boolean)).toHaveLength(1)
    expect(yield* op.claimLabels()).toEqual(["x"])
  })

  test("refuses a tick of another version, or for a request that nobody made", function* () {
    const { cursor } = yield* declare()
    expect(yield* tick(cursor, ["x"], { version: "2" })).toBe(false)
    expect(yield* tick(cursor, ["x"], { requested: true })).toBe(false)
    expect(yield* op.list()).toEqual([])
  })

  test("skips a tick while the last one's job is live, unless overlap is allowed", function* () {
    const { cursor } = yield* declare()
    yield* tick(cursor, ["first"])
    expect(yield* tick(cursor + 1_000, ["skipped"])).toBe(true)
    yield* op.settleAll(yield* op.claim(), op.dead())
    yield* tick(cursor + 2_000, ["second"])
    yield* tick(cursor + 3_000, ["allowed"], { overlap: "allow" })
    expect(yield* op.claimLabels()).toEqual(["second", "allowed"])
  })

  test("runs ticks that are caught up one after another if they may not overlap", function* () {
    yield* tick((yield* declare()).cursor, [0, 1, 2])
    for (const label of [0, 1, 2]) {
      const jobs = yield* op.claim()
      expect(op.labels(jobs)).toEqual([label])
      yield* op.settleAll(jobs)
    }
  })

  test("stands another version by until no live pool declares the stored one, both ways", function* () {
    yield* announce("old", "1")
    yield* declare("1")
    yield* announce("new", "2")
    expect((yield* declare("2")).active).toBe(false)
    yield* op.advance(1_000)
    yield* op.store(({ worker }) => worker.leave(["old"]))
    expect(yield* declare("2")).toMatchObject({ active: true, cursor: yield* op.now, nextAt: undefined })

    yield* announce("rollback", "1")
    expect((yield* declare("1")).active).toBe(false)
    yield* op.store(({ worker }) => worker.leave(["new"]))
    expect((yield* declare("1")).active).toBe(true)
  })

  test("lets another version take over from a pool that was killed", function* () {
    yield* announce("killed", "1")
    yield* declare("1")
    yield* op.advance(presenceLasts - 1)
    expect((yield* declare("2")).active).toBe(false)
    yield* op.advance(1)
    // A pool in memory cannot be killed without its store.
    const { capabilities } = yield* op.store(Effect.succeed)
    expect((yield* declare("2")).active).toBe(capabilities.shared)
  })

  test("says when a tick is skipped because the last has not ended", function* () {
    const { cursor } = yield* declare()
    expect([yield* advance(cursor, ["x"]), yield* advance(cursor + 1_000, ["y"])]).toEqual(["advanced", "overlapped"])
  })

  test("moves the waiting ticks of a schedule to its new queue, and no other job", function* () {
    const { cursor } = yield* declare()
    yield* tick(cursor, ["x", "y"], { overlap: "allow" })
    yield* op.settleAll(yield* op.claim(), op.retry(1_000))
    yield* op.enqueue("by hand")
    yield* declare("1", { queue: "new" })
    yield* op.advance(1_000)
    expect(yield* op.claimLabels({ queue: "new" })).toEqual(["x", "y"])
    expect(yield* op.claimLabels()).toEqual(["by hand"])
  })

  test("is not held up by a tick of the job that it had before", function* () {
    const { cursor } = yield* declare()
    yield* tick(cursor, ["x"])
    yield* declare("1", { job: "b" })
    const ticks = [{ at: cursor + 2_000, job: op.job("y", { name: "b" }) }]
    expect(yield* advance(cursor + 1_000, ["y"], { ticks })).toBe("advanced")
  })

  test("gives the time before a takeover to one process to make up", function* () {
    const before = yield* declare("1")
    yield* op.advance(5_000)
    const { cursor, handover } = yield* declare("2", { expression: "0 * * * *" })
    expect(handover).toEqual({ from: before.cursor, expression: "* * * * *", zone: "UTC" })
    const makeUp = tick(cursor, ["x"], { version: "2", to: cursor, handover: true, overlap: "allow" })
    expect([yield* makeUp, yield* makeUp]).toEqual([true, false])
    expect((yield* declare("2")).handover).toBeUndefined()
  })

  test("lets a key go on after a dead tick", function* () {
    const { cursor } = yield* declare()
    const inOrder = { limits: { ordered: true } }
    const ticks = [1, 2].map((n) => ({ at: cursor + n * 1_000, job: op.job(n, { key: "k", ordered: true }) }))
    yield* tick(cursor, [1, 2], { ticks })
    yield* op.settleAll(yield* op.claim(inOrder), op.deadHolding)
    expect(yield* op.claimLabels(inOrder)).toEqual([2])
  })

  test("never moves a cursor back when another version takes over", function* () {
    const { cursor } = yield* declare("1")
    yield* tick(cursor, ["x"])
    expect((yield* declare("2")).cursor).toBe(cursor + 1_000)
  })

  test("leases each slot of a loop to one holder, until it is released or runs out", function* () {
    expect([yield* holds(loop("a")), yield* holds(loop("b")), yield* holds(loop("b", 1))]).toEqual([true, false, true])
    yield* op.advance(9_999)
    expect(yield* holds(loop("a"))).toBe(true)
    yield* op.advance(9_999)
    yield* release(loop("b"))
    expect(yield* holds(loop("b"))).toBe(false)
    yield* op.advance(1)
    expect([yield* holds(loop("b")), yield* holds(loop("a"))]).toEqual([true, false])
    yield* release(loop("b"))
    expect(yield* holds(loop("a"))).toBe(true)
  })
}
