import { Clock, ConfigProvider, Context, Effect, Fiber, Layer } from "effect"
import { TestClock } from "effect/testing"
import { JobStore, Recurring, StoreError, WorkerConfig, WorkerPool } from "millrace"
import { TestJobs } from "millrace/testing"
import { beforeEach, describe, expect } from "vitest"
import { ended, eventually, makeGate, makeJob, memoryTest, pass, stored, work } from "./engine/support.js"

const [Mail, Image] = ["mail", "image"].map((name) => makeJob({ queue: name }, name))
const echo = (job, options) => WorkerConfig.make(job, Effect.succeed, options)
const poolOf = (config, options) => WorkerPool.named(config.job.queue, [config], options)
const started = new Set()
const slowly = (job, duration) =>
  WorkerConfig.make(job, () => (started.add(job), Effect.as(Effect.sleep(duration), "")))
const withEnv = (env) => Effect.provideService(ConfigProvider.ConfigProvider, ConfigProvider.fromEnv({ env }))
const states = (job) => Effect.map(stored(job), (jobs) => jobs.map(({ state }) => state))
const running = (job) => eventually(() => started.delete(job))

beforeEach(() => started.clear())

/** A store whose claims on the queues in `broken` fail for good, as they would if a table were dropped. */
const breakable = JobStore.JobStore.useSync((store) => {
  const broken = new Set()
  const settleAndClaim = (queue, ...rest) =>
    broken.has(queue)
      ? Effect.fail(new StoreError({ message: `${queue} is broken`, retryable: false }))
      : store.worker.settleAndClaim(queue, ...rest)
  const provide = Effect.provideService(JobStore.JobStore, { ...store, worker: { ...store.worker, settleAndClaim } })
  const breakQueue = (queue) => (broken.add(queue), store.signals.send({ topic: "jobs", subject: queue }))
  return { provide, breakQueue, mend: () => broken.clear() }
})

describe("start-up", () => {
  memoryTest("lists every problem at once, and starts nothing", function* () {
    yield* Mail.enqueue("a")
    const pools = [
      WorkerPool.named("mail", [{ ...echo(Mail), timeout: 5 }, echo(Mail), echo(Image)], { concurrency: 0 }),
      WorkerPool.named("mail", []),
      poolOf(echo(makeJob(), { visibilityTimeout: "10 seconds", jobHeartbeatInterval: "10 seconds" }))
    ]
    expect((yield* Effect.flip(WorkerPool.run(pools))).problems).toEqual(
      [
        "Pool 'mail': concurrency must be a whole number from 1",
        "Pool 'mail': job 'mail': timeout is not an option",
        "Pool 'mail': job 'image': it is enqueued on 'image': move it to that pool",
        "Pool 'default': job 'work': jobHeartbeatInterval must be shorter than the visibilityTimeout",
        "Queue 'mail' has two pools",
        "Job 'mail' has two handlers"
      ].map((text) => expect.stringContaining(text))
    )
    expect(yield* states(Mail)).toEqual(["waiting"])
  })

  for (const [what, pools, message] of [
    ["no pools", [], "at least one pool"],
    ["a pool that is not in an array", poolOf(echo(Mail)), "Give an array"],
    ["a hole among the pools", [undefined], "must be an object"],
    ["a config in place of a pool", [echo(Mail)], "members is missing"],
    ["a job in place of a config", [WorkerPool.named("mail", [Mail])], "is not a worker config"],
    ["a config in place of a list", [WorkerPool.named("mail", echo(Mail))], "members must be an array"],
    ["a missing handler", [poolOf(WorkerConfig.make(Mail))], "handler is missing"],
    ["an Effect in place of a handler", [poolOf(WorkerConfig.make(Mail, Effect.void))], "handler must be a function"],
    ["a batch of no size", [poolOf(WorkerConfig.batched(Mail, Effect.succeed))], "batchSize is missing"],
    ["a size on what is no batch", [poolOf(echo(Mail, { batchSize: 5 }))], "batchSize is not an option"],
    ["a misspelt hook", [poolOf(echo(Mail, { hooks: { onFailure: Effect.succeed } }))], "hooks.onFailure is not"],
    ["a duration that is not one", [poolOf(echo(Mail, { maxJobDuration: "5 mins" }))], "must be a duration"]
  ]) {
    memoryTest(`refuses ${what}`, function* () {
      const error = yield* Effect.flip(WorkerPool.run(pools))
      expect([error._tag, error.message]).toEqual(["PoolError", expect.stringContaining(message)])
    })
  }
})

