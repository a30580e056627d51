/** Starts the fiber of one attempt, and makes sure that each of its jobs has an outcome once it has ended. */
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { Outcome } from "../../store/model.ts"
import type { OutcomeSink, SettledAs } from "../attempt/execute.ts"
import { crashed, released } from "../attempt/outcome.ts"
import type { HeldJob, StopReason } from "./heldJob.ts"
import { type Lane, period } from "./lane.ts"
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
  /** Offers the attempt's slot to other jobs, and returns whether that was accepted. */
  readonly lend: (attempt: AttemptFiber, at: number) => boolean
  /** Calls the attempt's `resume` once it has a slot again. */
  readonly takeBack: (attempt: AttemptFiber) => void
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
  private startedAt = 0
  /** For how long its slot was on loan. */
  private lentFor = 0
  private onResume: ((at: number) => void) | undefined = undefined

  constructor(lane: Lane, heldJobs: ReadonlyArray<HeldJob>, host: AttemptHost) {
    this.lane = lane
    this.heldJobs = heldJobs
    this.host = host
  }

  start(startedAt: number): void {
    const { lane, heldJobs } = this
    this.startedAt = startedAt
    const jobs = heldJobs.map((held) => {
      held.runBy(this)
      lane.metrics.jobStarted(held.job.waited)
      return held.job
    })
    this.fiber = lane.fork(lane.executor(jobs, this))
    if (this.fiber.pollUnsafe() !== undefined) return this.end()
    lane.metrics.handlersRunning(1)
    this.fiber.addObserver(() => {
      lane.metrics.handlersRunning(-1)
      this.end()
    })
  }

  private end(): void {
    const { lane, host, startedAt } = this
    const now = host.now()
    lane.metrics.handlerEnded(now - startedAt)
    lane.noteFinished(now, now - startedAt - this.lentFor)
    for (const held of this.heldJobs) {
      held.runBy(undefined)
      if (held.isOpen) host.settler.submit(held, outcomeWhenStopped(this.reason))
    }
    // V8 may have put what refers to this attempt in its old heap, and the fiber would follow.
    this.fiber = this.onResume = undefined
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

  beforeHook(index: number): Effect.Effect<SettledAs> {
    const { host, heldJobs } = this
    const held = heldJobs[index]
    const lentAt = host.now()
    if (heldJobs.length > 1 || held.isClosed || lentAt - this.startedAt >= period || !host.lend(this, lentAt))
      return this.settledAs(index)
    // Hooks are finalizers, so nothing interrupts this wait.
    return Effect.callback((resume) =>
      held.onSettled((settledAs) => {
        this.onResume = (at) => {
          this.lentFor = at - lentAt
          resume(Effect.succeed(settledAs))
        }
        host.takeBack(this)
      })
    )
  }

  resume(at: number): void {
    this.onResume?.(at)
  }

  acking(index: number): void {
    // A plain handler acks only through `JobRun.complete`.
    this.heldJobs[index].noteAck(this.lane.config.mode !== "make")
  }

  acked(index: number): void {
    this.heldJobs[index].close("completed")
  }
}
