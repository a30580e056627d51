/** Takes the server away from a busy worker and brings it back. Shared with the benchmark, so it uses no vitest. */
import assert from "node:assert/strict"
import { setTimeout as sleep } from "node:timers/promises"
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Logger, ManagedRuntime, Redacted } from "effect"
import { Job, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { PgStore } from "millrace/postgres"
import { defer } from "../support/cleanup.js"
import { startPostgres } from "../support/postgres.js"
import { startProxy } from "../support/proxy.js"
import { until } from "../support/until.js"

const [Work, Tick] = [Job.make("work"), Job.make("tick")]

function startWorker(url) {
  const counts = { ticks: 0, iterations: 0 }
  const count = (field) => Effect.sync(() => void counts[field]++)
  const lines = []
  const members = [
    WorkerConfig.transactional(Work, () => Effect.void, { hooks: { onSuccess: () => Effect.fail("The hook throws") } }),
    WorkerConfig.make(Tick, () => count("ticks")),
    Recurring.cron(Tick, { cron: "* * * * * *", overlap: "allow" }),
    Recurring.continuous("loop", count("iterations"), { cooldown: 50 })
  ]
  const runtime = ManagedRuntime.make(
    WorkerPool.layer([WorkerPool.named("default", members)]).pipe(
      Layer.provideMerge(PgStore.layer()),
      Layer.provide(PgClient.layer({ url: Redacted.make(url) })),
      Layer.provideMerge(Logger.layer([Logger.make(({ message }) => lines.push(message.join(" ")))]))
    )
  )
  defer(() => runtime.dispose())
  return { counts, lines, run: (effect) => runtime.runPromise(effect) }
}

/** `end` is "stop" or "crash". Throws unless every loop resumes, and gives what the outage cost. */
export async function rideOutage({ end, seconds }) {
  const server = await startPostgres()
  const proxy = await startProxy(server.url)
  const { counts, lines, run } = startWorker(proxy.url)
  const isReady = async () => {
    const { live, ready } = await run(WorkerPool.health)
    assert(live, "The worker is no longer live")
    return ready
  }
  const { id } = await run(Work.enqueue(undefined, { delay: 1_000 }))
  const awaited = run(Work.await(id))
  await until(() => proxy.listeners === 1)

  await server[end]()
  await until(async () => !(await isReady()))
  assert.equal((await run(Effect.flip(Work.enqueue()))).retryable, true)
  // By now the reconnects have backed off.
  await sleep(2_000)
  const [accepted, since] = [proxy.accepted, performance.now()]
  await sleep(seconds * 1000)
  const reconnects = (proxy.accepted - accepted) / ((performance.now() - since) / 1000)
  assert(!(await isReady()), "The worker says that it is ready with no database")

  await server.start()
  const [backAt, before] = [performance.now(), { ...counts }]
  await until(isReady)
  await awaited
  await until(() => counts.ticks > before.ticks && counts.iterations > before.iterations)
  const resumedAfter = performance.now() - backAt
  await until(() => proxy.listeners === 1)
  return { reconnects, resumedAfter, lines }
}
