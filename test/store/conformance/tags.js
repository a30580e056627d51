// Tags, search, erasure, a job's own retention, and what an attempt reports.
import { Effect } from "effect"
import { Admin } from "millrace"
import { expect } from "vitest"
import * as op from "../operations.js"

const admin = (use) => Effect.provide(Admin.Admin.use(use), Admin.layer)
const listed = (filter) =>
  admin(({ list }) => Effect.map(list(filter), ({ jobs }) => jobs.map(({ preview }) => JSON.parse(preview))))
const none = { running: 0, waiting: 0, dead: 0, failed: 0, completed: 0, cancelled: 0 }
const [tags, hour, day] = [["t"], 3_600_000, 86_400_000]

/** A job of the tag in each state, labelled with it. */
const inEachState = Effect.gen(function* () {
  yield* op.settle(yield* op.running("completed", { tags }), op.completed("result"))
  yield* op.settle(yield* op.running("dead", { tags }), op.dead())
  yield* op.cancel((yield* op.enqueue("cancelled", { tags })).id)
  const running = yield* op.running("running", { tags })
  yield* op.enqueueAll([
    op.job("waiting", { tags: ['"{,}\\ é', "t"] }),
    op.job("other"),
    op.job("another", { tags: ["u"] })
  ])
  return running
})

