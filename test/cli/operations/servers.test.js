import { describe, expect, it } from "vitest"
import { makeProject } from "../../jobFiles/support.js"
import { freePort, freshDatabase, needs, startProxy, query, until } from "../../support/index.js"

const statusOf = (url, token) =>
  fetch(url, { headers: token ? { authorization: `Bearer ${token}` } : {} }).then(
    ({ status }) => status,
    () => undefined
  )

describe.runIf(needs("postgres"))("millrace dashboard", () => {
  it("listens on loopback, prints a link with a token, tells its health and stops on Ctrl-C", async () => {
    const proxy = await startProxy(await freshDatabase())
    const { spawn, cli } = makeProject({}, { DATABASE_URL: proxy.url })
    await cli(["migrate"])
    const child = spawn(["dashboard", "--port", "0"])
    await child.waitForLine("#token=")
    const [, origin, port, token] = /(http:\/\/127\.0\.0\.1:(\d+))\/#token=([0-9a-f]{48})$/m.exec(child.output)
    expect([await statusOf(origin), await statusOf(`${origin}/api/queues`)]).toEqual([200, 401])
    expect(await statusOf(`${origin}/api/queues`, token)).toBe(200)
    expect(await cli(["dashboard", "--port", port])).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/already in use.*--port/)
    })

    await until(async () => (await statusOf(`${origin}/health/ready`)) === 200)
    proxy.refuse()
    proxy.drop()
    expect([await statusOf(`${origin}/health/live`), await statusOf(`${origin}/health/ready`)]).toEqual([200, 503])
    expect(await child.kill("SIGINT")).toMatchObject({ code: 0 })
  })

  it("takes a lasting token from the environment, and never prints it", async () => {
    const token = "a-token-that-outlasts-restarts"
    const url = await freshDatabase()
    const { spawn, cli } = makeProject({}, { DATABASE_URL: url, MILLRACE_DASHBOARD_TOKEN: token })
    await cli(["migrate"])
    const port = await freePort()
    const child = spawn(["dashboard", "--port", String(port)])
    await child.waitForLine("Dashboard:")
    expect(await statusOf(`http://127.0.0.1:${port}/api/queues`, token)).toBe(200)
    expect(child.output).not.toContain(token)

    await query(url, "select millrace.enqueue('report')")
    const metrics = `http://127.0.0.1:${port}/metrics`
    expect(await statusOf(metrics)).toBe(401)
    expect(await (await fetch(metrics, { headers: { authorization: `Bearer ${token}` } })).text()).toMatch(
      /^millrace_jobs_waiting\{queue="default",job_name="report",stage="ready"\} 1$/m
    )
  })
})

it("serves health checks and metrics beside millrace run, and nothing else", async () => {
  const { spawn } = makeProject({
    "millrace.config.js": `export default { jobs: { driver: "memory", workerPoolSize: 0 } }`,
    "jobs/tick.js": `export default { schedule: "* * * * * *", handler: () => {} }`
  })
  const origin = `http://127.0.0.1:${await freePort()}`
  spawn(["run", "--health-host", "127.0.0.1", "--health-port", new URL(origin).port])
  await until(async () => (await statusOf(`${origin}/health/ready`)) === 200)
  expect([await statusOf(`${origin}/health/live`), await statusOf(`${origin}/api/queues`)]).toEqual([200, 404])
  await until(async () =>
    /millrace_attempts_total\{.*job_name="tick"/.test(await (await fetch(`${origin}/metrics`)).text())
  )
})
