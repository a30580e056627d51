import { it as effectIt } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Metric from "effect/Metric"
import * as Redacted from "effect/Redacted"
import * as String from "effect/String"
import { MemoryStore, Recurring, Threads, WorkerPool } from "millrace"
import { TestJobs } from "millrace/testing"
import { describe, expect, it } from "vitest"
import { fromSettings, toSettings } from "#internal/threads/clientSettings.js"
import { migratedDatabase, needs, query, run, tempProject } from "../support/index.js"
import { alsoCounting, counting, ending, measuring, metrics, querying, where } from "./fixtures/handlers.js"
import { startApp } from "./support.js"

const runPool = (config, layer) =>
  Effect.runPromise(Effect.provide(WorkerPool.run([WorkerPool.named("default", [config])]), layer))

describe.concurrent("a thread's services", () => {
  it.for([1, 0])("are built once, kept for later jobs, and released at the close (size %i)", async (size) => {
    const app = await startApp([counting, alsoCounting], { store: MemoryStore.layer, threads: { size } })
    expect(app.logged("built")).toHaveLength(size === 0 ? 1 : 0)
    const { threadId } = await app.call(counting, "")
    expect(await app.call(alsoCounting, "")).toEqual({ threadId, uses: 2 })
    await app.stop()
    expect(app.logs.map(({ message }) => message).filter(([, id]) => id === threadId)).toEqual([
      ["built", threadId],
      ["released", threadId]
    ])
  })
})

it("a handler's metrics are the same from a thread as inline", async () => {
  const measure = async (size) => {
    const registry = new Map()
    const around = Layer.succeed(Metric.MetricRegistry, registry)
    const app = await startApp([measuring], { store: MemoryStore.layer, threads: { size }, around })
    await app.call(measuring, "")
    await app.stop()
    return Effect.runSync(Effect.provide(Effect.forEach(Object.values(metrics), Metric.value), around))
  }
  const inline = await measure(0)
  expect(inline).toMatchObject([{ count: 3000n }, { value: 7 }, {}, { sum: 7 }])
  expect(await measure(1)).toEqual(inline)
})

describe.runIf(needs("postgres")).concurrent("a thread's client", () => {
  it("starts with no connection, and keeps to its share of the budget", async () => {
    const app = await startApp([querying, where], { threads: { maxConnections: 3 } })
    const backends = () => query(app.url, "select pid from pg_stat_activity where datname = current_database()")
    const statement = "select pg_backend_pid() as pid, pg_sleep(0.1)::text"
    await app.call(where, "")
    const before = new Set((await backends()).map(({ pid }) => pid))
    const enqueued = await app.run(querying.job.enqueueAll(Array(10).fill(statement)))
    const rows = await Promise.all(enqueued.map(({ id }) => app.outcome(querying, id)))
    const used = new Set(rows.map(({ pid }) => pid))
    expect(used.size).toBeLessThanOrEqual(3)
    expect([...used].filter((pid) => before.has(pid))).toEqual([])
  })

  it("has the application's settings, a password that is an effect included", async () => {
    let asked = 0
    const client = {
      applicationName: "shop",
      transformResultNames: String.snakeToCamel,
      password: Effect.sync(() => Redacted.make(`token ${++asked}`))
    }
    const app = await startApp([querying], { client })
    const row = await app.call(querying, "select current_setting('application_name') as app_name")
    expect(row).toEqual({ appName: "shop" })
  })

  it("is refused at the start if a setting cannot be copied", async () => {
    const client = { transformResultNames: (name) => name.toUpperCase(), onAcquire: Effect.void }
    await expect(startApp([querying], { client })).rejects.toThrow(
      /'querying'.*transformResultNames and onAcquire cannot be copied.*"client" option/
    )
  })

  it("can be the module's own, in TypeScript, under a process started with --input-type", async () => {
    const cwd = tempProject({
      "database.ts": `
        import * as PgClient from "@effect/sql-pg/PgClient"
        import * as Metric from "effect/Metric"
import * as Redacted from "effect/Redacted"
        export enum Word { Hello = "hello" }
        const url = Redacted.make(process.env.DATABASE_URL!)
        export const Database = PgClient.layer({ url, transformResultNames: (name: string) => name.toUpperCase() })`,
      "shout.ts": `
        import * as Effect from "effect/Effect"
        import * as Schema from "effect/Schema"
        import { SqlClient } from "effect/sql/SqlClient"
        import { Job, Threads, WorkerConfig } from "millrace"
        import { Database, Word } from "./database.js"
        export { Database }
        const handler = () => SqlClient.use((sql) => sql\`select \${Word.Hello} as word\`).pipe(
          Effect.map(JSON.stringify),
          Effect.tap(() => Effect.sync(() => console.log("from the thread's console")))
        )
        const config = WorkerConfig.transactional(Job.make("shout", { result: Schema.String }), handler)
        export default Threads.make(import.meta.url, config, { client: Database })`
    })
    const script = `
      import * as Effect from "effect/Effect"
      import * as Layer from "effect/Layer"
      import { Threads, WorkerPool } from "millrace"
      import { PgStore } from "millrace/postgres"
      import { loadModule } from "./node_modules/millrace/dist/internal/threads/load.js"
      const { default: config, Database } = await loadModule(process.cwd() + "/shout.ts")
      const app = WorkerPool.layer([WorkerPool.named("default", [config])]).pipe(
        Layer.provideMerge([Threads.layer(), Layer.provide(PgStore.layer(), Database)])
      )
      const call = Effect.flatMap(config.job.enqueue(), ({ id }) => config.job.await(id))
      console.log(await Effect.runPromise(Effect.provide(call, app)))`
    const env = { DATABASE_URL: await migratedDatabase() }
    const stdout = await run(process.execPath, ["--input-type=module", "--eval", script], { cwd, env })
    expect(stdout).toContain(`from the thread's console\n[{"WORD":"hello"}]`)
  })
})

