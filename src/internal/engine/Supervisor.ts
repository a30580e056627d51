/** Runs pools together. The first failure drains them all, and is raised once they have stopped. */
import type * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import type { JobStore } from "../../JobStore.ts"
import { doubling } from "../util/time.ts"
import { Awaited } from "./Awaited.ts"
import type { ResolvedPool } from "./config.ts"
import { Connectivity } from "./Connectivity.ts"
import { Maintenance } from "./Maintenance.ts"
import { Metrics } from "./Metrics.ts"
import type { Dispatcher } from "./pool/Dispatcher.ts"
import { runPool } from "./pool/Pool.ts"
import { Presence } from "./Presence.ts"
import { type Run, withRun } from "./Runs.ts"
import { Supervision } from "./Supervision.ts"
import { Wakeups } from "./Wakeups.ts"

interface Service {
  /** Waits until every pool is taking jobs. */
  readonly started: Effect.Effect<void>
  /** Waits until the pools have drained. Fails with what a provided layer failed with, or with a `PoolError`. */
  readonly ended: Effect.Effect<void, unknown>
}

/** A run is not ready while a round trip to the store has taken this long. */
const slowAfter = 10_000

/** A run is not live after this long, because the round trip's own timeout should have ended it. */
const stuckAfter = 120_000

/** Starts the pools and the services that they share. Closing its scope drains the pools. */
const make = Effect.fnUntraced(function* (run: Run, pools: ReadonlyArray<ResolvedPool>) {
  const stopping = Latch.makeUnsafe(false)
  const started = Latch.makeUnsafe(false)
  const dispatchers: Array<Dispatcher["Service"]> = []
  let failure: Cause.Cause<unknown> | undefined

  const fail = (cause: Cause.Cause<unknown>): void => {
    failure ??= cause
    stopping.openUnsafe()
  }
  const onStarted = (dispatcher: Dispatcher["Service"]): void => {
    if (dispatchers.push(dispatcher) === pools.length) started.openUnsafe()
  }
  const connectivity = yield* Connectivity.make
  run.health = () => {
    // With a single session, a round trip normally waits for as long as any transaction lasts.
    const stalledFor = run.store.capabilities.singleSession
      ? 0
      : Math.max(0, ...dispatchers.map((dispatcher) => dispatcher.stalledFor()))
    const working = started.isOpen() && !stopping.isOpen()
    return {
      live: failure === undefined && stalledFor < stuckAfter,
      ready: working && connectivity.isUp() && stalledFor < slowAfter
    }
  }

  // Shared, so that a layer given to several configs is built once.
  const memoMap = Layer.CurrentMemoMap.forkOrCreate(yield* Effect.context())
  const fibers = yield* Effect.forEach(pools, (pool) =>
    Effect.forkScoped(Effect.tapCause(runPool(pool, memoMap, onStarted), (cause) => Effect.sync(() => fail(cause))))
  ).pipe(
    Effect.provideServiceEffect(Wakeups, Wakeups.make(pools)),
    Effect.provideServiceEffect(Maintenance, Maintenance.make(pools)),
    Effect.provideServiceEffect(Presence, Presence.make(pools)),
    Effect.provideServiceEffect(Awaited, Awaited.make),
    Effect.provideServiceEffect(Metrics, Metrics.make),
    Effect.provideService(Connectivity, connectivity),
    Effect.provideService(Supervision, { stopping, fail, subject: "Housekeeping" })
  )
  yield* Effect.forkScoped(Effect.andThen(run.shutdown.await, stopping.open))
  // Added last, so that it runs first: the pools see only the latch, and are not interrupted.
  yield* Effect.addFinalizer(() => Effect.andThen(stopping.open, Fiber.awaitAll(fibers)))

  const ended = stopping.await.pipe(
    Effect.andThen(Fiber.awaitAll(fibers)),
    Effect.flatMap(() => (failure === undefined ? Effect.void : Effect.failCause(failure)))
  )
  return { started: started.await, ended } satisfies Service
})

export class Supervisor extends Context.Service<Supervisor, Service>()("millrace/engine/Supervisor") {
  static readonly make = make
}

/** Works the pools until a shutdown or the first failure. */
export const supervise = Effect.fnUntraced(function* (
  run: Run,
  pools: ReadonlyArray<ResolvedPool>,
  onStarted: Effect.Effect<unknown> = Effect.void
) {
  const { started, ended } = yield* Supervisor.make(run, pools)
  yield* Effect.forkScoped(Effect.andThen(started, onStarted))
  yield* ended
}, Effect.scoped)

/** The same, as a run of its own. */
export const workPools = (
  pools: ReadonlyArray<ResolvedPool>,
  onStarted?: Effect.Effect<unknown>
): Effect.Effect<void, unknown, JobStore> => withRun(pools, (run) => supervise(run, pools, onStarted))

const longestBackoff = 30_000

/** Logs each failure, and waits 1 s, 2 s, 4 s and so on. The waits start again at 1 s after a minute without one. */
const restarts = (): Schedule.Schedule<unknown, Cause.Cause<unknown>> => {
  let failures = 0
  let delay = 0
  return Schedule.modifyDelay(Schedule.setInputType<Cause.Cause<unknown>>()(Schedule.forever), (step) => {
    failures = step.elapsedSincePrevious - delay > 2 * longestBackoff ? 1 : failures + 1
    delay = doubling(failures, longestBackoff)
    return Effect.as(Effect.logError(`The worker pools failed, and restart in ${delay / 1000} s`, step.input), delay)
  })
}

/** Returns once every pool has started, and fails if one cannot. After a later failure all of them start again. */
export const startInBackground = Effect.fnUntraced(function* (
  pools: ReadonlyArray<ResolvedPool>
): Effect.fn.Return<void, unknown, JobStore | Scope.Scope> {
  const started = Deferred.makeUnsafe<void, unknown>()
  const keepRunning = (run: Run) =>
    supervise(run, pools, Deferred.succeed(started, undefined)).pipe(
      Effect.sandbox,
      Effect.retry({ while: () => Deferred.isDoneUnsafe(started), schedule: restarts() }),
      Effect.catch(Effect.failCause),
      // Ends a wait for the next restart. Pools that are running drain, as they do at any interruption.
      Effect.raceFirst(run.shutdown.await),
      Deferred.into(started)
    )
  yield* Effect.forkScoped(withRun(pools, keepRunning))
  yield* Deferred.await(started)
})
