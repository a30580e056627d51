/** Millrace for plain JavaScript and TypeScript: job files, and the web server beside them. It needs no Effect. */
import type { AppOptions } from "./internal/jobFiles/configTypes.ts"
import type { App, JobDefinition } from "./internal/jobFiles/types.ts"

export { DeadLetter, Nack, Retry } from "./internal/jobFiles/handlerErrors.ts"
export type * from "./internal/jobFiles/configTypes.ts"
export type * from "./internal/jobFiles/jobTypes.ts"
export type * from "./internal/jobFiles/types.ts"

/**
 * Defines a job file's default export, so that an editor knows its types. The payload's type comes from its schema. It
 * returns its argument unchanged.
 *
 * **Example**
 *
 * ```ts
 * import { defineJob } from "millrace/app"
 *
 * export default defineJob({
 *   retries: 3,
 *   handler: ({ job, log }) => log.info(`This is attempt ${job.attempt}`)
 * })
 * ```
 */
export const defineJob = <Payload = unknown, Result = unknown, Input = Payload>(
  job: JobDefinition<Payload, Result, Input>
): JobDefinition<Payload, Result, Input> => job

/**
 * Opens a project for a program that pushes jobs and runs none, such as a web server. Returns the services of `ctx`, and
 * `stop`, which a script need not call. Rejects if an option or the project's config is bad, or the database cannot be opened.
 *
 * **Example**
 *
 * ```ts
 * import { connect } from "millrace/app"
 *
 * const app = await connect()
 * await app.cache.set("greeting", "Hello", { ttlMs: 60_000 })
 * console.log(await app.cache.get("greeting"))
 * await app.stop()
 * ```
 */
export const connect = (options: AppOptions = {}): Promise<App> => open("connect", options)

/**
 * Opens a project as `connect` does, and also runs its jobs in this process until `app.stop()`. It rejects, too, if a
 * job file is bad.
 *
 * **Example**
 *
 * ```ts
 * import { start } from "millrace/app"
 * import { mkdir, writeFile } from "node:fs/promises"
 *
 * await mkdir("shop/jobs", { recursive: true })
 * await writeFile("shop/jobs/double.js", "export default { handler: ({ payload }) => payload * 2 }")
 *
 * const app = await start({ root: "shop" })
 * const { id } = await app.queue.push("double", 21)
 * console.log(await app.queue.wait(id))
 * await app.stop()
 * ```
 */
export const start = (options: AppOptions = {}): Promise<App> => open("start", options)

const open = async (call: "connect" | "start", options: AppOptions): Promise<App> => {
  // Loaded on demand, so that a job file that imports this module does not pay for the engine.
  const { anObject, checkCall, refusingOptions, someText } = await import("./internal/jobFiles/checks.ts")
  const checked = checkCall(call, { root: someText, jobs: anObject, config: anObject }, options)
  const app = await (await import("./internal/jobFiles/app.ts"))[call](checked)
  return Object.assign(app, { stop: refusingOptions("app.stop", app.stop) })
}
