import * as Context from "effect/Context"

/** In milliseconds. The cluster's own defaults take half a minute to fail over, and ten seconds to find a message. */
export const Timings = Context.Reference("millrace/cluster/Timings", {
  defaultValue: () => ({
    /** How long a silent runner keeps its shards. Most of the time that a failover takes. */
    runnerExpiry: 5000,
    /** How long a silent runner keeps a transaction. Shorter, so that its row locks are gone when its shards move. */
    transactionExpiry: 3000,
    /** How often to look for what no wake-up announced: messages, replies and other runners. */
    poll: 500,
    /** How long a message may be marked as read while no actor here is working on it. */
    strandedAfter: 2000,
    /** How long an actor without messages stays in memory. */
    idle: 5000,
    /** How long a processed message is kept, for an asker that has yet to read its reply. */
    retention: 3_600_000,
    pruneEvery: 60_000
  })
})
