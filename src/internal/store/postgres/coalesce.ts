import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as FiberSet from "effect/FiberSet"
import type * as Scope from "effect/Scope"
import type { StoreError } from "../../../Errors.ts"
import { storeClosed } from "../sqlError.ts"

interface Call<A, B> {
  readonly item: A
  readonly resume: (result: Effect.Effect<B, StoreError>) => void
  /** Its caller was interrupted, so it is not sent if it has not been already. */
  abandoned: boolean
}

/** Two, so that the database writes one group while this process gathers the next. */
const maxInFlight = 2

/** Fewer calls than this are not worth two statements. */
const splitAt = 32

/**
 * Turns a bulk write into a single one. A call goes out at once if it can; calls that come while others are in flight
 * go out together, so they share a statement and a commit, and nobody waits for a timer.
 */
export const coalesce = Effect.fnUntraced(function* <A, B>(
  write: (items: ReadonlyArray<A>) => Effect.Effect<ReadonlyArray<B>, StoreError>,
  /** How many of the items, from the first, one write can take. At least one. */
  fitting: (items: ReadonlyArray<A>) => number
): Effect.fn.Return<(item: A) => Effect.Effect<B, StoreError>, never, Scope.Scope> {
  // The store's own context: a group must not inherit the span or the interruption of whoever happened to be first.
  const fork = yield* FiberSet.makeRuntime()
  const queued: Array<Call<A, B>> = []
  let inFlight = 0
  let scheduled = false
  /** Whether the last group had more than one call. */
  let crowded = false

  const send = (calls: ReadonlyArray<Call<A, B>>): Effect.Effect<void> =>
    write(calls.map((call) => call.item)).pipe(
      Effect.exit,
      Effect.flatMap((exit) => {
        if (Exit.isSuccess(exit)) {
          calls.forEach((call, index) => call.resume(Effect.succeed(exit.value[index])))
          return Effect.void
        }
        // Only a statement that the server refused is known to have written nothing, and so is safe to repeat.
        const error = Exit.findErrorOption(exit)
        const refused = error._tag === "Some" && error.value.code !== undefined && !error.value.retryable
        if (refused && calls.length > 1) return Effect.forEach(calls, (call) => send([call]), { discard: true })
        for (const call of calls) call.resume(Effect.failCause(exit.cause))
        return Effect.void
      })
    )

  const flush = (): void => {
    scheduled = false
    while (inFlight < maxInFlight && queued.length > 0) {
      const share = queued.length < splitAt ? queued.length : Math.ceil(queued.length / (maxInFlight - inFlight))
      const calls = queued
        .splice(0, fitting(queued.slice(0, share).map((call) => call.item)))
        .filter((call) => !call.abandoned)
      if (calls.length === 0) continue
      crowded = calls.length > 1
      inFlight++
      fork(send(calls)).addObserver((exit) => {
        if (Exit.isFailure(exit)) for (const call of calls) call.resume(storeClosed)
        inFlight--
        if (queued.length > 0) flushSoon()
      })
    }
  }

  /** At the end of this turn of the event loop, by when the callers that were just answered have called again. */
  const flushSoon = (): void => {
    if (!scheduled) setImmediate(flush)
    scheduled = true
  }

  return (item) =>
    Effect.callback((resume) => {
      const call = { item, resume, abandoned: false }
      queued.push(call)
      if (inFlight > 0 || crowded || scheduled) flushSoon()
      else flush()
      return Effect.sync(() => (call.abandoned = true))
    })
})
