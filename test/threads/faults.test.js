import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import { writeFileSync } from "node:fs"
import { join } from "node:path"
import { Job, WorkerConfig } from "millrace"
import { describe, expect, it } from "vitest"
import { loadModule } from "#internal/threads/load.js"
import { needs, query, tempFolder, tempProject, until } from "../support/index.js"
import { blocking, killing, marking, slowHook, waiting, where } from "./fixtures/handlers.js"
import { startApp } from "./support.js"

const Inline = Job.make("inline")

function makeGate() {
  const path = join(tempFolder(), "open")
  return { path, open: () => writeFileSync(path, "") }
}

const mentioning = (app, text) => app.logs.filter(({ message }) => String(message[0]).includes(text))
const mentioned = (app, text, count = 1) => until(() => mentioning(app, text).length >= count && mentioning(app, text))

it.runIf(needs("postgres"))("logs the job whose hook is cut off by the end of its thread", async () => {
  const app = await startApp([{ ...slowHook, maxJobDuration: "1 hour" }, killing])
  const id = await app.enqueue(slowHook, "")
  await app.outcome(slowHook, id)
  await app.enqueue(killing, "")
  expect(await mentioned(app, "hook may not have finished")).toMatchObject([{ level: "Error", annotations: { id } }])
})

describe.runIf(needs("postgres"))("a time limit", () => {
  it.concurrent.for(["sleep", "block"])(
    "stops a handler that goes to %s before its next attempt starts",
    async (how) => {
      const app = await startApp([marking])
      const id = await app.enqueue(marking, how)
      expect((await app.outcome(marking, id)).reason).toBe("The handler was stopped at its time limit of 1s.")
      const [[retried], [buried]] = [await app.heard("onRetry"), await app.heard("onDeadLetter")]
      const markers = app.logged("marker").map(({ message }) => message[1])
      expect(markers.join("")).toMatch(/^1+2+$/)
      expect(Cause.pretty(retried.cause)).toContain("time limit")
      expect(buried.message[1]).toMatchObject({ payload: how, attempt: { number: 2 } })
      expect(await app.row(id)).toMatchObject({ attempts: 2 })
      expect(await app.marks()).toEqual([])
      expect(mentioning(app, "The attempt failed")).toHaveLength(1)
    }
  )

  it.concurrent("stops a slow hook without retiring the thread", async () => {
    const app = await startApp([slowHook, where])
    const thread = await app.call(where, "")
    expect(await app.call(slowHook, "")).toBe("done")
    await app.heard("hook stopped")
    expect(await app.call(where, "")).toBe(thread)
  })

  it.concurrent("charges nothing to a job whose thread another one blocked", async () => {
    const app = await startApp([{ ...blocking, maxJobDuration: 200 }, waiting])
    const gate = makeGate()
    const innocent = await app.enqueue(waiting, gate.path)
    await app.heard("waiting")
    const blocker = await app.enqueue(blocking, "Infinity")
    await app.heard("waiting", 2)
    gate.open()
    expect(await app.outcome(waiting, innocent)).toBe(true)
    expect((await app.outcome(blocking, blocker)).reason).toContain("time limit")
    expect([(await app.row(innocent)).attempts, (await app.row(blocker)).attempts]).toEqual([1, 1])
  })
})

describe.runIf(needs("postgres"))("a handler that blocks for three leases beside five other jobs", () => {
  async function runBeside(size, lease) {
    const configs = [blocking, waiting].map((config) => ({ ...config, visibilityTimeout: lease }))
    const app = await startApp(configs, { threads: { size } })
    const gate = makeGate()
    const others = await app.run(waiting.job.enqueueAll(Array(5).fill(gate.path)))
    await app.heard("waiting", 5)
    return { app, gate, others, blocker: await app.enqueue(blocking, String(3 * lease)) }
  }

  it("costs no lease in a thread", async () => {
    const { app, blocker, gate, others } = await runBeside(1, 2000)
    expect(await app.outcome(blocking, blocker)).toBe("done")
    gate.open()
    for (const { id } of others) expect(await app.outcome(waiting, id)).toBe(true)
    expect([app.logged("blocking").length, app.logged("waiting").length]).toEqual([1, 5])
  })

  it("gets the others fenced inline, and the log names the blocked event loop", async () => {
    const { app, gate, others } = await runBeside(0, 1000)
    await app.heard("cleaned up", 5)
    gate.open()
    for (const { id } of others) expect(await app.outcome(waiting, id)).toBe(true)
    expect((await mentioned(app, "The event loop was blocked"))[0].level).toBe("Warn")
  })
})

