import { DeadLetter, Retry } from "millrace/app"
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
