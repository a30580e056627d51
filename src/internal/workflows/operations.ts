/** What a workflow's body asks of the engine: activities, timers, deferreds and children, each through the journal. */
import * as Cause from "effect/Cause"
import { WithTransaction } from "effect/cluster/ClusterSchema"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Option from "effect/Option"
import { CurrentAttempt } from "effect/workflow/Activity"
import * as DurableClock from "effect/workflow/DurableClock"
import * as Workflow from "effect/workflow/Workflow"
import { WorkflowInstance } from "effect/workflow/WorkflowEngine"
import { DeadLetter, Nack } from "../../Errors.ts"
import { Chosen, lostAtCommit } from "../engine/attempt/outcome.ts"
import type { Definition } from "../job/definition.ts"
import { isOutage } from "../store/sqlError.ts"
import { aKey, problemsOf, required, show } from "../util/options.ts"
import { InActivity } from "./current.ts"
import { type AnyExit, definitionOf, type Schemas } from "./definition.ts"
import {
  type ChildEnding,
  clockPrefix,
  endedEntry,
  failureOf,
  signalEntry,
  startedEntry,
  stepEntry,
  timerEntry
} from "./entries.ts"
import { childJob } from "./journal.ts"
import type { Run } from "./run.ts"

type Result = Workflow.Result<unknown, unknown>

export interface AnyActivity extends Schemas {
  readonly name: string
  readonly annotations: Context.Context<never>
  readonly execute: Effect.Effect<unknown, unknown>
}

export interface AnyDeferred extends Schemas {
  readonly name: string
}

/** A sleep that is longer than this frees its slot. */
export const shortSleep = Duration.seconds(1)

/** An activity's body starts again after a suspension, so there it keeps Effect's longer threshold. */
const inActivity = (context: Context.Context<never>): Context.Context<never> =>
  Context.get(context, DurableClock.InMemoryThreshold) === shortSleep
    ? Context.add(context, DurableClock.InMemoryThreshold, DurableClock.InMemoryThreshold.defaultValue())
    : context

const suspended = (): Result => new Workflow.Suspended({})

const complete = (exit: AnyExit): Result => new Workflow.Complete({ exit })

const warnIfRepeated = (run: Run, entry: string, subject: string): Effect.Effect<void> => {
  const warned = run.names.get(entry)
  run.names.set(entry, warned !== undefined)
  return warned === false
    ? Effect.logWarning(
        `The run uses ${subject} again, and gets the first result. In a loop, give each a name of its own.`
      )
    : Effect.void
}

const transactionAborted = "25P02"

/** Runs the work in a transaction. As for a transactional job, an outage at either end of it uses no retry. */
const inTransaction = <A>(run: Run, work: Effect.Effect<A, unknown>): Effect.Effect<A, unknown> =>
  Effect.suspend(() => {
    let step: "begin" | "work" | "commit" = "begin"
    const tracked = Effect.suspend(() => {
      step = "work"
      return Effect.tap(work, () => Effect.sync(() => (step = "commit")))
    })
    return Effect.catchCause(run.store.transactions.run(tracked), (cause) => {
      if (step === "work" || Cause.hasInterruptsOnly(cause)) return Effect.failCause(cause)
      const error = Cause.squash(cause)
      return run.halt(isOutage(error) ? (step === "begin" ? new Nack() : new Chosen(lostAtCommit(error))) : error)
    })
  })

export const runActivity = Effect.fnUntraced(function* (run: Run, activity: AnyActivity, attempt: number) {
  const name = stepEntry(activity.name, attempt)
  const subject = `the activity ${show(activity.name)}`
  const known = run.journal.get(name)
  if (known) {
    yield* warnIfRepeated(run, name, subject)
    return complete(yield* run.decode(subject, activity, known.value))
  }
  if (run.isStopping) return suspended()
  yield* warnIfRepeated(run, name, subject)

  // The caller gets what was stored, so that the first run and a replay see the same.
  const save = (exit: AnyExit): Effect.Effect<AnyExit> =>
    Effect.flatMap(run.encode(subject, activity, exit), (value) =>
      Effect.matchEffect(run.journal.record({ name, value }), {
        onSuccess: (stored) => run.decode(subject, activity, stored),
        onFailure: (error) =>
          // The caller's transaction cannot commit, so the failure need not be kept.
          Exit.isFailure(exit) && error._tag === "StoreError" && error.code === transactionAborted
            ? Effect.succeed(exit)
            : run.halt(isOutage(error) ? new Chosen(lostAtCommit(error)) : error)
      })
    )
  const transactional = Context.get(activity.annotations, WithTransaction)
  const work = transactional
    ? inTransaction(
        run,
        Effect.flatMap(activity.execute, (value) => Effect.flatten(save(Exit.succeed(value))))
      )
    : activity.execute
  const instance = Object.assign(run.makeInstance(), { interrupted: run.instance.interrupted })
  return yield* Workflow.intoResult(work).pipe(
    Effect.updateContext((context: Context.Context<never>) =>
      Context.add(Context.add(inActivity(context), InActivity, true), WorkflowInstance, instance)
    ),
    Effect.flatMap((result) => {
      if (result._tag === "Suspended") run.stepFailure = result.cause ?? run.stepFailure
      if (result._tag === "Suspended" || (transactional && Exit.isSuccess(result.exit))) return Effect.succeed(result)
      if (Exit.isFailure(result.exit) && Cause.hasInterruptsOnly(result.exit.cause)) return Effect.succeed(suspended())
      return Effect.map(save(result.exit), complete)
    }),
    (effect) => run.busyWith(effect)
  )
})

