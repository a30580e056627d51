import { afterAll, aroundEach } from "vitest"
import { cleanUp, scoped } from "./cleanup.js"

aroundEach((runTest) => scoped(runTest))
afterAll(cleanUp)
