/** What the runs of one process share. A run is one call of `WorkerPool.run`, or one `WorkerPool.layer`. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import { JobStore } from "../../JobStore.ts"
import type { Store } from "../store/Store.ts"
import type { ResolvedPool } from "./config.ts"

export interface Health {
  /** The pools are running and their loops are making progress, or waiting out an outage. */
  readonly live: boolean
  /** They are also taking jobs: started, not draining, and in touch with the database. */
  readonly ready: boolean
}

/** The handle that `shutdown` and `health` use. Under `WorkerPool.layer` it stays the same across restarts. */
export interface Run {
  readonly store: Store
  readonly queues: ReadonlyArray<string>
  /** Opens when a shutdown is asked for. */
  readonly shutdown: Latch.Latch
  readonly ended: Latch.Latch
  health: () => Health
}

/**
 * The right to run a suspect: a job that may be crashing its process. A process has one permit, so one suspect cannot
 * cause a crash that is also counted against another.
 */
class SuspectPermit {
  private holder: object | undefined = undefined

  take(holder: object): boolean {
    if (this.holder !== undefined) return false
    this.holder = holder
    return true
  }

  giveBack(holder: object): void {
    if (this.holder === holder) this.holder = undefined
  }
}

interface Service {
  readonly active: Set<Run>
  readonly suspectPermit: SuspectPermit
}

export const makeRuns = (): Service => ({ active: new Set(), suspectPermit: new SuspectPermit() })

/** One for the whole process by default. Code that is given its own acts as another process. */
export const Runs = Context.Reference<Service>("millrace/engine/Runs", { defaultValue: makeRuns })

/** The run that a handler belongs to. */
export const CurrentRun = Context.Reference<Run | undefined>("millrace/CurrentRun", { defaultValue: () => undefined })

export const runsOnStore: Effect.Effect<ReadonlyArray<Run>, never, JobStore> = Effect.gen(function* () {
  const store = yield* JobStore
  return [...(yield* Runs).active].filter((run) => run.store === store)
})

/** Makes a run known to `shutdown` and `health` for as long as the effect lasts. */
export const withRun = Effect.fnUntraced(function* <A, E, R>(
  pools: ReadonlyArray<ResolvedPool>,
  use: (run: Run) => Effect.Effect<A, E, R>
) {
  const store = yield* JobStore
  const { active } = yield* Runs
  const run: Run = {
    store,
    queues: pools.map(({ queue }) => queue),
    shutdown: Latch.makeUnsafe(false),
    ended: Latch.makeUnsafe(false),
    health: () => ({ live: true, ready: false })
  }
  // A run that was forked can outlive its store, whose connections would then wait for it for ever.
  const storeChildScope = Scope.forkUnsafe(store.scope ?? Scope.makeUnsafe())
  const drain = Effect.andThen(run.shutdown.open, () => (active.has(run) ? run.ended.await : Effect.void))
  return yield* Effect.acquireUseRelease(
    Effect.map(Scope.addFinalizer(storeChildScope, drain), () => active.add(run)),
    () => Effect.provideService(use(run), CurrentRun, run),
    (_, exit) =>
      Effect.suspend(() => {
        active.delete(run)
        return Effect.andThen(run.ended.open, Scope.close(storeChildScope, exit))
      })
  )
})
