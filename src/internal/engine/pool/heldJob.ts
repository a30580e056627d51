/** A pool's record of a job that it holds, from the claim until the store has taken its outcome. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type { ClaimedJob, Outcome } from "../../store/model.ts"
import type { SettledAs } from "../attempt/execute.ts"

/** Why the pool stops a handler. `expiring`: the lease could not be renewed in time. */
export type StopReason = "lost" | "cancelled" | "expiring" | "shutdown"

export class HeldJob {
  readonly job: ClaimedJob
  /** Set once it has been handed over to be written. */
  outcome: Outcome | undefined = undefined
  /** Set once the claim is closed. */
  settledAs: SettledAs | undefined = undefined
  /** An ack has been sent in a transaction, so the job may have completed without the pool knowing yet. */
  acking = false
  /** Set while its handler runs. */
  handler: { stop(reason: StopReason): void } | undefined = undefined
  private readonly onClose: (claim: HeldJob, settledAs: SettledAs) => void
  private awaited: Deferred.Deferred<SettledAs> | undefined = undefined

  constructor(job: ClaimedJob, onClose: (claim: HeldJob, settledAs: SettledAs) => void) {
    this.job = job
    this.onClose = onClose
  }

  /** Whether it still needs an outcome. */
  get isOpen(): boolean {
    return this.outcome === undefined && this.settledAs === undefined
  }

  close(settledAs: SettledAs): void {
    if (this.settledAs !== undefined) return
    this.settledAs = settledAs
    this.onClose(this, settledAs)
    if (this.awaited !== undefined) Deferred.doneUnsafe(this.awaited, Effect.succeed(settledAs))
  }

  awaitSettled(): Effect.Effect<SettledAs> {
    return this.settledAs === undefined
      ? Deferred.await((this.awaited ??= Deferred.makeUnsafe()))
      : Effect.succeed(this.settledAs)
  }
}
