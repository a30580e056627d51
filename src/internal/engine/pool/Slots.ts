/** A pool's slots: says how much to claim, holds what was claimed ahead, and starts attempts as slots come free. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { JobStore } from "../../../JobStore.ts"
import { suspectAt } from "../../store/constants.ts"
import type { ClaimedBatch, ClaimRequest, NameRequest } from "../../store/model.ts"
import { makeAlarm } from "../../util/alarm.ts"
import { stopwatch } from "../../util/time.ts"
import { released } from "../attempt/outcome.ts"
import { forkReported } from "../Supervision.ts"
import { AttemptFiber, type AttemptHost } from "./attemptFiber.ts"
import type { HeldJob } from "./heldJob.ts"
import { Batch, type Lane, period, StartDeadline, startsBefore } from "./lane.ts"
import { Occupancy } from "./occupancy.ts"
import { Settler } from "./Settler.ts"

interface Service {
  /** What to claim now, if anything. */
  readonly request: () => Omit<ClaimRequest, "suspect"> | undefined
  /** Returns how many slots the claims will take. None starts after `deadline`, when its lease may have ended. */
  readonly accept: (
    lane: Lane,
    batch: ClaimedBatch,
    claims: ReadonlyArray<HeldJob>,
    askedAt: number,
    deadline: number
  ) => number
  /** Starts what it can without waiting for its loop's turn. */
  readonly startNow: () => void
  readonly hasWaiting: () => boolean
  /** Whether so many jobs wait that none is worth claiming. `onRoom` is called when an attempt ends and that has changed. */
  readonly isToppedUp: () => boolean
  /** Starts nothing more, and hands back what has not started. */
  readonly close: () => void
  readonly stopAll: () => void
  /** Waits until no handler is running. */
  readonly idle: Effect.Effect<void>
}

/** A job that was claimed ahead goes back after this long, so that another worker can have it. */
const handBackAfter = 250

/** Under a throughput limit a job was counted when it was claimed, so it must start within the window's padding. */
const handBackThrottledAfter = 20

const maxClaimAhead = 2_000

/** An attempt that has lent out its slot keeps its fiber until its hook has run, which takes memory. */
const maxLent = 1_000

/** How long handlers that never wait may keep the event loop, before renewals and I/O get a turn. */
const timeSlice = 5

const isStale = ({ staleAt, startDeadline }: Batch, now: number): boolean =>
  staleAt <= now || startDeadline?.isLate(now) === true

const isOpen = (claim: HeldJob): boolean => claim.isOpen

