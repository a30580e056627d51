/** One attempt: decode, run the handler in its mode, give every job an outcome, then run the hooks. */
import * as Cause from "effect/Cause"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import { CurrentLoggers } from "effect/Logger"
import * as Predicate from "effect/Predicate"
import { CurrentLogAnnotations } from "effect/References"
import { Retry } from "../../../Errors.ts"
import { markSecrets } from "../../job/secrets.ts"
import { decodePayload } from "../../job/versions.ts"
import type { ClaimedJob, Outcome } from "../../store/model.ts"
import { hasSecret, missingKey } from "../../store/secrets.ts"
import { isOutage, isReadOnly } from "../../store/sqlError.ts"
import type { Store } from "../../store/Store.ts"
import { describe, forLog } from "../../util/failure.ts"
import { attributesOf, fromTraceparent, isTracing } from "../../util/tracing.ts"
import type { Handler, Mode, UserEffect } from "../poolEntry.ts"
import { JobRun, logOutcome, type RunContext } from "./jobRun.ts"
import { awaitingKey, choosesOutcome, crashed, dead, lostAtCommit, maxCrashes, refusalOf } from "./outcome.ts"
import { keepingLogger } from "./reporter.ts"

/** Where a claim's job ended up. `lost`: it had passed to someone else, and the outcome changed nothing. */
export type SettledAs = "completed" | "failed" | "waiting" | "dead" | "cancelled" | "lost"

/** `index` is a job's position among those given to the executor. */
export interface OutcomeSink {
  /** Hands over an outcome to be written. Only a claim's first outcome counts. */
  readonly report: (index: number, outcome: Outcome) => void
  /** Waits until the claim is closed, through an outage if need be. */
  readonly settledAs: (index: number) => Effect.Effect<SettledAs>
  /** As `settledAs`, for a hook that is still to start. The attempt may give up its slot during the wait. */
  readonly beforeHook?: (index: number) => Effect.Effect<SettledAs>
  /** Called before an ack is sent in a transaction: from then on, the job being gone is no sign of a lost lease. */
  readonly acking: (index: number) => void
  /** That transaction has committed. */
  readonly acked: (index: number) => void
}

/**
 * Runs one attempt: one job, or a batch. The pool interrupts it on a lost lease, a cancel or a shutdown, waits for it to
 * end, and then decides for every job that has no outcome. A job left without one for any other reason counts a crash.
 */
export interface Executor {
  /** One that has `room` calls `onStart`, if given, when the handler really starts. */
  (jobs: ReadonlyArray<ClaimedJob>, sink: OutcomeSink, onStart?: () => void): Effect.Effect<void>
  /** For one that runs them elsewhere: how many more attempts it has seats for. After 0, it calls `onRoom` once it has. */
  readonly room?: ((onRoom: () => void) => number) | undefined
}

export const timedOut = (maxDuration: number): Retry =>
  new Retry({
    reason: `The handler was stopped at its time limit of ${Duration.format(Duration.millis(maxDuration))}.`
  })

/** A fiber that meets anything but an Effect ends without running its finalizers, which would leave a transaction open. */
const orNotAnEffect = (returned: UserEffect): UserEffect =>
  Effect.isEffect(returned)
    ? returned
    : Effect.die(new TypeError("A handler or hook must return an Effect. Wrap a promise in Effect.tryPromise."))

/** Runs user code in a scope of its own and under its time limit. When this ends, that code has stopped. */
export const runUserCode = (call: () => UserEffect, maxDuration: number | undefined): UserEffect => {
  const scoped = Effect.scoped(Effect.suspend(() => orNotAnEffect(call())))
  return maxDuration === undefined
    ? scoped
    : Effect.timeoutOrElse(scoped, { duration: maxDuration, orElse: () => Effect.fail(timedOut(maxDuration)) })
}

/** Each mode gives every run an outcome, and then fails as the handler did, for the span's sake. */
type RunMode = (context: RunContext, runs: ReadonlyArray<JobRun>) => Effect.Effect<unknown, unknown>

const plain: RunMode = ({ config }, [run]) =>
  Effect.matchCauseEffect(
    runUserCode(() => config.handler(run.payload, run.attempt), config.maxDuration),
    {
      onSuccess: (result) => run.succeed(result),
      onFailure: (cause) => Effect.andThen(run.fail(cause), Effect.failCause(cause))
    }
  )

