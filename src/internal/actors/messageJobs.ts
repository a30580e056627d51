/**
 * Delayed and dead messages are stored as jobs: a delayed one waits in a queue, and a dead one in the dead-letter queue.
 * Running the job puts the message at the end of its actor's mailbox.
 */
import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import * as Schema from "effect/Schema"
import { Nack } from "../../Errors.ts"
import { JobStore } from "../../JobStore.ts"
import type { Claim } from "../../WorkerConfig.ts"
import { resolvePools } from "../engine/config.ts"
import { toConfig } from "../engine/poolEntry.ts"
import { startInBackground } from "../engine/Supervisor.ts"
import { fromDefinition } from "../job/client.ts"
import { define } from "../job/definition.ts"
import { markSecrets, secretsAt } from "../job/secrets.ts"
import { addressOf, keyOf, messageJob, type NewMessage, type StoredMessage } from "../store/mailbox.ts"
import type { NewJob } from "../store/model.ts"
import { hasSecret, masked } from "../store/secrets.ts"
import type { Store } from "../store/Store.ts"
import type { Sender } from "./sender.ts"

const Payload = Schema.Struct({
  actor: Schema.String,
  id: Schema.String,
  message: Schema.String,
  payload: Schema.Json,
  timer: Schema.optionalKey(Schema.String),
  /** The JSON text of a payload that has secrets. `payload` then has them masked. */
  secret: Schema.optionalKey(Schema.Redacted(Schema.String))
})

export const MessageJob = fromDefinition(define(messageJob.name, { queue: messageJob.queue, payload: Payload }))

export const toJobPayload = ({ key, tag, payload, timer }: NewMessage): typeof Payload.Type => ({
  ...addressOf(key),
  message: tag,
  payload: JSON.parse(masked(payload)),
  ...(hasSecret(payload) && { secret: Redacted.make(payload) }),
  ...(timer !== undefined && { timer })
})

export const toDeadLetter = (key: string, { tag, payload }: StoredMessage): NewJob => ({
  ...messageJob,
  payload: markSecrets(
    JSON.stringify({ ...toJobPayload({ key, tag, payload }), secret: hasSecret(payload) ? payload : undefined }),
    secretsAt([["secret"]])
  )
})

/** Works these jobs until the scope closes, whichever queues the environment enables. */
export const startMessageJobs = Effect.fnUntraced(function* (store: Store, tell: Sender["tell"]) {
  const deliver = ({ payload: job, ack }: Claim<typeof Payload.Type, void>) =>
    Effect.andThen(
      tell({
        key: keyOf(job),
        tag: job.message,
        payload: job.secret ? Redacted.value(job.secret) : JSON.stringify(job.payload),
        timer: job.timer
      }),
      ack()
    )
  const config = toConfig(
    { kind: "handler", mode: "batched" },
    {
      job: MessageJob,
      handler: (claims: ReadonlyArray<Claim<typeof Payload.Type, void>>) =>
        // A timer that is cancelled as it fires undoes the batch, which is no fault of the others.
        Effect.catchTag(
          store.transactions.run(Effect.forEach(claims, deliver)),
          "LeaseLost",
          () => new Nack({ delay: 0 })
        ),
      batchSize: 100,
      // So that a dead runner's timers are recovered about as soon as its actors are.
      visibilityTimeout: "5 seconds"
    }
  )
  const pools = yield* resolvePools([{ name: MessageJob.queue, members: [config], concurrency: 1 }], false)
  // `WorkerPool.health` finds pools by the store's identity, and must report only the application's. Hence the copy.
  yield* Effect.provideService(startInBackground(pools), JobStore, { ...store })
}, Effect.orDie)
