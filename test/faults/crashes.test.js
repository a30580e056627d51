/** Worker processes that are killed, frozen or blocked. */
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { needs, tempFolder, until } from "../support/index.js"
import { makeCluster, many } from "./support.js"

/** Only for a worker that is to lose its jobs: on a busy machine, any worker may lose so short a lease. */
const short = { visibilityTimeout: 1_500 }
const summary = (jobs) => jobs.map(({ state, attempts, result }) => `${state}/${attempts} by ${result}`)

describe.runIf(needs("postgres")).concurrent("a worker that is frozen past its lease", () => {
  it.each([
    ["acks", "make", ["wait"]],
    ["acks in its transaction", "transactional", ["write", "wait"]],
    ["fails", "transactional", ["write", "wait", "fail"]],
    ["acks, catches the error and writes on", "manual", ["write", "wait", "tryAck", "write"]]
  ])("and then %s changes nothing", async (_, mode, steps) => {
    const cluster = await makeCluster()
    const job = { maxConcurrency: 1, retries: 0 }
    await cluster.enqueue({ a: steps })
    const frozen = cluster.start("frozen", { mode, job, config: { ...short, hooks: true }, stubborn: true })
    await frozen.waitForMessage("start")
    frozen.freeze()
    const other = cluster.start("other", { mode, job, skip: ["fail"] })
    await other.waitForMessage("start")

    frozen.send("go")
    frozen.thaw()
    await frozen.waitForMessage("stop")
    await frozen.kill("SIGTERM")
    expect(await cluster.jobs()).toMatchObject([{ state: "running", attempts: 0, errors: { length: 1 } }])
    expect([await cluster.writes(), frozen.reported("success")]).toEqual([[], []])
    if (mode === "manual") await frozen.waitForMessage("LeaseLost")

    other.send("go")
    expect(summary(await cluster.ended())).toEqual(["completed/1 by other"])
    expect(await cluster.writes()).toEqual(steps.filter((step) => step === "write").map(() => "a by other"))
  })

  it("and claims the job again itself commits only the new attempt", async () => {
    const cluster = await makeCluster()
    await cluster.enqueue({ a: ["write", "wait", "tryAck"] })
    const worker = cluster.start("self", { mode: "manual", config: short, stubborn: true })
    await worker.waitForMessage("start")
    worker.freeze()
    await until(async () => {
      await cluster.rows("select millrace.maintain(60000, null)")
      return (await cluster.jobs())[0].state === "waiting"
    })
    worker.thaw()
    await until(() => worker.reported("start").length >= 2)
    worker.send("go")
    await worker.waitForMessage("LeaseLost")
    expect([summary(await cluster.ended()), await cluster.writes()]).toEqual([["completed/1 by self"], ["a by self"]])
  })

  it("between its ack and its commit loses the job, and its writes", async () => {
    const cluster = await makeCluster()
    await cluster.enqueue({ a: ["write", "ack", "freeze"] })
    const frozen = cluster.start("frozen", { mode: "manual", config: { ...short, hooks: true } })
    await frozen.waitForMessage("freezing")
    cluster.start("other", { mode: "manual", skip: ["freeze"] })
    expect(summary(await cluster.ended())).toEqual(["completed/1 by other"])
    frozen.thaw()
    await frozen.waitForMessage("stop")
    await frozen.kill("SIGTERM")
    expect([await cluster.writes(), frozen.reported("success")]).toEqual([["a by other"], []])
  })
})

describe.runIf(needs("postgres")).concurrent("a handler that blocks the event loop for longer than its lease", () => {
  /** Blocks one worker until another has finished every job. */
  async function block(mode, scriptsWith) {
    const cluster = await makeCluster()
    const flag = join(tempFolder(), "done")
    await cluster.enqueue(scriptsWith(`spin ${flag}`))
    const blocked = cluster.start("blocked", { mode, config: short })
    await blocked.waitForMessage(({ name }) => name === "hog")
    cluster.start("other", { mode, skip: ["spin", "wait"] })
    expect(summary(await cluster.ended())).toEqual(Array(6).fill("completed/1 by other"))
    blocked.send("go")
    writeFileSync(flag, "")
    await blocked.waitForLine("The event loop was blocked")
    await blocked.kill("SIGTERM")
    return { cluster, blocked }
  }

  it("is fenced with its neighbours, and the log names the cause", async () => {
    const neighbours = many(5, "neighbour", ["write", "wait"])
    const { cluster } = await block("transactional", (spin) => ({ ...neighbours, hog: ["write", spin] }))
    expect(await cluster.writes()).toEqual(["hog", ...Object.keys(neighbours)].map((name) => `${name} by other`))
  })

  it("keeps the jobs that were claimed with it from starting on their expired lease", async () => {
    const { blocked } = await block("make", (spin) => ({ hog: [spin], ...many(5, "neighbour") }))
    expect(blocked.reported("start")).toEqual(["hog"])
  })
})

describe.runIf(needs("postgres")).concurrent("a worker that is killed", () => {
  it.each([
    ["as a handler starts", ["kill", "write", "ack"]],
    ["between a write and its ack", ["write", "kill", "ack"]],
    ["between an ack and its commit", ["write", "ack", "kill"]]
  ])("%s loses no job and doubles no write", async (_, steps) => {
    const cluster = await makeCluster()
    const scripts = { ...many(30, "before", ["write", "ack"]), fatal: steps, ...many(30, "after", ["write", "ack"]) }
    await cluster.enqueue(scripts)
    const settings = { mode: "manual", job: { retries: 0 } }
    expect((await cluster.start("first", { ...settings, config: short }).exited).signal).toBe("SIGKILL")
    cluster.start("second", { ...settings, skip: ["kill"] })
    expect((await cluster.ended()).filter(({ state, attempts }) => state !== "completed" || attempts !== 1)).toEqual([])
    expect((await cluster.writes()).map((write) => write.split(" ")[0]).toSorted()).toEqual(
      Object.keys(scripts).toSorted()
    )
  })

  it("by one job among hundreds claimed ahead dead-letters that job alone", { timeout: 120_000 }, async () => {
    const cluster = await makeCluster()
    await cluster.enqueue({ ...many(1_500, "before"), poison: ["kill"], ...many(300, "after"), slow: ["sleep 200"] })
    const settings = { job: { retries: 0 }, config: short, pool: { concurrency: 100 } }
    const kills = []
    for (let worker; kills.length < 5;) {
      worker = cluster.start(`worker ${kills.length}`, settings)
      expect((await worker.exited).signal).toBe("SIGKILL")
      kills.push((await cluster.jobs()).filter(({ state }) => state === "running").length)
    }
    cluster.start("last", { ...settings, config: {} })
    const unfinished = (await cluster.ended()).filter(({ state }) => state !== "completed")
    expect(unfinished).toMatchObject([{ name: "poison", state: "dead", reason: expect.stringContaining("crashed 5") }])
    expect(kills[0]).toBeGreaterThan(1)
  })
})
