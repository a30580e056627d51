/* Job files that share a thread. */
import { start } from "millrace/app"
import { beforeAll, describe, expect, it } from "vitest"
import { needs } from "../support/index.js"
import { call, openApp, projectWith } from "./support.js"

const jobs = {
  beside: `{ handler: ({ db }) => db.transaction(async () => {
    globalThis.holding = (globalThis.holding ?? 0) + 1
    while (globalThis.holding < 4) await sleep(5)
    return (await db.raw("select 1 as one")).rows[0].one }) }`
}

describe.runIf(needs("postgres"))("in one thread", () => {
  let app
  beforeAll(async () => {
    const config = { database: { maxConnections: 2 }, jobs: { workerPoolSize: 1 } }
    app = await openApp(start, await projectWith(jobs, config))
  })

  it("more jobs than its share of connections can each hold a transaction and query beside it", async () => {
    expect(await Promise.all([1, 2, 3, 4].map(() => call(app, "beside")))).toEqual([1, 1, 1, 1])
  })
})
