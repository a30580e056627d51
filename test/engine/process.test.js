// What belongs to a whole process, and the paths that the engine takes by what its store can do.
import { Clock, Deferred, Effect, Layer } from "effect"
import { TestClock } from "effect/testing"
import { Job, JobStore, MemoryStore, WorkerConfig, WorkerPool } from "millrace"
import { expect, it } from "vitest"
import { makeMemoryStore } from "#internal/store/memory/store.js"
import * as op from "../store/operations.js"

const run = (store, body) =>
  Effect.runPromise(Effect.provide(Effect.scoped(Effect.gen(body)), Layer.provideMerge(store, TestClock.layer())))
const start = (queue, configs, options) =>
  Layer.build(WorkerPool.layer([WorkerPool.named(queue, configs, { gracefulShutdownTimeout: 0, ...options })]))
const pass = (seconds) => Effect.replicateEffect(TestClock.adjust(250), seconds * 4)

it("runs one twice-crashed job at a time in a process, whichever layers hold them", () =>
  run(MemoryStore.layer, function* () {
    const [started, release] = [[], yield* Deferred.make()]
    const handler = (name) => () => Effect.suspend(() => (started.push(name), Deferred.await(release)))
    for (const name of ["a", "b"]) {
      yield* op.enqueue(null, { name, queue: name })
      for (let crashes = 0; crashes < 2; crashes++) {
        yield* op.settleAll(yield* op.claim({ queue: name, names: { [name]: {} } }), op.crashed)
      }
      yield* start(name, [WorkerConfig.make(Job.make(name, { queue: name }), handler(name))])
    }
    yield* pass(2)
    expect(started).toEqual(["a"])
    yield* Deferred.succeed(release, undefined)
    yield* pass(2)
    expect(started).toEqual(["a", "b"])
  }))

it("recovers a job in memory as soon as its lease has run out", () =>
  run(MemoryStore.layer, function* () {
    yield* start("other", [WorkerConfig.make(Job.make("other", { queue: "other" }), () => Effect.void)])
    yield* pass(1)
    yield* op.running("x", {}, { names: { a: { lease: 10_000 } } })
    yield* pass(9)
    expect(yield* op.states()).toEqual({ x: "running" })
    yield* pass(2)
    expect(yield* op.states()).toEqual({ x: "waiting" })
  }))

const likeADatabase = Layer.effect(
  JobStore.JobStore,
  Effect.map(Clock.Clock, (clock) => {
    const capabilities = { shared: true, remote: true, singleSession: false }
    const store = makeMemoryStore(clock, { retention: Infinity, capabilities })
    // Every wake-up is lost.
    return { ...store, signals: { ...store.signals, subscribe: () => Effect.void } }
  })
)

it("polls and claims ahead on a memory store that says it is like a database", () =>
  run(likeADatabase, function* () {
    let mostHeld = 0
    const count = Effect.map(op.list(), (jobs) => jobs.filter(({ state }) => state === "running").length)
    const handler = () => Effect.map(count, (held) => void (mostHeld = Math.max(mostHeld, held)))
    yield* start("q", [WorkerConfig.make(Job.make("a", { queue: "q" }), handler)], { concurrency: 1 })
    yield* pass(1)
    const { id } = (yield* op.enqueueAll(op.many(50))).at(-1)
    yield* pass(3)
    expect(mostHeld).toBe(0)
    yield* pass(2)
    expect((yield* op.awaitEnd(id)).state).toBe("completed")
    expect(mostHeld).toBeGreaterThan(5)
  }))

it("delivers a signal to the listeners of its topic, whatever that is", () =>
  run(MemoryStore.layer, function* () {
    const { signals } = yield* JobStore.JobStore
    const heard = []
    yield* signals.subscribe("weather", ({ subject }) => heard.push(subject))
    for (const topic of ["weather", "jobs"]) signals.send({ topic, subject: `${topic}: fine` })
    expect(heard).toEqual(["weather: fine"])
  }))
