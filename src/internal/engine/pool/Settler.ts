/** Buffers a pool's outcomes until they are sent to the store, then closes each held job with the store's result. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { StoreError } from "../../../Errors.ts"
import { JobStore } from "../../../JobStore.ts"
import type { Outcome, SettleAndClaimResult, Settlement, SettleMismatch } from "../../store/model.ts"
import { makeAlarm } from "../../util/alarm.ts"
import { stopwatch } from "../../util/time.ts"
import type { SettledAs } from "../attempt/execute.ts"
import { unstored, withAlerts } from "../attempt/outcome.ts"
import type { ResolvedPool } from "../config.ts"
import { Connectivity } from "../Connectivity.ts"
import type { HeldJob } from "./heldJob.ts"

export class Entry implements Settlement {
  readonly id: string
  readonly token: string
  readonly name: string
  readonly outcome: Outcome
  readonly held: HeldJob
  /** An earlier try may have committed although its reply was lost. */
  resent: boolean

  constructor(held: HeldJob, outcome: Outcome) {
    this.id = held.job.id
    this.token = held.job.token
    this.name = held.name
    this.outcome = outcome
    this.held = held
    this.resent = false
  }
}

interface Service {
  readonly submit: (held: HeldJob, outcome: Outcome) => void
  /** Makes the buffered outcomes due now, because a handler or a hook is waiting for one to be written. */
  readonly hurry: () => void
  /** When to send the outcomes if no claim carries them first. With `linger`, it leaves time for more to arrive. */
  readonly dueAt: (linger: boolean) => number
  readonly isEmpty: () => boolean
  readonly take: () => Array<Entry>
  /** Takes nothing unless there are enough outcomes to be worth a statement of their own, and all are completions. */
  readonly takeSurplus: () => Array<Entry>
  /** Whether the outcomes can be left for `takeSurplus`, whose caller is then woken. Not once that has fallen behind. */
  readonly leaveSurplus: () => boolean
  /** Waits until `takeSurplus` may find something. */
  readonly awaitSurplus: Effect.Effect<void>
  /** Closes the held jobs of entries that were written. An entry whose row was locked is sent again later. */
  readonly answered: (entries: ReadonlyArray<Entry>, mismatches: SettleAndClaimResult["mismatches"]) => void
  /** Returns entries to the buffer after an outage, to be sent again. */
  readonly putBack: (entries: ReadonlyArray<Entry>) => void
  /** Writes entries without claiming. If the store refuses, it tries smaller groups, so that a bad one fails alone. */
  readonly write: (entries: ReadonlyArray<Entry>) => Effect.Effect<void, StoreError>
}

/** The most that one statement carries. */
const maxEntries = 2_000
const maxCharacters = 8_000_000

/** This many completions are written beside a claim that is under way, instead of waiting for the next. */
const surplusAt = 200

const lingerFor = 10
const retryBusyAfter = 25

const expectedState: Record<Exclude<Outcome["_tag"], "Ended">, SettledAs> = {
  Completed: "completed",
  Dead: "dead",
  Retry: "waiting",
  Nack: "waiting",
  Crashed: "waiting",
  Suspended: "waiting",
  Released: "waiting"
}

const sizeOf = (outcome: Outcome): number => {
  if ("result" in outcome) return outcome.result?.length ?? 0
  return "waits" in outcome ? outcome.waits.join().length : "failure" in outcome ? 10_000 : 0
}

const settledAsOf = (
  { outcome, resent, held }: Entry,
  mismatch: Exclude<SettleMismatch, "busy"> | undefined
): SettledAs => {
  if (mismatch !== "gone") return mismatch ?? (outcome._tag === "Ended" ? outcome.state : expectedState[outcome._tag])
  // With no history kept, a completion whose reply was lost leaves no trace.
  return (resent && outcome._tag === "Completed") || held.mayFollowCommit(outcome) ? "completed" : "lost"
}

