/** Runs the real engine in memory and under `TestClock`, so that hours of delays and retries take milliseconds. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import type * as Scope from "effect/Scope"
import * as Supervisor from "effect/Supervisor"
import type * as TestClock from "effect/testing/TestClock"
import type { PoolError } from "./Errors.ts"
import { Actors, inMemory, makeActors } from "./internal/actors/Actors.ts"
import { resolvePools } from "./internal/engine/config.ts"
import { JobTypeId } from "./internal/job/definition.ts"
import { resultOf } from "./internal/job/result.ts"
import { decodePayload } from "./internal/job/versions.ts"
import { whileWorking } from "./internal/testing/drain.ts"
import { Crashers } from "./internal/testing/process.ts"
import { makeQuiescence, type Quiescence } from "./internal/testing/quiescence.ts"
import { SimulationFailed } from "./internal/testing/report.ts"
import { search } from "./internal/testing/search.ts"
import { show } from "./internal/util/options.ts"
import { toMillis } from "./internal/util/time.ts"
import type { Job, Status } from "./Job.ts"
import { JobStore } from "./JobStore.ts"
import * as MemoryStore from "./MemoryStore.ts"
import * as Threads from "./Threads.ts"
import type * as WorkerPool from "./WorkerPool.ts"

export { SimulationFailed }

/** Actors work between drains too, so the layer watches their fibers from the start, and `drain` adds its own. */
const Watched = Context.Reference<Quiescence | undefined>("millrace/TestJobs/Watched", {
  defaultValue: () => undefined
})

const actors = Layer.effectContext(
  Effect.gen(function* () {
    const watched = makeQuiescence()
    const service = yield* Effect.provideService(
      makeActors(yield* JobStore, inMemory),
      Supervisor.Supervisor,
      watched.supervisor
    )
    return Context.make(Actors, service).pipe(Context.add(Watched, watched), Context.add(Crashers, new Set()))
  })
)

/**
 * Provides a fresh store in memory, actors on it, and `Threads` that run their handlers inline, under `TestClock`.
 *
 * **Example**
 *
 * ```ts
 * import { Effect, Schema } from "effect"
 * import { Job } from "millrace"
 * import { TestJobs } from "millrace/testing"
 *
 * const Greet = Job.make("greet", { payload: Schema.String })
 *
 * const program = Effect.andThen(Greet.enqueue("world"), TestJobs.list(Greet))
 *
 * console.log(await Effect.runPromise(Effect.provide(program, TestJobs.layer)))
 * ```
 */
export const layer: Layer.Layer<JobStore | Actors | Threads.Threads> = Layer.merge(
  Layer.provideMerge(actors, MemoryStore.layer),
  Threads.layer({ size: 0 })
)

/** A job as `list` returns it. */
export interface Listed<Payload, Result = unknown> extends Pick<
  Status<Result>,
  "state" | "runAt" | "result" | "errors"
> {
  readonly id: string
  readonly payload: Payload
  /** How many attempts have ended, not counting a `Nack` or a crash. */
  readonly attempts: number
  /** In alphabetical order. */
  readonly tags: ReadonlyArray<string>
}

/** Returns every job of this name, oldest first. */
export const list = <Payload, Result>(
  job: Job<Payload, Result, never>
): Effect.Effect<ReadonlyArray<Listed<Payload, Result>>, never, JobStore> =>
  Effect.gen(function* () {
    const { producer, admin } = yield* JobStore
    const definition = job[JobTypeId]
    return yield* Effect.forEach(
      yield* producer.list(job.name),
      Effect.fnUntraced(function* (stored) {
        const { id, state, attempts } = stored
        const detail = yield* admin.job(id)
        const ending = state === "completed" ? yield* producer.awaitEnd(id) : undefined
        const result = ending && (yield* Effect.orElseSucceed(resultOf(definition.result, ending), () => undefined))
        return {
          id,
          state,
          attempts,
          // The job's own schemas give these types.
          payload: (yield* decodePayload(definition, stored)) as Payload,
          result: result as Result | undefined,
          runAt: state === "waiting" && detail?.state === state ? detail.at : undefined,
          errors: detail?.errors ?? [],
          tags: detail?.tags ?? []
        }
      })
    )
  }).pipe(Effect.orDie)

