/** How a message ends: its reply, and the error of an ask whose message died. */
import * as Schema from "effect/Schema"
import { markLike } from "../store/secrets.ts"

/** How a message ended. `value` and `error` are JSON text. */
export type Reply =
  | { readonly _tag: "Done"; readonly value: string }
  | { readonly _tag: "Refused"; readonly error: string }
  | { readonly _tag: "Dead"; readonly reason: string; readonly jobId: string }
  | { readonly _tag: "Deleted" }

export const encodeReply = (reply: Reply): string => markLike(JSON.stringify(reply), ...Object.values(reply))

export const decodeReply: (text: string) => Reply = JSON.parse

/** The topics of the signals. The subject of `messages` is an actor whose messages were removed, and of `replies` an asker. */
export const topics = { messages: "actors", replies: "replies" }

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
