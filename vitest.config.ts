import { defineConfig } from "vitest/config"

export default defineConfig({
  test: {
    include: ["test/**/*.test.js"],
    globalSetup: "test/support/global-setup.js",
    setupFiles: "test/support/setup.js",
    testTimeout: 60_000,
    hookTimeout: 60_000,
    // Tests run the built package as Node loads it, the same code that their threads and child processes run.
    server: { deps: { external: [/\/dist\//] } }
  }
})