export const setTimer = (
  run: Run,
  { name, duration }: DurableClock.DurableClock
): Effect.Effect<void, never, WorkflowInstance> => {
  const timer = run.busyWith(run.orHalt(run.journal.timer(name, 1, Duration.toMillis(duration))))
  return Effect.andThen(
    warnIfRepeated(run, timerEntry(name, 1), `the sleep ${show(name)}`),
    // It counts as an activity, or a sibling that suspends would interrupt the write.
    run.isStopping ? Effect.void : Effect.asVoid(Workflow.wrapActivityResult(timer, () => false))
  )
}

export const deferredResult = Effect.fnUntraced(function* (run: Run, deferred: AnyDeferred) {
  const { name } = deferred
  const entry = signalEntry(name)
  // `raceAll` asks only whether its winner is known. That must not suspend, and only `raceAll` leaves the name unregistered.
  if ((yield* WorkflowInstance).awaitedDeferreds.has(name)) {
    const timer = name.startsWith(clockPrefix)
      ? run.journal.get(timerEntry(name.slice(clockPrefix.length), 1))
      : undefined
    if (!(yield* run.wait({ entry, until: timer && JSON.parse(timer.value).until }, name))) return Option.none()
    if (timer) return Option.some(Exit.void)
  }
  const stored = run.journal.get(entry)
  return stored ? Option.some(yield* run.decode(`the deferred ${show(name)}`, deferred, stored.value)) : Option.none()
})

/** A run completes a deferred of its own. An outsider may be completing it too, and the first to commit wins. */
export const completeOwn = (run: Run, name: string, value: string): Effect.Effect<void> =>
  run.journal.get(name)
    ? Effect.void
    : run.busyWith(
        Effect.map(run.orHalt(run.journal.record({ name, value, contended: true })), () => run.journal.notifyChange())
      )

/** Returns the child's job id, or `undefined` if it has not been started and now must not be. */
const startChild = (
  run: Run,
  definition: Definition,
  payload: unknown,
  name: string,
  n: number,
  key?: string
): Effect.Effect<string | undefined> => {
  if (run.isStopping && run.journal.get(startedEntry(name, n)) === undefined) return Effect.undefined
  return run.busyWith(run.orHalt(run.journal.startChild(name, n, childJob(definition, payload), key)))
}

const awaitChild = (run: Run, entry: string): Effect.Effect<ChildEnding | undefined> =>
  Effect.map(run.wait({ entry }), (ended) => (ended ? JSON.parse(run.journal.get(entry)?.value ?? "") : undefined))

export const executeChild = Effect.fnUntraced(function* (
  run: Run,
  workflow: Workflow.Any,
  { executionId, payload, discard }: { executionId: string; payload: unknown; discard: boolean }
): Effect.fn.Return<Result> {
  const name = `${workflow._tag} ${executionId}`
  const id = yield* startChild(run, definitionOf(workflow), payload, name, 1, executionId)
  const ending = id === undefined || discard ? undefined : yield* awaitChild(run, endedEntry(name, 1))
  if (ending === undefined) return suspended()
  // With no result it was cancelled or purged.
  if (ending.result === undefined) return complete(Exit.interrupt())
  return complete(yield* run.decode(`the child ${show(workflow._tag)}`, workflow, JSON.stringify(ending.result)))
})

export const invokeJob = Effect.fnUntraced(function* (
  run: Run,
  definition: Definition,
  payload: unknown,
  options: { readonly name: string }
) {
  const [problem] = problemsOf({ name: required(aKey) }, options)
  if (problem) return yield* run.halt(new DeadLetter({ reason: `${show(definition.name)}.activity: ${problem}` }))
  const [{ name }, n] = [options, yield* CurrentAttempt]
  const [entry, subject] = [endedEntry(name, n), `the activity ${show(name)}`]
  yield* warnIfRepeated(run, entry, subject)
  const dispatch = Effect.flatMap(startChild(run, definition, payload, name, n), (id) => {
    if (id === undefined) return Effect.undefined
    run.jobs.set(entry, id)
    return Effect.map(awaitChild(run, entry), (ending) => ending && { id, ...ending })
  })
  const ending = yield* Workflow.wrapActivityResult(dispatch, (ended) => ended === undefined)
  if (ending === undefined) return yield* Workflow.suspend(yield* WorkflowInstance)
  return yield* (
    failureOf(ending) ??
    Effect.catch(definition.result.decode(JSON.stringify(ending.result)), (problem) =>
      run.undecodable(subject, problem)
    )
  )
})
