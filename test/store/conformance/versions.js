// Jobs of a newer version than the worker, and jobs under a name or queue that their definition has left.
import { Effect } from "effect"
import { expect } from "vitest"
import * as op from "../operations.js"

const ordered = { ordered: true }
const inKey = (fields) => ({ key: "k", ordered: true, ...fields })

const announce = (id, queue, declared) =>
  op.store(({ worker }) =>
    worker.announce([{ id, queue, host: "h", pid: 1, concurrency: 1, jobs: {}, schedules: {}, declared }], [])
  )

/** The job `a` in the queue `q` was `old` in the queue `r`. */
const renamed = Effect.all([
  announce("new", "q", { a: { version: 1, hasFormer: true } }),
  announce("former", "r", { old: { version: 1, root: "a" } }),
  // A worker of the release before knows nothing of this.
  announce("old", "r", { old: { version: 1 } })
])
const old = { name: "old", queue: "r" }
const fromBoth = (limits) =>
  Effect.map(
    Effect.forEach([1, 2], () =>
      Effect.all([op.claim({ limits }), op.claim({ queue: "r", names: { old: { limits } } })])
    ),
    (rounds) => rounds.flat(2)
  )

export default (test) => {
  test("a worker leaves a newer job, which holds its ordered key and no other job", function* () {
    yield* op.enqueueAll([op.job("new", { version: 2 }), op.job("plain")])
    yield* op.enqueueAll([op.job("new head", inKey({ version: 2 })), op.job("behind", inKey())])
    const claim = (version) =>
      Effect.map(
        Effect.forEach([1, 2], () => op.claim({ slots: 3, names: { a: { limits: ordered, version } } })),
        (jobs) => jobs.flat()
      )
    expect(op.labels(yield* claim(1))).toEqual(["plain"])
    expect(yield* op.dueIn({ limits: ordered })).toBeUndefined()
    const newer = yield* claim(3)
    expect(newer.map(({ payload, version, attempts }) => [payload, version, attempts]).toSorted()).toEqual([
      ['"new head"', 2, 0],
      ['"new"', 2, 0]
    ])
  })

  test("the version goes with a retry, a replacement, a dead letter and an outcome", function* () {
    const [dedupe, request] = [{ key: "d", onConflict: "replace" }, { names: { a: { version: 2 } } }]
    const { id } = yield* op.enqueue("old", { dedupe })
    yield* op.enqueue("new", { dedupe, version: 2 })
    const before = yield* op.enqueue("before", { name: "b", after: [id], mustComplete: true })
    yield* op.settleAll(yield* op.claim(request), op.retry(0))
    yield* op.settleAll(yield* op.claim(request), op.dead())
    yield* op.retryDead(id)
    yield* Effect.all([op.settleAll(yield* op.claim(request)), op.followUp])
    const after = yield* op.enqueue("after", { name: "b", after: [id] })
    for (const parent of [before, after])
      expect(yield* op.outcomes(parent.id)).toMatchObject([{ payload: '"new"', version: 2 }])
  })

  test("a key has one order under a job's present and former names", function* () {
    yield* renamed
    yield* op.enqueueAll([op.job(1, inKey(old)), op.job(2, inKey()), op.job(3, inKey(old)), op.job(4, inKey())])
    for (const label of [1, 2, 3, 4]) {
      const jobs = yield* fromBoth(ordered)
      expect(op.labels(jobs)).toEqual([label])
      if (label !== 2) yield* op.settleAll(jobs)
      if (label !== 2) continue
      yield* op.settleAll(jobs, op.deadHolding)
      expect(yield* fromBoth(ordered)).toEqual([])
      yield* op.purge(jobs[0].id)
    }
  })

  for (const limits of [{ maxConcurrency: 3 }, { maxPerMinute: 3 }, { keyMaxConcurrency: 3 }, { keyMaxPerMinute: 3 }]) {
    test(`both names are under one ${Object.keys(limits)}`, function* () {
      yield* renamed
      yield* op.enqueueAll([...op.many(2, { key: "k" }), ...op.many(2, { key: "k", ...old })])
      expect(yield* fromBoth(limits)).toHaveLength(3)
    })
  }

  for (const limits of [{ maxPerMinute: 3 }, { keyMaxPerMinute: 3 }]) {
    test(`what started before a rename still counts against ${Object.keys(limits)}`, function* () {
      yield* op.enqueueAll(op.many(2, { key: "k", ...old }))
      expect(yield* fromBoth(limits)).toHaveLength(2)
      yield* renamed
      yield* op.enqueueAll(op.many(2, { key: "k" }))
      expect(yield* fromBoth(limits)).toHaveLength(1)
    })
  }
}
