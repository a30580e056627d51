import { once } from "node:events"
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import { setTimeout as sleep } from "node:timers/promises"
import { connect } from "millrace/app"
import { describe, expect, it } from "vitest"
import { jsonLines, openApp, projectWith } from "../jobFiles/support.js"
import { defer, freePort, needs, until } from "../support/index.js"

const entry = async (worker, text) => JSON.parse(await worker.waitForLine(text))

/** Logs "started", and ends when the file `go` exists. */
const gated = (options = "") => `{ ${options} handler: async ({ log, files, job }) => {
  log.info("started " + job.id)
  while (!(await files.exists("go"))) await sleep(10)
  return { pid: process.pid, attempt: job.attempt }
} }`

async function setUp(...args) {
  const project = await projectWith(...args)
  return { ...project, app: await openApp(connect, project) }
}

describe.runIf(needs("postgres"))("run", () => {
  it("says what it loaded, runs schedules, and logs JSON when not on a terminal", async () => {
    const { spawn, url } = await projectWith({
      "new-year": "{ schedule: '0 9 1 1 *', timeZone: 'Asia/Tokyo', cooldownMs: 5, handler() {} }",
      tick: "{ schedule: '* * * * * *', queue: 'clock', handler: ({ log }) => log.info('ticked', { isMainThread }) }",
      poll: `{ schedule: "continuous", handler({ log }) {
        log.info("polled", { isMainThread })
        Promise.reject(new Error("forgotten"))
      } }`
    })
    const worker = spawn(["run"])
    const { host, pathname } = new URL(url)
    expect((await entry(worker, "kept in")).message).toBe(`Jobs are kept in PostgreSQL at ${host}${pathname}`)
    expect(await entry(worker, "Loaded new-year")).toMatchObject({
      queue: "default",
      schedule: "0 9 1 1 *",
      next: expect.stringMatching(/^\d{4}-01-01T09:00:00\+09:00$/)
    })
    expect((await entry(worker, "no effect")).message).toContain("jobs/new-year.js: cooldownMs")
    expect(await entry(worker, "polled")).toMatchObject({ job: "poll", id: expect.any(String), isMainThread: true })
    expect(await entry(worker, "ticked")).toMatchObject({ level: "info", job: "tick", id: "1", isMainThread: false })
    expect((await entry(worker, "nothing awaits")).cause).toContain("forgotten")
    const { code, stdout } = await worker.kill("SIGTERM")
    expect([code, jsonLines(stdout).at(-1).message]).toEqual([0, "Stopped"])
  })

  it("logs a promise that fails unawaited in a thread, and lets its job finish", async () => {
    const { cli, app, rows } = await setUp({
      careless: "{ async handler() { Promise.reject(new Error('forgotten')); await sleep(20) } }"
    })
    await app.queue.push("careless")
    const lines = jsonLines((await cli(["run", "--drain"])).stdout)
    expect(lines.find(({ message }) => message.includes("nothing awaits")).cause).toContain("forgotten")
    expect(await rows()).toMatchObject([{ state: "completed" }])
  })

  it("lets running jobs finish after a first Ctrl-C, even one that arrives twice, and takes no more", async () => {
    const { spawn, app, rows } = await setUp({ slow: gated() })
    await app.queue.push("slow")
    const worker = spawn(["run"])
    await worker.waitForLine("started 1")
    worker.killGroup("SIGINT")
    worker.killGroup("SIGTERM")
    await worker.waitForLine("Stopping")
    await app.queue.push("slow")
    await app.files.write("go", "")
    expect((await worker.exited).code).toBe(0)
    expect((await rows()).map(({ state }) => state)).toEqual(["completed", "waiting"])
  })

  it("exits at a second Ctrl-C, and the job runs again within its staleTimeout without using a retry", async () => {
    const { spawn, app } = await setUp({ slow: gated("staleTimeout: 5000,") }, { jobs: { workerPoolSize: 0 } })
    const { id } = await app.queue.push("slow")
    const worker = spawn(["run"])
    await worker.waitForLine("started 1")
    worker.killGroup("SIGINT")
    await worker.waitForLine("Stopping")
    // Two signals within 300 ms count as one.
    await sleep(500)
    expect((await worker.kill("SIGINT")).code).toBe(130)
    await app.files.write("go", "")
    const second = spawn(["run"])
    expect(await app.queue.wait(id)).toEqual({ pid: second.pid, attempt: 1 })
  })

  it("aborts the signal when the grace period is over, and leaves the job for the next start", async () => {
    const slow = `{ handler: async ({ log, signal }) => { log.info("started"); await once(signal, "abort"); log.info("aborted") } }`
    const { spawn, app, rows } = await setUp({ slow }, { jobs: { shutdownTimeoutMs: 50 } })
    await app.queue.push("slow")
    const worker = spawn(["run"])
    await worker.waitForLine("started")
    expect(await worker.kill("SIGTERM")).toMatchObject({ code: 0, stdout: expect.stringContaining("aborted") })
    expect(await rows()).toMatchObject([{ state: "waiting", attempts: 0 }])
  })

  it("shares jobs between two workers, within one maxConcurrency", async () => {
    const { spawn, app, rows } = await setUp(
      { slow: gated("maxConcurrency: 3,") },
      { jobs: { concurrency: 2, workerPoolSize: 0 } }
    )
    const pushed = await app.queue.pushAll("slow", [1, 2, 3, 4, 5, 6])
    const workers = [spawn(["run"]), spawn(["run"])]
    await Promise.all(workers.map((worker) => worker.waitForLine("started")))
    expect((await rows()).filter(({ state }) => state === "running")).toHaveLength(3)
    await app.files.write("go", "")
    await Promise.all(pushed.map(({ id }) => app.queue.wait(id)))
    await until(() => workers.flatMap(({ lines }) => lines.filter((line) => line.includes("started"))).length === 6)
  })

  it("answers health checks on --health-port", async () => {
    const { spawn } = await projectWith({ hello: "{ handler() {} }" })
    const port = await freePort()
    await spawn(["run", "--health-port", `${port}`, "--health-host", "127.0.0.1"]).waitForLine("Ready")
    await until(async () => (await fetch(`http://127.0.0.1:${port}/health/ready`)).ok)
    expect((await fetch(`http://127.0.0.1:${port}/health/live`)).status).toBe(200)
  })

  it("exports traces, logs and metrics when OTEL_EXPORTER_OTLP_ENDPOINT is set, even by the config", async () => {
    const received = {}
    const collector = createServer(async (request, response) => {
      received[request.url] = (received[request.url] ?? "") + JSON.stringify(await json(request))
      response.end("{}")
    }).listen(0, "127.0.0.1")
    defer(() => collector.close().closeAllConnections())
    await once(collector, "listening")
    const { cli, app, url, write } = await setUp({ hello: "{ handler: ({ log }) => log.debug('greeted') }" })
    await app.queue.push("hello")
    const endpoint = `http://127.0.0.1:${collector.address().port}`
    write({
      ".env": `OTEL_EXPORTER_OTLP_ENDPOINT=${endpoint}\nOTEL_EXPORTER_OTLP_PROTOCOL=http/json\nMILLRACE_LOG_LEVEL=debug\n`,
      "millrace.config.js": `if (!process.env.MILLRACE_LOG_LEVEL) process.loadEnvFile()\nexport default {}`
    })
    const env = { DATABASE_URL: url }
    expect((await cli(["run", "--drain"], { env })).stdout).toContain("greeted")
    expect(received).toEqual({
      "/v1/traces": expect.stringMatching(/"stringValue":"millrace".*"process hello"/),
      "/v1/logs": expect.stringContaining("greeted"),
      "/v1/metrics": expect.stringContaining("millrace_attempts_total")
    })

    write({ ".env": `OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=${endpoint}/alone\nOTEL_EXPORTER_OTLP_PROTOCOL=http/json\n` })
    await app.queue.push("hello")
    await cli(["run", "--drain"], { env })
    expect(received["/alone"]).toContain("process hello")
  })
})

