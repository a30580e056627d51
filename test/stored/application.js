// The program whose data the fixtures hold. It stands for a user's, so it must not change once a fixture has been made.
import { Effect, Schema, Stream } from "effect"
import { Rpc } from "effect/rpc"
import { DeadLetter, Job, Recurring, Retry, WorkerConfig, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"

const Text = Schema.Struct({ text: Schema.String, at: Schema.Date, big: Schema.BigInt })
export const text = (value) => ({ text: value, at: new Date("2026-02-03T04:05:06.789Z"), big: 2n ** 70n })
export const awkward = "NUL \0, a lone \ud800, 🌊"

export const Echo = Job.make("echo", { payload: Text, result: Text })
export const Flaky = Job.make("flaky", { payload: Schema.Literals(["retry", "dead"]), result: Schema.Int })
export const Step = Job.make("step", { payload: Schema.Int, perKey: { key: () => "one key", ordered: true } })
export const Gather = Job.make("gather", { result: Schema.Array(Schema.String) })
export const Held = Job.make("held", { queue: "paused" })
export const Yearly = Job.make("yearly")

export const Counter = Actor.make("counter", {
  state: Schema.Int,
  initial: 0,
  messages: [Rpc.make("Add", { payload: { amount: Schema.Int }, success: Schema.Int })]
})
export const CounterLive = Counter.toLayer({
  Add: ({ amount }, self) => Effect.as(self.set(self.state + amount), self.state + amount)
})

const schedule = Recurring.cron(Yearly, { cron: "0 0 1 1 *", timeZone: "Europe/Oslo", catchUp: "none" })

/** Until `mended`, a flaky job fails in the way that its payload names. */
export const pools = ({ mended, steps = [] }) => [
  WorkerPool.named("default", [
    WorkerConfig.transactional(Echo, (payload) => Effect.succeed(payload)),
    WorkerConfig.manual(Flaky, (claim) => {
      if (mended) return claim.ack(claim.attempt.number)
      const reason = "not yet"
      return claim.fail(
        claim.payload === "dead" ? new DeadLetter({ reason }) : new Retry({ reason, delay: "36000 days" })
      )
    }),
    WorkerConfig.make(Step, (n) => Effect.sync(() => void steps.push(n))),
    WorkerConfig.make(Gather, (_, { id }) =>
      Stream.runCollect(Stream.map(Echo.outcomes(id), (one) => one.result.text))
    ),
    WorkerConfig.make(Yearly, () => Effect.void),
    schedule
  ]),
  WorkerPool.named("paused", [WorkerConfig.make(Held, () => Effect.void)])
]
