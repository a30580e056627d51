/**
 * The boundary between the engine and a store. Only encoded values cross it, each method is one atomic transition, and
 * no store holds any retry policy. Times are milliseconds: since the epoch on the store's clock, or from now.
 */
import type { PgClient } from "@effect/sql-pg/PgClient"
import type { Clock } from "effect/Clock"
import type * as Effect from "effect/Effect"
import type * as Redacted from "effect/Redacted"
import type * as Scope from "effect/Scope"
import type { SqlClient } from "effect/sql/SqlClient"
import type { ForeignTransaction, InvalidPayload, LeaseLost, StoreError } from "../../Errors.ts"
import type { AdminStore } from "./admin.ts"
import type { JournalStore } from "./journal.ts"
import type { BucketLimits } from "./limits.ts"
import type { MailboxStore } from "./mailbox.ts"
import type {
  Activity,
  Backlog,
  ClaimRequest,
  Completed,
  Ending,
  Enqueued,
  Failure,
  Fence,
  ListedJob,
  LivePool,
  NewJob,
  Place,
  Renewal,
  Report,
  SettleAndClaimResult,
  Settlement,
  StoredPayload
} from "./model.ts"
import type { RecurringStore } from "./recurring.ts"
import type { Signals } from "./signals.ts"
import type { Transactions } from "./transactions.ts"

export interface Store {
  readonly capabilities: Capabilities
  /** The database that holds it, if one does, with enough to open it again in a thread. */
  readonly sql?: SqlOrigin | undefined
  /** The clock that it keeps time by, unless that is a database's. */
  readonly clock?: Clock | undefined
  /** How long history is kept, as it stood when the store was opened. */
  readonly retention: number
  readonly transactions: Transactions
  readonly signals: Signals
  readonly producer: ProducerStore
  readonly worker: WorkerStore
  readonly recurring: RecurringStore
  readonly journal: JournalStore
  readonly admin: AdminStore
  readonly mailbox: MailboxStore
  /** The scope of its connections, if it has any. A finalizer added to it runs while they are still open. */
  readonly scope?: Scope.Scope | undefined
}

/** What the rest of Millrace may assume of a store. */
export interface Capabilities {
  /** Other processes use it too. Signals can then be lost and processes can die, so loops poll and pools report in. */
  readonly shared: boolean
  /** A call costs a round trip, so it pays to claim jobs ahead of the free slots. */
  readonly remote: boolean
  /** It runs one transaction at a time, so any call, a renewal included, may rightly wait for minutes. */
  readonly singleSession: boolean
}

export interface SqlOrigin extends Pick<Capabilities, "singleSession"> {
  /** A `PgClient` is a `SqlClient`, though its type leaves out the brand. */
  readonly client: PgClient & SqlClient
  readonly schema: string
  readonly migrate: boolean
  /** Unset if this process leaves it to the stored one. */
  readonly retention: number | undefined
  readonly directory?: string | undefined
  readonly keys?: Redacted.Redacted<ReadonlyArray<string>> | undefined
}

export interface ProducerStore {
  /** All or nothing, in the order given. Joins the open transaction. */
  readonly enqueue: (
    jobs: ReadonlyArray<NewJob>
  ) => Effect.Effect<ReadonlyArray<Enqueued>, InvalidPayload | ForeignTransaction | StoreError>
  /** Puts a job that was never enqueued straight into the DLQ. Joins the open transaction. */
  readonly insertDead: (job: NewJob, failure: Failure) => Effect.Effect<string, ForeignTransaction | StoreError>
  /**
   * Whether this call cancelled a live job (of that name, if one is given). A running job is only marked: it keeps its
   * place in every limit until its handler has stopped. Joins the open transaction.
   */
  readonly cancel: (id: string, name?: string) => Effect.Effect<boolean, ForeignTransaction | StoreError>
  /**
   * Waits for the job to end. `undefined` if there is no such job. With `expectHere`, the job is new and this process is
   * likely to work it, so the store need not ask the database at first.
   */
  readonly awaitEnd: (id: string, expectHere?: boolean) => Effect.Effect<Ending | undefined, StoreError>
  /** One page, by rising id, of the ended jobs (of one name, if given) that job `id` was enqueued after. Empty at the end. */
  readonly outcomes: (
    id: string,
    name: string | undefined,
    afterId: string | undefined
  ) => Effect.Effect<ReadonlyArray<Ending & StoredPayload>, StoreError>
  /** Stores the limits of one bucket of a shared limit, or removes them. Joins the open transaction. */
  readonly setBucket: (
    bucket: string,
    limits: BucketLimits | undefined
  ) => Effect.Effect<void, ForeignTransaction | StoreError>
  /** Every job of one name, by rising id. For tests: it is not paged. */
  readonly list: (name: string) => Effect.Effect<ReadonlyArray<ListedJob>, StoreError>
}

export interface WorkerStore {
  /** Writes outcomes, then claims. Sending a settlement again is harmless. */
  readonly settleAndClaim: (
    queue: string,
    settlements: ReadonlyArray<Settlement>,
    request: ClaimRequest | undefined
  ) => Effect.Effect<SettleAndClaimResult, StoreError>
  /**
   * Completes a job in the open transaction. If the claim is stale, that transaction can no longer commit. `again` says
   * that the claim was acked in it before: unless that ack has been rolled back, this one does nothing.
   */
  readonly ack: (
    fence: Fence,
    outcome: Completed,
    maxIdle: number,
    again: boolean
  ) => Effect.Effect<void, LeaseLost | ForeignTransaction | StoreError>
  /** Stores progress and log lines, apart from any open transaction. False if the claim is stale or its job is locked. */
  readonly report: (fence: Fence, report: Report) => Effect.Effect<boolean, StoreError>
  /** Replaces a running job's payload with the same one, in which the secrets are marked. */
  readonly protect: (job: Fence & { readonly payload: string }) => Effect.Effect<void, StoreError>
  /** Extends leases, and returns the claims that should stop. */
  readonly renew: (
    renewals: ReadonlyArray<Renewal>
  ) => Effect.Effect<ReadonlyArray<Fence & { readonly reason: "lost" | "cancelled" }>, StoreError>
  /** Recovers jobs whose lease ran out. Returns when there will be more to do, if it knows. */
  readonly recover: Effect.Effect<number | undefined, StoreError>
  /** Deletes some of the rows that are past their retention. Returns when there will be more to do, if it knows. */
  readonly prune: Effect.Effect<number | undefined, StoreError>
  readonly announce: (
    pools: ReadonlyArray<LivePool>,
    activity: ReadonlyArray<Activity>
  ) => Effect.Effect<void, StoreError>
  readonly leave: (ids: ReadonlyArray<string>) => Effect.Effect<void, StoreError>
  /** The waiting jobs of these names that are in none of the places given, counted by queue and name. */
  readonly elsewhere: (
    places: ReadonlyArray<Place>
  ) => Effect.Effect<ReadonlyArray<Place & { readonly count: number }>, StoreError>
  readonly backlog: Effect.Effect<ReadonlyArray<Backlog>, StoreError>
}
