/** One slot of a continuous job: waits for its lease, then repeats the job for as long as it holds that. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import { Nack } from "../../../Errors.ts"
import { JobStore } from "../../../JobStore.ts"
import type { LoopLease } from "../../store/recurring.ts"
import { about } from "../../store/signals.ts"
import { makeAlarm } from "../../util/alarm.ts"
import { describe, forLog } from "../../util/failure.ts"
import { uniqueId } from "../../util/ids.ts"
import { doubling, stopwatch } from "../../util/time.ts"
import { attributesOf, isTracing } from "../../util/tracing.ts"
import { runUserCode } from "../attempt/execute.ts"
import { Connectivity } from "../Connectivity.ts"
import { safeFor } from "../pool/LeaseKeeper.ts"
import type { LoopEntry } from "../poolEntry.ts"
import { Supervision } from "../Supervision.ts"

const leaseTimes = { lease: 10_000, heartbeat: 2_500 }

const longestBackoff = 60_000

const iterate = Effect.fnUntraced(function* (
  loop: LoopEntry,
  queue: string,
  unpaused: Latch.Latch,
  isHeld: () => boolean,
  report: (failure: LoopLease["failure"]) => void
) {
  const { stopping } = yield* Supervision
  const now = yield* stopwatch
  const once = runUserCode(() => loop.iteration, loop.maxDuration)
  const span = { root: true, attributes: attributesOf({ queue, name: loop.name }, "process") }
  const iteration = Effect.withFiber((fiber) =>
    isTracing(fiber) ? Effect.withSpan(once, `process ${loop.name}`, span) : once
  )
  for (let failures = 0; ;) {
    if (!unpaused.isOpen()) yield* Effect.raceFirst(unpaused.await, stopping.await)
    // After a freeze, this fiber can wake before the one that watches the lease.
    if (stopping.isOpen() || !isHeld()) return
    const startedAt = now()
    const exit = yield* Effect.exit(iteration)
    let waitFor = startedAt + loop.cooldown - now()
    if (exit._tag === "Success") {
      if (failures > 0) report(undefined)
      failures = 0
    } else if (stopping.isOpen() && Cause.squash(exit.cause) instanceof Nack) {
      // The iteration stopped itself because of the shutdown, which is not a failure.
      return
    } else {
      waitFor = Math.max(waitFor, doubling(++failures, longestBackoff))
      const error = describe(Cause.squash(exit.cause))
      report({ count: failures, message: error.message })
      yield* Effect.logError(`The iteration failed; the next is in ${Math.round(waitFor) / 1000} s: ${forLog(error)}`)
    }
    // A timer can fire a moment early, so wait again until the whole cooldown has passed.
    const resumeAt = now() + waitFor
    do yield* waitFor > 0 ? Effect.timeoutOption(stopping.await, Math.ceil(waitFor)) : Effect.yieldNow
    while ((waitFor = resumeAt - now()) > 1e-3 && !stopping.isOpen())
  }
})

/** Runs one slot of a continuous job. It ends at shutdown, when the iteration under way has finished. */
export const runContinuous = Effect.fnUntraced(
  function* (loop: LoopEntry, queue: string, slot: number) {
    const store = yield* JobStore
    const connectivity = yield* Connectivity
    const { stopping } = yield* Supervision
    const now = yield* stopwatch
    // Rings when a lease may have been given up.
    const alarm = makeAlarm()
    yield* store.signals.subscribe("recurring", about(queue, alarm.ring))
    const request = { name: loop.name, queue, slot, holder: yield* uniqueId, lease: leaseTimes.lease }
    const unpaused = Latch.makeUnsafe(true)
    let deadline = 0
    let failure: LoopLease["failure"]
    // It goes to the store with the next renewal.
    const report = (latest: typeof failure): void => {
      failure = latest
      alarm.ring()
    }

    const requestLease = connectivity.persist(
      Effect.suspend(() => {
        const askedAt = now()
        return Effect.map(store.recurring.leaseLoop({ ...request, failure }), ({ held, paused }) => {
          if (held) deadline = store.capabilities.singleSession ? Infinity : askedAt + safeFor(leaseTimes)
          if (paused) unpaused.closeUnsafe()
          else unpaused.openUnsafe()
          return held
        })
      })
    )
    const acquire = Effect.gen(function* () {
      while (!(yield* requestLease)) yield* alarm.wait(leaseTimes.heartbeat)
    })
    const renew = Effect.gen(function* () {
      do yield* alarm.wait(leaseTimes.heartbeat)
      while (yield* requestLease)
    })
    const expire = Effect.gen(function* () {
      while (now() < deadline) yield* Effect.sleep(deadline - now())
    })
    const runWhileHeld = Effect.gen(function* () {
      failure = undefined
      // Forked, so that the iteration is stopped at the deadline without waiting for a renewal that is stuck.
      const renewing = yield* Effect.forkScoped(renew)
      const lost = Effect.andThen(
        Effect.raceFirst(Fiber.join(renewing), expire),
        Effect.logWarning("The continuous job has lost its lease here, and stops until it can have it again")
      )
      yield* Effect.raceFirst(
        iterate(loop, queue, unpaused, () => now() < deadline, report),
        lost
      )
    }).pipe(Effect.scoped)

    yield* Effect.addFinalizer(() =>
      Effect.ignore(Effect.timeout(Effect.interruptible(store.recurring.releaseLoop(request)), leaseTimes.heartbeat))
    )
    while (!stopping.isOpen()) {
      yield* Effect.raceFirst(acquire, stopping.await)
      if (!stopping.isOpen()) yield* runWhileHeld
    }
  },
  Effect.scoped,
  (effect, loop) => Effect.annotateLogs(effect, { job: loop.name })
)
