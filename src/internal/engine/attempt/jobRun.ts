/** The state of one job during an attempt, from the decoding of its payload until its hook has run. */
import * as Cause from "effect/Cause"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import { type ForeignTransaction, LeaseLost, Nack, Retry, type StoreError } from "../../../Errors.ts"
import type { Attempt, Claim } from "../../../WorkerConfig.ts"
import type { ClaimedJob, Fence, Outcome } from "../../store/model.ts"
import type { Store } from "../../store/Store.ts"
import type { Transaction } from "../../store/transactions.ts"
import { forLog } from "../../util/failure.ts"
import { printableLines } from "../../util/printable.ts"
import type { Handler, UserEffect } from "../poolEntry.ts"
import type { OutcomeSink, SettledAs } from "./execute.ts"
import { backoffAfter, Chosen, isLastAttempt, outcomeOfFailure, outcomeOfResult, released } from "./outcome.ts"
import { Reporter } from "./reporter.ts"

export interface RunContext {
  readonly config: Handler
  readonly store: Store
  readonly sink: OutcomeSink
}

export const logOutcome = (outcome: Outcome): Effect.Effect<void> => {
  switch (outcome._tag) {
    case "Completed":
      return outcome.unstored === undefined ? Effect.void : Effect.logError(printableLines(outcome.unstored))
    case "Retry":
      return Effect.logWarning(
        `The attempt failed; the next is in ${Math.round(outcome.delay) / 1000} s: ${printableLines(outcome.failure.message)}`
      )
    case "Dead":
      return Effect.logError(`The job goes to the dead-letter queue: ${forLog(outcome.failure)}`)
    case "Ended":
      return outcome.state === "failed"
        ? Effect.logWarning(`The run failed: ${printableLines(outcome.reason)}`)
        : Effect.void
    case "Crashed":
      return Effect.logWarning(outcome.failure.message)
    default:
      return Effect.void
  }
}

/** For a job that was acked in a transaction which may have committed. */
export const logUnlessCompleted = (sink: OutcomeSink, index: number, outcome: Outcome): Effect.Effect<void> =>
  Effect.flatMap(sink.settledAs(index), (settledAs) => (settledAs === "completed" ? Effect.void : logOutcome(outcome)))

const notCommitted = Cause.fail(
  new Retry({ reason: "The handler returned, but the transaction in which it called ctx.complete did not commit." })
)

/** What a handler is told of its attempt. The claim behind it is private, and is there for the journal of a run. */
export class JobAttempt implements Attempt {
  readonly id: string
  readonly idempotencyKey: string
  readonly enqueuedAt: DateTime.Utc
  number: number
  isLast: boolean
  #hasCrashed: boolean
  readonly #job: ClaimedJob
  readonly #context: RunContext
  readonly #run: JobRun
  #reporter: Reporter | undefined

  constructor(job: ClaimedJob, context: RunContext, run: JobRun) {
    const { config } = context
    this.#job = job
    this.#run = run
    this.#hasCrashed = job.crashes > 0
    this.#context = context
    this.id = job.id
    this.idempotencyKey = `${job.id}-${job.enqueuedAt}`
    this.enqueuedAt = DateTime.makeUnsafe(job.enqueuedAt)
    this.number = job.attempts + 1
    this.isLast = isLastAttempt(config.definition, this.number)
  }

