import { Cause, Context, Effect, Layer, Schedule } from "effect"
import { DeadLetter, WorkerConfig, WorkerPool } from "millrace"
import { TestJobs } from "millrace/testing"
import { describe, expect, it } from "vitest"
import { ended, eventually, makeJob, memoryTest, work } from "./engine/support.js"

const drain = (configs, options) => TestJobs.drain([WorkerPool.named("default", [configs].flat())], options)

describe("hooks", () => {
  memoryTest("are given the payload, the attempt and what came of it", function* () {
    const job = makeJob()
    const events = []
    const record = (event) => Effect.sync(() => events.push(event))
    const handler = (payload, { number }) => {
      if (payload === "bad") return new DeadLetter({ reason: "Unusable" })
      return number === 1 ? Effect.fail("Not yet") : Effect.succeed("done")
    }
    const hooks = { onSuccess: record, onRetry: record, onDeadLetter: record }
    const [good, bad] = yield* job.enqueueAll(["good", "bad"])
    yield* drain(WorkerConfig.make(job, handler, { hooks }), { advance: "1 second" })
    expect(events).toMatchObject([
      { payload: "good", attempt: { id: good.id, number: 1 } },
      { payload: "bad", attempt: { id: bad.id, number: 1 }, reason: "Unusable" },
      { payload: "good", attempt: { id: good.id, number: 2 }, result: "done" }
    ])
    expect(Cause.squash(events[0].cause)).toBe("Not yet")
  })

  for (const [how, onSuccess, message] of [
    ["fails", () => Effect.fail(new Error("Pager down")), "Pager down"],
    ["throws", () => JSON.parse("{"), "SyntaxError"],
    ["returns a promise", async () => {}, "must return an Effect"],
    ["outlasts maxJobDuration", () => Effect.never, "time limit of 1s"]
  ]) {
    memoryTest(`one that ${how} is logged and changes nothing`, function* (logs) {
      const job = makeJob()
      const jobs = yield* job.enqueueAll(["a", "b"])
      const options = { hooks: { onSuccess }, concurrency: 1, maxJobDuration: "1 second" }
      yield* drain(WorkerConfig.make(job, Effect.succeed, options), { advance: "1 minute" })
      expect(yield* ended(job)).toEqual(["completed/1", "completed/1"])
      expect(logs).toMatchObject(jobs.map(({ id }) => ({ level: "Error", id, text: expect.stringContaining(message) })))
    })
  }

  memoryTest("one that is under way finishes at shutdown", function* () {
    const job = makeJob()
    const events = []
    const onSuccess = Effect.fnUntraced(function* () {
      events.push("started")
      yield* Effect.promise(() => new Promise((resolve) => setTimeout(resolve, 20)))
      events.push("finished")
    })
    yield* job.enqueue("a")
    const pools = yield* work(WorkerConfig.make(job, Effect.succeed, { hooks: { onSuccess } }))
    yield* eventually(() => events.length > 0)
    yield* WorkerPool.shutdown(pools)
    expect(events).toEqual(["started", "finished"])
  })
})

describe("provide", () => {
  const Greeting = Context.Service("Greeting")
  const Name = Context.Service("Name")

  memoryTest("builds a layer once for all its configs, gives it to hooks, and closes it last", function* () {
    const [one, two] = [makeJob({}, "one"), makeJob({ queue: "second" }, "two")]
    const events = []
    const log = (text) => Effect.sync(() => (events.push(text), text))
    const greet = (who) => Effect.flatMap(Greeting, (greeting) => log(`${greeting} ${who}`))
    const provided = WorkerConfig.provide(
      Layer.effect(
        Greeting,
        Effect.acquireRelease(Effect.as(log("open"), "hello"), () => log("close"))
      )
    )
    yield* one.enqueue("one")
    yield* two.enqueue("two", { delay: 1 })
    const pools = [
      WorkerPool.named("default", [provided(WorkerConfig.make(one, greet))]),
      WorkerPool.named("second", [
        provided(WorkerConfig.make(two, greet, { hooks: { onSuccess: () => greet("hook") } }))
      ])
    ]
    yield* TestJobs.drain(pools, { advance: 1 })
    expect(events).toEqual(["open", "hello one", "hello two", "hello hook", "close"])
  })

  it("refuses what is not a layer", () => {
    expect(() => WorkerConfig.provide(Greeting)(WorkerConfig.make(makeJob(), Effect.succeed))).toThrow(
      "must be a Layer"
    )
  })

  memoryTest("feeds an earlier layer from a later one, survives a spread, and reaches no other config", function* () {
    const [job, other] = [makeJob(), makeJob({}, "other")]
    const greeting = Layer.effect(
      Greeting,
      Effect.map(Name, (name) => `hello ${name}`)
    )
    const config = WorkerConfig.make(job, () => Greeting).pipe(WorkerConfig.provide(greeting))
    const configs = [
      { ...config, concurrency: 1 }.pipe(WorkerConfig.provide(Layer.succeed(Name, "inner"))),
      WorkerConfig.make(other, () => Name)
    ]
    const [first, second] = [yield* job.enqueue(""), yield* other.enqueue("")]
    yield* Effect.provideService(drain(configs), Name, "outer")
    expect([yield* job.await(first.id), yield* other.await(second.id)]).toEqual(["hello inner", "outer"])
  })
})

