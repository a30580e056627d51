/** One pool, from building its layers to the end of its drain. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { SqlClient } from "effect/sql/SqlClient"
import { PoolError, type StoreError } from "../../../Errors.ts"
import type { Store } from "../../store/Store.ts"
import { type Alarm, makeAlarm } from "../../util/alarm.ts"
import { show } from "../../util/options.ts"
import { inRealTime } from "../../util/time.ts"
import { makeExecutor } from "../attempt/execute.ts"
import type { ResolvedPool } from "../config.ts"
import type { Handler, PoolEntry } from "../poolEntry.ts"
import { runContinuous } from "../recurring/Continuous.ts"
import { runScheduler } from "../recurring/Scheduler.ts"
import type { Runtime } from "../runtime.ts"
import { type Dispatcher, makeDispatcher } from "./Dispatcher.ts"
import { Lane } from "./lane.ts"

/** What a pool is given by the run that it belongs to. */
export interface Supervision {
  readonly runtime: Runtime
  /** Shared, so that a layer given to several configs is built once. */
  readonly memoMap: Layer.MemoMap
  /** Opens when the pool should drain. */
  readonly stopping: Latch.Latch
  /** Opens once the store knows of the run's pools. Until then, another version of a schedule could take it over. */
  readonly announced: Latch.Latch
  readonly onStarted: (dispatcher: Dispatcher) => void
  /** Called when the failure happens, which may be long before the pool has drained. */
  readonly onFailure: (cause: Cause.Cause<unknown>) => void
}

/** After the grace period: how long interrupted handlers get to stop, and then outcomes to be written. */
const lastChance = 2_000

const servicesOf = Effect.fnUntraced(function* ({ layer }: Pick<PoolEntry, "layer">, memoMap: Layer.MemoMap) {
  const own = yield* Effect.context<Scope.Scope>()
  const provided = layer
    ? yield* Layer.buildWithMemoMap(layer, memoMap, Context.get(own, Scope.Scope))
    : Context.empty()
  // A flat copy. A context that has been added to often is copied whole at the next addition, so in every attempt.
  return Context.makeUnsafe<Scope.Scope>(new Map([...own.mapUnsafe, ...provided.mapUnsafe]))
})

/** Through any other client a transactional handler's writes would commit at once, and so again with every retry. */
const checkClient = (
  { origin }: Store,
  { mode, definition }: Handler,
  services: Context.Context<never>
): Effect.Effect<void, PoolError> => {
  const sql = Context.getOrUndefined(services, SqlClient)
  if (mode !== "transactional" || origin.kind === "memory" || sql === undefined) return Effect.void
  if (sql.transactionService.key === origin.client.transactionService.key) return Effect.void
  const problem = `Job ${show(definition.name)} is transactional, but its SqlClient is not the job store's, so its writes would commit apart from its ack. Give both the same layer.`
  return Effect.fail(new PoolError({ problems: [problem] }))
}

const prepare = Effect.fnUntraced(function* ({ runtime, memoMap }: Supervision, pool: ResolvedPool) {
  const lanes = yield* Effect.forEach(
    pool.handlers,
    Effect.fnUntraced(function* (entry) {
      const { config } = entry
      const services = yield* servicesOf(entry, memoMap)
      if (entry.makeExecutor === undefined) yield* checkClient(runtime.store, config, services)
      const executor = entry.makeExecutor
        ? yield* Effect.provideContext(entry.makeExecutor(config), services)
        : makeExecutor(config, runtime.store)
      // Not children of the pool: an attempt that cannot be interrupted must not keep a shutdown from ending.
      return new Lane(
        config,
        runtime.metrics.forJob(pool.queue, config.definition.name),
        executor,
        Effect.runForkWith(services)
      )
    })
  )
  const loops = yield* Effect.forEach(pool.loops, (loop) =>
    Effect.map(servicesOf(loop, memoMap), (services) => ({ loop, services }))
  )
  return { lanes, loops }
})

