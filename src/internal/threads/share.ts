import * as Context from "effect/Context"

/** One thread's part of what all the threads share. */
export interface Share {
  /** The most connections that a pool in this thread may open. */
  readonly connections: number
}

/** This thread's share, or `undefined` on the main thread. */
export const ThreadShare = Context.Reference<Share | undefined>("millrace/threads/ThreadShare", {
  defaultValue: () => undefined
})

export const maxTasksPerThread = 10_000

/** So many that only the pools' slots limit a thread. Any lower, and one queue could take the seats of another. */
export const defaultTasksPerThread = maxTasksPerThread

/** Splits the budget evenly. Two is the least that lets a handler make a query beside its open transaction. */
export const shareOf = (maxConnections: number, size: number): Share => ({
  connections: Math.max(2, Math.floor(maxConnections / size))
})
