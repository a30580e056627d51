/** A run's journal during one attempt. It enforces the limits, retries through outages, and polls for entries that others write. */
import * as Clock from "effect/Clock"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import { DeadLetter, type ForeignTransaction, type LeaseLost, StoreError } from "../../Errors.ts"
import type { JobAttempt } from "../engine/attempt/jobRun.ts"
import { awaitingKey, Chosen } from "../engine/attempt/outcome.ts"
import type { Definition } from "../job/definition.ts"
import { toNewJob, traced } from "../job/enqueue.ts"
import { type Checkpoint, type Entry, maxEntries, maxJournalBytes } from "../store/journal.ts"
import type { NewJob, Outcome } from "../store/model.ts"
import { missingKey } from "../store/secrets.ts"
import { about } from "../store/signals.ts"
import type { Store } from "../store/Store.ts"
import { onCommit } from "../store/transactions.ts"
import { makeAlarm } from "../util/alarm.ts"
import { maxDelay } from "../util/options.ts"
import { inRealTime, monotonic } from "../util/time.ts"
import { endedEntry, nameProblem, startedEntry, timerEntry } from "./entries.ts"

/** What a run waits for: an entry, a time on the store's clock, or whichever comes first. */
export interface Wait {
  readonly entry?: string | undefined
  readonly until?: number | undefined
}

/** Each of these must end the attempt, unseen by the run's code. */
type JournalError = DeadLetter | LeaseLost | ForeignTransaction | StoreError

export interface Journal {
  /** The key that the run was started with. */
  readonly key: string | undefined
  readonly get: (name: string) => Entry | undefined
  /** The names of the entries that were there when the attempt began, oldest first. */
  readonly replayed: ReadonlyArray<string>
  /** Joins the open transaction. Returns the value that the name has, which is another's if that was written first. */
  readonly record: (entry: Omit<Checkpoint, "resetAttempts">) => Effect.Effect<string, JournalError>
  /** Returns a timer's deadline, which is fixed by the first call. */
  readonly timer: (name: string, n: number, millis: number) => Effect.Effect<number, JournalError>
  /** Starts a child unless an earlier call did, and returns its job's id. */
  readonly startChild: <R>(
    name: string,
    n: number,
    job: Effect.Effect<NewJob, DeadLetter, R>,
    key?: string
  ) => Effect.Effect<string, JournalError, R>
  /** When the wait ended, if it has. A time counts only once the store has been asked for what arrived before it. */
  readonly endOf: (wait: Wait) => number | undefined
  /** Makes sure that `endOf` learns of this wait's end, until the returned function is called. */
  readonly watch: (wait: Wait) => () => void
  /** Returns an effect that waits for the first change after this call. */
  readonly nextChange: () => Effect.Effect<void>
  /** Wakes the callers of `nextChange`. */
  readonly notifyChange: () => void
}

/** The outcome of an attempt that can go no further until one of these waits ends. */
export const suspendedOn = (waits: ReadonlyArray<Wait>): Outcome => {
  const until = waits.reduce((earliest, wait) => Math.min(earliest, wait.until ?? Infinity), Infinity)
  return {
    _tag: "Suspended",
    waits: [...new Set(waits.flatMap(({ entry }) => entry ?? []))],
    until: until === Infinity ? undefined : until
  }
}

export const childJob = (definition: Definition, payload: unknown): Effect.Effect<NewJob, DeadLetter> =>
  Effect.mapError(
    traced(definition, (trace) => toNewJob(definition, payload, undefined, trace)),
    ({ message }) => new DeadLetter({ reason: message })
  )

/** How long a signal whose wake-up was lost stays unknown to a running attempt. */
const pollEvery = 1000

const outageRetries = Schedule.min([Schedule.exponential(50), Schedule.spaced(2000)])

const isTemporary = (error: unknown): boolean => error instanceof StoreError && error.retryable

const pastLimit = (count: number, bytes: number): string | undefined => {
  if (count <= maxEntries && bytes <= maxJournalBytes) return undefined
  const limit = count > maxEntries ? "10,000 entries" : "32 MiB"
  return `The run's journal has reached the limit of ${limit}. Have a long loop start a successor, and keep large values elsewhere.`
}

