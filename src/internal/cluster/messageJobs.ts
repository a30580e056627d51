/**
 * A message that is not for now is a job: a delayed one waits among the jobs, and a dead one in their dead-letter queue.
 * Running the job puts the message at the end of its actor's mailbox.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Job from "../../Job.ts"
import { JobStore } from "../../JobStore.ts"
import * as WorkerConfig from "../../WorkerConfig.ts"
import * as WorkerPool from "../../WorkerPool.ts"
import { toBlueprints } from "../engine/blueprint.ts"
import { startInBackground } from "../engine/restart.ts"
import type { NewJob } from "../store/producer.ts"
import type { Store } from "../store/store.ts"
import type { Message } from "./message.ts"

export const MessageJob = Job.make("actor-message", {
  queue: "millrace-actors",
  payload: Schema.Struct({ actor: Schema.String, id: Schema.String, message: Schema.String, payload: Schema.Json })
})

export const toJobPayload = ({ actor, id, tag, payload }: Message) => {
  const value: Schema.Json = JSON.parse(payload)
  return { actor, id, message: tag, payload: value }
}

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
  const deliver = WorkerConfig.batched(
    MessageJob,
    (claims) =>
      store.transactions.run(
        Effect.forEach(claims, ({ payload: { actor, id, message, payload }, ack }) =>
          Effect.andThen(tell({ actor, id, tag: message, payload: JSON.stringify(payload), asked: false }), ack())
        )
      ),
    // The short lease gets a dead runner's timers going again about as soon as its actors.
    { batchSize: 100, visibilityTimeout: "5 seconds" }
  )
  const blueprints = yield* toBlueprints([WorkerPool.named(MessageJob.queue, [deliver], { concurrency: 1 })], false)
  // `WorkerPool.health` finds pools by the store's identity, and is to speak of the application's only.
  yield* Effect.provideService(startInBackground(blueprints), JobStore, { ...store })
}, Effect.orDie)
