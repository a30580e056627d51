/** Counts, cancels and erases the jobs that match a filter. */
import * as Effect from "effect/Effect"
import * as Num from "effect/Number"
import * as Record from "effect/Record"
import type { StoreError } from "../../Errors.ts"
import type { AdminStore, BatchFilter } from "../store/admin.ts"
import { CountFilter, LiveFilter, Tagged } from "../store/adminFilters.ts"
import { type State, type StateCounts, states } from "../store/adminModel.ts"
import type { Store } from "../store/Store.ts"
import { InvalidInput } from "./errors.ts"
import { checker } from "./input.ts"

/** Changes one batch of jobs, and returns how many it changed. */
export type Change = (ids: ReadonlyArray<string>) => Effect.Effect<number, StoreError>

/** Changes each matching job once, in short transactions. */
export const inBatches = Effect.fnUntraced(function* (
  store: AdminStore,
  wanted: ReadonlyArray<State>,
  filter: BatchFilter,
  change: Change
) {
  let changed = 0
  for (
    let ids = yield* store.ids(wanted, filter, "0");
    ids.length > 0;
    ids = yield* store.ids(wanted, filter, ids[ids.length - 1])
  ) {
    changed += yield* change(ids)
  }
  return changed
})

export const count = Effect.fnUntraced(function* (
  store: AdminStore,
  input: CountFilter
): Effect.fn.Return<StateCounts, InvalidInput | StoreError> {
  const { tag, queue, name } = yield* checker(CountFilter)(input)
  const rows =
    tag === undefined
      ? (yield* store.counts).filter((row) => row.queue === (queue ?? row.queue) && row.name === (name ?? row.name))
      : [yield* store.countTagged({ tag, queue, name })]
  // Every state gets its field.
  return Record.fromEntries(
    states.map((state) => [state, Num.sumAll(rows.map((row) => row[state] ?? 0))])
  ) as StateCounts
})

const checkLive = checker(LiveFilter)

export const countLive = (store: AdminStore, filter: LiveFilter) => Effect.flatMap(checkLive(filter), store.countLive)

/** It skips jobs that are enqueued meanwhile, or it would never end on a busy queue. */
export const cancelAll = Effect.fnUntraced(function* (store: AdminStore, input: LiveFilter) {
  const { state, enqueuedBy, ...selection } = yield* checkLive(input)
  if (Object.values(selection).every((value) => value === undefined)) {
    return yield* new InvalidInput({ message: "Say which jobs to cancel: give a tag, name, queue or key." })
  }
  const filter = { ...selection, enqueuedBy: enqueuedBy ?? (yield* store.now) }
  return { cancelled: yield* inBatches(store, state ? [state] : ["waiting", "running"], filter, store.cancel) }
})

export const erase = Effect.fnUntraced(function* (
  { admin, recurring }: Pick<Store, "admin" | "recurring">,
  input: Tagged
) {
  const { tag } = yield* checker(Tagged)(input)
  // First, so that no tick brings the data back.
  yield* recurring.eraseTagged(tag)
  return { erased: yield* inBatches(admin, states, { tag }, admin.erase) }
})
