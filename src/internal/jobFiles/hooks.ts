/** The config's `setup`, `teardown` and `around`. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Chosen } from "../engine/attempt/outcome.ts"
import type { Settings } from "./config.ts"
import type { Config } from "./configTypes.ts"
import type { ValueOrError } from "./ctx/replay.ts"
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
      Effect.promise(async () => teardown?.(services)).pipe(
        Effect.interruptible,
        Effect.timeout(teardownLimit),
        Effect.catchCause((cause) => Effect.logError(`teardown of ${configName} failed`, cause))
      ),
    { interruptible: true }
  )

/**
 * One call of a handler inside `around`. The handler's outcome stands unless `around` throws, so a wrapper that reports
 * an error and forgets to throw it again, or forgets to await `next()`, cannot complete a job whose work is not done.
 */
export const makeAround = (around: NonNullable<Config["around"]>, handler: (ctx: JobContext) => unknown) => {
  let running: Promise<unknown> | undefined
  let endEarly: ((result: ValueOrError) => void) | undefined
  let wrapping: Promise<unknown> | undefined

  const call = async (ctx: JobContext): Promise<unknown> => {
    const next = () => {
      running ??= new Promise((resolve, reject) => {
        // A `Chosen` is no failure, and is only for the engine.
        endEarly = (result) =>
          "error" in result && !(result.error instanceof Chosen) ? reject(result.error) : resolve(undefined)
        Promise.resolve(handler(ctx)).then(resolve, reject)
      })
      // It is awaited below, which may be later than its failure.
      running.catch(() => {})
      return running
    }
    try {
      await (wrapping = Promise.resolve(around(ctx, next)))
    } catch (error) {
      // No outcome is recorded while the handler still runs.
      await Promise.allSettled([running])
      throw error
    }
    if (running === undefined)
      throw new TypeError("around returned without calling next(), so the handler has not run.")
    return running
  }

  /** A step can end the attempt and leave the handler pending for ever. This settles `next()`, and waits for `around`. */
  const end = async (result: ValueOrError): Promise<void> => {
    endEarly?.(result)
    await Promise.allSettled([wrapping])
  }

  return { call, end }
}
