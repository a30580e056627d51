/** The run and the activity that a fiber is in. This is apart from `run.ts` so that the simulation can ask without loading `effect/workflow`. */
import * as Context from "effect/Context"
import type { Run } from "./run.ts"

export const CurrentWorkflowRun = Context.Reference<Run | undefined>("millrace/Workflows/CurrentWorkflowRun", {
  defaultValue: () => undefined
})

export const InActivity = Context.Reference<boolean>("millrace/Workflows/InActivity", { defaultValue: () => false })
