import * as ClusterSchema from "effect/cluster/ClusterSchema"
import * as Entity from "effect/cluster/Entity"
import * as Rpc from "effect/rpc/Rpc"
import * as Schema from "effect/Schema"
import { Message, Reply } from "../message.ts"

// Safe to interrupt: the transaction rolls back, and the actor's next runner starts from the same message.
export const Deliver = Rpc.make("Deliver", { payload: Message, success: Reply })
  .annotate(ClusterSchema.Persisted, true)
  .annotate(ClusterSchema.InterruptOnTermination, true)

/** Has the actor work through its mailbox, up to a message that the cluster will not deliver. */
const Resume = Rpc.make("Resume", { payload: { through: Schema.String } }).annotate(
  ClusterSchema.InterruptOnTermination,
  true
)

/**
 * The one entity that every actor is. The cluster discards a message whose entity type a runner does not know, or
 * whose payload does not decode; under one type with an opaque payload, those decisions are ours.
 */
export const ActorEntity = Entity.make("millrace-actor", [Deliver, Resume])
