/** Effect's workflows, run on the job store. */
export * as Workflows from "./Workflows.ts"
