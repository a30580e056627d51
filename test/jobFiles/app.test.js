/* Job files at work, seen through the app that `start` gives. */
import { connect, defineJob, start } from "millrace/app"
import { beforeAll, describe, expect, it } from "vitest"
import { needs, query, until } from "../support/index.js"
import { call, configFile, jobFiles, makeProject, openApp, projectWith } from "./support.js"

const jobs = {
  echo: "{ handler: ({ payload }) => payload }",
  about: `{ handler: (ctx) => ({ job: ctx.job, isMainThread, keys: Object.keys({ ...ctx }).sort(), redis: ctx.redis }) }`,
  cyclic:
    "{ retries: 2, handler: async ({ cache }) => { await cache.set('cyclic', (await cache.get('cyclic') ?? 0) + 1); return 1n } }",
  retry: `{ retries: 1, backoffMs: 3_600_000, handler: ({ job }) => {
    if (job.attempt === 1) throw new Retry({ reason: "busy", delayMs: 1 })
    return job.attempt } }`,
  nack: `{ handler: ({ job }) => {
    if (!globalThis["nacked" + job.id]) throw (globalThis["nacked" + job.id] = new Nack({ delay: "1 milli" }))
    delete globalThis["nacked" + job.id]
    return job.attempt } }`,
  "give-up": `{ retries: 5, handler: () => { throw new DeadLetter("no such card") } }`,
  parent: `{ handler: async ({ queue, events, payload }) => {
    const children = await queue.pushAll("echo", payload)
    await events.emit("order.paid", "from a job")
    return Promise.all(children.map(({ id }) => queue.wait(id))) } }`,
  patient: `{ handler: ({ cache, signal }) => Promise.all([once(signal, "abort"), cache.set("patient", true)]) }`,
  "on-paid": `{ on: "order.paid", handler: ({ payload, cache }) => cache.set("paid " + payload, true) }`,
  "on-both": `{ on: ["order.paid", "order.sent", "order.paid"], handler: () => "both" }`,
  transact: `{ handler: async ({ db, queue, payload }) => {
    let pushed
    await db.transaction(async (trx) => {
      await trx("notes").insert({ text: payload })
      pushed = await queue.push("echo", payload)
      if (payload === "rolled back") throw new Error("no")
    }).catch(() => {})
    return queue.wait(pushed.id).catch((error) => error.state) } }`,
  forgetful: `{ handler: async ({ db }) => { await (await db.transaction())("notes").insert({ text: "forgotten" }) } }`
}

const written = {
  "jobs/common.js":
    "\uFEFFconst { DeadLetter } = require('millrace/app')\r\nmodule.exports = {\r\n  handler: () => typeof DeadLetter\r\n}\r\n",
  "jobs/_colours.ts": "export enum Colour { Red = 'red' }",
  "jobs/typed.ts": `import { defineJob } from "millrace/app"
    import { Colour } from "./_colours.js"
    export default defineJob({ handler: (): Colour => Colour.Red })`,
  "jobs/commonjs/package.json": '{ "type": "commonjs" }',
  "jobs/commonjs/modern.js": "export default { handler: () => import.meta.url.split('/').at(-1) }",
  "jobs/zod.js": `import { z } from "zod"
    const payload = z.object({ n: z.number().transform((n) => n + 1), at: z.coerce.date() }).refine(async ({ n }) => n < 10)
    export default { payload, handler: ({ payload }) => [payload.n, payload.at.getUTCFullYear()] }`,
  "jobs/effect.js": `import * as Schema from "effect/Schema"
    export default { payload: Schema.Struct({ n: Schema.FiniteFromString }), handler: ({ payload }) => payload.n }`
}

const setups = [
  ["in a thread, on PostgreSQL", { jobs: { workerPoolSize: 1 } }],
  ["inline, on PostgreSQL", { jobs: { workerPoolSize: 0 } }],
  ["in a thread, in memory", { jobs: { workerPoolSize: 1, driver: "memory" } }],
  ["in a thread, on the embedded database", { jobs: { workerPoolSize: 1 }, database: { embedded: "data" } }]
]

