/** Millrace for plain JavaScript and TypeScript: job files, and the web server beside them. It needs no Effect. */
import type { App, JobDefinition } from "./internal/jobFiles/types.ts"

export { DeadLetter, Nack, Retry } from "./internal/jobFiles/outcomes.ts"
export type * from "./internal/jobFiles/types.ts"

export interface AppOptions {
  /** The project's folder, or any folder inside it. Default: the current folder. */
  readonly root?: string | undefined
}

/** Gives editors a job's types, with the payload's taken from its schema. It returns its argument. */
export const defineJob = <Payload = unknown, Result = unknown>(
  job: JobDefinition<Payload, Result>
): JobDefinition<Payload, Result> => job

/** Loaded on demand, so that a job file that imports this module does not pay for the engine. */
const engine = () => import("./internal/jobFiles/app.ts")

/** The services of `ctx`, for a program that works no jobs. */
export const connect = async ({ root = "." }: AppOptions = {}): Promise<App> => (await engine()).connect(root)

/** The services of `ctx`, and works the jobs in this process until `app.stop()`. */
export const start = async ({ root = "." }: AppOptions = {}): Promise<App> => (await engine()).start(root)
