/** The limits on a job name, as stores take them. It imports nothing, because the dashboard's page bundles it. */

/** Every limit, with the words that follow its number. */
export const limitUnits = {
  maxConcurrency: "at once",
  maxPerSecond: "a second",
  maxPerMinute: "a minute",
  keyMaxConcurrency: "at once per key",
  keyMaxPerSecond: "a second per key",
  keyMaxPerMinute: "a minute per key"
} as const

export type LimitName = keyof typeof limitUnits

// The record's type has exactly these keys.
export const limitNames = Object.keys(limitUnits) as ReadonlyArray<LimitName>

/** The limits on the whole name and those on each of its keys. Each `rates` is for a second, then for a minute. */
export const limitsOn = {
  name: { most: "maxConcurrency", rates: ["maxPerSecond", "maxPerMinute"] },
  key: { most: "keyMaxConcurrency", rates: ["keyMaxPerSecond", "keyMaxPerMinute"] }
} as const

export const rateNames = [...limitsOn.name.rates, ...limitsOn.key.rates]

/** The fields of an operator's override replace these one by one, and `null` lifts a limit. */
export type Limits = { readonly [Name in LimitName]?: number | null | undefined } & {
  readonly ordered?: boolean | undefined
}

/**
 * The sliding windows of the two rates, in milliseconds. The padding covers the varying time from a claim to the call
 * that the handler makes, so that the service being called counts no more than the limit either.
 */
export const secondWindow = 1_060
export const minuteWindow = 60_500

export const isThrottled = (limits: Limits): boolean => rateNames.some((name) => limits[name] != null)

/** How much of that padding a late claim may use up. The rest is for its jobs to start one after another. */
export const slackUnder = (limits: Limits): number => ((limits.maxPerSecond ?? limits.keyMaxPerSecond) ? 35 : 450)
