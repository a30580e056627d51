/** How long a job waits after a failure. */
import * as Cause from "effect/Cause"
import * as Clock from "effect/Clock"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schedule from "effect/Schedule"
import type { Definition } from "../job/definition.ts"
import { doubling } from "../util/time.ts"

/** An uncapped exponential Schedule reaches infinity. */
const longestBackoff = 30 * 24 * 60 * 60_000

const byDefault = (failures: number): number => doubling(failures, 60 * 60_000)

/** A Schedule's state cannot be stored with a job, so it is replayed from its start, on a clock that only it sees. */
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
  if (backoff === undefined) return Effect.succeed(byDefault(failures))
  return Effect.matchCauseEffect(replay(backoff, failures, error), {
    onSuccess: (delay) => Effect.succeed(Number.isNaN(delay) ? byDefault(failures) : Math.max(delay, 0)),
    onFailure: (cause) =>
      Cause.isDone(Cause.squash(cause))
        ? Effect.undefined
        : Effect.as(
            Effect.logError("The job's backoff Schedule failed, so the default is used", cause),
            byDefault(failures)
          )
  })
}

const endings = new WeakMap<Definition, Array<boolean>>()

/** Whether the job has no retry after this attempt, by its count or because its Schedule ends there. */
export const isLastAttempt = (definition: Definition, number: number): boolean => {
  if (number > definition.retries || definition.backoff === undefined) return number > definition.retries
  const known = endings.get(definition) ?? []
  if (known[number] === undefined) {
    const exit = Effect.runSyncExit(replay(definition.backoff, number, undefined))
    known[number] = Exit.isFailure(exit) && Cause.isDone(Cause.squash(exit.cause))
    endings.set(definition, known)
  }
  return known[number]
}