it("copies a client's secrets and durations as plain data", async () => {
  const config = { url: Redacted.make("postgres://"), password: Effect.die("stays"), idleTimeout: "2 seconds" }
  const copy = fromSettings(structuredClone(toSettings(config).settings), Effect.succeed("asked"))
  expect([Redacted.value(copy.url), copy.idleTimeout]).toEqual(["postgres://", 2000])
  expect(Redacted.value(await Effect.runPromise(copy.password))).toBe("asked")
})

effectIt.effect("TestJobs runs a thread's config inline, under the test clock", () =>
  Effect.gen(function* () {
    const { id } = yield* where.job.enqueue("", { delay: "1 hour" })
    yield* TestJobs.drain([WorkerPool.named("default", [where])], { advance: "1 hour" })
    expect(yield* where.job.await(id)).toBe(0)
  }).pipe(Effect.provide(TestJobs.layer))
)

describe("a mistake is named", () => {
  it("in the options", () => {
    expect(() => Threads.layer({ size: -1, tasks: 2 })).toThrow(/tasks is not an option[^]*size must be a whole number/)
    expect(() => Threads.make("./resize.js", where)).toThrow("moduleUrl must be the module's own import.meta.url")
    expect(() => Threads.make(import.meta.url, Recurring.continuous("poll", Effect.void))).toThrow("always run inline")
  })

  it("when there are no threads", async () => {
    await expect(runPool(where, MemoryStore.layer)).rejects.toThrow("provide Threads.layer()")
  })

  it("when hooks are replaced where a thread cannot see it", async () => {
    const layer = Layer.merge(MemoryStore.layer, Threads.layer())
    await expect(runPool({ ...ending, hooks: {} }, layer)).rejects.toThrow("Set them inside Threads.make")
  })

  it("when the module does not export the config", async () => {
    const config = Threads.make(new URL("fixtures/program.js", import.meta.url).href, where)
    const app = await startApp([config], { store: MemoryStore.layer })
    await app.enqueue(config, "")
    await expect
      .poll(() => app.logs.map(({ message }) => message).join(), { timeout: 30_000 })
      .toContain("Export what Threads.make returns")
  })
})
