// npm run chaos -- [--seed N] [--jobs N] [--faults N] [--without fencing|lock]
import { parseArgs } from "node:util"
import { scoped } from "../support/cleanup.js"
import { runChaos } from "./chaos.js"

const text = (fallback) => ({ type: "string", default: fallback })
const { values } = parseArgs({
  options: { seed: text("1"), jobs: text("1000000"), faults: text("200"), without: { type: "string" } }
})

const startedAt = Date.now()
const seconds = () => Math.round((Date.now() - startedAt) / 1000)
const { breaches, counts } = await scoped(() =>
  runChaos({
    seed: Number(values.seed),
    jobs: Number(values.jobs),
    faultCount: Number(values.faults),
    without: values.without,
    onFault: (count, kind) => console.log(`${seconds()} s: fault ${count} of ${values.faults}: ${kind}`)
  })
)

console.table({ ...counts, seconds: seconds() })
for (const [rule, found] of Object.entries(breaches)) {
  console.log(`${rule}: ${found.length} breaches`, ...found.slice(0, 5).map((breach) => `\n  ${breach}`))
  if (found.length > 0) process.exitCode = 1
}
