// One step of one measurement, in a process of its own: `node workloads.js STEP CELL_JSON`.
import { setTimeout as sleep } from "node:timers/promises"
import { connect } from "../test/support/postgres.js"
import { cpuSeconds, now, peakMegabytes } from "./meters.js"

const [step, json] = process.argv.slice(2)
const cell = JSON.parse(json)
const { jobs, backlog, concurrency, keys, scale } = cell
const drainLimit = 60_000

const payload = (n) => ({ n, to: `user${n}@example.com`, ...(keys && { key: `key-${n % keys}` }) })
const payloads = (first, length) => Array.from({ length }, (_, index) => payload(first + index))

async function open() {
  const adapter = await import(cell.adapter)
  const queue = await adapter.open({ ...cell.options, url: cell.url, concurrency, backlog })
  // The store is asked on a connection that the queue does not know, so only what has committed counts.
  const observer = cell.store === "postgres" ? await connect(cell.directUrl) : undefined
  const count = async (rows) => (await observer.query(`select count(*)::int from ${rows}`)).rows[0].count
  return { ...queue, observer, count, unacknowledged: () => queue.unacknowledged(count) }
}

function check(condition, problem) {
  if (!condition) throw new Error(`${cell.id}: ${problem}`)
}

async function preload() {
  const queue = await open()
  for (let n = 0; n < backlog; n += 1000) await queue.enqueueAll(payloads(n, Math.min(1000, backlog - n)))
  check((await queue.unacknowledged()) === backlog, "the backlog was not all stored")
  await queue.observer?.query("analyze")
}

async function drain() {
  const queue = await open()
  const runs = new Uint8Array(backlog)
  const latestOfKey = new Map()
  const started = Promise.withResolvers()
  const tally = { started: 0, duplicates: 0, outOfOrder: 0 }
  const handler = ({ n, key }) => {
    if (keys) {
      if (latestOfKey.get(key) > n) tally.outOfOrder++
      latestOfKey.set(key, n)
    }
    if (runs[n]++ > 0) tally.duplicates++
    else if (++tally.started === jobs) started.resolve()
  }
  // Counting what is left of a huge backlog would load the server, so there we count what is done.
  const acknowledged = async () =>
    backlog > jobs ? queue.acknowledged(queue.count) : backlog - (await queue.unacknowledged())

  const before = cpuSeconds(cell.serverPid)
  const start = now()
  await queue.work(handler)
  await Promise.race([queue.lastStarted ?? started.promise, sleep(drainLimit)])
  let elapsed, done
  do {
    await sleep(1)
    // An answer describes the moment when it was asked for.
    elapsed = now() - start
    done = await acknowledged()
    check(elapsed < drainLimit, `only ${done} of ${jobs} jobs were acknowledged in ${drainLimit} ms`)
  } while (done < jobs)
  const after = cpuSeconds(cell.serverPid)

  if (cell.options?.transactional) check((await queue.count("work")) === jobs, "writes and acknowledgements differ")
  return {
    jobs,
    "jobs/s": (done / elapsed) * 1000,
    "Node µs/job": ((after.own - before.own) / done) * 1e6,
    "server µs/job": ((after.server - before.server) / done) * 1e6,
    "peak MB": peakMegabytes(),
    ...(tally.started > 0 && { duplicates: tally.duplicates }),
    ...(keys && { "out of order": tally.outOfOrder })
  }
}

async function enqueue() {
  const queue = await open()
  let sent = 0
  const one = () => queue.enqueue(payload(sent++))
  const thousand = () => queue.enqueueAll(payloads((sent += 1000) - 1000, 1000))
  async function rate(send, callers, milliseconds = 1000) {
    const [start, sentBefore] = [now(), sent]
    const caller = async () => {
      while (now() - start < milliseconds * scale) await send()
    }
    await Promise.all(Array.from({ length: callers }, caller))
    return ((sent - sentBefore) / (now() - start)) * 1000
  }
  // Opens the connections and warms the compiler.
  await rate(one, 100, 500)
  const rates = {
    // Each waits for its own flush, so a slow moment of the disk weighs heavily on a short run.
    "serial jobs/s": await rate(one, 1, 3000),
    "concurrent jobs/s": await rate(one, 100),
    "bulk jobs/s": await rate(thousand, 1)
  }
  check((await queue.unacknowledged()) === sent, "not every enqueued job was stored")
  return rates
}

function percentiles(waits) {
  const sorted = waits.toSorted((a, b) => a - b)
  return { "p50 ms": sorted[Math.ceil(jobs * 0.5) - 1], "p99 ms": sorted[Math.ceil(jobs * 0.99) - 1] }
}

/**
 * Enqueues for `latency`, a job every 4 to 12 ms, and with `awaits` times each result. Those below 0 are the warm-up, of
 * which only the last 30 are paced.
 */
async function produce() {
  const queue = await open()
  const waits = []
  for (let n = -cell.warmUp; n < jobs; n++) {
    const sentAt = now()
    const enqueued = await queue.enqueue({ ...payload(n), sentAt })
    if (cell.awaits) await queue.result(enqueued)
    if (n >= 0) waits.push(now() - sentAt)
    if (n >= -30) await sleep(4 + Math.random() * 8)
  }
  return percentiles(waits)
}

async function latency() {
  const queue = await open()
  const waits = []
  const started = Promise.withResolvers()
  await queue.work(({ n, sentAt }) => {
    if (n >= 0 && waits.push(now() - sentAt) === jobs) started.resolve()
  })
  process.send("working")
  // An awaited job has to be settled too, so the worker stays until it is stopped.
  await (cell.awaits ? new Promise(() => {}) : started.promise)
  return percentiles(waits)
}

async function idle() {
  await (await open()).work(() => {})
  process.send("working")
  await new Promise(() => {})
}

async function scenario() {
  const { default: definition } = await import(cell.module)
  return definition.run({ url: cell.url, scale })
}

const steps = { preload, drain, enqueue, produce, latency, idle, scenario }
// Timers and connections are left open on purpose: exiting is quicker than each queue's shutdown.
process.send({ type: "result", figures: await steps[step]() }, () => process.exit())
