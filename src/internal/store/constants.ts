/** Figures that every store applies alike. Times are in milliseconds. */

/** A job that has crashed this often is a suspect, and a process holds only one suspect at a time. */
export const suspectAt = 2

/** How many of its latest errors a job keeps, and how many of its latest skips a schedule does. */
export const errorsKept = 10
export const skipsKept = 20

/** A pool counts as live for this long after it last announced itself. */
export const presenceLasts = 20_000

/** How long operators still see a pool that stopped without leaving, and a continuous job that no worker runs. */
export const lostPoolKept = 60 * 60_000
export const idleLoopKept = 7 * 24 * 60 * 60_000

export const activityBucket = 10_000
export const activityKept = 24 * 60 * 60_000

export const outcomesPage = 200

/** A claim, or a page of outcomes, ends with the row that takes it past this many bytes of JSON. */
export const batchBytes = 16_000_000

export const defaultRetention = 7 * 24 * 60 * 60_000

export const leaseExpired = "The lease ran out: the worker died, froze or lost the database."
export const cancelledReason = "The job was cancelled."

/** Why a job was cancelled by another's ending. The two `%s` are that job's id and its ending, in words. */
export const cancelledAfter = "It was to run after job %s, which %s."
export const endingWords = { cancelled: "was cancelled", purged: "was purged", failed: "failed" } as const

export const logsKept = 200

/** Stands in the place of an erased job's outcome, wherever another job holds that. */
export const erasedReason = "The job was erased."

/** How long room under a shared limit is kept for the job name that has waited longest, in milliseconds. */
export const offerLasts = 250
