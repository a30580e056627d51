/* The app that `connect` gives, which pushes jobs and runs none. */
import { connect, start } from "millrace/app"
import { beforeAll, describe, expect, it } from "vitest"
import { needs } from "../support/index.js"
import { openApp, projectWith } from "./support.js"

describe.runIf(needs("postgres"))("connect", () => {
  let app, project
  beforeAll(async () => {
    project = await projectWith({
      "send-receipt": "{ handler() {} }",
      poll: "{ schedule: 'continuous', handler() {} }"
    })
    app = await openApp(connect, project)
  })
  const rowOf = async ({ id }) => (await project.rows()).find((row) => row.id === id)

  it("pushes plain JSON with its options, and works no jobs", async () => {
    const first = await app.queue.push("send-receipt", { orderId: 7 }, { priority: -1 })
    const timed = await app.queue.push("send-receipt", 1, { runAt: "2999-01-01T01:00:00+01:00" })
    const delayed = await app.queue.push("send-receipt", 1, { delayMs: 3_600_000 })
    expect(await rowOf(first)).toMatchObject({ state: "waiting", payload: { orderId: 7 }, priority: -1 })
    expect((await rowOf(timed)).run_at).toEqual(new Date("2999-01-01T00:00:00Z"))
    expect((await rowOf(delayed)).run_at - Date.now()).toBeGreaterThan(3_500_000)
    await expect(app.queue.push("send-receipt", 1, { after: ["999"] })).rejects.toThrow("there is no job 999")
  })

  it("answers with the live job for a duplicate", async () => {
    const push = (onConflict) => app.queue.push("send-receipt", 1, { dedupe: { key: "k", onConflict } })
    const { id } = await push("ignore")
    expect([await push("ignore"), await push("replace")]).toEqual([
      { id, status: "duplicate" },
      { id, status: "replaced" }
    ])
  })

  it("stores and removes a schedule, with a transaction", async () => {
    const keys = async () => (await app.db("millrace.schedule").select("name")).map(({ name }) => name.split("\n")[1])
    const daily = { cron: "@daily", timeZone: "Asia/Tokyo", payload: { orderId: 7 } }
    await app.db.transaction(() => app.queue.schedule("send-receipt", "kept", daily))
    const rolledBack = app.db.transaction(async (trx) => {
      await app.queue.schedule("send-receipt", "lost", { ...daily, trx })
      await app.queue.unschedule("send-receipt", "kept")
      throw new Error("roll back")
    })
    await expect(rolledBack).rejects.toThrow("roll back")
    await expect(app.queue.schedule("send-receipt", "k", { ...daily, timezone: "UTC" })).rejects.toThrow("timeZone?")
    await expect(app.queue.schedule("send-receipt", "k", { cron: "daily" })).rejects.toThrow("is not valid")
    await expect(app.queue.schedule("poll", "k", daily)).rejects.toThrow("continuous")
    expect(await keys()).toEqual(["kept"])
    await app.queue.unschedule("send-receipt", "kept")
    expect(await keys()).toEqual([])
  })

  it("pushes all or nothing", async () => {
    const before = await project.rows()
    await expect(app.queue.pushAll("send-receipt", [1, 2n])).rejects.toThrow("BigInt")
    expect(await project.rows()).toEqual(before)
  })

  it.each([
    [["send-reciept"], "There is no job named 'send-reciept'. The nearest is 'send-receipt'."],
    [["poll"], "'poll' is a continuous job"],
    [["send-receipt", 1, { delay: 5 }], "delay is not an option. Did you mean delayMs?"],
    [["send-receipt", 1, { runAt: "01/02/2030" }], "an ISO 8601 time with its offset"],
    [["send-receipt", 1, { runAt: "2030-01-02T09:00" }], "an ISO 8601 time with its offset"],
    [["send-receipt", 1, { trx: {} }], "trx must be a transaction of Knex"],
    [["send-receipt", "x".repeat(2 ** 20)], "the limit is 1 MiB"]
  ])("refuses a bad push (%#)", async (push, message) => {
    await expect(app.queue.push(...push)).rejects.toThrow(message)
  })

  it.each([
    ["queue.wait", ["1", { x: 1 }], "x is not an option"],
    ["queue.wait", ["1", 5000], "the options must be an object"],
    ["queue.push", ["send-receipt", 1, {}, { x: 1 }], "queue.push takes (name, payload, options)"],
    ["queue.push", ["send-receipt", 1, new Date()], "the options must be an object"],
    ["queue.pushAll", ["send-receipt", [1], { x: 1 }], "x is not an option"],
    ["queue.cancel", ["1", { x: 1 }], "x is not an option"],
    ["events.emit", ["e", 1, { delayMs: 1 }], "delayMs is not an option"],
    ["cache.get", ["a", { x: 1 }], "cache.get takes (key)"],
    ["cache.delete", ["a", "b"], "cache.delete takes (key)"],
    ["files.read", ["a", { flag: "w+" }], "the encoding must be a name"],
    ["files.write", ["a", "", { flag: "a" }], "files.write takes (path, data)"],
    ["files.list", [".", { recursive: false }], "files.list takes (folder)"],
    ["files.exists", ["a", { x: 1 }], "files.exists takes (path)"],
    ["files.delete", ["a", { recursive: true }], "files.delete takes (path)"],
    ["mail.send", [{ to: "a@example.com" }, { x: 1 }], "mail.send takes (message)"],
    ["mail.send", [{ to: "a@example.com", attachment: [] }], "Did you mean attachments?"]
  ])("refuses what %s does not know (%#)", async (name, args, message) => {
    const [service, method] = name.split(".")
    await expect(app[service][method](...args)).rejects.toThrow(message)
  })

  it("refuses what connect, start and stop do not know", async () => {
    await expect(connect({ cwd: project.folder })).rejects.toThrow("connect: cwd is not an option")
    await expect(start(project.folder)).rejects.toThrow("start: the options must be an object")
    await expect(app.stop({ timeoutMs: 1 })).rejects.toThrow("app.stop takes no options")
  })

  it("lets a call be passed to map, and stop be a listener", async () => {
    const other = await openApp(connect, project)
    await other.cache.set("b", 2)
    expect(await Promise.all(["a", "b"].map(other.cache.get))).toEqual([undefined, 2])
    await other.stop("SIGTERM", 15)
    await expect(other.cache.get("b")).rejects.toThrow("The app has been stopped.")
  })

  it("ends waits and refuses calls once stopped", async () => {
    const other = await openApp(connect, project)
    const { db, queue } = other
    const waiting = queue.wait((await queue.push("send-receipt")).id).catch((error) => error.message)
    await other.stop()
    expect(await waiting).toBe("The app has been stopped.")
    await expect(queue.push("send-receipt")).rejects.toThrow("The app has been stopped.")
    await expect(db.raw("select 1")).rejects.toThrow("The app has been stopped.")
  })

  it("lets a job file import the module that awaits it, and lets the process end after stop", async () => {
    const { node } = await projectWith(
      {},
      {},
      {
        "app.js": 'import { connect } from "millrace/app"\nexport const app = await connect()',
        "jobs/a.js": 'import "../app.js"\nexport default { handler() {} }',
        "main.js": `import { app } from "./app.js"
        console.log((await app.queue.push("a")).status, (await app.db.raw("select 1 as n")).rows)
        await app.stop()`
      }
    )
    expect(await node("main.js")).toMatchObject({ code: 0, stdout: "inserted [ { n: 1 } ]\n" })
  })
})