/** Options of `drain`. */
export interface DrainOptions {
  /** How far to move `TestClock`. Default: not at all. */
  readonly advance?: Duration.Input | undefined
  /** How long, in real time, a handler may wait for one promise before the clock moves on regardless. Default 2 s. */
  readonly patience?: Duration.Input | undefined
}

const isTestClock = (clock: Clock.Clock): clock is TestClock.TestClock => Predicate.hasProperty(clock, "stateUnsafe")

/** Wakes each sleeper at its own time, and lets everything that follows from it happen before moving on. */
const stepThrough = Effect.fnUntraced(function* (span: number, settled: Effect.Effect<void>) {
  const clock = yield* Clock.Clock
  if (!isTestClock(clock))
    return yield* Effect.die(
      new Error("TestJobs.drain can advance only a TestClock: use it.effect, or provide TestClock.layer().")
    )
  const store = yield* JobStore
  if (store.clock !== undefined && store.clock !== clock) {
    const fix = "Layer.provideMerge(TestJobs.layer, TestClock.layer())"
    return yield* Effect.die(new Error(`The job store does not follow this TestClock. Build it on the clock: ${fix}.`))
  }
  const end = clock.currentTimeMillisUnsafe() + span
  while (true) {
    const next = clock.stateUnsafe().sleeps[0]?.[0] ?? Infinity
    yield* clock.setTime(Math.min(next, end))
    yield* settled
    if (next > end) return
  }
})

/**
 * Runs the pools until nothing more can happen, stepping `TestClock` through every due time within `advance`, and then
 * stops them. A handler that is still asleep is interrupted, and its job is ready again with no retry used.
 *
 * **Example**
 *
 * ```ts
 * import { Console, Effect, Layer } from "effect"
 * import { TestClock } from "effect/testing"
 * import { Job, WorkerConfig, WorkerPool } from "millrace"
 * import { TestJobs } from "millrace/testing"
 *
 * const Remind = Job.make("remind")
 * const pool = WorkerPool.named("default", [WorkerConfig.make(Remind, () => Console.log("A day has passed"))])
 *
 * const program = Effect.gen(function* () {
 *   yield* Remind.enqueue(undefined, { delay: "1 day" })
 *   yield* TestJobs.drain([pool], { advance: "1 day" })
 * })
 *
 * await Effect.runPromise(Effect.provide(program, Layer.provideMerge(TestJobs.layer, TestClock.layer())))
 * ```
 */
export const drain = <Pool extends WorkerPool.Any>(
  pools: ReadonlyArray<Pool>,
  options: DrainOptions = {}
): Effect.Effect<void, PoolError | WorkerPool.Errors<Pool>, WorkerPool.Services<Pool> | JobStore> =>
  Effect.gen(function* () {
    const span = toMillis(options.advance ?? 0)
    if (!Number.isFinite(span) || span < 0)
      return yield* Effect.die(new Error(`advance must be a finite duration, such as "1 hour".`))
    // With no pools, it drains the actors alone.
    const enabled = pools.length === 0 ? [] : yield* resolvePools(pools)
    const resolved = enabled.map((pool) => ({ ...pool, grace: 0 }))
    const watched = (yield* Watched) ?? makeQuiescence()
    const reached = watched.reached(toMillis(options.patience ?? 2_000))
    const work = span > 0 ? Effect.andThen(reached, stepThrough(span, reached)) : reached
    yield* whileWorking(resolved, watched.supervisor, work)
    // The engine erases the handlers' error and service types. The signature above restores them.
  }) as Effect.Effect<void, never, JobStore>

/**
 * Crashes the process that is running this job, under `drain` or `simulate`. Its handlers stop where they are, and no
 * finalizer runs. Another process takes its place, and gets its jobs once their leases have run out.
 *
 * **Example**
 *
 * ```ts
 * import { Console, Effect, Layer } from "effect"
 * import { TestClock } from "effect/testing"
 * import { Job, WorkerConfig, WorkerPool } from "millrace"
 * import { TestJobs } from "millrace/testing"
 *
 * const Charge = Job.make("charge")
 * let charges = 0
 * const charge = WorkerConfig.make(Charge, (_, { id }) => (++charges === 1 ? TestJobs.crash(id) : Effect.void))
 *
 * const program = Effect.gen(function* () {
 *   yield* Charge.enqueue()
 *   yield* TestJobs.drain([WorkerPool.named("default", [charge])], { advance: "5 minutes" })
 *   yield* Console.log(`Charged ${charges} times`)
 * })
 *
 * await Effect.runPromise(Effect.provide(program, Layer.provideMerge(TestJobs.layer, TestClock.layer())))
 * ```
 */
