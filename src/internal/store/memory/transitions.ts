/** The moves of one job between states, which keep every index in step. */
import { format } from "node:util"
import { cancelledAfter, endingWords, errorsKept, suspectAt } from "../constants.ts"
import type { NewEntry } from "../journal.ts"
import { bucketOf } from "../limits.ts"
import type { Ending, Failure, NewJob, Outcome, StoredPayload } from "../model.ts"
import { SortedList } from "./sortedList.ts"
import { delayedIn, getOrAdd, isLive, keyOf, rootOf, type Row, type State, waitingOf } from "./state.ts"

export const newRow = (state: State, id: number, job: NewJob): Row => ({
  id,
  queue: job.queue,
  name: job.name,
  dedupeKey: job.dedupe?.key,
  enqueuedAt: state.now(),
  schedule: undefined,
  state: "waiting",
  stage: "ready",
  payload: job.payload,
  trace: job.trace,
  key: job.key,
  ordered: job.ordered ?? false,
  version: job.version,
  buckets: job.buckets,
  tags: job.tags ?? [],
  retention: job.retention ?? state.retention,
  keepFor: job.dedupe?.keepFor,
  progress: undefined,
  logs: [],
  place: id,
  priority: job.priority ?? 0,
  runAt: Math.min(job.runAt ?? state.now() + (job.delay ?? 0), state.now() + (job.dedupe?.maxWait ?? Infinity)),
  attempts: 0,
  crashes: 0,
  errors: [],
  token: undefined,
  startedAt: undefined,
  leaseUntil: 0,
  cancelled: false,
  finishedAt: undefined,
  result: undefined,
  reason: undefined,
  needs: [],
  pending: 0,
  journal: undefined,
  waits: undefined,
  runKey: undefined,
  dependants: []
})

/** Makes the job a waiting one. Its fields must not change again until `detach`. */
export const wait = (state: State, row: Row, blocked = false): void => {
  const lane = waitingOf(state, row.queue, row.name)
  row.state = "waiting"
  row.stage = row.pending > 0 || blocked ? "blocked" : row.runAt > state.now() ? "delayed" : "ready"
  if (row.stage === "ready") row.waits = undefined
  if (row.stage === "delayed") delayedIn(state, row.queue).add(row)
  if (row.stage === "ready" && row.crashes >= suspectAt) lane.suspects.add(row)
  else if (row.stage === "ready" && row.key === undefined) lane.ready.add(row)
  if (row.key !== undefined && (row.stage === "ready" || row.ordered)) {
    if (!lane.byKey.has(row.key)) lane.keys.add(row.key)
    const byPlace = (a: Row, b: Row): number => a.priority - b.priority || a.place - b.place || a.id - b.id
    getOrAdd(lane.byKey, row.key, () => new SortedList(byPlace)).add(row)
  }
}

const countRunning = (state: State, row: Row, change: number): void => {
  const buckets = Object.entries(row.buckets ?? {}).map(([limit, key]) => keyOf("", bucketOf(limit, key)))
  for (const subject of new Set([row.name, keyOf(row.name, row.key), ...buckets])) {
    const count = (state.runningCount.get(subject) ?? 0) + change
    if (count === 0) state.runningCount.delete(subject)
    else state.runningCount.set(subject, count)
  }
}

/** Takes a live job out of the indexes of its state. */
export const detach = (state: State, row: Row): void => {
  if (state.running.delete(row)) {
    // Its buckets, or its key under a former name, may have jobs waiting in any queue.
    if (row.buckets || rootOf(state, row.name)) state.signals.send({ topic: "jobs" })
    return countRunning(state, row, -1)
  }
  const lane = waitingOf(state, row.queue, row.name)
  delayedIn(state, row.queue).delete(row)
  lane.ready.delete(row)
  lane.suspects.delete(row)
  if (row.key === undefined) return
  lane.byKey.get(row.key)?.delete(row)
  if (lane.byKey.get(row.key)?.size === 0) {
    lane.byKey.delete(row.key)
    lane.keys.delete(row.key)
  }
}

