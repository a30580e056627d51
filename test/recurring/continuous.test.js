import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect, Fiber, Layer, Logger } from "effect"
import { TestClock } from "effect/testing"
import { JobStore, Recurring, WorkerPool } from "millrace"
import { TestJobs } from "millrace/testing"

const test = (title, body) =>
  it.effect(title, () => Effect.provide(Effect.gen(body), Layer.merge(TestJobs.layer, Logger.layer([]))))

/** A continuous job that notes the second at which each iteration starts. `iteration` is given its number. */
function loop(iteration = () => Effect.void, options = {}) {
  const starts = []
  const effect = Effect.flatMap(Clock.currentTimeMillis, (at) => iteration(starts.push(at / 1_000)))
  return { starts, pools: [WorkerPool.named("default", [Recurring.continuous("loop", effect, options)])] }
}

const startsWithin = ({ starts, pools }, advance) => Effect.as(TestJobs.drain(pools, { advance }), starts)

/** Runs an effect with the answers to requests for the lease passed through `change`, with their number. */
const withLeases = (change) =>
  Effect.updateService(JobStore.JobStore, (store) => {
    let asked = 0
    const leaseLoop = (request) => change(store.recurring.leaseLoop(request), ++asked)
    return { ...store, recurring: { ...store.recurring, leaseLoop } }
  })

describe("Recurring.continuous", () => {
  test("starts at once, repeats each second, and stores no job", function* () {
    expect(yield* startsWithin(loop(), "3 seconds")).toEqual([0, 1, 2, 3])
    expect(yield* (yield* JobStore.JobStore).producer.list("loop")).toEqual([])
  })

  test("counts its cooldown from start to start, and follows a longer iteration at once", function* () {
    const job = loop((n) => Effect.sleep(n === 2 ? "32 seconds" : "2 seconds"), { cooldown: "5 seconds" })
    expect(yield* startsWithin(job, "45 seconds")).toEqual([0, 5, 37, 42])
  })

  test("waits 1, 2, 4 … up to 60 seconds after errors and defects, until a success resets that", function* () {
    const job = loop((n) => (n === 9 ? Effect.void : n % 2 === 0 ? Effect.fail("no") : Effect.die("no")), {
      cooldown: 500
    })
    const starts = yield* startsWithin(job, "188 seconds")
    expect(starts.slice(1).map((start, index) => start - starts[index])).toEqual([
      1, 2, 4, 8, 16, 32, 60, 60, 0.5, 1, 2
    ])
  })

  test("keeps its cooldown after an error, if that is longer", function* () {
    expect(
      yield* startsWithin(
        loop(() => Effect.fail("no"), { cooldown: "10 seconds" }),
        "25 seconds"
      )
    ).toEqual([0, 10, 20])
  })

  test("counts an iteration that passes maxJobDuration as an error", function* () {
    expect(
      yield* startsWithin(
        loop(() => Effect.never, { maxJobDuration: "3 seconds" }),
        "10 seconds"
      )
    ).toEqual([0, 4, 9])
  })

  test("closes each iteration's scope before the next begins", function* () {
    const events = []
    const scoped = (n) =>
      Effect.acquireRelease(
        Effect.sync(() => events.push(n)),
        () => Effect.sync(() => events.push(-n))
      )
    yield* startsWithin(loop(scoped), "1 second")
    expect(events).toEqual([1, -1, 2, -2])
  })

  test("runs as many loops as maxConcurrency says", function* () {
    expect(yield* startsWithin(loop(undefined, { maxConcurrency: 3 }), "1 second")).toEqual([0, 0, 0, 1, 1, 1])
  })

  test("waits for the lease of a holder that died, which lasts 10 seconds", function* () {
    const { recurring } = yield* JobStore.JobStore
    yield* recurring.leaseLoop({ name: "loop", queue: "default", slot: 0, holder: "dead", lease: 10_000 })
    expect(yield* startsWithin(loop(), "11 seconds")).toEqual([10, 11])
  })

  test("interrupts its iteration before a lease that it cannot renew runs out", function* () {
    let stoppedAt
    const note = Effect.map(Clock.currentTimeMillis, (at) => (stoppedAt = at))
    const job = loop(() => Effect.onInterrupt(Effect.never, () => note))
    yield* startsWithin(job, "30 seconds").pipe(withLeases((ask, n) => (n === 1 ? ask : Effect.never)))
    expect(job.starts).toEqual([0])
    expect(stoppedAt).toBeLessThan(10_000)
  })

  test("starts no iteration on a lease that had run out by the time it learned of it", function* () {
    const late = withLeases((ask, n) => (n === 1 ? Effect.tap(ask, Effect.sleep("15 seconds")) : Effect.never))
    expect(yield* late(startsWithin(loop(), "20 seconds"))).toEqual([])
  })

  test("lets an iteration finish at shutdown, starts no other, and gives up its lease", function* () {
    let finished = 0
    const job = loop(() => Effect.map(Effect.sleep("3 seconds"), () => finished++))
    const running = yield* Effect.forkChild(WorkerPool.run(job.pools))
    yield* Effect.repeat(Effect.yieldNow, { until: () => job.starts.length > 0 })
    yield* Effect.forkChild(WorkerPool.shutdown(job.pools), { startImmediately: true })
    yield* TestClock.adjust("3 seconds")
    yield* Fiber.join(running)
    expect([job.starts, finished]).toEqual([[0], 1])
    expect(yield* startsWithin(loop())).toEqual([3])
  })

  it.for([
    [["", Effect.void], "name must be a string"],
    [["loop", async () => {}], "effect must be an Effect"],
    [["loop", Effect.void, { cooldown: "soon" }], "cooldown must be a duration"],
    [["loop", Effect.void, { maxConcurrency: 0 }], "maxConcurrency must be a whole number"]
  ])("refuses a bad definition (%#)", ([args, message]) => {
    expect(() => Recurring.continuous(...args)).toThrow(message)
  })
})
