/** Scaled down. `npm run bench` runs these at full size. */
import { describe, expect, it } from "vitest"
import { freshDatabase, needs, runNode } from "../support/index.js"
import { rideOutage } from "./outage.js"

describe.concurrent("over a long time", { timeout: 120_000 }, () => {
  it.runIf(needs("postgres-server")).each(["stop", "crash"])(
    "a worker waits quietly through a server's %s, and then every loop resumes",
    async (end) => {
      const { reconnects, lines } = await rideOutage({ end, seconds: 3 })
      expect(reconnects).toBeLessThan(15)
      expect(lines).toEqual(
        expect.arrayContaining(
          ["cannot be reached", "is back after", "A hook failed"].map((text) => expect.stringContaining(text))
        )
      )
      expect(lines.length).toBeLessThan(20)
    }
  )

  it.runIf(needs("postgres"))("polls, jobs, iterations and restarts leave nothing behind", async () => {
    const args = [await freshDatabase(), "1000"]
    const { code, stdout, stderr } = await runNode(new URL("growth.js", import.meta.url), args, {
      execArgv: ["--expose-gc"]
    })
    // That it ends at all shows that no timer or socket is left.
    expect([code, stderr]).toEqual([0, ""])
    const growth = JSON.parse(stdout)
    for (const { kilobytes, handles, listeners, connections } of Object.values(growth)) {
      expect(kilobytes).toBeLessThan(1_500)
      expect(Math.max(handles, connections)).toBeLessThan(10)
      expect(listeners).toBe(0)
    }
    expect(Math.max(growth.restarts.handles, growth.restarts.connections)).toBeLessThanOrEqual(2)
  })
})