describe.runIf(needs("postgres"))("run --drain", () => {
  it("starts no schedules, waits out limits and backoff, and reports what is left", async () => {
    const { cli, app, rows } = await setUp({
      flaky: "{ retries: 1, backoffMs: 400, handler({ job }) { if (job.attempt === 1) throw new Error('once') } }",
      limited: "{ throughput: { maxPerSecond: 1 }, handler: ({ queue, payload }) => payload && queue.push('broken') }",
      broken: "{ handler() { throw new Error('always') } }",
      held: "{ queue: 'held', handler() {} }",
      elsewhere: "{ queue: 'other', handler() {} }",
      tick: "{ schedule: '* * * * * *', handler() {} }",
      poll: "{ schedule: 'continuous', handler: ({ log }) => log.info('polled') }"
    })
    await app.queue.push("flaky")
    await app.queue.pushAll("limited", [false, true])
    const later = await app.queue.push("flaky", null, { delayMs: 3_600_000 })
    await app.queue.push("flaky", null, { after: [later.id] })
    await app.queue.schedule("broken", "stored", { cron: "* * * * * *" })
    await app.queue.push("elsewhere")
    await app.queue.push("held")
    await cli(["pause", "held"])

    const { code, stdout } = await cli(["run", "--drain"], { env: { MILLRACE_ENABLED_QUEUES: "default,held" } })
    expect(code).toBe(0)
    expect(jsonLines(stdout).at(-1)).toMatchObject({
      message:
        "Done: 3 completed, 1 retried, 1 dead. Left: 1 delayed, 1 waiting for other jobs, 1 in paused queues, 1 with no handler here",
      completed: 3,
      left: { workable: 0, delayed: 1, blocked: 1, paused: 1, unhandled: 1 }
    })
    expect(stdout).not.toContain("polled")
    expect((await rows()).map(({ name }) => name)).not.toContain("tick")
  })

  it("does not exit with 0 when it is cut short", async () => {
    const { spawn, app } = await setUp({ slow: gated() }, { jobs: { workerPoolSize: 0, concurrency: 1 } })
    await app.queue.pushAll("slow", [1, 2])
    const worker = spawn(["run", "--drain"])
    await worker.waitForLine("started 1")
    worker.killGroup("SIGTERM")
    await worker.waitForLine("Stopping")
    await app.files.write("go", "")
    expect(await worker.exited).toMatchObject({ code: 130, stdout: expect.stringContaining("Left: 1 still to run") })
  })
})
