/** Groups, retries and purges the jobs in the dead-letter queue. */
import * as Effect from "effect/Effect"
import { type AdminStore, listedAtMost } from "../store/admin.ts"
import { DeadFilter, GroupFilter } from "../store/adminFilters.ts"
import { type Change, inBatches } from "./bulk.ts"
import { checker } from "./input.ts"
import { refuse } from "./jobs.ts"

export const checkFilter = checker(DeadFilter)

export const groups = (store: AdminStore, input: GroupFilter) =>
  Effect.flatMap(checker(GroupFilter)(input), ({ offset = 0, limit = listedAtMost, ...filter }) =>
    store.deadGroups(filter, offset, limit)
  )

export const retry = Effect.fnUntraced(function* (store: AdminStore, id: string) {
  const [result] = yield* store.retry([id])
  if (result === "retried") return
  return yield* refuse(store, id, ({ state }) =>
    result === "conflict"
      ? "stays dead, because a live job has the same dedupe key"
      : `is ${state}, and only a dead job can be retried`
  )
})

export const purge = Effect.fnUntraced(function* (store: AdminStore, id: string) {
  if ((yield* store.purge([id])) === 1) return
  return yield* refuse(store, id, ({ state }) => `is ${state}, and only a dead job can be purged`)
})

/** It skips jobs that die meanwhile, or it would never end on a failing queue. */
const eachDead = Effect.fnUntraced(function* (store: AdminStore, input: DeadFilter, change: Change) {
  const given = yield* checkFilter(input)
  return yield* inBatches(store, ["dead"], { ...given, diedBy: given.diedBy ?? (yield* store.now) }, change)
})

export const retryAll = Effect.fnUntraced(function* (store: AdminStore, filter: DeadFilter) {
  let conflicts = 0
  const retried = yield* eachDead(store, filter, (ids) =>
    Effect.map(store.retry(ids), (results) => {
      conflicts += results.filter((result) => result === "conflict").length
      return results.filter((result) => result === "retried").length
    })
  )
  return { retried, conflicts }
})

export const purgeAll = (store: AdminStore, filter: DeadFilter) =>
  Effect.map(eachDead(store, filter, store.purge), (purged) => ({ purged }))
