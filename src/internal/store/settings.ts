/** Checks the options of a store's layer. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import type { StoreError } from "../../Errors.ts"
import { maxDelay, problemsOf, type Shape } from "../util/options.ts"
import { permanentError } from "../util/problems.ts"
import { toMillis } from "../util/time.ts"

export const toRetention = (input: Duration.Input | undefined): Effect.Effect<number | undefined, StoreError> => {
  if (input === undefined) return Effect.undefined
  const millis = toMillis(input)
  return millis >= 0
    ? Effect.succeed(Math.min(millis, maxDelay))
    : Effect.fail(permanentError(`retention must be a duration such as "7 days", or 0.`))
}

export const checkOptions = (shape: Shape, options: unknown): Effect.Effect<void, StoreError> => {
  const problems = problemsOf(shape, options)
  return problems.length === 0 ? Effect.void : Effect.fail(permanentError(`${problems.join("; ")}.`))
}
