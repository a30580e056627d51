import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"

/** The most milliseconds that a Node timer can count. */
export const longestTimer = 2 ** 31 - 1

const units = new Set(["weeks", "days", "hours", "minutes", "seconds", "milliseconds", "microseconds", "nanoseconds"])

/** `Duration` reads any other object as no time at all, a `Date` and `{ minute: 5 }` among them. */
const isStrayObject = (input: unknown): boolean =>
  Predicate.isObject(input) &&
  !Duration.isDuration(input) &&
  !(Object.keys(input).every((key) => units.has(key)) && [...units].some((unit) => unit in input))

/** `NaN` for what is not a duration, so that one range check covers both faults. */
export const toMillis = (input: unknown): number => {
  if (typeof input === "number") return input
  if (isStrayObject(input)) return NaN
  // `fromInput` returns None for anything else.
  return Option.match(Duration.fromInput(input as Duration.Input), { onNone: () => NaN, onSome: Duration.toMillis })
}

/** The delay after this many failures, in milliseconds: 1 s, 2 s, 4 s and so on, up to `most`. */
export const doubling = (failures: number, most: number): number => Math.min(1000 * 2 ** (failures - 1), most)

export const monotonic = (clock: Clock.Clock): number => Number(clock.monotonicTimeNanosUnsafe()) / 1e6

/** Returns a function that reads the fiber's `Clock` in monotonic milliseconds, for code that runs outside any effect. */
export const stopwatch: Effect.Effect<() => number> = Effect.map(Clock.Clock, (clock) => () => monotonic(clock))

/** The clock that `TestClock` does not replace. A simulation does, and so does an app that keeps no process alive. */
export const RealClock = Context.Reference<Clock.Clock>("millrace/RealClock", {
  defaultValue: Clock.Clock.defaultValue
})

/** A database keeps real time, so the timers of its store must too, even under `TestClock`. */
export const inRealTime = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.withFiber((fiber) => Effect.provideService(effect, Clock.Clock, fiber.getRef(RealClock)))
