// npm run soak -- [--minutes N]: a steady mixed load on PostgreSQL and on the embedded database, each in a process of
// its own. Fails unless heap, connections and table sizes level off.
import { parseArgs } from "node:util"
import { scoped } from "../support/cleanup.js"
import { tempFolder } from "../support/folders.js"
import { startPostgres } from "../support/postgres.js"
import { startNode } from "../support/processes.js"

const minutes = Number(parseArgs({ options: { minutes: { type: "string", default: "20" } } }).values.minutes)

/** How far the peak of the last quarter may be above that of the second, which is after the warm-up. */
const allowed = (earlier) => earlier * 1.25 + 2

async function soak(name, target, jobsPerSecond) {
  const args = [target, jobsPerSecond, minutes]
  const child = startNode(new URL("./soaked.js", import.meta.url), args, { execArgv: ["--expose-gc"] })
  const { code } = await child.exited
  if (code !== 0) throw new Error(`The soak on ${name} failed:\n${child.output}`)
  const samples = child.messages
  const peaks = [0, 1, 2, 3].map((quarter) => {
    const part = samples.slice((samples.length * quarter) / 4, (samples.length * (quarter + 1)) / 4)
    return Object.fromEntries(
      Object.keys(part[0]).map((field) => [field, Math.max(...part.map((sample) => sample[field]))])
    )
  })
  console.log(`${name}: the peak in each quarter of ${minutes} minutes`)
  console.table(peaks)
  for (const field of Object.keys(peaks[0]).filter((one) => one !== "jobs done")) {
    if (peaks[3][field] <= allowed(peaks[1][field])) continue
    console.log(`${field} does not level off`)
    process.exitCode = 1
  }
}

await scoped(async () => {
  const { url } = await startPostgres()
  await Promise.all([soak("PostgreSQL", url, 500), soak("Embedded", tempFolder(), 50)])
})