export const start = (state: State, row: Row, token: string, lease: number, ordered: boolean): void => {
  detach(state, row)
  Object.assign(row, { state: "running", token, ordered, startedAt: state.now(), leaseUntil: state.now() + lease })
  state.running.add(row)
  countRunning(state, row, 1)
  if (row.leaseUntil >= state.leaseDueAt) return
  state.leaseDueAt = row.leaseUntil
  state.signals.send({ topic: "maintenance" })
}

export const endingOf = (row: Row): (Ending & StoredPayload) | undefined =>
  row.state === "waiting" || row.state === "running"
    ? undefined
    : {
        id: String(row.id),
        name: row.name,
        state: row.state,
        result: row.result,
        reason: row.reason,
        payload: row.payload,
        version: row.version
      }

/** Who is waiting for a job to end. They are told before it can be pruned. */
export const watchers = new WeakMap<Row, Set<() => void>>()

/** Readies a run that is suspended on this name. */
export const wake = (state: State, row: Row | undefined, name: string): void => {
  if (row?.state !== "waiting" || !row.waits?.includes(name)) return
  detach(state, row)
  wait(state, Object.assign(row, { runAt: state.now() }))
  state.signals.send({ topic: "jobs", subject: row.queue })
}

/** Writes an entry that the run did not write itself, and wakes the run. False if the name is taken. */
export const putEntry = (state: State, row: Row, entry: NewEntry & { readonly child?: number }): boolean => {
  if ((row.journal ??= new Map()).has(entry.name)) return false
  row.journal.set(entry.name, { ...entry, at: state.now() })
  wake(state, row, entry.name)
  state.signals.send({ topic: "journal", subject: String(row.id) })
  return true
}

/** A child's ending, as its parent's journal has it. */
export const childEnding = ({ result, reason }: Row, how: string): string =>
  `{"state":"${how}",${result === undefined ? "" : `"result":${result},`}"reason":${JSON.stringify(reason ?? null)}}`

/** Deletes a job that has ended, with its journal and its key as a run. */
export const forget = (state: State, row: Row): void => {
  state.jobs.delete(String(row.id))
  state.history.get(row.retention)?.delete(row)
  if (row.runKey !== undefined) state.runs.delete(keyOf(row.name, row.runKey))
}

/** Passes a job's ending to its dependants. Returns those that it cancels, each with the reason. */
const releaseDependants = (state: State, row: Row, how: Ending["state"] | "purged"): Array<[Row, string]> => {
  const cancelled: Array<[Row, string]> = []
  for (const dependant of row.dependants.splice(0)) {
    const { job, dependency } = dependant
    if (dependency.entry === undefined ? job.state !== "waiting" : !isLive(job) && job.state !== "dead") continue
    if (dependency.mustComplete && how === "dead") {
      row.dependants.push(dependant)
    } else if (dependency.entry !== undefined) {
      dependency.outcome = endingOf(row)
      putEntry(state, job, { name: dependency.entry, value: childEnding(row, how), child: row.id })
    } else if (dependency.mustComplete && how !== "completed" && how !== "dead") {
      cancelled.push([job, format(cancelledAfter, row.id, endingWords[how])])
    } else {
      dependency.outcome = endingOf(row)
      if (--job.pending > 0) continue
      detach(state, job)
      job.runAt = Math.max(job.runAt, state.now())
      wait(state, job)
      state.signals.send({ topic: "jobs", subject: job.queue })
    }
  }
  return cancelled
}

/** Cancels waiting jobs, and their dependants to any depth. A loop, since a chain can be deeper than the stack. */
export const cancelWaiting = (state: State, jobs: Array<[Row, string | undefined]>): void => {
  for (const [row, reason] of jobs) {
    if (row.state !== "waiting") continue
    detach(state, row)
    recordEnding(state, Object.assign(row, { token: undefined, reason }), "cancelled")
    for (const dependant of releaseDependants(state, row, "cancelled")) jobs.push(dependant)
    state.signals.send({ topic: "jobs", subject: row.queue })
  }
}

