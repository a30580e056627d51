/** Tests a job file's definition by itself. It needs no Effect and no database. */
import type { AsJson } from "./internal/jobFiles/jobTypes.ts"
import { type RunJobResult, runJob as run, type RunJobOptions } from "./internal/jobFiles/runJob.ts"
import type { JobDefinition } from "./internal/jobFiles/types.ts"

export type { RunJobResult, RunJobOptions }

/**
 * Runs one job to its end, inline and in memory, through its steps and retries. Sleeps and backoff take no time. Returns
 * how it ended, and what it pushed, emitted, mailed and logged. Rejects only if the job, an option or the payload is bad.
 *
 * **Example**
 *
 * ```ts
 * import { defineJob } from "millrace/app"
 * import { runJob } from "millrace/app/testing"
 *
 * const remind = defineJob<string>({
 *   handler: async ({ payload, step, mail }) => {
 *     await step.sleep("a week", 7 * 86_400_000)
 *     await mail.send({ to: payload, subject: "Still there?" })
 *   }
 * })
 *
 * const { state, mailed } = await runJob(remind, { payload: "ada@example.com" })
 * console.log(state, mailed)
 * ```
 */
export const runJob = <Payload, Result, Input = Payload>(
  job: JobDefinition<Payload, Result, Input>,
  options: RunJobOptions<NoInfer<Input>> = {}
): Promise<RunJobResult<AsJson<Result>>> =>
  // The result is what the handler has returned, in its JSON form.
  run(job, options) as Promise<RunJobResult<AsJson<Result>>>
