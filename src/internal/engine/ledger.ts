/** How whatever runs a handler, here or in a thread, talks to the pool that holds its claims. Only plain data passes. */
import type * as Effect from "effect/Effect"
import type { ClaimedJob, Outcome } from "../store/worker.ts"

/** Where a claim's job ended up. `lost`: it had passed to someone else, and the outcome changed nothing. */
export type SettledAs = "completed" | "waiting" | "dead" | "cancelled" | "lost"

/** `index` is a job's position among those given to the executor. */
export interface OutcomeSink {
  /** Hands over an outcome to be written. Only a claim's first outcome counts. */
  readonly report: (index: number, outcome: Outcome) => void
  /** Waits until the claim is closed, through an outage if need be. */
  readonly settledAs: (index: number) => Effect.Effect<SettledAs>
  /** Called before an ack is sent in a transaction: from then on, the job being gone is no sign of a lost lease. */
  readonly acking: (index: number) => void
  /** That transaction has committed. */
  readonly acked: (index: number) => void
}

/**
 * Runs one attempt: one job, or a batch. The pool interrupts it on a lost lease, a cancel or a shutdown, waits for it to
 * end, and then decides for every job that has no outcome. A job left without one for any other reason counts a crash.
 */
export interface Executor {
  (jobs: ReadonlyArray<ClaimedJob>, sink: OutcomeSink): Effect.Effect<void>
  /** While this answers false, no job is claimed for it. It calls `onReady` once it is worth asking again. */
  readonly isReady?: ((onReady: () => void) => boolean) | undefined
}
