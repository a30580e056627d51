import { Effect, Layer, Logger, ManagedRuntime } from "effect"
import { Admin, Job, JobStore, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { deepStrictEqual } from "node:assert"
import { startFleet } from "../../test/limits/fleet.js"
import { makeJob } from "../../test/limits/jobs.js"
import { pgStore } from "../../test/store/backends.js"
import { freshDatabase, query } from "../../test/support/postgres.js"
import { until } from "../../test/support/until.js"

export default {
  title: "Schedules: 100,000 stored, 10,000 of them due together through a kill, and a start with 2,000 declared",
  rounds: 1,
  run: async ({ url, scale }) => ({ ...(await declared(await freshDatabase(), scale)), ...(await stored(url, scale)) })
}

const zones = Intl.supportedValuesOf("timeZone")
const range = (length) => Array.from({ length: Math.round(length) }, (_, index) => index)

async function timed(work) {
  const start = performance.now()
  await work()
  return performance.now() - start
}

const count = async (url, rows) => (await query(url, `select count(*)::int from millrace.${rows}`))[0].count

/** From defining the schedules until each has its next tick stored. No two have the same expression and zone. */
async function declared(url, scale) {
  const runtime = ManagedRuntime.make(Layer.merge(pgStore(url), Logger.layer([])))
  await runtime.context()
  const Report = Job.make("report")
  const start = async (size) => {
    const stop = new AbortController()
    let running
    const took = await timed(async () => {
      const schedules = range(size).map((n) => {
        const cron = `${n % 60} ${Math.floor(n / 60) % 24} * * *`
        return Recurring.cron(Report, { name: `${size} ${n}`, cron, timeZone: zones[n % zones.length] })
      })
      const pool = WorkerPool.named("default", [WorkerConfig.make(Report, () => Effect.void), ...schedules])
      running = runtime.runPromiseExit(WorkerPool.run([pool]), { signal: stop.signal })
      const planned = `schedule where next_at is not null and name like '${size} %'`
      await until(async () => (await count(url, planned)) === schedules.length)
    })
    stop.abort()
    await running
    return took
  }
  const [one, many] = [await start(1), await start(2_000 * scale)]
  await runtime.dispose()
  return { "ms that the declared add to a start": many - one }
}

async function stored(url, scale) {
  const fleet = await startFleet(3, url)
  const Digest = makeJob("digest")
  const [size, dueTogether] = [100_000 * scale, Math.round(10_000 * scale)]
  // Yearly, so that only moving the database's clock makes one due. The first tick of the rest is a month later.
  const monthIn = (ahead) => ((new Date().getUTCMonth() + ahead) % 12) + 1
  const schedule = (n) =>
    Digest.schedule(`user:${n}`, {
      cron: `0 8 15 ${monthIn(n < dueTogether ? 1 : 2)} *`,
      timeZone: n < dueTogether ? "Asia/Tokyo" : zones[n % zones.length],
      payload: { n }
    })
  const storePart = (part) =>
    JobStore.withTransaction(Effect.forEach(range(size / 4), (n) => schedule(n * 4 + part), { discard: true }))
  const storing = await timed(() => fleet.produce(Effect.forEach(range(4), storePart, { concurrency: 4 })))

  const admin = await fleet.produce(Effect.provide(Admin.Admin, Admin.layer))
  const { recurring } = await fleet.produce(JobStore.JobStore)
  const fastest = async (effect) => {
    const times = []
    for (const _ of range(5)) times.push(await timed(() => fleet.produce(effect)))
    return Math.min(...times)
  }
  const figures = {
    "stored/s": (size / storing) * 1000,
    "ms to find that none is due": await fastest(
      recurring.due({ jobs: ["digest"], queue: "digest", limit: 500, moveTicks: true })
    ),
    "ms for a page of 1,000": await fastest(admin.schedules),
    "ms for a search": await fastest(admin.listSchedules({ search: `user:${size - 1}` }))
  }

  const [{ ahead }] = await query(
    url,
    "select date_part('epoch', min(next_at) - now()) * 1000 as ahead from millrace.schedule"
  )
  const lead = 3_000
  const dueAt = performance.now() + lead
  await fleet.skip(Math.round(ahead) - lead)
  await fleet.run({ name: "digest" })
  const enqueued = () => count(url, "jobs where name = 'digest'")
  await until(enqueued)
  await fleet.workers[0].kill()
  await until(async () => (await enqueued()) >= dueTogether, { interval: 100 })
  figures["ms until those due together are enqueued"] = performance.now() - dueAt

  await until(async () => (await count(url, "schedule where next_at <= millrace.clock()")) === 0)
  const jobs = await query(url, "select payload from millrace.jobs")
  deepStrictEqual(
    jobs.map(({ payload }) => payload.n).toSorted((a, b) => a - b),
    range(dueTogether)
  )
  return figures
}
