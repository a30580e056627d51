import { afterAll, aroundEach, vi } from "vitest"
import { cleanUp, scoped } from "./cleanup.js"

aroundEach((runTest) => scoped(runTest))

// The next file runs in this process. It shares the packages and the build, and gets the tests' own modules afresh.
afterAll(async () => {
  vi.unstubAllEnvs()
  vi.restoreAllMocks()
  await cleanUp().finally(vi.resetModules)
})