describe("a handler", () => {
  memoryTest("has a scope of its own, which closes before the job completes", function* () {
    const job = makeJob()
    const events = []
    const handler = Effect.fnUntraced(function* () {
      yield* Effect.addFinalizer(() => Effect.map(TestJobs.list(job), ([{ state }]) => events.push(state)))
      const background = Effect.onInterrupt(Effect.never, () => Effect.sync(() => events.push("interrupted")))
      yield* Effect.forkScoped(background, { startImmediately: true })
      return ""
    })
    yield* job.enqueue("a")
    yield* drain(WorkerConfig.make(job, handler))
    expect(events).toEqual(["interrupted", "running"])
  })

  memoryTest("keeps its lease for as long as it runs", function* () {
    const job = makeJob({ backoff: Schedule.spaced(0) })
    let runs = 0
    yield* job.enqueue("a")
    const handler = () => (runs++, Effect.as(Effect.sleep("1 hour"), ""))
    yield* drain(WorkerConfig.make(job, handler), { advance: "2 hours" })
    expect([runs, yield* ended(job)]).toEqual([1, ["completed/1"]])
  })
})

describe("slots", () => {
  /** Handlers that take a second, and the most of each name, and of all, that ran at once. */
  function makeCounter() {
    const [now, most] = [{}, {}]
    const count = (name, by) => {
      for (const key of [name, "all"]) most[key] = Math.max(most[key] ?? 0, (now[key] = (now[key] ?? 0) + by))
    }
    const slowly = Effect.fnUntraced(function* (name) {
      count(name, 1)
      yield* Effect.sleep("1 second")
      count(name, -1)
      return ""
    })
    return { most, slowly }
  }

  memoryTest("a config's concurrency caps its share, and leaves the rest to the others", function* () {
    const [capped, free] = [makeJob({}, "capped"), makeJob({}, "free")]
    const { most, slowly } = makeCounter()
    yield* capped.enqueueAll(Array(20).fill("capped"))
    yield* free.enqueueAll(Array(20).fill("free"))
    const configs = [WorkerConfig.make(capped, slowly, { concurrency: 2 }), WorkerConfig.make(free, slowly)]
    yield* drain(configs, { advance: "10 seconds" })
    expect(most).toEqual({ capped: 2, free: 8, all: 10 })
    expect(new Set([...(yield* ended(capped)), ...(yield* ended(free))])).toEqual(new Set(["completed/1"]))
  })

  memoryTest("a batch takes one slot, and does not wait to fill up", function* () {
    const job = makeJob()
    const { most, slowly } = makeCounter()
    const sizes = []
    const handler = (claims) => {
      sizes.push(claims.length)
      return Effect.andThen(
        slowly("batch"),
        Effect.forEach(claims, (claim) => claim.ack(""))
      )
    }
    yield* job.enqueueAll(Array(17).fill(""))
    yield* drain(WorkerConfig.batched(job, handler, { batchSize: 5, concurrency: 3 }), { advance: "2 seconds" })
    expect([sizes, most.all]).toEqual([[5, 5, 5, 2], 3])
  })
})
