import { DateTime, Duration, Effect, Schema } from "effect"
import { InvalidDefinition, Job } from "millrace"
import { TestJobs } from "millrace/testing"
import { describe, expect, it } from "vitest"
import { memoryTest } from "./engine/support.js"

describe("Job.make", () => {
  it("gives the job its name and queue", () => {
    expect(Job.make("sweep")).toMatchObject({ name: "sweep", queue: "default" })
    expect(Job.make("sweep", { queue: "night" }).queue).toBe("night")
  })

  it.each([
    ["", {}, "name must be a string of 1 to 200 bytes"],
    ["a\nb", {}, "no control character"],
    [undefined, {}, "name is missing"],
    ["a", null, "options must be an object"],
    ["a", { retry: 3 }, "retry is not an option; the options are payload, result, queue, retries"],
    ["a", { retries: -1 }, "retries must be a whole number from 0"],
    ["a", { retries: "3" }, "but is '3'"],
    ["a", { payload: { to: String } }, "payload must be a Schema"],
    ["a", { backoff: "1 second" }, "backoff must be a Schedule"],
    ["a", { queue: "a,b" }, "no comma"],
    ["a", { throughput: { perSecond: 1 } }, "throughput.perSecond is not an option"],
    ["a", { perKey: { ordered: true } }, "perKey.key is missing"],
    ["a", { perKey: { key: String, ordered: true, maxConcurrency: 2 } }, "an ordered key runs one job at a time"]
  ])("refuses %j with %j", (name, options, message) => {
    expect(() => Job.make(name, options)).toThrow(InvalidDefinition)
    expect(() => Job.make(name, options)).toThrow(message)
  })

  it("lists every problem at once", () => {
    expect(() => Job.make("a", { retries: 0.5, queue: "", maxConcurrency: 0 })).toThrow(/^3 problems:\n- Job 'a'/)
  })
})

describe("enqueue", () => {
  const Invite = Job.make("invite", {
    payload: Schema.Struct({
      to: Schema.NonEmptyString,
      role: Schema.String.pipe(Schema.withConstructorDefault(Effect.succeed("guest")))
    })
  })

  function* expectRefusal(call, message) {
    const error = yield* Effect.flip(call)
    expect([error._tag, error.message]).toEqual(["InvalidPayload", expect.stringContaining(message)])
    expect(yield* TestJobs.list(Invite)).toEqual([])
    return error
  }

  memoryTest("applies the schema's defaults", function* () {
    yield* Invite.enqueue({ to: "a" })
    expect((yield* TestJobs.list(Invite))[0].payload).toEqual({ to: "a", role: "guest" })
  })

  memoryTest("takes an instance of a class as well as its fields", function* () {
    class Point extends Schema.Class("Point")({ x: Schema.Number }) {}
    const Plot = Job.make("plot", { payload: Point })
    yield* Plot.enqueueAll([new Point({ x: 1 }), { x: 2 }])
    expect((yield* TestJobs.list(Plot)).map(({ payload }) => payload)).toStrictEqual(
      [1, 2].map((x) => new Point({ x }))
    )
  })

  memoryTest("names the path of a bad payload and not its value", function* () {
    const error = yield* expectRefusal(Invite.enqueue({ to: "a", role: ["classified"] }), '["role"]')
    expect(error.message).not.toContain("classified")
  })

  memoryTest("refuses a payload for a job that has no schema, instead of dropping it", function* () {
    yield* expectRefusal(Job.make("sweep").enqueue({ delay: "1 hour" }), "Give Job.make a payload schema")
  })

  memoryTest("refuses a payload that is nested too deep", function* () {
    const nested = (depth) => Array.from({ length: depth }).reduce((inner) => [inner], "[[")
    const Any = Job.make("any", { payload: Schema.Unknown })
    yield* Any.enqueue(nested(500))
    yield* expectRefusal(Any.enqueue(nested(501)), "nested deeper than the limit of 500")
    yield* expectRefusal(Any.enqueue(nested(100_000)), "its payload is invalid")
  })

  for (const [options, message] of [
    [{ delay: "5 mins" }, 'delay must be a duration such as "5 seconds"'],
    [{ delay: -1 }, "delay must be a duration"],
    [{ delay: new Date(0) }, "delay must be a duration"],
    [{ delay: { minute: 5 } }, "delay must be a duration"],
    [{ delay: "Infinity" }, "at most 100 years"],
    [{ runAt: "soon" }, "runAt must be a time"],
    [{ runAt: new Date(NaN) }, "runAt must be a time"],
    [{ runAt: Duration.minutes(5) }, "runAt must be a time"],
    [{ runAt: { minutes: 5 } }, "runAt must be a time"],
    [{ delay: 1, runAt: 1 }, "give delay or runAt, not both"],
    [{ priority: 1.5 }, "priority must be a whole number"],
    [{ dedupe: { key: "k" } }, "dedupe.onConflict is missing"],
    [{ after: "12" }, "after must be a list of job ids"],
    [{ dalay: 1 }, "dalay is not an option"]
  ]) {
    memoryTest(`refuses ${JSON.stringify(options)}`, function* () {
      yield* expectRefusal(Invite.enqueue({ to: "a" }, options), message)
    })
  }

  memoryTest("takes a duration and a time in each of their forms", function* () {
    const delays = ["5 minutes", 300_000, Duration.minutes(5), { minutes: 5 }].map((delay) => ({ delay }))
    const times = [new Date(1), 1, "2031-01-01T00:00:00Z", DateTime.makeUnsafe(1), { year: 2031, month: 2 }]
    for (const options of [...delays, ...times.map((runAt) => ({ runAt }))]) yield* Invite.enqueue({ to: "a" }, options)
    expect(yield* TestJobs.list(Invite)).toHaveLength(9)
  })

  memoryTest("in bulk takes any iterable, and answers in its order", function* () {
    const answers = yield* Invite.enqueueAll(new Set([{ to: "a" }, { to: "b" }]))
    const listed = yield* TestJobs.list(Invite)
    expect(listed.map(({ id, payload }) => [id, payload.to])).toEqual(answers.map(({ id }, n) => [id, "ab"[n]]))
    expect(yield* Invite.enqueueAll([])).toEqual([])
  })

  memoryTest("in bulk is all or nothing, and says which payload was bad", function* () {
    yield* expectRefusal(Invite.enqueueAll([{ to: "a" }, { to: "" }]), "the payload at index 1 is invalid")
    yield* expectRefusal(Invite.enqueueAll({ to: "a" }), "For one payload, use enqueue")
  })
})