export const openJournal = Effect.fnUntraced(function* (
  store: Store,
  attempt: JobAttempt,
  onChange?: () => void
): Effect.fn.Return<Journal, JournalError | Chosen, Scope.Scope> {
  const { lease, ...fence } = attempt.claim
  const clock = store.clock ?? Clock.Clock.defaultValue()

  /** Retries a call through an outage, so that a finished step is not repeated. Losing the lease interrupts the wait. */
  const persist = <A, E>(call: Effect.Effect<A, E>): Effect.Effect<A, E | ForeignTransaction> =>
    Effect.catchIf(call, isTemporary, (error) =>
      Effect.flatMap(store.transactions.current, (transaction) =>
        transaction
          ? Effect.fail(error)
          : Effect.interruptible(inRealTime(Effect.retry(call, { schedule: outageRetries, while: isTemporary })))
      )
    )

  const alarm = makeAlarm()
  let wakeUps = 0
  // Before the read, so that each entry is either in the read or announced by a wake-up.
  yield* store.signals.subscribe(
    "journal",
    about(fence.id, () => {
      wakeUps++
      alarm.ring()
    })
  )
  const stored = yield* persist(store.journal.read(fence.id))
  const readAt = monotonic(clock)
  const now = (): number => stored.now + (monotonic(clock) - readAt)
  const entries = new Map(stored.entries.map((entry) => [entry.name, entry]))
  let count = entries.size
  let bytes = stored.entries.reduce((sum, { value }) => sum + Buffer.byteLength(value), 0)
  const full = pastLimit(count, bytes)
  if (full) return yield* new DeadLetter({ reason: full })

  const locked = stored.entries.map(({ value }) => missingKey(value)).find(Boolean)
  if (locked)
    return yield* Effect.andThen(
      Effect.logWarning(`The run waits, because ${locked}.`),
      Effect.fail(new Chosen(awaitingKey))
    )

  let change: Latch.Latch | undefined
  const notifyChange = (): void => {
    const waiting = change
    change = undefined
    waiting?.openUnsafe()
    onChange?.()
  }
  const learn = (entry: Entry): void => {
    // One that cannot be decrypted here is left unknown, so the run suspends, and its next attempt waits for the key.
    if (!entries.has(entry.name) && !missingKey(entry.value)) entries.set(entry.name, entry)
  }
  const look = (names: ReadonlyArray<string>) =>
    Effect.map(store.journal.look(fence.id, names), (found) => found.forEach(learn))

  /** Each watched wait, with the time up to which the store's entries are known for it. */
  const watched = new Set<Wait>()
  const knownUntil = new WeakMap<Wait, number>()
  const endOf: Journal["endOf"] = (wait) => {
    const { entry, until = Infinity } = wait
    const arrived = entry === undefined ? undefined : entries.get(entry)?.at
    if (arrived !== undefined) return Math.min(arrived, until)
    return until <= (knownUntil.get(wait) ?? stored.now) ? until : undefined
  }
  const open = (): Array<Wait> => [...watched].filter((wait) => endOf(wait) === undefined)

  const lookRound = Effect.suspend(() => {
    const [waits, askedAt] = [open(), now()]
    const names = waits.flatMap(({ entry }) => entry ?? [])
    return Effect.map(names.length === 0 ? Effect.void : look(names), () => {
      for (const wait of waits) knownUntil.set(wait, askedAt)
      notifyChange()
    })
  })
  /** Polls fall on whole seconds, so that those of all the runs in a process share one statement. */
  const nextRoundIn = (): number =>
    open().reduce(
      (soonest, { until = Infinity }) => Math.min(soonest, until - now()),
      store.capabilities.shared ? pollEvery - (monotonic(clock) % pollEvery) : Infinity
    )
  let dueAt = Infinity
  yield* Effect.suspend(() => {
    const millis = nextRoundIn()
    dueAt = now() + millis
    return alarm.wait(millis)
  }).pipe(
    Effect.andThen(Effect.catch(lookRound, () => Effect.sleep(pollEvery))),
    Effect.forever({ disableYield: true }),
    Effect.provideService(Clock.Clock, clock),
    Effect.forkScoped({ startImmediately: true })
  )

  const reserve = (name: string, added: number, size: number): Effect.Effect<void, DeadLetter> => {
    const reason = nameProblem(name) ?? pastLimit(count + added, bytes + size)
    if (reason) return Effect.fail(new DeadLetter({ reason }))
    count += added
    bytes += size
    return Effect.void
  }

  const record: Journal["record"] = Effect.fnUntraced(function* (entry) {
    const { name, value } = entry
    yield* reserve(name, 1, Buffer.byteLength(value))
    // Retries and crashes are counted for each step, or a long run would die of a few restarts.
    const resetAttempts = attempt.hasSetbacks && name.startsWith("step/")
    yield* persist(store.journal.checkpoint(fence, { ...entry, resetAttempts }, lease))
    if (entry.contended) yield* persist(look([name]))
    yield* onCommit(store.transactions, () => {
      learn({ name, value, at: now() })
      if (resetAttempts) attempt.restart()
    })
    return entries.get(name)?.value ?? value
  })

  return {
    key: stored.key,
    replayed: stored.entries.map(({ name }) => name),
    get: (name) => entries.get(name),
    record,
    endOf,
    notifyChange,
    nextChange: () => (change ??= Latch.makeUnsafe()).await,

    timer: (name, n, millis) =>
      Effect.suspend(() => {
        const entry = timerEntry(name, n)
        const value = JSON.stringify({ until: Math.ceil(now() + Math.min(millis, maxDelay)) })
        const known = entries.get(entry)?.value
        return Effect.map(
          known === undefined ? record({ name: entry, value }) : Effect.succeed(known),
          (timer): number => JSON.parse(timer).until
        )
      }),

    startChild: Effect.fnUntraced(function* (name, n, job, key) {
      const parent = { ...fence, started: startedEntry(name, n), ended: endedEntry(name, n) }
      const known = entries.get(parent.started)
      if (known) return String(JSON.parse(known.value).id)
      yield* reserve(parent.started, 2, 0)
      const id = yield* persist(store.journal.start({ job: yield* job, key, parent }, lease))
      yield* onCommit(store.transactions, () =>
        learn({ name: parent.started, value: JSON.stringify({ id }), at: now() })
      )
      return id
    }),

    watch: (wait) => {
      watched.add(wait)
      // An earlier wake-up may have been about this entry.
      if (wakeUps > 0 || (wait.until ?? Infinity) < dueAt) alarm.ring()
      return () => void watched.delete(wait)
    }
  }
})
