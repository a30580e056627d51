import assert from "node:assert/strict"
import { rideOutage } from "../../test/faults/outage.js"
import { scoped } from "../../test/support/cleanup.js"
import { runNode } from "../../test/support/processes.js"

async function measureGrowth(url, size) {
  const program = new URL("../../test/faults/growth.js", import.meta.url)
  const { code, stdout, stderr } = await runNode(program, [url, String(size)], { execArgv: ["--expose-gc"] })
  assert.equal(code, 0, stderr)
  return Object.entries(JSON.parse(stdout)).map(([work, { kilobytes, handles, listeners, connections }]) => {
    assert(kilobytes < 2_000, `The heap grew by ${kilobytes} kB over the ${work}`)
    assert(Math.max(handles, listeners, connections) < 10, `The ${work} left timers, listeners or connections behind`)
    return [`kB grown, ${work}`, kilobytes]
  })
}

export default {
  title: "A three-minute outage; heap growth over 100,000 polls, jobs and iterations, and 100 restarts",
  rounds: 1,
  async run({ url, scale }) {
    const seconds = Math.max(180 * scale, 3)
    // The outage is all waiting, so the two share the time.
    const [{ reconnects, resumedAfter, lines }, growth] = await Promise.all([
      scoped(() => rideOutage({ end: "crash", seconds })),
      measureGrowth(url, Math.ceil(100_000 * scale))
    ])
    assert(reconnects < 15, `${reconnects} reconnects a second`)
    assert(lines.length < 20 + seconds / 60, `The log was flooded:\n${lines.join("\n")}`)
    return {
      "reconnects/s": reconnects,
      "log lines": lines.length,
      "ms to resume": resumedAfter,
      ...Object.fromEntries(growth)
    }
  }
}
