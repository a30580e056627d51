/** Runs the real engine in memory and under `TestClock`, so that hours of delays and retries take milliseconds. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Supervisor from "effect/Supervisor"
import type * as TestClock from "effect/testing/TestClock"
import type { PoolError } from "./Errors.ts"
import { Actors } from "./internal/actors/Actors.ts"
import { inMemory, makeActors } from "./internal/actors/runtime.ts"
import { resolvePools } from "./internal/engine/config.ts"
import { withRun } from "./internal/engine/Runs.ts"
import { supervise } from "./internal/engine/Supervisor.ts"
import { JobTypeId } from "./internal/job/definition.ts"
import { decodePayload } from "./internal/job/versions.ts"
import type { JobState } from "./internal/store/model.ts"
import { makeQuiescence, type Quiescence } from "./internal/testing/quiescence.ts"
import { toMillis } from "./internal/util/time.ts"
import type { Job } from "./Job.ts"
import { JobStore } from "./JobStore.ts"
import * as MemoryStore from "./MemoryStore.ts"
import * as Threads from "./Threads.ts"
import type * as WorkerPool from "./WorkerPool.ts"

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
    return Context.add(Context.make(Actors, service), Watched, watched)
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
export interface Listed<Payload> {
  readonly id: string
  readonly payload: Payload
  readonly state: JobState
  /** How many attempts have ended, not counting a `Nack` or a crash. */
  readonly attempts: number
}

/** Returns every job of this name, oldest first. */
export const list = <Payload>(
  job: Job<Payload, unknown, never>
): Effect.Effect<ReadonlyArray<Listed<Payload>>, never, JobStore> =>
  JobStore.use((store) => store.producer.list(job.name)).pipe(
    Effect.flatMap(
      Effect.forEach(({ version, ...listed }) =>
        // The job's own schema gives this type.
        Effect.map(decodePayload(job[JobTypeId], { ...listed, version }), (payload) => ({
          ...listed,
          payload: payload as Payload
        }))
      )
    ),
    Effect.orDie
  )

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
    const running = yield* withRun(resolved, (run) => supervise(run, resolved)).pipe(
      Effect.forkChild,
      Effect.provideService(Supervisor.Supervisor, watched.supervisor)
    )
    const work = span > 0 ? Effect.andThen(reached, stepThrough(span, reached)) : reached
    yield* Effect.raceFirst(Fiber.join(running), work)
    yield* Fiber.interrupt(running)
    // The engine erases the handlers' error and service types. The signature above restores them.
  }) as Effect.Effect<void, never, JobStore>
