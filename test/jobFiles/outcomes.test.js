import { DeadLetter, Nack, Retry } from "millrace/app"
import { expect, it } from "vitest"

it.each([DeadLetter, Retry])("$name keeps an error as its cause, and takes its message as the reason", (Outcome) => {
  const cause = new Error("no such card")
  for (const outcome of [new Outcome(cause), new Outcome({ cause })]) {
    expect(outcome.reason).toBe("no such card")
    expect(outcome.cause).toBe(cause)
  }
})

it("a Retry with only a delay has the default reason", () => {
  expect(new Retry({ delayMs: 5 })).toMatchObject({ reason: "The handler asked for a retry.", delay: 5 })
})

it.each([
  [Nack, [{ delay: NaN }], "delay must be"],
  [Nack, [{ delayMs: Infinity }], "delayMs must be"],
  [Nack, [{ delayMs: "5000" }], "delayMs must be"],
  [Nack, [{ delay: "5s" }], "delay must be"],
  [Nack, [{ delay: "9999 weeks" }], "at most 100 years"],
  [Nack, [{ delay: new Date() }], "delay must be"],
  [Nack, [{ delay: 1, delayMs: 2 }], "not both"],
  [Nack, [{ hold: "queue" }], 'hold must be "key" or "job"'],
  [Nack, [{ after: 5 }], "after is not an option"],
  [Nack, [5000], "as one object"],
  [Retry, [{ delayMs: NaN }], "delayMs must be"],
  [Retry, [{ hold: "key" }], "hold is not an option"],
  [Retry, ["busy", { delayMs: 5 }], "as one object"],
  [DeadLetter, [{ message: "gone" }], "message is not an option"]
])("refuses bad options (%#)", (Outcome, args, message) => {
  expect(() => new Outcome(...args)).toThrow(message)
})

it.each([0, -5, 1.5, "1 milli", "1.5 seconds", "2 weeks", undefined])("takes a delay of %s", (delay) => {
  expect([new Nack({ delay }).delay, new Retry({ delay }).delay]).toEqual([delay, delay])
})
