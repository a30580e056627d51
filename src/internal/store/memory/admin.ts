/** The memory store's `AdminStore`. The changes are here, and the reads in `adminJobs.ts` and `adminOverview.ts`. */
import * as Effect from "effect/Effect"
import { type AdminStore, type RetryResult, schedulesCounted } from "../admin.ts"
import { states } from "../adminModel.ts"
import { erasedReason } from "../constants.ts"
import {
  deadHoldersOf,
  detailOf,
  list,
  makeSearch,
  obstaclesOf,
  relationsOf,
  sampleOf,
  select,
  timeOf
} from "./adminJobs.ts"
import * as overview from "./adminOverview.ts"
import { namesOf } from "./limits.ts"
import { change } from "./schedules.ts"
import { cancel } from "./settle.ts"
import { isLive, keyOf, type Row, type State } from "./state.ts"
import { detach, end, forget, purge, releaseKey, wait } from "./transitions.ts"

/** Whether a waiting job, or one that it waits for at any depth, is held up by the dead job. */
const isHeldUp = (state: State, job: Row, dead: Row): boolean => {
  const needed = new Set([job])
  for (const row of needed) {
    if (row === dead || (row.state === "waiting" && deadHoldersOf(state, row).includes(dead))) return true
    for (const { id, outcome } of row.needs) if (outcome === undefined) needed.add(state.jobs.get(String(id)) ?? row)
  }
  return false
}

const retry = (state: State, id: string): RetryResult => {
  const row = state.jobs.get(id)
  if (row?.state !== "dead") return "not-found"
  if (row.dedupeKey !== undefined) {
    const holder = state.dedupe.get(keyOf(row.name, row.dedupeKey))?.at(-1)
    // A duplicate that waits for this job would keep it dead for ever, so it becomes this job's successor.
    if (holder !== undefined && !isHeldUp(state, holder, row)) return "conflict"
    state.dedupe.set(keyOf(row.name, row.dedupeKey), holder ? [row, holder] : [row])
  }
  const latest = [...(row.journal?.values() ?? [])].findLast(({ failed }) => failed !== undefined)
  if (latest?.failed) row.journal?.delete(latest.name)
  const fresh = { attempts: 0, crashes: 0, token: undefined, reason: undefined, finishedAt: undefined }
  wait(state, Object.assign(row, fresh, { runAt: state.now(), place: releaseKey(state, row) ? 0 : ++state.lastId }))
  state.signals.send({ topic: "jobs", subject: row.queue })
  return "retried"
}

const promote = (state: State, id: string): boolean => {
  const row = state.jobs.get(id)
  if (row?.state !== "waiting" || row.runAt <= state.now() || row.waits) return false
  detach(state, row)
  wait(state, Object.assign(row, { runAt: state.now() }))
  state.signals.send({ topic: "jobs", subject: row.queue })
  return true
}

const rowsOf = (state: State, ids: ReadonlyArray<string>): Array<Row> =>
  [...new Set(ids)].flatMap((id) => state.jobs.get(id) ?? [])

const erase = (state: State, rows: ReadonlyArray<Row>): number => {
  for (const row of rows) {
    if (row.state === "dead") purge(state, row)
    if (isLive(row)) {
      detach(state, row)
      end(state, row, "cancelled")
    }
    forget(state, row)
  }
  const erased = new Set<number | undefined>(rows.map(({ id }) => id))
  for (const [key, { id }] of state.keptKeys) if (erased.has(id)) state.keptKeys.delete(key)
  for (const { needs, journal } of state.jobs.values()) {
    for (const need of needs) {
      if (need.outcome && erased.has(need.id))
        need.outcome = { ...need.outcome, payload: undefined, result: undefined, reason: erasedReason }
    }
    for (const [name, entry] of journal ?? []) {
      if (erased.has(entry.child))
        journal?.set(name, {
          ...entry,
          value: JSON.stringify({ state: JSON.parse(entry.value).state, reason: erasedReason })
        })
    }
  }
  for (const topic of ["cancel", "jobs"]) state.signals.send({ topic })
  return rows.length
}

