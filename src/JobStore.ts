/** The service that holds the jobs. `PgStore`, `EmbeddedStore` and `MemoryStore` each provide it. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { StoreError } from "./Errors.ts"
import type { Store } from "./internal/store/Store.ts"

/** Its members are Millrace's own business and may change in any release: use `Job`, `WorkerPool` and `Admin`. */
export class JobStore extends Context.Service<JobStore, Store>()("millrace/JobStore") {}

/**
 * Runs an effect in a transaction that enqueues and acks join. On PostgreSQL this is `sql.withTransaction` of the
 * store's client; unlike that, it also works on the memory store with no database at all.
 */
export const withTransaction = <A, E, R>(
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, E | StoreError, R | JobStore> => Effect.flatMap(JobStore, (store) => store.transactions.run(effect))
