import { Clock, Effect } from "effect"
import { WorkerConfig } from "millrace"
import { expect } from "vitest"
import { makeJob, memoryTest, pass, stored, work } from "./support.js"

for (let delay = 1; delay <= 8; delay++) {
  memoryTest(`starts a job that comes due between two readings of the clock, ${delay} ms on`, function* () {
    const clock = yield* Clock.Clock
    let drift = 0n
    const restless = Object.assign(Object.create(clock), {
      monotonicTimeNanosUnsafe: () => clock.monotonicTimeNanosUnsafe() + (drift += 1_000_000n)
    })
    const job = makeJob()
    yield* Effect.provideService(work(WorkerConfig.make(job, Effect.succeed)), Clock.Clock, restless)
    yield* job.enqueue("a", { delay })
    yield* Effect.forEach([0, 10, 10], pass)
    expect(yield* stored(job)).toMatchObject([{ state: "completed" }])
  })
}
