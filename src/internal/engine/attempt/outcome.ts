/** What the end of an attempt means for its job. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import { DeadLetter, Nack, Retry } from "../../../Errors.ts"
import type { Definition } from "../../job/definition.ts"
import { toNewJob } from "../../job/enqueue.ts"
import type { ClaimedJob, Completed, Failure, NewJob, Outcome } from "../../store/model.ts"
import { describe, storable } from "../../util/failure.ts"
import { maxDelay, must, oneOf, problemsOf, show } from "../../util/options.ts"
import { doubling, toMillis } from "../../util/time.ts"

export const maxCrashes = 5

const nackDelay = 1000

/** Uses the fallback for an invalid delay, so that the outcome is still recorded. */
const delayOr = (input: unknown, fallback: number): number => {
  const millis = input === undefined ? NaN : toMillis(input)
  return Number.isNaN(millis) ? fallback : Math.min(Math.max(millis, 0), maxDelay)
}

/** Matches by tag as well as by class, since a job file and a thread may each load their own copy of these classes. */
const isA = <E extends { readonly _tag: string }>(
  tag: E["_tag"],
  type: new (_: never) => E,
  error: unknown
): error is E => error instanceof type || (error instanceof Error && Predicate.isTagged(error, tag))

/** Whether the handler has asked for an outcome other than a retry. */
export const choosesOutcome = (error: unknown): boolean =>
  isA("DeadLetter", DeadLetter, error) || isA("Nack", Nack, error)

const aDelay = must(`a duration such as "5 seconds"`, (value) => !Number.isNaN(toMillis(value)))

/** A mistake here would otherwise be a job that comes back at the wrong time, or for ever. */
const optionsProblem = (error: Nack | Retry): string | undefined => {
  const fields = Object.keys(error).filter((field) => !["_tag", "name", "reason", "cause"].includes(field))
  const given = Object.fromEntries(fields.map((field) => [field, Reflect.get(error, field)]))
  const problems = problemsOf({ delay: aDelay, ...(error._tag === "Nack" && { hold: oneOf("key", "job") }) }, given)
  return problems.length === 0 ? undefined : `The handler's ${error._tag} is not valid: ${problems.join("; ")}`
}

/** Advice to add to messages of the driver and the server that do not say what to fix. */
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
  const isNack = isA("Nack", Nack, error)
  const problem = isNack || isA("Retry", Retry, error) ? optionsProblem(error) : undefined
  if (isNack && problem === undefined) return { _tag: "Nack", delay: delayOr(error.delay, nackDelay), hold: error.hold }
  const failure = explain(problem === undefined ? error : new TypeError(problem, { cause: isNack ? undefined : error }))
  if (backoff === undefined || isA("DeadLetter", DeadLetter, error)) return { _tag: "Dead", failure }
  return { _tag: "Retry", delay: isA("Retry", Retry, error) ? delayOr(error.delay, backoff) : backoff, failure }
}

/** The work has been done, so a result that cannot be stored is noted and the job still completes. */
export const outcomeOfResult = (definition: Definition, result: unknown): Effect.Effect<Completed> =>
  Effect.matchEager(definition.result.encode(result), {
    onSuccess: (json): Completed => (json === undefined ? completed : { _tag: "Completed", result: json }),
    onFailure: unstored
  })

const completed: Completed = { _tag: "Completed", result: undefined }

export const unstored = (problem: string): Completed => ({
  _tag: "Completed",
  result: undefined,
  unstored: storable(`The result could not be stored: ${problem}`)
})

export const dead = (message: string): Outcome => ({ _tag: "Dead", failure: { message: storable(message) } })

/** An alert whose schema refuses the death is enqueued as it is, so that it dies where it can be seen. */
export const withAlerts = (
  outcome: Extract<Outcome, { readonly _tag: "Dead" }>,
  alerts: ReadonlyArray<Definition>,
  job: { readonly id: string; readonly name: string; readonly queue: string }
): Outcome => {
  if (alerts.length === 0 || alerts.some(({ name }) => name === job.name)) return outcome
  const death = { ...job, reason: outcome.failure.message }
  const toAlert = (alert: Definition): NewJob => {
    const made = Effect.runSyncExit(toNewJob(alert, death))
    return Exit.isSuccess(made) ? made.value : { queue: alert.queue, name: alert.name, payload: JSON.stringify(death) }
  }
  return { ...outcome, alerts: alerts.map(toAlert) }
}

