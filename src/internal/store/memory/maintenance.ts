/** Background duties: recovering and pruning jobs, and knowing which pools are alive. */
import * as Effect from "effect/Effect"
import { activityBucket, activityKept, idleLoopKept, leaseExpired, lostPoolKept } from "../constants.ts"
import { merge } from "../histogram.ts"
import { minuteWindow } from "../limits.ts"
import type { Activity, Backlog, LivePool } from "../model.ts"
import type { WorkerStore } from "../Store.ts"
import { getOrAdd, isLive, keyOf, liveWorkers, type Row, type State, waitingOf } from "./state.ts"
import { applyOutcome, forget } from "./transitions.ts"

const deleteWhere = <V>(map: Map<string, V>, test: (value: V) => boolean): void => {
  for (const [key, value] of map) if (test(value)) map.delete(key)
}

const longestRest = 60 * 60_000

const recover = (state: State): number => {
  const now = state.now()
  // A time still to come is kept though its job may have ended, or every claim would ask for maintenance again.
  if (state.leaseDueAt <= now) state.leaseDueAt = Infinity
  for (const row of state.running) {
    if (row.leaseUntil > now) {
      state.leaseDueAt = Math.min(state.leaseDueAt, row.leaseUntil)
      continue
    }
    row.token = undefined
    applyOutcome(state, row, { _tag: "Crashed", failure: { message: leaseExpired } })
    state.signals.send({ topic: "jobs", subject: row.queue })
  }
  return Math.min(state.leaseDueAt - now, longestRest)
}

const prune = (state: State): number => {
  const now = state.now()
  let dueAt = now + longestRest
  for (const [retention, rows] of [[state.retention, []] as const, ...state.history]) {
    // Whatever ends from now on is due no sooner than this.
    if (retention > 0) dueAt = Math.min(dueAt, now + retention)
    for (const row of rows) {
      const pruneAt = (row.finishedAt ?? now) + retention
      dueAt = pruneAt > now ? Math.min(dueAt, pruneAt) : dueAt
      if (pruneAt > now) break
      forget(state, row)
    }
  }
  deleteWhere(state.keptKeys, ({ until }) => until <= now)
  if (state.shared) deleteWhere(state.workers, ({ seenAt }) => seenAt < now - lostPoolKept)
  deleteWhere(state.loops, ({ until }) => until < now - idleLoopKept)
  const isOld = ({ at }: { readonly at: number }) => at <= now - state.retention
  deleteWhere(state.runs, (run) => !state.jobs.has(String(run.id)) && [run, ...run.journal.values()].every(isOld))
  deleteWhere(state.merged, (id) => !state.jobs.has(id))
  deleteWhere(state.holds, (until) => until <= now)
  deleteWhere(state.starts, (starts) => starts[starts.length - 1] < now - minuteWindow)
  deleteWhere(state.activity, ({ at }) => at < now - activityKept)
  return dueAt - now
}

/** The first time at which the store may have new work for the workers of these queues, if nobody writes to it. */
export const idleUntil = (state: State, queues: ReadonlyArray<string>): number => {
  const now = state.now()
  if (state.mailboxes.size > 0 || state.loops.size > 0) return now
  const isQueued = [...state.lanes].some(
    ([lane, { ready, suspects, keys }]) =>
      ready.size + suspects.size + keys.size > 0 && queues.some((queue) => lane.startsWith(keyOf(queue, "")))
  )
  const isThrottled = isQueued && [...state.starts.values()].some((starts) => starts.at(-1)! > now - minuteWindow)
  // A time that has passed with nothing done is that of a job or a schedule which no worker takes.
  return [
    ...Array.from(state.running, ({ leaseUntil }) => Math.max(leaseUntil, now)),
    ...Array.from(state.delayed.values(), (rows) => rows.take(1, ({ runAt }) => runAt >= now)[0]?.runAt),
    ...Array.from(state.schedules.values(), ({ nextAt }) => nextAt),
    ...state.holds.values()
  ].reduce<number>((first, at = Infinity) => (at >= now ? Math.min(first, at) : first), isThrottled ? now : Infinity)
}

/** What has just started under a former name still counts against the job's rates. */
const moveStarts = ({ starts }: State, former: string, root: string): void => {
  const logsOf = (name: string) => [...starts].filter(([subject]) => subject.split("\n", 1)[0] === name)
  if (logsOf(root).length > 0) return
  for (const [subject, log] of logsOf(former)) {
    starts.delete(subject)
    starts.set(root + subject.slice(former.length), log)
  }
}

