/** What passes through a store as a payload, a result or an error. */
import { Effect, Option, Schedule, Schema } from "effect"
import { Job, WorkerConfig } from "millrace"
import { expect } from "vitest"
import { ended, failureOf, makeJob, stored, work } from "./support.js"

const circular = () => {
  const value = { name: "loop" }
  return Object.assign(value, { value })
}

export function values(test) {
  test("dates, big integers, maps and bytes come through their schema exactly", function* () {
    const Rich = Schema.Struct({
      at: Schema.Date,
      big: Schema.BigInt,
      map: Schema.ReadonlyMap(Schema.BigInt, Schema.Option(Schema.Date)),
      bytes: Schema.Uint8Array,
      numbers: Schema.Array(Schema.Number),
      text: Schema.String
    })
    const value = {
      at: new Date("2031-02-03T04:05:06.789Z"),
      big: -(2n ** 100n),
      map: new Map([[2n ** 64n, Option.some(new Date(-1))]]),
      bytes: new Uint8Array([0, 255]),
      numbers: [0.1 + 0.2, 1e308, 5e-324, Infinity, NaN],
      text: "\0 \ud800 \n ' \" \\ 😀"
    }
    const job = Job.make("rich", { payload: Rich, result: Rich })
    const transactional = Job.make("rich-too", { payload: Rich, result: Rich })
    yield* work([WorkerConfig.make(job, Effect.succeed), WorkerConfig.transactional(transactional, Effect.succeed)])
    for (const one of [job, transactional]) expect(yield* one.await((yield* one.enqueue(value)).id)).toEqual(value)
  })

  test("a result that is not JSON is noted, and the work is not done again", function* () {
    const job = makeJob({ result: Schema.Unknown })
    const results = { circular: circular(), bigint: { n: 1n }, function: () => {} }
    const jobs = yield* job.enqueueAll(Object.keys(results))
    yield* work(WorkerConfig.make(job, (payload) => Effect.succeed(results[payload])))
    expect(yield* ended(job)).toEqual(Array(3).fill("completed/1"))
    for (const { id } of jobs) expect((yield* failureOf(job, id)).reason).toMatch(/^The result could not be stored: \w/)
  })

  test("any error can be recorded", function* () {
    const job = makeJob({ retries: 0 })
    const unreadable = Object.defineProperty(new Error(), "message", { get: () => JSON.parse("") })
    const cases = [
      [circular(), "name: 'loop'"],
      [10n, "10n"],
      [undefined, "undefined"],
      [Symbol("odd"), "Symbol(odd)"],
      [new Error("NUL \0 and half \ud800"), "NUL \uFFFD and half \uFFFD"],
      [new Error("Outer", { cause: new RangeError("Inner") }), "Outer: RangeError: Inner"],
      [unreadable, "The error could not be read"]
    ]
    const jobs = yield* job.enqueueAll(Object.keys(cases))
    yield* work(WorkerConfig.make(job, (index) => Effect.fail(cases[index][0])))
    for (const [index, { id }] of jobs.entries()) expect((yield* failureOf(job, id)).reason).toContain(cases[index][1])
  })

  test("a 10 MB error is cut short, in the store and in the log", function* (logs) {
    const job = makeJob({ retries: 2 })
    const error = new Error("x".repeat(10_000_000))
    const { id } = yield* job.enqueue("a")
    const hooks = { onRetry: () => Effect.fail(error) }
    yield* work(WorkerConfig.make(job, () => Effect.fail(error), { hooks }))
    expect((yield* failureOf(job, id)).reason).toMatch(/^x{2000}… \(9998000 more characters\)$/)
    expect(Math.max(...logs.map(({ text }) => text.length))).toBeLessThan(10_000)
  })

  test("a failure is still recorded when the backoff Schedule dies", function* (logs) {
    const backoff = Schedule.modifyDelay(Schedule.forever, () => Effect.die("Broken"))
    const job = makeJob({ backoff, retries: 1 })
    yield* job.enqueue("a")
    yield* work(WorkerConfig.make(job, () => Effect.fail("No")))
    expect(yield* ended(job)).toEqual(["dead/2"])
    expect(logs[0].text).toContain("backoff Schedule failed, so the default is used")
  })

  test("an oversized payload or key is refused with its limit, and nothing of the call is enqueued", function* () {
    const job = makeJob({ perKey: { key: (payload) => payload.slice(0, 10_000) } })
    const refusal = (effect) => Effect.map(Effect.flip(effect), ({ _tag, message }) => `${_tag}: ${message}`)
    expect(yield* refusal(job.enqueue("x".repeat(50_000_000)))).toMatch(/^InvalidPayload.*the limit is 1 MiB$/)
    expect(yield* refusal(job.enqueueAll(["a", "k".repeat(10_000)]))).toMatch(/at index 1 .* at most 1,024 bytes/)
    const dedupe = { key: "k".repeat(10_000), onConflict: "ignore" }
    expect(yield* refusal(job.enqueue("a", { dedupe }))).toContain("at most 1,024 bytes")
    expect(yield* stored(job)).toEqual([])
  })

  test("a payload and a result of exactly the limit pass", function* () {
    const job = makeJob()
    const text = "é".repeat(2 ** 19 - 1)
    yield* work(WorkerConfig.make(job, Effect.succeed))
    expect((yield* job.await((yield* job.enqueue(text)).id)) === text).toBe(true)
    expect((yield* Effect.flip(job.enqueue(`${text}e`)))._tag).toBe("InvalidPayload")
  })

  test("await says why an id has no result", function* () {
    const [job, other] = [makeJob(), makeJob({}, "other")]
    const { id } = yield* other.enqueue("a")
    yield* work(WorkerConfig.make(other, Effect.succeed))
    for (const unknown of [id, "987654321", "not an id", "", "9".repeat(30), undefined]) {
      expect(yield* Effect.flip(job.await(unknown))).toMatchObject({ _tag: "JobFailed", state: "not-found" })
      expect(yield* job.cancel(unknown)).toBe(false)
    }
    const changed = makeJob({ result: Schema.Boolean }, "other")
    expect(yield* Effect.flip(changed.await(id))).toMatchObject({
      state: "no-result",
      reason: expect.stringContaining("does not fit")
    })
  })
}
