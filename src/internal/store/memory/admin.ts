import * as Effect from "effect/Effect"
import type { AdminStore, Retried } from "../admin.ts"
import { keyOf, type State } from "./state.ts"
import { wait } from "./transitions.ts"

const retry = (state: State, id: string): Retried => {
  const row = state.jobs.get(id)
  if (row?.state !== "dead") return "not-found"
  if (row.dedupeKey !== undefined) {
    if (state.dedupe.has(keyOf(row.name, row.dedupeKey))) return "conflict"
    state.dedupe.set(keyOf(row.name, row.dedupeKey), [row])
  }
  const fresh = { attempts: 0, crashes: 0, token: undefined, reason: undefined, finishedAt: undefined }
  wait(state, Object.assign(row, fresh, { runAt: state.now(), place: ++state.lastId }))
  state.signals.send({ kind: "jobs", queue: row.queue })
  return "retried"
}

export const makeAdmin = (state: State): AdminStore => ({
  retry: (ids) => Effect.sync(() => ids.map((id) => retry(state, id)))
})