const transactional: RunMode = ({ config, store }, [run]) => {
  let step: "begin" | "handler" | "commit" = "begin"
  const handler = runUserCode(() => {
    step = "handler"
    return config.handler(run.payload, run.attempt)
  }, config.maxDuration)
  const body = Effect.flatMap(handler, (result) => {
    step = "commit"
    if (config.hooks === undefined) return run.ack(result)
    // `afterCommit` is costly, but runs even if the attempt is interrupted at its commit, as the hook then must.
    return Effect.flatMap(store.transactions.current, (transaction) =>
      transaction ? Effect.as(run.ackIn(transaction, result), Effect.void) : Effect.die("The transaction is missing")
    )
  })
  return Effect.tapCause(Effect.flatten(store.transactions.run(body)), (cause) => {
    const error = Cause.squash(cause)
    // After a failover this is no fault of the job's. A crash bounds the tries of one that always writes to a standby.
    if (step === "handler" && isReadOnly(error) && !choosesOutcome(error)) {
      return run.decide(crashed(`The database was read-only: ${describe(error).message}`))
    }
    if (step === "handler" || !isOutage(error)) return run.fail(cause)
    // An outage is not the job's failure, so it uses no retry.
    if (step === "commit") return run.decide(lostAtCommit(error))
    return Effect.andThen(
      Effect.logDebug(`No transaction could be opened: ${error.message}`),
      run.decide({ _tag: "Nack", delay: 1000 })
    )
  })
}

const manual: RunMode = ({ config }, runs) => {
  const claims = runs.map((run) => run.toClaim())
  const failAll = (cause: Cause.Cause<unknown>): Effect.Effect<void> =>
    Effect.forEach(runs, (run) => run.fail(cause), { discard: true })
  const unsettled = (): Effect.Effect<void> =>
    failAll(Cause.fail(new Retry({ reason: "The handler returned without settling the job.", delay: config.lease })))
  return Effect.matchCauseEffect(
    runUserCode(() => config.handler(config.mode === "batched" ? claims : claims[0]), config.maxDuration),
    { onSuccess: unsettled, onFailure: (cause) => Effect.andThen(failAll(cause), Effect.failCause(cause)) }
  )
}

const modes: Record<Mode, RunMode> = { make: plain, transactional, manual, batched: manual }

/** A payload from SQL or an earlier release has its secrets unmarked, and one under an old key has to move to the new. */
const protect = (
  { config, store }: RunContext,
  { id, token, payload, version = 1, exposed }: ClaimedJob
): Effect.Effect<void> => {
  // An earlier version may have had the secret anywhere.
  const secrets = version < config.definition.version || config.definition.payload.secrets
  const marked = hasSecret(payload) ? exposed && payload : markSecrets(payload, secrets)
  return marked && hasSecret(marked)
    ? Effect.ignore(store.worker.protect({ id, token, payload: marked }), { log: "Warn" })
    : Effect.void
}

/** Returns the runs for the handler, and adds all that were made to `made`. */
const admit = (
  context: RunContext,
  jobs: ReadonlyArray<ClaimedJob>,
  made: Array<JobRun>
): Effect.Effect<Array<JobRun>> => {
  const { definition } = context.config
  const refuse = (job: ClaimedJob, index: number, outcome: Outcome): Effect.Effect<undefined> => {
    context.sink.report(index, outcome)
    return Effect.as(Effect.annotateLogs(logOutcome(outcome), { id: job.id }), undefined)
  }
  const admitOne = (job: ClaimedJob, index: number): Effect.Effect<JobRun | undefined> => {
    const refusal = refusalOf(definition, job)
    // It has crashed again without its handler being run, so it is the decoding that kills.
    if (refusal !== undefined && job.crashes > maxCrashes) return refuse(job, index, refusal)
    const locked = missingKey(job.payload)
    if (locked)
      return Effect.andThen(Effect.logWarning(`The job waits, because ${locked}.`), refuse(job, index, awaitingKey))
    const decoded = decodePayload(definition, job)
    return Effect.matchCauseEffectEager(
      definition.payload.secrets ? Effect.andThen(protect(context, job), decoded) : decoded,
      {
        onSuccess: (payload) => {
          const run = new JobRun(context, index, job, payload)
          made.push(run)
          return refusal === undefined ? Effect.succeed(run) : Effect.as(run.decide(refusal), undefined)
        },
        onFailure: (cause) =>
          refuse(job, index, dead(`The stored payload does not fit the job's schema: ${Cause.squash(cause)}`))
      }
    )
  }
  if (jobs.length === 1) return Effect.mapEager(admitOne(jobs[0], 0), (run) => (run ? [run] : []))
  return Effect.map(Effect.forEach(jobs, admitOne), (runs) => runs.filter(Predicate.isNotUndefined))
}

