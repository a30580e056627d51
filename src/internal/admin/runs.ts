/** A run as an operator sees it: its journal as a list of steps, and a way to signal it. */
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Struct from "effect/Struct"
import type { AdminStore, StoredJob } from "../store/admin.ts"
import { Signal } from "../store/adminFilters.ts"
import type { Step } from "../store/adminModel.ts"
import type { Entry, JournalStore, StoredJournal } from "../store/journal.ts"
import { hasSecret, hidden, masked } from "../store/secrets.ts"
import type { Store } from "../store/Store.ts"
import { show } from "../util/options.ts"
import {
  type ChildEnding,
  clockPrefix,
  endedEntry,
  parseEntry,
  seenEntry,
  signalEntry,
  type StoredExit,
  toSignal
} from "../workflows/entries.ts"
import { InvalidInput } from "./errors.ts"
import { checker, refuseForeignTransaction } from "./input.ts"
import { find, refuse } from "./jobs.ts"

const preview = (value: unknown): string | null => {
  const json = JSON.stringify(value ?? undefined)
  return json === undefined ? null : json.length > 1000 ? `${json.slice(0, 999).toWellFormed()}…` : json
}

const ofExit = (exit: StoredExit): Partial<Step> => {
  if (exit._tag === "Success") return { result: preview(exit.value) }
  const { error, defect } = exit.cause.find(({ _tag }) => _tag !== "Interrupt") ?? {}
  const failure = error ?? defect
  const isError = Predicate.isObject(failure) && "name" in failure && Predicate.isString(failure.message)
  return { state: "failed", error: isError ? `${failure.name}: ${failure.message}`.slice(0, 1000) : preview(failure) }
}

const ofChild = ({ state, result, reason }: ChildEnding): Partial<Step> =>
  state === "completed" && reason === null
    ? { state, result: preview(result) }
    : { state: state === "cancelled" ? state : "failed", error: reason }

const toStep = (kind: Step["kind"], entry: string, fields: Partial<Step>): Step => {
  const { name, n } = parseEntry(entry)
  return {
    kind,
    name,
    number: n,
    state: "completed",
    startedAt: null,
    at: null,
    job: null,
    result: null,
    error: null,
    ...fields
  }
}

export const stepsOf = ({ state, at: jobAt, waits = [] }: StoredJob, { entries, now }: StoredJournal): Array<Step> => {
  const byName = new Map(entries.map((entry) => [entry.name, entry]))
  const awaited = new Set(waits)
  const lastSeen = state === "waiting" || state === "running" ? now : DateTime.toEpochMillis(jobAt)

  const written = ({ name: entry, value, at: millis }: Entry): Step | undefined => {
    const { kind, name, n } = parseEntry(entry)
    const [at, stored] = [DateTime.makeUnsafe(millis), JSON.parse(masked(value))]
    if (kind === "step" || kind === "signal") return toStep(kind, entry, { at, ...ofExit(stored) })
    if (kind === "interrupt") return toStep(kind, entry, { at })
    if (kind === "started") {
      const ended = byName.get(endedEntry(name, n))
      const ending: Partial<Step> = ended
        ? { at: DateTime.makeUnsafe(ended.at), ...ofChild(JSON.parse(masked(ended.value))) }
        : { state: "waiting" }
      return toStep("child", entry, { startedAt: at, job: stored.id, ...ending })
    }
    if (kind !== "timer") return undefined
    const seen = byName.get(seenEntry(entry))
    const isAwaited = [seenEntry(entry), signalEntry(name), signalEntry(clockPrefix + name)].some((wait) =>
      awaited.has(wait)
    )
    // A timer that lost its race never ends.
    const isOver = seen ? !JSON.parse(seen.value).signalled : stored.until <= lastSeen
    const timerState = isOver ? "completed" : !seen && (isAwaited || state === "running") ? "waiting" : "cancelled"
    return toStep(kind, entry, { state: timerState, startedAt: at, at: DateTime.makeUnsafe(Number(stored.until)) })
  }

  const signals = waits.filter((wait) => wait.startsWith(signalEntry("")) && !wait.startsWith(signalEntry(clockPrefix)))
  return [
    ...entries.flatMap((entry) => written(entry) ?? []),
    ...signals.flatMap((wait) => (byName.has(wait) ? [] : toStep("signal", wait, { state: "waiting" })))
  ]
}

export const detail = Effect.fnUntraced(function* (admin: AdminStore, journal: JournalStore, id: string) {
  const stored = yield* find(admin, id)
  const steps = stepsOf(stored, yield* journal.read(id))
  const { dependants, parent, worker } = yield* admin.relations(id)
  return {
    ...Struct.omit(stored, ["waits"]),
    ...(steps.length > 0 && { steps }),
    ...(dependants.count > 0 && { dependants }),
    ...(parent !== null && { parent }),
    ...(worker !== null && stored.state === "running" && { worker })
  }
})

const checkSignal = checker(Signal)

type Parts = Pick<Store, "admin" | "journal" | "sql">

/** Admin has no schemas to say which part of a signal is secret. So where secrets are in use, the whole signal is one. */
const usesSecrets = Effect.fnUntraced(function* ({ admin, journal, sql }: Parts, id: string) {
  if (sql?.keys !== undefined) return true
  const { payload = null } = yield* find(admin, id)
  if (JSON.stringify(payload).includes(hidden)) return true
  return (yield* journal.read(id)).entries.some(({ value }) => hasSecret(value))
})

export const signal = Effect.fnUntraced(function* (store: Parts, id: string, input: Signal) {
  const { admin, journal } = store
  const { name, value, replace } = yield* checkSignal(input)
  const secrets = (value !== undefined && (yield* usesSecrets(store, id))) || undefined
  const entry = yield* Effect.mapError(toSignal(name, value, secrets), (message) => new InvalidInput({ message }))
  const signalled = yield* refuseForeignTransaction(journal.signal(id, entry, { replace }))
  if (signalled === "stored") return
  return yield* refuse(admin, id, ({ state }) =>
    signalled === "duplicate"
      ? `has had the signal ${show(name)}, and the first one counts. Only a dead run's can be replaced`
      : `is ${state}, and only a job that has not ended can be signalled`
  )
})
