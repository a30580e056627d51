// What each worker of a chaos run or of the simulation runs.
import { DateTime, Effect, Fiber, Layer, Schema, Stream } from "effect"
import { Activity, DurableClock, DurableDeferred } from "effect/workflow"
import { DeadLetter, JobStore, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { Workflows } from "millrace/workflow"
import {
  Approved,
  Counter,
  enqueueEffect,
  failsOnce,
  isDoomed,
  jobs,
  timings,
  Trip,
  writeEffect,
  writeEffects
} from "./jobs.js"
import threaded from "./threaded.js"

/** Comes after the work, so that a failure has something to roll back. */
const mishap = ({ n }, attempt) => {
  if (isDoomed(n)) return Effect.fail(new DeadLetter({ reason: "doomed" }))
  return failsOnce(n) && attempt.number === 1 ? Effect.fail("a first attempt fails") : Effect.void
}

const write = (kind, payload, attempt) => Effect.andThen(writeEffect(kind, payload), mishap(payload, attempt))

const transactional = (kind, handler) => WorkerConfig.transactional(jobs[kind], handler, timings)

const batched = Effect.fnUntraced(function* (claims) {
  const sound = claims.filter(({ payload }) => !isDoomed(payload.n))
  for (const claim of claims) if (!sound.includes(claim)) yield* claim.fail(new DeadLetter({ reason: "doomed" }))
  const payloads = sound.map(({ payload }) => payload)
  yield* JobStore.withTransaction(
    Effect.andThen(
      writeEffects("batched", payloads),
      Effect.forEach(sound, (claim) => claim.ack())
    )
  )
})

const sumOfChildren = (id) =>
  Stream.runFold(
    jobs.child.outcomes(id),
    () => 0,
    (sum, outcome) => sum + (outcome.result ?? 0)
  )

const writingStep = (name, n, value) =>
  Workflows.transactional(
    Activity.make({ name, execute: Effect.asVoid(Effect.orDie(writeEffect(name, { n }, value))) })
  )

/** Most turns run no SQL, and so commit in groups. */
const CounterLive = Counter.toLayer({
  Count: Effect.fnUntraced(function* (payload, self) {
    const before = self.state
    yield* (payload.n % 7 === 0 ? writeEffect : enqueueEffect)("message", payload, before)
    yield* self.set(before + 1)
    return before
  })
})

/** `note` and `now` are the journal's, and `cron` is the expression of `tick`. */
export function makeHandlers({ note, now, cron }) {
  const noted = (event, fields) => Effect.sync(() => note(event, fields))

  let spans = 0

  /**
   * Records when the effect started, and when it ended or was interrupted. The fork keeps that record from waiting while
   * the driver cancels a query on a stalled connection, during which the handler can do nothing more.
   */
  const spanned = (kind, payload, effect) => {
    const [span, calledAt] = [++spans, now()]
    return Effect.acquireUseRelease(
      noted("start", { kind, span, calledAt, ...payload }),
      () => Effect.flatMap(Effect.forkScoped(effect, { startImmediately: true }), Fiber.join),
      () => noted("stop", { span })
    )
  }

  const plain = (kind, work = () => Effect.void) =>
    WorkerConfig.make(
      jobs[kind],
      (payload, attempt) =>
        work(payload).pipe(Effect.andThen(mishap(payload, attempt)), Effect.andThen(noted("done", payload))),
      timings
    )

  const TripLive = Trip.toLayer(
    Effect.fnUntraced(function* ({ n }) {
      yield* writingStep("book", n + 1)
      const result = yield* Activity.make({ name: "call", success: Schema.Number, execute: Effect.sync(now) })
      note("passed", { n, result })
      const signal = yield* DurableDeferred.await(Approved)
      const leg = yield* Effect.orDie(jobs.leg.activity({ n: n + 2 }, { name: "leg" }))
      if (n % 2 === 0) yield* DurableClock.sleep({ name: "rest", duration: "1100 millis" })
      yield* writingStep("trip", n, signal + leg)
    })
  )

  const options = { gracefulShutdownTimeout: "1 second", pollInterval: "1 second" }
  const pools = [
    WorkerPool.named(
      "bulk",
      [plain("plain"), WorkerConfig.batched(jobs.batched, batched, { ...timings, batchSize: 20 })],
      options
    ),
    WorkerPool.named(
      "writes",
      [
        threaded,
        transactional("transactional", (payload, attempt) => write("transactional", payload, attempt)),
        transactional("child", (payload, attempt) => Effect.as(write("child", payload, attempt), payload.n)),
        transactional("parent", (payload, { id }) =>
          Effect.flatMap(sumOfChildren(id), (sum) => writeEffect("parent", payload, sum))
        ),
        transactional("tick", (payload) => writeEffect("tick", payload)),
        transactional("alarm", (payload) => writeEffect("alarm", payload)),
        transactional("leg", (payload) => Effect.as(writeEffect("leg", payload), payload.n)),
        Workflows.worker(Trip, timings),
        WorkerConfig.manual(
          jobs.manual,
          // It swallows the error of a stale ack, as careless code would.
          (claim) =>
            JobStore.withTransaction(
              Effect.andThen(write("manual", claim.payload, claim.attempt), Effect.ignore(claim.ack()))
            ),
          timings
        ),
        Recurring.cron(jobs.tick, {
          cron,
          catchUp: "all",
          overlap: "allow",
          payload: (tick) => ({ n: DateTime.toEpochMillis(tick) / 1000 })
        })
      ],
      options
    ),
    WorkerPool.named(
      "rules",
      [
        plain("limited", (payload) => spanned("limited", payload, Effect.sleep("15 millis"))),
        plain("throttled", (payload) => spanned("throttled", payload, Effect.void)),
        plain("deduped", (payload) => spanned("deduped", payload, Effect.sleep("2 millis"))),
        transactional("ordered", (payload, attempt) => spanned("ordered", payload, write("ordered", payload, attempt)))
      ],
      options
    ),
    // Apart, since the lock of their shared limit would make all claims of their pool take turns.
    WorkerPool.named(
      "tenants",
      ["pull", "push"].map((kind) => plain(kind, (payload) => spanned("tenant", payload, Effect.sleep("10 millis")))),
      options
    )
  ]
  return { pools, services: Layer.provideMerge(Layer.merge(TripLive, CounterLive), Workflows.layer) }
}
