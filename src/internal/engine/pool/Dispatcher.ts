/** A pool's one conversation with the store: each round takes the outcomes there, and brings the next jobs back. */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type { StoreError } from "../../../Errors.ts"
import { suspectAt } from "../../store/constants.ts"
import type { ClaimedBatch, ClaimRequest, SettleAndClaimResult } from "../../store/model.ts"
import { makeAlarm } from "../../util/alarm.ts"
import type { SettledAs } from "../attempt/execute.ts"
import { released } from "../attempt/outcome.ts"
import type { ResolvedPool } from "../config.ts"
import { reconnectDelay } from "../Connectivity.ts"
import type { Runtime } from "../runtime.ts"
import { outcomeWhenStopped } from "./attemptFiber.ts"
import { HeldJob, type StopReason } from "./heldJob.ts"
import type { Lane } from "./lane.ts"
import { makeLeaseKeeper } from "./LeaseKeeper.ts"
import { makeSettler } from "./Settler.ts"
import { makeSlots, type Slots } from "./Slots.ts"

export interface Dispatcher extends Pick<Slots, "close" | "stopAll" | "idle"> {
  /** There may be work. */
  readonly wake: () => void
  /** A running job may have been cancelled. */
  readonly checkClaims: () => void
  /** Waits until every outcome so far has been written. */
  readonly flushed: Effect.Effect<void>
  /** For how long the current round has been waiting for the store. */
  readonly stalledFor: () => number
  /** The dispatcher, with its slots and lease keeper. */
  readonly run: Effect.Effect<never, StoreError>
}

/** How soon to try again for the suspect's permit, which another pool has. */
const permitRetry = 250

