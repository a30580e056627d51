// Real worker processes, which a file's tests can share since each test has a job name of its own.
import { ManagedRuntime } from "effect"
import { defer } from "../support/cleanup.js"
import { migratedDatabase, query } from "../support/postgres.js"
import { startNode } from "../support/processes.js"
import { until } from "../support/until.js"
import { pgStore } from "../store/backends.js"

let rounds = 0

export async function startWorker(store) {
  const child = startNode(new URL("worker.js", import.meta.url))
  await child.waitForMessage("ready", { timeout: 120_000 })
  return Object.assign(child, {
    /** Starts a pool (see `toPool` in worker.js). Gives a function that shuts it down and gives the handlers' runs. */
    run(pool) {
      const round = ++rounds
      child.messages.length = 0
      child.send({ type: "run", round, ...store, ...pool })
      return defer(async () => {
        if (!child.running) return []
        child.send({ type: "stop" })
        return (await child.waitForMessage((message) => message.round === round)).runs
      })
    }
  })
}

/** A database with `size` workers, and a producer in this process. */
export async function startFleet(size, url) {
  url ??= await migratedDatabase()
  const producer = ManagedRuntime.make(pgStore(url))
  defer(() => producer.dispose())
  const [workers] = await Promise.all([
    Promise.all(Array.from({ length: size }, () => startWorker({ url }))),
    producer.context()
  ])
  const count = async (name, states) =>
    (
      await query(url, "select count(*)::int from millrace.jobs where name = $1 and state = any ($2)", [name, states])
    )[0].count
  const announced = (name, pools) =>
    until(async () => (await query(url, "select from millrace.worker where queue = $1", [name])).length === pools)
  let skipped = 0

  return {
    url,
    workers,
    count,
    announced,
    produce: (effect) => producer.runPromise(effect),
    idle: (name, timeout) =>
      until(async () => (await count(name, ["waiting", "running"])) === 0, { interval: 100, timeout }),
    /** Starts the pool in every worker. Gives a function that stops them all, and gives their runs in order of start. */
    async run(pool) {
      const stops = workers.map((worker) => worker.run(pool))
      await announced(pool.name, size)
      return async () => inOrderOfStart(await Promise.all(stops.map((stop) => stop())))
    },
    /** Moves the database's clock on, which is quicker than waiting. */
    skip: (millis) =>
      query(
        url,
        `create or replace function millrace.clock() returns timestamptz language sql volatile
         return clock_timestamp() + interval '${(skipped += millis)} milliseconds'`
      )
  }
}

export const inOrderOfStart = (runs) => runs.flat().toSorted((a, b) => a.start - b.start)

export const startsIn = (workers) =>
  inOrderOfStart(workers.map(({ messages }) => messages.filter(({ start }) => start)))

/** The most runs that were under way at once. */
export function peak(runs) {
  const changes = runs.flatMap(({ start, end }) => [
    [start, 1],
    [end, -1]
  ])
  let [now, most] = [0, 0]
  for (const [, change] of changes.toSorted((a, b) => a[0] - b[0] || a[1] - b[1]))
    most = Math.max(most, (now += change))
  return most
}

/** The most of these times that fall within any one span. */
export const busiest = (times, span) => peak(times.map((start) => ({ start, end: start + span - 1e-3 })))

export function groupBy(items, keyOf) {
  const groups = new Map()
  for (const item of items) (groups.get(keyOf(item)) ?? groups.set(keyOf(item), []).get(keyOf(item))).push(item)
  return groups
}
