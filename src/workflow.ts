export * as Workflows from "./Workflows.ts"
