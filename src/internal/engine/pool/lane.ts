/** One job name within a pool: its batches that wait for a slot, and how many more are worth claiming ahead. */
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import { hasRate, type Limits, limitsOn, minuteWindow, secondWindow } from "../../store/limits.ts"
import type { ClaimedBatch, ClaimedJob } from "../../store/model.ts"
import type { Executor } from "../attempt/execute.ts"
import type { JobMetrics } from "../Metrics.ts"
import type { Handler } from "../poolEntry.ts"
import type { HeldJob } from "./heldJob.ts"
import { Occupancy } from "./occupancy.ts"

/** What takes one slot: one job, or several for a batched handler. */
export class Batch {
  readonly claims: ReadonlyArray<HeldJob>
  /** Lower starts first. */
  readonly priority: number
  readonly claimedAt: number
  /** When it is handed back if it has not started. */
  readonly staleAt: number
  /** Set if it is under a throughput limit. */
  readonly startDeadline: StartDeadline | undefined

  constructor(
    claims: ReadonlyArray<HeldJob>,
    priority: number,
    claimedAt: number,
    staleAt: number,
    startDeadline: StartDeadline | undefined
  ) {
    this.claims = claims
    this.priority = priority
    this.claimedAt = claimedAt
    this.staleAt = staleAt
    this.startDeadline = startDeadline
  }
}

export const startsBefore = (a: Batch, b: Batch): boolean =>
  (a.priority - b.priority || a.claimedAt - b.claimedAt || Number(a.claims[0].job.id) - Number(b.claims[0].job.id)) < 0

/**
 * A pool claims as many jobs ahead as it has just finished in two of these periods, counting only handlers that took
 * less than one. So the batch grows with the rate, and slow jobs are never hoarded.
 */
export const period = 25

/** Round trips hold back the rate of very quick jobs, so a pool claims up to this many times more if they would fit. */
const fastestGrowth = 4

const maxAheadJobs = 4_000
const maxAheadCharacters = 16_000_000

/**
 * A job under a throughput limit has to start soon after its claim, and wastes its place in the window if it is handed
 * back. So this share of the usual number is claimed ahead, and never more than this share of the limit.
 */
const throttledShare = { ofUsual: 1 / 4, ofLimit: 1 / 20 }

/** A key's rate, or a shared limit, may bind however high the name's own rate is. */
const mostAheadUnder = (limits: Limits): number => {
  const rates = limitsOn.name.rates.flatMap((rate) => limits[rate] ?? [])
  const hasOthers = limits.shared !== undefined || limitsOn.key.rates.some((rate) => limits[rate] != null)
  return hasOthers || rates.length === 0 ? 0 : Math.min(...rates) * throttledShare.ofLimit
}

export class Lane {
  readonly config: Handler
  readonly metrics: JobMetrics
  /** Starts a fiber that has the handler's services. */
  readonly fork: (attempt: Effect.Effect<void>) => Fiber.Fiber<void>
  /** Starts as if there were no delay, since a process's first claim is often its slowest. */
  readonly startDelays: Delays = [0]
  readonly lateStarts: LateStarts
  readonly occupancy = new Occupancy()
  /** Whether its latest claim was under a throughput limit. */
  isThrottled = false
  private readonly mostAheadThrottled: number
  private readonly execute: Executor
  private onStart: (() => void) | undefined = undefined
  private batches: Array<Batch> = []
  private first = 0
  private periodEnd = 0
  private quick = [0, 0, 0]
  /** A moving average of how long its handlers take. */
  private usualTime = period
  private payloadSize = 1
  /** Holds that a handler has asked for and a claim on its way may not know of. */
  private readonly holds = new Set<{ readonly key: string | undefined }>()

  constructor(config: Handler, metrics: JobMetrics, executor: Executor, fork: Lane["fork"]) {
    this.config = config
    this.metrics = metrics
    this.execute = executor
    this.fork = fork
    this.lateStarts = new LateStarts(config.definition.limits)
    // The wait for a thread uses the part of the window's padding that a wait for a slot would.
    this.mostAheadThrottled = this.needsSeats ? 0 : mostAheadUnder(config.definition.limits) / config.batchSize
  }

  /** Runs the attempt that `noteStarted` has just announced. */
  readonly executor: Executor = (jobs, sink) => {
    const { onStart } = this
    if (onStart === undefined) return this.execute(jobs, sink)
    return Effect.ensuring(this.execute(jobs, sink, onStart), Effect.sync(onStart))
  }

  /** Whether its attempts run somewhere else, where each needs a seat and may wait before it starts. */
  get needsSeats(): boolean {
    return this.execute.room !== undefined
  }

  /** How many more attempts have a seat. After 0, `onRoom` is called once one has. */
  room(onRoom: () => void): number {
    return this.execute.room?.(onRoom) ?? Infinity
  }

  /** `onStart` is called when the handler really starts, and again when the attempt ends. */
  noteStarted(onStart?: () => void): void {
    this.onStart = onStart
  }

  get waiting(): number {
    return this.batches.length - this.first
  }

  get next(): Batch | undefined {
    return this.batches[this.first]
  }

