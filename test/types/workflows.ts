import { Context, Effect, Layer, type Option, Schema } from "effect"
import { Activity, Workflow, type WorkflowEngine } from "effect/workflow"
import type { Knex } from "knex"
import { Job, type JobFailed, type JobStore, MemoryStore, type StoreError, WorkerPool } from "millrace"
import { type App, defineJob } from "millrace/app"
import { Workflows } from "millrace/workflow"
import { expectTypeOf } from "vitest"

class Bank extends Context.Service<Bank, { readonly charge: Effect.Effect<number, "declined"> }>()("Bank") {}

const Order = Workflow.make("order", { payload: { id: Schema.String }, idempotencyKey: ({ id }) => id })

// The options are a job's, without its schemas.
void Order.annotate(Workflows.Options, {
  queue: "orders",
  perKey: { key: ({ id }: { id: string }) => id, ordered: true }
})
// @ts-expect-error: the payload's schema is the workflow's
void Order.annotate(Workflows.Options, { payload: Schema.String })
// @ts-expect-error: a time limit belongs to the worker
void Order.annotate(Workflows.Options, { maxJobDuration: "1 minute" })
void Workflows.worker(Order, { maxJobDuration: "1 minute" })
// @ts-expect-error: retries belong to the job
void Workflows.worker(Order, { retries: 1 })

// A pool of runs needs the engine, and the engine needs only the store.
const Pools = WorkerPool.layer([WorkerPool.named("default", [Workflows.worker(Order)])])
expectTypeOf<Layer.Services<typeof Pools>>().toEqualTypeOf<Workflows.Runner | JobStore.JobStore>()
const Whole = Pools.pipe(Layer.provideMerge(Workflows.layer), Layer.provide(MemoryStore.layer))
expectTypeOf<Layer.Services<typeof Whole>>().toBeNever()
expectTypeOf(Workflows.jobId(Order, "key")).toEqualTypeOf<
  Effect.Effect<Option.Option<string>, StoreError, JobStore.JobStore>
>()

// A transactional activity keeps its result, its error and its services.
const charge = Activity.make({
  name: "charge",
  success: Schema.Number,
  error: Schema.Literal("declined"),
  execute: Bank.use((bank) => bank.charge)
})
expectTypeOf(Workflows.transactional(charge)).toEqualTypeOf<typeof charge>()
// @ts-expect-error: only an activity has a checkpoint
void Workflows.transactional(Effect.void)

// A job as a step takes the job's payload, gives its result, and runs only in a workflow.
const Label = Job.make("label", { payload: Schema.Struct({ parcel: Schema.String }), result: Schema.Date })
const label = Label.activity({ parcel: "P-1" }, { name: "label" })
expectTypeOf(label).toEqualTypeOf<Effect.Effect<Date, JobFailed, WorkflowEngine.WorkflowInstance>>()
const OrderLive = Order.toLayer(() => label.pipe(Effect.asVoid, Effect.orDie))
expectTypeOf<Layer.Services<typeof OrderLive>>().toEqualTypeOf<WorkflowEngine.WorkflowEngine>()
// @ts-expect-error: a step needs a name
void Label.activity({ parcel: "P-1" })
// @ts-expect-error: not the job's payload
void Label.activity({ parcel: 1 }, { name: "label" })

defineJob({
  async handler({ step }) {
    expectTypeOf(await step.run("a", () => 1)).toEqualTypeOf<number>()
    expectTypeOf(await step.run("a", async () => "one")).toEqualTypeOf<string>()
    expectTypeOf(await step.transaction("b", async (trx) => trx.isCompleted())).toEqualTypeOf<boolean>()
    await step.transaction("b", (trx) => void expectTypeOf(trx).toEqualTypeOf<Knex.Transaction>())
    expectTypeOf(step.sleep("c", 1)).toEqualTypeOf<Promise<void>>()
    expectTypeOf(await step.waitFor<string>("d", { timeoutMs: 1 })).toEqualTypeOf<string | undefined>()
    expectTypeOf(await step.invoke("e", "job")).toBeUnknown()
    expectTypeOf(await step.invoke<number>("e", "job", {})).toEqualTypeOf<number>()

    // @ts-expect-error: a promise has already started, so it would run at every replay
    await step.run("a", Promise.resolve(1))
    // @ts-expect-error: milliseconds only
    await step.sleep("c", "1 day")
    // @ts-expect-error: the option is `timeoutMs`
    await step.waitFor("d", { timeout: 1 })
  }
})

declare const app: App

expectTypeOf(app.queue.signal("1", "approved")).toEqualTypeOf<Promise<boolean>>()
// @ts-expect-error: only a handler has steps
void app.step