export const crashed = (message: string): Outcome => ({ _tag: "Crashed", failure: { message: storable(message) } })

/** It may have committed, and an outage is not the job's failure. So this uses no retry, but cannot repeat for ever. */
export const lostAtCommit = ({ message }: Error): Outcome =>
  crashed(`The connection was lost at the commit: ${message}`)

/** For a job with a secret that this process cannot decrypt. Another process may have the key. */
export const awaitingKey: Outcome = { _tag: "Nack", delay: 10_000 }

export const released: Outcome = { _tag: "Released" }

/** Returns a `Dead` outcome if the job must go to the dead-letter queue without running. */
export const refusalOf = (definition: Definition, job: ClaimedJob): Outcome | undefined => {
  if (job.crashes >= maxCrashes) {
    return dead(`The job crashed ${job.crashes} times: each time its process, thread or database failed while it ran.`)
  }
  if (definition.keyOf !== undefined && job.key === undefined) {
    return dead(
      `The job has no key, but ${show(definition.name)} is defined with perKey. Enqueue it again with its key.`
    )
  }
  return undefined
}

/** Caps each step, because an exponential Schedule otherwise reaches infinity. */
const longestBackoff = 30 * 24 * 60 * 60_000

const defaultBackoff = (failures: number): number => doubling(failures, 60 * 60_000)

/** A Schedule's state cannot be stored with a job, so it is replayed from its start, with simulated time. */
const replay = Effect.fnUntraced(function* (schedule: Schedule.Schedule<unknown>, failures: number, error: unknown) {
  const step = yield* Schedule.toStep(schedule)
  let now = yield* Clock.currentTimeMillis
  let delay = 0
  for (let failure = 1; failure <= failures; failure++) {
    delay = Math.min(Duration.toMillis((yield* step(now, error))[1]), longestBackoff)
    now += delay
  }
  return delay
})

/** The delay after a job's nth failure, or `undefined` if it has no retry left. A broken Schedule gives the default. */
export const backoffAfter = (
  { retries, backoff }: Pick<Definition, "retries" | "backoff">,
  failures: number,
  error?: unknown
): Effect.Effect<number | undefined> => {
  if (failures > retries) return Effect.undefined
  if (backoff === undefined) return Effect.succeed(defaultBackoff(failures))
  return Effect.matchCauseEffect(replay(backoff, failures, error), {
    onSuccess: (delay) => Effect.succeed(Number.isNaN(delay) ? defaultBackoff(failures) : Math.max(delay, 0)),
    onFailure: (cause) =>
      Cause.isDone(Cause.squash(cause))
        ? Effect.undefined
        : Effect.as(
            Effect.logError("The job's backoff Schedule failed, so the default is used", cause),
            defaultBackoff(failures)
          )
  })
}

const scheduleEndsAt = new WeakMap<Definition, Array<boolean>>()

/** Whether the job has no retry after this attempt, by its count or because its Schedule ends there. */
export const isLastAttempt = (definition: Definition, number: number): boolean => {
  if (number > definition.retries || definition.backoff === undefined) return number > definition.retries
  const known = scheduleEndsAt.get(definition) ?? []
  if (known[number] === undefined) {
    const exit = Effect.runSyncExit(replay(definition.backoff, number, undefined))
    known[number] = Exit.isFailure(exit) && Cause.isDone(Cause.squash(exit.cause))
    scheduleEndsAt.set(definition, known)
  }
  return known[number]
}

/** A handler of Millrace's own returns this, or fails with it, to choose an outcome that users' handlers cannot. */
export class Chosen {
  readonly outcome: Outcome

  constructor(outcome: Outcome) {
    this.outcome = outcome
  }
}
