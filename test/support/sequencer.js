import { BaseSequencer } from "vitest/node"

/**
 * The files that take longest, and are small for that. The chaos run is sensitive to load, so it starts beside files that
 * do one thing at a time, and the manual's examples come later.
 */
const longest = [
  "chaos/chaos",
  "store/conformance",
  "store/costs",
  "engine/stores",
  "cli/environment",
  "docs",
  "actors/faults",
  "faults/deploys",
  "dashboard/page",
  "examples/orders",
  "examples/archive",
  "recurring/processes",
  "embedded/race",
  "faults/endurance",
  "simulation/mixed",
  "stored/upgrade"
]

/** Starts long files first, so that none is left to run alone at the end. With no earlier run, vitest goes by size. */
export class LongestFirst extends BaseSequencer {
  async sort(files) {
    // oxlint-disable-next-line no-array-sort
    const sorted = await super.sort(files)
    const first = longest.flatMap((name) => sorted.filter(({ moduleId }) => moduleId.endsWith(`/test/${name}.test.js`)))
    return [...new Set([...first, ...sorted])]
  }
}
