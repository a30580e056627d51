import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"
import { Effect, Fiber, Schema, Stream } from "effect"
import { Job, WorkerConfig, WorkerPool } from "millrace"
import { busiest, peak, startFleet } from "../../test/limits/fleet.js"
import { machineTime, makeJob } from "../../test/limits/jobs.js"

const copies = (count, payload) => Array.from({ length: Math.ceil(count) }, () => payload)

function check(holds, problem) {
  if (!holds) throw new Error(problem)
}

/** Works a backlog off in three processes, and gives the handlers' runs. */
async function drain(fleet, name, options, payloads) {
  const stop = await fleet.run({ name, job: options })
  await fleet.produce(makeJob(name).enqueueAll(payloads))
  await fleet.idle(name, 120_000)
  return stop()
}

async function utilisation(fleet) {
  const held = await drain(fleet, "concurrent", { maxConcurrency: 20 }, copies(800, { sleep: 100 }))
  check(peak(held) <= 20, "maxConcurrency was passed")
  const busy = held.reduce((sum, { start, end }) => sum + end - start, 0)

  const rated = await drain(fleet, "rated", { throughput: { maxPerSecond: 200 } }, copies(1_001, {}))
  const starts = rated.map(({ start }) => start)
  check(busiest(starts, 1_000) <= 200, "maxPerSecond was passed")
  return {
    "% of maxConcurrency used": (100 * busy) / (20 * (held.at(-1).end - held[0].start)),
    "% of maxPerSecond used": (100 * 5_000) / (starts.at(-1) - starts[0])
  }
}

async function fairness(fleet, scale) {
  const options = { perKey: {} }
  const job = makeJob("fair", options)
  const part = copies(50_000 * scale, { key: "big", sleep: 10 })
  for (let parts = 0; parts < 20; parts++) await fleet.produce(job.enqueueAll(part))
  const stop = await fleet.run({ name: "fair", job: options })
  const enqueuedAt = machineTime()
  const small = await fleet.produce(job.enqueueAll(copies(10, { key: "small" })))
  await fleet.produce(Effect.forEach(small, ({ id }) => job.await(id)))
  const last = (await stop()).findLast(({ payload }) => payload.key === "small")
  return { "ms until ten jobs have started, behind a million of another key": last.start - enqueuedAt }
}

const Child = Job.make("child", { queue: "fan", result: Schema.String })
const Parent = Job.make("parent", { queue: "fan", result: Schema.Struct({ count: Schema.Int, heap: Schema.Finite }) })

setFlagsFromString("--expose-gc")
const collect = runInNewContext("gc")
const liveHeap = () => (collect(), process.memoryUsage().heapUsed)

/** Each child's result is a kilobyte, so holding them all would show. */
const fanIn = Effect.fnUntraced(function* (size) {
  const gather = Effect.fnUntraced(function* (_, { id }) {
    const before = liveHeap()
    let [count, heap] = [0, 0]
    yield* Stream.runForEach(Child.outcomes(id), () =>
      Effect.sync(() => (heap = ++count === size ? liveHeap() - before : heap))
    )
    return { count, heap }
  })
  const configs = [WorkerConfig.make(Child, () => Effect.succeed("x".repeat(1_000))), WorkerConfig.make(Parent, gather)]
  const began = machineTime()
  const children = yield* Child.enqueueAll(copies(size, undefined))
  const { id } = yield* Parent.enqueue(undefined, { after: children.map((child) => child.id) })
  const pool = yield* Effect.forkChild(WorkerPool.run([WorkerPool.named("fan", configs)]))
  const { count, heap } = yield* Parent.await(id)
  const seconds = (machineTime() - began) / 1_000
  yield* Fiber.interrupt(pool)
  check(count === size, `The parent saw ${count} of ${size} children`)
  return { seconds, megabytes: heap / 2 ** 20 }
})

export default {
  title: "Limits under backlog, fair turns and fan-in",
  rounds: 1,
  async run({ url, scale }) {
    const fleet = await startFleet(3, url)
    const used = await utilisation(fleet)
    const quarter = await fleet.produce(fanIn(Math.ceil(25_000 * scale)))
    const whole = await fleet.produce(fanIn(Math.ceil(100_000 * scale)))
    return {
      ...used,
      "s for a fan-in of 25,000": quarter.seconds,
      "s for a fan-in of 100,000": whole.seconds,
      "MB more in use at its last outcome": whole.megabytes,
      ...(await fairness(fleet, scale))
    }
  }
}
