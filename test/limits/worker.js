// A worker process that runs whichever pool it is sent, and reports what ran in it. See fleet.js.
import * as PgClient from "@effect/sql-pg/PgClient"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import { Recurring, Retry, WorkerConfig, WorkerPool } from "millrace"
import { EmbeddedStore } from "millrace/embedded"
import { PgStore } from "millrace/postgres"
import { machineTime, makeJob } from "./jobs.js"

let runs = []

const work = (payload, { id, number }, report) =>
  Effect.suspend(() => {
    const run = { id, payload, attempt: number, pid: process.pid, start: machineTime() }
    runs.push(run)
    if (report) process.send({ type: "started", ...run })
    const wait = payload.hang ? Effect.never : payload.sleep ? Effect.sleep(payload.sleep) : Effect.void
    const end = payload.fail && number === 1 ? Effect.fail(new Retry({ reason: "asked to", delay: 5 })) : Effect.void
    return Effect.ensuring(
      Effect.andThen(wait, end),
      Effect.sync(() => {
        run.end = machineTime()
        if (report === "ends too") process.send({ type: "ended", run })
      })
    )
  })

function toPool({ name, job: options, config, pool, mode, cron, loop, report }) {
  const job = makeJob(name, options)
  const each = (claim) => Effect.andThen(work(claim.payload, claim.attempt, report), claim.ack())
  const single = mode === "transactional" ? WorkerConfig.transactional : WorkerConfig.make
  const members = [
    mode === "batched"
      ? WorkerConfig.batched(job, (claims) => Effect.forEach(claims, each), { batchSize: 4 })
      : single(job, (payload, attempt) => work(payload, attempt, report), config),
    cron && Recurring.cron(job, { ...cron, payload: (tick) => ({ n: DateTime.toEpochMillis(tick) }) }),
    loop && Recurring.continuous(`${name} loop`, work({ sleep: 5 }, { id: "loop" }, report), loop)
  ]
  return WorkerPool.named(name, members.filter(Boolean), pool)
}

const toStore = ({ url, directory, retention }) =>
  directory
    ? EmbeddedStore.layer({ directory, retention })
    : Layer.provideMerge(PgStore.layer({ retention }), PgClient.layer({ url: Redacted.make(url) }))

let stop
process.on("message", (message) => {
  if (message.type === "stop") return stop()
  const pools = (message.names ?? [message.name]).map((name) => toPool({ ...message, name }))
  const stopped = new Promise((resolve) => (stop = resolve))
  const shutdown = Effect.andThen(
    Effect.promise(() => stopped),
    WorkerPool.shutdown(pools)
  )
  const running = Effect.all([WorkerPool.run(pools), shutdown], { concurrency: 2 })
  void Effect.runPromise(Effect.provide(running, toStore(message))).then(() => {
    process.send({ type: "stopped", round: message.round, runs })
    runs = []
  })
})
process.send({ type: "ready" })
