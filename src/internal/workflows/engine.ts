/** Effect's `WorkflowEngine` on the job store: the calls that are made from outside a run, and the handler of a run's job. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import { CurrentLogAnnotations } from "effect/References"
import * as Schedule from "effect/Schedule"
import * as Scope from "effect/Scope"
import { ParentSpan } from "effect/Tracer"
import { type DurableClock, InMemoryThreshold } from "effect/workflow/DurableClock"
import * as Workflow from "effect/workflow/Workflow"
import { type Encoded, makeUnsafe, WorkflowEngine } from "effect/workflow/WorkflowEngine"
import { DeadLetter, InvalidPayload, JobFailed, Nack } from "../../Errors.ts"
import { JobStore } from "../../JobStore.ts"
import type { JobAttempt } from "../engine/attempt/jobRun.ts"
import type { Chosen } from "../engine/attempt/outcome.ts"
import { Invoke } from "../job/client.ts"
import { toNewJob, traced } from "../job/enqueue.ts"
import type { FoundRun } from "../store/journal.ts"
import type { Ending } from "../store/model.ts"
import type { Store } from "../store/Store.ts"
import { show } from "../util/options.ts"
import { permanentError } from "../util/problems.ts"
import { inRealTime } from "../util/time.ts"
import { CurrentWorkflowRun } from "./current.ts"
import { definitionOf, exitCodec, type Schemas } from "./definition.ts"
import { interruptEntry, nameProblem, signalEntry } from "./entries.ts"
import { openJournal } from "./journal.ts"
import * as operations from "./operations.ts"
import { Run } from "./run.ts"

type Result = Workflow.Result<unknown, unknown>

interface Body {
  readonly execute: (payload: never, executionId: string) => Effect.Effect<unknown, unknown>
  /** What `toLayer` was given. */
  readonly services: Context.Context<never>
}

/** Runs attempts with the bodies that have been registered. */
export class Runner extends Context.Service<
  Runner,
  {
    readonly attempt: (workflow: Workflow.Any, payload: unknown, attempt: JobAttempt) => Effect.Effect<Chosen, unknown>
  }
>()("millrace/Workflows/Runner") {}

/** How often a caller polls a run that is dead, or that it has a `suspendedRetrySchedule` for. */
const pollEvery = 250

const inRun = <A, E, R>(use: (run: Run) => Effect.Effect<A, E, R>): Effect.Effect<A, E, R> =>
  Effect.withFiber((fiber) => {
    const run = fiber.getRef(CurrentWorkflowRun)
    return run ? use(run) : Effect.die(new Error("This can be used only in a workflow that Workflows.worker runs."))
  })

const completionOf = (workflow: Workflow.Any, { id, result }: Pick<Ending, "id" | "result">): Effect.Effect<Result> =>
  Effect.matchEffect(result === undefined ? Effect.succeed(Exit.interrupt()) : exitCodec(workflow).decode(result), {
    onSuccess: (exit) => Effect.succeed(new Workflow.Complete({ exit })),
    onFailure: (problem) =>
      Effect.die(
        new JobFailed({ id, state: "no-result", reason: `The stored result does not fit the schema: ${problem}` })
      )
  })

const makeCalls = (store: Store, isWorkedHere: (name: string) => boolean) => {
  const find = ({ _tag: name }: Workflow.Any, key: string): Effect.Effect<FoundRun | undefined> =>
    Effect.orDie(store.journal.find({ name, key }))

  /** A dead run may be retried, so its caller goes on waiting. */
  const awaitRun = Effect.fnUntraced(function* (workflow: Workflow.Any, id: string) {
    let ending = yield* store.producer.awaitEnd(id, isWorkedHere(workflow._tag))
    while (ending?.state === "dead") {
      yield* inRealTime(Effect.sleep(pollEvery))
      ending = yield* store.producer.awaitEnd(id)
    }
    if (ending) return yield* completionOf(workflow, ending)
    return yield* new JobFailed({ id, state: "not-found", reason: "The run has been purged." })
  }, Effect.orDie)

  /** Effect's callers take a step of this schedule each time that they find the run suspended. */
  const giveUp = (workflow: Workflow.Any, key: string, schedule: Schedule.Schedule<unknown, unknown>) =>
    Effect.repeat(find(workflow, key), {
      schedule: Schedule.spaced(pollEvery),
      until: (run) => run?.suspended || run?.state === "dead"
    }).pipe(
      inRealTime,
      Effect.repeat(schedule),
      Effect.andThen(Effect.die(`${workflow._tag}.execute: suspendedRetrySchedule exhausted`))
    )

  const execute = Effect.fnUntraced(function* (
    workflow: Workflow.Any,
    { executionId: key, payload, discard }: Parameters<Encoded["execute"]>[1]
  ) {
    if (!discard && (yield* store.transactions.current)) {
      return yield* permanentError(
        `${workflow._tag}.execute was called inside a transaction. The run cannot start until that commits: pass { discard: true }.`
      )
    }
    const definition = definitionOf(workflow)
    const id = yield* traced(definition, (trace) =>
      Effect.flatMap(toNewJob(definition, payload, undefined, trace), (job) => store.journal.start({ job, key }))
    )
    if (discard) return undefined
    const schedule = workflow.suspendedRetrySchedule
    return yield* schedule
      ? Effect.raceFirst(awaitRun(workflow, id), giveUp(workflow, key, schedule))
      : awaitRun(workflow, id)
  }, Effect.orDie)

  const poll: Encoded["poll"] = Effect.fnUntraced(function* (workflow, key) {
    const run = yield* find(workflow, key)
    if (run?.state === "dead") {
      return Option.some(new Workflow.Suspended({ failed: true, cause: Cause.die(new Error(run.reason)) }))
    }
    if (run === undefined || run.state === "running") return Option.none()
    if (run.state === "waiting") return run.suspended ? Option.some(new Workflow.Suspended({})) : Option.none()
    return Option.some(yield* completionOf(workflow, run))
  })

  /** Retries the run if it is dead, and returns it as it was found. */
  const revive = (workflow: Workflow.Any, key: string): Effect.Effect<FoundRun | undefined> =>
    Effect.tap(find(workflow, key), (run) =>
      run?.state === "dead" ? Effect.orDie(store.admin.retry([run.id])) : Effect.void
    )

  const resume: Encoded["resume"] = (workflow, key) =>
    Effect.flatMap(revive(workflow, key), (run) =>
      // Whatever else a suspended run waits for, it waits for an interrupt.
      run?.suspended ? Effect.orDie(store.journal.wake(run.id, interruptEntry)) : Effect.void
    )

  const interrupt: Encoded["interrupt"] = (workflow, key) =>
    Effect.andThen(
      Effect.orDie(store.journal.signal({ name: workflow._tag, key }, { name: interruptEntry, value: "null" })),
      Effect.asVoid(revive(workflow, key))
    )

  const interruptUnsafe: Encoded["interruptUnsafe"] = (workflow, key) =>
    Effect.flatMap(revive(workflow, key), (run) =>
      run ? Effect.asVoid(Effect.orDie(store.producer.cancel(run.id))) : Effect.void
    )

  const deferredDone = Effect.fnUntraced(function* (
    deferred: Schemas,
    { workflowName, executionId, deferredName, exit }: Parameters<Encoded["deferredDone"]>[0]
  ) {
    const run = yield* CurrentWorkflowRun
    const [name, subject] = [signalEntry(deferredName), `the deferred ${show(deferredName)}`]
    const refuse = (problem: string) =>
      new InvalidPayload({ message: `No result was stored for ${subject}: ${problem}` })
    const value = run
      ? yield* run.encode(subject, deferred, exit)
      : yield* Effect.mapError(exitCodec(deferred).encode(exit), refuse)
    if (run?.instance.executionId === executionId && !(yield* store.transactions.current)) {
      return yield* operations.completeOwn(run, name, String(value))
    }
    const problem = nameProblem(name)
    if (problem) return yield* refuse(problem)
    yield* store.journal.signal(
      { name: workflowName, key: executionId },
      { name, value: String(value) },
      { reserve: true }
    )
  }, Effect.orDie)

  return { execute, poll, resume, interrupt, interruptUnsafe, deferredDone }
}

