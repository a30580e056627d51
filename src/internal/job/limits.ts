/** Limits as users write them, and their translation to the store's. */
import type { Limits as LimitOptions } from "../../Job.ts"
import { type Limits, limitsOn } from "../store/limits.ts"
import { wholeFrom } from "../util/options.ts"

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