describe.runIf(needs("postgres")).each(setups)("job files %s", (_, config) => {
  let app
  beforeAll(async () => {
    app = await openApp(start, await projectWith(jobs, config, written))
    await app.db.schema.createTable("notes", (table) => table.text("text"))
  }, 60_000)
  const notes = (text) => app.db("notes").where({ text }).pluck("text")
  const stateOf = ({ id }) =>
    app.queue.wait(id).then(
      () => "completed",
      (error) => error.state
    )

  it("load as people write them", async () => {
    const results = await Promise.all(["common", "typed", "commonjs/modern"].map((name) => call(app, name)))
    expect(results).toEqual(["function", "red", "modern.js"])
  })

  it("get a ctx that can be spread, with the job's id, name and attempt", async () => {
    const { id, status } = await app.queue.push("about")
    expect(status).toBe("inserted")
    expect(await app.queue.wait(id)).toEqual({
      job: { id, name: "about", attempt: 1 },
      isMainThread: config.jobs.workerPoolSize === 0,
      keys: ["cache", "db", "events", "files", "job", "log", "mail", "payload", "queue", "redis", "signal"]
    })
  })

  it("pass payloads and results as JSON.stringify does", async () => {
    const payloads = [undefined, null, 0, "\0\ud800", { at: new Date(0), gone: undefined, nan: NaN }]
    const results = await Promise.all(payloads.map((payload) => call(app, "echo", payload)))
    expect(results).toStrictEqual([undefined, null, 0, "\0\ud800", { at: "1970-01-01T00:00:00.000Z", nan: null }])
    await expect(app.queue.push("echo", 1n)).rejects.toThrow("BigInt")
  })

  it("are not run again for a result that cannot be stored", async () => {
    await expect(call(app, "cyclic")).rejects.toMatchObject({
      state: "no-result",
      reason: expect.stringContaining("BigInt")
    })
    expect(await app.cache.get("cyclic")).toBe(1)
  })

  it("check a payload's schema at push, and give the handler its output", async () => {
    expect(await call(app, "zod", { n: 1, at: new Date(0) })).toEqual([2, 1970])
    expect(await call(app, "effect", { n: "5" })).toBe(5)
    await expect(app.queue.push("zod", { n: "1", at: 0 })).rejects.toThrow(
      /'zod' was not enqueued.* n: .*expected number/
    )
    await expect(app.queue.push("effect", {})).rejects.toThrow("n: Missing key")
  })

  it("choose their outcome by throwing Retry, Nack or DeadLetter", async () => {
    expect(await call(app, "retry")).toBe(2)
    expect(await call(app, "nack")).toBe(1)
    await expect(call(app, "give-up")).rejects.toMatchObject({ state: "dead", reason: "no such card" })
  })

  it("push, emit and wait from a handler", async () => {
    expect(await call(app, "parent", [1, 2, 3])).toEqual([1, 2, 3])
    await until(() => app.cache.get("paid from a job"))
  })

  it("are cancelled while they wait, with the caller's transaction, and while they run", async () => {
    const later = await app.queue.push("echo", 1, { delayMs: 3_600_000 })
    const undone = app.db.transaction(async () => Promise.reject(new Error(`${await app.queue.cancel(later.id)}`)))
    await expect(undone).rejects.toThrow("true")
    expect([await app.queue.cancel(later.id), await app.queue.cancel(later.id)]).toEqual([true, false])

    const running = await app.queue.push("patient")
    await until(() => app.cache.get("patient"))
    expect(await app.queue.cancel(running.id)).toBe(true)
    expect([await stateOf(later), await stateOf(running)]).toEqual(["cancelled", "cancelled"])
    await expect(app.queue.cancel(later)).rejects.toThrow("queue.cancel takes the id that push gave")
  })

  it("are enqueued once by each event that their on names", async () => {
    const namesOf = async (event) => (await app.events.emit(event, 1)).map(({ name }) => name)
    expect(await namesOf("order.paid")).toEqual(["on-both", "on-paid"])
    expect(await namesOf("order.sent")).toEqual(["on-both"])
    expect(await namesOf("order.lost")).toEqual([])
  })

  it("commit a handler's push with its transaction, or leave no job", async () => {
    expect([await call(app, "transact", "committed"), await notes("committed")]).toEqual(["committed", ["committed"]])
    expect([await call(app, "transact", "rolled back"), await notes("rolled back")]).toEqual(["not-found", []])
  })

  it("roll back a transaction that the handler left open", async () => {
    await call(app, "forgetful")
    await app.db.transaction((trx) => trx.raw("lock table notes nowait"))
    expect(await notes("forgotten")).toEqual([])
  })

  it("roll back a push or an emit with its savepoint alone", async () => {
    const pushed = []
    await app.db.transaction(async (trx) => {
      await trx.transaction(async () => pushed.push(await app.queue.push("echo")))
      await trx.transaction(async (inner) => {
        pushed.push(await app.queue.push("echo"), ...(await app.events.emit("order.sent")))
        await inner.rollback()
      })
      pushed.push(...(await app.events.emit("order.sent")))
    })
    expect(await Promise.all(pushed.map(stateOf))).toEqual(["completed", "not-found", "not-found", "completed"])
  })

  it("join the transaction that { trx } names", async () => {
    for (const [end, state] of [
      ["commit", "completed"],
      ["rollback", "not-found"]
    ]) {
      const trx = await app.db.transaction()
      const pushed = [await app.queue.push("echo", 1, { trx }), ...(await app.events.emit("order.sent", 1, { trx }))]
      await trx[end]()
      expect(await Promise.all(pushed.map(stateOf))).toEqual([state, state])
      await expect(app.queue.push("echo", 1, { trx })).rejects.toThrow("transaction has already ended")
    }
  })

  it("leave no job when a swallowed error turns the commit into a rollback", async () => {
    const pushed = await app.db.transaction(async (trx) => {
      const answer = await app.queue.push("echo")
      await trx.raw("select 1 / 0").catch(() => {})
      return answer
    })
    expect(await stateOf(pushed)).toBe("not-found")
  })

  it("refuse a straggler's push after a rollback, and take it after a commit", async () => {
    const stragglers = []
    for (const end of [() => {}, () => Promise.reject(new Error("no"))]) {
      await app.db
        .transaction(async (trx) => {
          const over = trx.executionPromise.catch(() => {})
          stragglers.push(over.then(() => call(app, "echo", "late")).catch((error) => error.message))
          await end()
        })
        .catch(() => {})
    }
    expect(await Promise.all(stragglers)).toEqual(["late", expect.stringContaining("has already ended")])
  })

  it("use the cache inside a transaction, but refuse to wait there", async () => {
    await app.db.transaction(async () => {
      await app.cache.set("inside", 1)
      expect(await app.cache.get("inside")).toBe(1)
      await expect(app.queue.wait("1")).rejects.toThrow("inside a transaction")
    })
  })

  it.runIf(config.database)("are told at once when they query beside their own transaction", async () => {
    await expect(app.db.transaction(() => app.db("notes"))).rejects.toThrow("asked for a second connection")
  })
})

