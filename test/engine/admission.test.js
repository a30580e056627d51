import { expect, it } from "vitest"
import { StartDeadline } from "#internal/engine/pool/lane.js"

const lateOnes = (delaysToStart) => {
  const delays = [0]
  return delaysToStart.map((delay) => new StartDeadline(1_000, 50, delays).isLate(1_000 + delay))
}

it("counts a start as late when a stall has delayed it, a process's first included", () => {
  expect(lateOnes([300, 5, 40, 2_000, 6])).toEqual([true, false, false, true, false])
})

it("soon accepts a delay that is steady, so that a distant database starves no job", () => {
  expect(lateOnes([200, 200, 200, 200, 210, 900])).toEqual([true, true, true, false, false, true])
})

it("decides once for all the jobs of a claim", () => {
  const admission = new StartDeadline(0, 50, [0])
  expect([admission.isLate(10), admission.isLate(500)]).toEqual([false, false])
})
