/**
 * A message that is not for now is a job: a delayed one waits among the jobs, and a dead one in their dead-letter queue.
 * Running the job puts the message at the end of its actor's mailbox.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { JobStore } from "../../JobStore.ts"
import type { Claim } from "../../WorkerConfig.ts"
import { resolvePools } from "../engine/config.ts"
import { toConfig } from "../engine/poolEntry.ts"
import { startInBackground } from "../engine/Supervisor.ts"
import { fromDefinition } from "../job/client.ts"
import { define } from "../job/definition.ts"
import type { NewJob } from "../store/model.ts"
import type { Store } from "../store/Store.ts"
import type { Message } from "./message.ts"

const Payload = Schema.Struct({ actor: Schema.String, id: Schema.String, message: Schema.String, payload: Schema.Json })

export const MessageJob = fromDefinition(define("actor-message", { queue: "millrace-actors", payload: Payload }))

export const toJobPayload = ({ actor, id, tag, payload }: Message): typeof Payload.Type => ({
  actor,
  id,
  message: tag,
  payload: JSON.parse(payload)
})

export const toDeadLetter = (message: Message): NewJob => ({
  queue: MessageJob.queue,
  name: MessageJob.name,
  payload: JSON.stringify(toJobPayload(message))
})

/** Works these jobs until the scope closes, whichever queues the environment enables. */
export const startMessageJobs = Effect.fnUntraced(function* (
  store: Store,
  tell: (message: Message) => Effect.Effect<void, unknown>
) {
  const deliver = ({ payload: { actor, id, message, payload }, ack }: Claim<typeof Payload.Type, void>) =>
    Effect.andThen(tell({ actor, id, tag: message, payload: JSON.stringify(payload), asked: false }), ack())
  const config = toConfig(
    { kind: "handler", mode: "batched" },
    {
      job: MessageJob,
      handler: (claims: ReadonlyArray<Claim<typeof Payload.Type, void>>) =>
        store.transactions.run(Effect.forEach(claims, deliver)),
      batchSize: 100,
      // A dead runner's timers then get going again about as soon as its actors.
      visibilityTimeout: "5 seconds"
    }
  )
  const blueprints = yield* resolvePools([{ name: MessageJob.queue, members: [config], concurrency: 1 }], false)
  // `WorkerPool.health` finds pools by the store's identity, and is to speak of the application's only.
  yield* Effect.provideService(startInBackground(blueprints), JobStore, { ...store })
}, Effect.orDie)
