/** A pool's round trips to the store. Each writes the outcomes so far and claims the next jobs. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import { JobStore } from "../../../JobStore.ts"
import { suspectAt } from "../../store/constants.ts"
import type { ClaimedBatch, ClaimRequest, SettleAndClaimResult } from "../../store/model.ts"
import { makeAlarm } from "../../util/alarm.ts"
import { stopwatch } from "../../util/time.ts"
import type { SettledAs } from "../attempt/execute.ts"
import { Awaited } from "../Awaited.ts"
import type { ResolvedPool } from "../config.ts"
import { Connectivity, reconnectDelay } from "../Connectivity.ts"
import { Runs } from "../Runs.ts"
import { forkReported } from "../Supervision.ts"
import { HeldJob } from "./heldJob.ts"
import type { Lane } from "./lane.ts"
import { LeaseKeeper } from "./LeaseKeeper.ts"
import { Settler } from "./Settler.ts"
import { Slots } from "./Slots.ts"

interface Service {
  /** Waits until every outcome so far has been written. */
  readonly flushed: Effect.Effect<void>
  /** For how long the current round has been waiting for the store. */
  readonly stalledFor: () => number
}

/** When a claim is next worth making, if there is room. The dispatcher sets it, and the pool's other parts wake it. */
export class NextClaim {
  at = -Infinity
  /** What the dispatcher sleeps on. */
  readonly alarm = makeAlarm()

  readonly wake = (): void => {
    this.at = -Infinity
    this.alarm.ring()
  }
}

/** How soon to try again for the suspect's permit, which another pool of this process has. */
const permitRetry = 250

