/** The methods of a job, untyped. `Job.make` gives them their types. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type { WorkflowInstance } from "effect/workflow/WorkflowEngine"
import type { JobFailed } from "../../Errors.ts"
import type { ActivityOptions, Job } from "../../Job.ts"
import { JobStore } from "../../JobStore.ts"
import { type Definition, JobTypeId, namesOf } from "./definition.ts"
import { toNewJob, toNewJobs, toPlacement, traced } from "./enqueue.ts"
import { awaitResult, outcomes } from "./result.ts"
import { schedule, unschedule } from "./schedule.ts"
import { statusOf, watch } from "./status.ts"

/** Runs a job as a step. The run of a workflow provides it, so that jobs need not load Effect's workflows. */
export const Invoke = Context.Reference<
  (
    definition: Definition,
    payload: unknown,
    options: ActivityOptions
  ) => Effect.Effect<unknown, JobFailed, WorkflowInstance>
>("millrace/Job/Invoke", {
  defaultValue: () => () =>
    Effect.die(new Error("A job's activity can be used only in a workflow that Workflows.worker runs."))
})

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
  schedule: (key, options) => schedule(definition, key, options),
  unschedule: (key) => unschedule(definition, key),
  activity: (payload, options) => Invoke.use((invoke) => invoke(definition, payload, options)),
  await: (id) => awaitResult(definition, id),
  get: (id) => statusOf(id, definition.result, namesOf(definition)),
  watch: (id) => watch(id, definition.result, namesOf(definition)),
  cancel: (id) =>
    JobStore.use((store) =>
      Effect.map(
        Effect.findFirst(namesOf(definition), (name) => store.producer.cancel(id, name)),
        Option.isSome
      )
    ),
  outcomes: (id) => outcomes(definition, id)
})
