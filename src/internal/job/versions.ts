/** Reads what an earlier version of a definition has stored. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import type { StoredPayload } from "../store/model.ts"
import { describe } from "../util/failure.ts"
import { aFunction, aName, aQueueName, type Check, problemsOf, required, show } from "../util/options.ts"
import type { Definition } from "./definition.ts"
import { toPlainJson } from "./plainJson.ts"

/** For each old version, a function from its payload's JSON to that of the next version. */
export type Upgrades = { readonly [from: number]: (old: never) => unknown }

export const upgradeProblems = (version = 1, upgrade: Upgrades = {}): Array<string> => {
  if (!Number.isInteger(version) || version < 1 || version > 1000) return []
  const steps = Array.from({ length: version - 1 }, (_, index) => [index + 1, required(aFunction)])
  if (version === 1 && Object.keys(Object(upgrade)).length > 0) return ["upgrade needs a version above 1"]
  return problemsOf(Object.fromEntries(steps), upgrade, "upgrade.")
}

export const someFormer: Check = (value) => {
  if (value === undefined) return undefined
  if (!Array.isArray(value)) return `must be an array such as [{ name: "old" }], but is ${show(value)}`
  const problems = value.flatMap((former) => problemsOf({ name: aName, queue: aQueueName }, former))
  if (problems.length > 0) return `has a bad entry: ${problems[0]}`
  return value.some(({ name, queue }) => Predicate.isUndefined(name ?? queue))
    ? "has an entry with no name and no queue"
    : undefined
}

/** Takes a stored payload through each upgrade in turn, and decodes it. */
export const decodePayload = (
  definition: Definition,
  { payload, version = 1 }: StoredPayload
): Effect.Effect<unknown, string> => {
  if (version === definition.version) return definition.payload.decode(payload)
  if (version > definition.version)
    return Effect.fail(`it is of version ${version}, and this process has ${definition.version}`)
  const upgraded = Effect.try({
    try: () => definition.upgrade[version]((payload && JSON.parse(payload)) as never),
    catch: (error) => `it threw: ${describe(error).message}`
  })
  return Effect.flatMap(upgraded, toPlainJson).pipe(
    Effect.mapError((problem) => `upgrade.${version} gave no payload: ${problem}`),
    Effect.flatMap((json) => decodePayload(definition, { payload: json, version: version + 1 }))
  )
}
