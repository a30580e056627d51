import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"

/** `NaN` for what is not a duration, so that one range check covers both faults. */
export const toMillis = (input: unknown): number =>
  typeof input === "number"
    ? input
    : // `fromInput` answers None for anything else.
      Option.match(Duration.fromInput(input as Duration.Input), { onNone: () => NaN, onSome: Duration.toMillis })

export const monotonic = (clock: Clock.Clock): number => Number(clock.monotonicTimeNanosUnsafe()) / 1e6

/** A database keeps real time, so the timers of its store must too, even under `TestClock`. */
export const inRealTime = Effect.provideService(Clock.Clock, Clock.Clock.defaultValue())