export const crash: (id: string) => Effect.Effect<void> = Effect.fnUntraced(function* (id) {
  // The yield stops a caller that is part of the process before its next line.
  for (const crashIfRunning of (yield* Crashers) ?? []) if (yield* crashIfRunning(id)) return yield* Effect.yieldNow
  const problem = `Job ${show(id)} cannot be crashed: it is not running in memory under TestJobs.drain or TestJobs.simulate.`
  return yield* Effect.die(new Error(problem))
})

/** Options of `simulate`. */
export interface SimulateOptions<Pool, Outside, OutsideNeeds, Own, OwnNeeds, SetupNeeds, CheckNeeds> {
  /** What each worker runs. Default: none, for actors alone. */
  readonly pools?: ReadonlyArray<Pool> | undefined
  /** The outside world, such as a fake bank. It is built once for each run, and outlives crashes. */
  readonly layer?: Layer.Layer<Outside, unknown, OutsideNeeds> | undefined
  /** What each process builds for itself and loses in a crash: `Workflows.layer`, and each workflow's or actor's `toLayer`. */
  readonly services?: Layer.Layer<Own, unknown, OwnNeeds> | undefined
  /** Starts the work. It runs beside the workers, in a process that has no faults, and may sleep, await and ask. */
  readonly setup: Effect.Effect<unknown, unknown, SetupNeeds>
  /** The simulated time of one run, which has to leave the work some minutes to recover. Default 1 hour. */
  readonly advance?: Duration.Input | undefined
  /** Runs after `advance`. The run fails if this fails or throws. */
  readonly check: Effect.Effect<unknown, unknown, CheckNeeds>
  /** How many worker processes there are. Default 3. */
  readonly workers?: number | undefined
  /** How many seeds to try. Default 100. */
  readonly runs?: number | undefined
  /** The first seed. Default 1. */
  readonly seed?: number | undefined
  /** As for `drain`. */
  readonly patience?: Duration.Input | undefined
}

/** What every simulated process has. */
type Simulated = JobStore | Actors | Threads.Threads | Scope.Scope

/**
 * Runs the work many times on several simulated processes, with crashes, freezes, outages, lost replies and deploys that
 * come from a seed. The first run that fails its `check` is shrunk to the fewest faults, and raised as `SimulationFailed`.
 *
 * **Example**
 *
 * ```ts
 * import { Console, Effect } from "effect"
 * import { Job, WorkerConfig, WorkerPool } from "millrace"
 * import { TestJobs } from "millrace/testing"
 *
 * const Charge = Job.make("charge")
 * let charges = 0
 *
 * const simulation = TestJobs.simulate({
 *   pools: [WorkerPool.named("default", [WorkerConfig.make(Charge, () => Effect.sync(() => void charges++))])],
 *   setup: Effect.suspend(() => ((charges = 0), Charge.enqueue())),
 *   check: Effect.suspend(() => (charges === 1 ? Effect.void : Effect.fail(`Charged ${charges} times`)))
 * })
 *
 * await Effect.runPromise(Effect.catchTag(simulation, "SimulationFailed", ({ message }) => Console.log(message)))
 * ```
 */
export const simulate = <
  Pool extends WorkerPool.Any = never,
  Outside = never,
  OutsideNeeds = never,
  Own = never,
  OwnNeeds = never,
  SetupNeeds = never,
  CheckNeeds = never
>(
  options: SimulateOptions<Pool, Outside, OutsideNeeds, Own, OwnNeeds, SetupNeeds, CheckNeeds>
): Effect.Effect<
  void,
  SimulationFailed | PoolError,
  Exclude<
    OutsideNeeds | Exclude<OwnNeeds | Exclude<WorkerPool.Services<Pool> | SetupNeeds | CheckNeeds, Own>, Outside>,
    Simulated
  >
> =>
  // The simulation erases the service types. The signature above restores them.
  search(options as unknown as Parameters<typeof search>[0], Threads.layer({ size: 0 }))