const make = Effect.fnUntraced(function* ({ queue, alerts }: ResolvedPool, onDue: () => void) {
  const store = yield* JobStore
  const connectivity = yield* Connectivity
  const now = yield* stopwatch
  const surplus = makeAlarm()
  let pending: Array<Entry> = []
  let pendingSince = 0
  let hurried = false
  let busy: Array<Entry> = []
  let retryBusyAt = Infinity
  let inFlight = 0

  const answered: Service["answered"] = (entries, mismatches) => {
    const woken = new Set<string>()
    inFlight -= entries.length
    entries.forEach((entry, position) => {
      const mismatch = mismatches.get(position)
      if (mismatch === "busy") {
        busy.push(entry)
        retryBusyAt = Math.min(retryBusyAt, now() + retryBusyAfter)
        return
      }
      const settledAs = settledAsOf(entry, mismatch)
      // This pool may be full or gone when such a job is due, so the others must learn of it.
      if (settledAs === "waiting") woken.add(queue)
      if (entry.outcome._tag === "Dead") for (const alert of entry.outcome.alerts ?? []) woken.add(alert.queue)
      entry.held.close(settledAs)
    })
    for (const subject of woken) store.signals.send({ topic: "jobs", subject })
  }

  const write = Effect.fnUntraced(function* (entries: ReadonlyArray<Entry>): Effect.fn.Return<void, StoreError> {
    const send = Effect.tapError(store.worker.settleAndClaim(queue, entries, undefined), (error) =>
      Effect.sync(() => entries.forEach((entry) => (entry.resent ||= error.retryable)))
    )
    const written = yield* Effect.result(connectivity.persist(send))
    if (written._tag === "Success") return answered(entries, written.success.mismatches)
    const [first] = entries
    if (entries.length > 1) {
      yield* write(entries.slice(0, entries.length >> 1))
      yield* write(entries.slice(entries.length >> 1))
    } else if (first.outcome._tag === "Completed" && first.outcome.result !== undefined) {
      const outcome = unstored(written.failure.message)
      yield* Effect.annotateLogs(Effect.logError(outcome.unstored), { id: first.id })
      yield* write([{ ...first, outcome }])
    } else {
      // If the store refuses everything, the pool cannot go on. Otherwise this job runs again when its lease ends.
      yield* connectivity.persist(store.worker.settleAndClaim(queue, [], undefined))
      yield* Effect.annotateLogs(Effect.logError(`An outcome could not be recorded: ${written.failure.message}`), {
        id: first.id
      })
      answered(entries, new Map([[0, "lost"]]))
    }
  })

  const take = (): Array<Entry> => {
    if (retryBusyAt <= now()) [pending, busy, retryBusyAt] = [[...busy, ...pending], [], Infinity]
    let count = 0
    for (let characters = 0; count < Math.min(pending.length, maxEntries) && characters < maxCharacters; count++) {
      const { outcome, held } = pending[count]
      // The payload is not sent, but the store copies it as the job moves.
      characters += held.job.payload?.length ?? 0
      characters += sizeOf(outcome)
    }
    inFlight += count
    hurried &&= count < pending.length
    return pending.splice(0, count)
  }

  // Only completions: a nack may ask for a hold, which a claim that is already under way would not see.
  const hasSurplus = (): boolean =>
    pending.length >= surplusAt && pending.every(({ outcome }) => outcome._tag === "Completed")

  const service: Service = {
    answered,
    write,
    submit: (held, given) => {
      const outcome =
        given._tag === "Dead" ? withAlerts(given, alerts, { id: held.job.id, name: held.name, queue }) : given
      if (!held.decide(outcome)) return
      const count = pending.push(new Entry(held, outcome))
      if (count === surplusAt) surplus.ring()
      if (count > 1) return
      pendingSince = now()
      onDue()
    },
    take,
    awaitSurplus: surplus.wait(),
    takeSurplus: () => (hasSurplus() ? take() : []),
    leaveSurplus: () => {
      if (pending.length >= 2 * maxEntries || !hasSurplus()) return false
      surplus.ring()
      return true
    },
    hurry: () => {
      hurried = pending.length > 0
      onDue()
    },
    dueAt: (linger) =>
      Math.min(retryBusyAt, pending.length === 0 ? Infinity : pendingSince + (linger && !hurried ? lingerFor : 0)),
    isEmpty: () => pending.length + busy.length + inFlight === 0,
    putBack: (entries) => {
      inFlight -= entries.length
      for (const entry of entries) entry.resent = true
      pending = [...entries, ...pending]
    }
  }
  return service
})

export class Settler extends Context.Service<Settler, Service>()("millrace/engine/Settler") {
  static readonly make = make
}
