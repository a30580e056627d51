/** Work that repeats: cron schedules and continuous jobs. Both are members of a pool, and need no leader. */
import type * as Cron from "effect/Cron"
import type * as DateTime from "effect/DateTime"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { toConfig, type UserEffect } from "./internal/engine/poolEntry.ts"
import { makeTimetable } from "./internal/engine/recurring/timetable.ts"
import { isJob, JobTypeId } from "./internal/job/definition.ts"
import { tickShape } from "./internal/job/schedule.ts"
import {
  aFunction,
  aName,
  anything,
  duration,
  must,
  problemsOf,
  required,
  show,
  timer,
  wholeFrom
} from "./internal/util/options.ts"
import { invalidDefinition } from "./internal/util/problems.ts"
import { toMillis } from "./internal/util/time.ts"
import type { Job } from "./Job.ts"
import type { Needs, WorkerConfig } from "./WorkerConfig.ts"

/** Options of `cron`. */
export type CronOptions<Input> = {
  /** Five fields, six with seconds first, a macro such as `@daily`, or an Effect `Cron`. */
  readonly cron: string | Cron.Cron
  /** An IANA name, not an abbreviation. Default: the zone of the `Cron` given, else UTC. */
  readonly timeZone?: string | undefined
  /** Default: the job's name. Two schedules of one job need names of their own. */
  readonly name?: string | undefined
  /** Which of the ticks missed while no process ran to make up for. Default `latest`; `all` is the last 100. */
  readonly catchUp?: "latest" | "none" | "all" | undefined
  /** Whether a tick gets a job while the previous tick's job has not ended. Default `skip`. */
  readonly overlap?: "skip" | "allow" | undefined
} & (undefined extends Input
  ? { readonly payload?: ((tick: DateTime.Zoned) => Input) | undefined }
  : { readonly payload: (tick: DateTime.Zoned) => Input })

/** Options of `continuous`. */
export interface ContinuousOptions {
  /** The least time from one iteration's start to the next. Default 1 s. */
  readonly cooldown?: Duration.Input | undefined
  /** How many loops run, in all processes together. Default 1. */
  readonly maxConcurrency?: number | undefined
  /** An iteration that runs longer is interrupted and counts as an error. Default: no cap. */
  readonly maxJobDuration?: Duration.Input | undefined
}

const cronShape = {
  cron: anything,
  name: aName,
  payload: aFunction,
  ...tickShape
}

const continuousShape = {
  cooldown: duration,
  maxConcurrency: wholeFrom(1, 1000),
  maxJobDuration: timer
}

/**
 * Defines a schedule, which enqueues the job once for each tick, however many processes run.
 *
 * **Example**
 *
 * ```ts
 * import { Console, Effect, Layer } from "effect"
 * import { TestClock } from "effect/testing"
 * import { Job, Recurring, WorkerConfig, WorkerPool } from "millrace"
 * import { TestJobs } from "millrace/testing"
 *
 * const Report = Job.make("report")
 * const pool = WorkerPool.named("default", [
 *   WorkerConfig.make(Report, () => Console.log("The month is ending")),
 *   Recurring.cron(Report, { cron: "0 18 L * *", timeZone: "Europe/Oslo" })
 * ])
 *
 * const program = TestJobs.drain([pool], { advance: "31 days" })
 *
 * await Effect.runPromise(Effect.provide(program, Layer.provideMerge(TestJobs.layer, TestClock.layer())))
 * ```
 *
 * Throws `InvalidDefinition` if an option is bad.
 */
export const cron = <Input>(job: Job<unknown, unknown, Input>, options: CronOptions<NoInfer<Input>>): WorkerConfig => {
  const name = options?.name ?? job?.name
  const timetable = makeTimetable(options?.cron, options?.timeZone)
  const problems = [
    ...problemsOf({ job: required(must("a Job", isJob)) }, { job }),
    ...problemsOf(cronShape, options),
    ...(Result.isFailure(timetable) ? timetable.failure : [])
  ]
  if (Result.isFailure(timetable) || problems.length > 0) throw invalidDefinition(`Schedule ${show(name)}`, problems)
  return toConfig({
    kind: "cron",
    name,
    definition: job[JobTypeId],
    timetable: timetable.success,
    payload: options.payload ?? (() => undefined),
    catchUp: options.catchUp ?? "latest",
    overlap: options.overlap ?? "skip"
  })
}

/**
 * Defines a loop, which repeats the effect from the start of its pool until shutdown, in one process at a time.
 *
 * **Example**
 *
 * ```ts
 * import { Console, Effect, Layer } from "effect"
 * import { TestClock } from "effect/testing"
 * import { Recurring, WorkerPool } from "millrace"
 * import { TestJobs } from "millrace/testing"
 *
 * const poll = Recurring.continuous("poll", Console.log("Polling"), { cooldown: "5 seconds" })
 * const pool = WorkerPool.named("default", [poll])
 *
 * const program = TestJobs.drain([pool], { advance: "12 seconds" })
 *
 * await Effect.runPromise(Effect.provide(program, Layer.provideMerge(TestJobs.layer, TestClock.layer())))
 * ```
 *
 * Throws `InvalidDefinition` if an option is bad.
 */
export const continuous = <R>(
  name: string,
  iteration: Effect.Effect<unknown, unknown, R>,
  options: ContinuousOptions = {}
): WorkerConfig<Needs<R>> => {
  const problems = [
    ...problemsOf(
      { name: required(aName), effect: required(must("an Effect", Effect.isEffect)) },
      { name, effect: iteration }
    ),
    ...problemsOf(continuousShape, options)
  ]
  if (problems.length > 0) throw invalidDefinition(`Continuous job ${show(name)}`, problems)
  return toConfig({
    kind: "continuous",
    name,
    // `R` moves to the config's type.
    iteration: iteration as UserEffect,
    cooldown: toMillis(options.cooldown ?? 1000),
    maxConcurrency: options.maxConcurrency ?? 1,
    maxDuration: options.maxJobDuration === undefined ? undefined : toMillis(options.maxJobDuration)
  })
}