  add(batch: Batch, toFront: boolean): void {
    if (toFront) this.batches.splice(this.first, 0, batch)
    else this.batches.push(batch)
  }

  shift(): void {
    if (++this.first * 2 < this.batches.length) return
    this.batches = this.batches.slice(this.first)
    this.first = 0
  }

  waitingClaims(): Array<HeldJob> {
    return this.batches.slice(this.first).flatMap(({ claims }) => claims)
  }

  /** Keeps a key, or with none the whole name, from starting until the returned function is called. */
  hold(key: string | undefined): () => void {
    const hold = { key }
    this.holds.add(hold)
    return () => void this.holds.delete(hold)
  }

  isHeld(job: ClaimedJob): boolean {
    return this.holds.size > 0 && [...this.holds].some(({ key }) => key === undefined || key === job.key)
  }

  noteClaimed({ jobs, throttled }: ClaimedBatch): void {
    this.isThrottled = throttled
    this.payloadSize = jobs.reduce((sum, { payload }) => sum + (payload?.length ?? 0), 0) / jobs.length + 1
  }

  noteFinished(now: number, took: number): void {
    this.roll(now)
    if (took < period) this.quick[0]++
    this.usualTime += (took - this.usualTime) / 2
  }

  /** How many batches to hold beyond those that can start. */
  ahead(now: number): number {
    this.roll(now)
    const [current, last, beforeLast] = this.quick
    const recent = current + last + (beforeLast * (this.periodEnd - now)) / period
    const most = Math.min(maxAheadJobs, maxAheadCharacters / this.payloadSize) / this.config.batchSize
    const couldRun = Math.min((2 * period) / this.usualTime, fastestGrowth * recent)
    return Math.floor(Math.min(Math.max(recent, couldRun), Math.max(most, 1)))
  }

  /** As `ahead`, but fewer under a throughput limit. */
  toClaimAhead(now: number): number {
    const usual = this.ahead(now)
    return this.isThrottled ? Math.floor(Math.min(usual * throttledShare.ofUsual, this.mostAheadThrottled)) : usual
  }

  private roll(now: number): void {
    if (now < this.periodEnd) return
    const passed = Math.floor((now - this.periodEnd) / period) + 1
    this.quick = [0, passed === 1 ? this.quick[0] : 0, this.quick[2 - passed] ?? 0]
    this.periodEnd += passed * period
  }
}

/** The latest delays of one job name, the least of which is taken to be its steady one. */
export type Delays = Array<number>

/** Few, so that a delay that has grown for good is soon the steady one. */
const delaysKept = 4

/** The jobs of one claim. They start one right after another, so the first decides for all. */
export class StartDeadline {
  readonly countedAt: number
  readonly slack: number
  private readonly delays: Delays
  private late: boolean | undefined

  constructor(countedAt: number, slack: number, delays: Delays) {
    this.countedAt = countedAt
    this.slack = slack
    this.delays = delays
  }

  isLate(now: number): boolean {
    if (this.late === undefined) {
      const delay = now - this.countedAt
      if (this.delays.push(delay) > delaysKept) this.delays.shift()
      this.late = delay > Math.min(...this.delays) + this.slack
    }
    return this.late
  }
}

/** The part of a window's padding that is left for a thread to take a job. */
const handOverTime = 25

/**
 * A job under a throughput limit is counted at its claim, but may then wait for a thread. Its start stays in a window
 * for that much longer than the store believes, so for that time none of its name is claimed. Handing it back instead
 * would waste its place in the window, and would starve the name while the threads stay busy.
 */
export class LateStarts {
  private readonly windows: ReadonlyArray<number>
  /** Handed over, and not started yet. */
  private readonly pending = new Set<{ readonly handedAt: number }>()
  private pauses: Array<{ readonly from: number; until: number }> = []

  constructor(limits: Limits) {
    // With no rate of its own, the limit is an override's, and may be of either kind.
    const secondsOnly = hasRate(limits, 0) && !hasRate(limits, 1)
    this.windows = secondsOnly ? [secondWindow] : [secondWindow, minuteWindow]
  }

  /** Returns a function to call when the job starts. It returns whether the job was late, and only its first call counts. */
  track({ countedAt, slack }: StartDeadline, handedAt: number): (startedAt: number) => boolean {
    const job = { handedAt }
    this.pending.add(job)
    return (startedAt) => {
      if (!this.pending.delete(job) || startedAt - handedAt <= handOverTime) return false
      for (const window of this.windows) this.pause(countedAt + window - slack, startedAt + window - slack)
      return true
    }
  }

  /** When claims may go on: 0 if they may now, and `Infinity` while a job is late and has still not started. */
  pausedUntil(now: number): number {
    for (const { handedAt } of this.pending) if (now - handedAt > handOverTime) return Infinity
    if (this.pauses.length === 0) return 0
    this.pauses = this.pauses.filter(({ until }) => until > now)
    return this.pauses.find(({ from }) => from <= now)?.until ?? 0
  }

  private pause(from: number, until: number): void {
    const overlapping = this.pauses.find((pause) => pause.from <= from && from <= pause.until)
    if (overlapping === undefined) this.pauses.push({ from, until })
    else overlapping.until = Math.max(overlapping.until, until)
  }
}
