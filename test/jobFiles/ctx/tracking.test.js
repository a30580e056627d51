// Tags, progress, kept logs, dedupe windows and alerts, through job files and the commands.
import { connect } from "millrace/app"
import { beforeAll, describe, expect, it } from "vitest"
import { needs, query, until } from "../../support/index.js"
import { call, openApp, projectWith } from "../support.js"

const jobs = {
  row: `{ tags: ({ user }) => ["user:" + user], keepLogs: true, retentionMs: 3_600_000,
    handler: async ({ payload, progress, log, step }) => {
      progress(payload)
      log.info("row", payload)
      await step.run("copy", () => payload)
      if (payload.next === "throw") throw new Error(payload.email)
      if (payload.next === "wait") await step.waitFor("go")
      if (payload.next === "hang") await sleep(60_000, 0, { ref: false })
      return payload
    } }`,
  parent: `{ handler: async ({ step }) => {
    await step.invoke("row", "row", { user: 1, email: ["ada", "example.com"].join("@") })
    await step.waitFor("go")
  } }`,
  held: `{ perKey: { key: String }, handler: () => { throw new Nack({ delayMs: 60_000, hold: "key" }) } }`,
  plain: `{ handler: ({ payload, progress }) => progress(payload === "set" ? new Set() : payload) }`,
  alert: `{ on: "millrace.dead", queue: "alerts", handler: ({ payload }) => payload.name }`
}

describe.runIf(needs("postgres"))("job files", () => {
  let app, project
  beforeAll(async () => {
    project = await projectWith(jobs)
    project.spawn(["run"])
    app = await openApp(connect, project)
  })
  const stdout = async (...args) => (await project.cli(args)).stdout

  it("report progress from a thread, which get and watch show", async () => {
    const payload = { user: 2, next: "wait" }
    const { id } = await app.queue.push("row", payload)
    const states = []
    for await (const status of app.queue.watch(id)) {
      states.push(status.state)
      if (status.progress && status.runAt instanceof Date) await app.queue.signal(id, "go")
    }
    expect(states.at(-1)).toBe("completed")
    expect(await app.queue.get(id)).toMatchObject({ progress: payload, result: payload, errors: [] })
    expect(await stdout("jobs", "show", id)).toMatch(/Tags +user:2\n[^]*Progress\n[^]*Log\n.* Info row \{ user: 2/)
    await expect(call(app, "plain", "set")).rejects.toThrow("The progress was not stored: it is an instance of Set")
  })

  it("raise an alert for a death, in another queue", async () => {
    await expect(call(app, "row", { user: 3, next: "throw" })).rejects.toThrow()
    await until(async () => (await project.rows()).some(({ name, result }) => name === "alert" && result === "row"))
  })

  it("keep a dedupe key after the completion", async () => {
    const push = () => app.queue.push("plain", 1, { dedupe: { key: "event", onConflict: "ignore", keepForMs: 60_000 } })
    const { id } = await push()
    await app.queue.wait(id)
    expect(await push()).toEqual({ id, status: "duplicate" })
  })

  it("are counted, found and cancelled by tag", async () => {
    await app.queue.pushAll("plain", ["Needle", "b"], { tags: ["import:7"], delayMs: 60_000 })
    expect(await app.queue.count({ tag: "import:7" })).toMatchObject({ waiting: 2, completed: 0 })
    expect(await stdout("jobs", "list", "--tag", "import:7", "--search", "needle")).toMatch(/^ID.*\n.*"Needle"\n$/)
    await expect(app.db.transaction(() => app.queue.cancelAll({ tag: "import:7" }))).rejects.toThrow(
      "cannot join a transaction"
    )
    await stdout("push", "plain", "1", "--tag", "import:7", "--delay-ms", "60000")
    await expect(app.queue.cancelAll({})).rejects.toThrow("Say which jobs to cancel")
    await expect(app.queue.cancelAll({ tags: "import:7" })).rejects.toThrow("tags")
    expect(await stdout("jobs", "cancel", "--tag", "import:7")).toBe("Cancelled 3 jobs.\n")
  })

  it("have a hold lifted by the command", async () => {
    await app.queue.push("held", "k")
    await until(async () => (await query(project.url, "select from millrace.hold")).length)
    expect(await stdout("release", "held", "--key", "k")).toBe("Released held.\n")
    expect((await project.cli(["release", "held"])).stderr).toContain("There is no hold on 'held'")
  })

  it("leave no copy of an erased payload in any table", async () => {
    const email = "ada@example.com"
    const pushed = await app.queue.pushAll(
      "row",
      ["return", "wait", "hang"].map((next) => ({ user: 1, email, next }))
    )
    await app.queue.push("row", { user: 1, email }, { delayMs: 60_000, dedupe: { key: email, onConflict: "ignore" } })
    await app.queue.push("plain", 1, { after: pushed.map(({ id }) => id), onFailure: "continue", delayMs: 60_000 })
    await app.queue.push("parent")
    const holding = async () => {
      const tables = await query(project.url, "select tablename from pg_tables where schemaname = 'millrace'")
      const selects = tables.map(
        ({ tablename: name }) => `select '${name}' as name from millrace.${name} as t where t::text like '%${email}%'`
      )
      return (await query(project.url, `${selects.join(" union ")} order by 1`)).map(({ name }) => name)
    }
    await until(async () => (await query(project.url, "select from millrace.journal where child is not null")).length)
    await until(async () => (await holding()).join() === "dedupe,dependency,history,journal,progress,running,waiting")
    expect((await project.cli(["erase", "--tag", "user:1"])).stderr).toContain("This would delete 5 jobs for good")
    expect(await app.queue.erase({ tag: "user:1" })).toEqual({ erased: 5 })
    expect(await holding()).toEqual([])
  })
})

it("refuses a read that would wait for the caller's own transaction on the embedded database", async () => {
  const app = await openApp(connect, await projectWith(jobs, { database: { embedded: "data" } }))
  await expect(app.db.transaction(() => app.queue.get("1"))).rejects.toThrow("queue.get cannot join a transaction")
})
