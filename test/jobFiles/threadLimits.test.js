/* Job files at the limits of a thread: its seats, and their own time. */
import { connect, start } from "millrace/app"
import { describe, expect, it } from "vitest"
import { needs, run, until } from "../support/index.js"
import { call, openApp, projectWith } from "./support.js"

const oneThread = { jobs: { workerPoolSize: 1 } }

describe.runIf(needs("postgres"))("with one thread", () => {
  it("ten jobs can each wait for a job in another queue", async () => {
    const jobs = {
      parent: `{ queue: "parents", handler: async ({ queue }) => {
        globalThis.parents = (globalThis.parents ?? 0) + 1
        while (globalThis.parents < 10) await sleep(5)
        return queue.wait((await queue.push("child")).id) } }`,
      child: `{ queue: "children", handler: () => "done" }`
    }
    const app = await openApp(start, await projectWith(jobs, oneThread))
    expect(await Promise.all(Array.from({ length: 10 }, () => call(app, "parent")))).toEqual(Array(10).fill("done"))
  })

  it("the jobs of two queues can each hold a transaction and query beside it", async () => {
    const beside = (queue) => `{ queue: "${queue}", handler: ({ db }) => db.transaction(async () => {
      globalThis.holding = (globalThis.holding ?? 0) + 1
      while (globalThis.holding < 12) await sleep(5)
      return (await db.raw("select 1 as one")).rows[0].one }) }`
    const config = { database: { maxConnections: 2 }, jobs: { workerPoolSize: 1, concurrency: 6 } }
    const app = await openApp(start, await projectWith({ a: beside("a"), b: beside("b") }, config))
    expect(await Promise.all([..."ab".repeat(6)].map((name) => call(app, name)))).toEqual(Array(12).fill(1))
  })
})

describe.runIf(needs("postgres"))("a handler past its staleTimeout", () => {
  /** Starts `millrace run`. `push` gives a job's id, and `ended` waits for its row. */
  async function work(jobs, config = oneThread) {
    const project = await projectWith(jobs, config)
    const app = await openApp(connect, project)
    const worker = project.spawn(["run"])
    const row = async (id) => (await project.rows()).find((job) => String(job.id) === id)
    const ended = (id) => until(async () => ["dead", "completed"].includes((await row(id)).state) && row(id))
    return { worker, row, ended, push: async (...push) => (await app.queue.push(...push)).id }
  }

  it("has time to tidy up, and all its console lines arrive even if it then blocks", async () => {
    const { ended, push, worker } = await work({
      tidy: `{ retries: 0, staleTimeout: 100, handler: async ({ signal }) => {
        try { await sleep(60_000, undefined, { signal }) } finally {
          await sleep(500)
          for (const line of ["one", "two", "three"]) console.log("tidied", line)
          Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)
        } } }`
    })
    const id = await push("tidy")
    await worker.waitForLine(/tidied three/)
    expect(JSON.stringify((await ended(id)).errors)).toContain("time limit")
  })

  it("is terminated after the grace period, at no cost to its neighbour, and runs alone from then on", async () => {
    const jobs = {
      runaway: `{ retries: 0, staleTimeout: 100, handler: () => sleep(600_000) }`,
      neighbour: `{ retries: 0, handler: async ({ job, signal }) => {
        console.log("neighbour", job.attempt, "in", threadId)
        await sleep(600_000, undefined, { signal }) } }`,
      bystander: `{ retries: 0, handler: async ({ payload }) => {
        if (payload) return (globalThis.released = true)
        console.log("bystander")
        while (!globalThis.released) await sleep(5)
        return threadId } }`
    }
    const { ended, push, row, worker } = await work(jobs, { jobs: { workerPoolSize: 1, shutdownTimeoutMs: 100 } })
    const neighbour = await push("neighbour")
    await worker.waitForLine(/neighbour 1 in 1$/)
    expect(await ended(await push("runaway"))).toMatchObject({ state: "dead" })
    await worker.waitForLine(/neighbour 1 in 2$/)
    const bystander = await push("bystander", false)
    await worker.waitForLine(/bystander$/)
    expect(await ended(await push("runaway"))).toMatchObject({ state: "dead" })
    await push("bystander", true)
    expect(await ended(bystander)).toMatchObject({ state: "completed", result: 3 })
    const { errors, state } = await row(neighbour)
    expect([state, errors ?? []]).toEqual(["running", []])
  })

  it.runIf(process.platform === "linux")("leaves no zombie when its child process is given the signal", async () => {
    const { ended, push, worker } = await work({
      child: `{ retries: 0, staleTimeout: 300, handler: async ({ signal }) => {
        const { execFile } = await import("node:child_process")
        const { promisify } = await import("node:util")
        await promisify(execFile)("sh", ["-c", "trap 'kill $!; sleep 0.2; exit' TERM; sleep 3 & wait"], { signal }) } }`
    })
    for (let round = 0; round < 5; round++) expect(await ended(await push("child"))).toMatchObject({ state: "dead" })
    const statuses = async () => await run("sh", ["-c", "cat /proc/[0-9]*/status 2>/dev/null || true"])
    await until(async () => !(await statuses()).includes(`PPid:\t${worker.pid}\n`))
  })
})