describe.runIf(needs("postgres"))("connect", () => {
  let app, project
  beforeAll(async () => {
    project = await projectWith({ "send-receipt": jobs.echo, poll: "{ schedule: 'continuous', handler() {} }" })
    app = await openApp(connect, project)
  })
  const rowOf = async ({ id }) => (await project.rows()).find((row) => row.id === id)

  it("pushes plain JSON with its options, and works no jobs", async () => {
    const first = await app.queue.push("send-receipt", { orderId: 7 }, { priority: -1 })
    const timed = await app.queue.push("send-receipt", 1, { runAt: "2999-01-01T01:00:00+01:00" })
    const delayed = await app.queue.push("send-receipt", 1, { delayMs: 3_600_000 })
    expect(await rowOf(first)).toMatchObject({ state: "waiting", payload: { orderId: 7 }, priority: -1 })
    expect((await rowOf(timed)).run_at).toEqual(new Date("2999-01-01T00:00:00Z"))
    expect((await rowOf(delayed)).run_at - Date.now()).toBeGreaterThan(3_500_000)
    await expect(app.queue.push("send-receipt", 1, { after: ["999"] })).rejects.toThrow("there is no job 999")
  })

  it("answers with the live job for a duplicate", async () => {
    const push = (onConflict) => app.queue.push("send-receipt", 1, { dedupe: { key: "k", onConflict } })
    const { id } = await push("ignore")
    expect([await push("ignore"), await push("replace")]).toEqual([
      { id, status: "duplicate" },
      { id, status: "replaced" }
    ])
  })

  it("pushes all or nothing", async () => {
    const before = await project.rows()
    await expect(app.queue.pushAll("send-receipt", [1, 2n])).rejects.toThrow("BigInt")
    expect(await project.rows()).toEqual(before)
  })

  it.each([
    [["send-reciept"], "There is no job named 'send-reciept'. The nearest is 'send-receipt'."],
    [["poll"], "'poll' is a continuous job"],
    [["send-receipt", 1, { delay: 5 }], "delay is not an option. Did you mean delayMs?"],
    [["send-receipt", 1, { runAt: "01/02/2030" }], "an ISO 8601 time with its offset"],
    [["send-receipt", 1, { runAt: "2030-01-02T09:00" }], "an ISO 8601 time with its offset"],
    [["send-receipt", 1, { trx: {} }], "trx must be a Knex transaction"],
    [["send-receipt", "x".repeat(2 ** 20)], "the limit is 1 MiB"]
  ])("refuses a bad push (%#)", async (push, message) => {
    await expect(app.queue.push(...push)).rejects.toThrow(message)
  })

  it("ends waits and refuses calls once stopped", async () => {
    const other = await openApp(connect, project)
    const { db, queue } = other
    const waiting = queue.wait((await queue.push("send-receipt")).id).catch((error) => error.message)
    await other.stop()
    expect(await waiting).toBe("The app has been stopped.")
    await expect(queue.push("send-receipt")).rejects.toThrow("The app has been stopped.")
    await expect(db.raw("select 1")).rejects.toThrow("The app has been stopped.")
  })

  it("lets a job file import the module that awaits it, and lets the process end after stop", async () => {
    const { node } = await projectWith(
      {},
      {},
      {
        "app.js": 'import { connect } from "millrace/app"\nexport const app = await connect()',
        "jobs/a.js": 'import "../app.js"\nexport default { handler() {} }',
        "main.js": `import { app } from "./app.js"
        console.log((await app.queue.push("a")).status, (await app.db.raw("select 1 as n")).rows)
        await app.stop()`
      }
    )
    expect(await node("main.js")).toMatchObject({ code: 0, stdout: "inserted [ { n: 1 } ]\n" })
  })
})

