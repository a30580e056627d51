// Small programs with a mistake that only a fault or a race shows. Each takes whether it has been fixed.
import assert from "node:assert/strict"
import { Context, Effect, Layer, Schema } from "effect"
import { Rpc } from "effect/rpc"
import { Activity, DurableClock, Workflow } from "effect/workflow"
import { Job, WorkerConfig, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"
import { Workflows } from "millrace/workflow"

export const Bank = Context.Service("Bank")

export const FakeBank = Layer.sync(Bank, () => {
  const [charges, keys] = [[], new Set()]
  const charge = (what, key) =>
    Effect.sync(() => {
      if (key === undefined || !keys.has(key)) charges.push(what)
      keys.add(key)
    })
  return { charges, charge }
})

export const charge = (what, key) => Bank.use((bank) => bank.charge(what, key))
export const charged = (expected) =>
  Bank.useSync(({ charges }) => assert.deepEqual(charges, expected, `The bank was charged for ${charges.join(", ")}`))

export const poolOf = (...configs) => [WorkerPool.named("default", configs)]

export const Charge = Job.make("charge", { payload: Schema.String })

export const job = (fixed) => ({
  pools: poolOf(
    WorkerConfig.make(Charge, (order, attempt) => charge(order, fixed ? attempt.idempotencyKey : undefined))
  ),
  layer: FakeBank,
  setup: Charge.enqueue("a book"),
  advance: "1 hour",
  check: charged(["a book"])
})

const Order = Workflow.make("order", { payload: { id: Schema.String }, idempotencyKey: ({ id }) => id })

export const step = (fixed) => ({
  pools: poolOf(Workflows.worker(Order)),
  layer: FakeBank,
  services: Layer.provideMerge(
    Order.toLayer(
      Effect.fnUntraced(function* ({ id }) {
        yield* Activity.make({ name: "deposit", execute: charge("deposit", `${id} deposit`) })
        yield* DurableClock.sleep({ name: "wait", duration: "3 days" })
        yield* Activity.make({ name: "rest", execute: charge("rest", fixed ? `${id} rest` : undefined) })
      })
    ),
    Workflows.layer
  ),
  setup: Order.execute({ id: "17" }),
  advance: "4 days",
  check: charged(["deposit", "rest"])
})

export const order = (fixed) => {
  const Bill = Job.make("bill", {
    payload: Schema.String,
    ...(fixed && { perKey: { key: () => "ada", ordered: true } })
  })
  const months = ["January", "February", "March"]
  return {
    pools: poolOf(WorkerConfig.make(Bill, (month) => charge(month, month))),
    layer: FakeBank,
    setup: Bill.enqueueAll(months),
    check: charged(months)
  }
}

const Account = Actor.make("account", {
  state: Schema.Int,
  initial: 0,
  messages: [Rpc.make("Buy", { payload: { item: Schema.String }, success: Schema.Int })]
})

export const actor = (fixed) => ({
  layer: FakeBank,
  services: Account.toLayer({
    Buy: ({ item }, self) =>
      Effect.as(Effect.andThen(charge(item, fixed ? item : undefined), self.set(self.state + 1)), self.state + 1)
  }),
  setup: Effect.andThen(Account.tell("ada", "Buy", { item: "pen" }), Account.ask("ada", "Buy", { item: "ink" })),
  check: Effect.andThen(
    charged(["pen", "ink"]),
    Effect.map(Account.state("ada"), (count) => assert.equal(count, 2))
  )
})
