/** Starts the fiber of one attempt, and sees that each of its claims has an outcome once it has ended. */
import type * as Fiber from "effect/Fiber"
import type { Outcome } from "../../store/model.ts"
import type { OutcomeSink } from "../attempt/execute.ts"
import { crashed, released } from "../attempt/outcome.ts"
import type { HeldJob, StopReason } from "./heldJob.ts"
import type { Lane } from "./lane.ts"
import type { Settler } from "./Settler.ts"

/** A cancelled job is released too: the store ends it as cancelled whatever its outcome. */
export const outcomeWhenStopped = (reason: StopReason | undefined): Outcome => {
  if (reason === undefined) return crashed("The attempt ended without an outcome.")
  return reason === "expiring"
    ? crashed("The attempt was stopped because its lease could not be renewed in time.")
    : released
}

export interface AttemptHost {
  readonly settler: Settler["Service"]
  readonly now: () => number
  /** A handler has asked for a hold. */
  readonly onHold: (lane: Lane, claim: HeldJob, key: string | undefined) => void
  readonly onEnd: (attempt: AttemptFiber) => void
}

export class AttemptFiber implements OutcomeSink {
  readonly lane: Lane
  /** For its host to find it by. */
  position = -1
  private readonly claims: ReadonlyArray<HeldJob>
  private readonly host: AttemptHost
  private reason: StopReason | undefined = undefined
  private fiber: Fiber.Fiber<void> | undefined = undefined

  constructor(lane: Lane, claims: ReadonlyArray<HeldJob>, host: AttemptHost) {
    this.lane = lane
    this.claims = claims
    this.host = host
  }

  start(startedAt: number): void {
    const { lane, claims } = this
    const jobs = claims.map((claim) => {
      claim.runBy(this)
      lane.metrics.jobStarted(claim.job.waited)
      return claim.job
    })
    this.fiber = lane.fork(lane.executor(jobs, this))
    if (this.fiber.pollUnsafe() !== undefined) return this.end(startedAt)
    lane.metrics.handlersRunning(1)
    this.fiber.addObserver(() => {
      lane.metrics.handlersRunning(-1)
      this.end(startedAt)
    })
  }

  private end(startedAt: number): void {
    const { lane, host } = this
    const now = host.now()
    lane.metrics.handlerEnded(now - startedAt)
    lane.noteFinished(now, now - startedAt)
    for (const claim of this.claims) {
      claim.runBy(undefined)
      if (claim.isOpen) host.settler.submit(claim, outcomeWhenStopped(this.reason))
    }
    host.onEnd(this)
  }

  stop(reason: StopReason): void {
    this.reason ??= reason
    this.fiber?.interruptUnsafe()
  }

  report(index: number, outcome: Outcome): void {
    const claim = this.claims[index]
    const { key } = claim.job
    if (
      claim.isOpen &&
      outcome._tag === "Nack" &&
      (outcome.hold === "job" || (outcome.hold === "key" && key !== undefined))
    ) {
      this.host.onHold(this.lane, claim, outcome.hold === "job" ? undefined : key)
    }
    this.host.settler.submit(claim, outcome)
  }

  settledAs(index: number): ReturnType<OutcomeSink["settledAs"]> {
    this.host.settler.hurry()
    return this.claims[index].awaitSettled()
  }

  acking(index: number): void {
    this.claims[index].noteAck()
  }

  acked(index: number): void {
    this.claims[index].close("completed")
  }
}
