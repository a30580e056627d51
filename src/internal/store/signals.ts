/** Hints that something has changed. Any of them may be lost: polling gives correctness, signals only promptness. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { StoreError } from "../../Errors.ts"

export interface Signal {
  /**
   * Any word with no colon. The engine's are `jobs` (a claim may find more), `cancel` (a running job was cancelled) and
   * `recurring` (a schedule or loop changed), each about a queue, `schedule` (one was stored), about a job's name,
   * `awaited`, `ended` and `journal` (a run has a new entry), about the ids of jobs, and `maintenance` (it is due early).
   */
  readonly topic: string
  /** What it is about. Absent for everything under the topic. */
  readonly subject?: string | undefined
}

export interface Signals {
  /** Tells this process at once, and the others soon. */
  readonly send: (signal: Signal) => void
  /** After signals may have been missed, the listener gets one with no subject. */
  readonly subscribe: (topic: string, listener: (signal: Signal) => void) => Effect.Effect<void, never, Scope.Scope>
  /** Receives other processes' signals until the connection fails, or is found silent by a test every `checkEvery`. */
  readonly listen: (checkEvery: number, onListening: Effect.Effect<void>) => Effect.Effect<never, StoreError>
}

/** A listener for the signals about one subject. */
export const about =
  (subject: string, listener: () => void) =>
  (signal: Signal): void => {
    if ((signal.subject ?? subject) === subject) listener()
  }

/** As many as fit the 8,000 bytes of a notification. */
const idsInOne = 350

export const signalsAbout = (topic: string, ids: ReadonlyArray<string>): Array<Signal> =>
  Arr.chunksOf(ids, idsInOne).map((some) => ({ topic, subject: some.join() }))

export const idsIn = ({ subject }: Signal): Array<string> => subject?.split(",") ?? []

/** Signals that reach only this process. `sendAll` signals every topic that has a listener. */
export const makeLocalSignals = (): Signals & { readonly sendAll: () => void } => {
  const topics = new Map<string, Set<(signal: Signal) => void>>()
  const send: Signals["send"] = (signal) => topics.get(signal.topic)?.forEach((listener) => listener(signal))
  return {
    send,
    sendAll: () => topics.forEach((_, topic) => send({ topic })),
    subscribe: (topic, listener) =>
      Effect.suspend(() => {
        const listeners = topics.get(topic) ?? new Set()
        return Effect.acquireRelease(
          Effect.sync(() => void topics.set(topic, listeners.add(listener))),
          () => Effect.sync(() => listeners.delete(listener))
        )
      }),
    listen: (_, onListening) => Effect.andThen(onListening, Effect.never)
  }
}
