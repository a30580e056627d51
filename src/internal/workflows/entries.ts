/** The names and values of a journal's entries. They are stored, so both doors and `Admin` read them from here. */
import { markSecrets, type Secrets } from "../job/secrets.ts"
import * as Effect from "effect/Effect"
import { JobFailed } from "../../Errors.ts"
import { toJson } from "../job/codec.ts"
import { cancelledReason } from "../store/constants.ts"
import type { NewEntry } from "../store/journal.ts"
import { aKey, show } from "../util/options.ts"

/** `n` tells repeats of a name apart: an activity's attempt, or the count of a job file's calls. Its value is an exit. */
export const stepEntry = (name: string, n: number): string => `step/${n}/${name}`

/** Its value is `{ until }`, on the store's clock. */
export const timerEntry = (name: string, n: number): string => `timer/${n}/${name}`

/** Its value is an exit. */
export const signalEntry = (name: string): string => `signal/${name}`

/** The start of a child, as `{ id }`. */
export const startedEntry = (name: string, n: number): string => `started/${n}/${name}`

/** The end of a child, as a `ChildEnding`. */
export const endedEntry = (name: string, n: number): string => `ended/${n}/${name}`

/** That a job file's handler has gone past a wait, as `{ signalled }`. It fixes the verdict, and the order for a replay. */
export const seenEntry = (entry: string): string => `seen/${entry}`

/** A request that the run stop and compensate. */
export const interruptEntry = "interrupt"

/** A timer can be ended early by the signal of this name, followed by its own. */
export const clockPrefix = "DurableClock/"

export const nameProblem = (entry: string): string | undefined =>
  aKey(entry) && `The name ${show(nameIn(entry))} must be at most 1,000 bytes, with no NUL or lone surrogate.`

/** Splits an entry's name into its kind, its number if it has one, and the name that the user gave. */
export const parseEntry = (entry: string): { readonly kind: string; readonly n: number; readonly name: string } => {
  const [kind, ...rest] = entry.split("/")
  const n = ["step", "timer", "started", "ended"].includes(kind) ? Number(rest.shift()) : 1
  return { kind, n, name: rest.join("/") }
}

export const nameIn = (entry: string): string => parseEntry(entry.replace(/^seen\//, "")).name

/** An `Exit`, in the JSON form that `Schema.Exit` gives it. */
export type StoredExit =
  | { readonly _tag: "Success"; readonly value?: unknown }
  | {
      readonly _tag: "Failure"
      readonly cause: ReadonlyArray<{ readonly _tag: string; readonly error?: unknown; readonly defect?: unknown }>
    }

/** Fails with what is wrong with the name or the value. */
export const toSignal = (name: string, value: unknown, secrets?: Secrets): Effect.Effect<NewEntry, string> => {
  const entry = signalEntry(name)
  const problem = nameProblem(entry)
  if (problem) return Effect.fail(problem)
  return Effect.mapBoth(toJson({ _tag: "Success", value: value ?? null }), {
    onSuccess: (json = "") => ({
      name: entry,
      value: markSecrets(json, secrets && ((field) => (field === "value" ? secrets : undefined))) ?? json
    }),
    onFailure: (problem) => `The value of the signal ${show(name)} cannot be stored: ${problem}`
  })
}

export interface ChildEnding {
  readonly state: "completed" | "failed" | "cancelled" | "purged"
  readonly result?: unknown
  readonly reason: string | null
}

/** Why a job that was enqueued as a step has no result, if it has none. */
export const failureOf = ({ id, state, reason }: ChildEnding & { readonly id: string }): JobFailed | undefined => {
  if (state === "completed") return reason === null ? undefined : new JobFailed({ id, state: "no-result", reason })
  return new JobFailed({ id, state: state === "purged" ? "dead" : state, reason: reason ?? cancelledReason })
}
