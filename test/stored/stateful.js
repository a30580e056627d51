// The rest of that program, with what format 2 added. It must not change either.
import { Effect, Layer, Option, Redacted, Schema, Stream } from "effect"
import { Rpc } from "effect/rpc"
import { Activity, DurableClock, DurableDeferred, Workflow } from "effect/workflow"
import { DeadLetter, Job, Limit, WorkerConfig, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"
import { Workflows } from "millrace/workflow"

export const encryption = { keys: ["a-key-for-the-stored-data-0123456789"] }
/** Too large to be copied to each dependant, even when compressed. */
export const large = Array.from({ length: 3000 }, (_, n) => (n * n).toString(36)).join("")
const queue = "stateful"

export const Tenant = Limit.make("tenant", { maxConcurrency: 1, throughput: { maxPerMinute: 1000 } })

export const Pay = Job.make("pay", {
  queue,
  payload: { user: Schema.String, card: Schema.Redacted(Schema.String) },
  result: Schema.String,
  version: 2,
  upgrade: { 1: (user) => ({ user, card: "none" }) },
  formerly: [{ name: "bill" }],
  tags: ({ user }) => [`user:${user}`],
  limits: [{ limit: Tenant, by: ({ user }) => user }],
  retention: "36000 days",
  keepLogs: true
})
export const payment = (user) => ({ user, card: Redacted.make(`card of ${user}`) })
export const Bill = Job.make("bill", { queue, payload: Schema.String, result: Schema.String })

export const Entry = Job.make("entry", { queue, payload: Schema.Int, perKey: { key: () => "ledger", ordered: true } })
export const Export = Job.make("export", { queue, result: Schema.String })
export const Sum = Job.make("sum", { queue, result: Schema.Int })

export const Packed = DurableDeferred.make("packed", { success: Schema.String })
const workflow = (name) =>
  Workflow.make(name, {
    payload: { id: Schema.String },
    success: Schema.String,
    error: Schema.Literal("refused"),
    idempotencyKey: ({ id }) => id
  }).annotate(Workflows.Options, { queue })
export const Order = workflow("order")
export const Parcel = workflow("parcel")

export const pack = Effect.fnUntraced(function* (id, value) {
  const executionId = yield* Parcel.executionId({ id })
  const token = DurableDeferred.tokenFromExecutionId(Packed, { workflow: Parcel, executionId })
  yield* DurableDeferred.succeed(Packed, { token, value })
})

export const jobIdOf = Effect.fnUntraced(function* (definition, id) {
  return Option.getOrThrow(yield* Workflows.jobId(definition, yield* definition.executionId({ id })))
})

export const Seat = Actor.make("seat", {
  state: Schema.Struct({ holder: Schema.Redacted(Schema.String) }),
  initial: { holder: Redacted.make("nobody") },
  version: 2,
  upgrade: { 1: (holder) => ({ holder }) },
  messages: [Rpc.make("Hold", { payload: { holder: Schema.Redacted(Schema.String) } })]
})
export const SeatLive = Seat.toLayer({ Hold: (state, self) => self.set(state) })

/** Until `mended`, the first entry dies. `done` gets each charge that is made and each entry that is booked. */
export function statefulWorkers({ mended, done = [] }) {
  const note = (what) => Effect.sync(() => void done.push(what))
  const OrderLive = Order.toLayer(
    Effect.fnUntraced(function* ({ id }) {
      yield* Activity.make({ name: "charge", execute: note(`charge ${id}`) })
      if (id === "refused") return yield* Effect.fail("refused")
      if (id === "sleeping") yield* DurableClock.sleep({ name: "cooling", duration: "36000 days" })
      return yield* Parcel.execute({ id })
    })
  )
  const pool = WorkerPool.named(queue, [
    Workflows.worker(Order),
    Workflows.worker(Parcel),
    WorkerConfig.make(Pay, ({ user, card }, attempt) =>
      Effect.as(Effect.andThen(Effect.log(`paying for ${user}`), attempt.progress({ user })), Redacted.value(card))
    ),
    WorkerConfig.make(Entry, (n) => (mended || n > 1 ? note(`entry ${n}`) : new DeadLetter({ reason: "not yet" }))),
    WorkerConfig.make(Export, () => Effect.succeed(large)),
    WorkerConfig.make(Sum, (_, { id }) =>
      Effect.map(Stream.runCollect(Export.outcomes(id)), (all) => all.map(({ result }) => result).join("").length)
    )
  ])
  return Layer.provide(WorkerPool.layer([pool]), [OrderLive, Parcel.toLayer(() => DurableDeferred.await(Packed))])
}
