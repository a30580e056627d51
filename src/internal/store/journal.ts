/** The store's contract for runs. A run is a job with a journal: named entries, of which the first write wins. */
import type * as Effect from "effect/Effect"
import type { ForeignTransaction, LeaseLost, StoreError } from "../../Errors.ts"
import type { Ending, Fence, JobState, NewJob } from "./model.ts"

export interface NewEntry {
  readonly name: string
  /** JSON text with no line break in it. */
  readonly value: string
}

export interface Entry extends NewEntry {
  readonly at: number
}

export interface Checkpoint extends NewEntry {
  /** If this is still the latest checkpoint when the job is retried from the DLQ, it is dropped. */
  readonly failed?: boolean | undefined
  /** Gives the job its retries back, and forgets its crashes. */
  readonly resetAttempts?: boolean | undefined
  /** Someone else may be writing this name in an open transaction, which must not hold up other runs' checkpoints. */
  readonly contended?: boolean | undefined
}

export interface StoredJournal {
  /** The store's time. */
  readonly now: number
  /** The key that the run was started with, if any. */
  readonly key: string | undefined
  /** Oldest first. Reading stops with the entry that passes `maxEntries` or `maxJournalBytes`. */
  readonly entries: ReadonlyArray<Entry>
}

/** A run by its job's name and its key, which name it from before its start until its job is pruned or purged. */
export interface RunKey {
  readonly name: string
  readonly key: string
}

export interface Start {
  readonly job: NewJob
  /** With a key, the job is enqueued only if there is no such run. */
  readonly key?: string | undefined
  /**
   * The run that starts it. Its journal gets `started`, as `{ id }`, and when the job ends in any way but dead, `ended`,
   * as `{ state, result, reason }`.
   */
  readonly parent?: (Fence & { readonly started: string; readonly ended: string }) | undefined
}

export interface FoundRun extends Omit<Ending, "state"> {
  readonly state: JobState
  /** Whether it is waiting for an entry or a timer. */
  readonly suspended: boolean
}

/** `duplicate`: the journal has that name already. `ended`: the job is in history. */
export type Signalled = "stored" | "duplicate" | "ended" | "not-found"

interface SignalOptions {
  /** Keeps the entry for a run of that key that has not started, for as long as history is kept. */
  readonly reserve?: boolean | undefined
  /** Replaces the entry, if the job is dead. */
  readonly replace?: boolean | undefined
}

type Fenced<A> = Effect.Effect<A, LeaseLost | ForeignTransaction | StoreError>

/** Every write joins the open transaction. After a stale claim's write, that transaction can no longer commit. */
export interface JournalStore {
  /** Returns the job's id. Repeating it with a key or a parent is harmless. */
  readonly start: (start: Start, maxIdle?: number) => Fenced<string>
  readonly read: (id: string) => Effect.Effect<StoredJournal, StoreError>
  /** Returns the entries that have these names. */
  readonly look: (id: string, names: ReadonlyArray<string>) => Effect.Effect<ReadonlyArray<Entry>, StoreError>
  /** A write by the claim that holds the job. It wakes nobody. `maxIdle` is as for `ack`. */
  readonly checkpoint: (fence: Fence, entry: Checkpoint, maxIdle: number) => Fenced<void>
  /** A write by anyone. It readies the job if that is suspended on this name, and signals the topic `journal`. */
  readonly signal: (
    run: string | RunKey,
    entry: NewEntry,
    options?: SignalOptions
  ) => Effect.Effect<Signalled, ForeignTransaction | StoreError>
  /** Readies the job if that is suspended on this name, as a signal would, but writes no entry. */
  readonly wake: (id: string, name: string) => Effect.Effect<void, ForeignTransaction | StoreError>
  /** The name of the job that a signal to this id would reach. Reads in the open transaction. */
  readonly nameOf: (id: string) => Effect.Effect<string | undefined, ForeignTransaction | StoreError>
  readonly find: (run: RunKey) => Effect.Effect<FoundRun | undefined, StoreError>
}

export const maxEntries = 10_000
export const maxJournalBytes = 32 * 1024 * 1024
