/** The service that holds the jobs. `PgStore`, `EmbeddedStore` and `MemoryStore` each provide it. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { StoreError } from "./Errors.ts"
import type { Store } from "./internal/store/Store.ts"

/**
 * The service that stores jobs. Its members are internal and may change in any release: use `Job`, `WorkerPool` and
 * `Admin`.
 */
export class JobStore extends Context.Service<JobStore, Store>()("millrace/JobStore") {}

/**
 * Runs an effect in a transaction that enqueues and acks join. On PostgreSQL this is `sql.withTransaction` of the
 * store's client. Unlike that, it also works on the memory store.
 *
 * **Example**
 *
 * ```ts
 * import { Effect } from "effect"
 * import { Job, JobStore, MemoryStore } from "millrace"
 *
 * const Charge = Job.make("charge")
 * const Ship = Job.make("ship")
 *
 * // Both jobs are stored, or neither.
 * const order = JobStore.withTransaction(Effect.andThen(Charge.enqueue(), Ship.enqueue()))
 * await Effect.runPromise(Effect.provide(order, MemoryStore.layer))
 * ```
 */
export const withTransaction = <A, E, R>(
  effect: Effect.Effect<A, E, R>
): Effect.Effect<A, E | StoreError, R | JobStore> => Effect.flatMap(JobStore, (store) => store.transactions.run(effect))
