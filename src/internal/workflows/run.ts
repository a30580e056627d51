/** One attempt at a run of a workflow: it replays the body, and turns the way that ends into the job's outcome. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import { isSqlError } from "effect/sql/SqlError"
import * as Workflow from "effect/workflow/Workflow"
import { makeDeferredState, WorkflowInstance } from "effect/workflow/WorkflowEngine"
import { DeadLetter, StoreError } from "../../Errors.ts"
import { Chosen } from "../engine/attempt/outcome.ts"
import type { Json, Outcome } from "../store/model.ts"
import { toStoreError } from "../store/sqlError.ts"
import type { Store } from "../store/Store.ts"
import { describe, forLog } from "../util/failure.ts"
import { show } from "../util/options.ts"
import { CurrentWorkflowRun, InActivity } from "./current.ts"
import { type AnyExit, exitCodec, type Schemas } from "./definition.ts"
import { interruptEntry, nameProblem } from "./entries.ts"
import { type Journal, suspendedOn, type Wait } from "./journal.ts"

type Instance = WorkflowInstance["Service"]

/** The store's error, or a temporary one of a database. It says nothing about the work, so it must not become a result. */
const isFault = (defect: unknown): boolean =>
  defect instanceof StoreError || (isSqlError(defect) && toStoreError(defect).retryable)

export class Run {
  readonly store: Store
  readonly journal: Journal
  readonly instance: Instance
  /** The names that this attempt has used, and whether it has warned that one was used again. */
  readonly names = new Map<string, boolean>()
  /** The jobs that it has enqueued as steps, by the entry of their ending. */
  readonly jobs = new Map<string, string>()
  /** What a step last failed with under `SuspendOnFailure`. Effect does not pass on a failure in a race. */
  stepFailure: Workflow.Suspended["cause"]
  /** The attempt is ending without a result. Nothing is compensated, and nothing more is started. */
  private abandoned = false
  private readonly ended = Deferred.makeUnsafe<Outcome, unknown>()
  private readonly scope = Scope.makeUnsafe()
  private readonly deferreds = makeDeferredState()
  private readonly parked: Array<Wait> = [{ entry: interruptEntry }]
  /** The times at which the waits ended that are about to return. */
  private readonly returning: Array<number> = []
  private busy = 0

  constructor(store: Store, journal: Journal, workflow: Workflow.Any, executionId: string) {
    this.store = store
    this.journal = journal
    this.instance = this.makeInstance(workflow, executionId)
    journal.watch(this.parked[0])
  }

  /** Effect clears `abandoned` if a finalizer fails, and would then compensate. Here it stays set. */
  makeInstance(workflow = this.instance.workflow, executionId = this.instance.executionId): Instance {
    const isAbandoned = () => this.abandoned
    return {
      ...WorkflowInstance.initial(workflow, executionId, { scope: Scope.forkUnsafe(this.scope) }),
      get abandoned() {
        return isAbandoned()
      },
      set abandoned(_) {}
    }
  }

  /** It is running its finalizers, which cannot suspend and which no interrupt stops. */
  private get isClosing(): boolean {
    return this.instance.interrupted || this.instance.scope.state._tag === "Closed"
  }

  /** It may replay what it has done, but must start nothing. */
  get isStopping(): boolean {
    return this.abandoned || (this.journal.get(interruptEntry) !== undefined && !this.isClosing)
  }

  /** Ends the attempt with this error, which the run's code never sees. */
  readonly halt = (error: unknown): Effect.Effect<never> =>
    Effect.contextWith((context: Context.Context<never>) => {
      this.abandoned = true
      Deferred.doneUnsafe(this.ended, Exit.fail(error))
      return Workflow.suspend(Context.getOrUndefined(context, WorkflowInstance) ?? this.instance)
    })

  orHalt<A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, never, R> {
    return Effect.catch(effect, this.halt)
  }

