import * as Effect from "effect/Effect"
import type { AdminStore, Retried } from "../admin.ts"
import { detailOf, list, obstaclesOf, select, timeOf } from "./adminJobs.ts"
import * as overview from "./adminOverview.ts"
import { keyOf, type State } from "./state.ts"
import { detach, wait } from "./transitions.ts"

const retry = (state: State, id: string): Retried => {
  const row = state.jobs.get(id)
  if (row?.state !== "dead") return "not-found"
  if (row.dedupeKey !== undefined) {
    if (state.dedupe.has(keyOf(row.name, row.dedupeKey))) return "conflict"
    state.dedupe.set(keyOf(row.name, row.dedupeKey), [row])
  }
  const fresh = { attempts: 0, crashes: 0, token: undefined, reason: undefined, finishedAt: undefined }
  wait(state, Object.assign(row, fresh, { runAt: state.now(), place: ++state.lastId }))
  state.signals.send({ topic: "jobs", subject: row.queue })
  return "retried"
}

const promote = (state: State, id: string): boolean => {
  const row = state.jobs.get(id)
  if (row?.state !== "waiting" || row.runAt <= state.now()) return false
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
  recurring: Effect.sync(() => overview.recurring(state)),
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
  promote: (id) => Effect.sync(() => promote(state, id)),

  deadGroups: (filter) => Effect.sync(() => overview.deadGroups(state, filter)),
  countDead: (filter) => Effect.sync(() => select(state, "dead", filter).length),
  // All at once, since each call reads every job.
  deadIds: (filter, afterId) =>
    Effect.sync(() => select(state, "dead", filter).flatMap(({ id }) => (id > Number(afterId) ? String(id) : []))),
  retry: (ids) => Effect.sync(() => ids.map((id) => retry(state, id))),
  purge: (ids) =>
    Effect.sync(() => ids.filter((id) => state.jobs.get(id)?.state === "dead" && state.jobs.delete(id)).length),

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
      if (schedule !== undefined) schedule.runRequested = true
      state.signals.send({ topic: "recurring" })
    })
})
