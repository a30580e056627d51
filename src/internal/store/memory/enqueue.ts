/** Inserts jobs. In a transaction it returns a predicted result at once, and inserts at the commit. */
import * as Effect from "effect/Effect"
import { format } from "node:util"
import { InvalidPayload } from "../../../Errors.ts"
import { cancelledAfter, endingWords } from "../constants.ts"
import { type Enqueued, type NewJob, unknownDependency } from "../model.ts"
import type { ProducerStore } from "../Store.ts"
import { onCommit, type Transaction } from "../transactions.ts"
import { type Dependency, getOrAdd, jobFor, keyOf, type Row, type State } from "./state.ts"
import { cancelWaiting, detach, end, endingOf, newRow, recordFailure, wait } from "./transitions.ts"

const dedupeKeyOf = (job: NewJob): string | undefined => job.dedupe && keyOf(job.name, job.dedupe.key)

const holderOf = (state: State, job: NewJob): Row | undefined => state.dedupe.get(dedupeKeyOf(job) ?? "")?.at(-1)

/** Only a waiting job can be replaced, and not a run that has begun. */
const isReplaceable = (row: Row): boolean => row.state === "waiting" && !row.journal?.size && !row.waits

const endedBadly = <Job extends { readonly state: string }>(
  job: Job | undefined
): job is Job & { readonly state: "cancelled" | "failed" } => job?.state === "cancelled" || job?.state === "failed"

/** Returns what enqueueing the job now would return, and changes nothing. */
const predictEnqueue = (state: State, id: number, job: NewJob): Enqueued => {
  const holder = holderOf(state, job)
  const kept = holder || job.dedupe?.onConflict !== "ignore" ? undefined : state.keptKeys.get(dedupeKeyOf(job) ?? "")
  if (kept && kept.until > state.now()) return { id: String(kept.id), status: "duplicate" }
  if (holder === undefined || holder.cancelled) return { id: String(id), status: "inserted" }
  if (job.dedupe?.onConflict === "ignore") return { id: String(holder.id), status: "duplicate" }
  return { id: String(isReplaceable(holder) ? holder.id : id), status: "replaced" }
}

const replace = (state: State, row: Row, newer: Row, maxWait = Infinity): void => {
  detach(state, row)
  // It joins the tail of its new key, unless a job waits for it: that one could then be ahead of it for ever.
  if (row.key !== newer.key) row.place = row.dependants.length > 0 ? Math.max(row.place, row.id) : newer.place
  // After an attempt this is new work, which must not have the old work's idempotency key.
  if (row.token !== undefined) row.enqueuedAt = newer.enqueuedAt
  const runAt = Math.min(newer.runAt, row.enqueuedAt + maxWait)
  // A ready job keeps its place, or replacing it often enough would keep it at the back for ever.
  if (row.stage !== "ready" || runAt > state.now()) row.runAt = runAt
  const { payload, trace, priority, key, version, buckets, tags, retention, keepFor } = newer
  wait(
    state,
    Object.assign(row, {
      payload,
      trace,
      priority,
      key,
      version,
      buckets,
      tags,
      retention,
      keepFor,
      attempts: 0,
      crashes: 0
    })
  )
}

const link = (row: Row, after: ReadonlyArray<Row>, behind: Row | undefined, must: boolean): void => {
  const listed = new Set(after)
  row.needs = [...new Set(behind ? [...listed, behind] : listed)]
    .toSorted((a, b) => a.id - b.id)
    .map((other) => {
      const mustComplete = must && listed.has(other)
      const outcome = mustComplete && other.state === "dead" ? undefined : endingOf(other)
      const dependency: Dependency = { id: other.id, listed: listed.has(other), mustComplete, outcome }
      if (dependency.outcome === undefined) {
        row.pending++
        other.dependants.push({ job: row, dependency })
      }
      return dependency
    })
}

/** `behind` is a live job that it has to wait for, though the caller did not ask. */
export const insert = (
  state: State,
  id: number,
  job: NewJob,
  after: ReadonlyArray<Row>,
  behind?: Row,
  place = id
): Enqueued => {
  const enqueued = predictEnqueue(state, id, job)
  const holder = holderOf(state, job)
  const row = Object.assign(newRow(state, id, job), { place })
  if (enqueued.status === "duplicate") return enqueued
  if (holder && isReplaceable(holder)) {
    replace(state, holder, row, job.dedupe?.maxWait)
  } else {
    link(row, after, holder ?? behind, job.mustComplete === true)
    const dedupeKey = dedupeKeyOf(job)
    if (dedupeKey !== undefined) getOrAdd(state.dedupe, dedupeKey, () => []).push(row)
    state.jobs.set(String(id), row)
    wait(state, row)
    for (const { id, mustComplete, outcome } of row.needs) {
      if (mustComplete && endedBadly(outcome)) {
        cancelWaiting(state, [[row, format(cancelledAfter, id, endingWords[outcome.state])]])
      }
    }
  }
  state.signals.send({ topic: "jobs", subject: job.queue })
  return enqueued
}

