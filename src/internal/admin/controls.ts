/** Pauses, overrides, holds and shared limits: what decides whether a job may start. */
import * as Effect from "effect/Effect"
import type { StoreError } from "../../Errors.ts"
import type { AdminStore } from "../store/admin.ts"
import { Holds } from "../store/adminFilters.ts"
import { Limits, type SharedLimit } from "../store/adminModel.ts"
import { limitNames } from "../store/limits.ts"
import { aName, aQueueName, type Check, required, show } from "../util/options.ts"
import { InvalidInput, NotFound } from "./errors.ts"
import { checker } from "./input.ts"
import { handlersOf, isKeyed } from "./status.ts"
import { limitProblem } from "./words.ts"

const checkName = (what: string, check: Check, name: string) => {
  const problem = required(check)(name)
  return problem === undefined
    ? Effect.void
    : Effect.fail(new InvalidInput({ message: `The ${what}'s name ${problem}.` }))
}

const checkLimits = checker(Limits)

export const setPaused = (store: AdminStore, queue: string, paused: boolean) =>
  Effect.andThen(checkName("queue", aQueueName, queue), () => store.setPaused(queue, paused))

export const overrideLimits = Effect.fnUntraced(function* (store: AdminStore, name: string, limits: Limits) {
  yield* checkName("job", aName, name)
  const given = Object.entries(yield* checkLimits(limits)).filter(([, limit]) => limit !== undefined)
  const keyed = isKeyed(handlersOf(yield* store.workers, name))
  const [message] = limitNames.flatMap((limit) => limitProblem({ name, keyed }, limit, limits[limit]) ?? [])
  if (message) return yield* new InvalidInput({ message })
  yield* store.setOverride(name, given.length === 0 ? undefined : Object.fromEntries(given))
})

export const release = Effect.fnUntraced(function* (store: AdminStore, input: Holds) {
  const { name, key } = yield* checker(Holds)(input)
  if (yield* store.release({ name, key })) return
  return yield* new NotFound({
    message: `There is no hold on ${key === undefined ? "" : "that key of "}${show(name)}.`
  })
})

/** A shared limit is known from the live workers that use it, and has the numbers of the newest. */
export const sharedLimits = Effect.fnUntraced(function* (
  store: AdminStore
): Effect.fn.Return<ReadonlyArray<SharedLimit>, StoreError> {
  const handlers = new Map(handlersOf(yield* store.workers).map((job) => [job.name, job]))
  const uses = [...handlers.values()].flatMap(({ name, shared }) =>
    Object.entries(shared).map(([limit, { by, ...limits }]) => ({ limit, by, limits, names: [name] }))
  )
  const buckets = uses.length === 0 ? [] : yield* store.buckets(uses)
  return [...new Map(uses.map(({ limit, limits }) => [limit, limits]))]
    .toSorted(([a], [b]) => (a < b ? -1 : 1))
    .map(([name, limits]) => ({
      name,
      limits,
      jobs: uses.flatMap(({ limit, names }) => (limit === name ? names : [])).toSorted(),
      buckets: buckets.filter(({ limit }) => limit === name)
    }))
})
