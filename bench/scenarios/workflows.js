import { freshDatabase } from "../../test/support/postgres.js"
import { startNode } from "../../test/support/processes.js"
import { engines } from "./_workflows/engines.js"

const script = new URL("_workflows/rate.js", import.meta.url)
const peers = ["DBOS", "cluster engine"]

export default {
  title: "Workflows of ten no-op steps, beside DBOS and Effect's cluster engine",
  peers: true,
  async run({ scale }) {
    // Under --profile, the engines' processes are the ones to look at.
    const execArgv = process.execArgv.filter((flag) => flag.startsWith("--cpu-prof"))
    const measured = {}
    for (const engine in engines) {
      const child = startNode(script, [engine, await freshDatabase(), String(scale)], { execArgv })
      measured[engine] = (await child.waitForMessage("result", { timeout: 120_000 })).rates
      process.stderr.write((await child.exited).stderr)
    }
    const figures = {}
    for (const load of ["one at a time", "100 at once"]) {
      for (const engine in engines) figures[`${load}: ${engine}, runs/s`] = measured[engine][load]
      for (const ours of ["typed, 100 slots", "job files, 100 slots inline"])
        for (const peer of peers) figures[`${load}: ${ours} ÷ ${peer}`] = measured[ours][load] / measured[peer][load]
    }
    return figures
  }
}
