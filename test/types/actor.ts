import { Effect, type Layer, Schema } from "effect"
import { Rpc } from "effect/rpc"
import { SqlClient } from "effect/sql"
import { type InvalidPayload, Job, type JobStore, Retry, type StoreError } from "millrace"
import { Actor, type MessageFailed } from "millrace/cluster"
import { expectTypeOf } from "vitest"

class Overdrawn extends Schema.TaggedError<Overdrawn>()("Overdrawn", {}) {}

const Receipt = Job.make("receipt", { payload: Schema.Number })

const Account = Actor.make("account", {
  state: Schema.Struct({ balance: Schema.Number, opened: Schema.NullOr(Schema.Date) }),
  initial: { balance: 0, opened: null },
  messages: [
    Rpc.make("Spend", { payload: { amount: Schema.Number }, success: Schema.Number, error: Overdrawn }),
    Rpc.make("Close")
  ]
})

// An asker gets the message's own reply and error.
expectTypeOf(Account.ask("a", "Spend", { amount: 1 })).toEqualTypeOf<
  Effect.Effect<number, Overdrawn | MessageFailed | InvalidPayload | StoreError, Actor.Actors>
>()
expectTypeOf(Account.ask("a", "Close")).toEqualTypeOf<
  Effect.Effect<void, MessageFailed | InvalidPayload | StoreError, Actor.Actors>
>()
expectTypeOf<Effect.Success<ReturnType<typeof Account.state>>["opened"]>().toEqualTypeOf<Date | null>()

void Account.tell("a", "Close")
void Account.tell("a", "Close", undefined, { delay: "1 day" })
void Account.tell("a", "Spend", { amount: 1 }, { runAt: new Date() })
void Account.tell("a", "Close", { delay: "1 day", timer: "expiry" })
// @ts-expect-error: options take the place of a payload only where there is none
void Account.tell("a", "Spend", { delay: "1 day" })
expectTypeOf(Account.cancelTimer("a", "expiry")).toEqualTypeOf<ReturnType<typeof Account.tell>>()
expectTypeOf(Account.delete("a")).toEqualTypeOf<ReturnType<typeof Account.tell>>()
// @ts-expect-error: there is no such message
void Account.tell("a", "Steal")
// @ts-expect-error: the payload is missing
void Account.tell("a", "Spend")
// @ts-expect-error: the payload has another type
void Account.ask("a", "Spend", { amount: "1" })

// What handlers need becomes the layer's needs, apart from the store and a scope, which they are given.
const live = Account.toLayer({
  Spend: Effect.fn(function* ({ amount }, self) {
    if (amount > self.state.balance) return yield* new Overdrawn()
    yield* self.set({ ...self.state, balance: self.state.balance - amount })
    yield* Receipt.enqueue(amount)
    yield* Account.tell(self.id, "Close")
    yield* Effect.addFinalizer(() => Effect.void)
    return self.state.balance
  }),
  Close: (_, self) =>
    SqlClient.SqlClient.use((sql) => sql`delete from cards where account = ${self.id}`).pipe(
      Effect.mapError((cause) => new Retry({ reason: "cards", cause }))
    )
})
expectTypeOf(live).toEqualTypeOf<Layer.Layer<never, never, Actor.Actors | SqlClient.SqlClient>>()

// @ts-expect-error: a handler is missing
void Account.toLayer({ Close: () => Effect.void })
// @ts-expect-error: the reply has another type
void Account.toLayer({ Spend: () => Effect.succeed("1"), Close: () => Effect.void })
// @ts-expect-error: the state has another type
void Account.toLayer({ Spend: () => Effect.succeed(1), Close: (_, self) => self.set(1) })
// @ts-expect-error: the initial state has another type
void Actor.make("counter", { state: Schema.Number, initial: "0", messages: [Rpc.make("Add")] })
// @ts-expect-error: a handler returns an Effect
void Account.toLayer({ Spend: async () => 1, Close: () => Effect.void })
void Actor.make("counter", {
  state: Schema.Struct({ count: Schema.Number }),
  initial: { count: 0 },
  version: 2,
  upgrade: { 1: (count: number) => ({ count }) },
  messages: [Rpc.make("Add")]
})

expectTypeOf(Actor.layer({ mode: "single" })).toEqualTypeOf<Layer.Layer<Actor.Actors, StoreError, JobStore.JobStore>>()
// @ts-expect-error: a runner needs a port
void Actor.layer({ mode: "runner" })
