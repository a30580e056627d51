/* The config's setup, teardown, around and logger, and start({ jobs }). */
import { start } from "millrace/app"
import { afterAll, describe, expect, it, vi } from "vitest"
import { defer, tempFolder, until } from "../support/index.js"
import { call, jsonLines, makeProject } from "./support.js"

vi.mock("./smtp.js", () => ({ startSmtp: () => "mocked" }))
afterAll(() => vi.doUnmock("./smtp.js"))

const silent = { debug() {}, info() {}, warn() {}, error() {} }

async function startWith(jobs, config) {
  const app = await start({
    root: tempFolder({ "package.json": "{}" }),
    jobs,
    config: { jobs: { driver: "memory" }, logger: () => silent, ...config }
  })
  defer(() => app.stop())
  return app
}

it("has services in each thread, reports to Sentry from there, and logs through pino", async () => {
  const { node } = makeProject({
    "millrace.config.js": `import * as Sentry from "@sentry/node"
      import { isMainThread } from "node:worker_threads"
      import pino from "pino"
      const where = isMainThread ? "main" : "thread"
      const say = (msg) => console.log(JSON.stringify({ msg }))
      export default {
        jobs: { driver: "memory", workerPoolSize: 1 },
        setup: async () => {
          const beforeSend = ({ tags, exception }) => (say(\`sentry: \${tags.job} \${exception.values[0].value}\`), null)
          // The events are dropped before they are sent.
          Sentry.init({ dsn: "http://key@127.0.0.1:1/1", beforeSend, defaultIntegrations: false, sendClientReports: false })
          say(\`setup: \${where}\`)
          return { where }
        },
        teardown: async (services) => (await Sentry.close(), say(\`teardown: \${services.where}\`)),
        around: ({ job }, next) => next().catch((error) => Sentry.captureException(error, { tags: { job: job.name } })),
        logger: () => pino(process.stdout)
      }`,
    "jobs/ok.js": "export default { handler: ({ services, log }) => log.info('working', services) }",
    "jobs/bad.js":
      "export default { handler({ log }) { log.error(new Error('no card')); throw new Error('declined') } }",
    "main.js": `import { start } from "millrace/app"
      const app = await start()
      for (const name of ["ok", "bad"]) await app.queue.wait((await app.queue.push(name)).id).catch(() => {})
      await app.stop()`
  })
  const { code, stdout, stderr } = await node("main.js")
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" })
  const lines = jsonLines(stdout)
  expect(lines.flatMap(({ msg }) => (/^(setup|sentry|teardown):/.test(msg) ? msg : []))).toEqual([
    "setup: main",
    "setup: thread",
    "sentry: bad declined",
    "teardown: thread",
    "teardown: main"
  ])
  expect(lines).toContainEqual(expect.objectContaining({ level: 30, msg: "working", job: "ok", where: "thread" }))
  expect(lines).toContainEqual(
    expect.objectContaining({ job: "bad", err: expect.objectContaining({ message: "no card" }) })
  )
})

describe("start({ jobs })", () => {
  it("runs the definitions that it is given, with the test's mocks", async () => {
    const { startSmtp } = await import("./smtp.js")
    const app = await startWith({ send: { handler: () => startSmtp() } })
    expect(await call(app, "send")).toBe("mocked")
  })

  it.each([
    [{ a: { handler() {}, retrys: 1 } }, {}, "jobs['a']: retrys is not an option"],
    [{ a: () => {} }, {}, "jobs['a'] is no job"],
    [{}, { setup: () => Promise.reject(new Error("no ORM")) }, "setup of the config option failed: no ORM"],
    [{}, { logger: () => ({}) }, "must return an object with the methods debug, info, warn, error"],
    [{}, { jobs: { dir: "." } }, "jobs.dir must be a folder of its own"],
    [undefined, {}, "a worker thread cannot be given config"]
  ])("refuses a bad definition or config (%#)", async (jobs, config, message) => {
    await expect(startWith(jobs, config)).rejects.toThrow(message)
  })
})

describe("around", () => {
  const jobs = { ok: { handler: async () => "done" }, bad: { handler: () => Promise.reject(new Error("declined")) } }
  const outcomes = async (around) => {
    const app = await startWith(jobs, { around })
    return Promise.all(["ok", "bad"].map((name) => call(app, name).catch(({ reason }) => reason)))
  }
  it("sees the end of each attempt of a job with steps, also one that is suspended or fails in a step", async () => {
    const seen = []
    const around = async (_, next) => seen.push(await next().catch(({ message }) => message))
    const handler = async ({ step }) => {
      await step.run("flaky", () => (seen.length === 0 ? Promise.reject(new Error("again")) : 1))
      return step.waitFor("go")
    }
    const { queue } = await startWith({ steps: { retries: 1, backoffMs: 0, handler } }, { around })
    const { id } = await queue.push("steps")
    await until(() => seen.length === 2)
    await queue.signal(id, "go", "done")
    expect([await queue.wait(id), seen]).toEqual(["done", ["again", undefined, "done"]])
  })

  const having = (text) => expect.stringContaining(text)

  it.each([
    ["does not await the handler", (_, next) => void next(), ["done", having("declined")]],
    ["swallows the error", (_, next) => next().catch(() => "fine"), ["done", having("declined")]],
    ["throws", (_, next) => next().finally(() => Promise.reject(new Error("own"))), [having("own"), having("own")]],
    ["never calls next", () => {}, [having("without calling next()"), having("without calling next()")]]
  ])("completes no job whose work is not done, if it %s", async (_, around, expected) => {
    expect(await outcomes(around)).toEqual(expected)
  })
})
