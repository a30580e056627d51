/** A pool's record of a job that it holds, from the claim until the store has taken its outcome. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { ClaimedJob, Outcome } from "../../store/worker.ts"
import type { Verdict } from "../ledger.ts"

/** Why the pool stops a handler. `expiring`: the lease could not be renewed in time. */
export type StopReason = "lost" | "cancelled" | "expiring" | "shutdown"

export class Claim {
  readonly job: ClaimedJob
  /** Set once it has been handed over to be written. */
  outcome: Outcome | undefined = undefined
  /** Set once the claim is closed. */
  verdict: Verdict | undefined = undefined
  /** An ack has been sent in a transaction, so the job may have completed without the pool knowing yet. */
  acking = false
  /** Set while its handler runs. */
  handler: { stop(reason: StopReason): void } | undefined = undefined
  private readonly onClose: (claim: Claim, verdict: Verdict) => void
  private awaited: Deferred.Deferred<Verdict> | undefined = undefined

  constructor(job: ClaimedJob, onClose: (claim: Claim, verdict: Verdict) => void) {
    this.job = job
    this.onClose = onClose
  }

  /** Whether it still needs an outcome. */
  get isOpen(): boolean {
    return this.outcome === undefined && this.verdict === undefined
  }

  close(verdict: Verdict): void {
    if (this.verdict !== undefined) return
    this.verdict = verdict
    this.onClose(this, verdict)
    if (this.awaited !== undefined) Deferred.doneUnsafe(this.awaited, Effect.succeed(verdict))
  }

  awaitVerdict(): Effect.Effect<Verdict> {
    return this.verdict === undefined
      ? Deferred.await((this.awaited ??= Deferred.makeUnsafe()))
      : Effect.succeed(this.verdict)
  }
}
