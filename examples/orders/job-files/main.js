import { start } from "millrace/app"
import { samples, tables } from "../shop.js"

const app = await start()

/** The order and its job commit together, and a repeat pushes nothing. Returns the job's id. */
const place = (order) =>
  app.db.transaction(async (trx) => {
    const inserted = await trx("orders").insert({ id: order.id }, "id").onConflict().ignore()
    if (inserted.length === 0) return (await trx("orders").where({ id: order.id }).first()).job
    const { id: job } = await app.queue.push("order", order)
    await trx("orders").where({ id: order.id }).update({ job })
    return job
  })

for (const statement of tables) await app.db.raw(statement)
for (const { order, parcel } of samples) {
  const job = await place(order)
  // What a webhook's route would do. It may come before the run waits for it, or twice.
  if (parcel) await app.queue.signal(job, "packed", parcel)
  console.log(`order ${order.id}: ${await app.queue.wait(job)}`)
}
await app.stop()