describe.runIf(needs("postgres"))("start", () => {
  it("checks a stored payload again before the handler, and aborts the signal on cancel", async () => {
    const waits = `{ handler: async ({ signal, cache }) => { await cache.set("started", true); await once(signal, "abort") } }`
    const project = await projectWith({ waits }, { jobs: { workerPoolSize: 0 } }, written)
    const stale = await (await openApp(connect, project)).queue.push("effect", { n: "1" })
    await query(project.url, `update millrace.waiting set payload = '{"n": true}'`)
    const app = await openApp(start, project)
    await expect(app.queue.wait(stale.id)).rejects.toMatchObject({
      state: "dead",
      reason: expect.stringContaining("n: ")
    })

    const { id } = await app.queue.push("waits")
    await until(() => app.cache.get("started"))
    await project.cli(["jobs", "cancel", id])
    await expect(app.queue.wait(id)).rejects.toMatchObject({ state: "cancelled" })
  })

  it("gives each job its own thread with a tasksPerThread of 1", async () => {
    const meet = `{ handler: async ({ files, payload }) => {
      await files.write(payload, "")
      while ((await files.list()).length < 2) await sleep(10)
      return threadId } }`
    const app = await openApp(start, await projectWith({ meet }, { jobs: { workerPoolSize: 2, tasksPerThread: 1 } }))
    expect(new Set(await Promise.all(["a", "b"].map((name) => call(app, "meet", name)))).size).toBe(2)
  })
})

describe("the memory driver", () => {
  const files = {
    ...jobFiles({ echo: jobs.echo }),
    "millrace.config.js": configFile({ jobs: { driver: "memory", workerPoolSize: 0 } })
  }

  it("refuses a push from outside the process that works the jobs, with the reason", async () => {
    const project = makeProject(files)
    const reason = /jobs.driver is "memory", so jobs exist only inside the process that works them/
    await expect((await openApp(connect, project)).queue.push("echo")).rejects.toThrow(reason)
    expect(await project.cli(["push", "echo"])).toMatchObject({ code: 1, stderr: expect.stringMatching(reason) })
  })

  it("loses its jobs on exit", async () => {
    const project = makeProject(files)
    const first = await openApp(start, project)
    const { id } = await first.queue.push("echo", 1, { delayMs: 60_000 })
    await first.stop()
    await expect((await openApp(start, project)).queue.wait(id)).rejects.toMatchObject({ state: "not-found" })
  })
})

it("defineJob gives back its argument", () => {
  const job = { handler() {} }
  expect(defineJob(job)).toBe(job)
})
