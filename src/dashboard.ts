// A src/Dashboard.ts would be this very file on a disk that ignores case.
export * as Dashboard from "./internal/dashboard/index.ts"
