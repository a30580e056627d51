import { describe, expect, it } from "vitest"
import { needs, scoped } from "../support/index.js"
import { runChaos } from "./chaos.js"
import { faults } from "./faults.js"

/** A missing safeguard does harm only if the scheduler plays along, so this looks through several seeds for a breach. */
async function breachesOf(kinds, options) {
  for (const seed of [1, 2, 3, 4]) {
    const { breaches } = await scoped(() => runChaos({ seed, kinds: ["end leases early"], ...options }))
    const found = kinds.flatMap((kind) => breaches[kind])
    if (found.length > 0) return found
  }
  return []
}

describe.runIf(needs("postgres-server"))("a chaos run", { timeout: 300_000 }, () => {
  it("keeps every promise through each kind of fault", async () => {
    const { breaches, counts } = await runChaos({ seed: 1, jobs: 10_000, faultCount: Object.keys(faults).length })
    expect(Object.values(breaches).flat()).toEqual([])
    expect(counts.jobs).toBeGreaterThanOrEqual(10_000)
    for (const kind of ["workflows", "messages", "storedSchedules", "completedByJobFiles", "tenantStarts"]) {
      expect(counts[kind], kind).toBeGreaterThan(0)
    }
  })

  it("reports doubled effects once acks are not fenced", async () => {
    const options = { jobs: 4_800, mix: { transactional: 400 }, faultCount: 6, without: "fencing" }
    expect(await breachesOf(["doubled"], options)).not.toEqual([])
  })

  it("reports a broken limit once claims take no lock", async () => {
    const options = { jobs: 1_000, mix: { limited: 150, throttled: 100 }, faultCount: 2, without: "lock" }
    expect(await breachesOf(["concurrency", "throughput"], options)).not.toEqual([])
  })
})
