import * as Context from "effect/Context"

/** In milliseconds. The cluster's own defaults take half a minute to fail over. */
export const Timings = Context.Reference("millrace/actors/Timings", {
  defaultValue: () => ({
    /** How long a silent runner keeps its shards. Most of the time that a failover takes. */
    runnerExpiry: 5000,
    /** How long a silent host keeps a transaction. Shorter, so that its row locks are gone when its shards move. */
    transactionExpiry: 3000,
    /** How often to look for what no signal announced: messages, replies and other runners. */
    poll: 250,
    /** How often a host reports that it is alive, and looks again at the actors that it could not handle. */
    report: 5000,
    /** How long a reply is kept for an asker that has not collected it. */
    retention: 3_600_000
  })
})
