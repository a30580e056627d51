/** What Admin returns about actors. These schemas are also the HTTP API's bodies. */
import * as Schema from "effect/Schema"

/** The backlog and hosts of one actor name. */
export const ActorCounts = Schema.Struct({
  name: Schema.String,
  /** The messages in the mailboxes of all its ids. Timers and dead letters are counted among the jobs. */
  waiting: Schema.Int,
  oldestWaitingMs: Schema.NullOr(Schema.Int),
  /** Live processes that have its handlers. */
  hosts: Schema.Int
}).annotate({ identifier: "ActorCounts" })
export type ActorCounts = typeof ActorCounts.Type

export const ActorAddress = Schema.Struct({
  name: Schema.String.check(Schema.isPattern(/^[^/\0]+$/)),
  id: Schema.String.check(Schema.isPattern(/^[^\0]+$/))
})
export type ActorAddress = typeof ActorAddress.Type

const ActorMessage = Schema.Struct({
  tag: Schema.String,
  sentAt: Schema.DateTimeUtcFromString,
  attempts: Schema.Int,
  crashes: Schema.Int,
  /** The start of the payload's JSON. */
  preview: Schema.String
})

/** One actor's stored state, and the start of its mailbox. */
export const ActorDetail = Schema.Struct({
  name: Schema.String,
  id: Schema.String,
  /** As it is stored. Both are absent if it has never been set. */
  state: Schema.optional(Schema.Json),
  version: Schema.optional(Schema.Int),
  waiting: Schema.Int,
  /** The first 50 of them. */
  messages: Schema.Array(ActorMessage),
  /** Why the mailbox is held up: its message's last failure, or what a host lacks to handle it. */
  lastError: Schema.NullOr(Schema.String)
}).annotate({ identifier: "ActorDetail" })
export type ActorDetail = typeof ActorDetail.Type

/** One actor that has messages waiting. */
export const ActorMailbox = Schema.Struct({
  id: Schema.String,
  waiting: Schema.Int,
  oldestWaitingMs: Schema.Int,
  error: Schema.NullOr(Schema.String)
}).annotate({ identifier: "ActorMailbox" })
export type ActorMailbox = typeof ActorMailbox.Type

export const ActorName = Schema.Struct({ name: ActorAddress.fields.name })

/** A process that handles actors. */
export const ActorHost = Schema.Struct({
  host: Schema.String,
  pid: Schema.Int,
  /** A runner's host and port. Null in single mode. */
  address: Schema.NullOr(Schema.String),
  actors: Schema.Array(Schema.String),
  /** How many of the 256 it has. */
  shards: Schema.Int
}).annotate({ identifier: "ActorHost" })
export type ActorHost = typeof ActorHost.Type
