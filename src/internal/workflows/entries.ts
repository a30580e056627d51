/** The names and values of a journal's entries. They are stored, so workflows, job files and `Admin` all take them from here. */
import * as Effect from "effect/Effect"
import { JobFailed } from "../../Errors.ts"
import { toJson } from "../job/codec.ts"
import { markSecrets, type Secrets } from "../job/secrets.ts"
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

/** Records that a job file's handler has passed a wait, as `{ signalled }`, so a replay has the same result and order. */
export const seenEntry = (entry: string): string => `seen/${entry}`

/** A request that the run stop and compensate. */
export const interruptEntry = "interrupt"

/** A signal whose name is this prefix and a timer's name ends that timer early. */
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

/** Makes a signal's entry. Fails with a message if the name or the value cannot be stored. */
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
