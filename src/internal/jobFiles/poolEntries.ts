/** What a job file becomes in a pool: a handler, with its schedule if it has one, or a continuous loop. */
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { randomUUID } from "node:crypto"
import type { JobStore } from "../../JobStore.ts"
import * as Recurring from "../../Recurring.ts"
import * as WorkerConfig from "../../WorkerConfig.ts"
import type { JobAttempt } from "../engine/attempt/jobRun.ts"
import { fromDefinition } from "../job/client.ts"
import { secretTexts } from "../job/secrets.ts"
import { minuteWindow, secondWindow } from "../store/limits.ts"
import { stoppable } from "../threads/stoppable.ts"
import { checkCall } from "./checks.ts"
import { type Caller, makeCaller } from "./ctx/caller.ts"
import { endTransactions, type Holder } from "./ctx/db.ts"
import { lazyProperties } from "./ctx/lazy.ts"
import { outcomesOf } from "./ctx/outcomes.ts"
import { Replay, type ValueOrError } from "./ctx/replay.ts"
import type { Resources } from "./ctx/resources.ts"
import { withServices } from "./ctx/services.ts"
import { isInStep, makeStep, noStep } from "./ctx/step.ts"
import * as Transactions from "./ctx/transactions.ts"
import { joining, trxShape } from "./ctx/trx.ts"
import { makeAround } from "./hooks.ts"
import type { JobFile } from "./jobFile.ts"
import type { Payload } from "./payload.ts"
import type { CompleteOptions, JobContext, Outcome, Step } from "./types.ts"

/** Runs a handler, and ends the transactions that it has left open. */
const runHandler = async (handler: () => unknown, holder: Holder): Promise<ValueOrError> => {
  try {
    const value = await Transactions.outside(handler)
    const errors = await endTransactions(holder)
    return errors.length > 0 ? { error: errors[0] } : { value }
  } catch (error) {
    await endTransactions(holder)
    return { error }
  }
}

const reportProgress = (attempt: JobAttempt | undefined, value: unknown): void => {
  if (attempt === undefined) throw new TypeError("A continuous job has no row to report its progress on.")
  Effect.runSync(attempt.progress(value))
}

const complete = async (
  caller: Caller,
  attempt: JobAttempt | undefined,
  result: unknown,
  given: CompleteOptions = {}
) => {
  const { trx = Transactions.current(caller.resources) } = checkCall("ctx.complete", trxShape, given)
  if (attempt === undefined) throw new TypeError("A continuous job has no row to complete.")
  if (isInStep(attempt)) throw new TypeError("ctx.complete was called inside a step, which could then not be stored.")
  if (trx === undefined) {
    throw new TypeError("ctx.complete takes the transaction to complete the job in: ctx.complete(result, { trx }).")
  }
  return joining(caller, trx, attempt.complete(result))
}

type Controls = Pick<JobContext, "stopping" | "step">

const withControls = lazyProperties<{ readonly [Name in keyof Controls]: () => Controls[Name] }, Controls>({
  stopping: ({ stopping }) => stopping(),
  step: ({ step }) => step()
})

