import { beforeAll, describe, expect, it } from "vitest"
import { needs } from "../support/index.js"
import {
  backlog,
  fanIn,
  heldKeys,
  idleMaintenance,
  kinds,
  obstacles,
  oldSnapshot,
  rareOperations,
  startMeter,
  suspendedRuns,
  withoutJournals
} from "./costs.js"
import { besideBacklog, heldBack, searchOfHistory, taggedJobs } from "./costsOfTenants.js"
import { idleNames, oneUnderSnapshot, passing } from "./costsUnderSnapshot.js"

// An index that has grown a level costs a little more. A scan of this many jobs costs hundreds of buffers more.
const size = 15_000
const flat = 1.5

describe.runIf(needs("postgres-server"))("with plans made on empty tables, the buffers read", () => {
  let measure
  beforeAll(async () => {
    measure = await startMeter()
  })

  describe.for(Object.keys(kinds))("by a %s claim", (kind) => {
    it("do not grow with the backlog", async () => {
      const { few, many } = await measure(() => backlog(kinds[kind], size))
      expect(many).toBeLessThan(few * flat)
    })

    it("do not grow with the delayed, foreign and limit-blocked jobs ahead", async () => {
      const { few, many } = await measure(() => obstacles(kinds[kind], size))
      expect(many).toBeLessThan(few * flat)
    })

    it("stay bounded under an old snapshot, and are as before once it has gone", async () => {
      const { before, during, after } = await measure((snapshot) => oldSnapshot(kinds[kind], size, snapshot))
      // A key's first claim at this size steps over the jobs that it finished in its last batches.
      expect(during).toBeLessThan(before * (kind === "keyed" ? 2 * flat : flat))
      expect(after).toBeLessThan(before * flat)
    })
  })

  it.for(Object.keys(passing))(
    "for one job do not grow, under an old snapshot, with finished jobs %s",
    async (kind) => {
      const { before, during } = await measure((snapshot) => oneUnderSnapshot(passing[kind], size / 5, snapshot))
      expect(during).toBeLessThan(before * flat)
    }
  )

  it("for one job do not grow with the pool's idle names", async () => {
    const { few, many } = await measure(() => idleNames(1_000))
    expect(many).toBeLessThan(few * flat)
  })

  it("by a claim, and by a worker's start, do not grow with the keys on hold and their jobs", async () => {
    const { few, many } = await measure(() => heldKeys(size))
    for (const step in few) expect(many[step], step).toBeLessThan(few[step] * flat + 15)
  })

  it.for(Object.keys(heldBack))("by a claim do not grow with a backlog of %s", async (kind) => {
    const { few, many } = await measure(() => besideBacklog(heldBack[kind], size / 2))
    expect(many).toBeLessThan(few * flat)
  })

  it("to count, list, cancel and erase a tag do not grow with the other jobs", async () => {
    const { few, many } = await measure(() => taggedJobs(100, 3 * size))
    // Nearly all of them are index probes, and these indexes grow from one or two levels to two or three.
    for (const step in few) expect(many[step], step).toBeLessThan(few[step] * 2)
  })

  it("by a search that finds recent jobs do not grow with history", async () => {
    const { few, many } = await measure(() => searchOfHistory(2 * size))
    expect(many).toBeLessThan(few * flat + 15)
  })

  it("for each child of a fan-in do not grow with their number", async () => {
    const { few, many } = await measure(() => fanIn(size))
    for (const step in few) expect(many[step], step).toBeLessThan(few[step] * flat)
  })

  it("by a claim, and by each of a run's operations, do not grow with the runs that sleep or wait", async () => {
    const { few, many } = await measure(() => suspendedRuns(2 * size))
    for (const step in few) expect(many[step], step).toBeLessThan(few[step] * flat + (step.endsWith("claim") ? 0 : 5))
  })

  it("by plain jobs include none of the journal's, and next to none in the look for notes", async () => {
    expect(await measure(withoutJournals)).toBeLessThan(5)
  })

  it.for([true, false])("by maintenance do not grow with history (plans kept: %s)", async (plannedWhenEmpty) => {
    const { few, many } = await measure(() => idleMaintenance(size, plannedWhenEmpty))
    expect(many).toBeLessThan(few * flat)
  })

  it("by every other operation do not grow with the tables", async () => {
    const { few, many } = await measure(() => rareOperations(size / 4))
    for (const step in few) expect(many[step], step).toBeLessThan(few[step] * flat + 15)
  })
})
