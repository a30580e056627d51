// npm run simulate -- [--seed N] [--runs N] [--without fencing|wake-up] [--timeline]
import { register } from "node:module"
import { parseArgs } from "node:util"
import { sabotages } from "./sabotage.js"

const text = (fallback) => ({ type: "string", default: fallback })
const { values } = parseArgs({
  options: { seed: text("1"), runs: text("10000"), without: { type: "string" }, timeline: { type: "boolean" } }
})
if (values.without !== undefined) {
  if (!Object.hasOwn(sabotages, values.without))
    throw new Error(`--without takes ${Object.keys(sabotages).join(" or ")}`)
  register("./sabotage.js", import.meta.url, { data: values.without })
}

const Effect = await import("effect/Effect")
const { TestJobs } = await import("millrace/testing")
const { mixed } = await import("./mixed.js")

const [first, total] = [Number(values.seed), Number(values.runs)]
if (!(total >= 1)) throw new Error("--runs takes a number from 1")
const started = performance.now()
for (let done = 0; done < total && !process.exitCode;) {
  const runs = Math.min(total - done, 250)
  const failure = await Effect.runPromise(
    Effect.catchTag(TestJobs.simulate({ ...mixed, seed: first + done, runs }), "SimulationFailed", Effect.succeed)
  )
  done += runs
  if (failure === undefined) {
    console.log(`${Math.round((performance.now() - started) / 1000)} s: seeds ${first} to ${first + done - 1} pass`)
  } else {
    console.log(failure.message)
    if (values.timeline) for (const { at, event } of failure.timeline) console.log(at, event)
    process.exitCode = 1
  }
}
