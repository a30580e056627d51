/** How user code is run: a handler, a hook, or an iteration of a continuous job. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { Retry } from "../../Errors.ts"
import type { UserEffect } from "./poolEntry.ts"

export const timedOut = (maxDuration: number): Retry =>
  new Retry({
    reason: `The handler was stopped at its time limit of ${Duration.format(Duration.millis(maxDuration))}.`
  })

/** A fiber that meets anything but an Effect ends without running its finalizers, which would leave a transaction open. */
const orNotAnEffect = (returned: UserEffect): UserEffect =>
  Effect.isEffect(returned)
    ? returned
    : Effect.die(new TypeError("A handler or hook must return an Effect. Wrap a promise in Effect.tryPromise."))

/** Runs user code in a scope of its own and under its time limit. When this ends, that code has stopped. */
export const runUserCode = (call: () => UserEffect, maxDuration: number | undefined): UserEffect => {
  const scoped = Effect.scoped(Effect.suspend(() => orNotAnEffect(call())))
  return maxDuration === undefined
    ? scoped
    : Effect.timeoutOrElse(scoped, { duration: maxDuration, orElse: () => Effect.fail(timedOut(maxDuration)) })
}
