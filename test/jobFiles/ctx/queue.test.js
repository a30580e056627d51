/* Fan-out and fan-in from job files, and a wait that gives up. */
import { start } from "millrace/app"
import { beforeAll, describe, expect, it } from "vitest"
import { needs } from "../../support/index.js"
import { call, openApp, projectWith } from "../support.js"

const jobs = {
  row: "{ handler: ({ payload }) => { if (payload < 0) throw new DeadLetter('negative'); return payload * 2 } }",
  note: "{ name: 'renamed', handler() {} }",
  report: `{ handler: async ({ outcomes, payload }) => {
    const all = []
    for await (const { id, ...outcome } of outcomes(payload)) all.push(outcome)
    return all } }`
}

describe.runIf(needs("postgres")).each(["knex", "memory"])("with the driver %s", (driver) => {
  let app
  beforeAll(async () => {
    app = await openApp(start, await projectWith(jobs, { jobs: { driver, workerPoolSize: 1 } }))
  })

  it("gives a job the outcomes of those before it: all, or those of one name", async () => {
    const pushed = [...(await app.queue.pushAll("row", [1, -1])), await app.queue.push("renamed", "hi")]
    const options = { after: pushed.map(({ id }) => id), onFailure: "continue" }
    const rows = [
      { name: "row", state: "completed", payload: 1, result: 2 },
      { name: "row", state: "dead", payload: -1, reason: expect.stringContaining("negative") }
    ]
    expect(await call(app, "report", "row", options)).toEqual(rows)
    expect(await call(app, "report", undefined, options)).toEqual([
      ...rows,
      { name: "renamed", state: "completed", payload: "hi" }
    ])
    await expect(call(app, "report", "rwo")).rejects.toThrow("The nearest is 'row'")
  })

  it("gives each job of pushAll its own options, and stores none if one is bad", async () => {
    const options = (n, index) => ({
      delayMs: 3_600_000,
      tags: [`at:${index}`],
      dedupe: { key: `${n}`, onConflict: "ignore" }
    })
    const pushed = await app.queue.pushAll("row", [7, 8, 7], options)
    expect(pushed.map(({ status }) => status)).toEqual(["inserted", "inserted", "duplicate"])
    expect(await app.queue.count({ tag: "at:1" })).toMatchObject({ waiting: 1 })
    await expect(
      app.queue.pushAll("row", [1, 2], (n) => ({ tags: ["bad"], priority: n === 2 ? "high" : 0 }))
    ).rejects.toThrow("priority")
    expect(new Set(Object.values(await app.queue.count({ tag: "bad" })))).toEqual(new Set([0]))
  })

  it("ends a wait at its time limit or its signal, and leaves the job", async () => {
    const { id } = await app.queue.push("row", 1, { delayMs: 3_600_000 })
    await expect(app.queue.wait(id, { timeoutMs: 1 })).rejects.toMatchObject({ name: "TimeoutError" })
    const stop = new AbortController()
    const waiting = app.queue.wait(id, { signal: stop.signal })
    stop.abort(new Error("The client has left"))
    await expect(waiting).rejects.toThrow("The client has left")
    await expect(app.queue.wait(id, { signal: stop.signal })).rejects.toThrow("The client has left")
    expect(await app.queue.get(id)).toMatchObject({ state: "waiting" })
    expect(await app.queue.wait((await app.queue.push("row", 2)).id, { timeoutMs: 60_000 })).toBe(4)
  })
})