describe("enabled queues", () => {
  for (const [env, expected] of [
    [{}, ["mail", "image"]],
    [{ MILLRACE_ENABLED_QUEUES: " , " }, ["mail", "image"]],
    [{ MILLRACE_ENABLED_QUEUES: " image ,," }, ["image"]],
    [{ MILLRACE_ENABLED_QUEUES: "image,mail,image" }, ["mail", "image"]],
    [{ ARBITER_ENABLED_QUEUES: "mail" }, ["mail"]],
    [{ MILLRACE_ENABLED_QUEUES: "image", ARBITER_ENABLED_QUEUES: "mail" }, ["image"]]
  ]) {
    memoryTest(`${JSON.stringify(env)} works ${expected}, and builds no other pool's layers`, function* () {
      const built = []
      const pools = [Mail, Image].map((job) =>
        poolOf(WorkerConfig.provide(Layer.effectDiscard(Effect.sync(() => built.push(job.name))))(echo(job)))
      )
      for (const job of [Mail, Image]) yield* job.enqueue("a")
      yield* withEnv(env)(TestJobs.drain(pools))
      expect(built).toEqual(expected)
      for (const job of [Mail, Image]) {
        expect(yield* states(job)).toEqual([expected.includes(job.name) ? "completed" : "waiting"])
      }
    })
  }

  memoryTest("an unknown name fails at start, and the known ones are listed", function* () {
    const run = WorkerPool.run([poolOf(echo(Mail)), poolOf(echo(Image))])
    expect((yield* Effect.flip(withEnv({ MILLRACE_ENABLED_QUEUES: "mail,imgae" })(run))).message).toBe(
      "MILLRACE_ENABLED_QUEUES names 'imgae', which is not a pool. The pools are: mail, image."
    )
  })
})

describe("poolConfigFor", () => {
  const transactional = (job, options) => WorkerConfig.transactional(job, Effect.succeed, options)
  const connectionsFor = (...pools) => Effect.map(WorkerPool.poolConfigFor(pools), (config) => config.maxConnections)

  memoryTest("counts every transactional slot, a share for other handlers, and four to spare", function* () {
    expect(yield* connectionsFor(poolOf(transactional(Mail), { concurrency: 30 }))).toBe(34)
    expect(yield* connectionsFor(poolOf(transactional(Mail, { concurrency: 3 })))).toBe(7)
    expect(yield* connectionsFor(poolOf(echo(Mail)))).toBe(9)
    expect(yield* connectionsFor(poolOf(echo(Mail), { concurrency: 1000 }))).toBe(14)
    expect(yield* connectionsFor(WorkerPool.named("loops", [Recurring.continuous("poll", Effect.void)]))).toBe(5)
    expect((yield* WorkerPool.poolConfigFor([poolOf(echo(Mail))])).acquireTimeout).toBe("30 seconds")
  })

  memoryTest("counts only the enabled pools", function* () {
    const count = connectionsFor(poolOf(transactional(Mail)), poolOf(transactional(Image)))
    expect([yield* count, yield* withEnv({ MILLRACE_ENABLED_QUEUES: "mail" })(count)]).toEqual([24, 14])
  })
})