export default (test) => {
  test("a tag counts and lists its jobs in every state", function* () {
    yield* inEachState
    expect(yield* admin(({ count }) => count({ tag: "t" }))).toEqual({
      ...none,
      running: 1,
      waiting: 1,
      dead: 1,
      completed: 1,
      cancelled: 1
    })
    expect(yield* admin(({ count }) => count({ tag: "t", name: "b" }))).toEqual(none)
    expect(yield* admin(({ count }) => count({ name: "a" }))).toMatchObject({ waiting: 3, completed: 1 })
    expect(yield* listed({ tag: "t" })).toEqual(["running", "waiting", "dead", "completed", "cancelled"])
    expect(yield* listed({ tag: '"{,}\\ é' })).toEqual(["waiting"])
    expect(yield* admin(({ retryAll }) => retryAll({ tag: "u" }))).toMatchObject({ retried: 0 })
    expect(yield* admin(({ retryAll }) => retryAll({ tag: "t" }))).toMatchObject({ retried: 1 })
  })

  test("a replaced job has its replacement's tags", function* () {
    const dedupe = { key: "k", onConflict: "replace" }
    yield* op.enqueue("first", { dedupe, tags })
    const { id } = yield* op.enqueue("second", { dedupe, tags: ["v", "u"] })
    expect([yield* listed({ tag: "t" }), (yield* admin(({ job }) => job(id))).tags]).toEqual([[], ["u", "v"]])
  })

  test("cancelAll takes the live jobs that match, past one batch, and never all", function* () {
    const running = yield* inEachState
    yield* op.enqueueAll(op.many(600, { tags, name: "b" }))
    expect((yield* Effect.flip(admin(({ cancelAll }) => cancelAll({ tag: undefined })))).message).toContain(
      "Say which jobs"
    )
    expect(yield* admin(({ cancelAll }) => cancelAll({ tag: "t" }))).toEqual({ cancelled: 602 })
    expect(yield* op.renew(running)).toMatchObject([{ reason: "cancelled" }])
    expect(yield* op.states()).toMatchObject({ waiting: "cancelled", other: "waiting", dead: "dead" })
    expect(yield* admin(({ cancelAll }) => cancelAll({ name: "a" }))).toEqual({ cancelled: 2 })
  })

  test("erase deletes a tag's jobs in every state, and a running one leaves no row", function* () {
    const running = yield* inEachState
    expect(yield* admin(({ erase }) => erase({ tag: "t" }))).toEqual({ erased: 5 })
    expect(yield* op.renew(running)).toMatchObject([{ reason: "lost" }])
    expect(yield* op.store(({ worker }) => worker.report(running, { progress: "1", logs: [] }))).toBe(false)
    expect(yield* op.settle(running, op.dead())).toBe("gone")
    expect(yield* op.states()).toEqual({ other: "waiting", another: "waiting" })
    expect(yield* admin(({ count }) => count({}))).toEqual({ ...none, waiting: 2 })
  })

  test("erase frees keys, cancels dependants, and leaves a tombstone for a parent", function* () {
    const limits = { ordered: true }
    const [done, large] = [yield* op.running("done", { tags }), yield* op.running("x".repeat(9000), { tags })]
    const head = yield* op.running(
      "head",
      { tags, key: "k", ordered: true, dedupe: { key: "d", onConflict: "ignore" } },
      { limits }
    )
    yield* op.enqueue("next", { key: "k", ordered: true })
    yield* op.enqueue("follower", { name: "b", after: [head.id], mustComplete: true })
    const parent = yield* op.enqueue("parent", { name: "b", after: [done.id, large.id, head.id] })
    yield* op.settleAll([done, large], op.completed("result"))
    yield* Effect.andThen(
      admin(({ erase }) => erase({ tag: "t" })),
      op.followUp
    )
    expect(yield* op.states("b")).toEqual({ follower: "cancelled", parent: "waiting" })
    const tombstone = { name: "a", payload: undefined, result: undefined, reason: "The job was erased." }
    expect(yield* op.outcomes(parent.id)).toMatchObject([tombstone, tombstone, tombstone])
    expect(yield* op.claimLabels({ limits })).toEqual(["next"])
    expect((yield* op.enqueue("again", { dedupe: { key: "d", onConflict: "ignore" } })).status).toBe("inserted")
  })

  test("erase takes a child's result out of its parent's journal", function* () {
    const parent = yield* op.running("parent")
    const link = { ...parent, started: "started", ended: "ended" }
    yield* op.store(({ journal }) => journal.start({ job: op.job("child", { tags }), parent: link }))
    yield* op.settleAll(yield* op.claim(), op.completed("private"))
    yield* Effect.andThen(
      op.followUp,
      admin(({ erase }) => erase({ tag: "t" }))
    )
    const [{ value }] = yield* op.store(({ journal }) => journal.look(parent.id, ["ended"]))
    expect(JSON.parse(value)).toEqual({ state: "completed", reason: "The job was erased." })
  })

  test("search reads payloads, results, keys and errors, in any case, newest first", function* () {
    yield* op.settle(yield* op.running("result"), op.completed("to ADA"))
    yield* op.settle(yield* op.running("reason"), op.dead('no "Ada"'))
    yield* op.settle(yield* op.running("error"), op.retry(hour, "ada is away"))
    yield* op.enqueueAll([op.job('"ada" 100%', { tags }), op.job("key", { key: "adA" }), op.job("none")])
    expect(yield* listed({ search: "Ada" })).toEqual(["key", '"ada" 100%', "error", "reason", "result"])
    expect(yield* listed({ search: '"ada"' })).toEqual(['"ada" 100%', "reason"])
    expect([yield* listed({ search: "%" }), yield* listed({ search: "message" })]).toEqual([['"ada" 100%'], []])
    expect([yield* listed({ search: "ada", state: "dead" }), yield* listed({ search: "ada", tag: "t" })]).toEqual([
      ["reason"],
      ['"ada" 100%']
    ])
    const { next, searchedTo } = yield* admin(({ list }) => list({ search: "ada", limit: 3 }))
    expect([searchedTo?._tag, yield* listed({ search: "ada", cursor: next })]).toEqual(["Utc", ["reason", "result"]])
  })

  for (const storeRetention of [day, 0]) {
    test(
      `a job's own retention wins over the store's of ${storeRetention} ms`,
      function* () {
        const [brief, never] = [
          yield* op.running("brief", { retention: hour, tags }),
          yield* op.running("never", { retention: 0, tags })
        ]
        yield* op.settleAll([brief, never, yield* op.running("usual")], op.completed("result"))
        yield* op.transaction(op.ack(yield* op.running("long", { retention: 3 * day }), "acked"))
        const usual = storeRetention > 0 ? ["usual"] : []
        for (const [millis, left] of [
          [0, ["brief", ...usual, "long"]],
          [hour, [...usual, "long"]],
          [day, ["long"]],
          [2 * day, []]
        ]) {
          if (left.includes("brief")) expect((yield* op.awaitEnd(brief.id)).result).toBe('"result"')
          yield* Effect.all([op.advance(millis), op.followUp, op.maintain])
          expect(Object.keys(yield* op.states())).toEqual(left)
        }
      },
      { retention: storeRetention }
    )
  }

  test("a report is kept with the job, just after its outcome too, and is fenced", function* () {
    const report = (job, progress, ...lines) =>
      op.store(({ worker }) =>
        worker.report(job, { progress, logs: lines.map((message) => ({ at: 0, level: "Info", message })) })
      )
    const first = yield* op.running("job")
    yield* report(first, '{"done":1}', ...Array.from({ length: 200 }, (_, n) => `${n}`))
    yield* op.settle(first, op.retry(0))
    expect(yield* report(first, undefined, "after")).toBe(true)
    yield* op.claim()
    expect(yield* report(first, "2", "stale")).toBe(false)
    const { progress, logs } = yield* admin(({ job }) => job(first.id))
    expect([progress, logs.length, logs[0].message, logs.at(-1).message]).toEqual([{ done: 1 }, 200, "1", "after"])
  })
}