/** Whether the effect ended in time. Real time counts too, so that a shutdown ends under a `TestClock` that stands still. */
const within = (millis: number, effect: Effect.Effect<unknown>): Effect.Effect<boolean> =>
  Effect.raceAllFirst([
    Effect.as(effect, true),
    Effect.as(Effect.sleep(millis), false),
    Effect.as(inRealTime(Effect.sleep(millis)), false)
  ])

/** Leases are renewed and outcomes written until the very end. */
const drain = Effect.fnUntraced(function* (
  { grace }: ResolvedPool,
  dispatcher: Dispatcher,
  loops: ReadonlyArray<Fiber.Fiber<unknown, unknown>>,
  broken: Effect.Effect<unknown>
) {
  dispatcher.close()
  const idle = Effect.andThen(dispatcher.idle, Fiber.awaitAll(loops))
  // If the dispatcher has failed, no lease is being renewed, so no handler may go on.
  yield* within(grace, Effect.raceFirst(idle, broken))
  dispatcher.stopAll()
  for (const loop of loops) loop.interruptUnsafe()
  if (!(yield* within(lastChance, idle))) {
    yield* Effect.logWarning(
      "Some handlers did not stop when interrupted. Their jobs will run again when their leases end."
    )
  }
  if (!(yield* within(lastChance, Effect.raceFirst(dispatcher.flushed, broken)))) {
    yield* Effect.logWarning("Some outcomes could not be written. Their jobs will run again when their leases end.")
  }
})

export const toPoolCause = (subject: string, cause: Cause.Cause<StoreError>): Cause.Cause<PoolError> =>
  Cause.map(cause, (error) => new PoolError({ problems: [`${subject} cannot go on: ${error.message}`], cause: error }))

/** Ends once it has drained. Whatever goes wrong is told to `onFailure`. */
export const runPool = Effect.fnUntraced(
  function* (supervision: Supervision, pool: ResolvedPool) {
    const { runtime, stopping, announced } = supervision
    const { queue, crons } = pool
    const report = <A>(loop: Effect.Effect<A, StoreError>): Effect.Effect<A, StoreError> =>
      Effect.tapCause(loop, (cause) =>
        Effect.sync(() => supervision.onFailure(toPoolCause(`Pool ${show(queue)}`, cause)))
      )
    const prepared = yield* Effect.raceFirst(
      Effect.tapCause(prepare(supervision, pool), (cause) => Effect.sync(() => supervision.onFailure(cause))),
      Effect.as(stopping.await, undefined)
    )
    if (prepared === undefined) return
    yield* Effect.raceFirst(announced.await, stopping.await)
    if (stopping.isOpen()) return

    const dispatcher = makeDispatcher(runtime, pool, prepared.lanes)
    const alarms: Array<Alarm> = []
    const newAlarm = (): Alarm => alarms[alarms.push(makeAlarm()) - 1]
    yield* runtime.store.signals.subscribe((signal) => {
      if (signal.queue !== undefined && signal.queue !== queue) return
      if (signal.kind === "jobs") dispatcher.wake()
      else if (signal.kind === "cancel") dispatcher.checkClaims()
      else alarms.forEach((alarm) => alarm.ring())
    })

    const broken = Deferred.makeUnsafe<void>()
    yield* Effect.forkScoped(Effect.ensuring(report(dispatcher.run), Deferred.succeed(broken, undefined)))
    if (crons.length > 0)
      yield* Effect.forkScoped(Effect.raceFirst(report(runScheduler(runtime, crons, newAlarm())), stopping.await))
    const loops = prepared.loops.flatMap(({ loop, services }) =>
      Array.from({ length: loop.maxConcurrency }, (_, slot) =>
        Effect.runForkWith(services)(report(runContinuous(runtime, loop, { queue, slot, alarm: newAlarm(), stopping })))
      )
    )
    supervision.onStarted(dispatcher)

    yield* stopping.await
    yield* drain(pool, dispatcher, loops, Deferred.await(broken))
    // Its last outcomes may have freed a key, a limit or a dependant, which it is no longer here to claim.
    runtime.store.signals.send({ kind: "jobs", queue })
  },
  Effect.scoped,
  (effect, _, { queue }) => Effect.annotateLogs(effect, { queue })
)
