/** The main thread's half of a config: hands each attempt to the pool, and decides for what a thread could not. */
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { JobStore } from "../../../JobStore.ts"
import { type Executor, type OutcomeSink, timedOut } from "../../engine/attempt/execute.ts"
import { logOutcome, logUnlessCompleted } from "../../engine/attempt/jobRun.ts"
import { backoffAfter, outcomeOfFailure, refusalOf, released } from "../../engine/attempt/outcome.ts"
import { PoolTerms, type Terms } from "../../engine/pool/terms.ts"
import type { Handler } from "../../engine/poolEntry.ts"
import { suspectAt } from "../../store/constants.ts"
import { isThrottled } from "../../store/limits.ts"
import type { ClaimedJob, Outcome } from "../../store/model.ts"
import { describe, storable } from "../../util/failure.ts"
import type { MakeExecutor } from "../inThread.ts"
import type { Args, Entry, Input } from "../protocol.ts"
import { shareOf } from "../share.ts"
import * as Pool from "./pool.ts"
import { makeRecipe } from "./recipe.ts"
import type { Ending, Peer, Request } from "./task.ts"

const programModule = new URL("../worker/program.js", import.meta.url).href

/** Writes a thread's entries in the pool's sink, and knows which jobs are still without an outcome. */
const trackOutcomes = (jobs: ReadonlyArray<ClaimedJob>, sink: OutcomeSink, onStart?: () => void) => {
  const states = jobs.map((): "open" | "acking" | "closed" => "open")
  const indexes = jobs.length > 1 ? new Map(jobs.map((job, index) => [job.id, index])) : undefined
  const indexOf = (id: string): number => indexes?.get(id) ?? 0
  const peer: Peer<string, Entry> = {
    answer: (id) => sink.settledAs(indexOf(id)),
    hear: (entry) => {
      if (entry._tag === "started") return onStart?.()
      const index = indexOf(entry.id)
      if (states[index] !== "closed") states[index] = entry._tag === "acking" ? "acking" : "closed"
      if (entry._tag === "report") sink.report(index, entry.outcome)
      else sink[entry._tag](index)
    }
  }
  /** Gives an open job its outcome. */
  const decide = (id: string, outcome: Outcome): Effect.Effect<void> => {
    const wasAcking = states[indexOf(id)] === "acking"
    peer.hear({ _tag: "report", id, outcome })
    return wasAcking ? logUnlessCompleted(sink, indexOf(id), outcome) : logOutcome(outcome)
  }
  return { peer, decide, open: () => jobs.filter((_, index) => states[index] !== "closed") }
}

/** A thread dead-letters a job that has crashed too often, so here that is done for one that no thread can load. */
const crashOf = ({ definition }: Handler, job: ClaimedJob, what: string, cause: Cause.Cause<unknown>): Outcome => {
  const { message, stack } = describe(Cause.squash(cause))
  const failure = { message: storable(`${what}: ${message}`), stack }
  return { _tag: refusalOf(definition, job) === undefined ? "Crashed" : "Dead", failure }
}

/** For a job that its task left without an outcome. */
const outcomeOf = (handler: Handler, job: ClaimedJob, ending: Ending): Effect.Effect<Outcome> => {
  switch (ending._tag) {
    case "TimedOut": {
      const error = timedOut(handler.maxDuration!)
      const backoff = backoffAfter(handler.definition, job.attempts + 1, error)
      return Effect.map(backoff, (delay) => outcomeOfFailure(Cause.fail(error), delay))
    }
    case "Crashed":
      return Effect.succeed(crashOf(handler, job, "The thread died while the job ran", ending.cause))
    case "LoadFailed":
      return Effect.succeed(crashOf(handler, job, "The handler could not be loaded in a thread", ending.cause))
    case "Postponed":
      return Effect.succeed({ _tag: "Nack", delay: ending.delay })
    case "Stopped":
      return Effect.succeed(released)
    default: {
      const cause = ending._tag === "Failed" ? ending.cause : Cause.die("it gave no outcome")
      return Effect.succeed(crashOf(handler, job, "The thread could not run the job", cause))
    }
  }
}

/** An interruption goes on only once the task has really stopped. What the task returns is its last entry. */
const runTask = (pool: Pool.Pool, request: Request): Effect.Effect<Ending> =>
  Effect.uninterruptibleMask((restore) =>
    Effect.flatMap(pool.submit(request), ({ ending, interrupt }) => {
      const heard = Effect.map(ending, (how) => {
        if (how._tag === "Returned" && how.value !== undefined) request.taskPeer.hear(how.value as never)
        return how
      })
      return Effect.onInterrupt(restore(heard), () => Effect.andThen(interrupt, heard))
    })
  )

type Shared = Pick<Request, "source" | "holdsConnection" | "makeProgramPeer" | "warmUp">

/**
 * A task with no jobs, which only has a thread load the program. Under a throughput limit a job is counted when it is
 * claimed, so none is claimed until this has run.
 */
