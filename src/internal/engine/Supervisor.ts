/** Runs pools together. The first failure drains them all, and is raised once they have stopped. */
import type * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import type { StoreError } from "../../Errors.ts"
import { JobStore } from "../../JobStore.ts"
import type { Store } from "../store/Store.ts"
import { doubling, monotonic } from "../util/time.ts"
import type { ResolvedPool } from "./config.ts"
import { runMaintenance, runPresence, runWakeups } from "./housekeeping.ts"
import type { Dispatcher } from "./pool/Dispatcher.ts"
import { runPool, type Supervision, toPoolCause } from "./pool/Pool.ts"
import { makeRuntime } from "./runtime.ts"

export interface Health {
  /** The pools are running and their loops are making progress, or waiting out an outage. */
  readonly live: boolean
  /** They are also taking jobs: started, not draining, and in touch with the database. */
  readonly ready: boolean
}

/** A run as others see it. Under `WorkerPool.layer` one of these outlasts every restart. */
export interface Run {
  readonly queues: ReadonlyArray<string>
  /** Opens when a shutdown is asked for. */
  readonly shutdown: Latch.Latch
  readonly ended: Latch.Latch
  health: () => Health
}

const runsByStore = new WeakMap<Store, Set<Run>>()

/** The run that a handler belongs to. */
export const CurrentRun = Context.Reference<Run | undefined>("millrace/CurrentRun", { defaultValue: () => undefined })

export const runsOn = (store: Store): ReadonlyArray<Run> => [...(runsByStore.get(store) ?? [])]

/** Makes a run known to `shutdown` and `health` for as long as the effect lasts. */
export const withRun = <A, E, R>(
  resolved: ReadonlyArray<ResolvedPool>,
  use: (run: Run) => Effect.Effect<A, E, R>
): Effect.Effect<A, E, R | JobStore> =>
  JobStore.use((store) => {
    const runs = runsByStore.get(store) ?? new Set()
    const run: Run = {
      queues: resolved.map(({ queue }) => queue),
      shutdown: Latch.makeUnsafe(false),
      ended: Latch.makeUnsafe(false),
      health: () => ({ live: true, ready: false })
    }
    // A run that was forked can outlive its store, whose connections would then wait for it for ever.
    const tie = Scope.forkUnsafe(store.scope ?? Scope.makeUnsafe())
    const drain = Effect.andThen(run.shutdown.open, () => (runs.has(run) ? run.ended.await : Effect.void))
    return Effect.acquireUseRelease(
      Effect.map(Scope.addFinalizer(tie, drain), () => runsByStore.set(store, runs.add(run))),
      () => Effect.provideService(use(run), CurrentRun, run),
      (_, exit) =>
        Effect.suspend(() => {
          runs.delete(run)
          return Effect.andThen(run.ended.open, Scope.close(tie, exit))
        })
    )
  })

/** A round that has waited this long for the store has a problem, and by the second figure its timeout has failed too. */
const slowAfter = 10_000
const stuckAfter = 120_000

/** Fails with what a provided layer failed with, or with a `PoolError`. */
export const supervise = Effect.fnUntraced(function* (
  run: Run,
  resolved: ReadonlyArray<ResolvedPool>,
  onStarted: () => void
) {
  const runtime = yield* makeRuntime
  const stopping = Latch.makeUnsafe(false)
  const dispatchers: Array<Dispatcher> = []
  let failure: Cause.Cause<unknown> | undefined

  const supervision: Supervision = {
    runtime,
    memoMap: Layer.CurrentMemoMap.forkOrCreate(yield* Effect.context()),
    stopping,
    announced: Latch.makeUnsafe(false),
    onStarted: (dispatcher) => {
      if (dispatchers.push(dispatcher) === resolved.length) onStarted()
    },
    onFailure: (cause) => {
      failure ??= cause
      stopping.openUnsafe()
    }
  }
  run.health = () => {
    // On the embedded database a round rightly waits for as long as any transaction lasts.
    const stalledFor =
      runtime.store.origin.kind === "embedded" ? 0 : Math.max(0, ...dispatchers.map((one) => one.stalledFor()))
    const working = dispatchers.length === resolved.length && !stopping.isOpen()
    return {
      live: failure === undefined && stalledFor < stuckAfter,
      ready: working && runtime.connectivity.isUp() && stalledFor < slowAfter
    }
  }

  const chores: ReadonlyArray<Effect.Effect<unknown, StoreError>> = [
    runPresence(runtime, resolved, supervision.announced),
    runMaintenance(runtime, resolved),
    runWakeups(runtime, resolved),
    Effect.andThen(run.shutdown.await, stopping.open)
  ]
  for (const chore of chores) {
    yield* Effect.forkScoped(
      Effect.tapCause(chore, (cause) => Effect.sync(() => supervision.onFailure(toPoolCause("Housekeeping", cause))))
    )
  }
  const pools = yield* Effect.forEach(resolved, (pool) =>
    Effect.forkScoped(
      Effect.tapCause(runPool(supervision, pool), (cause) => Effect.sync(() => supervision.onFailure(cause)))
    )
  )
  // Interruption drains too. The pools are fibers of their own, so they see only the latch.
  yield* Effect.ensuring(stopping.await, Effect.andThen(stopping.open, Fiber.awaitAll(pools)))
  if (failure !== undefined) return yield* Effect.failCause(failure)
}, Effect.scoped)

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
