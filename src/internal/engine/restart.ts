/** Keeps pools running in the background of a scope, for `WorkerPool.layer`. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { JobStore } from "../../JobStore.ts"
import { doubling, monotonic } from "../util/time.ts"
import type { ResolvedPool } from "./config.ts"
import { supervise, withRun } from "./Supervisor.ts"

const longestBackoff = 30_000

const now = Effect.clockWith((clock) => Effect.sync(() => monotonic(clock)))

/** Returns once every pool has started, and fails if one cannot. After a later failure all of them start again. */
export const startInBackground = Effect.fnUntraced(function* (
  resolved: ReadonlyArray<ResolvedPool>
): Effect.fn.Return<void, unknown, JobStore | Scope.Scope> {
  const started = Deferred.makeUnsafe<void, unknown>()
  const keepRunning = withRun(
    resolved,
    Effect.fnUntraced(function* (run) {
      for (let failures = 0; !run.shutdown.isOpen();) {
        const startedAt = yield* now
        const exit = yield* Effect.exit(supervise(run, resolved, () => Deferred.doneUnsafe(started, Effect.void)))
        if (exit._tag === "Success" || !Deferred.isDoneUnsafe(started)) return yield* Deferred.done(started, exit)
        failures = (yield* now) - startedAt > 2 * longestBackoff ? 1 : failures + 1
        const delay = doubling(failures, longestBackoff)
        yield* Effect.logError(`The worker pools failed, and restart in ${delay / 1000} s`, exit.cause)
        yield* Effect.timeoutOption(run.shutdown.await, delay)
      }
    })
  )
  yield* Effect.forkScoped(keepRunning)
  yield* Deferred.await(started)
})
