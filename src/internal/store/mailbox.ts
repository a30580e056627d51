/** The actors' part of the store's contract: their messages, states and replies. Payloads and states are JSON text. */
import * as Data from "effect/Data"
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { hash } from "node:crypto"
import type { ForeignTransaction, StoreError } from "../../Errors.ts"
import type { NewJob } from "./model.ts"

export interface Address {
  /** The name given to `Actor.make`. */
  readonly actor: string
  readonly id: string
}

/** One string for an address. An actor's name has no slash, so it is unambiguous. */
export const keyOf = ({ actor, id }: Address): string => `${actor}/${id}`

export const addressOf = (key: string): Address => {
  const slash = key.indexOf("/")
  return { actor: key.slice(0, slash), id: key.slice(slash + 1) }
}

export const shardCount = 256

/** From 0. The SQL computes the same number. */
export const shardOf = (key: string): number => hash("sha256", key, "buffer")[0]

/** The job that a delayed or dead message is. */
export const messageJob = { queue: "millrace-actors", name: "actor-message" }

/** The dedupe key of a timer's job. Without a name, it is the start of the keys of all the actor's timers. */
export const timerKey = (key: string, name?: string): string =>
  `${Buffer.byteLength(key)}:${key}${name === undefined ? "" : `=${name}`}`

/** A page of a mailbox ends with the message that takes it past this many bytes. */
export const pageBytes = 1_000_000

export interface NewMessage {
  readonly key: string
  readonly tag: string
  readonly payload: string
  /** What its reply is stored under, if someone waits for one. */
  readonly ask?: string | undefined
  /** The name of the timer that sent it. */
  readonly timer?: string | undefined
  /** The sender's span, as a W3C `traceparent`. */
  readonly trace?: string | undefined
}

export interface StoredMessage extends Omit<NewMessage, "key" | "timer"> {
  readonly id: number
  /** The attempts that have used a retry. */
  readonly attempts: number
  readonly crashes: number
}

export interface StoredState {
  readonly text: string
  readonly version: number
}

export interface ReadRequest {
  /** The `position` of the read before. The messages that have committed since then are news. */
  readonly since: string | undefined
  /** Only actors of these names, in these shards, are read. */
  readonly actors: ReadonlyArray<string>
  readonly shards: ReadonlyArray<number> | undefined
  /** Mailboxes to read from a given id, whether they have news or not. They get the first share of `bytes`. */
  readonly wanted: ReadonlyArray<{ readonly key: string; readonly low: number }>
  /** Reads a mailbox that is not in `wanted` from its start, and not from its news. */
  readonly whole: boolean
  /** Also reads some of the mailboxes whose keys follow this one. */
  readonly sweepAfter: string | undefined
  /** The most messages in a page. */
  readonly each: number
  readonly bytes: number
}

/** A part of a mailbox: all that it holds from the id `low` until `next`, in order. */
export interface Page {
  readonly key: string
  readonly low: number
  /** Absent if the read had no room left for this mailbox, and so are the fields below. */
  readonly messages?: ReadonlyArray<StoredMessage> | undefined
  /** Absent at the end of the mailbox. */
  readonly next?: number | undefined
  readonly state?: StoredState | undefined
  /** Changes whenever anyone writes the state. Absent if there is none. */
  readonly stamp?: string | undefined
}

export interface ReadResult {
  readonly position: string
  /** There was too much news to list. The pages start at the start of their mailboxes, and others are missing. */
  readonly overflowed: boolean
  /** Where the sweep goes on. Absent at its end. */
  readonly sweepAfter: string | undefined
  readonly pages: ReadonlyArray<Page>
}

/** The result of a turn. */
export interface Handled {
  readonly id: number
  readonly ask: string | undefined
  readonly reply: string
  /** `undefined` leaves the state as it is, and `null` deletes it, in a turn that has called `remove`. */
  readonly state: StoredState | null | undefined
}

/** What a handler has sent and enqueued without opening its transaction. */
export interface Output {
  readonly tells: Array<NewMessage>
  readonly jobs: Array<NewJob & { readonly id: string }>
  bytes: number
}

/** Consecutive turns of one actor, which started from the state with this stamp. */
export interface Batch {
  readonly key: string
  readonly stamp: string | undefined
  readonly turns: ReadonlyArray<Handled & { readonly output?: Output }>
}

/** The turn may not have committed, and its message is not to blame: another writer came first, or the database is unreachable. */
export class TurnLost extends Data.TaggedError("TurnLost") {}

