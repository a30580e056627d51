/** Lists, runs and removes schedules, and lists continuous jobs. */
import * as Effect from "effect/Effect"
import type { StoreError } from "../../Errors.ts"
import type { AdminStore } from "../store/admin.ts"
import { ScheduleFilter } from "../store/adminFilters.ts"
import type { Loop, Recurring } from "../store/adminModel.ts"
import { joinName, type RecurringStore } from "../store/recurring.ts"
import { aKey, aName, required, show } from "../util/options.ts"
import { InvalidInput, NotFound, Refused } from "./errors.ts"
import { checker, refuseForeignTransaction } from "./input.ts"

const checkFilter = checker(ScheduleFilter)

const toCursor = (name: string): string => Buffer.from(name).toString("hex")

export const loops = Effect.fnUntraced(function* (
  store: AdminStore,
  paused: ReadonlyArray<string>
): Effect.fn.Return<ReadonlyArray<Loop>, StoreError> {
  const stateOf = ({ running, queue, failure }: Omit<Loop, "state">): Loop["state"] =>
    running === 0 ? "no-worker" : paused.includes(queue) ? "paused" : failure ? "failing" : "running"
  return (yield* store.loops).map((loop) => ({ ...loop, state: stateOf(loop) }))
})

export const page = Effect.fnUntraced(function* (
  store: AdminStore,
  { limit = 1_000, ...filter }: Omit<ScheduleFilter, "cursor">,
  after?: string
): Effect.fn.Return<Recurring, StoreError> {
  // One more than the limit shows that there is a next page.
  const found = yield* store.schedules({ ...filter, after, limit: limit + 1 })
  const last = found.length > limit ? found[limit - 1] : undefined
  const next = last ? toCursor(joinName(last.name, last.key ?? undefined)) : null
  const total = after || last ? yield* store.countSchedules(filter) : found.length
  return { schedules: found.slice(0, limit), next, total, loops: yield* loops(store, (yield* store.controls).paused) }
})

export const list = Effect.fnUntraced(function* (store: AdminStore, input: ScheduleFilter) {
  const { cursor = "", ...filter } = yield* checkFilter(input)
  const after = Buffer.from(cursor, "hex").toString()
  if (toCursor(after) !== cursor || after.includes("\0")) {
    return yield* new InvalidInput({ message: "The cursor is not the `next` of a page of schedules." })
  }
  return yield* page(store, filter, after)
})

const namesSuggested = 20

const find = Effect.fnUntraced(function* (store: AdminStore, name: string, key: string | undefined) {
  const isName = required(aName)(name) === undefined && (key === undefined || aKey(key) === undefined)
  const found = isName ? (yield* store.schedules({ name: joinName(name, key), limit: 1 })).at(0) : undefined
  if (found) return found
  if (key !== undefined) {
    return yield* new NotFound({ message: `The job ${show(name)} has no stored schedule with this key.` })
  }
  const known = yield* store.schedules({ limit: namesSuggested })
  const names = new Set(known.map((each) => (each.key === null ? each.name : `${each.name} (give a key)`)))
  const some = known.length < namesSuggested ? "There are" : "The first are"
  const hint = names.size === 0 ? "" : ` ${some}: ${[...names].join(", ")}.`
  return yield* new NotFound({ message: `There is no schedule ${show(name)}.${hint}` })
})

export const runNow = Effect.fnUntraced(function* (store: AdminStore, name: string, key: string | undefined) {
  // With no worker to take it, a stored request would fire at some later start, when nobody expects it.
  if (!(yield* find(store, name, key)).active) {
    const lacking = key === undefined ? "declares the schedule" : "handles the job"
    return yield* new Refused({ message: `No live worker ${lacking} ${show(name)}. Start one first.` })
  }
  yield* store.requestRun(joinName(name, key))
})

export const remove = Effect.fnUntraced(function* (
  store: AdminStore,
  recurring: RecurringStore,
  name: string,
  key: string | undefined
) {
  const isLoop = key === undefined && (yield* store.loops).some((loop) => loop.name === name && loop.running === 0)
  if (isLoop) return yield* store.forgetLoop(name)
  if ((yield* find(store, name, key)).active && key === undefined) {
    return yield* new Refused({
      message: `A live worker declares the schedule ${show(name)}, and would make it again. Remove it from the code first.`
    })
  }
  yield* refuseForeignTransaction(recurring.remove(joinName(name, key)))
})