export const makeEngine = Effect.gen(function* () {
  const store = yield* JobStore
  if (store.retention === 0) {
    return yield* permanentError(
      "Workflows need a retention above 0: a run's result and its idempotency key last as long as its history."
    )
  }
  const bodies = new Map<string, Body>()
  const calls = makeCalls(store, (name) => bodies.has(name))

  const register = (workflow: Workflow.Any, execute: Body["execute"]) =>
    Effect.contextWith((context: Context.Context<Scope.Scope>) => {
      const services = Context.omit(Scope.Scope, ParentSpan, CurrentLogAnnotations)(context)
      const body = { execute, services }
      return Effect.acquireRelease(
        Effect.sync(() => void bodies.set(workflow._tag, body)),
        () => Effect.sync(() => bodies.get(workflow._tag) === body && bodies.delete(workflow._tag))
      )
    })

  // `makeUnsafe` would turn a value that cannot be stored or read into a defect, which compensates. So only its `execute`
  // is used, which passes a parent's interrupt on to its children.
  const { execute } = makeUnsafe({
    interrupt: calls.interrupt,
    execute: (workflow, options) =>
      Effect.withFiber((fiber) => {
        const run = options.parent && fiber.getRef(CurrentWorkflowRun)
        return run ? operations.executeChild(run, workflow, options) : calls.execute(workflow, options)
      })
  } as Encoded)

  // The interface has each workflow's types, and every value here has been decoded with that workflow's schemas.
  const engine = {
    ...calls,
    execute,
    register,
    scheduleClock: (_: Workflow.Any, { clock }: { clock: DurableClock }) =>
      inRun((run) => operations.setTimer(run, clock)),
    deferredResult: (deferred: operations.AnyDeferred) => inRun((run) => operations.deferredResult(run, deferred)),
    activityExecute: (activity: operations.AnyActivity, attempt: number) =>
      inRun((run) => operations.runActivity(run, activity, attempt))
  } as unknown as WorkflowEngine["Service"]

  const attempt: Runner["Service"]["attempt"] = Effect.fnUntraced(function* (workflow, payload, jobAttempt) {
    const body = bodies.get(workflow._tag)
    if (body === undefined) {
      yield* Effect.logWarning(`This process has no body for ${show(workflow._tag)}: provide its toLayer to the pool.`)
      return yield* new Nack()
    }
    const journal = yield* openJournal(store, jobAttempt)
    const executionId = journal.key
    if (executionId === undefined) {
      return yield* new DeadLetter({
        reason: `The job was enqueued, but a run is started by ${workflow._tag}.execute.`
      })
    }
    const run = new Run(store, journal, workflow, executionId)
    return yield* run.attempt(Effect.suspend(() => body.execute(payload as never, executionId))).pipe(
      Effect.updateContext((pool: Context.Context<never>) =>
        Context.mergeAll(
          pool,
          Context.make(InMemoryThreshold, operations.shortSleep),
          body.services,
          Context.make(WorkflowEngine, engine),
          Context.make(Invoke, (...call) => operations.invokeJob(run, ...call))
        )
      )
    )
  }, Effect.scoped)

  return Context.add(Context.make(WorkflowEngine, engine), Runner, { attempt })
})
