// Tags, progress, kept logs and alerts, through the typed API.
import { Effect, Fiber, Layer, Metric, Redacted, Schema, Stream } from "effect"
import { Admin, DeadLetter, Job, JobStore, WorkerConfig, WorkerPool } from "millrace"
import { expect, it } from "vitest"
import { ended, eventually, makeGate, makeJob, memoryTest, onEachStore, pass, stored, work } from "./support.js"

const admin = (use) => Effect.provide(Admin.Admin.use(use), Admin.layer)

memoryTest("a payload may be given as its fields, and tags come from it and from the call", function* () {
  const job = Job.make("row", { payload: { user: Schema.Int }, tags: ({ user }) => [`user:${user}`] })
  const [{ id }] = yield* job.enqueueAll([{ user: 42 }], { tags: ["import:7", "user:42"] })
  expect(yield* admin(({ job }) => job(id))).toMatchObject({ payload: { user: 42 }, tags: ["import:7", "user:42"] })
})

memoryTest("the gauges follow the backlog, its age and the dead jobs, and fall to 0", function* () {
  const job = makeJob({}, "gauged")
  const read = Effect.map(Metric.snapshot, (metrics) =>
    metrics
      .filter(({ attributes }) => attributes?.job_name === "gauged" && (attributes.stage ?? "ready") === "ready")
      .map(({ id, state }) => [id, state.value])
  )
  const { id } = yield* job.enqueue("x", { tags: ["t"] })
  yield* Effect.andThen(Layer.build(Admin.layerMetrics), pass(15_000))
  const gauges = (waiting, age) => ({
    millrace_jobs_waiting: waiting,
    millrace_jobs_dead: 0,
    millrace_oldest_waiting_seconds: age
  })
  expect(Object.fromEntries(yield* read)).toEqual(gauges(1, 15))
  yield* Effect.all([job.cancel(id), admin(({ erase }) => erase({ tag: "t" })), pass(15_000)])
  expect(Object.fromEntries(yield* read)).toEqual(gauges(0, 0))
})

const many = (count, prefix) => Array.from({ length: count }, (_, n) => `${prefix}${n}`)

for (const [definition, options, problem] of [
  [{}, { tags: many(17, "t") }, "tags must be at most 16"],
  [{ tags: many(9, "t") }, { tags: many(8, "u") }, "its tags must be at most 16"],
  [{}, { tags: "t" }, "tags must be an array of strings"],
  [{}, { tags: ["a\nb"] }, "no control character"],
  [{ tags: () => [7] }, undefined, "the tags that tags gives for it must be strings"],
  [{ tags: () => undefined }, undefined, "must be an array of strings"],
  [{}, { dedupe: { key: "k", onConflict: "ignore", maxWait: 1 } }, 'maxWait goes with onConflict "replace"'],
  [{}, { dedupe: { key: "k", onConflict: "replace", keepFor: 1 } }, 'keepFor goes with onConflict "ignore"']
]) {
  memoryTest(`refuses, and stores nothing: ${problem}`, function* () {
    const job = makeJob(definition)
    expect((yield* Effect.flip(job.enqueue("x", options))).message).toContain(problem)
    expect(yield* stored(job)).toEqual([])
  })
}

it("refuses a bad retention, and fields that are no schemas", () => {
  expect(() => Job.make("a", { retention: -1 })).toThrow("retention must be a duration")
  expect(() => Job.make("a", { payload: { user: String } })).toThrow(
    "payload must be a Schema, or an object of Schemas"
  )
})

