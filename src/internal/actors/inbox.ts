/**
 * The part of the mailboxes that a host has in memory. It does no I/O: it says what to read next, and takes the result.
 * Reads are serial, and messages and states are dropped only between two reads. So a read that overlaps a commit cannot
 * bring back a message that has been handled, or a state that has been replaced.
 *
 * "News" means the messages that have committed since the read before.
 */
import type * as Latch from "effect/Latch"
import * as Num from "effect/Number"
import type { Page, ReadRequest, ReadResult, StoredMessage } from "../store/mailbox.ts"
import type { State } from "./state.ts"

const maxActors = 10_000
/** For all actors together. Each gets a share of `maxMessages`, within `pageSize`. */
const maxBytes = 24_000_000
const maxMessages = 20_000
const pageSize = { minimum: 2, maximum: 128 }
const readBytes = 4_000_000
const maxWanted = 500
/** The memory that a turn holds until it has committed, mostly for its fiber. Counting it keeps reads from outrunning commits. */
const turnBytes = 32_000

/** An actor that has work in this process. */
export class Activation {
  readonly key: string
  /** Read, and not yet started. */
  queue: Array<StoredMessage> = []
  /** The size of each message that is here, or that the current read may still see. */
  readonly known = new Map<number, number>()
  /** Those of them that have committed. */
  readonly ended: Array<number> = []
  /** The lowest id that may not have been read. */
  unread = Infinity
  /** The state after its latest turn, and the stamp of its last committed one. Unset until the first page is read. */
  loaded: { state: State | undefined; stamp: string | undefined } | undefined
  /** It starts no more turns. Once it is idle it is read afresh, or put off until a later sweep. */
  stopped: "reload" | "put off" | undefined
  /** How many of its turns have ended and wait for their commit. */
  ahead = 0
  /** How many fibers are working on it. */
  busy = 0
  /** Set while it waits to be read afresh. Opening it ends the wait. */
  resting: Latch.Latch | undefined

  constructor(key: string) {
    this.key = key
  }
}

type Request = Omit<ReadRequest, "actors" | "shards">

export class Inbox<A extends Activation> {
  /** In the order in which they last got a page, so that none is starved. */
  readonly actors = new Map<string, A>()
  private readonly activate: (key: string) => A
  private position: string | undefined
  /**
   * A sweep walks through all mailboxes by key, to find the messages that are not news. While one is owed or under way,
   * an actor that is not in memory may have older messages than its news.
   */
  private sweepAfter: string | undefined
  private sweepOwed: "now" | "later" | undefined
  private each = pageSize.maximum
  /** Whether there is no room for more bytes or actors, until some are done. */
  isFull = false

  constructor(activate: (key: string) => A) {
    this.activate = activate
  }

  /** Reads every mailbox again from its start. For when messages may have been missed. */
  rescan(): void {
    this.sweepOwed = "now"
    for (const actor of this.actors.values()) actor.unread = 0
  }

  /** Makes the next read look again for the actors that were put off. */
  retryPutOff(): void {
    this.sweepOwed &&= "now"
  }

  /** Whether this actor needs a read even if it has no news. */
  wants(actor: Activation): boolean {
    if (actor.stopped) return actor.busy === 0 && !actor.resting
    return actor.unread < Infinity && actor.queue.length <= this.each / 2
  }

  /** Whether to read again without waiting for news. */
  get isBehind(): boolean {
    if (this.isFull) return false
    return (
      this.sweepAfter !== undefined ||
      this.sweepOwed === "now" ||
      [...this.actors.values()].some((one) => this.wants(one))
    )
  }

  nextRequest(): Request {
    const wanted: Array<{ key: string; low: number }> = []
    let held = 0
    for (const actor of this.actors.values()) {
      this.tidy(actor)
      held += actor.ahead * turnBytes + (actor.loaded?.state?.text.length ?? 0)
      for (const bytes of actor.known.values()) held += bytes
      if (wanted.length < maxWanted && !actor.stopped && this.wants(actor))
        wanted.push({ key: actor.key, low: actor.unread })
    }
    if (this.sweepAfter === undefined && this.sweepOwed === "now") [this.sweepAfter, this.sweepOwed] = ["", undefined]
    const isCrowded = this.actors.size > maxActors / 2 || wanted.length === maxWanted
    this.isFull = held >= maxBytes || (isCrowded && wanted.length === 0)
    this.each = Num.clamp(Math.floor(maxMessages / this.actors.size), pageSize)
    return {
      since: this.position,
      wanted,
      whole: this.sweepAfter !== undefined || this.sweepOwed !== undefined,
      sweepAfter: isCrowded || held >= maxBytes ? undefined : this.sweepAfter,
      each: this.each,
      bytes: Math.min(maxBytes - held, readBytes)
    }
  }

  /** Drops the messages that have committed, which the next read cannot return, and the actor itself if it is done. */
  private tidy(actor: A): void {
    for (const id of actor.ended.splice(0)) actor.known.delete(id)
    if (actor.stopped) for (const { id } of actor.queue.splice(0)) actor.known.delete(id)
    if (actor.busy > 0) return
    actor.known.clear()
    actor.loaded = undefined
    if (actor.resting) return
    if (actor.stopped === "put off") this.sweepOwed ??= "later"
    if (actor.stopped === "reload") Object.assign(actor, { stopped: undefined, unread: 0 })
    else if (actor.stopped || actor.unread === Infinity) this.actors.delete(actor.key)
  }

  /** Returns the actors that have been given messages. */
  accept(request: Request, result: ReadResult): Array<A> {
    this.position = result.position
    if (request.sweepAfter !== undefined) this.sweepAfter = result.sweepAfter
    if (result.overflowed) this.rescan()
    return result.pages.flatMap((page) => {
      const actor = this.actors.get(page.key) ?? this.admit(page.key)
      return actor && this.fill(actor, page) ? actor : []
    })
  }

  private admit(key: string): A | undefined {
    if (this.actors.size < maxActors) this.actors.set(key, this.activate(key))
    else this.sweepOwed = "now"
    return this.actors.get(key)
  }

  private fill(actor: A, { low, messages, next, state, stamp }: Page): boolean {
    // A page that starts after the first unread message would overtake it.
    if (messages === undefined || actor.stopped || low > actor.unread || actor.queue.length > this.each) {
      actor.unread = Math.min(actor.unread, low)
      return false
    }
    actor.loaded ??= { state, stamp }
    actor.unread = next ?? Infinity
    for (const message of messages) {
      if (actor.known.has(message.id)) continue
      actor.known.set(message.id, message.payload.length)
      actor.queue.push(message)
    }
    this.actors.delete(actor.key)
    this.actors.set(actor.key, actor)
    return actor.queue.length > 0
  }
}
