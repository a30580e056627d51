/** Limits as users write them, and their translation to the store's. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { InvalidPayload } from "../../Errors.ts"
import type { Limits as LimitOptions } from "../../Job.ts"
import { JobStore } from "../../JobStore.ts"
import { type BucketLimits, bucketOf, type Limits, limitsOn, type SharedLimit } from "../store/limits.ts"
import { aFunction, aKey, type Check, must, problemsOf, required, show, wholeFrom } from "../util/options.ts"

export const limitsShape = {
  maxConcurrency: wholeFrom(1),
  throughput: { maxPerSecond: wholeFrom(1), maxPerMinute: wholeFrom(1) }
}

const flatten = ({ most, rates }: (typeof limitsOn)["name" | "key"], options: LimitOptions | undefined): Limits => ({
  [most]: options?.maxConcurrency,
  [rates[0]]: options?.throughput?.maxPerSecond,
  [rates[1]]: options?.throughput?.maxPerMinute
})

export const toLimits = (own: LimitOptions, perKey: (LimitOptions & Pick<Limits, "ordered">) | undefined): Limits => ({
  ...flatten(limitsOn.name, own),
  ...flatten(limitsOn.key, perKey),
  ordered: perKey?.ordered || undefined
})

export const toBucketLimits = (options: LimitOptions): BucketLimits =>
  Object.fromEntries(Object.entries(flatten(limitsOn.name, options)).filter(([, limit]) => limit !== undefined))

export const LimitTypeId = "~millrace/Limit"

export interface Shared {
  readonly [LimitTypeId]: { readonly name: string; readonly limits: BucketLimits }
}

export type SharedUse<Payload = never> = Shared | { readonly limit: Shared; readonly by: (payload: Payload) => string }

const isShared = (value: unknown): value is Shared => Predicate.hasProperty(value, LimitTypeId)

const useShape = { limit: required(must("a Limit", isShared)), by: required(aFunction) }

const nameOf = (use: SharedUse): string => (isShared(use) ? use : use.limit)[LimitTypeId].name

export const someLimits: Check = (value) => {
  if (value === undefined) return undefined
  if (!Array.isArray(value) || value.length > 16) return "must be an array of at most 16 limits"
  const [problem] = value.flatMap((use) => (isShared(use) ? [] : problemsOf(useShape, use)))
  if (problem) return `must each be a Limit or { limit, by }: ${problem}`
  const repeated = value.map(nameOf).find((name, index, names) => names.indexOf(name) < index)
  return repeated && `name ${show(repeated)} twice`
}

/** What the store is told of a job's shared limits, and the functions that give its keys under them. */
export const toShared = (uses: ReadonlyArray<SharedUse> = []) => ({
  shared:
    uses.length === 0
      ? undefined
      : Object.fromEntries(
          uses.map((use): [string, SharedLimit] => [
            nameOf(use),
            { ...(isShared(use) ? use : use.limit)[LimitTypeId].limits, by: !isShared(use) }
          ])
        ),
  // They are only ever called with what the payload's schema made.
  bucketsOf: uses.flatMap((use) =>
    isShared(use) ? [] : [[nameOf(use), use.by as (payload: unknown) => string] as const]
  )
})

export const setBucket = Effect.fnUntraced(function* (limit: string, key: string, given: LimitOptions | undefined) {
  const problems = [
    ...problemsOf({ key: aKey }, { key }),
    ...(given === undefined ? [] : problemsOf(limitsShape, given))
  ]
  if (problems.length > 0)
    return yield* new InvalidPayload({ message: `Limit ${show(limit)} was not changed: ${problems.join("; ")}` })
  yield* (yield* JobStore).producer.setBucket(bucketOf(limit, key), given && toBucketLimits(given))
})
