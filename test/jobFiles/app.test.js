/* Job files at work, seen through the app that `start` gives. */
import { connect, defineJob, start } from "millrace/app"
import { spawn } from "node:child_process"
import { once } from "node:events"
import { text as readAll } from "node:stream/consumers"
import { beforeAll, describe, expect, it } from "vitest"
import { defer, needs, query, until } from "../support/index.js"
import { call, cleanEnv, configFile, jobFiles, makeProject, openApp, projectWith } from "./support.js"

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
  forgetful: `{ handler: async ({ db }) => { await (await db.transaction())("notes").insert({ text: "forgotten" }) } }`,
  hasty: "{ handler: ({ db }) => void db.transaction() }",
  unawaited: `{ handler: ({ db, payload }) => void db.transaction(async (trx) => {
    await sleep(50)
    await trx("notes").insert({ text: payload })
    if (payload === "failed late") throw new Error("too late")
  }).catch(() => {}) }`,
  swallows: `{ handler: ({ db }) => db.transaction(async (trx) => {
    await trx("notes").insert({ text: "swallowed" })
    await trx.raw("select 1 / 0").catch(() => {})
  }) }`,
  recovers: `{ handler: async ({ db }) => {
    const trx = await db.transaction()
    await trx.raw("select 1 / 0").catch(() => {})
    return trx.commit().catch(() => "caught") } }`,
  average: "{ handler: () => ({ mean: 0 / 0 }) }",
  insert: `{ handler: ({ db }) => db.raw("insert into notes values ('returned') returning text") }`,
  "bad-nack": "{ handler: () => { throw new Nack({ delay: NaN }) } }"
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

  it("get a ctx that can be spread, with the job's id, key, name and attempt", async () => {
    const { id, status } = await app.queue.push("about")
    expect(status).toBe("inserted")
    expect(await app.queue.wait(id)).toEqual({
      job: { id, idempotencyKey: expect.stringMatching(new RegExp(`^${id}-\\d+$`)), name: "about", attempt: 1 },
      isMainThread: config.jobs.workerPoolSize === 0,
      keys: [
        "cache",
        "complete",
        "db",
        "events",
        "files",
        "job",
        "log",
        "mail",
        "outcomes",
        "payload",
        "progress",
        "queue",
        "redis",
        "services",
        "signal",
        "step",
        "stopping"
      ]
    })
  })

  it("pass payloads and results as JSON.stringify does", async () => {
    const payloads = [undefined, null, 0, "\0\ud800", { at: new Date(0), gone: undefined }]
    const results = await Promise.all(payloads.map((payload) => call(app, "echo", payload)))
    expect(results).toStrictEqual([undefined, null, 0, "\0\ud800", { at: "1970-01-01T00:00:00.000Z" }])
    await expect(app.queue.push("echo", 1n)).rejects.toThrow("BigInt")
  })

  it("refuse a payload, and store no result, of which JSON would lose a part", async () => {
    const lossy = { order: { tags: new Set(["a"]) } }
    const message = "order.tags is an instance of Set"
    await expect(app.queue.push("echo", lossy)).rejects.toThrow(message)
    await expect(app.queue.pushAll("echo", [1, lossy])).rejects.toThrow(message)
    await expect(app.events.emit("order.sent", lossy)).rejects.toThrow(message)
    await expect(app.cache.set("lossy", lossy)).rejects.toThrow(message)
    await expect(call(app, "average")).rejects.toMatchObject({
      state: "no-result",
      reason: expect.stringContaining("mean is NaN")
    })
    expect(await call(app, "insert")).toMatchObject({ command: "INSERT", rowCount: 1 })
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
    await expect(call(app, "bad-nack")).rejects.toThrow(/new Nack: delay must be .* but is NaN/)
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
    for (const event of ["Order.Paid", "order_paid", "order:paid", "order/paid", "orderPaid", "order.paid "]) {
      await expect(namesOf(event)).rejects.toThrow("Did you mean 'order.paid'?")
    }
  })

  it("commit a handler's push with its transaction, or leave no job", async () => {
    expect([await call(app, "transact", "committed"), await notes("committed")]).toEqual(["committed", ["committed"]])
    expect([await call(app, "transact", "rolled back"), await notes("rolled back")]).toEqual(["not-found", []])
  })

  it("fail, and roll back, if the handler left a transaction open", async () => {
    for (const name of ["forgetful", "hasty"]) {
      await expect(call(app, name)).rejects.toMatchObject({
        state: "dead",
        reason: expect.stringContaining("a transaction still open")
      })
    }
    await app.db.transaction((trx) => trx.raw("lock table notes nowait"))
    expect(await notes("forgotten")).toEqual([])
  })

  it("end with a transaction's callback that the handler did not await", async () => {
    await call(app, "unawaited", "committed late")
    expect(await notes("committed late")).toEqual(["committed late"])
    await expect(call(app, "unawaited", "failed late")).rejects.toMatchObject({ state: "dead", reason: "too late" })
  })

  it("fail when a caught error has rolled their transaction back, unless they catch that too", async () => {
    await expect(call(app, "swallows")).rejects.toThrow("a statement in it failed and its error was caught")
    expect(await notes("swallowed")).toEqual([])
    expect(await call(app, "recovers")).toBe("caught")
  })

  it("see trx.commit() reject when the commit fails", async () => {
    await app.db.raw("create table seats (n int unique deferrable initially deferred)")
    const trx = await app.db.transaction()
    await trx("seats").insert([{ n: 1 }, { n: 1 }])
    await expect(trx.commit()).rejects.toMatchObject({ code: "23505" })
  })

  it("go on after a statement that failed in a savepoint", async () => {
    await app.db.transaction(async (trx) => {
      await trx.transaction((inner) => inner.raw("select 1 / 0")).catch(() => {})
      await trx("notes").insert({ text: "went on" })
    })
    expect(await notes("went on")).toEqual(["went on"])
  })

  it("never leave a raw BEGIN in the pool", async () => {
    await expect(app.db.raw("begin; insert into notes values ('raw')")).rejects.toThrow("Use db.transaction")
    await app.db.raw("begin; insert into notes values ('whole'); commit")
    expect([await notes("raw"), await notes("whole")]).toEqual([[], ["whole"]])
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
    let pushed
    const transaction = app.db.transaction(async (trx) => {
      pushed = await app.queue.push("echo")
      await trx.raw("select 1 / 0").catch(() => {})
    })
    await expect(transaction).rejects.toThrow("The transaction was rolled back")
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

it("start leaves its process running when the log's reader has gone", async () => {
  const { folder } = makeProject({
    ...jobFiles({ talk: "{ handler: ({ log }) => (log.info('hello'), 'done') }" }),
    "millrace.config.js": configFile({ jobs: { driver: "memory", workerPoolSize: 0 } }),
    "main.js": `import { start } from "millrace/app"
      const app = await start()
      for (const _ of [1, 2, 3]) console.error(await app.queue.wait((await app.queue.push("talk")).id))
      await app.stop()`
  })
  const child = spawn(process.execPath, ["main.js"], { cwd: folder, env: { ...process.env, ...cleanEnv } })
  defer(() => child.kill("SIGKILL"))
  child.stdout.destroy()
  expect(await Promise.all([readAll(child.stderr), once(child, "exit")])).toEqual(["done\ndone\ndone\n", [0, null]])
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