const make = Effect.fnUntraced(function* (
  concurrency: number,
  lanes: ReadonlyArray<Lane>,
  /** Called when a claim may be worth making. */
  onRoom: () => void
) {
  const { capabilities } = yield* JobStore
  const settler = yield* Settler
  const now = yield* stopwatch
  // Not a Set: V8 chains a Set's outgrown tables together, so under churn every attempt would reach the old heap.
  const attempts: Array<AttemptFiber> = []
  const occupancy = new Occupancy()
  /** The lanes that have had jobs lately. Only a claim has to look at the others. */
  let active: Array<Lane> = []
  /** Attempts that lent out their slots, and now need one for their hooks. */
  let returning: Array<AttemptFiber> = []
  const alarm = makeAlarm()
  const idle = Latch.makeUnsafe(true)
  let closed = false
  /** When a pause after a late start ends. */
  let resumeAt = Infinity

  const waiting = (): number => active.reduce((sum, lane) => sum + lane.waiting, 0)
  const capOf = (lane: Lane): number => Math.min(lane.config.concurrency, concurrency)
  const freeSlots = (): number => concurrency - occupancy.taken - waiting()
  const freeSlotsOf = (lane: Lane): number => capOf(lane) - lane.occupancy.taken - lane.waiting
  const aheadOf = (lane: Lane, at: number): number => (capabilities.remote ? lane.toClaimAhead(at) : 0)
  const aheadOfAll = (at: number): number => active.reduce((sum, lane) => sum + aheadOf(lane, at), 0)
  // Topping up only at half keeps the batches large.
  const isToppedUp = (free = freeSlots()): boolean => free <= 0 && waiting() > aheadOfAll(now()) / 2
  const occupy = (lane: Lane, seated: number, lent: number): void => {
    occupancy.change(seated, lent)
    lane.occupancy.change(seated, lent)
  }
  const handBack = (claims: ReadonlyArray<HeldJob>): void => claims.forEach((claim) => settler.submit(claim, released))

  const onSeat = (): void => {
    alarm.ring()
    onRoom()
  }

  /** How many more of the lane's batches have a seat, or `undefined` if none may be claimed, not even ahead. */
  const seatsFor = (lane: Lane): number | undefined => {
    const pausedUntil = lane.lateStarts.pausedUntil(now())
    if (pausedUntil === 0) return lane.room(onSeat) - lane.waiting
    if (pausedUntil < resumeAt) {
      resumeAt = pausedUntil
      alarm.ring()
    }
    return undefined
  }

  const watchStart = (lane: Lane, deadline: StartDeadline | undefined, at: number): (() => void) | undefined => {
    if (deadline === undefined || !lane.needsSeats) return undefined
    const started = lane.lateStarts.track(deadline, at)
    return () => {
      if (started(now())) onRoom()
    }
  }

  /** Set while `startAttempts` runs. It sees the slots that come free meanwhile, and reports room once, at its end. */
  let starting: { freed: boolean } | undefined

  const onFreeSlot = (): void => {
    if (starting) return void (starting.freed = true)
    if (returning.length > 0 || waiting() > 0) alarm.ring()
    if (!isToppedUp()) onRoom()
  }

  const host: AttemptHost = {
    settler,
    now,
    onHold: (lane, claim, key) => {
      // Once the store has the hold, every later claim honours it.
      claim.onSettled(lane.hold(key))
      handBack(lane.waitingClaims().filter(({ job }) => lane.isHeld(job)))
    },
    lend: ({ lane }, at) => {
      // With no job to take the slot, or no second slot to keep for hooks, a loan would gain nothing.
      if (closed || capOf(lane) < 2 || lane.needsSeats || aheadOf(lane, at) === 0) return false
      if (occupancy.lent >= maxLent) return false
      occupy(lane, -1, 1)
      onFreeSlot()
      return true
    },
    takeBack: (attempt) => {
      returning.push(attempt)
      alarm.ring()
    },
    onEnd: (attempt) => {
      const last = attempts.pop() ?? attempt
      last.position = attempt.position
      if (last !== attempt) attempts[last.position] = last
      occupy(attempt.lane, -1, 0)
      if (closed && attempts.length === 0) idle.openUnsafe()
      onFreeSlot()
    }
  }

  /** Hooks go before new attempts. Returns false if the time slice ended first. */
  const resumeHooks = (sliceEnd: number): boolean => {
    const candidates = returning
    let inTime = true
    returning = []
    for (const attempt of candidates) {
      const { lane } = attempt
      const hasSlot = occupancy.seated < concurrency && lane.occupancy.seated < capOf(lane)
      const at: number = hasSlot && inTime ? now() : -Infinity
      inTime &&= at <= sliceEnd
      if (hasSlot && inTime) {
        occupy(lane, 1, -1)
        attempt.resume(at)
      } else returning.push(attempt)
    }
    return inTime
  }

  /** Hands back what has waited too long, and finds the lane whose next batch should start. */
  const nextLane = (at: number): Lane | undefined => {
    let best: Lane | undefined
    for (const lane of active) {
      for (; lane.next !== undefined && isStale(lane.next, at); lane.shift()) handBack(lane.next.claims)
      if (lane.next === undefined || lane.occupancy.taken >= capOf(lane)) continue
      if (lane.room(onSeat) <= 0) {
        // Another pool took the seat during the claim. Only jobs that are quick enough to be claimed ahead may wait.
        if (lane.ahead(at) === 0) for (; lane.waiting > 0; lane.shift()) handBack(lane.next.claims)
        continue
      }
      if (best?.next === undefined || startsBefore(lane.next, best.next)) best = lane
    }
    return occupancy.taken < concurrency ? best : undefined
  }

  /** Returns false if the time slice ended first. */
  const startBatches = (sliceEnd: number): boolean => {
    for (let at = now(), lane = nextLane(at); lane?.next !== undefined; at = now(), lane = nextLane(at)) {
      if (at > sliceEnd) return false
      const { claims: batch, startDeadline } = lane.next
      const claims = batch.every(isOpen) ? batch : batch.filter(isOpen)
      lane.shift()
      if (claims.length === 0) {
        onRoom()
        continue
      }
      const attempt = new AttemptFiber(lane, claims, host)
      attempt.position = attempts.push(attempt) - 1
      occupy(lane, 1, 0)
      lane.noteStarted(watchStart(lane, startDeadline, at))
      attempt.start(at)
    }
    return true
  }

  /** Returns how long until it has more to do. */
  const startAttempts = (): number => {
    if (starting) return 0
    const sliceEnd = now() + timeSlice
    const run = (starting = { freed: false })
    const isDone = resumeHooks(sliceEnd) && startBatches(sliceEnd)
    starting = undefined
    if (run.freed && !isToppedUp()) onRoom()
    if (!isDone || (run.freed && returning.length > 0)) return 0
    const at = now()
    if (resumeAt <= at) {
      resumeAt = Infinity
      onRoom()
    }
    const nextLook = ({ needsSeats, next }: Lane): number =>
      next === undefined ? Infinity : Math.min(next.staleAt, needsSeats ? at + period : Infinity)
    return Math.min(resumeAt, ...active.map(nextLook)) - at
  }

  const request: Service["request"] = () => {
    if (closed || isToppedUp()) return undefined
    const at = now()
    active = active.filter((lane) => lane.waiting + lane.occupancy.taken + lane.ahead(at) > 0)
    const ahead = aheadOfAll(at)
    const seats = lanes.map((lane) => (lane.needsSeats ? seatsFor(lane) : Infinity))
    // The lanes share their seats, so together they have no more than the one with the most.
    const free = Math.min(freeSlots(), Math.max(0, ...seats.map((count) => count ?? 0)))
    if (isToppedUp(free)) return undefined
    const slots = Math.min(free + ahead, Math.max(free, maxClaimAhead))
    const names = lanes.flatMap((lane, index): Array<NameRequest> => {
      const { definition, name, lease, batchSize } = lane.config
      const seated = seats[index]
      if (seated === undefined) return []
      const own = Math.min(freeSlotsOf(lane), seated)
      const most = Math.min(own + aheadOf(lane, at), slots)
      // At least one, or a name under a throughput limit would starve while another keeps the pool topped up.
      const atOnce = Math.min(own, Math.max(free, lanes.length > 1 ? 1 : 0))
      const promptSlots = Math.max(lane.isThrottled ? Math.min(atOnce + aheadOf(lane, at), most) : atOnce, 0)
      return most > 0
        ? [{ name, version: definition.version, limits: definition.limits, lease, batchSize, slots: most, promptSlots }]
        : []
    })
    return names.length > 0 ? { slots, names } : undefined
  }

  const accept: Service["accept"] = (lane, batch, claims, askedAt, deadline) => {
    const { throttled, countedAfter, slack } = batch
    if (!active.includes(lane)) active.push(lane)
    const claimedAt = now()
    const startDeadline = throttled ? new StartDeadline(askedAt + countedAfter, slack, lane.startDelays) : undefined
    // While slots are on loan, hooks may take those that are free now.
    let free = occupancy.lent > 0 ? 0 : Math.min(freeSlots(), freeSlotsOf(lane))
    const add = (members: ReadonlyArray<HeldJob>, isSuspect: boolean): void => {
      const patience = free-- > 0 ? Infinity : throttled ? handBackThrottledAfter : handBackAfter
      const staleAt = Math.min(claimedAt + patience, deadline)
      const priority = throttled || isSuspect ? -Infinity : members[0].job.priority
      lane.add(new Batch(members, priority, claimedAt, staleAt, startDeadline), isSuspect)
    }
    const { batchSize } = lane.config
    const ordinary: Array<HeldJob> = []
    for (const claim of claims) {
      if (closed || lane.isHeld(claim.job)) handBack([claim])
      else if (claim.job.crashes >= suspectAt) add([claim], true)
      else ordinary.push(claim)
    }
    for (let from = 0; from < ordinary.length; from += batchSize) add(ordinary.slice(from, from + batchSize), false)
    lane.noteClaimed(batch)
    alarm.ring()
    return Math.ceil(claims.length / batchSize)
  }

  yield* forkReported(
    Effect.forever(
      Effect.suspend(() => alarm.wait(startAttempts())),
      { disableYield: true }
    )
  )

  const service: Service = {
    request,
    accept,
    startNow: startAttempts,
    hasWaiting: () => waiting() > 0,
    isToppedUp,
    close: () => {
      closed = true
      if (attempts.length > 0) idle.closeUnsafe()
      for (const lane of active) for (; lane.next !== undefined; lane.shift()) handBack(lane.next.claims)
    },
    stopAll: () => attempts.slice().forEach((attempt) => attempt.stop("shutdown")),
    idle: idle.await
  }
  return service
})

export class Slots extends Context.Service<Slots, Service>()("millrace/engine/Slots") {
  static readonly make = make
}
