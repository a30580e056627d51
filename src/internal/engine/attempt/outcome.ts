/** What the end of an attempt means for its job. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { DeadLetter, Nack, Retry } from "../../../Errors.ts"
import type { Definition } from "../../job/definition.ts"
import { describe, storable } from "../../util/failure.ts"
import { maxDelay, show } from "../../util/options.ts"
import type { ClaimedJob, Completed, Failure, Outcome } from "../../store/worker.ts"
import { toMillis } from "../../util/time.ts"

export const maxCrashes = 5

const nackDelay = 1000

/** A delay that is not one must not keep the outcome from being recorded. */
const delayOr = (input: unknown, fallback: number): number => {
  const millis = input === undefined ? NaN : toMillis(input)
  return Number.isNaN(millis) ? fallback : Math.min(Math.max(millis, 0), maxDelay)
}

/** By tag as well, since a job file and a thread may each load their own copy of these classes. */
const isA = <E extends { readonly _tag: string }>(
  tag: E["_tag"],
  type: new (_: never) => E,
  error: unknown
): error is E => error instanceof type || (error instanceof Error && Predicate.isTagged(error, tag))

/** Messages of the driver and the server that do not say what to mend. */
const hints = Object.entries({
  "Timed out waiting for a pooled connection":
    "Every connection of the pool was in use. A handler that holds a transaction and wants a second connection needs a larger pool: see WorkerPool.poolConfigFor.",
  "current transaction is aborted":
    "An earlier statement failed and its error was caught. To go on after one, run it in a nested transaction."
})

const explain = (error: unknown): Failure => {
  const failure = describe(error)
  const hint = hints.find(([symptom]) => failure.message.includes(symptom))
  return hint === undefined ? failure : { ...failure, message: `${failure.message}. ${hint[1]}` }
}

/** `backoff` is the wait before the next attempt, or `undefined` if the job has no retry left. */
export const outcomeOfFailure = (cause: Cause.Cause<unknown>, backoff: number | undefined): Outcome => {
  const error = Cause.squash(cause)
  if (isA("Nack", Nack, error)) {
    const hold = error.hold === "key" || error.hold === "job" ? error.hold : undefined
    return { _tag: "Nack", delay: delayOr(error.delay, nackDelay), hold }
  }
  const failure = explain(error)
  if (backoff === undefined || isA("DeadLetter", DeadLetter, error)) return { _tag: "Dead", failure }
  return { _tag: "Retry", delay: isA("Retry", Retry, error) ? delayOr(error.delay, backoff) : backoff, failure }
}

/** The work has been done, so a result that cannot be stored is noted and the job still completes. */
export const outcomeOfResult = (definition: Definition, result: unknown): Effect.Effect<Completed> =>
  Effect.matchEager(definition.result.encode(result), {
    onSuccess: (json): Completed => ({ _tag: "Completed", result: json }),
    onFailure: unstored
  })

export const unstored = (problem: string): Completed => ({
  _tag: "Completed",
  result: undefined,
  unstored: storable(`The result could not be stored: ${problem}`)
})

export const dead = (message: string): Outcome => ({ _tag: "Dead", failure: { message: storable(message) } })

export const crashed = (message: string): Outcome => ({ _tag: "Crashed", failure: { message: storable(message) } })

export const released: Outcome = { _tag: "Released" }

/** Why a job must go to the DLQ without its handler being run, if it must. */
export const refusalOf = (definition: Definition, job: ClaimedJob): Outcome | undefined => {
  if (job.crashes >= maxCrashes) {
    return dead(`The job crashed ${job.crashes} times: each time its process or thread died or froze while it ran.`)
  }
  if (definition.keyOf !== undefined && job.key === undefined) {
    return dead(
      `The job has no key, but ${show(definition.name)} is defined with perKey. Enqueue it again with its key.`
    )
  }
  return undefined
}
