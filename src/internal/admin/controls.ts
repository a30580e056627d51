import * as Effect from "effect/Effect"
import type { AdminStore } from "../store/admin.ts"
import { Holds, Limits } from "../store/adminModel.ts"
import { aName, aQueueName, type Check, required, show } from "../util/options.ts"
import { InvalidInput, NotFound } from "./errors.ts"
import { checker } from "./input.ts"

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
  yield* store.setOverride(name, given.length === 0 ? undefined : Object.fromEntries(given))
})

export const release = Effect.fnUntraced(function* (store: AdminStore, input: Holds) {
  const { name, key } = yield* checker(Holds)(input)
  if (yield* store.release({ name, key })) return
  return yield* new NotFound({
    message: `There is no hold on ${key === undefined ? "" : "that key of "}${show(name)}.`
  })
})
