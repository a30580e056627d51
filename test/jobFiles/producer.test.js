/* A program that only pushes: what it loads and opens, and pushing with no job files. */
import { connect, start } from "millrace/app"
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { beforeAll, describe, expect, it } from "vitest"
import { needs, query, root, until } from "../support/index.js"
import { configFile, makeProject, openApp, projectWith } from "./support.js"

const script = `import { connect } from "millrace/app"
const { queue, db } = await connect()
const { id, status } = await queue.push("a", 1)
console.log(status)
if (process.env.MORE) console.log((await db.raw("select 1 as n")).rows[0].n, await queue.wait(id, { timeoutMs: 50 }).catch((e) => e.name))`

const files = { "push.js": script, "jobs/broken.js": "throw new Error('loaded')" }

it("a script that has used the embedded database ends by itself", async () => {
  const { node } = await projectWith({ a: "{ handler() {} }" }, { database: { embedded: "data" } }, files)
  expect(await node("push.js", { env: { MORE: "1" } })).toMatchObject({ code: 0, stdout: "inserted\n1 TimeoutError\n" })
})

describe.runIf(needs("postgres"))("on PostgreSQL", () => {
  it("a script that pushes one job loads only that file, opens one connection and ends by itself", async () => {
    const { node, url, folder, write } = await projectWith({ a: "{ handler() {} }" }, {}, files)
    // This one also makes the tables.
    expect(await node("push.js", { env: { MORE: "1" } })).toMatchObject({
      code: 0,
      stdout: "inserted\n1 TimeoutError\n"
    })

    write({
      "count.js": `import { Socket } from "node:net"
        const { connect } = Socket.prototype
        Socket.prototype.connect = function (...args) { console.log("connecting"); return connect.apply(this, args) }
        await import("./push.js")`
    })
    const IMPORT_LOG = join(folder, "imports")
    const execArgv = ["--import", join(root, "test/support/imports.js")]
    expect(await node("count.js", { execArgv, env: { IMPORT_LOG } })).toMatchObject({
      code: 0,
      stdout: "connecting\ninserted\n"
    })
    const loaded = readFileSync(IMPORT_LOG, "utf8").split("\n")
    expect(loaded.filter((each) => /\/(tsx|knex|pg)\/|engine\/(Supervisor|pool\/Pool)/.test(each))).toEqual([])
    expect(await query(url, "select count(*)::int from millrace.jobs")).toEqual([{ count: 2 }])
  })

  describe("with no job files", () => {
    let app, worker, project
    beforeAll(async () => {
      project = await projectWith(
        {
          plain: "{ queue: 'mail', handler: ({ payload }) => payload + 1 }",
          keyed: "{ perKey: { key: (p) => p.user, ordered: true }, handler() {} }",
          limited: "{ perKey: { key: (p) => p.user, maxConcurrency: 1 }, handler() {} }",
          changed: "{ version: 2, upgrade: { 1: (old) => ({ n: old }) }, handler: ({ payload }) => payload }"
        },
        { jobs: { workerPoolSize: 0 } }
      )
      worker = await openApp(start, project)
      app = await openApp(
        connect,
        makeProject({ "millrace.config.js": configFile({ database: { connection: project.url } }) })
      )
      await until(() =>
        Promise.all(["plain", "keyed"].map((name) => app.queue.pushAll(name, [], { key: 1 }))).catch(() => false)
      )
    })

    it("pushes to the names that workers have declared", async () => {
      expect(await app.queue.wait((await app.queue.push("plain", 1)).id)).toBe(2)
      expect(await app.queue.wait((await app.queue.push("changed", 5, { version: 1 })).id)).toEqual({ n: 5 })
      const [{ id }] = await app.queue.pushAll("keyed", [{ user: 7 }], ({ user }) => ({ key: user }))
      await app.queue.wait(id)
      expect((await project.rows()).find((row) => row.id === id)).toMatchObject({ key: "7" })
      await app.queue.wait((await app.queue.push("limited", { user: 7 }, { key: 7 })).id)
    })

    it("refuses what it cannot know", async () => {
      await expect(app.queue.push("plian")).rejects.toThrow("The nearest is 'plain'")
      await expect(app.queue.push("keyed", {})).rejects.toThrow("give the key")
      await expect(app.queue.push("limited", {})).rejects.toThrow("give the key")
      await expect(app.queue.schedule("limited", "a", { cron: "@daily" })).rejects.toThrow("give the key")
      await expect(app.queue.push("changed", {})).rejects.toThrow("give the version")
      await expect(app.events.emit("paid")).rejects.toThrow("needs the job files")
      await expect(worker.queue.push("keyed", { user: 1 }, { key: 2 })).rejects.toThrow("come from jobs/keyed.js")
    })
  })
})
