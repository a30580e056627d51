import { start } from "millrace/app"
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { needs, query, startRedis, until } from "../../support/index.js"
import { startSmtp } from "../smtp.js"
import { call, openApp, projectWith } from "../support.js"

const overdue = `{ staleTimeout: 1500, handler: async (ctx) => {
  const { db, queue, events, cache, files, mail, redis, signal, payload } = ctx
  await once(signal, "abort")
  const calls = await Promise.allSettled([
    db.raw("select 1"), db.transaction(async () => {}), queue.push("next"), queue.wait("1"), events.emit("e"),
    cache.get("a"), files.write("a", ""), mail.send({ to: "a@example.com" }), redis.ping()
  ])
  process.getBuiltinModule("fs").writeFileSync(payload, calls.map(({ status }) => status).join())
  return "late"
} }`

const stuck = `{ staleTimeout: 1500, handler: ({ db, queue }) => db.transaction(async (trx) => {
  await trx.raw("select pg_advisory_xact_lock(1)")
  await queue.push("next", "never committed")
  await new Promise(() => {})
}) }`

describe.runIf(needs("postgres", "redis"))("the services", () => {
  it.each([0, 1])("refuse a task that has timed out, with a workerPoolSize of %i", async (workerPoolSize) => {
    const jobs = { overdue, stuck, next: "{ handler: async ({ db }) => (await db.raw('select 1 as n')).rows }" }
    const mail = { outbox: "outbox", from: "app@example.com" }
    const project = await projectWith(jobs, {
      jobs: { workerPoolSize },
      mail,
      redis: { url: (await startRedis()).url }
    })
    const app = await openApp(start, project)
    const report = join(project.folder, "report")

    const endings = await Promise.all(
      [call(app, "overdue", report), call(app, "stuck")].map((job) => job.catch((e) => e))
    )
    const timedOut = { state: "dead", reason: expect.stringContaining("time limit") }
    expect(endings).toMatchObject([timedOut, timedOut])
    expect(readFileSync(report, "utf8").split(",")).toEqual(Array(9).fill("rejected"))
    await until(async () => (await query(project.url, "select pg_try_advisory_lock(1) as free"))[0].free)
    expect(await call(app, "next")).toEqual([{ n: 1 }])
    expect((await project.rows()).map(({ name }) => name).toSorted()).toEqual(["next", "overdue", "stuck"])
  })

  it("are built in a thread from the same config, and kept for its later jobs", async () => {
    const smtp = await startSmtp()
    const receipt = `{ handler: async ({ db, mail, files, payload }) => {
      await mail.send({ to: "a@example.com", subject: "Receipt " + payload, html: "<p>Thank you.</p>" })
      await files.write("receipts/" + payload, "paid")
      const { rows } = await db.raw("select pg_backend_pid() as pid")
      await db.destroy()
      return [threadId, rows[0].pid]
    } }`
    const project = await projectWith({ receipt })
    const { pathname, hostname, port, username } = new URL(project.url)
    const connection = JSON.stringify({ host: hostname, port, user: username, database: pathname.slice(1) })
    project.write({
      "millrace.config.js": `export default {
        database: { connection: { ...${connection}, password: async () => ${JSON.stringify(new URL(project.url).password)} } },
        jobs: { workerPoolSize: 1 },
        mail: { url: "${smtp.url}", from: "app@example.com" }
      }`
    })
    const app = await openApp(start, project)
    const first = await call(app, "receipt", 1)
    expect(await call(app, "receipt", 2)).toEqual(first)
    expect(smtp.received.map(({ text }) => /Subject: .*/.exec(text)[0])).toEqual([
      "Subject: Receipt 1",
      "Subject: Receipt 2"
    ])
    expect(existsSync(join(project.folder, "storage/receipts/2"))).toBe(true)
  })

  it("are loaded only when they are used", async () => {
    const main = `import { start } from "millrace/app"
      import { createRequire } from "node:module"
      const loaded = () => ["knex", "redis"].filter((name) =>
        Object.keys(createRequire(import.meta.url).cache).some((path) => path.includes("/node_modules/" + name + "/")))
      const app = await start()
      await app.queue.wait((await app.queue.push("a")).id)
      console.error(loaded(), app.db && loaded())
      await app.stop()`
    const config = { jobs: { workerPoolSize: 0 }, redis: { url: (await startRedis()).url } }
    const project = await projectWith({ a: "{ handler({ log, payload }) {} }" }, config, { "main.js": main })
    expect(await project.node("main.js")).toMatchObject({ code: 0, stderr: "[] [ 'knex' ]\n" })
  })
})
