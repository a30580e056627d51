import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { JobStore } from "../../../JobStore.ts"
import { busy } from "../idle.ts"
import type { Resources } from "./resources.ts"

/** Runs the engine's effects as promises, for one user of the services: an attempt, or a web server's `app`. */
export interface Caller {
  readonly resources: Resources
  /** Refuses once the caller has been stopped. What has begun is left to finish, so its outcome is known. */
  readonly run: <A, E>(effect: Effect.Effect<A, E, JobStore>) => Promise<A>
  /** Also ends the effect when the caller is stopped. */
  readonly runUntilAborted: <A, E>(effect: Effect.Effect<A, E, JobStore>) => Promise<A>
}

export const makeCaller = (resources: Resources, context: Context.Context<JobStore>, signal: AbortSignal): Caller => {
  const runPromise = Effect.runPromiseWith(context)
  return {
    resources,
    run: (effect) => (signal.aborted ? Promise.reject(signal.reason) : busy(runPromise(effect))),
    runUntilAborted: (effect) =>
      busy(runPromise(effect, { signal })).catch((error) => Promise.reject(signal.aborted ? signal.reason : error))
  }
}