describe.runIf(needs("postgres"))("a thread that is ended", () => {
  it.concurrent("by a job again and again dead-letters that job alone, and uses nobody's retries", async () => {
    const app = await startApp([killing, waiting, where])
    const gate = makeGate()
    const neighbours = await app.run(waiting.job.enqueueAll(Array(3).fill(gate.path)))
    await app.heard("waiting", 3)
    const killer = await app.enqueue(killing, "")
    await app.heard("killing", 2)
    gate.open()
    expect((await app.outcome(killing, killer)).reason).toContain("crashed 5 times")
    expect(JSON.stringify((await app.row(killer)).errors)).toContain("exited with code 3")
    expect(app.logged("killing")).toHaveLength(5)
    expect(await app.heard("onDeadLetter")).toHaveLength(1)
    for (const { id } of neighbours) {
      expect(await app.outcome(waiting, id)).toBe(true)
      expect(await app.row(id)).toMatchObject({ attempts: 1 })
    }
    expect(await app.call(where, "")).toBeGreaterThan(0)
  })
})

describe.runIf(needs("postgres"))("an interrupted job", () => {
  it.concurrent("is cancelled only after its handler has cleaned up", async () => {
    const app = await startApp([waiting])
    const id = await app.enqueue(waiting, makeGate().path)
    await app.heard("waiting")
    await app.run(waiting.job.cancel(id))
    expect(await app.outcome(waiting, id)).toMatchObject({ state: "cancelled" })
    expect(app.logged("cleaned up")).toHaveLength(1)
  })

  it.concurrent("finishes within the grace period of a shutdown", async () => {
    const app = await startApp([blocking])
    const id = await app.enqueue(blocking, "500")
    await app.heard("blocking")
    await app.stop()
    expect(await app.row(id)).toMatchObject({ state: "completed" })
  })

  it.concurrent("is released uncharged after the grace period, even if it blocks its thread", async () => {
    const app = await startApp([blocking], {
      pool: { gracefulShutdownTimeout: 0 }
    })
    const id = await app.enqueue(blocking, "Infinity")
    await app.heard("blocking")
    await app.stop()
    expect(await app.row(id)).toMatchObject({ state: "waiting", attempts: 0 })
  })
})

describe.runIf(needs("postgres"))("a module that fails to load in a thread", () => {
  /** A thread runs `failure` as it loads the module, for as long as the file "mended" is missing. */
  async function brokenModule(failure, options = {}) {
    const folder = tempProject({
      "broken.js": `
        import * as Effect from "effect/Effect"
        import { existsSync } from "node:fs"
        import { isMainThread } from "node:worker_threads"
        import { Job, Threads, WorkerConfig } from "millrace"
        if (!isMainThread && !existsSync(new URL("mended", import.meta.url))) ${failure}
        const job = Job.make("broken", ${JSON.stringify({ retries: 0, ...options })})
        export default Threads.make(import.meta.url, WorkerConfig.make(job, () => Effect.void))`
    })
    const config = (await loadModule(join(folder, "broken.js"))).default
    return { config, mend: () => writeFileSync(join(folder, "mended"), "") }
  }

  const throttled = { throughput: { maxPerSecond: 5 } }

  it.concurrent("in good time has no job counted against its throughput until it has loaded", async () => {
    const stall =
      'while (!existsSync(new URL("mended", import.meta.url))) await new Promise((go) => setTimeout(go, 10))'
    const { config, mend } = await brokenModule(stall, throttled)
    const app = await startApp([config, WorkerConfig.make(Inline, () => Effect.void)])
    const id = await app.enqueue(config)
    await app.call({ job: Inline })
    expect(await app.row(id)).toMatchObject({ state: "waiting" })
    expect(await query(app.url, "select from millrace.starts")).toEqual([])
    mend()
    expect(await app.outcome(config, id)).toBeUndefined()
  })

  it.concurrent.for([
    ['throw new Error("no licence key")', "no licence key"],
    ["process.exit(7)", "exited with code 7"],
    ['throw new Error("no quota")', "no quota", throttled]
  ])("once, by %s, names the cause and costs no retry", async ([failure, cause, options]) => {
    const { config, mend } = await brokenModule(failure, options)
    const app = await startApp([config])
    const id = await app.enqueue(config)
    const [log] = await mentioned(app, "could not be loaded")
    mend()
    expect(log.message[0]).toContain(cause)
    expect(await app.outcome(config, id)).toBeUndefined()
  })

  it.concurrent("every time backs off, lets other jobs run, and ends in the dead-letter queue with the cause", async () => {
    const { config } = await brokenModule('throw new Error("no licence key")')
    const app = await startApp([config, where])
    const id = await app.enqueue(config)
    const [first] = await mentioned(app, "no licence key")
    expect(await app.call(where, "")).toBeGreaterThan(0)
    await mentioned(app, "no licence key", 2)
    // Skips the longer waits that the last crashes would take.
    await until(async () => (await query(app.url, "update millrace.waiting set crashes = 5 returning id")).length > 0)
    expect(await app.outcome(config, id)).toMatchObject({
      state: "dead",
      reason: expect.stringContaining("no licence key")
    })
    expect(Date.now() - first.date).toBeGreaterThan(2500)
  })
})
