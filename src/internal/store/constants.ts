/** Figures that every store applies alike. Times are in milliseconds. */

import type { Limits } from "./model.ts"

/** A job that has crashed this often is a suspect, and a process holds only one suspect at a time. */
export const suspectAt = 2

/**
 * The sliding windows of `maxPerSecond` and `maxPerMinute`. The padding covers the varying time from a claim to the
 * call that the handler makes, so that the service being called counts no more than the limit either.
 */
export const secondWindow = 1_060
export const minuteWindow = 60_500

export const isThrottled = (limits: Limits): boolean =>
  Boolean(limits.maxPerSecond ?? limits.maxPerMinute ?? limits.keyMaxPerSecond ?? limits.keyMaxPerMinute)

/** How much of that padding a late claim may use up. The rest is for its jobs to start one after another. */
export const slackUnder = (limits: Limits): number => ((limits.maxPerSecond ?? limits.keyMaxPerSecond) ? 35 : 450)

/** How many of its latest errors a job keeps, and how many of its latest skips a schedule does. */
export const errorsKept = 10
export const skipsKept = 20

/** A pool counts as live for this long after it last announced itself. */
export const presenceLasts = 20_000

export const activityBucket = 10_000
export const activityKept = 24 * 60 * 60_000

export const outcomesPage = 200

export const defaultRetention = 7 * 24 * 60 * 60_000

export const leaseExpired = "The lease ran out: the worker died, froze or lost the database."
export const cancelledReason = "The job was cancelled."
