/**
 * One attempt of a job file that uses steps. It hands results to the handler in the journal's order, so that a replay takes
 * the same branches. It ends the attempt once the handler can go no further and no step is in flight.
 */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Scope from "effect/Scope"
import { DeadLetter } from "../../../Errors.ts"
import { JobStore } from "../../../JobStore.ts"
import type { JobAttempt } from "../../engine/attempt/jobRun.ts"
import { Chosen } from "../../engine/attempt/outcome.ts"
import type { Control } from "../../threads/stoppable.ts"
import { show } from "../../util/options.ts"
import { nameIn } from "../../workflows/entries.ts"
import { type Journal, openJournal, suspendedOn, type Wait } from "../../workflows/journal.ts"

export type ValueOrError = { readonly value: unknown } | { readonly error: unknown }

/** One call of a step. Its promise never settles unless it is given a result, since `catch` would swallow a throw. */
export interface StepCall {
  /** Queues the entry's result for the call's promise. */
  readonly deliver: (entry: string, result: ValueOrError) => void
  /** Calls `pass`, as work in flight, once the wait has ended. */
  readonly after: (wait: Wait, pass: () => Promise<void>) => void
}

/** A call that waits for a timer, a signal or a child. */
interface Parked {
  readonly wait: Wait
  readonly pass: () => Promise<void>
  readonly unwatch: () => void
  /** What was given to its promise's `then`. */
  readonly callbacks: ReadonlyArray<unknown>
}

/** How long the winner of a race has to end or to call a step, before the run suspends on the losers. */
const afterRace = 10_000

export class Replay {
  private readonly control: Control
  private readonly leave: (result: ValueOrError) => void
  private readonly scope = Scope.makeUnsafe()
  private readonly opened: Promise<Journal>
  private journal: Journal | undefined
  private ranks = new Map<string, number>()
  private readonly ready: Array<{ readonly rank: number; readonly settle: () => void }> = []
  private readonly parked = new Set<Parked>()
  private readonly called = new Set<unknown>()
  /** The errors that steps have given the handler, each with its entry. */
  private readonly thrown = new Map<unknown, string>()
  /** Calls whose promises have not settled. */
  private pendingCalls = 0
  private inFlight = 0
  private passing = false
  private immediate: NodeJS.Immediate | undefined
  private raceTimer: NodeJS.Timeout | undefined
  /** How the attempt will end, once no step is in flight. */
  private ending: ValueOrError | undefined
  private handlerEnded = false
  private attemptEnded = false
  private deliveredAt = 0
  private readonly patience: number

  constructor(options: {
    readonly context: Context.Context<JobStore>
    readonly attempt: JobAttempt
    readonly signal: AbortSignal
    readonly control: Control
    readonly leave: (result: ValueOrError) => void
  }) {
    const { context, attempt, signal } = options
    this.control = options.control
    this.leave = options.leave
    this.patience = Math.min(afterRace, attempt.claim.lease / 4)
    const open = Effect.flatMap(JobStore, (store) => openJournal(store, attempt, this.schedule))
    this.opened = Effect.runPromiseWith(context)(Scope.provide(open, this.scope), { signal }).then((journal) => {
      this.ranks = new Map(journal.replayed.map((entry, rank) => [entry, rank]))
      return (this.journal = journal)
    })
    signal.addEventListener("abort", () => this.halt(signal.reason))
  }

