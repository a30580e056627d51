/** A pool's record of a job that it holds, from the claim until the store has taken its outcome. */
import * as Effect from "effect/Effect"
import type { ClaimedJob, Outcome } from "../../store/model.ts"
import type { SettledAs } from "../attempt/execute.ts"

/** Why the pool stops a handler. `expiring`: the lease could not be renewed in time. */
export type StopReason = "lost" | "cancelled" | "expiring" | "shutdown"

interface Stoppable {
  stop(reason: StopReason): void
}

export class HeldJob {
  readonly name: string
  readonly job: ClaimedJob
  private decided: Outcome | undefined = undefined
  private settledAs: SettledAs | undefined = undefined
  private ack: "none" | "watched" | "unwatched" = "none"
  private handler: Stoppable | undefined = undefined
  private listeners: Array<(settledAs: SettledAs) => void> | undefined = undefined
  private readonly onClose: (held: HeldJob, settledAs: SettledAs) => void

  constructor(name: string, job: ClaimedJob, onClose: (held: HeldJob, settledAs: SettledAs) => void) {
    this.name = name
    this.job = job
    this.onClose = onClose
  }

  /** The outcome that was handed over to be written, if one was. */
  get outcome(): Outcome | undefined {
    return this.decided
  }

  /** Whether it still needs an outcome. */
  get isOpen(): boolean {
    return this.decided === undefined && this.settledAs === undefined
  }

  get isClosed(): boolean {
    return this.settledAs !== undefined
  }

  /** Whether an ack was sent in a transaction, so that the job may have completed without the pool knowing yet. */
  get isAcking(): boolean {
    return this.ack !== "none"
  }

  /** Whether an outcome of this kind is what follows an ack that has committed unseen. */
  mayFollowCommit({ _tag }: Outcome): boolean {
    return this.ack === "unwatched" || (this.ack === "watched" && _tag === "Crashed")
  }

  /** Records its outcome. Returns false if it needed none. */
  decide(outcome: Outcome): boolean {
    if (!this.isOpen) return false
    this.decided = outcome
    return true
  }

  /** `watched`: the attempt is told when its transaction commits. */
  noteAck(watched: boolean): void {
    this.ack = watched ? "watched" : "unwatched"
  }

  /** Records which attempt is running it, or `undefined` once that has ended. */
  runBy(handler: Stoppable | undefined): void {
    this.handler = handler
  }

  /** Interrupts its handler. Returns false if none is running. */
  stopHandler(reason: StopReason): boolean {
    const { handler } = this
    handler?.stop(reason)
    return handler !== undefined
  }

  close(settledAs: SettledAs): void {
    if (this.settledAs !== undefined) return
    this.settledAs = settledAs
    this.onClose(this, settledAs)
    this.listeners?.forEach((listener) => listener(settledAs))
    // This job may be in V8's old heap by now, and would take the listeners' fibers there.
    this.listeners = undefined
  }

  /** Calls `listener` when it is closed, or at once if it is. */
  onSettled(listener: (settledAs: SettledAs) => void): void {
    if (this.settledAs === undefined) (this.listeners ??= []).push(listener)
    else listener(this.settledAs)
  }

  awaitSettled(): Effect.Effect<SettledAs> {
    return Effect.callback((resume) => this.onSettled((settledAs) => resume(Effect.succeed(settledAs))))
  }
}
