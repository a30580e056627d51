import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import { JobStore } from "../../JobStore.ts"
import type { Store } from "../store/Store.ts"
import { monotonic } from "../util/time.ts"
import { type Connectivity, makeConnectivity } from "./Connectivity.ts"
import { makeMetrics, type Metrics } from "./Metrics.ts"

/** What the pools of one run share. */
export interface Runtime {
  readonly store: Store
  /** Whether signals can be lost and time can pass unseen. In memory they cannot, so nothing needs to poll. */
  readonly polls: boolean
  /** Monotonic milliseconds. */
  readonly now: () => number
  readonly connectivity: Connectivity
  readonly metrics: Metrics
  /** The right to hold a job that is suspected of crashing its process. There is one, so it can take no other with it. */
  readonly suspectPermit: { readonly take: () => boolean; readonly giveBack: () => void }
}

export const makeRuntime: Effect.Effect<Runtime, never, JobStore> = Effect.gen(function* () {
  const store = yield* JobStore
  const clock = yield* Clock.Clock
  const now = (): number => monotonic(clock)
  let permitTaken = false
  return {
    store,
    polls: store.origin.kind !== "memory",
    now,
    connectivity: makeConnectivity(now),
    metrics: makeMetrics(yield* Effect.context()),
    suspectPermit: {
      take: () => !permitTaken && (permitTaken = true),
      giveBack: () => void (permitTaken = false)
    }
  }
})