/** What an open transaction has done, so that its later calls can act as if that had been committed. */
interface Staged {
  /** The name of each job that it has enqueued, by id. */
  readonly names: Map<string, string>
  readonly dedupe: Map<string, string>
  readonly cancelled: Set<string>
}

const stagedBy = new WeakMap<State, WeakMap<object, Staged>>()

export const stagedIn = (state: State, { root }: Transaction): Staged => {
  const byRoot = stagedBy.get(state) ?? new WeakMap<object, Staged>()
  const staged = byRoot.get(root) ?? { names: new Map(), dedupe: new Map(), cancelled: new Set() }
  stagedBy.set(state, byRoot.set(root, staged))
  return staged
}

const stage = (state: State, staged: Staged, id: number, job: NewJob): Enqueued => {
  const dedupeKey = dedupeKeyOf(job)
  const earlier = staged.dedupe.get(dedupeKey ?? "")
  if (earlier !== undefined && !staged.cancelled.has(earlier))
    return { id: earlier, status: job.dedupe?.onConflict === "ignore" ? "duplicate" : "replaced" }
  const isFreed = staged.cancelled.has(String(holderOf(state, job)?.id))
  const enqueued: Enqueued = isFreed ? { id: String(id), status: "inserted" } : predictEnqueue(state, id, job)
  staged.names.set(enqueued.id, job.name)
  // A job that is cancelled as it is inserted does not keep its dedupe key.
  const isDoomed = job.mustComplete && job.after?.some((other) => endedBadly(state.jobs.get(other)))
  if (dedupeKey !== undefined && enqueued.status !== "duplicate" && !isDoomed) staged.dedupe.set(dedupeKey, enqueued.id)
  return enqueued
}

export const makeEnqueue = (state: State): ProducerStore["enqueue"] =>
  Effect.fnUntraced(function* (jobs) {
    const transaction = yield* state.transactions.current
    const staged = transaction && stagedIn(state, transaction)
    // Found now, since one of them may end and be pruned before the commit.
    const needed = new Map(jobs.flatMap((job) => job.after ?? []).map((id) => [id, jobFor(state, id)]))
    for (const [id, row] of needed) {
      if (row === undefined && !staged?.names.has(id))
        return yield* new InvalidPayload({ message: unknownDependency(id) })
    }
    const rowsOf = (job: NewJob): Array<Row> =>
      (job.after ?? []).flatMap((id) => needed.get(id) ?? jobFor(state, id) ?? [])

    const ids = jobs.map(() => ++state.lastId)
    if (!transaction || !staged) return jobs.map((job, index) => insert(state, ids[index], job, rowsOf(job)))
    const results = jobs.map((job, index) => stage(state, staged, ids[index], job))
    const insertAsPredicted = (job: NewJob, index: number): void => {
      // The job that a result names is missing if its savepoint rolled back. This one then takes its id.
      const { id } = results[index]
      const enqueued = insert(state, state.jobs.has(id) ? ids[index] : Number(id), job, rowsOf(job))
      if (!state.jobs.has(id)) state.merged.set(id, enqueued.id)
    }
    yield* transaction.afterCommit(
      Effect.sync(() => {
        // A client with one connection has the same root for every transaction.
        stagedBy.get(state)?.delete(transaction.root)
        jobs.forEach(insertAsPredicted)
      })
    )
    return results
  })

export const makeInsertDead =
  (state: State): ProducerStore["insertDead"] =>
  (job, failure) =>
    Effect.suspend(() => {
      const row = newRow(state, ++state.lastId, job)
      const insertDead = (): void => {
        recordFailure(state, row, failure)
        state.jobs.set(String(row.id), Object.assign(row, { attempts: 1, reason: failure.message }))
        end(state, row, "dead")
      }
      return Effect.as(onCommit(state.transactions, insertDead), String(row.id))
    })

export const makeSetBucket =
  (state: State): ProducerStore["setBucket"] =>
  (bucket, limits) =>
    onCommit(state.transactions, () => {
      if (limits) state.buckets.set(bucket, limits)
      else state.buckets.delete(bucket)
      state.signals.send({ topic: "jobs" })
    })
