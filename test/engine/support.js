/** Runs the engine in this process, on any of the three stores. */
import { PgClient } from "@effect/sql-pg"
import { Cause, Clock, Deferred, Effect, Layer, Logger, Redacted, References, Schedule, Schema } from "effect"
import { SqlClient } from "effect/sql"
import { TestClock } from "effect/testing"
import { Job, JobStore, MemoryStore, WorkerPool } from "millrace"
import { EmbeddedStore } from "millrace/embedded"
import { PgStore } from "millrace/postgres"
import { beforeAll, describe, it } from "vitest"
import { open } from "#internal/embedded/database.js"
import { defer, embeddedFolder, freshDatabase, needs } from "../support/index.js"

const live = Effect.provideService(Clock.Clock, Clock.Clock.defaultValue())

/** Runs a generator with a layer's services. It is given the log, as a list of `{ level, text, ...annotations }`. */
export function runWith(layer, body, { signal } = {}) {
  const logs = []
  const logger = Logger.make(({ logLevel, message, cause, fiber }) => {
    const text = [...message, ...(cause.reasons.length > 0 ? [Cause.pretty(cause)] : [])].join(" ")
    logs.push({ level: logLevel, text, ...fiber.getRef(References.CurrentLogAnnotations) })
  })
  return Effect.gen(() => body(logs)).pipe(
    Effect.scoped,
    Effect.provide(Layer.provideMerge(layer, Logger.layer([logger]))),
    // A test that has timed out must not leave workers behind for the next.
    (effect) => Effect.runPromise(effect, { signal })
  )
}

export const inMemory = Layer.provideMerge(MemoryStore.layer, TestClock.layer({ warningDelay: "1 hour" }))

export const onPostgres = (url, { retention, ...client } = {}) =>
  Layer.provideMerge(PgStore.layer({ retention }), PgClient.layer({ url: Redacted.make(url), ...client }))

/** Declares tests that each have a fresh memory store and a `TestClock`. */
export const memoryTest = (name, body) => it(name, (context) => runWith(inMemory, body, context))

const empty = Effect.gen(function* () {
  const sql = yield* SqlClient.SqlClient
  yield* sql`drop schema if exists app cascade`
  yield* sql`create schema app`
  yield* sql`create table app.notes (text text unique deferrable initially immediate)`
  for (const table of ["waiting", "running", "history", "dead", "hold"]) yield* sql`delete from millrace.${sql(table)}`
})

function onSqlStore(kind, makeLayer, declare) {
  let layer
  beforeAll(async () => {
    layer = Layer.provideMerge(Layer.effectDiscard(empty), await makeLayer())
  })
  declare((name, body) => it(name, (context) => runWith(layer, body, context)), kind)
}

/** Calls `declare(test, kind)` for each store. Every test starts with no jobs and, in SQL, an empty `app.notes`. */
export function onEachStore(declare) {
  describe("in memory", () => declare(memoryTest, "memory"))
  describe.runIf(needs("postgres"))("on PostgreSQL", () =>
    onSqlStore("postgres", async () => onPostgres(await freshDatabase()), declare)
  )
  describe("on the embedded database", () => {
    const makeLayer = async () => {
      const directory = embeddedFolder()
      // Keeps the server up between tests.
      defer((await open(directory)).close)
      return EmbeddedStore.layer({ directory })
    }
    onSqlStore("embedded", makeLayer, declare)
  })
}

/** Sleeps or, under a `TestClock`, moves it. */
export const pass = (millis) =>
  Effect.clockWith((clock) =>
    "adjust" in clock ? Effect.andThen(TestClock.adjust(millis), live(Effect.sleep(1))) : Effect.sleep(millis)
  )

/** Lets time pass until `check`, an effect or a function, gives something truthy, and gives that. */
export const eventually = Effect.fnUntraced(function* (check) {
  const deadline = performance.now() + 30_000
  for (;;) {
    const value = Effect.isEffect(check) ? yield* check : check()
    if (value) return value
    if (performance.now() > deadline) throw new Error(`Still false after 30 s: ${check}`)
    yield* pass(10)
  }
})

/** A job with a string for a payload and for a result, and a backoff of 10 ms. */
export const makeJob = (options = {}, name = "work") =>
  Job.make(name, { payload: Schema.String, result: Schema.String, backoff: Schedule.spaced(10), ...options })

/** Works the configs in one pool until the test ends. Gives the pools once they are ready, and `fiber`, the run. */
export const work = Effect.fnUntraced(function* (configs, options) {
  const pools = [WorkerPool.named("default", [configs].flat(), { gracefulShutdownTimeout: 0, ...options })]
  const fiber = yield* Effect.forkScoped(WorkerPool.run(pools))
  yield* eventually(Effect.map(WorkerPool.health, ({ ready }) => ready || fiber.pollUnsafe()))
  if (fiber.pollUnsafe()) yield* fiber.pollUnsafe()
  return Object.assign(pools, { fiber })
})

/** `{ id, state, attempts, payload }` of every job of this name, oldest first, with the payload as stored. */
export const stored = (job) => JobStore.JobStore.use((store) => store.producer.list(job.name))

/** Waits until no job of this name is live, and gives `"state/attempts"` for each. */
export const ended = (job) =>
  eventually(
    Effect.map(
      stored(job),
      (jobs) =>
        jobs.every(({ state }) => state !== "waiting" && state !== "running") &&
        jobs.map(({ state, attempts }) => `${state}/${attempts}`)
    )
  )

/** The `JobFailed` that a job ends with. */
export const failureOf = (job, id) => Effect.andThen(ended(job), Effect.flip(job.await(id)))

/** Something that happens once: `open` is an effect that makes it so, and `opened` one that waits for it. */
export function makeGate() {
  const deferred = Deferred.makeUnsafe()
  return {
    open: Effect.asVoid(Deferred.succeed(deferred, undefined)),
    opened: Deferred.await(deferred),
    isOpen: () => Deferred.isDoneUnsafe(deferred)
  }
}

/** Hooks that add a line such as `"success a"` to `events`. */
export const recordingHooks = (events) => ({
  onSuccess: ({ payload }) => Effect.sync(() => events.push(`success ${payload}`)),
  onRetry: ({ payload }) => Effect.sync(() => events.push(`retry ${payload}`)),
  onDeadLetter: ({ payload }) => Effect.sync(() => events.push(`dead ${payload}`))
})
