// node test/stored/make.js FOLDER: stores jobs in every state with this version, as a PostgreSQL dump and as an embedded
// folder. Run it once for each release that changes the format. A fixture is never made again.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { join, resolve } from "node:path"
import { Effect, Layer, Redacted, Schedule } from "effect"
import { Admin, JobStore, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"
import { EmbeddedStore } from "millrace/embedded"
import { PgStore } from "millrace/postgres"
import { Workflows } from "millrace/workflow"
import { scoped } from "../support/cleanup.js"
import { tempFolder } from "../support/folders.js"
import { startPostgres } from "../support/postgres.js"
import { run } from "../support/processes.js"
import { until } from "../support/until.js"
import { awkward, Counter, CounterLive, Echo, Flaky, Gather, Held, pools, Step, text } from "./application.js"
import * as stateful from "./stateful.js"

const { Bill, encryption, Entry, Export, jobIdOf, Order, pack, Parcel, Pay, payment, Seat, Sum, Tenant } = stateful
const never = "2999-01-01T00:00:00Z"

const idOf = (enqueue) => Effect.map(enqueue, ({ id }) => id)

const poll = (read, holds) => Effect.repeat(read, { until: holds, schedule: Schedule.spaced(20) })

const work = Effect.gen(function* () {
  const admin = yield* Admin.Admin
  const ids = {
    completed: yield* idOf(Echo.enqueue(text(awkward))),
    dead: yield* idOf(Flaky.enqueue("dead")),
    backoff: yield* idOf(Flaky.enqueue("retry"))
  }
  yield* Echo.await(ids.completed)
  yield* Effect.flip(Flaky.await(ids.dead))
  yield* poll(admin.job(ids.backoff), (job) => job.attempts === 1)
  yield* poll(admin.schedules, ({ schedules }) => schedules.some(({ name }) => name === "yearly"))
  yield* Counter.ask("one", "Add", { amount: 1 })
  return ids
}).pipe(
  Effect.provide(WorkerPool.layer(pools({ mended: false }))),
  Effect.provide(Layer.provideMerge(CounterLive, Actor.layer({ mode: "single" })))
)

/** Claims as a worker would that then dies. */
const abandon = (name, limits) =>
  JobStore.JobStore.use(({ worker }) =>
    worker.settleAndClaim("default", [], {
      slots: 1,
      suspect: false,
      names: [{ name, limits, lease: 1, batchSize: 1, slots: 1, promptSlots: 1 }]
    })
  )

const leave = Effect.fnUntraced(function* (worked) {
  const admin = yield* Admin.Admin
  const dedupe = { key: "latest", onConflict: "replace" }
  const running = yield* idOf(Echo.enqueue(text("running"), { dedupe }))
  yield* abandon("echo", {})
  const lastStep = (yield* Step.enqueueAll([1, 2, 3])).at(-1).id
  yield* abandon("step", { ordered: true })
  const ids = {
    ...worked,
    running,
    lastStep,
    successor: yield* idOf(Echo.enqueue(text("successor"), { dedupe })),
    ready: yield* idOf(Echo.enqueue(text("ready"), { priority: -1 })),
    delayed: yield* idOf(Echo.enqueue(text("delayed"), { runAt: never })),
    cancelled: yield* idOf(Echo.enqueue(text("cancelled"))),
    paused: yield* idOf(Held.enqueue())
  }
  yield* Echo.cancel(ids.cancelled)
  yield* admin.pause("paused")
  yield* admin.overrideLimits("echo", { maxConcurrency: 2 })
  yield* Effect.provide(
    Effect.andThen(
      Counter.tell("one", "Add", { amount: 10 }),
      Counter.tell("one", "Add", { amount: 100 }, { delay: "5 seconds" })
    ),
    Actor.layer({ mode: "client" })
  )
  return { ...ids, blocked: yield* idOf(Gather.enqueue(undefined, { after: [ids.completed, running, ids.delayed] })) }
})

const workStateful = Effect.gen(function* () {
  const admin = yield* Admin.Admin
  const dedupe = { key: "event", onConflict: "ignore", keepFor: "36000 days" }
  const paid = yield* idOf(Pay.enqueue(payment("a"), { dedupe }))
  yield* Pay.await(paid)

  const [holder, held] = (yield* Entry.enqueueAll([1, 2])).map(({ id }) => id)
  const exported = yield* idOf(Export.enqueue())
  const sum = yield* idOf(Sum.enqueue(undefined, { after: [exported, holder] }))
  yield* Effect.flip(Entry.await(holder))
  yield* Export.await(exported)

  yield* Effect.flip(Order.execute({ id: "refused" }))
  for (const id of ["sleeping", "parent"]) yield* Order.execute({ id }, { discard: true })
  const suspended = (workflow, id) =>
    poll(
      Effect.flatMap(workflow.executionId({ id }), (executionId) => workflow.poll(executionId)),
      (result) => result.value?._tag === "Suspended"
    )
  yield* Effect.all([suspended(Order, "sleeping"), suspended(Order, "parent"), suspended(Parcel, "parent")])
  const runs = {
    failed: yield* jobIdOf(Order, "refused"),
    sleeping: yield* jobIdOf(Order, "sleeping"),
    parent: yield* jobIdOf(Order, "parent")
  }
  yield* poll(admin.count({ queue: "stateful" }), ({ running }) => running === 0)

  yield* Seat.ask("1A", "Hold", { holder: Redacted.make("first") })
  yield* Seat.tell("1A", "Hold", { holder: Redacted.make("expired") }, { runAt: never, timer: "expiry" })
  return { paid, holder, held, sum, ...runs }
}).pipe(
  Effect.provide(stateful.statefulWorkers({ mended: false })),
  Effect.provide(Layer.provideMerge(stateful.SeatLive, Actor.layer({ mode: "single" })))
)

const leaveStateful = Effect.fnUntraced(function* (worked) {
  yield* pack("sleeping", "early")
  yield* Tenant.set("b", { maxConcurrency: 3 })
  yield* Pay.schedule("c", { cron: "0 0 1 1 *", timeZone: "Asia/Tokyo", catchUp: "none", payload: payment("c") })
  return { ...worked, unpaid: yield* idOf(Pay.enqueue(payment("b"))), renamed: yield* idOf(Bill.enqueue("d")) }
})

const fill = (store) =>
  Effect.gen(function* () {
    const worked = yield* workStateful
    return { ...(yield* Effect.flatMap(work, leave)), stateful: yield* leaveStateful(worked) }
  }).pipe(Effect.provide(Layer.provideMerge(Layer.merge(Admin.layer, Workflows.layer), store)), Effect.runPromise)

const hasEnded = (pid) => {
  try {
    return !process.kill(pid, 0)
  } catch {
    return true
  }
}

const options = { encryption, retention: Infinity }
const folder = resolve(process.argv[2])
mkdirSync(folder)
await scoped(async () => {
  const { url } = await startPostgres()
  const postgres = await fill(PgStore.layerUrl(url, options))
  const dump = await run("pg_dump", ["--inserts", "--no-owner", url])
  // Without psql's own commands, any client can load it.
  writeFileSync(join(folder, "postgres.sql"), dump.replace(/^\\(un)?restrict .*\n/gm, ""))

  const directory = tempFolder()
  const embedded = await fill(EmbeddedStore.layer({ directory, ...options }))
  const server = parseInt(readFileSync(join(directory, "server.lock"), "utf8"))
  await until(() => hasEnded(server))
  await run("tar", [
    "-czf",
    join(folder, "embedded.tar.gz"),
    "--owner=0",
    "--group=0",
    "--numeric-owner",
    "-C",
    directory,
    "pgdata"
  ])
  writeFileSync(join(folder, "ids.json"), `${JSON.stringify({ postgres, embedded }, null, 2)}\n`)
})