const warmUpOf = ({ lease }: Handler, shared: Shared): Request => ({
  ...shared,
  input: (): Input => ({ jobs: [], lease, maxDuration: undefined, hooksOnly: false, announce: false }),
  timeLimit: undefined,
  alone: false,
  taskPeer: { answer: () => Effect.void, hear: () => {} }
})

const hookCutOff =
  "The thread ended after the job had its outcome, so its hook may not have finished. It is not run again."

const forwardTo = (pool: Pool.Pool, handler: Handler, shared: Shared): Executor =>
  Effect.fnUntraced(function* (jobs, sink, onStart) {
    const { definition, hooks, lease, maxDuration } = handler
    const { decide, open, peer } = trackOutcomes(jobs, sink, onStart)
    let offered = jobs
    const request: Request = {
      source: shared.source,
      holdsConnection: shared.holdsConnection,
      makeProgramPeer: shared.makeProgramPeer,
      warmUp: shared.warmUp,
      input: (): Input => {
        offered = open()
        return { jobs: offered, lease, maxDuration, hooksOnly: false, announce: onStart !== undefined }
      },
      timeLimit: maxDuration,
      // So that the neighbours of a job that kills its thread stop sharing its crashes.
      alone: jobs.some((job) => job.crashes >= suspectAt),
      taskPeer: peer
    }
    const ending = yield* runTask(pool, request)
    const left = open()
    if (hooks !== undefined) {
      // These got their outcome in a thread that ended before the attempt did.
      const unfinished = new Set(ending._tag === "Crashed" ? left : offered)
      for (const { id } of jobs.filter((job) => !unfinished.has(job))) {
        yield* Effect.annotateLogs(Effect.logError(hookCutOff), { job: definition.name, id })
      }
    }
    for (const job of left) {
      const outcome = yield* outcomeOf(handler, job, ending)
      yield* Effect.annotateLogs(decide(job.id, outcome), {
        job: definition.name,
        id: job.id,
        attempt: job.attempts + 1
      })
    }
    if (ending._tag === "TimedOut" && left.length > 0 && (hooks?.onRetry || hooks?.onDeadLetter)) {
      const input = (): Input => ({ jobs: left, lease, maxDuration, hooksOnly: true, announce: false })
      const hooking = runTask(pool, { ...request, input, timeLimit: undefined, alone: false, holdsConnection: false })
      yield* Effect.annotateLogs(hooking, { job: definition.name })
    }
  })

export interface Options {
  readonly size: number
  readonly tasksPerThread: number
  readonly maxConnections: number | undefined
}

const defaultConnections = 20

/** The connections that one pool's transactional handlers may hold in all the threads, and how many they do. */
interface Allowance {
  readonly most: number
  held: number
}

export const makeForwarder = Effect.fnUntraced(function* ({
  maxConnections,
  size,
  tasksPerThread
}: Options): Effect.fn.Return<MakeExecutor, never, Scope.Scope> {
  const budget = maxConnections ?? defaultConnections
  const pool = yield* Pool.make({ size, tasksPerThread, ...shareOf(budget, size) })
  const allowances = new Map<Terms, Allowance>()

  /** Unless a budget was set, the threads get enough connections that no pool has to wait for those of another. */
  const allowanceOf = (terms: Terms): Effect.Effect<Allowance, never, Scope.Scope> =>
    Effect.acquireRelease(
      Effect.sync(() => {
        const allowance = allowances.get(terms) ?? { most: Math.min(terms.concurrency, budget), held: 0 }
        allowances.set(terms, allowance)
        const total = Array.from(allowances.values()).reduce((sum, { most }) => sum + most, 0)
        if (maxConnections === undefined) pool.growTo(Math.ceil(total / size) + 1)
        return allowance
      }),
      () => Effect.sync(() => allowances.delete(terms))
    )

  return Effect.fnUntraced(function* (handler, placement) {
    const { name } = handler.definition
    const { sql } = yield* JobStore
    const { makePeer, recipe } = yield* makeRecipe(handler, placement)
    const args: Args = { name, locator: placement.locator, recipe }
    const shared: Shared = {
      // The same across restarts of the pools, so that a thread keeps the services that it has built.
      source: { key: `${recipe.id} ${placement.locator.module} ${name}`, module: programModule, args },
      holdsConnection: handler.mode === "transactional" && sql !== undefined && !sql.singleSession,
      makeProgramPeer: makePeer
    }
    const demand = isThrottled(handler.definition.limits) ? { ...shared, warmUp: warmUpOf(handler, shared) } : shared
    const forward = forwardTo(pool, handler, demand)
    const room = (onRoom: () => void) => pool.room(demand, onRoom)
    if (!shared.holdsConnection) return Object.assign(forward, { room })

    const allowance = yield* allowanceOf(yield* PoolTerms)
    const holding: Executor = (...attempt) =>
      Effect.acquireUseRelease(
        Effect.sync(() => allowance.held++),
        () => forward(...attempt),
        () => Effect.sync(() => allowance.held--)
      )
    // The pool looks again whenever one of its own attempts ends, so the allowance needs no call to `onRoom`.
    return Object.assign(holding, {
      room: (onRoom: () => void) => Math.min(room(onRoom), allowance.most - allowance.held)
    })
  })
})
