import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { Nack } from "../../Errors.ts"
import { type Drain, PoolTerms } from "../engine/pool/terms.ts"
import { ThreadShare } from "./share.ts"

const inlinePatience = "1 second"

/** One call's `stopping` signal. One that lived as long as the pool would keep every listener that a job forgot. */
class Stopping {
  private readonly drain: Drain
  private controller: AbortController | undefined = undefined
  private unwatch: (() => void) | undefined = undefined
  private ended = false

  constructor(drain: Drain) {
    this.drain = drain
  }

  signal(): AbortSignal {
    if (this.controller !== undefined) return this.controller.signal
    const controller = (this.controller = new AbortController())
    if (!this.ended) this.unwatch = this.drain.watch(() => controller.abort())
    return controller.signal
  }

  /** `fetch` throws the signal's reason, and Node's own functions throw an error that has it as its cause. */
  caused(error: unknown): boolean {
    if (this.controller?.signal.aborted !== true) return false
    const { reason } = this.controller.signal
    return error === reason || (Predicate.hasProperty(error, "cause") && error.cause === reason)
  }

  end(): void {
    this.ended = true
    this.unwatch?.()
  }
}

export interface Control {
  /** Aborts `signal`, for code that is about to end and leave some of its work behind. */
  readonly abort: () => void
  /** Whether this error is the abort of `stopping`. */
  readonly isStop: (error: unknown) => boolean
}

/**
 * Runs promise code, and fails with whatever it throws. Interruption aborts `signal` and then waits for the code to
 * settle, so that no outcome is recorded while it still runs. In a thread that wait ends when the pool terminates the
 * thread. Inline nothing can stop the code, so it is abandoned after a second.
 *
 * `stopping()` returns a signal that aborts when the pool begins to drain. It is made on the first call, since that
 * takes microseconds. Code that ends by throwing that abort has not failed, so it gets a `Nack`, which uses no retry.
 */
export const stoppable = <A>(
  run: (signal: AbortSignal, stopping: () => AbortSignal, control: Control) => A | PromiseLike<A>
): Effect.Effect<A, unknown> =>
  Effect.withFiber((fiber) =>
    Effect.callback<A, unknown>((resume) => {
      const controller = new AbortController()
      const stopping = new Stopping(fiber.getRef(PoolTerms).drain)
      const end = (result: Effect.Effect<A, unknown>): void => {
        stopping.end()
        resume(result)
      }
      const control: Control = { abort: () => controller.abort(), isStop: (error) => stopping.caused(error) }
      const settled = new Promise<A>((resolve) =>
        resolve(run(controller.signal, () => stopping.signal(), control))
      ).then(
        (value) => end(Effect.succeed(value)),
        (error) => end(Effect.fail(stopping.caused(error) ? new Nack({ delay: 0 }) : error))
      )
      const stopped = Effect.promise(() => (controller.abort(), settled))
      if (fiber.getRef(ThreadShare) !== undefined) return stopped
      return Effect.map(Effect.timeoutOption(stopped, inlinePatience), () => stopping.end())
    })
  )
