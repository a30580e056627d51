import * as Effect from "effect/Effect"
import type { AdminStore, Retried } from "../admin.ts"
import { deadHoldersOf, detailOf, list, obstaclesOf, sampleOf, select, timeOf } from "./adminJobs.ts"
import * as overview from "./adminOverview.ts"
import { change } from "./schedules.ts"
import { keyOf, type Row, type State } from "./state.ts"
import { detach, purge, releaseKey, wait } from "./transitions.ts"

/** Whether a waiting job, or one that it waits for at any depth, is held up by the dead job. */
const isHeldUp = (state: State, job: Row, dead: Row): boolean => {
  const needed = new Set([job])
  for (const row of needed) {
    if (row === dead || (row.state === "waiting" && deadHoldersOf(state, row).includes(dead))) return true
    for (const { id, outcome } of row.needs) if (outcome === undefined) needed.add(state.jobs.get(String(id)) ?? row)
  }
  return false
}

const retry = (state: State, id: string): Retried => {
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

export const makeAdmin = (state: State): AdminStore => ({
  now: Effect.sync(() => timeOf(state.now())),
  counts: Effect.sync(() => overview.counts(state)),
  controls: Effect.sync(() => ({ paused: [...state.pauses.keys()], overrides: new Map(state.overrides) })),
  workers: Effect.sync(() => overview.workers(state)),
  schedules: (query) => Effect.sync(() => overview.schedules(state, query)),
  loops: Effect.sync(() => overview.loops(state)),
  activity: (period, filter) => Effect.sync(() => overview.activity(state, period, filter)),

  list: (...query) => Effect.sync(() => list(state, ...query)),
  job: (id) =>
    Effect.sync(() => {
      const row = state.jobs.get(id)
      return row && detailOf(state, row)
    }),
  obstacles: (id, limits) =>
    Effect.sync(() => {
      const row = state.jobs.get(id)
      return row?.state === "waiting" ? obstaclesOf(state, row, limits) : undefined
    }),
  heldUpBy: (id) =>
    Effect.sync(() =>
      sampleOf(
        select(state, "waiting", {}).filter((row) => deadHoldersOf(state, row).some((dead) => String(dead.id) === id))
      )
    ),
  promote: (id) => Effect.sync(() => promote(state, id)),

  deadGroups: (filter) => Effect.sync(() => overview.deadGroups(state, filter)),
  countDead: (filter) => Effect.sync(() => select(state, "dead", filter).length),
  // All at once, since each call reads every job.
  deadIds: (filter, afterId) =>
    Effect.sync(() => select(state, "dead", filter).flatMap(({ id }) => (id > Number(afterId) ? String(id) : []))),
  retry: (ids) => Effect.sync(() => ids.map((id) => retry(state, id))),
  purge: (ids) =>
    Effect.sync(() => {
      const rows = [...new Set(ids)].flatMap((id) => state.jobs.get(id) ?? []).filter((row) => row.state === "dead")
      for (const row of rows) purge(state, row)
      return rows.length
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
  requestRun: (name) =>
    Effect.sync(() => {
      const schedule = state.schedules.get(name)
      if (schedule !== undefined) change(state, schedule, { runRequested: true })
      state.signals.send({ topic: "recurring" })
    })
})
