import { DeadLetter, Nack } from "millrace/app"
import { runJob } from "millrace/app/testing"
import { expect, it } from "vitest"
import { z } from "zod"

const day = 86_400_000

it("gives the result, and what the job pushed, emitted, mailed, logged and reported", async () => {
  const job = {
    payload: z.object({ at: z.coerce.date() }),
    schedule: "@daily",
    queue: "mail",
    limits: ["crm"],
    handler: async ({ payload, queue, events, mail, log, cache, progress, services, job }) => {
      await queue.push("audit", { n: 1 }, { delayMs: 5, trx: {} })
      await queue.pushAll("row", [1, 2], (n) => ({ priority: n }))
      await events.emit("order.paid", 7)
      await mail.send({ to: "ada@example.com", subject: services.shop })
      await cache.set("a", 1)
      log.warn("late", { by: await cache.get("a") })
      progress({ done: 1 })
      return { at: payload.at, attempt: job.attempt }
    }
  }
  const options = { payload: { at: 0 }, services: { shop: "Shop" }, job: { attempt: 3 } }
  expect(await runJob(job, options)).toMatchObject({
    state: "completed",
    result: { at: "1970-01-01T00:00:00.000Z", attempt: 3 },
    progress: { done: 1 },
    pushed: [
      { name: "audit", payload: { n: 1 }, options: { delayMs: 5 } },
      { name: "row", payload: 1, options: { priority: 1 } },
      { name: "row", payload: 2, options: { priority: 2 } }
    ],
    emitted: [{ name: "order.paid", payload: 7 }],
    mailed: [{ to: "ada@example.com", subject: "Shop" }],
    logged: [{ level: "warn", message: "late", fields: { by: 1 } }]
  })
})

it("goes through steps, sleeps, signals, children and retries, each step once", async () => {
  const ran = []
  const job = {
    retries: 2,
    backoffMs: 3_600_000,
    handler: async ({ step }) => {
      await step.run("first", () => ran.push("first"))
      await step.sleep("a month", 30 * day)
      await step.run("flaky", () => {
        if (ran.push("flaky") < 3) throw new Error("again")
      })
      return [
        await step.waitFor("yes"),
        await step.waitFor("never", { timeoutMs: day }),
        await step.invoke("x", "double", 4)
      ]
    }
  }
  const jobs = { double: { handler: ({ payload }) => payload * 2 } }
  expect(await runJob(job, { signals: { yes: "ok" }, jobs })).toMatchObject({
    state: "completed",
    result: ["ok", null, 8]
  })
  expect(ran).toEqual(["first", "flaky", "flaky"])
})

const throwing = (error) => () => Promise.reject(error)
const failure = new Error("declined")

it.each([
  ["throws", { retries: 2, handler: throwing(failure) }, { state: "dead", attempts: 3, error: failure }],
  ["gives up", { retries: 2, handler: throwing(new DeadLetter("gone")) }, { state: "dead", attempts: 1 }],
  ["nacks", { handler: throwing(new Nack({ delayMs: 0 })) }, { state: "waiting", error: expect.any(Nack) }],
  ["waits for ever", { handler: ({ step }) => step.waitFor("never") }, { state: "waiting", error: undefined }],
  [
    "outlasts its limit",
    { staleTimeout: 1, handler: ({ signal }) => new Promise((end) => signal.addEventListener("abort", end)) },
    { state: "dead" }
  ],
  [
    "needs a database",
    { handler: ({ db }) => db.raw("select 1") },
    { error: { message: expect.stringContaining("Give it db") } }
  ],
  ["is a loop", { schedule: "continuous", handler: () => 1 }, { state: "completed", result: 1 }]
])("ends when the job %s", async (_, job, expected) => {
  expect(await runJob(job)).toMatchObject(expected)
})

it("takes the result of ctx.complete, unless the transaction then fails", async () => {
  const handler = ({ db, complete }) => db.transaction(async (trx) => (await complete("paid", { trx }), "ignored"))
  const db = { transaction: (body) => body({}) }
  const failing = { transaction: (body) => body({}).then(throwing(failure)) }
  expect(await runJob({ handler }, { db })).toMatchObject({ state: "completed", result: "paid" })
  expect(await runJob({ handler }, { db: failing })).toMatchObject({ state: "dead", error: failure })
})

it("runs a transactional step on the database that it is given, and gives the outcomes that it is given", async () => {
  const handler = async ({ step, outcomes }) => {
    const results = []
    for await (const { result } of outcomes("row")) results.push(result)
    return step.transaction("save", (trx) => trx.save(results))
  }
  const db = { transaction: (body) => body({ save: (rows) => rows.length }) }
  const outcomes = [{ name: "row", result: 1 }, { name: "other" }]
  expect(await runJob({ handler }, { db, outcomes })).toMatchObject({ state: "completed", result: 1 })
})

it("rejects a bad job, payload or option", async () => {
  await expect(runJob({ handle() {} })).rejects.toThrow("Did you mean handler?")
  await expect(runJob({ payload: z.string(), handler() {} }, { payload: 1 })).rejects.toThrow("expected string")
  await expect(runJob({ handler() {} }, { paylod: 1 })).rejects.toThrow("Did you mean payload?")
})
