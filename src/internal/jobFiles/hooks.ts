/** The config's `setup`, `teardown` and `around`. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Settings } from "./config.ts"
import type { Config } from "./configTypes.ts"
import { messageOf, type ProjectError, refusal } from "./error.ts"
import type { JobServices } from "./jobTypes.ts"
import type { JobContext } from "./types.ts"

/** How long a shutdown waits for `teardown`. A thread is terminated soon after. */
const teardownLimit = "5 seconds"

/** Returns this thread's `ctx.services`, which are torn down when the scope closes. */
export const setUp = ({
  setup,
  teardown,
  configName
}: Settings): Effect.Effect<JobServices, ProjectError, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.tryPromise({
      try: async () => (await setup?.()) ?? {},
      catch: (error) => refusal(`setup of ${configName} failed: ${messageOf(error)}`)
    }),
    (services) =>
      Effect.tryPromise({ try: async () => teardown?.(services), catch: (error) => error }).pipe(
        Effect.interruptible,
        Effect.timeout(teardownLimit),
        Effect.catch((error) => Effect.logError(`teardown of ${configName} failed`, Cause.fail(error)))
      ),
    { interruptible: true }
  )

/**
 * Calls a handler inside `around`. The handler's outcome stands unless `around` throws, so a wrapper that reports an
 * error and forgets to throw it again, or forgets to await `next()`, cannot complete a job whose work is not done.
 */
export const callAround = async (
  around: NonNullable<Config["around"]>,
  ctx: JobContext,
  handler: (ctx: JobContext) => unknown
): Promise<unknown> => {
  let running: Promise<unknown> | undefined
  const next = () => {
    running ??= new Promise((resolve) => resolve(handler(ctx)))
    // It is awaited below, which may be later than its failure.
    running.catch(() => {})
    return running
  }
  try {
    await around(ctx, next)
  } catch (error) {
    // No outcome is recorded while the handler still runs.
    await Promise.allSettled([running])
    throw error
  }
  if (running === undefined) throw new TypeError("around returned without calling next(), so the handler has not run.")
  return running
}