describe("a drain", () => {
  for (const [how, stop] of [
    ["shutdown", (pools) => Effect.andThen(WorkerPool.shutdown(pools), Fiber.join(pools.fiber))],
    ["interruption", (pools) => Fiber.interrupt(pools.fiber)]
  ]) {
    memoryTest(`by ${how} claims no more, keeps renewing, and ends with the last handler`, function* () {
      const job = makeJob()
      yield* job.enqueueAll(["a", "b"])
      const config = { ...slowly(job, "10 seconds"), visibilityTimeout: "1 second" }
      const pools = yield* work(config, { concurrency: 1, gracefulShutdownTimeout: "1 minute" })
      yield* running(job)
      const stopped = yield* Effect.forkChild(stop(pools))
      yield* pass(9_000)
      expect([stopped.pollUnsafe(), yield* WorkerPool.health]).toEqual([undefined, { live: true, ready: false }])
      yield* pass(1_000)
      yield* Fiber.join(stopped)
      expect(yield* states(job)).toEqual(["completed", "waiting"])
    })
  }

  memoryTest("interrupts what is left after 25 seconds", function* () {
    const job = makeJob()
    yield* job.enqueue("a")
    const pools = yield* work(slowly(job, "1 hour"), { gracefulShutdownTimeout: undefined })
    yield* running(job)
    const stopped = yield* Effect.forkChild(WorkerPool.shutdown(pools))
    yield* pass(0)
    yield* pass(24_999)
    expect(yield* states(job)).toEqual(["running"])
    yield* pass(1)
    yield* Fiber.join(stopped)
    expect(yield* stored(job)).toMatchObject([{ state: "waiting", attempts: 0 }])
  })

  memoryTest("can be asked for by a handler, whose job then completes", function* () {
    const job = makeJob()
    const handler = () => Effect.as(WorkerPool.shutdown(pools), "")
    const pools = [poolOf(WorkerConfig.make(job, handler), { concurrency: 1 })]
    yield* job.enqueueAll(["a", "b"])
    yield* WorkerPool.run(pools)
    expect(yield* states(job)).toEqual(["completed", "waiting"])
  })

  memoryTest("reaches a run that was only just forked, or is still building its layers", function* () {
    const pools = [poolOf(WorkerConfig.provide(Layer.effectDiscard(Effect.never))(echo(Mail)))]
    const run = yield* Effect.forkChild(WorkerPool.run(pools))
    yield* WorkerPool.shutdown(pools)
    expect((yield* Fiber.await(run))._tag).toBe("Success")
  })

  memoryTest("leaves another run alone, and the same pools can run again", function* () {
    const [mail, image] = [[poolOf(echo(Mail))], [poolOf(echo(Image))]]
    for (const pools of [mail, image]) yield* Effect.forkScoped(WorkerPool.run(pools))
    yield* WorkerPool.shutdown(mail)
    const { id } = yield* Mail.enqueue("a")
    expect(yield* Image.await((yield* Image.enqueue("b")).id)).toBe("b")
    expect(yield* states(Mail)).toEqual(["waiting"])
    yield* Effect.forkScoped(WorkerPool.run(mail))
    expect(yield* Mail.await(id)).toBe("a")
  })
})

