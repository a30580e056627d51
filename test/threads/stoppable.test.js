import { expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as TestClock from "effect/testing/TestClock"
import { stoppable } from "#internal/threads/stoppable.js"

const start = (effect) => Effect.forkChild(effect, { startImmediately: true })

it.effect("fails with what the code throws, at once or later", () =>
  Effect.gen(function* () {
    const error = new Error("no")
    const throws = () => {
      throw error
    }
    expect(yield* Effect.flip(stoppable(throws))).toBe(error)
    expect(yield* Effect.flip(stoppable(async () => throws()))).toBe(error)
  })
)

it.effect("stops as soon as code that obeys its signal has settled", () =>
  Effect.gen(function* () {
    let cleanedUp = false
    const obey = (signal) => new Promise((_, reject) => signal.addEventListener("abort", reject))
    yield* Fiber.interrupt(yield* start(stoppable((signal) => obey(signal).finally(() => (cleanedUp = true)))))
    expect(cleanedUp).toBe(true)
  })
)

it.effect("abandons inline code that ignores its signal after a second", () =>
  Effect.gen(function* () {
    const stopping = yield* start(Fiber.interrupt(yield* start(stoppable(() => new Promise(() => {})))))
    yield* TestClock.adjust(999)
    expect(stopping.pollUnsafe()).toBeUndefined()
    yield* TestClock.adjust(1)
    yield* Fiber.join(stopping)
  })
)
