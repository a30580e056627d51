/** Gathers a pool's outcomes until the dispatcher takes them to the store, and closes their claims by its answer. */
import * as Effect from "effect/Effect"
import type { StoreError } from "../../Errors.ts"
import type { Discrepancy, Exchanged, Outcome, Settlement } from "../store/worker.ts"
import type { Claim } from "./claim.ts"
import type { Verdict } from "./ledger.ts"
import { unstored } from "./outcome.ts"
import type { Runtime } from "./runtime.ts"

export interface Entry extends Settlement {
  readonly claim: Claim
  /** An earlier try may have gone through without its answer arriving. */
  resent: boolean
}

export interface Settler {
  readonly submit: (claim: Claim, outcome: Outcome) => void
  /** Someone is waiting for a verdict, so nothing should linger. */
  readonly hurry: () => void
  /** When the outcomes should be sent if no claim takes them along first. With `linger`, more are about to come. */
  readonly dueAt: (linger: boolean) => number
  readonly isEmpty: () => boolean
  readonly take: () => Array<Entry>
  readonly answered: (entries: ReadonlyArray<Entry>, discrepancies: Exchanged["discrepancies"]) => void
  /** After an outage: they are to be sent again. */
  readonly putBack: (entries: ReadonlyArray<Entry>) => void
  /** After a refusal: writes them in ever smaller groups, so that a bad one fails alone. */
  readonly writeApart: (entries: ReadonlyArray<Entry>) => Effect.Effect<void, StoreError>
}

/** The most that one statement carries. */
const maxEntries = 2_000
const maxCharacters = 8_000_000

const lingerFor = 10
const retryBusyAfter = 25

const asAsked: Record<Outcome["_tag"], Verdict> = {
  Completed: "completed",
  Dead: "dead",
  Retry: "waiting",
  Nack: "waiting",
  Crashed: "waiting",
  Released: "waiting"
}

const verdictOf = (
  { outcome, resent, claim }: Entry,
  discrepancy: Exclude<Discrepancy, "busy"> | undefined
): Verdict => {
  if (discrepancy !== "gone") return discrepancy ?? asAsked[outcome._tag]
  // With no history kept, a completion whose answer was lost leaves no trace.
  return (resent && outcome._tag === "Completed") || (claim.acking && outcome._tag === "Crashed") ? "completed" : "lost"
}

export const makeSettler = ({ store, now, connectivity }: Runtime, queue: string, onDue: () => void): Settler => {
  let pending: Array<Entry> = []
  let pendingSince = 0
  let hurried = false
  let busy: Array<Entry> = []
  let retryBusyAt = Infinity
  let inFlight = 0

  const answered: Settler["answered"] = (entries, discrepancies) => {
    let requeued = false
    inFlight -= entries.length
    entries.forEach((entry, position) => {
      const discrepancy = discrepancies.get(position)
      if (discrepancy === "busy") {
        busy.push(entry)
        retryBusyAt = Math.min(retryBusyAt, now() + retryBusyAfter)
        return
      }
      const verdict = verdictOf(entry, discrepancy)
      requeued ||= verdict === "waiting"
      entry.claim.close(verdict)
    })
    // This pool may be full or gone when such a job is due, so the others must learn of it.
    if (requeued) store.signals.send({ kind: "jobs", queue })
  }

  const writeApart = Effect.fnUntraced(function* (entries: ReadonlyArray<Entry>): Effect.fn.Return<void, StoreError> {
    const written = yield* Effect.result(connectivity.persist(store.worker.exchange(queue, entries, undefined)))
    if (written._tag === "Success") return answered(entries, written.success.discrepancies)
    const [first] = entries
    if (entries.length > 1) {
      yield* writeApart(entries.slice(0, entries.length >> 1))
      yield* writeApart(entries.slice(entries.length >> 1))
    } else if (first.outcome._tag === "Completed" && first.outcome.result !== undefined) {
      const outcome = unstored(written.failure.message)
      yield* Effect.annotateLogs(Effect.logError(outcome.unstored), { id: first.id })
      yield* writeApart([{ ...first, outcome }])
    } else {
      // If the store refuses everything, the pool cannot go on. Otherwise this job is left to its lease.
      yield* connectivity.persist(store.worker.exchange(queue, [], undefined))
      yield* Effect.annotateLogs(Effect.logError(`An outcome could not be recorded: ${written.failure.message}`), {
        id: first.id
      })
      answered(entries, new Map([[0, "lost"]]))
    }
  })

  return {
    answered,
    writeApart,
    submit: (claim, outcome) => {
      if (!claim.isOpen) return
      claim.outcome = outcome
      if (pending.push({ id: claim.job.id, token: claim.job.token, outcome, claim, resent: false }) > 1) return
      pendingSince = now()
      onDue()
    },
    hurry: () => {
      hurried = pending.length > 0
      onDue()
    },
    dueAt: (linger) =>
      Math.min(retryBusyAt, pending.length === 0 ? Infinity : pendingSince + (linger && !hurried ? lingerFor : 0)),
    isEmpty: () => pending.length + busy.length + inFlight === 0,
    take: () => {
      if (retryBusyAt <= now()) [pending, busy, retryBusyAt] = [[...busy, ...pending], [], Infinity]
      let count = 0
      for (let characters = 0; count < Math.min(pending.length, maxEntries) && characters < maxCharacters; count++) {
        const { outcome } = pending[count]
        characters += outcome._tag === "Completed" ? (outcome.result?.length ?? 0) : "failure" in outcome ? 10_000 : 0
      }
      inFlight += count
      hurried &&= count < pending.length
      return pending.splice(0, count)
    },
    putBack: (entries) => {
      inFlight -= entries.length
      for (const entry of entries) entry.resent = true
      pending = [...entries, ...pending]
    }
  }
}
