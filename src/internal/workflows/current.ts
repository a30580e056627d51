/** Where in a run a fiber is. This is apart from `run.ts` so that the simulation can ask without loading `effect/workflow`. */
import * as Context from "effect/Context"
import type { Run } from "./run.ts"

export const CurrentRun = Context.Reference<Run | undefined>("millrace/Workflows/CurrentRun", {
  defaultValue: () => undefined
})

export const InActivity = Context.Reference<boolean>("millrace/Workflows/InActivity", { defaultValue: () => false })
