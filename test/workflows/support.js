/** Defines workflows and works them in this process. */
import { Effect, Layer, Option, Schema } from "effect"
import { Activity, DurableDeferred, Workflow } from "effect/workflow"
import { Admin, JobStore } from "millrace"
import { Workflows } from "millrace/workflow"
import { eventually, onEachStore, work } from "../engine/support.js"

let made = 0

/** A workflow with a name of its own, whose payload is `{ id }`, and whose result and error are strings. */
export const makeWorkflow = (options) =>
  Workflow.make(`flow-${++made}`, {
    payload: { id: Schema.String },
    success: Schema.String,
    error: Schema.String,
    idempotencyKey: ({ id }) => id,
    ...options
  })

export const one = { id: "1" }

export const approval = DurableDeferred.make("approval", { success: Schema.String, error: Schema.String })

export const approved = DurableDeferred.await(approval)

/** An activity that adds its name to `events`, and then does `execute`. */
export const step = (events, name, execute = Effect.succeed(name)) =>
  Activity.make({
    name,
    success: Schema.String,
    error: Schema.String,
    execute: Effect.suspend(() => (events.push(name), execute))
  })

/** The same, with an activity `undo NAME` as its compensation. */
export const undoable = (events, name, undo) =>
  Workflow.withCompensation(step(events, name), () => Effect.orDie(step(events, `undo ${name}`, undo)))

export const withEngine = (effect) =>
  Effect.flatMap(Layer.build(Workflows.layer), (engine) => Effect.provideContext(effect, engine))

/** Like `onEachStore`, with the engine provided. */
export const onEachEngine = (declare) =>
  onEachStore((test, kind) =>
    declare(
      (name, body) =>
        test(name, function* (logs) {
          yield* withEngine(Effect.gen(() => body(logs)))
        }),
      kind
    )
  )

export const register = (workflow, body) => Layer.build(workflow.toLayer(Effect.fnUntraced(body)))

/** Registers a body and works it. Returns the pools, as `work` does. */
export const host = (workflow, body, timings) =>
  Effect.andThen(register(workflow, body), work(Workflows.worker(workflow, timings)))

/** Starts a run, and returns its execution id and its job's id. */
export const start = Effect.fnUntraced(function* (workflow, payload = one) {
  const key = yield* workflow.execute(payload, { discard: true })
  return { workflow, key, id: Option.getOrThrow(yield* Workflows.jobId(workflow, key)) }
})

export const approve = ({ workflow, key: executionId }, value = "yes", deferred = approval) =>
  DurableDeferred.succeed(deferred, {
    token: DurableDeferred.tokenFromExecutionId(deferred, { workflow, executionId }),
    value
  })

export const find = ({ workflow, key }) =>
  JobStore.JobStore.use(({ journal }) => journal.find({ name: workflow._tag, key }))

/** Waits until the run's job is in this state, or `"suspended"`, and returns it. */
export const reaches = (run, wanted) =>
  eventually(Effect.map(find(run), (found) => (found?.suspended ? "suspended" : found?.state) === wanted && found))

export const entriesOf = ({ id }) =>
  JobStore.JobStore.use(({ journal }) => Effect.map(journal.read(id), ({ entries }) => entries.map(({ name }) => name)))

/** Waits for the run to end, moving a test clock meanwhile, and returns its exit. */
export const exitOf = ({ workflow, key }) =>
  eventually(Effect.map(workflow.poll(key), (result) => Option.getOrUndefined(result)?.exit))

export const admin = (use) => Effect.provide(Admin.Admin.use(use), Admin.layer)