/** How a turn commits. It ends with a call of `group` if it never opened its transaction, and otherwise of `committed`. */
export interface Turn {
  readonly key: string
  readonly id: number
  /** How long its transaction outlasts a process that has frozen. */
  readonly maxIdle: number
  /** Runs before the transaction opens, in that transaction's scope. Returns the state's stamp. */
  readonly begin: Effect.Effect<string | undefined, TurnLost, Scope.Scope>
  /** Takes the turn, to `commit` it with others. Returns once that has been done. */
  readonly group: (turn: Handled & { readonly output: Output }) => Effect.Effect<void, TurnLost | StoreError>
  readonly committed: (turn: Handled, stamp: string | undefined) => void
}

export interface Removal {
  readonly key: string
  /** Only this timer. Without it: every timer, every message and the state. */
  readonly timer?: string | undefined
  /** The message whose own turn is asking. It stays, and so does the state. */
  readonly during?: number | undefined
  /** For those who wait on a message that is removed. */
  readonly reply: string
}

export interface LiveHost {
  readonly id: string
  readonly host: string
  readonly pid: number
  /** A runner's host and port. */
  readonly address: string | null
  readonly actors: ReadonlyArray<string>
  readonly shards: ReadonlyArray<number>
}

interface MailboxBacklog {
  readonly name: string
  readonly waiting: number
  readonly oldestWaitingMs: number
}

interface OneMailbox extends Omit<MailboxBacklog, "name"> {
  readonly key: string
  /** Of the earliest of its messages that has one. */
  readonly error: string | null
}

export interface ListedMessage extends Pick<StoredMessage, "id" | "tag" | "attempts" | "crashes"> {
  /** Cut to `listedPayload` characters. */
  readonly payload: string
  readonly sentAt: number
  readonly error: string | null
}

export const listedMessages = 50
export const listedPayload = 1_000

type Call<A, E = never> = Effect.Effect<A, E | StoreError>

export interface MailboxStore {
  /** Joins the open transaction. It sends no signal. */
  readonly send: (message: NewMessage) => Call<void, ForeignTransaction>
  /** Cancels timers and removes messages, and returns whether it removed any. Needs an open transaction. */
  readonly remove: (removal: Removal) => Call<boolean, ForeignTransaction>
  /** Joins the open transaction. */
  readonly state: (key: string) => Call<StoredState | undefined>
  /** Returns some of the replies to `asks`, and deletes those to `received`. */
  readonly replies: (
    asks: ReadonlyArray<string>,
    received: ReadonlyArray<string>
  ) => Call<ReadonlyArray<readonly [ask: string, reply: string]>>

  /** Everything in the result comes from one snapshot. */
  readonly read: (request: ReadRequest) => Call<ReadResult>
  /** Runs a handler in a transaction, which a store may leave unopened until the handler needs it. */
  readonly turn: <E>(turn: Turn, handler: Effect.Effect<Handled, E>) => Call<void, E | TurnLost>
  /** Writes all of it if the stamp is current and every message is still there. Returns the new stamp. */
  readonly commit: (batch: Batch) => Call<string | undefined, TurnLost>
  /** Records a failed attempt, and returns whether the message is still there. */
  readonly noteFailure: (key: string, id: number, attempts: number, error: string) => Call<boolean>
  readonly countCrash: (key: string, id: number, change: 1 | -1) => Call<void>

  /**
   * Records a host and its shards. Where a `gained` shard was never given up by its last host, the first message of each
   * mailbox is charged a crash, until it is a suspect.
   */
  readonly announce: (host: LiveHost, gained: ReadonlyArray<number>) => Call<void>
  readonly leave: (id: string) => Call<void>
  /** Deletes replies older than this, which nobody has collected, and the records of hosts that are long dead. */
  readonly prune: (age: number) => Call<void>

  /** `backlog`, `slowest`, `hosts` and `inspect` find nothing where actors have never run. */
  readonly backlog: Call<ReadonlyArray<MailboxBacklog>>
  /** The mailboxes of an actor name whose messages have waited longest. */
  readonly slowest: (name: string, limit: number) => Call<ReadonlyArray<OneMailbox>>
  readonly hosts: Call<ReadonlyArray<LiveHost>>
  readonly inspect: (key: string) => Call<{
    readonly state: StoredState | undefined
    readonly waiting: number
    readonly messages: ReadonlyArray<ListedMessage>
  }>
}

/** The state that a batch leaves, as in `Handled`. */
export const stateAfter = ({ turns }: Batch): Handled["state"] =>
  turns.findLast(({ state }) => state !== undefined)?.state