  get claim(): Fence & { readonly lease: number } {
    return { id: this.id, token: this.#job.token, lease: this.#context.config.lease }
  }

  get progress(): Attempt["progress"] {
    return (value) => Effect.suspend(() => this.reporter.setProgress(value))
  }

  get reporter(): Reporter {
    return (this.#reporter ??= new Reporter(this.#context.store, this.#job))
  }

  /** Stores what has been reported, and then goes on. */
  flushed<A, E>(next: () => Effect.Effect<A, E>): Effect.Effect<A, E> {
    return this.#reporter ? Effect.flatMap(this.#reporter.flush, next) : next()
  }

  complete(result: unknown): ReturnType<JobRun["complete"]> {
    return this.#run.complete(result)
  }

  /** Whether earlier attempts have failed or crashed. */
  get hasSetbacks(): boolean {
    return this.number > 1 || this.#hasCrashed
  }

  /** The store has forgotten those. */
  restart(): void {
    this.#hasCrashed = false
    this.number = 1
    this.isLast = isLastAttempt(this.#context.config.definition, 1)
  }
}

export class JobRun {
  readonly payload: unknown
  readonly attempt: JobAttempt
  private readonly context: RunContext
  private readonly index: number
  private readonly job: ClaimedJob
  private outcome: Outcome | undefined
  private cause: Cause.Cause<unknown> = Cause.empty
  private success: { readonly result: unknown } | undefined
  /** The transaction or savepoint of the latest ack. While it is open, the ack has not been rolled back. */
  private ackedIn: Transaction | undefined
  private settledByHandler = false
  /** `complete` was called, and only the store knows whether that has committed. */
  private inDoubt = false

  constructor(context: RunContext, index: number, job: ClaimedJob, payload: unknown) {
    this.context = context
    this.index = index
    this.job = job
    this.payload = payload
    this.attempt = new JobAttempt(job, context, this)
  }

  /** Gives the job its outcome, unless it has one. */
  decide(outcome: Outcome): Effect.Effect<void> {
    if (this.outcome !== undefined) return Effect.void
    this.outcome = outcome
    this.context.sink.report(this.index, outcome)
    return this.annotated(
      this.inDoubt ? logUnlessCompleted(this.context.sink, this.index, outcome) : logOutcome(outcome)
    )
  }

  succeed(result: unknown): Effect.Effect<void> {
    if (this.outcome !== undefined) return Effect.void
    if (result instanceof Chosen) return this.attempt.flushed(() => this.decide(result.outcome))
    if (this.inDoubt) return this.fail(notCommitted)
    this.success = { result }
    return Effect.flatMapEager(outcomeOfResult(this.context.config.definition, result), (outcome) =>
      this.attempt.flushed(() => this.decide(outcome))
    )
  }

  fail(cause: Cause.Cause<unknown>): Effect.Effect<void> {
    if (this.outcome !== undefined) return Effect.void
    const error = Cause.squash(cause)
    if (error instanceof Chosen) return this.decide(error.outcome)
    // Its ack was refused: the job was cancelled or has passed on, so there is no retry to record or announce.
    if (error instanceof LeaseLost && error.id === this.job.id) return this.decide(released)
    this.cause = cause
    return Effect.flatMap(backoffAfter(this.context.config.definition, this.attempt.number, error), (backoff) =>
      this.attempt.flushed(() => this.decide(outcomeOfFailure(cause, backoff)))
    )
  }

  /**
   * Completes the job in the open transaction, and returns an effect to run once that has committed. Nothing is decided
   * until then, so a rollback needs no undoing.
   */
  ack(result: unknown, again = false): Effect.Effect<Effect.Effect<void>, LeaseLost | ForeignTransaction | StoreError> {
    const { config, store, sink } = this.context
    return Effect.flatMap(outcomeOfResult(config.definition, result), (outcome) => {
      this.success = { result }
      sink.acking(this.index)
      const committed = Effect.suspend(() => {
        // Of two acks that commit together, the first counts.
        if (this.outcome?._tag === "Completed") return Effect.void
        this.success = { result }
        this.outcome = outcome
        this.settledByHandler = true
        sink.acked(this.index)
        return this.annotated(logOutcome(outcome))
      })
      return this.attempt.flushed(() => Effect.as(store.worker.ack(this.job, outcome, config.lease, again), committed))
    })
  }

  ackIn(transaction: Transaction, result: unknown): Effect.Effect<void, LeaseLost | ForeignTransaction | StoreError> {
    return Effect.flatMap(this.ack(result, transaction.root === this.ackedIn?.root), (committed) => {
      this.ackedIn = transaction
      return transaction.afterCommit(committed)
    })
  }

  /**
   * An ack in a transaction whose end is hidden from us. Whatever the handler does next is sent as a failure, which the
   * store ignores if the ack has committed. A success would complete the job without its writes, if it had not.
   */
  complete(result: unknown): Effect.Effect<void, LeaseLost | ForeignTransaction | StoreError> {
    this.inDoubt = true
    return Effect.flatMap(this.context.store.transactions.current, (transaction) =>
      Effect.map(this.ack(result, transaction?.root === this.ackedIn?.root), () => void (this.ackedIn = transaction))
    )
  }

  /** Waits for the outcome to be written, then gives `use` the hook that matches it. */
  withHook(use: (hook: () => UserEffect) => Effect.Effect<void>): Effect.Effect<void> {
    const { sink } = this.context
    if (!this.mayHaveHook()) return Effect.void
    const settled = sink.beforeHook?.(this.index) ?? sink.settledAs(this.index)
    return this.annotated(Effect.flatMap(settled, (settledAs) => use(() => this.hookFor(settledAs) ?? Effect.void)))
  }

  toClaim(): Claim<unknown, unknown> {
    const failWith = (error: unknown): Effect.Effect<void, LeaseLost> =>
      Effect.flatMap(Effect.result(this.context.store.transactions.current), (current) => {
        const fail = Effect.suspend(() => this.fail(Cause.fail(error)))
        if (current._tag === "Success" && current.success === undefined) return this.settleNow(fail)
        if (current._tag === "Success" && current.success?.level === this.ackedIn?.level) return Effect.void
        // The write is not part of the transaction, and on the embedded database it has to wait for its end.
        this.settledByHandler = true
        return fail
      })
    return {
      payload: this.payload,
      attempt: this.attempt,
      ack: (result) =>
        Effect.flatMap(this.context.store.transactions.current, (transaction) => {
          if (transaction === undefined) return this.settleNow(Effect.suspend(() => this.succeed(result)))
          if (this.settledByHandler || transaction.level === this.ackedIn?.level) return Effect.void
          return this.ackIn(transaction, result)
        }),
      fail: failWith,
      nack: (options) => failWith(new Nack(options))
    }
  }

  private settleNow(decide: Effect.Effect<void>): Effect.Effect<void, LeaseLost> {
    if (this.settledByHandler) return Effect.void
    const lost = Effect.failSync(() => new LeaseLost({ id: this.job.id }))
    // The handler has ended, and this is a fiber that it left behind.
    if (this.outcome !== undefined) return lost
    this.settledByHandler = true
    return Effect.flatMap(Effect.andThen(decide, this.context.sink.settledAs(this.index)), (settledAs) =>
      settledAs === "lost" || settledAs === "cancelled" ? lost : Effect.void
    )
  }

  /** Whether `hookFor` could find one, whatever the store records. If not, there is no need to wait for the write. */
  private mayHaveHook(): boolean {
    const { outcome, success } = this
    const { hooks } = this.context.config
    if (outcome === undefined || hooks === undefined) return false
    if (success && hooks.onSuccess) return true
    return Boolean(outcome._tag === "Retry" ? hooks.onRetry : outcome._tag === "Dead" && hooks.onDeadLetter)
  }

  /** Chooses by what the store recorded, not by the outcome: a commit that seemed to fail may have succeeded. */
  private hookFor(settledAs: SettledAs): UserEffect | undefined {
    const { payload, attempt, outcome, success } = this
    const { onSuccess, onRetry, onDeadLetter } = this.context.config.hooks ?? {}
    if (settledAs === "completed" && success) return onSuccess?.({ payload, result: success.result, attempt })
    if (settledAs === "waiting" && outcome?._tag === "Retry") return onRetry?.({ payload, cause: this.cause, attempt })
    if (settledAs === "dead" && outcome?._tag === "Dead")
      return onDeadLetter?.({ payload, reason: outcome.failure.message, attempt })
    return undefined
  }

  /** Adds the job's id to logs in a batch, where the attempt's own annotations cannot name one job. */
  private annotated(effect: Effect.Effect<void>): Effect.Effect<void> {
    if (effect === Effect.void || this.context.config.mode !== "batched") return effect
    return Effect.annotateLogs(effect, { id: this.job.id, attempt: this.attempt.number })
  }
}