onEachStore((test, kind) => {
  for (const mode of kind === "embedded" ? ["make"] : ["make", "transactional"]) {
    test(`progress is seen while a ${mode} handler runs, and watch follows it to the end`, function* () {
      const [job, gate] = [makeJob(), makeGate()]
      const handler = (_, { progress }) =>
        Effect.all([progress({ done: 1 }), gate.opened, progress({ done: 2 })]).pipe(Effect.as("result"))
      const { id } = yield* job.enqueue("x")
      expect(yield* job.get(id)).toMatchObject({
        state: "waiting",
        progress: undefined,
        attempts: 0,
        runAt: { _tag: "Utc" }
      })
      const seen = []
      const watching = yield* Effect.forkChild(
        Stream.runForEach(job.watch(id), (status) => Effect.sync(() => seen.push(status)))
      )
      yield* work((mode === "make" ? WorkerConfig.make : WorkerConfig.transactional)(job, handler))
      yield* eventually(() => seen.at(-1)?.progress?.done === 1)
      yield* Effect.all([gate.open, ended(job), Fiber.join(watching)])
      expect(seen.at(-1)).toMatchObject({ state: "completed", progress: { done: 2 }, result: "result" })
      expect([yield* makeJob({}, "other").get(id), yield* job.get("0")]).toEqual([undefined, undefined])
      expect((yield* Effect.flip(Stream.runDrain(job.watch("0")))).state).toBe("not-found")
    })
  }

  test("progress is written a few times however often it is set, and is bounded", function* () {
    const [job, store] = [makeJob(), yield* JobStore.JobStore]
    let writes = 0
    const report = (...args) => (writes++, store.worker.report(...args))
    const handler = Effect.fnUntraced(function* (_, { progress }) {
      for (let n = 1; n <= 500; n++) yield* progress(n)
      return (yield* Effect.flip(progress("x".repeat(16_384)))).message
    })
    yield* Effect.provideService(work(WorkerConfig.make(job, handler)), JobStore.JobStore, {
      ...store,
      worker: { ...store.worker, report }
    })
    const { id } = yield* job.enqueue("x")
    yield* ended(job)
    expect(yield* job.get(id)).toMatchObject({ progress: 500, result: expect.stringContaining("the limit of 16 KiB") })
    expect(writes).toBeLessThan(20)
  })

  test("kept logs outlast a rollback and a retry, and hide what is redacted", function* () {
    const [job, quiet] = [makeJob({ keepLogs: true }), makeJob({}, "quiet")]
    const handler = (_, { number }) =>
      Effect.log("100%s", Redacted.make("secret")).pipe(
        Effect.annotateLogs({ number }),
        Effect.andThen(number === 1 ? Effect.fail("no") : Effect.succeed(""))
      )
    yield* work([WorkerConfig.transactional(job, handler), WorkerConfig.make(quiet, handler)])
    const logsOf = ({ id }) =>
      admin(({ job }) => Effect.map(job(id), ({ logs }) => logs?.map(({ level, message }) => `${level} ${message}`)))
    const [kept, other] = [yield* job.enqueue("x"), yield* quiet.enqueue("x")]
    const lines = yield* eventually(Effect.map(logsOf(kept), (found) => found?.at(-1).includes("number: 2") && found))
    expect(lines.filter((line) => line.startsWith("Info"))).toEqual(
      [1, 2].map((n) => `Info 100%s <redacted> { number: ${n} }`)
    )
    expect(yield* Effect.andThen(ended(quiet), logsOf(other))).toBeUndefined()
  })

  test("onDead is enqueued for every death, also of a payload that does not decode, but not for its own", function* () {
    const [job, alert, seen] = [makeJob(), Job.make("alert", { payload: WorkerPool.Death }), []]
    const die = () => Effect.fail(new DeadLetter({ reason: "no" }))
    const { id } = yield* job.enqueue("x")
    yield* Job.make("work", { payload: Schema.Int }).enqueue(1)
    yield* work([WorkerConfig.make(job, die), WorkerConfig.make(alert, (death) => (seen.push(death), die()))], {
      onDead: alert
    })
    yield* eventually(() => seen.length === 2)
    expect(yield* ended(alert)).toEqual(["dead/1", "dead/1"])
    expect(seen).toContainEqual({ id, name: "work", queue: "default", reason: "no" })
    expect(seen.map(({ reason }) => reason).join()).toContain("does not fit the job's schema")
  })
})
