import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"

/** Wakes a loop that sleeps between rounds. Any number of rings count as one, and a ring is never missed. */
export interface Alarm {
  readonly ring: () => void
  /** Returns once it has rung since the last wait, or after `millis`. */
  readonly wait: (millis?: number) => Effect.Effect<void>
}

export const makeAlarm = (): Alarm => {
  const latch = Latch.makeUnsafe(false)
  // A ring resumes the loop inside the ringer's call. Yielding lets the ringer finish first, and gathers more rings.
  const reset = Effect.andThen(
    Effect.yieldNow,
    Effect.sync(() => void latch.closeUnsafe())
  )
  return {
    ring: () => void latch.openUnsafe(),
    wait: (millis = Infinity) =>
      Effect.suspend(() => {
        if (millis <= 0 || latch.isOpen()) return reset
        return Effect.andThen(
          millis === Infinity ? latch.await : Effect.timeoutOption(latch.await, Math.ceil(millis)),
          reset
        )
      })
  }
}
