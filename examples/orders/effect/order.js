import { Effect, Schema } from "effect"
import { SqlClient } from "effect/sql"
import { Activity, DurableClock, DurableDeferred, Workflow } from "effect/workflow"
import { Workflows } from "millrace/workflow"
import { payments, threeDays } from "../shop.js"

export const Order = Workflow.make("order", {
  payload: { id: Schema.String, item: Schema.String, waitMs: Schema.optionalKey(Schema.Int) },
  success: Schema.String,
  error: Schema.Literals(["sold out", "never packed"]),
  idempotencyKey: ({ id }) => id
})

/** The warehouse's webhook, with the parcel's number. */
export const Packed = DurableDeferred.make("packed", { success: Schema.String })

const pay = (name, order) => Activity.make({ name, execute: Effect.promise(() => payments[name](order)) })

/** A step whose statement commits exactly once. It returns how many rows the statement returned. */
const write = (name, statement) =>
  Workflows.transactional(
    Activity.make({ name, success: Schema.Int, execute: Effect.map(Effect.orDie(statement), (rows) => rows.length) })
  )

export const OrderLive = Order.toLayer(
  Effect.fn(function* (order) {
    const { id, item, waitMs = threeDays } = order
    const sql = yield* SqlClient.SqlClient

    // If the run fails, the compensations of the steps that succeeded run, last first.
    yield* pay("charge", order).pipe(Order.withCompensation(() => pay("refund", order)))

    yield* write(
      "reserve",
      sql`update stock set free = free - 1 where item = ${item} and free > 0 returning item`
    ).pipe(
      Effect.filterOrFail(
        (rows) => rows > 0,
        () => "sold out"
      ),
      Order.withCompensation(() => write("release", sql`update stock set free = free + 1 where item = ${item}`))
    )

    const timeout = DurableClock.sleep({ name: "packed", duration: waitMs })
    const parcel = yield* DurableDeferred.raceAll({
      name: "parcel",
      success: Schema.NullOr(Schema.String),
      error: Schema.Never,
      effects: [DurableDeferred.await(Packed), Effect.as(timeout, null)]
    })
    if (parcel === null) return yield* Effect.fail("never packed")

    yield* write("ship", sql`insert into shipments values (${id}, ${parcel})`)
    return `shipped as ${parcel}`
  })
)