export const makeAdmin = (state: State): AdminStore => ({
  now: Effect.sync(() => timeOf(state.now())),
  counts: Effect.sync(() => overview.counts(state)),
  controls: Effect.sync(() => ({ paused: [...state.pauses.keys()], overrides: new Map(state.overrides) })),
  workers: Effect.sync(() => overview.workers(state)),
  schedules: (query) => Effect.sync(() => overview.schedules(state, query)),
  lostWorkers: Effect.sync(() => overview.lostWorkers(state)),
  countSchedules: (query) => Effect.sync(() => overview.schedules(state, { ...query, limit: schedulesCounted }).length),
  idleSchedules: Effect.sync(() => overview.idleSchedules(state)),
  holds: Effect.sync(() => overview.holds(state)),
  buckets: (uses) => Effect.sync(() => overview.buckets(state, uses)),
  loops: Effect.sync(() => overview.loops(state)),
  activity: (period, filter) => Effect.sync(() => overview.activity(state, period, filter)),

  list: (...query) => Effect.sync(() => list(state, ...query)),
  search: makeSearch(state),
  countTagged: (filter) =>
    Effect.sync(() => Object.fromEntries(states.map((each) => [each, select(state, each, filter).length]))),
  countLive: ({ state: wanted, ...filter }) =>
    Effect.sync(() => select(state, wanted ?? ["waiting", "running"], filter).length),
  // All at once, since each call reads every job.
  ids: (wanted, filter, afterId) =>
    Effect.sync(() => select(state, wanted, filter).flatMap(({ id }) => (id > Number(afterId) ? String(id) : []))),
  cancel: (ids) =>
    Effect.sync(() => {
      const rows = rowsOf(state, ids).filter((row) => isLive(row) && !row.cancelled)
      for (const row of rows) cancel(state, row)
      return rows.length
    }),
  erase: (ids) => Effect.sync(() => erase(state, rowsOf(state, ids))),
  job: (id) =>
    Effect.sync(() => {
      const row = state.jobs.get(id)
      return row && detailOf(state, row)
    }),
  relations: (id) => Effect.sync(() => relationsOf(state, id)),
  obstacles: (id, limits) =>
    Effect.sync(() => {
      const row = state.jobs.get(id)
      return row?.state === "waiting" ? obstaclesOf(state, row, limits) : undefined
    }),
  namesOf: (name) => Effect.sync(() => namesOf(state, name)),
  heldUpBy: (id) =>
    Effect.sync(() =>
      sampleOf(
        select(state, "waiting", {}).filter((row) => deadHoldersOf(state, row).some((dead) => String(dead.id) === id))
      )
    ),
  promote: (id) => Effect.sync(() => promote(state, id)),

  deadGroups: (...query) => Effect.sync(() => overview.deadGroups(state, ...query)),
  countDead: (filter) => Effect.sync(() => select(state, "dead", filter).length),
  retry: (ids) => Effect.sync(() => ids.map((id) => retry(state, id))),
  purge: (ids) =>
    Effect.sync(() => {
      const rows = rowsOf(state, ids).filter((row) => row.state === "dead")
      for (const row of rows) purge(state, row)
      return rows.length
    }),

  release: ({ name, key }) =>
    Effect.sync(() => {
      const isAsked = (subject: string) =>
        subject === keyOf(name, key) || (key === undefined && subject.startsWith(keyOf(name, "")))
      const held = [...state.holds].filter(([subject, until]) => until > state.now() && isAsked(subject))
      for (const [subject] of held) state.holds.delete(subject)
      state.signals.send({ topic: "jobs" })
      return held.length > 0
    }),
  setPaused: (queue, paused) =>
    Effect.sync(() => {
      if (paused) state.pauses.set(queue, state.pauses.get(queue) ?? state.now())
      else state.pauses.delete(queue)
      for (const topic of ["jobs", "recurring"]) state.signals.send({ topic, subject: queue })
    }),
  setOverride: (name, limits) =>
    Effect.sync(() => {
      if (limits === undefined) state.overrides.delete(name)
      else state.overrides.set(name, limits)
      state.signals.send({ topic: "jobs" })
    }),
  forgetLoop: (name) =>
    Effect.sync(() => {
      for (const [key, slot] of state.loops)
        if (slot.name === name && slot.until <= state.now()) state.loops.delete(key)
    }),
  requestRun: (name) =>
    Effect.sync(() => {
      const schedule = state.schedules.get(name)
      if (schedule !== undefined) change(state, schedule, { runRequested: true })
      state.signals.send({ topic: "recurring" })
    })
})
