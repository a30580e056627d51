import * as Effect from "effect/Effect"
import { InvalidPayload } from "../../../Errors.ts"
import { type Enqueued, type NewJob, type ProducerStore, unknownDependency } from "../producer.ts"
import { type Dependency, getOrAdd, keyOf, type Row, type State } from "./state.ts"
import { transactions } from "./transactions.ts"
import { detach, endingOf, newRow, wait } from "./transitions.ts"

const dedupeKeyOf = (job: NewJob): string | undefined => job.dedupe && keyOf(job.name, job.dedupe.key)

const holderOf = (state: State, job: NewJob): Row | undefined => state.dedupe.get(dedupeKeyOf(job) ?? "")?.at(-1)

/** What enqueueing would answer as things stand. */
const foresee = (state: State, id: number, job: NewJob): Enqueued => {
  const holder = holderOf(state, job)
  if (holder === undefined || holder.cancelled) return { id: String(id), status: "inserted" }
  if (job.dedupe?.onConflict === "ignore") return { id: String(holder.id), status: "duplicate" }
  return { id: String(holder.state === "waiting" ? holder.id : id), status: "replaced" }
}

const replace = (state: State, row: Row, newer: Row): void => {
  detach(state, row)
  if (row.key !== newer.key) row.place = newer.place
  // A ready job keeps its place, or replacing it often enough would keep it at the back for ever.
  if (row.stage !== "ready" || newer.runAt > state.now()) row.runAt = newer.runAt
  const { payload, trace, priority, key } = newer
  wait(state, Object.assign(row, { payload, trace, priority, key, attempts: 0, crashes: 0 }))
}

const link = (state: State, row: Row, after: ReadonlyArray<string>, behind: Row | undefined): void => {
  const listed = new Set(after)
  const needed = [...new Set(behind ? [...listed, String(behind.id)] : listed)].flatMap(
    (id) => state.jobs.get(id) ?? []
  )
  row.needs = needed
    .toSorted((a, b) => a.id - b.id)
    .map((other) => {
      const dependency: Dependency = { id: other.id, listed: listed.has(String(other.id)), outcome: endingOf(other) }
      if (dependency.outcome === undefined) {
        row.pending++
        other.dependants.push({ job: row, dependency })
      }
      return dependency
    })
}

/** `behind` is a live job that it has to wait for, though the caller did not ask. */
export const insert = (state: State, id: number, job: NewJob, behind?: Row): Enqueued => {
  const enqueued = foresee(state, id, job)
  const holder = holderOf(state, job)
  const row = newRow(state, id, job)
  if (enqueued.status === "duplicate") return enqueued
  if (holder?.state === "waiting") {
    replace(state, holder, row)
  } else {
    link(state, row, job.after ?? [], holder ?? behind)
    const dedupeKey = dedupeKeyOf(job)
    if (dedupeKey !== undefined) getOrAdd(state.dedupe, dedupeKey, () => []).push(row)
    state.jobs.set(String(id), row)
    wait(state, row)
  }
  state.signals.send({ kind: "jobs", queue: job.queue })
  return enqueued
}

/** What an open transaction has enqueued, so that its later calls can answer as if that had been done. */
interface Staged {
  readonly ids: Set<string>
  readonly dedupe: Map<string, string>
}

const stage = (state: State, staged: Staged, id: number, job: NewJob): Enqueued => {
  const dedupeKey = dedupeKeyOf(job)
  const earlier = staged.dedupe.get(dedupeKey ?? "")
  if (earlier !== undefined)
    return { id: earlier, status: job.dedupe?.onConflict === "ignore" ? "duplicate" : "replaced" }
  const enqueued = foresee(state, id, job)
  staged.ids.add(enqueued.id)
  if (dedupeKey !== undefined && enqueued.status !== "duplicate") staged.dedupe.set(dedupeKey, enqueued.id)
  return enqueued
}

export const makeEnqueue = (state: State): ProducerStore["enqueue"] => {
  const stagedBy = new WeakMap<object, Staged>()
  return Effect.fnUntraced(function* (jobs) {
    const transaction = yield* transactions.current
    const staged = (transaction && stagedBy.get(transaction.root)) ?? { ids: new Set(), dedupe: new Map() }
    const unknown = jobs.flatMap((job) => job.after ?? []).find((id) => !state.jobs.has(id) && !staged.ids.has(id))
    if (unknown !== undefined) return yield* new InvalidPayload({ message: unknownDependency(unknown) })

    const numbered = jobs.map((job) => ({ id: ++state.lastId, job }))
    const insertAll = (): Array<Enqueued> => numbered.map(({ id, job }) => insert(state, id, job))
    if (transaction === undefined) return insertAll()
    stagedBy.set(transaction.root, staged)
    yield* transaction.afterCommit(
      Effect.sync(() => {
        stagedBy.delete(transaction.root)
        insertAll()
      })
    )
    return numbered.map(({ id, job }) => stage(state, staged, id, job))
  })
}
