import * as Schema from "effect/Schema"

export interface Address {
  /** The name given to `Actor.make`. */
  readonly actor: string
  readonly id: string
}

/** A message whose payload is JSON text, so that it can be carried, stored and dead-lettered without its Schema. */
export const Message = Schema.Struct({
  actor: Schema.String,
  id: Schema.String,
  tag: Schema.String,
  payload: Schema.String,
  /** Whether someone waits for the reply. */
  asked: Schema.Boolean
})
export type Message = typeof Message.Type

/** How a message ended. `value` and `error` are JSON text. */
export const Reply = Schema.Union([
  Schema.TaggedStruct("Done", { value: Schema.String }),
  Schema.TaggedStruct("Refused", { error: Schema.String }),
  Schema.TaggedStruct("Dead", { reason: Schema.String, jobId: Schema.String })
])
export type Reply = typeof Reply.Type

/** One string for an address. An actor's name has no slash, so it is unambiguous. */
export const keyOf = (address: Address): string => `${address.actor}/${address.id}`

export const addressOf = (key: string): Address => {
  const slash = key.indexOf("/")
  return { actor: key.slice(0, slash), id: key.slice(slash + 1) }
}

/** The message that was asked went to the dead-letter queue, and changed nothing. */
export class MessageFailed extends Schema.TaggedError<MessageFailed>()("MessageFailed", {
  /** Its id in the dead-letter queue. Retrying that job sends the message again. */
  jobId: Schema.String,
  reason: Schema.String
}) {
  override get message(): string {
    return `The message went to the dead-letter queue as job ${this.jobId}: ${this.reason}`
  }
}
