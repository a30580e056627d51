import { resolvePools } from "#internal/engine/config.js"
import { loadJobFiles } from "#internal/jobFiles/catalog.js"
import { loadSettings } from "#internal/jobFiles/config.js"
import { findRoot } from "#internal/jobFiles/loader.js"
import { poolsOf } from "#internal/jobFiles/pools.js"
import { Effect } from "effect"
import { availableParallelism } from "node:os"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { tempFolder } from "../support/index.js"

const url = "postgres://app@127.0.0.1/app"
const load = (files, env = {}) => Effect.runPromise(loadSettings(tempFolder(files), env))
const configured = (config, env, file = "millrace.config.js") =>
  load({ [file]: `export default ${JSON.stringify(config)}` }, env)
const failure = (settings) => settings.then(() => expect.unreachable("it was accepted")).catch((error) => error)

describe("the config", () => {
  it("is optional, and has defaults", async () => {
    const settings = await load({})
    expect(settings).toMatchObject({
      database: { _tag: "Embedded", directory: join(settings.root, ".millrace") },
      driver: "knex",
      workerPoolSize: Math.max(1, availableParallelism() - 1),
      concurrency: 10,
      staleTimeoutMs: 300_000,
      retentionMs: undefined,
      filesRoot: join(settings.root, "storage")
    })
  })

  it("gives the pools their poll interval", async () => {
    const settings = await load({
      "millrace.config.js": "export default { jobs: { pollIntervalMs: 250 } }",
      "jobs/a.js": "export default { handler() {} }"
    })
    const pools = poolsOf({ settings }, await Effect.runPromise(loadJobFiles(settings)), true)
    expect(await Effect.runPromise(resolvePools(pools))).toMatchObject([{ pollInterval: 250 }])
  })

  it.each(["postgres://u:p@/db?host=/cloudsql/a:b:c", "postgres://db.example/prod?user=app@corp"])(
    "takes the URL %s",
    async (DATABASE_URL) => {
      expect((await load({}, { DATABASE_URL })).database.connection).toEqual({ connectionString: DATABASE_URL })
    }
  )

  it.each(["/", "?", "#"])("refuses a password with a bare %s, and does not show it", async (character) => {
    const connectionString = `postgres://app:42${character}Xk9+s@db.example/prod`
    for (const connection of [connectionString, { connectionString }]) {
      const { message } = await failure(configured({ database: { connection } }))
      expect(message).toContain("percent-encoded")
      expect(message).not.toContain("Xk9")
    }
  })

  it.each([
    ["millrace.config.js", "\uFEFFmodule.exports = {\r\n  jobs: { concurrency: 3 }\r\n}\r\n"],
    ["millrace.config.ts", "const concurrency: number = 3\nexport default { jobs: { concurrency } }"],
    ["millrace.config.mjs", "export default { jobs: { concurrency: await 3 } }"],
    ["arcway.config.js", "export default { jobs: { concurrency: 3 } }"]
  ])("is read from %s", async (file, text) => {
    expect((await load({ [file]: text })).concurrency).toBe(3)
  })

  it("names the database by connection, else its embedded folder, else DATABASE_URL", async () => {
    const env = { DATABASE_URL: url }
    const database = async (section) => (await configured({ database: section }, env)).database
    expect((await database({ connection: `${url}2`, embedded: "x" })).connection.connectionString).toBe(`${url}2`)
    expect((await database({ connection: { host: "db" } })).connection).toEqual({ host: "db" })
    expect((await database({ embedded: "data" })).directory).toMatch(/data$/)
    expect((await database({ connection: "" })).connection.connectionString).toBe(url)
  })

  it("refuses production with no database named, unless the embedded one is asked for", async () => {
    const env = { NODE_ENV: "production", DATABASE_URL: "" }
    await expect(load({}, env)).rejects.toThrow(/no database is named.*embedded: "folder"/)
    expect((await configured({ database: { embedded: "data" } }, env)).database._tag).toBe("Embedded")
    expect((await configured({ jobs: { driver: "memory" } }, env)).database._tag).toBe("Unnamed")
  })

  it.each(["staging", "prod", "Production"])("takes NODE_ENV=%s for production", async (NODE_ENV) => {
    await expect(load({}, { NODE_ENV })).rejects.toThrow(`NODE_ENV is '${NODE_ENV}' and no database is named`)
    await expect(configured({ database: { connection: "", embedded: "data" } }, { NODE_ENV })).rejects.toThrow(
      "database.connection is empty"
    )
  })

  it("falls back on the embedded database only if .env names no other, or in a test", async () => {
    const named = { ".env": `DATABASE_URL=${url}` }
    await expect(load(named)).rejects.toThrow(".env sets DATABASE_URL")
    await expect(load(named, { NODE_ENV: "development", DATABASE_URL: "" })).rejects.toThrow(".env sets DATABASE_URL")
    const other = { ".env": `JOBS_URL=${url}` }
    const config = "export default { database: { connection: process.env.JOBS_URL } }"
    await expect(load({ ...other, "millrace.config.js": config })).rejects.toThrow(".env sets JOBS_URL")
    for (const settings of [
      await load(named, { NODE_ENV: "test" }),
      await load(other),
      await load({ ".env": `DATABASE_URL=\n# DATABASE_URL=${url}\n` }),
      await load({ ".env/bin/python": "" })
    ]) {
      expect(settings.database).toMatchObject({ _tag: "Embedded", implicit: true })
    }
  })

  it("lists every problem with the file and the fix", async () => {
    const config = { databse: {}, jobs: { driver: "redis", concurrency: "5", workerPoolsize: 1 }, server: {} }
    expect((await failure(configured(config))).problems).toEqual([
      "millrace.config.js: databse is not an option. Did you mean database?",
      "millrace.config.js: jobs.workerPoolsize is not an option. Did you mean jobs.workerPoolSize?",
      "millrace.config.js: server is not an option; the options are database, jobs, limits, mail, redis, files, setup, teardown, around, logger.",
      `millrace.config.js: jobs.driver must be "knex" or "memory", but is 'redis'.`,
      "millrace.config.js: jobs.concurrency must be a whole number from 1 to 2147483647, but is '5'."
    ])
  })

  it("never repeats a password", async () => {
    const bad = "mysql://app:hunter2@db/app"
    const errors = await Promise.all([
      failure(configured({ database: { connection: bad }, mail: { url: bad }, redis: bad })),
      failure(load({}, { DATABASE_URL: bad }))
    ])
    expect(errors.map(({ problems }) => problems.length)).toEqual([3, 1])
    expect(errors.join()).not.toContain("hunter2")
  })

  it("ignores what is not ours in an Arcway config, but not a misspelling", async () => {
    const config = { server: { port: 3000 }, database: { client: "postgres", connection: url, dir: "migrations" } }
    expect((await configured(config, {}, "arcway.config.js")).ignored).toEqual(["database.dir"])
    await expect(configured({ database: { conection: url } }, {}, "arcway.config.js")).rejects.toThrow("Did you mean")
  })

  it("refuses two config files, one that does not load and one that exports nothing", async () => {
    await expect(load({ "millrace.config.js": "", "millrace.config.ts": "" })).rejects.toThrow("Keep one")
    await expect(load({ "millrace.config.js": "\nexport default {,}" })).rejects.toThrow(
      "millrace.config.js:2 does not load"
    )
    await expect(load({ "millrace.config.js": "export default () => ({})" })).rejects.toThrow("must export an object")
  })
})

describe("the project's root", () => {
  it("is found from any folder inside, and never beyond a package.json", () => {
    const folder = tempFolder({
      "package.json": "{}",
      "millrace.config.js": "",
      "src/jobs/list.js": "",
      "bare/package.json": "{}",
      "bare/jobs/billing/a.js": "",
      "other/package.json": "{}"
    })
    expect(findRoot(join(folder, "src/jobs"))).toBe(folder)
    expect(findRoot(join(folder, "bare/jobs/billing"))).toBe(join(folder, "bare"))
    expect(findRoot(join(folder, "other"))).toBeUndefined()
  })
})
