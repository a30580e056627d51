/**
 * The store's contract for schedules and continuous jobs. A schedule is declared, by the code of a pool, or stored, by a
 * call that gives its job too. Both kinds are the same record, and `advance` enqueues the ticks of both.
 */
import type * as Effect from "effect/Effect"
import type { ForeignTransaction, StoreError } from "../../Errors.ts"
import type { NewJob } from "./model.ts"

export type CatchUp = "latest" | "none" | "all"
export type Overlap = "skip" | "allow"

/** A stored schedule's name in the store is that of its job, a line break, and its key. No other name has a line break. */
export const joinName = (name: string, key: string | undefined): string =>
  key === undefined ? name : `${name}\n${key}`

export const splitName = (joined: string): { readonly name: string; readonly key: string | null } => {
  const at = joined.indexOf("\n")
  return at === -1 ? { name: joined, key: null } : { name: joined.slice(0, at), key: joined.slice(at + 1) }
}

export interface Declaration {
  readonly name: string
  readonly queue: string
  readonly job: string
  readonly expression: string
  readonly zone: string
  /** The same for two declarations exactly when they have the same ticks. */
  readonly version: string
}

export interface StoredSchedule extends Pick<Declaration, "name" | "expression" | "zone" | "version"> {
  /** What each tick enqueues. */
  readonly template: NewJob
  readonly catchUp: CatchUp
  readonly overlap: Overlap
  /** The first tick after a recent time. If the store's clock is between the two, no worker has to work it out. */
  readonly first: { readonly after: number; readonly at: number }
}

export interface Handover extends Pick<Declaration, "expression" | "zone"> {
  readonly from: number
}

export interface ScheduleState {
  /** False while a live process declares another version, which is the stored one. */
  readonly active: boolean
  /** Every tick up to this time has been dealt with. */
  readonly cursor: number
  readonly nextAt: number | undefined
  readonly runRequested: boolean
  /** After a takeover: the version before, whose ticks from `from` until the cursor have not been dealt with. */
  readonly handover?: Handover | undefined
}

export interface DueSchedule extends Omit<StoredSchedule, "template" | "first">, Omit<ScheduleState, "active"> {
  /** The size of its payload. */
  readonly bytes: number
}

export interface DueRequest {
  /** The jobs that a pool has handlers for, and its queue. */
  readonly jobs: ReadonlyArray<string>
  readonly queue: string
  /** For each job. */
  readonly limit: number
  /** Whether to move the ticks of their stored schedules that wait in another queue to this one. */
  readonly moveTicks: boolean
}

export interface Due {
  readonly now: number
  /** Each job's longest due first. Leaves out those that a transaction has locked. */
  readonly schedules: ReadonlyArray<DueSchedule>
  /** When the earliest is or was due, locked or not. */
  readonly nextAt: number | undefined
}

/** A run of ticks that got no job. */
export interface Skip {
  readonly from: number
  readonly to: number
  readonly count: number
  readonly reason: "missed" | "overlap" | "payload"
}

export interface Advance {
  readonly name: string
  readonly version: string
  readonly from: number
  readonly to: number
  readonly nextAt: number
  /** The queue that the ticks go to. */
  readonly queue: string
  /** A stored schedule's ticks have no `job`: they get its template. */
  readonly ticks: ReadonlyArray<{ readonly at: number; readonly job?: NewJob | undefined }>
  readonly skips: ReadonlyArray<Skip>
  /** With `skip`, the ticks are skipped while the schedule's last job is live, and otherwise run one after another. */
  readonly overlap: Overlap
  /** Carries out an operator's request to run now, and happens only if that request is still open. */
  readonly requested: boolean
  /** Deals with the handover, and happens only if that is still open. */
  readonly handover?: boolean | undefined
}

/** `stale`: the cursor or version is no longer the one given, or a transaction has the schedule locked. */
export type Advanced = "advanced" | "overlapped" | "stale"

export interface LoopLease {
  readonly name: string
  readonly queue: string
  /** Each holder asks for one of the name's slots. */
  readonly slot: number
  readonly holder: string
  readonly lease: number
  /** Set if its last iteration failed. `count` is how many have failed in a row. */
  readonly failure?: { readonly count: number; readonly message: string } | undefined
}

export interface RecurringStore {
  /**
   * Stores a new schedule, or takes over one whose stored version no live pool declares, starting from now.
   * Its waiting ticks move to the queue that it names.
   */
  readonly declare: (
    schedules: ReadonlyArray<Declaration>
  ) => Effect.Effect<{ readonly now: number; readonly states: ReadonlyArray<ScheduleState> }, StoreError>
  /**
   * Makes or replaces a stored schedule. It starts from now if it is new or its version has changed, and otherwise keeps
   * its cursor. Joins the open transaction.
   */
  readonly put: (schedule: StoredSchedule) => Effect.Effect<void, ForeignTransaction | StoreError>
  /** Deletes a schedule, if there is one. Ticks that are enqueued stay. Joins the open transaction. */
  readonly remove: (name: string) => Effect.Effect<void, ForeignTransaction | StoreError>
  /** Deletes the stored schedules whose template has this tag, and returns how many. */
  readonly eraseTagged: (tag: string) => Effect.Effect<number, StoreError>
  /** The stored schedules that have a tick due, a handover, a request to run, or no `nextAt` yet. */
  readonly due: (request: DueRequest) => Effect.Effect<Due, StoreError>
  /** Moves each schedule's cursor and enqueues its ticks, in one commit. */
  readonly advance: (advances: ReadonlyArray<Advance>) => Effect.Effect<ReadonlyArray<Advanced>, StoreError>
  /** Takes the slot if it is free, or renews it for its holder. */
  readonly leaseLoop: (
    request: LoopLease
  ) => Effect.Effect<{ readonly held: boolean; readonly paused: boolean }, StoreError>
  /** Ends the lease. The slot stays known, so that operators see a continuous job that has no worker. */
  readonly releaseLoop: (request: LoopLease) => Effect.Effect<void, StoreError>
}