export const makeDispatcher = (runtime: Runtime, pool: ResolvedPool, lanes: ReadonlyArray<Lane>): Dispatcher => {
  const { store, now, connectivity, suspectPermit } = runtime
  const { queue } = pool
  const pollInterval = runtime.polls ? pool.pollInterval : Infinity
  const laneByName = new Map(lanes.map((lane) => [lane.config.definition.name, lane]))
  const alarm = makeAlarm()
  const flushed = Latch.makeUnsafe(true)
  /** When a claim is next worth making, if there is room. */
  let claimAt = -Infinity
  let suspectsWaiting = false
  let freedLimit = false
  let sentAt: number | undefined
  let failures = 0

  const wake = (): void => {
    claimAt = -Infinity
    alarm.ring()
  }
  const surplus = makeAlarm()
  const settler = makeSettler(runtime, queue, alarm.ring, surplus.ring)
  // A job that ends may free a limit, a key or a dependant, as well as its slot.
  const slots = makeSlots(runtime, pool.concurrency, lanes, settler, wake)
  const keeper = makeLeaseKeeper(runtime, (claim: HeldJob, reason: StopReason) => {
    if (reason === "lost") claim.close("lost")
    if (claim.handler !== undefined) claim.handler.stop(reason)
    else settler.submit(claim, claim.acking ? outcomeWhenStopped(reason) : released)
  })

  /** Answers with the slots that the jobs take. */
  const receive = (batch: ClaimedBatch, askedAt: number): number => {
    const lane = laneByName.get(batch.name)
    if (lane === undefined) return 0
    const onClose = (claim: HeldJob, settledAs: SettledAs): void => {
      keeper.drop(claim)
      lane.metrics.jobClosed(settledAs, claim.outcome)
      freedLimit ||= batch.limited
      if (claim.job.crashes >= suspectAt) suspectPermit.giveBack()
      // An ack in a transaction, or the last word on a suspect, is news that no claim has yet been made with.
      if (claim.outcome === undefined || claim.job.crashes >= suspectAt) wake()
    }
    const claims = batch.jobs.map((job) => new HeldJob(job, onClose))
    return slots.accept(lane, batch, claims, askedAt, keeper.hold(batch.token, lane.config, claims, askedAt))
  }

  const planNextClaim = (request: ClaimRequest, answer: SettleAndClaimResult, taken: number): void => {
    claimAt = Math.min(claimAt, now() + Math.min(answer.dueIn ?? Infinity, pollInterval))
    const filled = ({ name, jobs }: ClaimedBatch): boolean =>
      request.names.some((want) => want.name === name && jobs.length >= want.slots * want.batchSize)
    const isFull = taken >= request.slots || answer.batches.some(filled)
    if (isFull) claimAt = -Infinity
    if (answer.suspectsWaiting && !request.suspect) {
      claimAt = Math.min(claimAt, suspectsWaiting ? now() + permitRetry : -Infinity)
    }
    suspectsWaiting = answer.suspectsWaiting
    // A limit has room again and this pool has none, so another process may be able to use it.
    if (freedLimit && isFull && lanes.length > 1) store.signals.send({ kind: "jobs", queue })
    freedLimit = false
  }

  const settleAndClaim = Effect.fnUntraced(function* (room: Omit<ClaimRequest, "suspect"> | undefined) {
    const entries = settler.take()
    const request = room && { ...room, suspect: suspectsWaiting && suspectPermit.take() }
    const askedAt = now()
    if (request) claimAt = Infinity
    sentAt = askedAt
    const result = yield* Effect.result(connectivity.observe(store.worker.settleAndClaim(queue, entries, request)))
    sentAt = undefined
    const batches = result._tag === "Success" ? result.success.batches : []
    if (request?.suspect && !batches.some(({ jobs }) => jobs.some((job) => job.crashes >= suspectAt)))
      suspectPermit.giveBack()

    if (result._tag === "Success") {
      failures = 0
      // Received first: a hold that one of the outcomes asked for is lifted here when its claim closes.
      const taken = batches.reduce((sum, batch) => sum + receive(batch, askedAt), 0)
      settler.answered(entries, result.success.mismatches)
      if (request) planNextClaim(request, result.success, taken)
      else claimAt = -Infinity
      // With a backlog the next claim goes out first, so that the store works while the handlers do.
      if (taken > 0 && claimAt > now()) slots.startNow()
      return
    }
    claimAt = -Infinity
    if (result.failure.retryable) {
      settler.putBack(entries)
      yield* Effect.sleep(yield* reconnectDelay(++failures))
    } else {
      yield* entries.length > 0 ? settler.write(entries) : Effect.fail(result.failure)
    }
  })

  const round = Effect.suspend(() => {
    const settleAt = settler.dueAt(slots.hasWaiting())
    // Read once: a claim that came due between two readings would be neither made nor waited for.
    const at = now()
    const room = claimAt <= at || settleAt <= at ? slots.request() : undefined
    if (room !== undefined || settleAt <= at) {
      // A store in memory answers at once, so without this a long backlog would never let the event loop turn.
      return runtime.polls ? settleAndClaim(room) : Effect.andThen(settleAndClaim(room), Effect.yieldNow)
    }
    if (settler.isEmpty()) flushed.openUnsafe()
    // With no room, a claim that is due has to wait for a slot, which rings.
    return alarm.wait(Math.min(settleAt, claimAt <= at ? Infinity : claimAt) - at)
  })

  // At high rates one connection cannot keep up with both settling and claiming, so a second shares the work.
  const settleSurplus = Effect.gen(function* () {
    const entries = sentAt === undefined ? [] : settler.takeSurplus()
    if (entries.length === 0) return yield* surplus.wait()
    yield* settler.write(entries)
    wake()
  })

  return {
    wake,
    checkClaims: keeper.check,
    close: slots.close,
    stopAll: slots.stopAll,
    idle: slots.idle,
    flushed: Effect.suspend(() => {
      flushed.closeUnsafe()
      alarm.ring()
      return flushed.await
    }),
    stalledFor: () => (sentAt === undefined ? 0 : now() - sentAt),
    run: Effect.raceAllFirst([
      keeper.run,
      slots.run,
      Effect.forever(round, { disableYield: true }),
      Effect.forever(settleSurplus)
    ])
  }
}
