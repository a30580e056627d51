// node test/stored/make.js FOLDER: stores jobs in every state with this version, as a PostgreSQL dump and as an embedded
// folder. Run it once for each release that changes the format. A fixture is never made again.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { join, resolve } from "node:path"
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, Redacted, Schedule } from "effect"
import { Admin, JobStore, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"
import { EmbeddedStore } from "millrace/embedded"
import { PgStore } from "millrace/postgres"
import { scoped } from "../support/cleanup.js"
import { tempFolder } from "../support/folders.js"
import { startPostgres } from "../support/postgres.js"
import { run } from "../support/processes.js"
import { until } from "../support/until.js"
import { awkward, Counter, CounterLive, Echo, Flaky, Gather, Held, pools, Step, text } from "./application.js"

const idOf = (enqueue) => Effect.map(enqueue, ({ id }) => id)

const work = Effect.gen(function* () {
  const admin = yield* Admin.Admin
  const ids = {
    completed: yield* idOf(Echo.enqueue(text(awkward))),
    dead: yield* idOf(Flaky.enqueue("dead")),
    backoff: yield* idOf(Flaky.enqueue("retry"))
  }
  yield* Echo.await(ids.completed)
  yield* Effect.flip(Flaky.await(ids.dead))
  yield* Effect.repeat(admin.job(ids.backoff), { until: (job) => job.attempts === 1, schedule: Schedule.spaced(20) })
  yield* Effect.repeat(admin.schedules, {
    until: ({ schedules }) => schedules.length === 1,
    schedule: Schedule.spaced(20)
  })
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
    delayed: yield* idOf(Echo.enqueue(text("delayed"), { runAt: "2999-01-01T00:00:00Z" })),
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

const fill = (store) =>
  Effect.runPromise(Effect.provide(Effect.flatMap(work, leave), Layer.provideMerge(Admin.layer, store)))

const hasEnded = (pid) => {
  try {
    return !process.kill(pid, 0)
  } catch {
    return true
  }
}

const folder = resolve(process.argv[2])
mkdirSync(folder)
await scoped(async () => {
  const { url } = await startPostgres()
  const postgres = await fill(Layer.provideMerge(PgStore.layer(), PgClient.layer({ url: Redacted.make(url) })))
  const dump = await run("pg_dump", ["--inserts", "--no-owner", url])
  // Without psql's own commands, any client can load it.
  writeFileSync(join(folder, "postgres.sql"), dump.replace(/^\\(un)?restrict .*\n/gm, ""))

  const directory = tempFolder()
  const embedded = await fill(EmbeddedStore.layer({ directory }))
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
