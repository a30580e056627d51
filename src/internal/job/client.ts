/** The methods of a job, untyped. `Job.make` gives them their types. */
import * as Effect from "effect/Effect"
import type { Job } from "../../Job.ts"
import { JobStore } from "../../JobStore.ts"
import { type Definition, JobTypeId } from "./definition.ts"
import { toNewJob, toNewJobs, toPlacement, traced } from "./enqueue.ts"
import { awaitResult, outcomes } from "./result.ts"

export const fromDefinition = (definition: Definition): Job<unknown, unknown> => ({
  [JobTypeId]: definition,
  name: definition.name,
  queue: definition.queue,
  enqueue: (payload, options) =>
    traced(definition, (trace) =>
      Effect.flatMap(
        Effect.flatMapEager(toPlacement(definition, options), (placement) =>
          toNewJob(definition, payload, placement, trace)
        ),
        (job) => JobStore.use((store) => Effect.map(store.producer.enqueue([job]), ([enqueued]) => enqueued))
      )
    ),
  enqueueAll: (payloads, options) =>
    traced(definition, (trace) =>
      Effect.flatMap(toNewJobs(definition, payloads, options, trace), (jobs) =>
        JobStore.use((store) => store.producer.enqueue(jobs))
      )
    ),
  await: (id) => awaitResult(definition, id),
  cancel: (id) => JobStore.use((store) => store.producer.cancel(id, definition.name)),
  outcomes: (id) => outcomes(definition, id)
})
