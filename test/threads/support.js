import * as PgClient from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as ManagedRuntime from "effect/ManagedRuntime"
import * as Redacted from "effect/Redacted"
import * as References from "effect/References"
import { Threads, WorkerPool } from "millrace"
import { PgStore } from "millrace/postgres"
import { defer, migratedDatabase, query, until } from "../support/index.js"

export const onPostgres = (url, settings) =>
  Layer.provideMerge(PgStore.layer(), PgClient.layer({ url: Redacted.make(url), ...settings }))

const queueOf = ({ job }) => job?.queue ?? "default"

/** Works `configs` until clean-up, on `store` or else a new PostgreSQL database with a table `marks`. */
export async function startApp(configs, { store, client, threads, pool, around = Layer.empty } = {}) {
  const url = store ? undefined : await migratedDatabase()
  if (url) await query(url, "create table marks (mark_text text)")
  const queues = new Set(configs.map(queueOf))
  const logs = []
  const logger = Logger.make(({ cause, date, fiber, logLevel, message }) => {
    logs.push({ level: logLevel, message, cause, date, annotations: fiber.getRef(References.CurrentLogAnnotations) })
  })
  const runtime = ManagedRuntime.make(
    WorkerPool.layer(
      [...queues].map((queue) =>
        WorkerPool.named(
          queue,
          configs.filter((config) => queueOf(config) === queue),
          pool
        )
      )
    ).pipe(
      Layer.provideMerge(Threads.layer({ size: 1, ...threads })),
      Layer.provideMerge(store ?? onPostgres(url, client)),
      Layer.provideMerge(Layer.merge(Logger.layer([logger]), around))
    )
  )
  const stop = defer(() => runtime.dispose())
  await runtime.runPromise(Effect.void)

  /** The logs whose first value is `what`. */
  const logged = (what) => logs.filter(({ message }) => message[0] === what)
  const enqueue = async ({ job }, payload) => (await runtime.runPromise(job.enqueue(payload))).id
  /** The job's result, or its `JobFailed`. */
  const outcome = ({ job }, id) => runtime.runPromise(Effect.catchTag(job.await(id), "JobFailed", Effect.succeed))
  return {
    url,
    logs,
    logged,
    stop,
    enqueue,
    outcome,
    run: (effect) => runtime.runPromise(effect),
    call: async (config, payload) => outcome(config, await enqueue(config, payload)),
    heard: (what, count = 1) => until(() => logged(what).length >= count && logged(what)),
    row: async (id) => (await query(url, "select * from millrace.jobs where id = $1", [id]))[0],
    marks: async () => (await query(url, "select mark_text from marks order by 1")).map((row) => row.mark_text)
  }
}
