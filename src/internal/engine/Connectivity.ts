/** Whether the store can be reached, as a run's loops find it. Keeps an outage from flooding the log or the server. */
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type { StoreError } from "../../Errors.ts"
import { isOutage } from "../store/sqlError.ts"

export interface Connectivity {
  readonly isUp: () => boolean
  /** Notes how a call to the store went, and changes nothing about it. */
  readonly observe: <A>(call: Effect.Effect<A, StoreError>) => Effect.Effect<A, StoreError>
  /** Repeats the call for as long as it fails in a way that can pass. */
  readonly persist: <A>(call: Effect.Effect<A, StoreError>) => Effect.Effect<A, StoreError>
}

const remindEvery = 60_000

/** Doubles up to `most`, with jitter so that a fleet does not come back all at once. */
export const reconnectDelay = (failures: number, most = 2_000): Effect.Effect<number> =>
  Effect.map(Random.next, (random) => Math.min(25 * 2 ** failures, most) * (0.5 + random / 2))

export const makeConnectivity = (now: () => number): Connectivity => {
  let outage: { readonly since: number; loggedAt: number } | undefined

  const failed = (error: StoreError): Effect.Effect<void> => {
    if (!isOutage(error)) return Effect.void
    outage ??= { since: now(), loggedAt: -Infinity }
    if (now() - outage.loggedAt < remindEvery) return Effect.void
    outage.loggedAt = now()
    return Effect.logWarning(`The database cannot be reached, and work will resume when it can: ${error.message}`)
  }

  const succeeded = <A>(value: A): Effect.Effect<A> => {
    if (outage === undefined) return Effect.succeed(value)
    const seconds = Math.round((now() - outage.since) / 100) / 10
    outage = undefined
    return Effect.as(Effect.logInfo(`The database is back after ${seconds} s`), value)
  }

  const observe: Connectivity["observe"] = (call) =>
    Effect.matchEffect(call, {
      onSuccess: succeeded,
      onFailure: (error) => Effect.andThen(failed(error), Effect.fail(error))
    })

  return {
    isUp: () => outage === undefined,
    observe,
    persist: Effect.fnUntraced(function* (call) {
      for (let failures = 1; ; failures++) {
        const result = yield* Effect.result(observe(call))
        if (result._tag === "Success") return result.success
        if (!result.failure.retryable) return yield* result.failure
        yield* Effect.sleep(yield* reconnectDelay(failures))
      }
    })
  }
}
