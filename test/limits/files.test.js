// Shared limits, versions and former names through job files, whose handlers run in threads.
import { connect } from "millrace/app"
import { describe, expect, it } from "vitest"
import { configFile, jobFiles, makeProject, openApp, projectWith } from "../jobFiles/support.js"
import { connect as connectClient, needs, query, until } from "../support/index.js"

const limits = { crm: { throughput: { maxPerSecond: 100 } }, tenant: { maxConcurrency: 1 } }

describe.runIf(needs("postgres"))("job files", () => {
  it("are under the config's limits, also when pushed from a thread, and setLimit changes one", async () => {
    const jobs = {
      sync: `{ limits: ["crm", { limit: "tenant", by: ({ tenant }) => tenant }], handler: async ({ files }) => {
        while (!(await files.exists("go"))) await sleep(10)
      } }`,
      fan: `{ handler: async ({ queue, payload }) => {
        if (payload) return queue.setLimit("tenant", 7, payload)
        return queue.pushAll("sync", [7, 7, 7, 8].map((tenant) => ({ tenant })))
      } }`
    }
    const project = await projectWith(jobs, { limits })
    project.spawn(["run"])
    const { queue, files } = await openApp(connect, project)
    const running = async () =>
      (await project.rows()).flatMap(({ name, state, payload }) =>
        name === "sync" && state === "running" ? payload.tenant : []
      )
    const pushed = await queue.wait((await queue.push("fan")).id)
    await until(async () => (await running()).join() === "7,8")
    await queue.push("fan", { maxConcurrency: 2 })
    await until(async () => (await running()).join() === "7,7,8")
    expect((await project.cli(["why", pushed[2].id])).stdout).toContain('The limit "tenant" has no room for "7"')

    await queue.setLimit("tenant", 7, null)
    await expect(queue.setLimit("tenants", 7, {})).rejects.toThrow("no limit 'tenants'")
    await expect(queue.setLimit("tenant", 7, { maxConcurrency: 0 })).rejects.toThrow("maxConcurrency")
    await expect(queue.push("sync", {})).rejects.toThrow("tenant")
    expect(await query(project.url, "select from millrace.bucket")).toEqual([])
    await files.write("go", "")
    for (const { id } of pushed) await queue.wait(id)
  })

  it("drain what an older release pushed under another name, queue and version", async () => {
    const before = await projectWith({ pay: `{ queue: "billing", handler() {} }` })
    const { queue } = await openApp(connect, before)
    const [paid, bad] = await queue.pushAll("pay", [{ euros: 2 }, null])
    const charge = `{ version: 3, formerly: [{ name: "pay", queue: "billing" }],
      upgrade: { 1: ({ euros }) => ({ cents: euros * 100 }), 2: (old) => ({ ...old, isMainThread }) },
      handler: ({ payload }) => payload }`
    const after = makeProject(jobFiles({ charge }), { DATABASE_URL: before.url })
    const { code, stdout } = await after.cli(["run", "--drain"])
    expect([code, stdout]).toEqual([0, expect.stringContaining("Done: 1 completed, 0 retried, 1 dead. Left: nothing")])
    expect(stdout).not.toMatch(/"level":"warn/i)
    expect(await queue.wait(paid.id)).toEqual({ cents: 200, isMainThread: false })
    await expect(queue.wait(bad.id)).rejects.toThrow("upgrade.1")
  })

  it("drain past what a rollback leaves waiting, and drain that after the next deploy", async () => {
    const perKey = "perKey: { key: String, ordered: true }"
    const before = await projectWith({ pay: `{ ${perKey}, handler() {} }`, mail: "{ handler() {} }" })
    const jobs = {
      charge: `{ ${perKey}, formerly: [{ name: "pay" }], handler() {} }`,
      mail: "{ version: 2, upgrade: { 1: (old) => old }, handler() {} }"
    }
    const after = makeProject({
      ...jobFiles(jobs),
      "millrace.config.js": configFile({ database: { connection: before.url } })
    })
    const drain = async (project) => (await project.cli(["run", "--drain"])).stdout
    await drain(after)
    const [older, newer] = [await openApp(connect, before), await openApp(connect, after)]
    await newer.queue.push("charge", "k")
    await older.queue.push("pay", "k")
    await newer.queue.pushAll(
      "mail",
      Array.from({ length: 200 }, () => 1)
    )
    expect(await drain(before)).toContain(
      "Done: 0 completed, 0 retried, 0 dead. Left: 201 waiting for other jobs, 1 with no"
    )
    expect(await drain(after)).toContain("Done: 202 completed, 0 retried, 0 dead. Left: nothing")
  }, 25_000)

  it("are declared by a drain that finds nothing to do, however long that takes", async () => {
    const project = await projectWith({ charge: `{ formerly: [{ name: "pay" }], handler() {} }` })
    const { queue } = await openApp(connect, project)
    const holder = await connectClient(project.url)
    await holder.query("begin; lock millrace.declared in exclusive mode")
    const drain = project.spawn(["run", "--drain"])
    const blocked = "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
    await until(async () => (await query(project.url, blocked)).length > 0)
    await queue.push("charge")
    await holder.query("commit")
    expect((await drain.exited).stdout).toContain("Done: 1 completed")
    expect(await query(project.url, "select root from millrace.declared where name = 'pay'")).toEqual([
      { root: "charge" }
    ])
  })

  it("are refused for an unknown limit, a missing upgrade or a bad former name", async () => {
    const jobs = {
      a: `{ limits: ["cmr"], handler() {} }`,
      b: `{ version: 3, upgrade: { 1: (old) => old }, handler() {} }`,
      c: `{ formerly: ["pay"], limits: [{ limit: "tenant" }], handler() {} }`
    }
    const { code, stderr } = await (await projectWith(jobs, { limits })).cli(["run"])
    expect(code).not.toBe(0)
    expect(stderr).toMatch(/a\.js[^]*no limit 'cmr'.*crm, tenant[^]*b\.js[^]*upgrade\.2[^]*c\.js[^]*by[^]*formerly/)
    const bad = await projectWith({ a: "{ handler() {} }" }, { limits: { crm: { maxConcurrency: 0 } } })
    expect((await bad.cli(["run"])).stderr).toMatch(/crm.*maxConcurrency/)
  })
})
