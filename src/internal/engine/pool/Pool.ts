/** One pool, from building its layers to the end of its drain. */
import type * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Scope from "effect/Scope"
import { SqlClient } from "effect/sql/SqlClient"
import { PoolError } from "../../../Errors.ts"
import { JobStore } from "../../../JobStore.ts"
import { about } from "../../store/signals.ts"
import type { Store } from "../../store/Store.ts"
import { show } from "../../util/options.ts"
import { inRealTime } from "../../util/time.ts"
import { makeExecutor } from "../attempt/execute.ts"
import type { ResolvedPool } from "../config.ts"
import type { Connectivity } from "../Connectivity.ts"
import { Metrics } from "../Metrics.ts"
import type { Handler, PoolEntry } from "../poolEntry.ts"
import { Presence } from "../Presence.ts"
import { runContinuous } from "../recurring/Continuous.ts"
import { Scheduler } from "../recurring/Scheduler.ts"
import { reported, Supervision } from "../Supervision.ts"
import { Dispatcher, NextClaim } from "./Dispatcher.ts"
import { Lane } from "./lane.ts"
import { LeaseKeeper } from "./LeaseKeeper.ts"
import { Settler } from "./Settler.ts"
import { Slots } from "./Slots.ts"
import { Drain, PoolTerms, type Terms } from "./terms.ts"

/** After the grace period: how long interrupted handlers get to stop, and then outcomes to be written. */
const lastChance = 2_000

type Inherited = Scope.Scope | JobStore | Connectivity | Supervision

const servicesOf = Effect.fnUntraced(function* ({ layer }: Pick<PoolEntry, "layer">, memoMap: Layer.MemoMap) {
  const own = yield* Effect.context<Inherited>()
  const provided = layer
    ? yield* Layer.buildWithMemoMap(layer, memoMap, Context.get(own, Scope.Scope))
    : Context.empty()
  // A flat copy. A context that has been added to often is copied whole at the next addition, so in every attempt.
  return Context.makeUnsafe<Inherited>(new Map([...own.mapUnsafe, ...provided.mapUnsafe]))
})

/** Through any other client a transactional handler's writes would commit at once, and so again with every retry. */
const checkClient = (
  { sql: origin }: Store,
  { mode, definition }: Handler,
  services: Context.Context<never>
): Effect.Effect<void, PoolError> => {
  const sql = Context.getOrUndefined(services, SqlClient)
  if (mode !== "transactional" || origin === undefined || sql === undefined) return Effect.void
  if (sql.transactionService.key === origin.client.transactionService.key) return Effect.void
  const problem = `Job ${show(definition.name)} is transactional, but its SqlClient is not the job store's, so its writes would commit apart from its ack. Give both the same layer.`
  return Effect.fail(new PoolError({ problems: [problem] }))
}

const prepare = Effect.fnUntraced(function* (pool: ResolvedPool, memoMap: Layer.MemoMap) {
  const store = yield* JobStore
  const metrics = yield* Metrics
  const lanes = yield* Effect.forEach(
    pool.handlers,
    Effect.fnUntraced(function* (entry) {
      const { config } = entry
      const services = yield* servicesOf(entry, memoMap)
      if (entry.makeExecutor === undefined) yield* checkClient(store, config, services)
      const executor = entry.makeExecutor
        ? yield* Effect.provideContext(entry.makeExecutor(config), services)
        : makeExecutor(config, store)
      // Not children of the pool: an attempt that cannot be interrupted must not keep a shutdown from ending.
      return new Lane(
        config,
        metrics.forJob(pool.queue, config.definition.name),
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
  terms: Terms,
  loops: ReadonlyArray<Fiber.Fiber<unknown, unknown>>,
  broken: Effect.Effect<unknown>
) {
  const slots = yield* Slots
  const dispatcher = yield* Dispatcher
  slots.close()
  terms.drain.begin()
  const idle = Effect.andThen(slots.idle, Fiber.awaitAll(loops))
  // If a part has failed, leases may not be renewed or outcomes written, so no handler may go on.
  yield* within(terms.grace, Effect.raceFirst(idle, broken))
  slots.stopAll()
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

/** Starts the parts that claim, run and settle jobs. `broken` opens if one of them fails. */
const startParts = Effect.fnUntraced(function* (pool: ResolvedPool, lanes: ReadonlyArray<Lane>, broken: Latch.Latch) {
  const { signals } = yield* JobStore
  const presence = yield* Presence
  const supervision = yield* Supervision
  const fail = (cause: Cause.Cause<unknown>): void => {
    supervision.fail(cause)
    broken.openUnsafe()
  }
  const next = new NextClaim()
  const parts = yield* Effect.context<Dispatcher | Slots | LeaseKeeper>().pipe(
    Effect.provideServiceEffect(Dispatcher, Dispatcher.make(pool, lanes, next)),
    // A job that ends may free a limit, a key or a dependant, as well as its slot.
    Effect.provideServiceEffect(Slots, Slots.make(pool.concurrency, lanes, next.wake)),
    Effect.provideServiceEffect(LeaseKeeper, LeaseKeeper.make()),
    Effect.provideServiceEffect(Settler, Settler.make(pool, next.alarm.ring)),
    Effect.provideService(Supervision, { ...supervision, fail })
  )
  presence.watchClaims(pool, Context.get(parts, LeaseKeeper).tokens)
  yield* signals.subscribe("jobs", about(pool.queue, next.wake))
  yield* signals.subscribe("cancel", about(pool.queue, Context.get(parts, LeaseKeeper).check))
  return Context.pick(Dispatcher, Slots)(parts)
})

/** Ends once it has drained. Whatever goes wrong is told to the supervisor. */
export const runPool = Effect.fnUntraced(
  function* (pool: ResolvedPool, memoMap: Layer.MemoMap, onStarted: (dispatcher: Dispatcher["Service"]) => void) {
    const { signals } = yield* JobStore
    const { stopping, fail } = yield* Supervision
    const { concurrency, grace, queue } = pool
    const terms = { concurrency, grace, drain: new Drain() }
    const prepared = yield* Effect.raceFirst(
      prepare(pool, memoMap).pipe(
        Effect.provideService(PoolTerms, terms),
        Effect.tapCause((cause) => Effect.sync(() => fail(cause)))
      ),
      Effect.as(stopping.await, undefined)
    )
    if (prepared === undefined) return
    yield* Effect.raceFirst((yield* Presence).announced, stopping.await)
    if (stopping.isOpen()) return

    const broken = Latch.makeUnsafe(false)
    const parts = yield* startParts(pool, prepared.lanes, broken)
    yield* Scheduler.make(pool)
    const loops = prepared.loops.flatMap(({ loop, services }) =>
      Array.from({ length: loop.maxConcurrency }, (_, slot) =>
        Effect.runForkWith(services)(reported(runContinuous(loop, queue, slot)))
      )
    )
    onStarted(Context.get(parts, Dispatcher))

    yield* stopping.await
    yield* Effect.provideContext(drain(terms, loops, broken.await), parts)
    // Its last outcomes may have freed a key, a limit or a dependant, which it is no longer here to claim.
    signals.send({ topic: "jobs", subject: queue })
  },
  Effect.scoped,
  (effect, { queue }) =>
    Effect.updateService(Effect.annotateLogs(effect, { queue }), Supervision, (supervision) => ({
      ...supervision,
      subject: `Pool ${show(queue)}`
    }))
)
