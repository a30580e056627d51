/** Renews a pool's leases in one statement, and stops a handler before a lease that could not be renewed runs out. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import type { StoreError } from "../../../Errors.ts"
import { JobStore } from "../../../JobStore.ts"
import { makeAlarm } from "../../util/alarm.ts"
import { stopwatch } from "../../util/time.ts"
import { released } from "../attempt/outcome.ts"
import { Connectivity } from "../Connectivity.ts"
import { forkReported } from "../Supervision.ts"
import { outcomeWhenStopped } from "./attemptFiber.ts"
import type { HeldJob, StopReason } from "./heldJob.ts"
import { Settler } from "./Settler.ts"

interface Terms {
  readonly lease: number
  readonly heartbeat: number
}

/** The claims that share one token. */
interface Lease {
  readonly token: string
  readonly terms: Terms
  claims: ReadonlyArray<HeldJob>
  open: number
  renewAt: number
  deadline: number
}

interface Service {
  /**
   * `askedAt` is when the claim was sent, which is before the store's clock started on the lease. Returns the time
   * until which the lease is safe without a renewal.
   */
  readonly hold: (token: string, terms: Terms, claims: ReadonlyArray<HeldJob>, askedAt: number) => number
  readonly drop: (claim: HeldJob) => void
  readonly tokens: () => ReadonlyArray<string>
  /** Asks the store about every claim now, as after a cancel. */
  readonly check: () => void
  /** False while a lease's last renewal has failed. `onRecovered` is then called when that is no longer so. */
  readonly isRenewing: (onRecovered: () => void) => boolean
}

/** Two, so that one renewal stuck on a dead connection does not cost the leases. */
const maxInFlight = 2

/** How long after asking for a lease its handler may run: all of it, less the time that stopping may take. */
export const safeFor = ({ lease, heartbeat }: Terms): number =>
  lease - Math.min(lease / 10, (lease - heartbeat) / 2, 5_000)

