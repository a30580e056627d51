// An order as an Effect workflow. `jobs.js` has the same as job files.
import { Effect, Layer, Schedule, Schema } from "effect"
import { SqlClient } from "effect/sql"
import { Activity, DurableClock, DurableDeferred, Workflow } from "effect/workflow"
import { Workflows } from "millrace/workflow"
import { pass } from "./points.js"

const text = { success: Schema.String, error: Schema.String }

const define = (name) =>
  Workflow.make(name, {
    ...text,
    payload: { folder: Schema.String, id: Schema.String, at: Schema.String },
    idempotencyKey: ({ id }) => id
  }).annotate(Workflows.Options, { backoff: Schedule.spaced(10) })

export const [Order, Shipment] = [define("order"), define("shipment")]
export const Go = DurableDeferred.make("go", text)

const passing = (run, point) => Effect.promise(() => pass(run, point))
const step = (run, name) => Activity.make({ ...text, name, execute: passing(run, name) })

const write = (run, name) => {
  const insert = SqlClient.SqlClient.use((sql) => sql`insert into ledger values (${run.id}, ${name})`)
  const execute = Effect.all([passing(run, name), Effect.orDie(insert), passing(run, `${name} written`)])
  return Workflows.transactional(Activity.make({ name, execute: Effect.asVoid(execute) }))
}

const order = Effect.fnUntraced(function* (run) {
  yield* Workflow.withCompensation(step(run, "quote"), () => Effect.orDie(step(run, "undo")))
  yield* Workflow.withCompensation(write(run, "book"), () => write(run, "refund"))
  yield* step(run, "confirm")
  yield* DurableClock.sleep({ name: "nap", duration: run.at === "sleep" ? "1 day" : 1, inMemoryThreshold: "0 millis" })
  const results = [yield* DurableDeferred.await(Go), yield* Shipment.execute(run)]
  return yield* /^(undo|refund)/.test(run.at) ? Effect.fail("declined") : Effect.succeed(results.join())
})

export const bodies = Layer.merge(
  Order.toLayer(order),
  Shipment.toLayer((run) => Effect.andThen(write(run, "pack"), step(run, "ship")))
)
