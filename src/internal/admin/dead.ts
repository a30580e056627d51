import * as Effect from "effect/Effect"
import type { StoreError } from "../../Errors.ts"
import type { AdminStore } from "../store/admin.ts"
import { DeadFilter } from "../store/adminModel.ts"
import { checker } from "./input.ts"
import { refuse } from "./jobs.ts"

export const checkFilter = checker(DeadFilter)

export const retry = Effect.fnUntraced(function* (store: AdminStore, id: string) {
  const [answer] = yield* store.retry([id])
  if (answer === "retried") return
  return yield* refuse(store, id, ({ state }) =>
    answer === "conflict"
      ? "stays dead, because a live job has the same dedupe key"
      : `is ${state}, and only a dead job can be retried`
  )
})

export const purge = Effect.fnUntraced(function* (store: AdminStore, id: string) {
  if ((yield* store.purge([id])) === 1) return
  return yield* refuse(store, id, ({ state }) => `is ${state}, and only a dead job can be purged`)
})

/**
 * Changes each matching job once, in short transactions. It skips jobs that die meanwhile, or it would never end on a
 * failing queue.
 */
const inBatches = Effect.fnUntraced(function* (
  store: AdminStore,
  input: DeadFilter,
  change: (ids: ReadonlyArray<string>) => Effect.Effect<unknown, StoreError>
) {
  const given = yield* checkFilter(input)
  const filter = { ...given, diedBy: given.diedBy ?? (yield* store.now) }
  let ids = yield* store.deadIds(filter, "0")
  while (ids.length > 0) {
    yield* change(ids)
    ids = yield* store.deadIds(filter, ids[ids.length - 1])
  }
})

export const retryAll = Effect.fnUntraced(function* (store: AdminStore, filter: DeadFilter) {
  const totals = { retried: 0, conflict: 0, "not-found": 0 }
  yield* inBatches(store, filter, (ids) =>
    Effect.map(store.retry(ids), (answers) => answers.forEach((answer) => totals[answer]++))
  )
  return { retried: totals.retried, conflicts: totals.conflict }
})

export const purgeAll = Effect.fnUntraced(function* (store: AdminStore, filter: DeadFilter) {
  let purged = 0
  yield* inBatches(store, filter, (ids) => Effect.map(store.purge(ids), (count) => (purged += count)))
  return { purged }
})
