/** Runs Effect's workflows on the job store. A run is a job with a journal, which is replayed after each wait or crash. */
import { WithTransaction } from "effect/cluster/ClusterSchema"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import type * as Schema from "effect/Schema"
import type { Activity } from "effect/workflow/Activity"
import type * as Workflow from "effect/workflow/Workflow"
import type { WorkflowEngine } from "effect/workflow/WorkflowEngine"
import type { StoreError } from "./Errors.ts"
import type { JobAttempt } from "./internal/engine/attempt/jobRun.ts"
import { toConfig } from "./internal/engine/poolEntry.ts"
import { fromDefinition } from "./internal/job/client.ts"
import { definitionOf, Options as OptionsKey } from "./internal/workflows/definition.ts"
import { makeEngine, Runner } from "./internal/workflows/engine.ts"
import type * as Job from "./Job.ts"
import { JobStore } from "./JobStore.ts"
import type { Limit } from "./Limit.ts"
import type { Timings, WorkerConfig } from "./WorkerConfig.ts"

export type { Runner }

/** The policies of a workflow's job. Retries are for faults of an attempt, such as a time limit, and not for failed runs. */
export interface JobOptions extends Omit<
  Job.Options<never, never>,
  "payload" | "result" | "perKey" | "tags" | "limits" | "formerly"
> {
  /** As for a job. Give the parameter of `key` the payload's type. */
  readonly perKey?: Job.PerKey<never> | undefined
  /** As for a job. Give the parameter of `by` the payload's type. */
  readonly limits?:
    | ReadonlyArray<Limit | { readonly limit: Limit; readonly by: (payload: never) => string }>
    | undefined
  /** As for a job. Give a function's parameter the payload's type. */
  readonly tags?: ReadonlyArray<string> | ((payload: never) => ReadonlyArray<string>) | undefined
}

/**
 * An annotation that gives a workflow its queue, retries and limits. Default: those of any job.
 *
 * **Example**
 *
 * ```ts
 * import { Schema } from "effect"
 * import { Workflow } from "effect/workflow"
 * import { Workflows } from "millrace/workflow"
 *
 * export const Order = Workflow.make("order", {
 *   payload: { id: Schema.String },
 *   idempotencyKey: ({ id }) => id
 * }).annotate(Workflows.Options, { queue: "orders", maxConcurrency: 50 })
 * ```
 */
export const Options: Context.Reference<JobOptions> = OptionsKey

/**
 * Provides Effect's `WorkflowEngine`, which is all that a process needs to start, signal and await runs. It fails if the
 * store keeps no history.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Layer, Schema } from "effect"
 * import { Workflow } from "effect/workflow"
 * import { MemoryStore } from "millrace"
 * import { Workflows } from "millrace/workflow"
 *
 * const Order = Workflow.make("order", { payload: { id: Schema.String }, idempotencyKey: ({ id }) => id })
 *
 * const start = Order.execute({ id: "17" }, { discard: true })
 * console.log(await Effect.runPromise(Effect.provide(start, Layer.provide(Workflows.layer, MemoryStore.layer))))
 * ```
 */
export const layer: Layer.Layer<WorkflowEngine | Runner, StoreError, JobStore> = Layer.effectContext(makeEngine)

/**
 * Makes a pool work a workflow's runs, with the body that its `toLayer` has registered. The timings apply to each attempt,
 * which lasts until the run ends or has to wait.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Layer, Schema } from "effect"
 * import { Workflow } from "effect/workflow"
 * import { MemoryStore, WorkerPool } from "millrace"
 * import { Workflows } from "millrace/workflow"
 *
 * const Order = Workflow.make("order", { payload: { id: Schema.String }, idempotencyKey: ({ id }) => id })
 *
 * const App = WorkerPool.layer([WorkerPool.named("default", [Workflows.worker(Order)])]).pipe(
 *   Layer.provide(Order.toLayer(({ id }) => Effect.log("order", id))),
 *   Layer.provideMerge(Workflows.layer),
 *   Layer.provide(MemoryStore.layer)
 * )
 * await Effect.runPromise(Effect.provide(Order.execute({ id: "17" }), App))
 * ```
 *
 * Throws `InvalidDefinition` if the workflow's name or `Options` are bad.
 */
export const worker = (workflow: Workflow.Any, timings?: Timings): WorkerConfig<Runner> =>
  toConfig(
    { kind: "handler", mode: "make" },
    {
      job: fromDefinition(definitionOf(workflow)),
      handler: (payload: unknown, attempt: JobAttempt) =>
        Runner.use((runner) => runner.attempt(workflow, payload, attempt)),
      ...timings
    }
  )

/**
 * Makes an activity run in one transaction with its checkpoint, so that its database writes commit exactly once.
 *
 * **Example**
 *
 * ```ts
 * import { Effect } from "effect"
 * import { SqlClient } from "effect/sql/SqlClient"
 * import { Activity } from "effect/workflow"
 * import { Workflows } from "millrace/workflow"
 *
 * export const reserve = Workflows.transactional(
 *   Activity.make({
 *     name: "reserve",
 *     execute: SqlClient.use((sql) => sql`update stock set free = free - 1`).pipe(Effect.asVoid, Effect.orDie)
 *   })
 * )
 * ```
 */
export const transactional = <Success extends Schema.Constraint, Error extends Schema.Constraint, R>(
  activity: Activity<Success, Error, R>
): Activity<Success, Error, R> => activity.annotate(WithTransaction, true)

/**
 * Returns the id of a run's job, which `Admin`, the commands and `after` take. None if there is no such run.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Layer, Schema } from "effect"
 * import { Workflow } from "effect/workflow"
 * import { MemoryStore } from "millrace"
 * import { Workflows } from "millrace/workflow"
 *
 * const Order = Workflow.make("order", { payload: { id: Schema.String }, idempotencyKey: ({ id }) => id })
 *
 * const program = Effect.gen(function* () {
 *   const executionId = yield* Order.execute({ id: "17" }, { discard: true })
 *   console.log(yield* Workflows.jobId(Order, executionId))
 * })
 *
 * await Effect.runPromise(Effect.provide(program, Layer.provideMerge(Workflows.layer, MemoryStore.layer)))
 * ```
 */
export const jobId = (
  workflow: Workflow.Any,
  executionId: string
): Effect.Effect<Option.Option<string>, StoreError, JobStore> =>
  JobStore.use((store) =>
    Effect.map(store.journal.find({ name: workflow._tag, key: executionId }), (run) => Option.fromUndefinedOr(run?.id))
  )
