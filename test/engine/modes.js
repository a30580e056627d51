import { Effect } from "effect"
import { WorkerConfig } from "millrace"

const settle = (handler) => (claim) => Effect.flatMap(handler(claim.payload, claim.attempt), claim.ack)

/** For each handler mode, a function that makes a config of a plain `(payload, attempt) => effect`. */
export const modes = {
  make: WorkerConfig.make,
  transactional: WorkerConfig.transactional,
  manual: (job, handler, options) => WorkerConfig.manual(job, settle(handler), options),
  batched: (job, handler, options) =>
    WorkerConfig.batched(job, (claims) => Effect.forEach(claims, settle(handler)), { batchSize: 1, ...options })
}
