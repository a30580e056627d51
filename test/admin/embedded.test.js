import { EmbeddedStore } from "millrace/embedded"
import { expect, it } from "vitest"
import { embeddedFolder } from "../support/index.js"
import { completed, dead, open } from "./support.js"

// The embedded database runs the same SQL as PostgreSQL, so one pass through each statement is enough.
it("answers and steers on the embedded database", async () => {
  const { admin, add, addEnded, announce } = await open(EmbeddedStore.layer({ directory: embeddedFolder() }))
  const done = await addEnded("a", completed("fine"))
  const died = [await addEnded("a", dead("Order 1 is missing")), await addEnded("a", dead("Order 2 is missing"))]
  const later = await add("a", { delay: 3_600_000 })
  await announce({ a: {} })
  await admin.pause("default")
  await admin.overrideLimits("a", { maxConcurrency: 1 })

  expect((await admin.status()).queues).toMatchObject([{ paused: true, delayed: 1, completed: 1, dead: 2, workers: 1 }])
  expect((await admin.list()).jobs.map(({ id }) => id)).toEqual([later, died[1], died[0], done])
  expect((await admin.job(done)).result).toBe("fine")
  expect((await admin.why(later)).reasons).toMatchObject([{ kind: "paused" }, { kind: "delay" }])
  expect(await admin.deadGroups()).toMatchObject([{ group: "Order # is missing", count: 2 }])
  expect(await admin.schedules()).toEqual({ schedules: [], next: null, loops: [], total: 0 })
  expect((await admin.activity()).points).toHaveLength(90)

  await admin.promote(later)
  await admin.purge(died[0])
  expect(await admin.retryAll({})).toEqual({ retried: 1, conflicts: 0 })
  expect((await admin.status()).queues).toMatchObject([{ ready: 2, dead: 0 }])
})