const make = Effect.fnUntraced(function* () {
  const store = yield* JobStore
  const connectivity = yield* Connectivity
  const now = yield* stopwatch
  const settler = yield* Settler
  const leases = new Map<string, Lease>()
  const alarm = makeAlarm()
  // With a single session a renewal can rightly wait out a long transaction, and its reaper allows for that.
  const deadlineFrom = (askedAt: number, terms: Terms): number =>
    store.capabilities.singleSession ? Infinity : askedAt + safeFor(terms)
  let wakeAt = Infinity
  let wakeTerms: Terms | undefined
  let checkedAt = -Infinity
  let inFlight = 0
  const failing = new Set<string>()
  let onRecovered: (() => void) | undefined

  const clearFailure = (token: string): void => {
    if (failing.delete(token) && failing.size === 0) onRecovered?.()
  }

  const forget = (token: string): void => {
    leases.delete(token)
    clearFailure(token)
  }

  const openClaims = (lease: Lease): Array<HeldJob> => lease.claims.filter((claim) => !claim.isClosed)

  const stop = (claim: HeldJob, reason: StopReason): void => {
    if (reason === "lost") claim.close("lost")
    if (!claim.stopHandler(reason)) settler.submit(claim, claim.isAcking ? outcomeWhenStopped(reason) : released)
  }

  const renew = (due: ReadonlyArray<Lease>): Effect.Effect<void, StoreError> => {
    const askedAt = now()
    const renewals = due.map((lease) => {
      lease.renewAt = askedAt + lease.terms.heartbeat
      return { token: lease.token, lease: lease.terms.lease, ids: openClaims(lease).map(({ job }) => job.id) }
    })
    inFlight++
    return Effect.matchEffect(connectivity.observe(store.worker.renew(renewals)), {
      onSuccess: (ended) =>
        Effect.sync(() => {
          for (const lease of due) {
            lease.deadline = Math.max(lease.deadline, deadlineFrom(askedAt, lease.terms))
            clearFailure(lease.token)
          }
          const reasons = new Map(ended.map(({ id, token, reason }) => [`${id} ${token}`, reason]))
          for (const claim of ended.length === 0 ? [] : due.flatMap(openClaims)) {
            const reason = reasons.get(`${claim.job.id} ${claim.job.token}`)
            // A job is also gone once its own outcome is written, and the answer to that may still be on its way.
            if (reason === "cancelled" || (reason === "lost" && claim.isOpen && !claim.isAcking)) stop(claim, reason)
          }
        }),
      onFailure: (error) => {
        for (const lease of due) {
          lease.renewAt = Math.min(lease.renewAt, now() + Math.min(lease.terms.heartbeat / 2, 1_000))
          if (leases.has(lease.token)) failing.add(lease.token)
        }
        return error.retryable ? Effect.void : Effect.fail(error)
      }
    }).pipe(
      Effect.ensuring(
        Effect.sync(() => {
          inFlight--
          alarm.ring()
        })
      )
    )
  }

  const expire = Effect.suspend(() => {
    const expiring = [...leases.values()].filter(({ deadline }) => deadline <= now())
    const claims = expiring.flatMap(openClaims)
    const running = claims.filter((claim) => claim.isOpen).length
    // Outcomes are still written, and the token decides whether they count. Renewing has no more use.
    for (const { token } of expiring) forget(token)
    for (const claim of claims) stop(claim, "expiring")
    return running === 0
      ? Effect.void
      : Effect.logWarning(`Stopping ${running} job(s) whose lease could not be renewed in time`)
  })

  const sleep = Effect.gen(function* () {
    wakeAt = Infinity
    for (const { renewAt, deadline, terms } of leases.values()) {
      const at = inFlight < maxInFlight ? Math.min(renewAt, deadline) : deadline
      if (at < wakeAt) [wakeAt, wakeTerms] = [at, terms]
    }
    const sleptAt = now()
    yield* alarm.wait(wakeAt - sleptAt)
    const late = now() - Math.max(wakeAt, sleptAt)
    if (wakeTerms !== undefined && late > wakeTerms.lease / 2) {
      yield* Effect.logWarning(
        `The event loop was blocked, or the process was frozen, for at least ${Math.round(late)} ms, and no lease could be renewed meanwhile. Run CPU-bound handlers in threads, or raise visibilityTimeout.`
      )
    }
  })

  const run = Effect.gen(function* () {
    const renewals = yield* FiberSet.make<void, StoreError>()
    const round = Effect.gen(function* () {
      yield* expire
      const all = [...leases.values()]
      if (inFlight < maxInFlight && all.some(({ renewAt }) => renewAt <= now())) {
        // Those that are nearly due come along, so that leases fall into step and share statements.
        yield* FiberSet.run(renewals, renew(all.filter(({ renewAt, terms }) => renewAt - terms.heartbeat / 2 <= now())))
      }
      yield* sleep
    })
    // A yield between rounds would be a moment at which a blocked event loop goes unnoticed.
    const rounds = Effect.forever(round, { disableYield: true })
    return yield* Effect.raceFirst(rounds, Effect.andThen(FiberSet.join(renewals), Effect.never))
  }).pipe(Effect.scoped)

  // Nothing renews these leases once the scope has closed, so no handler may go on under them.
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => [...leases.values()].flatMap(openClaims).forEach((claim) => stop(claim, "lost")))
  )
  yield* forkReported(run)

  const service: Service = {
    hold: (token, terms, claims, askedAt) => {
      // A cancel that was signalled while this claim was on its way may have been for one of its jobs.
      const renewAt = checkedAt > askedAt ? askedAt : askedAt + terms.heartbeat
      const deadline = deadlineFrom(askedAt, terms)
      leases.set(token, { token, terms, claims, open: claims.length, renewAt, deadline })
      if (renewAt < wakeAt) {
        // Not in the past, or a slow answer to the claim would be blamed on the event loop.
        ;[wakeAt, wakeTerms] = [Math.max(renewAt, now()), terms]
        alarm.ring()
      }
      return deadline
    },
    drop: ({ job }) => {
      const lease = leases.get(job.token)
      if (lease === undefined || --lease.open > 0) return
      forget(job.token)
      // The map's outgrown tables still point at the lease, and would carry its jobs into the old heap.
      lease.claims = []
    },
    isRenewing: (wake) => {
      onRecovered = wake
      return failing.size === 0
    },
    tokens: () => [...leases.keys()],
    check: () => {
      checkedAt = now()
      for (const lease of leases.values()) lease.renewAt = checkedAt
      alarm.ring()
    }
  }
  return service
})

export class LeaseKeeper extends Context.Service<LeaseKeeper, Service>()("millrace/engine/LeaseKeeper") {
  static readonly make = make
}
