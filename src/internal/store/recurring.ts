/** The store's contract for schedules and continuous jobs. */
import type * as Effect from "effect/Effect"
import type { StoreError } from "../../Errors.ts"
import type { NewJob } from "./model.ts"

export interface Declaration {
  readonly name: string
  readonly queue: string
  readonly job: string
  readonly expression: string
  readonly zone: string
  /** The same for two declarations exactly when they have the same ticks. */
  readonly version: string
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
  readonly ticks: ReadonlyArray<{ readonly at: number; readonly job: NewJob }>
  readonly skips: ReadonlyArray<Skip>
  /** With `skip`, the ticks are skipped while the schedule's last job is live, and otherwise run one after another. */
  readonly overlap: "skip" | "allow"
  /** Answers an operator's request to run now, and happens only if that request is still open. */
  readonly requested: boolean
  /** Deals with the handover, and happens only if that is still open. */
  readonly handover?: boolean | undefined
}

export interface LoopLease {
  readonly name: string
  readonly queue: string
  /** Each holder asks for one of the name's slots. */
  readonly slot: number
  readonly holder: string
  readonly lease: number
}

export interface RecurringStore {
  /**
   * Stores a new schedule, or takes over one whose stored version no live pool declares, starting from now.
   * Its waiting ticks move to the queue that it names.
   */
  readonly declare: (
    schedules: ReadonlyArray<Declaration>
  ) => Effect.Effect<{ readonly now: number; readonly states: ReadonlyArray<ScheduleState> }, StoreError>
  /** Moves the cursor and enqueues the ticks together, unless the cursor or version is no longer the one given. */
  readonly advance: (advance: Advance) => Effect.Effect<"advanced" | "overlapped" | "stale", StoreError>
  /** Takes the slot if it is free, or renews it for its holder. */
  readonly leaseLoop: (
    request: LoopLease
  ) => Effect.Effect<{ readonly held: boolean; readonly paused: boolean }, StoreError>
  readonly releaseLoop: (request: LoopLease) => Effect.Effect<void, StoreError>
}