/** Ends a detached job, and frees whatever was waiting for that. */
export const end = (state: State, row: Row, as: Ending["state"]): void => {
  recordEnding(state, row, as)
  if (row.dependants.length > 0) cancelWaiting(state, releaseDependants(state, row, as))
}

/** Lets go of a dead job's key. Returns whether it held that. */
export const releaseKey = (state: State, row: Row): boolean => {
  const subject = keyOf(row.name, row.key)
  const held = state.deadHolders.get(subject)?.delete(row) ?? false
  if (state.deadHolders.get(subject)?.size === 0) state.deadHolders.delete(subject)
  return held
}

export const purge = (state: State, row: Row): void => {
  forget(state, row)
  releaseKey(state, row)
  cancelWaiting(state, releaseDependants(state, row, "purged"))
  state.signals.send({ topic: "jobs", subject: row.queue })
}

/** Records an ending, and frees the job's dedupe key. */
const recordEnding = (state: State, row: Row, as: Ending["state"]): void => {
  row.state = as
  row.finishedAt = state.now()
  if (as !== "dead") {
    row.needs = []
    if (row.retention === 0) forget(state, row)
    else getOrAdd(state.history, row.retention, () => new Set()).add(row)
  }
  if (row.dedupeKey !== undefined) {
    const key = keyOf(row.name, row.dedupeKey)
    const others = state.dedupe.get(key)?.filter((holder) => holder !== row) ?? []
    if (others.length > 0) state.dedupe.set(key, others)
    else state.dedupe.delete(key)
    if (as === "completed" && row.keepFor) state.keptKeys.set(key, { id: row.id, until: state.now() + row.keepFor })
  }
  for (const tell of watchers.get(row) ?? []) tell()
}

export const recordFailure = (state: State, row: Row, failure: Failure): void => {
  // A crash is not counted in `attempts`, and a retry by hand resets them. The errors' numbers go on rising.
  const attempt = Math.max(row.attempts, row.errors.at(-1)?.attempt ?? 0) + 1
  row.errors = [...row.errors, { ...failure, attempt, at: state.now() }].slice(-errorsKept)
}

/** Carries out an outcome for a running job, or ends it as cancelled if it has been. */
export const applyOutcome = (state: State, row: Row, outcome: Outcome): void => {
  detach(state, row)
  if (row.cancelled) {
    row.attempts++
    return end(state, row, "cancelled")
  }
  if ("failure" in outcome) recordFailure(state, row, outcome.failure)
  if (["Completed", "Ended", "Retry", "Dead"].includes(outcome._tag)) row.attempts++
  if (outcome._tag === "Crashed") row.crashes++

  if (outcome._tag === "Completed") {
    row.result = outcome.result
    row.reason = outcome.unstored
    return end(state, row, "completed")
  }
  if (outcome._tag === "Ended") {
    return end(state, Object.assign(row, { result: outcome.result, reason: outcome.reason }), outcome.state)
  }
  if (outcome._tag === "Dead") {
    row.reason = outcome.failure.message
    if (outcome.holdsKey && row.ordered && row.key !== undefined && row.schedule === undefined) {
      getOrAdd(state.deadHolders, keyOf(row.name, row.key), () => new Set()).add(row)
    }
    return end(state, row, "dead")
  }
  if ("delay" in outcome) row.runAt = state.now() + outcome.delay
  if (outcome._tag === "Nack" && (outcome.hold === "job" || (outcome.hold === "key" && row.key !== undefined))) {
    const subject = outcome.hold === "job" ? row.name : keyOf(row.name, row.key)
    state.holds.set(subject, Math.max(state.holds.get(subject) ?? 0, row.runAt))
  }
  if (row.ordered) row.place = 0
  if (outcome._tag !== "Suspended") return wait(state, row)
  const { waits, until } = outcome
  const isWoken = waits.some((name) => row.journal?.has(name))
  Object.assign(row, { waits, attempts: 0, crashes: 0, runAt: isWoken ? state.now() : (until ?? state.now()) })
  wait(state, row, !isWoken && until === undefined)
}
