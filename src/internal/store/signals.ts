/** Hints that something has changed. Any of them may be lost: polling gives correctness, signals only promptness. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { StoreError } from "../../Errors.ts"

export interface Signal {
  /** `jobs`: a claim may find more. `cancel`: a running job was cancelled. `recurring`: a schedule or loop changed. */
  readonly kind: "jobs" | "cancel" | "recurring"
  /** Absent for all queues. */
  readonly queue?: string | undefined
}

export interface Signals {
  /** Tells this process at once, and the others soon. */
  readonly send: (signal: Signal) => void
  readonly subscribe: (listener: (signal: Signal) => void) => Effect.Effect<void, never, Scope.Scope>
  /** Receives other processes' signals until the connection fails, or is found silent by a test every `checkEvery`. */
  readonly listen: (checkEvery: number, onListening: Effect.Effect<void>) => Effect.Effect<never, StoreError>
}

/** Signals that reach only this process. */
export const makeLocalSignals = (): Signals => {
  const listeners = new Set<(signal: Signal) => void>()
  return {
    send: (signal) => {
      for (const listener of listeners) listener(signal)
    },
    subscribe: (listener) =>
      Effect.asVoid(
        Effect.acquireRelease(
          Effect.sync(() => listeners.add(listener)),
          () => Effect.sync(() => listeners.delete(listener))
        )
      ),
    listen: () => Effect.never
  }
}
