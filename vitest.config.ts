import { availableParallelism } from "node:os"
import { defineConfig } from "vitest/config"
import { LongestFirst } from "./test/support/sequencer.js"

export default defineConfig({
  test: {
    include: ["test/**/*.test.js"],
    globalSetup: "test/support/global-setup.js",
    setupFiles: "test/support/setup.js",
    // Tests spend much of their time waiting for timers and leases, and one more file than cores fills those gaps.
    maxWorkers: availableParallelism() + 1,
    // A process runs many files, since loading Effect for each would take a tenth of the run. See setup.js.
    isolate: false,
    sequence: { sequencer: LongestFirst },
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // Tests run the built package as Node loads it, the same code that their threads and child processes run.
    server: { deps: { external: [/\/dist\//] } }
  }
})
