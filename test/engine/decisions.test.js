import { Cause, Effect, Schedule } from "effect"
import { DeadLetter, Job, Nack, Retry } from "millrace"
import { describe, expect, it } from "vitest"
import { JobTypeId } from "#internal/job/definition.js"
import { outcomeWhenStopped } from "#internal/engine/pool/attemptFiber.js"
import { backoffAfter, isLastAttempt, outcomeOfFailure, refusalOf } from "#internal/engine/attempt/outcome.js"
import { reconnectDelay } from "#internal/engine/Connectivity.js"
import { safeFor } from "#internal/engine/pool/LeaseKeeper.js"
import { describe as describeError } from "#internal/util/failure.js"
import { inMemory, runWith } from "./support.js"

const [hour, day] = [3_600_000, 86_400_000]
const definitionOf = (options) => Job.make("work", options)[JobTypeId]
const run = (effect) =>
  runWith(inMemory, function* () {
    return yield* effect
  })

/** Calls `check` 500 times, with the same pseudo-random choices on every run. */
function forAll(check) {
  let state = 20_31
  const random = () => (state = (state * 48_271) % 0x7fff_ffff) / 0x7fff_ffff
  const pick = (choices) => choices[Math.floor(random() * choices.length)]
  for (let round = 0; round < 500; round++) check({ random, pick })
}

function arbitraryValue({ random, pick }, depth = 3) {
  const text = () => Array.from({ length: 4 }, () => pick(["a", "\0", "\ud83d", "😀", "\n", "é".repeat(997)])).join("")
  const inner = () => (depth === 0 ? text() : arbitraryValue({ random, pick }, depth - 1))
  return pick([
    text,
    () => pick([undefined, null, NaN, Infinity, -1, 1e300, 5n, Symbol("s"), Object.create(null), () => {}]),
    () => [inner(), inner()],
    () => ({ message: inner(), cause: inner() }),
    () => new Error(text(), { cause: inner() }),
    () => Object.assign(new Error(), { [pick(["name", "message", "stack", "code"])]: inner() }),
    () => new Retry({ reason: inner(), delay: inner(), cause: inner() }),
    () => new Nack({ delay: inner(), hold: inner() }),
    () => new DeadLetter({ reason: inner() })
  ])()
}

describe("the outcome of a failure", () => {
  const foreign = (tag, fields) => Object.assign(new Error("Copy"), { _tag: tag }, fields)

  it.each([
    ["an error", new Error("No"), 500, { _tag: "Retry", delay: 500, failure: { message: "No" } }],
    ["an error with no retry left", new Error("No"), undefined, { _tag: "Dead", failure: { message: "No" } }],
    ["a Retry", new Retry({ reason: "No" }), 500, { _tag: "Retry", delay: 500 }],
    ["a Retry with a delay", new Retry({ reason: "No", delay: "2 seconds" }), 500, { _tag: "Retry", delay: 2000 }],
    ["a Retry with a bad delay", new Retry({ reason: "No", delay: NaN }), 500, { _tag: "Retry", delay: 500 }],
    ["a Retry with a past delay", new Retry({ reason: "No", delay: -5 }), 500, { _tag: "Retry", delay: 0 }],
    ["a Retry with no retry left", new Retry({ reason: "No", delay: 1 }), undefined, { _tag: "Dead" }],
    [
      "a Nack with a bad delay",
      new Nack({ delay: NaN }),
      500,
      { _tag: "Retry", failure: { message: expect.stringContaining("delay must be a duration") } }
    ],
    [
      "a Nack with a misspelt option",
      new Nack({ dealy: 5 }),
      500,
      { _tag: "Retry", failure: { message: expect.stringContaining("dealy is not an option") } }
    ],
    [
      "a Nack with a bad hold",
      new Nack({ hold: "queue" }),
      undefined,
      { _tag: "Dead", failure: { message: expect.stringContaining("hold must be") } }
    ],
    ["a Nack", new Nack(), undefined, { _tag: "Nack", delay: 1000 }],
    ["a Nack with a hold", new Nack({ delay: 5, hold: "key" }), 500, { _tag: "Nack", delay: 5, hold: "key" }],
    ["a DeadLetter", new DeadLetter({ reason: "No" }), 500, { _tag: "Dead", failure: { message: "No" } }],
    ["a DeadLetter of another copy of the package", foreign("DeadLetter"), 500, { _tag: "Dead" }],
    ["data that only has the tag", { _tag: "DeadLetter" }, 500, { _tag: "Retry" }]
  ])("%s", (_, error, backoff, expected) => {
    expect(outcomeOfFailure(Cause.fail(error), backoff)).toMatchObject(expected)
    expect(outcomeOfFailure(Cause.die(error), backoff)).toMatchObject(expected)
  })

  it("can be stored, whatever was thrown", () => {
    forAll((choices) => {
      const outcome = outcomeOfFailure(Cause.fail(arbitraryValue(choices)), choices.pick([undefined, 500]))
      const json = JSON.stringify(outcome, (_, value) => {
        if (typeof value === "string") expect(value.isWellFormed() && !value.includes("\0")).toBe(true)
        return value
      })
      expect(json.length).toBeLessThan(30_000)
      if (outcome._tag !== "Dead") expect(outcome.delay >= 0 && outcome.delay <= 36_500 * day).toBe(true)
      if (outcome._tag !== "Nack") expect(outcome.failure.message).toBeTypeOf("string")
    })
  })

  it("keeps the stack, and the causes of an error that is its own cause", () => {
    const error = new TypeError("Outer", { cause: new Error("Inner") })
    error.cause.cause = error
    const { message, stack } = describeError(error)
    expect(message).toBe("TypeError: Outer: Inner")
    expect(stack).toMatch(/^TypeError: Outer\n {4}at [^]*decisions\.test\.js[^]*\nCaused by: Inner\n/)
  })
})

