/**
 * The boundary between the engine and a store. Only encoded values cross it, each method is one atomic transition, and
 * no store holds any retry policy. Times are milliseconds: since the epoch on the store's clock, or from now.
 */
import type { PgClient } from "@effect/sql-pg/PgClient"
import type { Clock } from "effect/Clock"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { AdminStore } from "./admin.ts"
import type { ProducerStore } from "./producer.ts"
import type { RecurringStore } from "./recurring.ts"
import type { Signals } from "./signals.ts"
import type { Transactions } from "./transactions.ts"
import type { WorkerStore } from "./worker.ts"

export interface Store {
  readonly origin: Origin
  readonly transactions: Transactions
  readonly signals: Signals
  readonly producer: ProducerStore
  readonly worker: WorkerStore
  readonly recurring: RecurringStore
  readonly admin: AdminStore
  /** The scope of its connections, if it has any. A finalizer added to it runs while they are still open. */
  readonly scope?: Scope.Scope | undefined
}

/** What kind of store this is, with enough to open it again in a thread. */
export type Origin = { readonly kind: "memory"; readonly clock?: Clock } | SqlOrigin

export interface SqlOrigin {
  /** `embedded` runs one transaction at a time, so there a statement may rightly wait for minutes. */
  readonly kind: "postgres" | "embedded"
  /** A `PgClient` is a `SqlClient`, though its type leaves out the brand. */
  readonly client: PgClient & SqlClient
  readonly schema: string
  readonly migrate: boolean
  readonly retention: number
  readonly directory?: string | undefined
}