const make = Effect.fnUntraced(function* (pool: ResolvedPool, lanes: ReadonlyArray<Lane>, next: NextClaim) {
  const store = yield* JobStore
  const connectivity = yield* Connectivity
  const now = yield* stopwatch
  const settler = yield* Settler
  const slots = yield* Slots
  const keeper = yield* LeaseKeeper
  const awaited = yield* Awaited
  const { suspectPermit } = yield* Runs
  const { queue } = pool
  const pollInterval = store.capabilities.shared ? pool.pollInterval : Infinity
  const laneByName = new Map(lanes.map((lane) => [lane.config.name, lane]))
  const { alarm, wake } = next
  const flushed = Latch.makeUnsafe(true)
  let suspectsWaiting = false
  let freedLimit = false
  /** The last claim got all that it asked for, under no limit. So the next does not depend on the outcomes. */
  let hasBacklog = false
  let sentAt: number | undefined
  let failures = 0

  /** Returns the slots that the jobs take. */
  const receive = (batch: ClaimedBatch, askedAt: number): number => {
    const lane = laneByName.get(batch.name)
    if (lane === undefined) return 0
    const onClose = (claim: HeldJob, settledAs: SettledAs): void => {
      keeper.drop(claim)
      lane.metrics.jobClosed(settledAs, claim.outcome)
      if (settledAs === "cancelled" && (claim.outcome?._tag === "Retry" || claim.outcome?._tag === "Dead")) {
        const log = Effect.logInfo("The job had been cancelled, so it is neither retried nor dead-lettered")
        lane.fork(Effect.annotateLogs(log, { job: batch.name, id: claim.job.id }))
      }
      freedLimit ||= batch.limited
      if (claim.job.crashes >= suspectAt) suspectPermit.giveBack(next)
      // This job ended outside the last round trip, or freed the suspect permit, so a new claim may now succeed.
      if (claim.outcome === undefined || claim.job.crashes >= suspectAt) {
        next.at = -Infinity
        if (!slots.isToppedUp()) alarm.ring()
      }
      if (settledAs !== "waiting" && settledAs !== "lost") awaited.ended(claim.job.id)
    }
    const claims = batch.jobs.map((job) => new HeldJob(batch.name, job, onClose))
    return slots.accept(lane, batch, claims, askedAt, keeper.hold(batch.token, lane.config, claims, askedAt))
  }

  const planNextClaim = (request: ClaimRequest, answer: SettleAndClaimResult, taken: number): void => {
    next.at = Math.min(next.at, now() + Math.min(answer.dueIn ?? Infinity, pollInterval))
    const filled = ({ name, jobs }: ClaimedBatch): boolean =>
      request.names.some((asked) => asked.name === name && jobs.length >= asked.slots * asked.batchSize)
    const isFull = taken >= request.slots || answer.batches.some(filled)
    if (isFull) next.at = -Infinity
    hasBacklog = isFull && !answer.batches.some(({ limited }) => limited)
    if (answer.suspectsWaiting && !request.suspect) {
      next.at = Math.min(next.at, suspectsWaiting ? now() + permitRetry : -Infinity)
    }
    suspectsWaiting = answer.suspectsWaiting
    // A limit has room again and this pool has none, so another process may be able to use it.
    if (freedLimit && isFull && lanes.length > 1) store.signals.send({ topic: "jobs", subject: queue })
    freedLimit = false
  }

  const settleAndClaim = Effect.fnUntraced(function* (room: Omit<ClaimRequest, "suspect"> | undefined) {
    const entries = room && hasBacklog && settler.leaveSurplus() ? [] : settler.take()
    const request = room && { ...room, suspect: suspectsWaiting && suspectPermit.take(next) }
    const askedAt = now()
    if (request) next.at = Infinity
    sentAt = askedAt
    const result = yield* Effect.result(connectivity.observe(store.worker.settleAndClaim(queue, entries, request)))
    sentAt = undefined
    const batches = result._tag === "Success" ? result.success.batches : []
    if (request?.suspect && !batches.some(({ jobs }) => jobs.some((job) => job.crashes >= suspectAt)))
      suspectPermit.giveBack(next)

    if (result._tag === "Success") {
      failures = 0
      // Received first: a hold that one of the outcomes asked for is lifted here when its claim closes.
      const taken = batches.reduce((sum, batch) => sum + receive(batch, askedAt), 0)
      settler.answered(entries, result.success.mismatches)
      if (request) planNextClaim(request, result.success, taken)
      else next.at = -Infinity
      // With a backlog the next claim goes out first, so that the store works while the handlers do.
      if (taken > 0 && next.at > now()) slots.startNow()
      return
    }
    next.at = -Infinity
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
    // A job that is claimed while renewals fail would lose its lease too.
    const room = (next.at <= at || settleAt <= at) && keeper.isRenewing(wake) ? slots.request() : undefined
    if (room !== undefined || settleAt <= at) return settleAndClaim(room)
    if (settler.isEmpty()) flushed.openUnsafe()
    // With no room, a claim that is due has to wait for a free slot or a renewal. Both ring the alarm.
    return alarm.wait(Math.min(settleAt, next.at <= at ? Infinity : next.at) - at)
  })

  // At high rates one connection cannot keep up with both settling and claiming, so a second shares the work.
  const settleSurplus = Effect.gen(function* () {
    const entries = sentAt === undefined ? [] : settler.takeSurplus()
    if (entries.length === 0) return yield* settler.awaitSurplus
    yield* settler.write(entries)
    wake()
  })

  yield* Effect.addFinalizer(() => Effect.sync(() => suspectPermit.giveBack(next)))
  yield* forkReported(Effect.forever(round, { disableYield: true }))
  yield* forkReported(Effect.forever(settleSurplus))

  const service: Service = {
    flushed: Effect.suspend(() => {
      flushed.closeUnsafe()
      alarm.ring()
      return flushed.await
    }),
    stalledFor: () => (sentAt === undefined ? 0 : now() - sentAt)
  }
  return service
})

export class Dispatcher extends Context.Service<Dispatcher, Service>()("millrace/engine/Dispatcher") {
  static readonly make = make
}
