/** Runs and their journals. */
import * as Effect from "effect/Effect"
import { LeaseLost } from "../../../Errors.ts"
import type { Checkpoint, Entry, JournalStore, RunKey, Start } from "../journal.ts"
import type { Fence } from "../model.ts"
import { onCommit } from "../transactions.ts"
import { insert, stagedIn } from "./enqueue.ts"
import { heldBy } from "./settle.ts"
import { getOrAdd, isLive, keyOf, type Row, type State } from "./state.ts"
import { childEnding, putEntry, wake } from "./transitions.ts"

/** The row of a run by its key. A reservation is made at once, even in a transaction: one that is not used expires. */
const reserve = (state: State, { name, key }: RunKey, id?: number) =>
  getOrAdd(state.runs, keyOf(name, key), () => ({ id: id ?? ++state.lastId, at: state.now(), journal: new Map() }))

const write = (state: State, row: Row, { name, value, failed = false }: Checkpoint): void => {
  if (!(row.journal ??= new Map()).has(name)) row.journal.set(name, { name, value, failed, at: state.now() })
}

const toEntry = ({ name, value, at }: Entry): Entry => ({ name, value, at })

/** Fails if the claim is stale, and the open transaction then cannot commit. */
const holder = Effect.fnUntraced(function* (state: State, fence: Fence) {
  const transaction = yield* state.transactions.current
  const row = heldBy(state, fence)
  if (row?.cancelled === false) return row
  yield* transaction?.doom ?? Effect.void
  return yield* new LeaseLost({ id: fence.id })
})

/** Enqueues the job unless it is there already. */
const begin = (state: State, id: number, { job, key }: Start): Row | undefined => {
  const known = state.jobs.get(String(id))
  if (known !== undefined) return known
  // A reserved id is no place in its key's line.
  insert(state, id, job, [], undefined, ++state.lastId)
  const row = state.jobs.get(String(id))
  // The reservation may have expired while the transaction was open.
  if (row && key !== undefined)
    Object.assign(row, { runKey: key, journal: reserve(state, { name: job.name, key }, id).journal })
  return row
}

const adopt = (state: State, parent: Row, child: Row, { started, ended }: NonNullable<Start["parent"]>): void => {
  if (parent.journal?.has(started)) return
  write(state, parent, { name: started, value: `{"id":"${child.id}"}` })
  if (!isLive(child) && child.state !== "dead") {
    putEntry(state, parent, { name: ended, value: childEnding(child, child.state), child: child.id })
    return
  }
  const dependency = { id: child.id, listed: false, mustComplete: true, entry: ended, outcome: undefined }
  parent.needs.splice(parent.needs.findLastIndex(({ id }) => id < child.id) + 1, 0, dependency)
  child.dependants.push({ job: parent, dependency })
}

export const makeJournal = (state: State): JournalStore => ({
  start: Effect.fnUntraced(function* (start) {
    const { job, key, parent } = start
    const parentRow = parent && (yield* holder(state, parent))
    const earlier = parent && parentRow?.journal?.get(parent.started)
    if (earlier) return String(JSON.parse(earlier.value).id)
    const id = key === undefined ? ++state.lastId : reserve(state, { name: job.name, key }).id
    const transaction = yield* state.transactions.current
    if (transaction) stagedIn(state, transaction).names.set(String(id), job.name)
    yield* onCommit(state.transactions, () => {
      const row = begin(state, id, start)
      if (parent && parentRow && row) adopt(state, parentRow, row, parent)
    })
    return String(id)
  }),

  read: (id) =>
    Effect.sync(() => {
      const row = state.jobs.get(id)
      return { now: state.now(), key: row?.runKey, entries: Array.from(row?.journal?.values() ?? [], toEntry) }
    }),

  look: (id, names) =>
    Effect.sync(() => names.flatMap((name) => state.jobs.get(id)?.journal?.get(name) ?? []).map(toEntry)),

  checkpoint: (fence, entry) =>
    Effect.flatMap(holder(state, fence), (row) =>
      onCommit(state.transactions, () => {
        write(state, row, entry)
        if (entry.resetAttempts) Object.assign(row, { attempts: 0, crashes: 0 })
      })
    ),

  signal: Effect.fnUntraced(function* (run, entry, options = {}) {
    const transaction = yield* state.transactions.current
    const keyed =
      typeof run === "string"
        ? undefined
        : options.reserve
          ? reserve(state, run)
          : state.runs.get(keyOf(run.name, run.key))
    const id = typeof run === "string" ? run : String(keyed?.id)
    const row = state.jobs.get(id)
    if (row !== undefined && !isLive(row) && row.state !== "dead") return "ended"
    const isComing = options.reserve || (transaction && stagedIn(state, transaction).names.has(id))
    if (row === undefined && !isComing) return "not-found"
    const replaces = options.replace && row?.state === "dead"
    if (!replaces && (row?.journal ?? keyed?.journal)?.has(entry.name)) return "duplicate"
    yield* onCommit(state.transactions, () => {
      const job = state.jobs.get(id)
      if (replaces) job?.journal?.delete(entry.name)
      if (job !== undefined) putEntry(state, job, entry)
      else if (!keyed?.journal.has(entry.name)) keyed?.journal.set(entry.name, { ...entry, at: state.now() })
    })
    return "stored"
  }),

  wake: (id, name) => onCommit(state.transactions, () => wake(state, state.jobs.get(id), name)),

  nameOf: (id) =>
    Effect.map(
      state.transactions.current,
      (transaction) => state.jobs.get(id)?.name ?? (transaction && stagedIn(state, transaction).names.get(id))
    ),

  find: ({ name, key }) =>
    Effect.sync(() => {
      const row = state.jobs.get(String(state.runs.get(keyOf(name, key))?.id))
      if (row === undefined) return undefined
      const suspended = row.state === "waiting" && row.waits !== undefined
      return { id: String(row.id), name, state: row.state, result: row.result, reason: row.reason, suspended }
    })
})
