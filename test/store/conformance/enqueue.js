import { Effect } from "effect"
import { expect } from "vitest"
import * as op from "../operations.js"

const awkwardValues = [
  "\0",
  "\ud800",
  "\udc00x",
  "\n",
  "\\n",
  "\u2028",
  "-",
  "'; --",
  '"\\',
  "{a,b}",
  "🐘",
  { "\0": 1 }
]
const awkwardKeys = ["", " ", "NULL", '"', "\\", "{a,b}", "a\nb", "'; --", "🐘", ":", "é".repeat(512)]

export default (test) => {
  test("answers in the order given, with a new id for each job", function* () {
    const enqueued = yield* op.enqueueAll(op.many(3))
    expect(enqueued.map(({ status }) => status)).toEqual(["inserted", "inserted", "inserted"])
    expect(yield* op.list()).toEqual(
      enqueued.map(({ id }, index) => ({ id, state: "waiting", payload: `${index}`, attempts: 0 }))
    )
    expect(yield* op.enqueueAll([])).toEqual([])
  })

  test("takes jobs of several names and queues in one call", function* () {
    const enqueued = yield* op.enqueueAll([op.job("z", { name: "z", queue: "other" }), op.job("a")])
    expect(yield* op.claim()).toMatchObject([{ id: enqueued[1].id, payload: '"a"' }])
    expect(yield* op.claim({ queue: "other", names: { z: {} } })).toMatchObject([{ id: enqueued[0].id }])
  })

  test("gives each of many concurrent callers the id of its own job", function* () {
    const jobs = op.many(40).map((job, index) => ({ ...job, priority: index % 3 || undefined }))
    const enqueued = yield* Effect.forEach(jobs, (job) => op.enqueueAll([job]), { concurrency: "unbounded" })
    const stored = new Map((yield* op.claim()).map(({ id, payload, priority }) => [id, [payload, priority]]))
    expect(enqueued.map(([{ id }]) => stored.get(id))).toEqual(jobs.map((job) => [job.payload, job.priority ?? 0]))
  })

  test("stores nothing of a call that fails, however large", function* () {
    const error = yield* Effect.flip(op.enqueueAll([...op.many(5_001), op.job("last", { after: ["999999999"] })]))
    expect(error._tag).toBe("InvalidPayload")
    expect(yield* op.list()).toEqual([])
  })

  for (const [path, fields] of [
    ["plain", () => ({})],
    ["deduplicated", (key) => ({ dedupe: { key, onConflict: "ignore" } })]
  ]) {
    test(`hands back every field of a ${path} job`, function* () {
      const trace = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`
      const enqueuedAt = yield* op.now
      const { id } = yield* op.enqueue({ n: 1 }, { key: "k", priority: -3, trace, ...fields("d") })
      yield* op.advance(250)
      const token = expect.any(String)
      expect(yield* op.claim()).toEqual([
        {
          id,
          token,
          key: "k",
          priority: -3,
          enqueuedAt,
          waited: 250,
          attempts: 0,
          crashes: 0,
          trace,
          payload: '{"n":1}'
        }
      ])
    })

    test(`tells no payload from null in a ${path} job`, function* () {
      yield* op.enqueueAll([op.job(undefined, fields("1")), op.job(null, fields("2"))])
      yield* op.enqueue(undefined, fields("3"))
      expect((yield* op.claim()).map(({ payload }) => payload)).toEqual([undefined, "null", undefined])
    })

    test(`keeps ${path} payloads and results that PostgreSQL's text cannot hold`, function* () {
      yield* op.enqueueAll(awkwardValues.map((value, index) => op.job(value, fields(`${index}`))))
      const jobs = yield* op.claim()
      expect(op.labels(jobs)).toEqual(awkwardValues)
      const { id } = yield* op.enqueue("parent", { name: "parent", after: jobs.map((job) => job.id) })
      yield* op.settleAndClaim(jobs.flatMap((job, index) => op.settlements([job], op.completed(awkwardValues[index]))))
      expect((yield* op.outcomes(id)).map(({ result }) => JSON.parse(result))).toEqual(awkwardValues)
      expect((yield* op.awaitEnd(jobs[0].id)).result).toBe(JSON.stringify("\0"))
    })

    test(`keeps the keys of ${path} jobs apart, whatever their characters`, function* () {
      yield* op.enqueueAll(awkwardKeys.map((key) => op.job(key, { key, ...fields(key) })))
      const jobs = yield* op.claim({ limits: { keyMaxConcurrency: 1, keyMaxPerSecond: 1 } })
      expect(jobs.map(({ key }) => key).toSorted()).toEqual(awkwardKeys.toSorted())
      expect(jobs.map(({ key }) => key)).toEqual(op.labels(jobs))
    })
  }

  test("treats names and queues as text", function* () {
    const name = `it's "$1" \\ {a,b} 🐘`
    yield* op.enqueue("x", { name, queue: name, key: "k" })
    expect(yield* op.claimLabels({ queue: name, names: { [name]: { limits: { maxPerSecond: 1 } } } })).toEqual(["x"])
  })

  test("signals the job's queue", function* () {
    const signals = []
    yield* op.store((store) => store.signals.subscribe("jobs", (signal) => signals.push(signal)))
    yield* op.enqueue("x")
    expect(signals).toEqual([{ topic: "jobs", subject: "q" }])
  })

  test("buries a job that was never enqueued, which can then be retried", function* () {
    const id = yield* op.store(({ producer }) => producer.insertDead(op.job("x", { key: "k" }), { message: "why" }))
    expect(yield* op.awaitEnd(id)).toMatchObject({ state: "dead", reason: "why" })
    expect(yield* op.retryDead(id)).toBe("retried")
    expect(yield* op.claim()).toMatchObject([{ id, key: "k", attempts: 0 }])
  })

  test("knows no job by what is not one of its ids", function* () {
    const { id } = yield* op.enqueue("x")
    for (const other of ["", "0", "-1", `0${id}`, `${id} `, "1e3", "9".repeat(30), "\0", "'; --"]) {
      expect(yield* op.cancel(other)).toBe(false)
      expect(yield* op.awaitEnd(other)).toBeUndefined()
      expect(yield* op.outcomes(other)).toEqual([])
      expect(yield* op.retryDead(other)).toBe("not-found")
      expect(yield* Effect.flip(op.enqueue("y", { after: [other] }))).toMatchObject({ _tag: "InvalidPayload" })
    }
  })
}