/** A continuous job has no `attempt`. */
const callHandler = (
  resources: Resources,
  { definition, options }: JobFile,
  payload: unknown,
  job: JobContext["job"],
  attempt?: JobAttempt
) =>
  Effect.contextWith((context: Context.Context<JobStore>) =>
    stoppable(
      (signal, stopping, control) =>
        new Promise((resolve, reject) => {
          const holder: Holder = { signal, transactions: new Set() }
          const leave = (result: ValueOrError) => ("value" in result ? resolve(result.value) : reject(result.error))
          const around = resources.settings.around && makeAround(resources.settings.around, options.handler)
          const leaveSteps = around
            ? (result: ValueOrError) => void around.end(result).then(() => leave(result))
            : leave
          let replay: Replay | undefined
          const stepsOf = (attempt: JobAttempt): Step =>
            makeStep({
              attempt,
              caller: makeCaller(resources, context, signal),
              result: definition.result,
              db: () => ctx.db,
              replay: () => (replay ??= new Replay({ context, attempt, signal, control, leave: leaveSteps })),
              isStop: control.isStop
            })
          const own = {
            payload,
            job,
            signal,
            services: resources.services,
            // The name says what the jobs took and returned.
            outcomes: <Name extends string>(name?: Name) =>
              outcomesOf(makeCaller(resources, context, signal), attempt?.id, name) as AsyncIterable<Outcome<Name>>,
            progress: (value: unknown) => reportProgress(attempt, value),
            complete: (result?: unknown, given?: CompleteOptions) =>
              complete(makeCaller(resources, context, signal), attempt, result, given)
          }
          const step = () => (attempt ? stepsOf(attempt) : noStep)
          const secrets = () => secretTexts(payload, definition.payload.secrets)
          const ctx: JobContext = withServices(withControls(own, { stopping, step }), {
            resources,
            context,
            holder,
            secrets
          })
          const call = () => (around ? around.call(ctx) : options.handler(ctx))
          void runHandler(call, holder).then((result) => (replay ? replay.finish(result) : leave(result)))
        })
    )
  )

const longestRecovery = 2 * 60_000

/** A dead process's job must be back within its `staleTimeout`, and noticing that a lease has run out takes a while. */
const leaseFor = (staleTimeout: number): number => {
  const recovery = Math.min(staleTimeout, longestRecovery)
  // Any shorter, and a pause for garbage collection would cost a healthy job its lease.
  return Math.max(recovery - Math.min(recovery / 5, 5_000), 1_000)
}

/** `onThrow` gets the error that ended an attempt, whether it came from the handler or from a step. */
export const handlerOf = (
  resources: Resources,
  file: JobFile,
  onThrow?: (id: string, error: unknown) => void
): WorkerConfig.WorkerConfig => {
  const staleTimeout = file.options.staleTimeout ?? resources.settings.staleTimeoutMs
  return WorkerConfig.make(
    fromDefinition(file.definition),
    // The engine passes what `payloadCodec` decoded, and its own kind of attempt.
    (payload, attempt) => {
      const { id, idempotencyKey, number } = attempt
      const job = { id, idempotencyKey, name: file.name, attempt: number }
      const call = callHandler(resources, file, (payload as Payload).value, job, attempt as JobAttempt)
      return onThrow ? Effect.tapError(call, (error) => Effect.sync(() => onThrow(id, error))) : call
    },
    { maxJobDuration: staleTimeout, visibilityTimeout: leaseFor(staleTimeout) }
  )
}

/** Turns a throughput into a cooldown, by giving each loop an equal share of every window. */
const paceOf = ({ maxConcurrency = 1, cooldownMs = 1000, throughput }: JobFile["options"]) => {
  const { maxPerSecond = Infinity, maxPerMinute = Infinity } = throughput ?? {}
  const loops = Math.min(maxConcurrency, maxPerSecond, maxPerMinute, mostLoops)
  const gap = (window: number, most: number) => window / Math.floor(most / loops)
  return {
    maxConcurrency: loops,
    cooldown: Math.max(cooldownMs, gap(secondWindow, maxPerSecond), gap(minuteWindow, maxPerMinute))
  }
}

const mostLoops = 1000

export const loopOf = (resources: Resources, file: JobFile): WorkerConfig.WorkerConfig => {
  const iteration = Effect.suspend(() => {
    const id = randomUUID()
    const job = { id, idempotencyKey: id, name: file.name, attempt: 1 }
    return Effect.annotateLogs(callHandler(resources, file, undefined, job), { id })
  })
  return Recurring.continuous(file.name, iteration, {
    ...paceOf(file.options),
    maxJobDuration: file.options.staleTimeout
  })
}

export const scheduleOf = ({ definition, options }: JobFile, cron: string): WorkerConfig.WorkerConfig =>
  Recurring.cron(fromDefinition(definition), {
    cron,
    timeZone: options.timeZone,
    catchUp: options.catchUp,
    overlap: options.overlap
  })
