// The handlers of an order as job files. `workflow.js` has the same as an Effect workflow.
import { isMainThread } from "node:worker_threads"
import { pass } from "./points.js"

const run = ({ step, payload }, name) => step.run(name, () => pass(payload, name))

const write = ({ step, payload }, name) =>
  step.transaction(name, async (trx) => {
    await pass(payload, name)
    await trx("ledger").insert({ id: payload.id, name })
    await pass(payload, `${name} written`)
  })

export async function order(ctx) {
  if (isMainThread) throw new Error("This is meant to run in a thread")
  const { step, payload } = ctx
  try {
    await run(ctx, "quote")
    await write(ctx, "book")
    await run(ctx, "confirm")
    await step.sleep("nap", payload.at === "sleep" ? 86_400_000 : 1)
    const results = [await step.waitFor("go"), await step.invoke("shipment", "shipment", payload)]
    if (/^(undo|refund)/.test(payload.at)) throw new Error("declined")
    return results.join()
  } catch (error) {
    await write(ctx, "refund")
    await run(ctx, "undo")
    return error.message
  }
}

export async function shipment(ctx) {
  await write(ctx, "pack")
  return run(ctx, "ship")
}