describe("a pool that fails", () => {
  memoryTest("drains the others, and then the run fails with its failure", function* () {
    const { provide, breakQueue } = yield* breakable
    yield* Image.enqueue("a")
    const run = yield* Effect.forkChild(provide(WorkerPool.run([poolOf(echo(Mail)), poolOf(slowly(Image, 5_000))])))
    yield* running(Image)
    breakQueue("mail")
    yield* pass(4_000)
    expect([run.pollUnsafe(), yield* provide(WorkerPool.health)]).toEqual([undefined, { live: false, ready: false }])
    yield* pass(1_000)
    expect((yield* Effect.flip(Fiber.join(run))).message).toBe("Pool 'mail' cannot go on: mail is broken")
    expect(yield* states(Image)).toEqual(["completed"])
  })

  memoryTest("is the run's failure if it came first, however long its pool takes to close", function* () {
    const { provide, breakQueue } = yield* breakable
    const closing = (finalizer) => WorkerConfig.provide(Layer.effectDiscard(Effect.addFinalizer(() => finalizer)))
    const pools = [poolOf(closing(Effect.die("Second"))(echo(Mail))), poolOf(closing(Effect.sleep(100))(echo(Image)))]
    const run = yield* Effect.forkChild(provide(WorkerPool.run(pools)))
    yield* pass(10)
    breakQueue("image")
    yield* eventually(() => run.pollUnsafe())
    expect((yield* Effect.flip(Fiber.join(run))).message).toContain("image is broken")
  })

  memoryTest("stops its own handlers at once, since their leases are no longer renewed", function* () {
    const { provide, breakQueue } = yield* breakable
    const stopped = makeGate()
    yield* Mail.enqueue("a")
    const pools = [
      poolOf(WorkerConfig.make(Mail, () => (started.add(Mail), Effect.ensuring(Effect.never, stopped.open))))
    ]
    const run = yield* Effect.forkChild(provide(WorkerPool.run(pools)))
    yield* running(Mail)
    breakQueue("mail")
    yield* stopped.opened
    expect((yield* Effect.flip(Fiber.join(run)))._tag).toBe("PoolError")
  })

  memoryTest("to build a layer fails the run with that layer's own error", function* () {
    const failing = WorkerConfig.provide(Layer.effect(Context.Service("Mailer"), Effect.fail("No SMTP_URL")))
    expect(yield* Effect.flip(WorkerPool.run([poolOf(echo(Image)), poolOf(failing(echo(Mail)))]))).toBe("No SMTP_URL")
  })
})

describe("WorkerPool.layer", () => {
  memoryTest("is ready once built, and drains when it closes", function* () {
    expect(yield* WorkerPool.health).toEqual({ live: false, ready: false })
    const application = Effect.gen(function* () {
      expect(yield* WorkerPool.health).toEqual({ live: true, ready: true })
      yield* Mail.enqueue("a")
      yield* running(Mail)
    })
    const main = yield* Effect.forkChild(Effect.provide(application, WorkerPool.layer([poolOf(slowly(Mail, 500))])))
    yield* eventually(() => main.pollUnsafe())
    yield* Fiber.join(main)
    expect([yield* states(Mail), yield* WorkerPool.health]).toEqual([["completed"], { live: false, ready: false }])
  })

  memoryTest("fails to build on a bad pool or a failing layer", function* () {
    const build = (config) => Effect.flip(Layer.build(WorkerPool.layer([poolOf(config)])))
    expect((yield* build(echo(Mail, { concurrency: 0 })))._tag).toBe("PoolError")
    expect(yield* build(WorkerConfig.provide(Layer.effectDiscard(Effect.fail("No")))(echo(Mail)))).toBe("No")
  })

  memoryTest("logs a later failure, and restarts every pool with backoff and fresh layers", function* (logs) {
    const { provide, breakQueue, mend } = yield* breakable
    const starts = []
    const recorded = Layer.effectDiscard(Effect.map(Clock.currentTimeMillis, (now) => starts.push(now)))
    yield* provide(
      Layer.build(WorkerPool.layer([poolOf(echo(Mail)), poolOf(WorkerConfig.provide(recorded)(echo(Image)))]))
    )
    breakQueue("mail")
    for (let second = 0; second < 8; second++) yield* Effect.andThen(pass(0), TestClock.adjust("1 second"))
    expect(starts).toEqual([0, 1_000, 3_000, 7_000])
    expect(logs[0]).toMatchObject({ level: "Error", text: expect.stringMatching(/restart in 1 s[^]*mail is broken/) })
    expect((yield* provide(WorkerPool.health)).live).toBe(false)

    mend()
    yield* Mail.enqueue("a")
    yield* pass(7_000)
    expect([yield* ended(Mail), yield* provide(WorkerPool.health)]).toEqual([
      ["completed/1"],
      { live: true, ready: true }
    ])
  })
})