/** A name or queue that a job has left is forgotten once nothing is waiting there and no worker takes it. */
const declare = (state: State, { queue, declared = {} }: LivePool): void => {
  for (const [name, { root, hasFormer }] of Object.entries(declared)) {
    const lane = keyOf(queue, name)
    state.declared.set(lane, { queue, name, root: root ?? state.declared.get(lane)?.root })
    if (root !== undefined) moveStarts(state, name, root)
    if (root !== undefined || hasFormer) continue
    deleteWhere(
      state.declared,
      (old) =>
        (old.root ?? old.name) === name &&
        keyOf(old.queue, old.name) !== lane &&
        !liveWorkers(state).some((pool) => pool.queue === old.queue && Object.hasOwn(pool.jobs, old.name)) &&
        waitingOf(state, old.queue, old.name).keys.size === 0
    )
  }
}

const addActivity = (state: State, activity: Activity): void => {
  const at = state.now() - (state.now() % activityBucket)
  const key = keyOf(keyOf(activity.queue, activity.name), at)
  const sum = { ...activity, at }
  const earlier = state.activity.get(key)
  for (const field of ["started", "waited", "completed", "retried", "dead"] as const)
    sum[field] += earlier?.[field] ?? 0
  for (const field of ["waits", "runs"] as const) sum[field] = merge([sum[field], earlier?.[field]])
  state.activity.set(key, sum)
}

/** Whether the first job of its ordered key is dead, blocked or asleep. */
const isStuckBehind = (state: State, row: Row): boolean => {
  if (row.key === undefined) return false
  const first = row.ordered ? waitingOf(state, row.queue, row.name).byKey.get(row.key)?.at(0) : undefined
  const isFirstStuck = first !== row && (first?.stage === "blocked" || (first?.waits && first.runAt > state.now()))
  return state.deadHolders.has(keyOf(row.name, row.key)) || Boolean(isFirstStuck)
}

const backlog = (state: State): Array<Backlog> => {
  const counts = new Map<string, { -readonly [K in keyof Backlog]: Backlog[K] }>()
  for (const row of state.jobs.values()) {
    if (!isLive(row)) continue
    const { queue, name } = row
    const none = {
      queue,
      name,
      paused: state.pauses.has(queue),
      ready: 0,
      running: 0,
      backoff: 0,
      delayed: 0,
      blocked: 0
    }
    const entry = getOrAdd(counts, keyOf(queue, name), () => none)
    if (row.state === "running") entry.running++
    else if (row.stage === "blocked" || isStuckBehind(state, row)) entry.blocked++
    else if (row.runAt <= state.now()) entry.ready++
    else entry[row.token === undefined || row.waits ? "delayed" : "backoff"]++
  }
  return [...counts].toSorted(([a], [b]) => (a < b ? -1 : 1)).map(([, entry]) => entry)
}

export const makeMaintenance = (
  state: State
): Pick<WorkerStore, "recover" | "prune" | "announce" | "leave" | "elsewhere" | "backlog"> => ({
  recover: Effect.sync(() => recover(state)),
  prune: Effect.sync(() => prune(state)),

  announce: (pools, activity) =>
    Effect.sync(() => {
      for (const pool of pools) {
        if (!state.workers.has(pool.id)) declare(state, pool)
        const startedAt = state.workers.get(pool.id)?.startedAt ?? state.now()
        state.workers.set(pool.id, { ...pool, startedAt, seenAt: state.now() })
      }
      for (const entry of activity) addActivity(state, entry)
    }),

  leave: (ids) =>
    Effect.sync(() => {
      for (const id of ids) state.workers.delete(id)
      state.signals.send({ topic: "recurring" })
    }),

  elsewhere: (places) =>
    Effect.sync(() =>
      backlog(state).flatMap(({ queue, name, ready, backoff, delayed, blocked }) => {
        const queues = places.filter((place) => place.name === name).map((place) => place.queue)
        const count = ready + backoff + delayed + blocked
        return queues.length === 0 || queues.includes(queue) || count === 0 ? [] : { queue, name, count }
      })
    ),

  backlog: Effect.sync(() => backlog(state))
})
