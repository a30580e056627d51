import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Logger, ManagedRuntime, Redacted, Scope } from "effect"
import { Admin, JobStore, MemoryStore, WorkerPool } from "millrace"
import { PgStore } from "millrace/postgres"
import { beforeAll, describe } from "vitest"
import { defer, freshDatabase, needs, until } from "../support/index.js"

export const onPostgres = (url, options = {}) =>
  Layer.provide(PgStore.layer(options), PgClient.layer({ url: Redacted.make(url) }))

/**
 * Admin on a store, with promises. `hold` and `settle` stand in for a worker, to put a job in a given state without
 * waiting for one; `work` starts real pools.
 */
export async function open(layer) {
  const runtime = ManagedRuntime.make(Layer.provideMerge(Admin.layer, Layer.merge(layer, Logger.layer([]))))
  defer(() => runtime.dispose())
  const run = runtime.runPromise
  const [service, store] = await run(Effect.all([Admin.Admin, JobStore.JobStore]))
  const admin = Object.fromEntries(
    Object.entries(service).map(([name, member]) => [
      name,
      (...args) => run(Effect.isEffect(member) ? member : member(...args))
    ])
  )

  const add = async (name, { payload, ...options } = {}) =>
    (await run(store.producer.enqueue([{ queue: "default", name, payload: JSON.stringify(payload), ...options }])))[0]
      .id

  const hold = async (name, { queue = "default", limits = {}, slots = 1 } = {}) => {
    const names = [{ name, limits, lease: 60_000, batchSize: 1, slots, promptSlots: slots }]
    const { batches } = await run(store.worker.settleAndClaim(queue, [], { slots, names, suspect: true }))
    return batches.flatMap(({ jobs }) => jobs.map(({ id, token }) => ({ id, token, queue })))
  }

  const settle = ({ queue, ...claim }, outcome) =>
    run(store.worker.settleAndClaim(queue, [{ ...claim, outcome }], undefined))

  /** Adds a job and gives it an outcome. No other job of its name may be ready. */
  const addEnded = async (name, outcome, options = {}) => {
    const id = await add(name, options)
    await settle((await hold(name, { queue: options.queue }))[0], outcome)
    return id
  }

  const announce = (jobs, { queue = "default", concurrency = 10, schedules = {} } = {}) =>
    run(store.worker.announce([{ id: queue, queue, host: "host-1", pid: 42, concurrency, jobs, schedules }], []))

  const work = async (...pools) => {
    await run(Layer.build(WorkerPool.layer(pools)).pipe(Effect.provideService(Scope.Scope, runtime.scope)))
    await until(async () => (await admin.workers()).length >= pools.length)
  }

  const reaches = (id, state) => until(async () => (await admin.job(id)).state === state)

  return { admin, store, run, runtime, add, hold, settle, addEnded, announce, work, reaches }
}

export const completed = (result) => ({ _tag: "Completed", result: JSON.stringify(result) })
export const dead = (message, stack) => ({ _tag: "Dead", failure: { message, stack } })
export const retried = (message, delay = 3_600_000) => ({ _tag: "Retry", delay, failure: { message } })

/** Defines the same tests in memory and on PostgreSQL. `fresh()` opens an empty one. */
export function onBothStores(define) {
  let schemas = 0
  const schema = () => `test_${++schemas}`

  describe("in memory", () => define(() => open(MemoryStore.layer)))

  describe.runIf(needs("postgres"))("on PostgreSQL", () => {
    let url
    beforeAll(async () => void (url = await freshDatabase()))
    define(() => open(onPostgres(url, { schema: schema() })))
  })
}
