import { Effect } from "effect"
import { expect } from "vitest"
import { presenceLasts } from "#internal/store/constants.js"
import { joinName, splitName } from "#internal/store/recurring.js"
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

const put = (key, fields, job) =>
  op.store(({ recurring }) => {
    const template = op.job(key, job)
    const timetable = { expression: "* * * * *", zone: "UTC", version: "1", first: { after: 0, at: 0 } }
    const rules = { catchUp: "latest", overlap: "skip" }
    return recurring.put({ name: joinName(template.name, key), ...timetable, ...rules, template, ...fields })
  })

const remove = (key) => op.store(({ recurring }) => recurring.remove(joinName("a", key)))

const due = (fields) =>
  op.store(({ recurring }) => recurring.due({ jobs: ["a"], queue: "q", limit: 10, moveTicks: false, ...fields }))

const dueKeys = (fields) => Effect.map(due(fields), ({ schedules }) => schedules.map(({ name }) => splitName(name).key))

/** One tick of a stored schedule, a second after its cursor. */
const tickStored = (key, from, fields) =>
  advance(from, [key], { name: joinName("a", key), ticks: [{ at: from + 1_000 }], ...fields })

const listed = (query) => op.store(({ admin }) => admin.schedules({ limit: 9, ...query }))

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
    expect(yield* listed()).toMatchObject([{ queue: "other", job: "b" }])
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

  test("finds the stored schedules of some jobs that are due, longest due first", function* () {
    const now = yield* op.now
    const first = (ahead) => ({ first: { after: now, at: now + ahead } })
    for (const [key, ahead] of Object.entries({ late: 3_000, second: 2_000, first: 1_000 }))
      yield* put(key, first(ahead))
    yield* put("other", first(1), { name: "b" })
    yield* declare()
    expect(yield* due()).toEqual({ now, schedules: [], nextAt: now + 1_000 })
    yield* op.advance(2_000)
    expect([yield* dueKeys(), yield* dueKeys({ limit: 1 })]).toEqual([["first", "second"], ["first"]])
    expect((yield* due({ jobs: ["b", "c"] })).schedules).toEqual([
      {
        name: "b\nother",
        expression: "* * * * *",
        zone: "UTC",
        version: "1",
        catchUp: "latest",
        overlap: "skip",
        bytes: 7,
        cursor: now,
        nextAt: now + 1,
        runRequested: false
      }
    ])
    expect((yield* due({ jobs: ["c"] })).nextAt).toBeUndefined()
  })

  test("does not trust a first tick from a clock that is ahead or behind", function* () {
    const now = yield* op.now
    yield* put("ahead", { first: { after: now + 1, at: now + 60_000 } })
    yield* put("behind", { first: { after: now - 60_000, at: now } })
    expect((yield* due()).schedules.map(({ cursor, nextAt }) => [cursor, nextAt])).toEqual([
      [now, undefined],
      [now, undefined]
    ])
  })

  test("enqueues a stored schedule's job once, however many try, with all its fields", function* () {
    const now = yield* op.now
    const payload = JSON.stringify("\0 ' \ud800 é")
    yield* put("k", {}, { payload, key: "tenant", priority: 3 })
    const results = yield* Effect.all(Array(5).fill(tickStored("k", now)), { concurrency: "unbounded" })
    expect(results.filter((result) => result !== "stale")).toEqual(["advanced"])
    expect(yield* op.claim({ limits: { keyed: true } })).toMatchObject([{ payload, key: "tenant", priority: 3 }])
    expect(yield* tickStored("k", now + 1_000)).toBe("overlapped")
    expect(yield* due()).toEqual({ now, schedules: [], nextAt: now + 3_000 })
  })

  test("advances many schedules in one call, each with its own result", function* () {
    const from = yield* op.now
    for (const key of ["x", "y"]) yield* put(key)
    const move = {
      version: "1",
      queue: "q",
      from,
      to: from + 1,
      nextAt: from + 2,
      ticks: [{ at: from + 1 }],
      skips: []
    }
    const moves = ["x", "gone", "y"].map((key) => ({
      ...move,
      name: joinName("a", key),
      overlap: "skip",
      requested: false
    }))
    expect(yield* op.store(({ recurring }) => recurring.advance(moves))).toEqual(["advanced", "stale", "advanced"])
    expect(yield* op.claimLabels()).toEqual(["x", "y"])
  })

  test("keeps a stored schedule's cursor unless its version changes, and then hands over", function* () {
    const cursor = yield* op.now
    yield* put("k", { first: { after: cursor, at: cursor + 1_000 } })
    yield* op.advance(5_000)
    const before = yield* due()
    const signals = []
    yield* op.store((store) => store.signals.subscribe("schedule", (signal) => signals.push(signal)))
    yield* put("k", { first: { after: cursor + 5_000, at: cursor + 6_000 } })
    expect([yield* due(), signals]).toEqual([before, []])

    yield* put("k", { catchUp: "all" }, { payload: '"newer"' })
    expect((yield* due()).schedules).toEqual([{ ...before.schedules[0], catchUp: "all", bytes: 7 }])
    yield* tickStored("k", cursor)
    expect(yield* op.claimLabels()).toEqual(["newer"])

    yield* put("k", { version: "2", expression: "@hourly", first: { after: cursor, at: cursor + 60_000 } })
    const handover = { from: cursor + 1_000, expression: "* * * * *", zone: "UTC" }
    expect((yield* due()).schedules).toMatchObject([{ version: "2", cursor: cursor + 5_000, handover }])
    expect(yield* tickStored("k", cursor + 1_000)).toBe("stale")
  })

  test("stores and removes schedules with a transaction, and signals only when it commits", function* () {
    yield* put("kept")
    const signals = []
    yield* op.store((store) => store.signals.subscribe("schedule", (signal) => signals.push(signal)))
    const change = Effect.all([put("new"), remove("kept"), remove("never there")])
    yield* op.rolledBack(change)
    expect([yield* dueKeys(), signals]).toEqual([["kept"], []])
    yield* op.transaction(Effect.map(change, () => expect(signals).toEqual([])))
    expect([yield* dueKeys(), signals]).toEqual([["new"], [{ topic: "schedule", subject: "a" }]])
    expect(yield* tickStored("kept", yield* op.now)).toBe("stale")
  })

  test("makes a stored schedule due when it is asked to run", function* () {
    const now = yield* op.now
    yield* put("k", { first: { after: now, at: now + 60_000 } })
    yield* op.store(({ admin }) => admin.requestRun(joinName("a", "k")))
    expect((yield* due()).schedules).toMatchObject([{ runRequested: true }])
    yield* tickStored("k", now, { to: now, requested: true })
    expect([yield* dueKeys(), yield* op.claimLabels()]).toEqual([[], ["k"]])
  })

  test("takes a stored schedule and its waiting ticks to the queue that handles its job", function* () {
    const now = yield* op.now
    yield* put("k")
    yield* tickStored("k", now)
    yield* op.enqueue("by hand")
    yield* due({ queue: "new", moveTicks: true })
    yield* tickStored("k", now + 1_000, { queue: "new", overlap: "allow" })
    expect([yield* op.claimLabels({ queue: "new" }), yield* op.claimLabels()]).toEqual([["k", "k"], ["by hand"]])
    expect(yield* listed()).toMatchObject([{ queue: "new" }])
  })

  test("erases the stored schedules that have a tag now, and no others", function* () {
    const erase = (tag) => op.store(({ recurring }) => recurring.eraseTagged(tag))
    for (const [key, tags] of Object.entries({ both: ["x", "y"], one: ["x"], other: ["y"], retagged: ["x"] })) {
      yield* put(key, {}, { tags })
    }
    yield* put("retagged")
    expect(yield* listed({ tag: "x" })).toMatchObject([{ key: "both" }, { key: "one" }])
    expect([yield* erase("x"), yield* erase("x")]).toEqual([2, 0])
    expect((yield* dueKeys()).toSorted()).toEqual(["other", "retagged"])
  })

  test("gives a tick its schedule's tags, and moves one that waits for a shared limit", function* () {
    yield* put("k", {}, { tags: ["x"], buckets: { tenant: "acme" } })
    yield* tickStored("k", yield* op.now)
    expect(yield* op.store(({ admin }) => admin.countTagged({ tag: "x" }))).toMatchObject({ waiting: 1 })
    yield* due({ queue: "new", moveTicks: true })
    const limits = { shared: { tenant: { by: true, maxConcurrency: 1 } } }
    expect(yield* op.claimLabels({ queue: "new", limits })).toEqual(["k"])
  })

  test("lists declared schedules and then stored ones, by page, name and search", function* () {
    for (const key of ["Ünï 100%", "line\nbreak", "1"]) yield* put(key)
    yield* declare()
    const keys = (query) => Effect.map(listed(query), (found) => found.map(({ name, key }) => key ?? name))
    expect(yield* keys()).toEqual(["s", "1", "line\nbreak", "Ünï 100%"])
    expect(yield* keys({ after: "s", limit: 2 })).toEqual(["1", "line\nbreak"])
    expect(yield* keys({ after: joinName("a", "line\nbreak") })).toEqual(["Ünï 100%"])
    expect([yield* keys({ search: "BREAK" }), yield* keys({ search: "%" })]).toEqual([["line\nbreak"], ["Ünï 100%"]])
    expect(yield* listed({ name: joinName("a", "1") })).toMatchObject([
      { name: "a", key: "1", job: "a", active: false }
    ])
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
