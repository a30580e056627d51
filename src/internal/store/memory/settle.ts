/** What happens to a job after its claim: an outcome, an ack in a transaction, a renewal, a cancel. */
import * as Effect from "effect/Effect"
import { LeaseLost } from "../../../Errors.ts"
import { logsKept } from "../constants.ts"
import type { Fence, Settlement, SettleMismatch } from "../model.ts"
import type { ProducerStore, WorkerStore } from "../Store.ts"
import { onCommit } from "../transactions.ts"
import { claimJobs } from "./claim.ts"
import { insert, stagedIn } from "./enqueue.ts"
import { isLive, jobFor, type Row, type State } from "./state.ts"
import { applyOutcome, cancelWaiting } from "./transitions.ts"

export const heldBy = (state: State, { id, token }: Fence): Row | undefined => {
  const row = state.jobs.get(id)
  return row?.state === "running" && row.token === token ? row : undefined
}

const settle = (state: State, settlement: Settlement): SettleMismatch | undefined => {
  const row = state.jobs.get(settlement.id)
  if (row === undefined) return "gone"
  if (row.token !== settlement.token) return "lost"
  if (row.state !== "running") return row.state
  const { outcome } = settlement
  applyOutcome(state, row, outcome)
  if (outcome._tag === "Dead" && !row.cancelled)
    for (const alert of outcome.alerts ?? []) insert(state, ++state.lastId, alert, [])
  return row.cancelled ? "cancelled" : undefined
}

export const cancel = (state: State, row: Row | undefined): void => {
  if (row?.state === "running") {
    row.cancelled = true
    state.signals.send({ topic: "cancel", subject: row.queue })
  } else if (row?.state === "waiting") {
    cancelWaiting(state, [[row, undefined]])
  }
}

export const makeSettling = (
  state: State
): Pick<WorkerStore, "settleAndClaim" | "ack" | "renew" | "report" | "protect"> => ({
  // It yields first, or a long backlog would never let the event loop turn.
  settleAndClaim: (queue, settlements, request) =>
    Effect.map(Effect.yieldNow, () => {
      const mismatches = new Map<number, SettleMismatch>()
      settlements.forEach((settlement, position) => {
        const mismatch = settle(state, settlement)
        if (mismatch !== undefined) mismatches.set(position, mismatch)
      })
      return { mismatches, ...claimJobs(state, queue, request) }
    }),

  ack: Effect.fnUntraced(function* (fence, outcome) {
    const transaction = yield* state.transactions.current
    if (transaction === undefined) return yield* Effect.die("An ack needs an open transaction")
    if (heldBy(state, fence)?.cancelled !== false) {
      yield* transaction.doom
      return yield* new LeaseLost({ id: fence.id })
    }
    yield* transaction.afterCommit(
      Effect.sync(() => {
        const row = heldBy(state, fence)
        // The transaction's other changes have been made, so a cancel that came after the ack is too late.
        if (row !== undefined) applyOutcome(state, Object.assign(row, { cancelled: false }), outcome)
      })
    )
  }),

  report: ({ id, token }, { progress, logs }) =>
    Effect.sync(() => {
      const row = state.jobs.get(id)
      if (row?.token !== token) return false
      Object.assign(row, { progress: progress ?? row.progress, logs: [...row.logs, ...logs].slice(-logsKept) })
      return true
    }),

  protect: (job) => Effect.sync(() => void Object.assign(heldBy(state, job) ?? {}, { payload: job.payload })),

  renew: (renewals) =>
    Effect.sync(() =>
      renewals.flatMap(({ token, lease, ids }) =>
        ids.flatMap((id) => {
          const row = heldBy(state, { id, token })
          if (row !== undefined) row.leaseUntil = state.now() + lease
          return row?.cancelled === false
            ? []
            : [{ id, token, reason: row === undefined ? "lost" : "cancelled" } as const]
        })
      )
    )
})

export const makeCancel = (state: State): ProducerStore["cancel"] =>
  Effect.fnUntraced(function* (id, name) {
    const transaction = yield* state.transactions.current
    const staged = transaction && stagedIn(state, transaction)
    const row = jobFor(state, id)
    const found = row === undefined ? staged?.names.get(id) : isLive(row) && !row.cancelled ? row.name : undefined
    if (found === undefined || found !== (name ?? found)) return false
    const isFirst = !staged?.cancelled.has(id)
    staged?.cancelled.add(id)
    // Even if it is not the first: the earlier one's savepoint may have rolled back.
    yield* onCommit(state.transactions, () => cancel(state, jobFor(state, id)))
    return isFirst
  })