  /** If `work` throws, that ends the attempt, and the handler does not see it. */
  call<A>(work: (journal: Journal, call: StepCall) => Promise<void>): Promise<A> {
    const callbacks: Array<unknown> = []
    const promise = new Promise<unknown>((resolve, reject) => {
      const deliver: StepCall["deliver"] = (entry, result) => {
        const settle = () => {
          this.pendingCalls--
          for (const callback of callbacks) this.called.add(callback)
          if ("value" in result) return resolve(result.value)
          this.thrown.set(result.error, entry)
          reject(result.error)
        }
        this.ready.push({ rank: this.ranks.get(entry) ?? Infinity, settle })
      }
      this.pendingCalls++
      if (this.ending) return this.schedule()
      this.track(async () => {
        const journal = await this.opened
        await work(journal, {
          deliver,
          after: (wait, pass) => void this.parked.add({ wait, pass, callbacks, unwatch: journal.watch(wait) })
        })
      })
    })
    // `Promise.race` gives all of its members the same callback, which is the only sign that the losers are not awaited.
    const then: typeof promise.then = (onValue, onError) => {
      if (onValue) callbacks.push(onValue)
      return Promise.prototype.then.call(promise, onValue, onError) as never
    }
    // The caller says what the step returns.
    // oxlint-disable-next-line no-thenable
    return Object.assign(promise, { then }) as Promise<A>
  }

  /** The handler has returned or thrown. If it rethrows a step's last failure, no retry is left, so the job is dead. */
  finish(result: ValueOrError): void {
    const error = "error" in result ? result.error : undefined
    const entry = this.thrown.get(error) ?? this.thrown.get(Object(error).cause)
    this.handlerEnded = true
    this.ending ??=
      entry === undefined
        ? result
        : { error: new DeadLetter({ reason: `The step ${show(nameIn(entry))} failed`, cause: error }) }
    this.schedule()
  }

  private halt(error: unknown): void {
    if (this.ending === undefined || "value" in this.ending) this.ending = { error }
    this.schedule()
  }

  /** Counts `work` as in flight until it ends. */
  private track(work: () => Promise<void>): void {
    this.inFlight++
    void work()
      .catch((error) => this.halt(error))
      .finally(() => {
        this.inFlight--
        this.schedule()
      })
  }

  private readonly schedule = (): void => {
    if (!this.attemptEnded) this.immediate ??= setImmediate(() => this.advance())
  }

  /** Does one thing in each iteration of the event loop, so that the handler has reacted to it before the next. */
  private advance(): void {
    this.immediate = undefined
    if (this.ending === undefined && (this.deliverNext() || this.passEndedWaits())) return this.schedule()
    if (this.inFlight > 0) return
    // After an abort, a handler that waits for no step is still running, and has to stop by itself.
    if (this.ending) return this.handlerEnded || this.pendingCalls > 0 ? this.end(this.ending) : undefined
    clearTimeout(this.raceTimer)
    const parked = [...this.parked]
    if (parked.length === 0) return
    const hasLost = ({ callbacks }: Parked) =>
      callbacks.length > 0 && callbacks.every((callback) => this.called.has(callback))
    const patience = parked.every(hasLost) ? this.deliveredAt + this.patience - performance.now() : 0
    if (patience > 0) this.raceTimer = setTimeout(this.schedule, patience)
    else this.end({ value: new Chosen(suspendedOn(parked.map(({ wait }) => wait))) })
  }

  private deliverNext(): boolean {
    const { ready } = this
    if (ready.length === 0) return false
    const first = ready.reduce((lowest, { rank }, index) => (rank < ready[lowest].rank ? index : lowest), 0)
    ready.splice(first, 1)[0].settle()
    this.deliveredAt = performance.now()
    return true
  }

  /** Resumes the waits that have ended, in that order, so that a race that is resumed late has the right winner. */
  private passEndedWaits(): boolean {
    if (this.passing) return false
    const ended = [...this.parked]
      .flatMap((parked) => {
        const at = this.journal?.endOf(parked.wait)
        return at === undefined ? [] : [{ at, parked }]
      })
      .toSorted((a, b) => a.at - b.at)
    if (ended.length === 0) return false
    this.passing = true
    this.track(async () => {
      for (const { parked } of ended) {
        this.parked.delete(parked)
        parked.unwatch()
        await parked.pass()
      }
      this.passing = false
    })
    return true
  }

  private end(result: ValueOrError): void {
    this.attemptEnded = true
    clearTimeout(this.raceTimer)
    Effect.runFork(Scope.close(this.scope, Exit.void))
    if (!this.handlerEnded) this.control.abort()
    this.leave(result)
  }
}
