import { Clock, Effect, Layer } from "effect"
import { MemoryStore, WorkerConfig, WorkerPool } from "millrace"
import { expect, it } from "vitest"
import { makeJob, runWith } from "./support.js"

it.for([2, 3, 4, 5, 6])("starts a job that comes due between two readings of the clock, %i ms on", async (delay) => {
  const clock = Clock.Clock.defaultValue()
  let drift = 0n
  const restless = Object.assign(Object.create(clock), {
    monotonicTimeNanosUnsafe: () => (drift += 1_000_000n)
  })
  const job = makeJob()
  const pool = WorkerPool.named("default", [WorkerConfig.make(job, (text) => Effect.succeed(text))])
  const workers = Layer.provide(WorkerPool.layer([pool]), Layer.succeed(Clock.Clock, restless))
  await runWith(Layer.provideMerge(workers, MemoryStore.layer), function* () {
    for (let round = 0; round < 5; round++) {
      expect(yield* job.await((yield* job.enqueue("a", { delay })).id)).toBe("a")
    }
  })
})
