import { DeadLetter } from "millrace/app"
import { payments, threeDays } from "../../shop.js"

export default {
  retries: 3,
  // This limits one attempt, and not the wait. It is also the lease, so a restart after `kill -9` resumes soon.
  staleTimeout: 10_000,

  async handler({ payload: order, step }) {
    const { id, item, waitMs = threeDays } = order
    let reserved = false

    await step.run("charge", () => payments.charge(order))
    try {
      reserved = await step.transaction("reserve", async (trx) => {
        const rows = await trx("stock").where({ item }).where("free", ">", 0).decrement("free")
        // Any other error would be retried first.
        if (rows === 0) throw new DeadLetter("sold out")
        return true
      })

      const parcel = await step.waitFor("packed", { timeoutMs: waitMs })
      if (parcel === undefined) throw new Error("never packed")

      await step.transaction("ship", (trx) => trx("shipments").insert({ order_id: id, parcel }, "parcel"))
      return `shipped as ${parcel}`
    } catch (error) {
      if (reserved) await step.transaction("release", (trx) => trx("stock").where({ item }).increment("free"))
      await step.run("refund", () => payments.refund(order))
      return `refunded, ${error.message}`
    }
  }
}