  /** Encodes an exit. Halts if it is a fault that must be retried, or if it cannot be stored. */
  encode(subject: string, schemas: Schemas, exit: AnyExit): Effect.Effect<string> {
    if (Exit.isFailure(exit)) {
      const captured = Context.get(this.instance.workflow.annotations, Workflow.CaptureDefects)
      const fault = exit.cause.reasons.filter(Cause.isDieReason).find(({ defect }) => !captured || isFault(defect))
      if (fault) return this.halt(fault.defect)
    }
    return Effect.matchEffect(exitCodec(schemas).encode(exit), {
      onSuccess: (json = "null") => Effect.succeed(json),
      onFailure: (problem) =>
        this.halt(new DeadLetter({ reason: `The result of ${subject} cannot be stored: ${problem}` }))
    })
  }

  decode(subject: string, schemas: Schemas, json: Json): Effect.Effect<AnyExit> {
    return Effect.catchEager(exitCodec(schemas).decode(json), (problem) => this.undecodable(subject, problem))
  }

  undecodable(subject: string, problem: string): Effect.Effect<never> {
    return this.halt(new DeadLetter({ reason: `The stored result of ${subject} does not fit its schema: ${problem}` }))
  }

  /** Marks work that keeps the attempt from suspending. */
  busyWith<A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return Effect.acquireUseRelease(
      Effect.sync(() => this.busy++),
      () => effect,
      () => Effect.sync(() => --this.busy === 0 && this.journal.notifyChange())
    )
  }

  /**
   * Returns true once the wait has ended, or false if the caller must suspend. It waits in place while the attempt cannot
   * suspend anyway, since Effect's way to wake a live run is to interrupt it, which repeats the unfinished activities.
   */
  readonly wait = Effect.fnUntraced({ self: this }, function* (this: Run, wait: Wait, deferred?: string) {
    const { journal } = this
    if (journal.endOf(wait) === undefined) {
      const problem = nameProblem(wait.entry ?? "")
      if (problem) return yield* this.halt(new DeadLetter({ reason: problem }))
      if (yield* this.orHalt(this.store.transactions.current)) {
        const reason = `The run would have to wait for ${show(wait.entry)} inside a transaction. Wait before or after it.`
        return yield* this.halt(new DeadLetter({ reason }))
      }
      const mayStay = !(yield* InActivity)
      const unwatch = journal.watch(wait)
      yield* Effect.ensuring(this.stay(wait, mayStay), Effect.sync(unwatch))
    }
    const endedAt = journal.endOf(wait)
    if (endedAt === undefined) yield* this.park(wait, deferred)
    else yield* this.inOrderOf(endedAt)
    return endedAt !== undefined
  })

  private readonly stay = Effect.fnUntraced(
    { self: this },
    function* (this: Run, wait: Wait, besideActivities: boolean) {
      // It yields twice with nothing running before it gives up, because a sibling may be between two of its activities.
      for (let idleYields = 0; idleYields < 2;) {
        const change = this.journal.nextChange()
        if (this.abandoned || this.journal.endOf(wait) !== undefined) return
        const stays = this.isClosing || (besideActivities && this.busy > 0)
        idleYields = stays ? 0 : idleYields + 1
        yield* stays ? change : Effect.yieldNow
      }
    }
  )

  /** A branch outside any activity can keep the attempt alive, as in a race with `Effect.sleep`. The wait's end then stops it. */
  private park(wait: Wait, deferred: string | undefined): Effect.Effect<unknown> {
    this.parked.push(wait)
    if (deferred === undefined || this.abandoned) return Effect.void
    this.journal.watch(wait)
    const untilEnded: Effect.Effect<void> = Effect.suspend(() =>
      this.journal.endOf(wait) === undefined ? Effect.andThen(this.journal.nextChange(), untilEnded) : Effect.void
    )
    const preempt = this.deferreds.deferredDone(this.instance.executionId, deferred)
    return Effect.forkIn(Effect.andThen(untilEnded, preempt), this.scope)
  }

  /** Waits that have ended return in the order in which they ended, so that a late replay of a race has the right winner. */
  private inOrderOf(endedAt: number): Effect.Effect<void> {
    const { returning } = this
    const turn: Effect.Effect<void> = Effect.flatMap(Effect.yieldNow, () =>
      returning.some((other) => other < endedAt) ? Effect.andThen(Effect.yieldNow, turn) : Effect.void
    )
    return Effect.acquireUseRelease(
      Effect.sync(() => returning.push(endedAt)),
      () => turn,
      () => Effect.sync(() => returning.splice(returning.indexOf(endedAt), 1))
    )
  }

  /** Runs before anything is compensated. It decides whether the body's exit is the end of the run. */
  private conclude(exit: AnyExit): Effect.Effect<unknown> {
    const { instance } = this
    if (this.abandoned) return Effect.void
    const stopped = Exit.isFailure(exit) && Cause.hasInterruptsOnly(exit.cause)
    const suspends = stopped
      ? instance.suspended
      : Exit.isFailure(exit) && Context.get(instance.workflow.annotations, Workflow.SuspendOnFailure)
    if (suspends && !this.isStopping) return Effect.void
    if (!suspends && !stopped) return this.encode("the run", instance.workflow, exit)
    instance.interrupted = true
    instance.suspended = false
    const unfinished = [...this.jobs].filter(([ended]) => this.journal.get(ended) === undefined)
    return Effect.andThen(
      this.orHalt(Effect.forEach(unfinished, ([, id]) => this.store.producer.cancel(id))),
      Effect.withFiber((self) => Effect.interruptible(Fiber.interrupt(self)))
    )
  }

  /** A failed step makes the run dead, unless it was in a race that one of the waits may still win. */
  private suspension({ failed, cause = this.stepFailure }: Workflow.Suspended): Effect.Effect<Outcome, DeadLetter> {
    const outcome = suspendedOn(this.parked)
    if (cause === undefined) return Effect.succeed(outcome)
    const error = Cause.squash(cause)
    return failed || this.parked.every(({ entry }) => entry === interruptEntry)
      ? Effect.fail(new DeadLetter({ reason: "The run is suspended on a failure", cause: error }))
      : Effect.as(Effect.logWarning(`A step failed in a race, and the run waits: ${forLog(describe(error))}`), outcome)
  }

  private outcomeOf(result: Workflow.Result<unknown, unknown>): Effect.Effect<Outcome, unknown> {
    if (result._tag === "Suspended") return this.suspension(result)
    const { exit } = result
    return Effect.map(this.encode("the run", this.instance.workflow, exit), (json): Outcome => {
      if (Exit.isSuccess(exit)) return { _tag: "Completed", result: json }
      return Cause.hasInterruptsOnly(exit.cause)
        ? { _tag: "Ended", state: "cancelled", result: json, reason: "The run was interrupted." }
        : { _tag: "Ended", state: "failed", result: json, reason: describe(Cause.squash(exit.cause)).message }
    })
  }

  /** The body has a fiber of its own, so that `abandoned` is set before a shutdown or a lost lease interrupts it. */
  attempt(body: Effect.Effect<unknown, unknown>): Effect.Effect<Chosen, unknown> {
    const replay = this.deferreds
      .trackRun(
        this.instance,
        Effect.onExit(body, (exit) => this.conclude(exit))
      )
      .pipe(
        Workflow.intoResult,
        Effect.flatMap((result) => (this.abandoned ? Effect.interrupt : this.outcomeOf(result))),
        Effect.provideService(WorkflowInstance, this.instance),
        Effect.provideService(CurrentWorkflowRun, this)
      )
    return Effect.acquireUseRelease(
      Effect.forkDetach(
        Effect.onExit(replay, (exit) => Deferred.done(this.ended, exit)),
        { startImmediately: true }
      ),
      () => Effect.map(Deferred.await(this.ended), (outcome) => new Chosen(outcome)),
      (fiber) =>
        Effect.suspend(() => {
          this.abandoned = true
          this.journal.notifyChange()
          return Effect.andThen(Fiber.interrupt(fiber), Scope.close(this.scope, Exit.void))
        })
    )
  }
}
