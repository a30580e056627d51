import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { StoreError } from "../../Errors.ts"
import { toMillis } from "../time.ts"
import { defaultRetention } from "./constants.ts"

/** Stands in for "for ever", which date arithmetic cannot take. */
const century = 36_500 * 24 * 60 * 60_000

export const toRetention = (input: Duration.Input | undefined): Effect.Effect<number, StoreError> => {
  const millis = toMillis(input ?? defaultRetention)
  return millis >= 0
    ? Effect.succeed(Math.min(millis, century))
    : Effect.fail(new StoreError({ message: `retention must be a duration such as "7 days", or 0.`, retryable: false }))
}