describe("the outcome of an attempt that was stopped", () => {
  it.each([
    ["shutdown", "Released"],
    ["cancelled", "Released"],
    ["lost", "Released"],
    ["expiring", "Crashed"],
    [undefined, "Crashed"]
  ])("for %s is %s", (reason, tag) => expect(outcomeWhenStopped(reason)._tag).toBe(tag))
})

describe("a job is refused", () => {
  it("at its fifth crash", () => {
    expect(refusalOf(definitionOf(), { crashes: 4 })).toBeUndefined()
    expect(refusalOf(definitionOf(), { crashes: 5 }).failure.message).toContain("crashed 5 times")
  })

  it("if it should have a key and has none", () => {
    const keyed = definitionOf({ perKey: { key: String } })
    expect(refusalOf(keyed, { crashes: 0, key: "" })).toBeUndefined()
    expect(refusalOf(keyed, { crashes: 0 }).failure.message).toContain("has no key")
  })
})

describe("backoff", () => {
  const giving = (delay) => Schedule.modifyDelay(Schedule.forever, () => Effect.succeed(delay))

  it.each([
    ["by default", undefined, { 1: 1000, 2: 2000, 3: 4000, 12: 2_048_000, 13: hour, 64: hour, 1025: hour }],
    ["with no cap of its own", Schedule.exponential(1000), { 1: 1000, 4: 8000, 64: 30 * day, 1025: 30 * day }],
    ["that ends", Schedule.upTo(Schedule.spaced(5), { times: 2 }), { 1: 5, 2: 5, 3: undefined, 64: undefined }],
    ["that gives infinity", giving(Infinity), { 1: 30 * day }],
    ["that gives less than nothing", giving(-5), { 1: 0 }],
    ["that dies", Schedule.modifyDelay(Schedule.forever, () => Effect.die("No")), { 1: 1000, 1025: hour }]
  ])("%s", async (_, backoff, delays) => {
    const definition = definitionOf({ backoff, retries: Infinity })
    for (const [failures, delay] of Object.entries(delays)) {
      expect(await run(backoffAfter(definition, Number(failures)))).toBe(delay)
    }
  })

  it("is finite when the Schedule gives NaN", async () => {
    expect(await run(backoffAfter(definitionOf({ backoff: giving(NaN) }), 3))).toBeLessThanOrEqual(hour)
  })

  it("ends exactly at the attempt that is said to be the last", () => {
    forAll(({ random, pick }) => {
      const upTo = (most) => Math.floor(random() * most)
      const backoff = pick([undefined, Schedule.recurs(upTo(8)), Schedule.jittered(Schedule.exponential(upTo(1e6)))])
      const definition = definitionOf({ backoff, retries: upTo(8) })
      const number = 1 + upTo(10)
      expect(isLastAttempt(definition, number)).toBe(Effect.runSync(backoffAfter(definition, number)) === undefined)
    })
  })
})

it("a lease is given up before it ends, and after its renewal is due", () => {
  forAll(({ random }) => {
    const lease = 10 ** (1 + random() * 8)
    const heartbeat = lease * random()
    expect(safeFor({ lease, heartbeat })).toBeLessThan(lease)
    expect(safeFor({ lease, heartbeat })).toBeGreaterThan(heartbeat)
  })
})

it("reconnecting is capped and jittered", () => {
  const delays = Array.from({ length: 2000 }, (_, failures) => Effect.runSync(reconnectDelay(failures + 1)))
  expect(delays[0]).toBeLessThanOrEqual(50)
  expect(delays.slice(10).every((delay) => delay >= 1000 && delay <= 2000)).toBe(true)
  expect(new Set(delays.map(Math.round)).size).toBeGreaterThan(100)
})
