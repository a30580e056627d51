/** Tracks whether a run can reach the store, and keeps an outage from flooding the log or the server. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import * as Schedule from "effect/Schedule"
import type { StoreError } from "../../Errors.ts"
import { isOutage } from "../store/sqlError.ts"
import { stopwatch } from "../util/time.ts"

interface Service {
  readonly isUp: () => boolean
  /** Records whether a call reached the store, and passes on its result unchanged. */
  readonly observe: <A>(call: Effect.Effect<A, StoreError>) => Effect.Effect<A, StoreError>
  /** Repeats the call for as long as it fails with a retryable error. */
  readonly persist: <A>(call: Effect.Effect<A, StoreError>) => Effect.Effect<A, StoreError>
}

const remindEvery = 60_000

/** The wait before a retry. It doubles up to `longest`, with jitter so that processes do not reconnect all at once. */
export const reconnectDelay = (failures: number, longest = 2_000): Effect.Effect<number> =>
  Effect.map(Random.next, (random) => Math.min(25 * 2 ** failures, longest) * (0.5 + random / 2))

/** `reconnectDelay` as a schedule. */
export const reconnecting = (longest?: number): Schedule.Schedule<number> =>
  Schedule.modifyDelay(Schedule.forever, ({ attempt }) => reconnectDelay(attempt, longest))

const make = Effect.map(stopwatch, (now): Service => {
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

  const observe: Service["observe"] = (call) =>
    Effect.matchEffect(call, {
      onSuccess: succeeded,
      onFailure: (error) => Effect.andThen(failed(error), Effect.fail(error))
    })

  return {
    isUp: () => outage === undefined,
    observe,
    persist: (call) => Effect.retry(observe(call), { while: ({ retryable }) => retryable, schedule: reconnecting() })
  }
})

export class Connectivity extends Context.Service<Connectivity, Service>()("millrace/engine/Connectivity") {
  static readonly make = make
}