const logHookFailure = (cause: Cause.Cause<unknown>): Effect.Effect<void> =>
  Effect.logError(`A hook failed: ${forLog(describe(Cause.squash(cause)))}`)

export const runHook = ({ maxDuration }: Handler, run: JobRun): Effect.Effect<void> =>
  run.withHook((hook) => Effect.catchCause(Effect.asVoid(runUserCode(hook, maxDuration)), logHookFailure))

const runHooks = (config: Handler, runs: ReadonlyArray<JobRun>): Effect.Effect<void> =>
  Effect.suspend(() =>
    runs.length === 1
      ? runHook(config, runs[0])
      : Effect.forEach(runs, (run) => runHook(config, run), { discard: true })
  )

const inSpan = <A, E>(
  { definition, mode }: Handler,
  jobs: ReadonlyArray<ClaimedJob>,
  effect: Effect.Effect<A, E>
): Effect.Effect<A, E> => {
  const parents = jobs.map((job) => fromTraceparent(job.trace)).filter(Predicate.isNotUndefined)
  const attributes = attributesOf(definition, "process")
  // A batch has many enqueues behind it and can have only one parent, so it links to them instead.
  const options =
    mode === "batched"
      ? {
          root: true,
          links: parents.map((span) => ({ span, attributes: {} })),
          attributes: { ...attributes, "messaging.batch.message_count": jobs.length }
        }
      : {
          root: parents.length === 0,
          parent: parents[0],
          attributes: { ...attributes, "messaging.message.id": jobs[0].id, "millrace.attempt": jobs[0].attempts + 1 }
        }
  return Effect.useSpan(`process ${definition.name}`, { kind: "consumer", ...options }, (span) =>
    Effect.withParentSpan(effect, span)
  )
}

const annotate = (outer: object, { definition, mode }: Handler, job: ClaimedJob): Record<string, unknown> => {
  const own =
    mode === "batched" ? { job: definition.name } : { job: definition.name, id: job.id, attempt: job.attempts + 1 }
  return Object.assign({}, outer, own)
}

/** In a batch, a line that names no job is kept with each. */
const keepingLogs = <A, E>(runs: ReadonlyArray<JobRun>, effect: Effect.Effect<A, E>): Effect.Effect<A, E> => {
  const logger = keepingLogger((line, id) => {
    const named = runs.find(({ attempt }) => attempt.id === id)
    for (const { attempt } of named ? [named] : runs) attempt.reporter.log(line)
  })
  const flush = Effect.suspend(() => Effect.forEach(runs, ({ attempt }) => attempt.flushed(nothing), { discard: true }))
  return Effect.updateService(
    Effect.ensuring(effect, flush),
    CurrentLoggers,
    (loggers) => new Set([...loggers, logger])
  )
}

const nothing = (): Effect.Effect<void> => Effect.void

/** Runs attempts in this thread, with the services of the fiber that calls it. */
export const makeExecutor =
  (config: Handler, store: Store): Executor =>
  (jobs, sink) =>
    Effect.withFiber((fiber) => {
      const context = { config, store, sink }
      const made: Array<JobRun> = []
      const run = Effect.flatMapEager(admit(context, jobs, made), (runs) =>
        runs.length === 0 ? Effect.void : Effect.suspend(() => modes[config.mode](context, runs))
      )
      // A finalizer, so that an outcome that was written gets its hook even if the handler is then interrupted.
      const hooked = config.hooks ? Effect.ensuring(run, runHooks(config, made)) : run
      const logged = config.definition.keepLogs ? keepingLogs(made, hooked) : hooked
      return Effect.provideService(
        Effect.catchCause(isTracing(fiber) ? inSpan(config, jobs, logged) : logged, nothing),
        CurrentLogAnnotations,
        annotate(fiber.getRef(CurrentLogAnnotations), config, jobs[0])
      )
    })
