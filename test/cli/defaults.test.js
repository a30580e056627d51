/* What job files and the commands do about a dead job and a shutdown, with nothing configured. */
import { connect } from "millrace/app"
import { describe, expect, it } from "vitest"
import { jobFiles, jsonLines, openApp, projectWith } from "../jobFiles/support.js"
import { needs, query } from "../support/index.js"

async function setUp(jobs) {
  const project = await projectWith(jobs)
  const app = await openApp(connect, project)
  const drain = async () => {
    const { code, stdout } = await project.cli(["run", "--drain"])
    expect(code).toBe(0)
    const lines = jsonLines(stdout)
    return { did: lines.filter(({ message }) => message === "did").map(({ what }) => what), ...lines.find(isReport) }
  }
  const states = async () => (await project.rows()).map(({ state }) => state)
  return { ...project, app, drain, states }
}

const isReport = ({ message }) => message.startsWith("Done")

/** Fails for the payload "paid" until the file `fixed` exists. */
const step = (options = "") => `{ ${options} handler: async ({ payload, files, log }) => {
  if (payload === "paid" && !(await files.exists("fixed"))) throw new Error("declined")
  log.info("did", { what: payload })
} }`

const steps = ["placed", "paid", "shipped"]

describe.runIf(needs("postgres"))("after a dead job", () => {
  it("an ordered key waits, a drain ends and reports it, and a retry goes first", async () => {
    const { app, cli, drain } = await setUp({ order: step("perKey: { key: () => 7, ordered: true },") })
    const [, paid, shipped] = await app.queue.pushAll("order", steps)
    expect(await drain()).toMatchObject({
      did: ["placed"],
      message: "Done: 1 completed, 0 retried, 1 dead. Left: 1 waiting for other jobs"
    })
    expect((await cli(["why", shipped.id])).stdout).toMatch(/held up by 1 dead job.*\n.*Waits for job 2/)
    await app.files.write("fixed", "")
    await cli(["dlq", "retry", paid.id])
    expect((await drain()).did).toEqual(["paid", "shipped"])
  })

  it('an ordered key goes on with onFailure: "continue"', async () => {
    const { app, drain } = await setUp({
      order: step('perKey: { key: () => 7, ordered: true, onFailure: "continue" },')
    })
    await app.queue.pushAll("order", steps)
    expect((await drain()).did).toEqual(["placed", "shipped"])
  })

  it("a dependant waits unless it says to continue, and is cancelled by a purge", async () => {
    const { app, cli, drain, states } = await setUp({ backup: step(), cleanup: step() })
    const { id } = await app.queue.push("backup", "paid")
    await app.queue.push("cleanup", "held", { after: [id] })
    await app.queue.push("cleanup", "report", { after: [id], onFailure: "continue" })
    await cli(["push", "cleanup", '"held too"', "--after", id, "--after", "3"])
    await cli(["push", "cleanup", '"report too"', "--after", id, "--on-failure", "continue"])
    const { did, message } = await drain()
    expect(did.toSorted()).toEqual(["report", "report too"])
    expect(message).toContain("Left: 2 waiting for other jobs")
    await cli(["dlq", "purge", id, "--yes"])
    expect((await drain()).did).toEqual([])
    expect(await states()).toEqual(["cancelled", "completed", "cancelled", "completed"])
    expect((await cli(["push", "cleanup", "--on-failure", "continue"])).stderr).toContain("onFailure goes with after")
  })

  it("dlq retry and a starting worker say that the job's old queue is not served", async () => {
    const { app, cli, drain, write, spawn } = await setUp({ charge: step() })
    const { id } = await app.queue.push("charge", "paid")
    await drain()
    write(jobFiles({ charge: step('queue: "billing",') }))
    const worker = spawn(["run"])
    await cli(["push", "charge", "--wait"])
    const { stdout, stderr } = await cli(["dlq", "retry", id])
    expect([stdout, stderr]).toEqual(["Retried 1 job.\n", expect.stringMatching(/default.*charge.*billing/)])
    await worker.kill("SIGTERM")
    expect(await spawn(["run"]).waitForLine('"warn"')).toMatch(/default.*charge.*billing/)
  })
})

describe.runIf(needs("postgres"))("ctx", () => {
  it("stopping ends a long poll when a shutdown begins, with no failure and the services at work", async () => {
    const poll = (options) => `{ ${options} handler: async ({ stopping, cache, log, job }) => {
      const polled = sleep(3_600_000, undefined, { signal: stopping })
      log.info("polling " + job.name)
      await polled.finally(() => cache.set(job.name, "tidied"))
    } }`
    const jobs = { loop: poll('schedule: "continuous",'), once: poll("") }
    const project = await projectWith(jobs, { jobs: { shutdownTimeoutMs: 3_600_000 } })
    const app = await openApp(connect, project)
    await app.queue.push("once")
    const worker = project.spawn(["run"])
    await Promise.all([worker.waitForLine("polling loop"), worker.waitForLine("polling once")])
    const { code, stdout } = await worker.kill("SIGTERM")
    expect([code, jsonLines(stdout).filter(({ level }) => level !== "info")]).toEqual([0, []])
    expect([await app.cache.get("loop"), await app.cache.get("once")]).toEqual(["tidied", "tidied"])
    expect(await project.rows()).toMatchObject([{ state: "waiting", attempts: 0 }])
  })

  it("job.idempotencyKey lasts through retries, and differs when an id is issued again", async () => {
    const { app, cli, drain, url } = await setUp({
      charge: `{ retries: 1, backoffMs: 0, handler({ job, log }) {
        log.info("did", { what: [job.id, job.idempotencyKey] })
        throw new Error("declined")
      } }`
    })
    const { id } = await app.queue.push("charge")
    const { did } = await drain()
    await cli(["dlq", "retry", id])
    expect([...did, ...(await drain()).did]).toEqual(Array(4).fill(did[0]))

    await cli(["dlq", "purge", id, "--yes"])
    await query(url, "select setval('millrace.job_id', 1, false)")
    await app.queue.push("charge")
    const [[again, key]] = (await drain()).did
    expect([again, key === did[0][1]]).toEqual([id, false])
  })
})
