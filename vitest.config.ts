import { availableParallelism } from "node:os"
import { defineConfig } from "vitest/config"

export default defineConfig({
  test: {
    include: ["test/**/*.test.js"],
    globalSetup: "test/support/global-setup.js",
    setupFiles: "test/support/setup.js",
    // Tests spend much of their time waiting for other processes, so no core is set aside for vitest itself.
    maxWorkers: availableParallelism(),
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Tests run the built package as Node loads it, the same code that their threads and child processes run.
    server: { deps: { external: [/\/dist\//] } }
  }
})
