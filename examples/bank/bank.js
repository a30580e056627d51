import { Effect, Layer, Schema } from "effect"
import { Rpc } from "effect/rpc"
import { Job, WorkerConfig, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"

const Cents = Schema.Int.check(Schema.isGreaterThan(0))

export class InsufficientFunds extends Schema.TaggedError()("InsufficientFunds", { balance: Schema.Int }) {}

export const Account = Actor.make("account", {
  state: Schema.Int,
  initial: 0,
  messages: [
    Rpc.make("Deposit", { payload: { amount: Cents } }),
    Rpc.make("Transfer", { payload: { to: Schema.String, amount: Cents }, error: InsufficientFunds }),
    Rpc.make("Balance", { success: Schema.Int })
  ]
})

const SendReceipt = Job.make("send-receipt", {
  queue: "receipts",
  payload: Schema.Struct({ from: Schema.String, to: Schema.String, amount: Cents })
})

const accounts = Account.toLayer({
  Deposit: ({ amount }, self) => self.set(self.state + amount),

  // The withdrawal, the message to the other account and the receipt commit together, or not at all.
  Transfer: Effect.fn(function* ({ to, amount }, self) {
    if (amount > self.state) return yield* new InsufficientFunds({ balance: self.state })
    yield* self.set(self.state - amount)
    yield* Account.tell(to, "Deposit", { amount })
    yield* SendReceipt.enqueue({ from: self.id, to, amount })
  }),

  Balance: (_, self) => Effect.succeed(self.state)
})

const receipts = WorkerPool.named("receipts", [
  WorkerConfig.make(SendReceipt, ({ from, to, amount }) => Effect.log(`Receipt: ${from} paid ${to} ${amount}`))
])

/** What a process that does the bank's work runs. */
export const Bank = Layer.merge(accounts, WorkerPool.layer([receipts]))
