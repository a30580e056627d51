import * as Effect from "effect/Effect"
import { ThreadShare } from "./share.ts"

const inlinePatience = "1 second"

/**
 * Runs promise code, and fails with whatever it throws. Interruption aborts the signal and then waits for the code to
 * settle, so that no outcome is recorded while it still runs. In a thread that wait ends when the pool terminates the
 * thread. Inline nothing can stop the code, so it is abandoned after a second.
 */
export const stoppable = <A>(run: (signal: AbortSignal) => A | PromiseLike<A>): Effect.Effect<A, unknown> =>
  Effect.flatMap(ThreadShare, (share) =>
    Effect.callback<A, unknown>((resume, signal) => {
      const settled = new Promise<A>((resolve) => resolve(run(signal))).then(
        (value) => resume(Effect.succeed(value)),
        (error) => resume(Effect.fail(error))
      )
      const stopped = Effect.promise(() => settled)
      return share === undefined ? Effect.asVoid(Effect.timeoutOption(stopped, inlinePatience)) : stopped
    })
  )
