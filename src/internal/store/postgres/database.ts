import * as Effect from "effect/Effect"
import type { Signal } from "../signals.ts"
import type { SqlOrigin } from "../Store.ts"
import type { Query, Transactions } from "../transactions.ts"
import type { Notifications } from "./notifications.ts"

/** What the parts of the PostgreSQL store share. */
export interface Database {
  readonly origin: SqlOrigin
  /** The schema's name, quoted. */
  readonly s: string
  /** The application's pool, joining the fiber's transaction on it. */
  readonly app: Query
  /** The engine's connections for claims and maintenance. */
  readonly engine: Query
  /** The engine's connections for renewals, which must not wait behind a claim. If they fail, those for claims are used. */
  readonly leases: Query
  readonly transactions: Transactions
  readonly signals: Notifications
}

/** Sends a signal once a change made through `app` has committed, which is at once unless a transaction is open. */
export const signalOnCommit = ({ origin, signals }: Database, signal: Signal): Effect.Effect<void> =>
  origin.client.afterCommit(Effect.sync(() => signals.send(signal)))
