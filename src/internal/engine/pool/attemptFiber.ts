/** Starts the fiber of one attempt, and makes sure that each of its jobs has an outcome once it has ended. */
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
  readonly onHold: (lane: Lane, held: HeldJob, key: string | undefined) => void
  readonly onEnd: (attempt: AttemptFiber) => void
}

export class AttemptFiber implements OutcomeSink {
  readonly lane: Lane
  /** Its index in the host's list of running attempts. */
  position = -1
  private readonly heldJobs: ReadonlyArray<HeldJob>
  private readonly host: AttemptHost
  private reason: StopReason | undefined = undefined
  private fiber: Fiber.Fiber<void> | undefined = undefined

  constructor(lane: Lane, heldJobs: ReadonlyArray<HeldJob>, host: AttemptHost) {
    this.lane = lane
    this.heldJobs = heldJobs
    this.host = host
  }

  start(startedAt: number): void {
    const { lane, heldJobs } = this
    const jobs = heldJobs.map((held) => {
      held.runBy(this)
      lane.metrics.jobStarted(held.job.waited)
      return held.job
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
    for (const held of this.heldJobs) {
      held.runBy(undefined)
      if (held.isOpen) host.settler.submit(held, outcomeWhenStopped(this.reason))
    }
    host.onEnd(this)
  }

  stop(reason: StopReason): void {
    this.reason ??= reason
    this.fiber?.interruptUnsafe()
  }

  report(index: number, outcome: Outcome): void {
    const held = this.heldJobs[index]
    const { key } = held.job
    if (
      held.isOpen &&
      outcome._tag === "Nack" &&
      (outcome.hold === "job" || (outcome.hold === "key" && key !== undefined))
    ) {
      this.host.onHold(this.lane, held, outcome.hold === "job" ? undefined : key)
    }
    const { holdsKey } = this.lane.config.definition
    this.host.settler.submit(held, outcome._tag === "Dead" && holdsKey ? { ...outcome, holdsKey } : outcome)
  }

  settledAs(index: number): ReturnType<OutcomeSink["settledAs"]> {
    this.host.settler.hurry()
    return this.heldJobs[index].awaitSettled()
  }

  acking(index: number): void {
    // A plain handler acks only through `JobRun.complete`.
    this.heldJobs[index].noteAck(this.lane.config.mode !== "make")
  }

  acked(index: number): void {
    this.heldJobs[index].close("completed")
  }
}
