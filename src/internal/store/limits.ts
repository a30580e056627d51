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

export const limitRange = { minimum: 1, maximum: 2 ** 31 - 1 }
export const limitAdvice = "A limit must be a whole number from 1 to 2,147,483,647"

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
  /** By the limit's name. */
  readonly shared?: Readonly<Record<string, SharedLimit>> | undefined
}

/** The limits on each bucket of a shared limit. Those that are stored for one bucket replace them one by one. */
export type BucketLimits = Pick<Limits, "maxConcurrency" | "maxPerSecond" | "maxPerMinute">

/** Without `by`, all the jobs that name it are in one bucket, whose key is empty. */
export type SharedLimit = BucketLimits & { readonly by: boolean }

export const bucketOf = (limit: string, key: string): string => `${limit}\n${key}`

/**
 * The sliding windows of the two rates, in milliseconds. The padding covers the varying time from a claim to the call
 * that the handler makes, so that the service being called counts no more than the limit either.
 */
export const secondWindow = 1_060
export const minuteWindow = 60_500

/** Whether any of its limits, its own or shared, has a rate for a second (0) or for a minute (1). */
export const hasRate = (limits: Limits, window: 0 | 1): boolean =>
  [limits, ...Object.values(limits.shared ?? {})].some(
    (each: Limits) => (each[limitsOn.name.rates[window]] ?? each[limitsOn.key.rates[window]]) != null
  )

export const isThrottled = (limits: Limits): boolean => hasRate(limits, 0) || hasRate(limits, 1)

/** How much of that padding a late claim may use up. The rest is for its jobs to start one after another. */
export const slackUnder = (limits: Limits): number => (hasRate(limits, 0) ? 35 : 450)
