import { describe, expect, it } from "vitest"
import { needs } from "../support/index.js"
import { runChaos } from "./chaos.js"
import { faults } from "./faults.js"

describe.runIf(needs("postgres-server"))("a chaos run", { timeout: 300_000 }, () => {
  it("keeps every promise through each kind of fault", async () => {
    const { breaches, counts } = await runChaos({ seed: 1, jobs: 15_000, faultCount: Object.keys(faults).length })
    expect(Object.values(breaches).flat()).toEqual([])
    expect(counts.jobs).toBeGreaterThanOrEqual(15_000)
    for (const kind of ["workflows", "messages", "storedSchedules", "completedByJobFiles", "tenantStarts"]) {
      expect(counts[kind], kind).toBeGreaterThan(0)
    }
  })

  it("reports doubled effects once acks are not fenced", async () => {
    const { breaches } = await runChaos({
      seed: 1,
      jobs: 4_800,
      mix: { transactional: 400 },
      faultCount: 6,
      kinds: ["end leases early"],
      without: "fencing"
    })
    expect(breaches.doubled).not.toEqual([])
  })

  it("reports a broken limit once claims take no lock", async () => {
    const { breaches } = await runChaos({
      seed: 1,
      jobs: 1_000,
      mix: { limited: 150, throttled: 100 },
      faultCount: 2,
      kinds: ["end leases early"],
      without: "lock"
    })
    expect([...breaches.concurrency, ...breaches.throughput]).not.toEqual([])
  })
})
