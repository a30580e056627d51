/** Helpers for testing jobs, workflows and actors. */
export * as TestJobs from "./TestJobs.ts"
