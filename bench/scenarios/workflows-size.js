import { Effect } from "effect"
import { DurableDeferred } from "effect/workflow"
import { strictEqual } from "node:assert"
import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"
import { connect, freshDatabase } from "../../test/support/postgres.js"
import { until } from "../../test/support/until.js"
import { now } from "../meters.js"
import { go, jobFiles, Steps, typed } from "./_workflows/engines.js"

const signals = 5
const patiently = { interval: 2, timeout: 240_000 }

export default {
  title: "Workflows: the memory of sleeping runs, and the time to replay a long journal",
  rounds: 1,
  async run({ scale }) {
    const figures = {}
    for (const part of [sleeping, replayTyped, replayJobFile])
      Object.assign(figures, await part(await freshDatabase(), scale))
    return figures
  }
}

/** What the worker holds after a full collection, before and after it has taken every run as far as its sleep. */
async function sleeping(url, scale) {
  setFlagsFromString("--expose-gc")
  const collect = runInNewContext("gc")
  const { runtime } = await typed(url, 100)
  const observer = await connect(url)
  let started = 0
  async function add(length) {
    const start = () => Steps.execute({ id: `${started++}`, steps: 1, sleeps: true }, { discard: true })
    await runtime.runPromise(Effect.forEach(Array.from({ length }), start, { concurrency: 100, discard: true }))
    const asleep = "select count(*)::int from millrace.waiting where stage = 'delayed'"
    await until(async () => (await observer.query(asleep)).rows[0].count === started, { ...patiently, interval: 200 })
    collect()
    const { heapUsed, external } = process.memoryUsage()
    return (heapUsed + external) / 2 ** 20
  }
  // The first runs open the connections and warm the compiler.
  const before = await add(1000)
  const count = Math.ceil(100_000 * scale)
  const after = await add(count)
  await runtime.dispose()
  return { "worker's MB before": before, [`MB added by ${count} sleeping runs`]: after - before }
}

/** The time from a signal until the run has been woken, has replayed every step, and waits for the next signal. */
async function replay(door, url, scale, begin) {
  const observer = await connect(url)
  const waitsFor = (n) =>
    until(async () => {
      const { rowCount } = await observer.query("select from millrace.waiting where $1 = any (waits)", [
        `signal/go-${n}`
      ])
      return rowCount > 0
    }, patiently)
  const figures = {}
  for (const size of [1000, 3000, 9000]) {
    const steps = Math.ceil(size * scale)
    const { signal, result } = await begin({ id: `${size}`, steps, signals: signals + 1 })
    await waitsFor(0)
    const times = []
    for (let n = 0; n < signals; n++) {
      const start = now()
      await signal(n)
      await waitsFor(n + 1)
      times.push(now() - start)
    }
    await signal(signals)
    strictEqual(await result(), steps)
    figures[`${door}: ms to replay ${steps} steps`] = times.toSorted((a, b) => a - b)[signals >> 1]
  }
  return figures
}

async function replayTyped(url, scale) {
  const { runtime } = await typed(url)
  const figures = await replay("typed", url, scale, async (payload) => {
    const executionId = await runtime.runPromise(Steps.execute(payload, { discard: true }))
    const token = (n) => DurableDeferred.tokenFromExecutionId(go(n), { workflow: Steps, executionId })
    return {
      signal: (n) => runtime.runPromise(DurableDeferred.succeed(go(n), { token: token(n), value: undefined })),
      result: () => runtime.runPromise(Steps.execute(payload))
    }
  })
  await runtime.dispose()
  return figures
}

async function replayJobFile(url, scale) {
  const { app } = await jobFiles(url)
  return replay("job file", url, scale, async (payload) => {
    const { id } = await app.queue.push("steps", payload)
    return { signal: (n) => app.queue.signal(id, `go-${n}`), result: () => app.queue.wait(id) }
  })
}
