// Pushes and `ctx.complete` in the transactions of other libraries.
import { connect, start } from "millrace/app"
import postgres from "postgres"
import { beforeAll, describe, expect, it } from "vitest"
import { defer, freshDatabase, needs, query, until } from "../../support/index.js"
import { call, openApp, projectWith } from "../support.js"
import { libraries } from "./libraries.js"

const open = (library, url) => {
  const opened = libraries[library](url)
  defer(opened.close)
  return opened
}

const undone = async (transaction, body) => {
  const rollBack = async (...args) => Promise.reject(new Error("undone", { cause: await body(...args) }))
  await expect(transaction(rollBack)).rejects.toThrow("undone")
}

const librariesUrl = new URL("libraries.js", import.meta.url).href

const jobs = {
  echo: `{ on: "said", handler: ({ payload }) => payload }`,
  // The test gives each handler, so that it can use its own connections.
  given: `{ handler: (ctx) => globalThis.givenHandler(ctx) }`
}

describe.runIf(needs("postgres"))("a transaction of", () => {
  let app, project, elsewhere
  beforeAll(async () => {
    const config = { jobs: { workerPoolSize: 0, pollIntervalMs: 600_000 }, limits: { tenant: { maxConcurrency: 1 } } }
    project = await projectWith(jobs, config)
    elsewhere = await freshDatabase()
    await query(project.url, "create table ledger (job text)")
    app = await openApp(start, project)
  })
  const count = async (table, where) => (await query(project.url, `select from ${table} where ${where}`)).length
  const work = async (handler) => {
    globalThis.givenHandler = handler
    const { id } = await app.queue.push("given")
    await app.queue.wait(id).catch(() => {})
    return { ...(await app.queue.get(id)), writes: await count("ledger", `job = '${id}'`) }
  }
  const book = (ctx, result) => async (trx, run) => {
    await run(`insert into ledger values ('${ctx.job.id}')`)
    await ctx.complete(result, { trx })
  }

  describe.each(Object.keys(libraries))("%s", (library) => {
    it("commits a push, and wakes a worker that would not poll for ten minutes", async () => {
      const producer = await openApp(connect, project)
      const payload = { text: `'"\\ $1 ? é`, yes: true }
      const [one, [many], [event]] = await open(library, project.url).transaction(async (trx) => [
        await producer.queue.push("echo", payload, { trx }),
        await producer.queue.pushAll("echo", ["true", 2], { trx, tags: ["a"] }),
        await producer.events.emit("said", "2030-01-31T09:00:00Z", { trx })
      ])
      await producer.stop()
      const results = await Promise.all([one, many, event].map(({ id }) => app.queue.wait(id)))
      expect(results).toEqual([payload, "true", "2030-01-31T09:00:00Z"])
    })

    it("rolls back every kind of change", async () => {
      const later = await app.queue.push("echo", 1, { delayMs: 600_000 })
      await undone(open(library, project.url).transaction, async (trx) => {
        const dedupe = { key: "k", onConflict: "ignore" }
        const { id } = await app.queue.push("echo", "undone", { trx, dedupe })
        expect(await app.queue.push("echo", "undone", { trx, dedupe })).toEqual({ id, status: "duplicate" })
        expect(await app.queue.signal(id, "go", 1, { trx })).toBe(true)
        expect(await app.queue.cancel(later.id, { trx })).toBe(true)
        await app.queue.setLimit("tenant", "acme", { maxConcurrency: 2 }, { trx })
        await app.queue.schedule("echo", "daily", { cron: "@daily", trx })
        await app.queue.unschedule("echo", "other", { trx })
        await expect(app.queue.push("echo", 1, { trx, after: ["999999"] })).rejects.toMatchObject({
          _tag: "InvalidPayload"
        })
      })
      expect(await count("millrace.jobs", `payload::text = '"undone"'`)).toBe(0)
      expect([await count("millrace.bucket", "true"), await count("millrace.schedule", "true")]).toEqual([0, 0])
      expect((await app.queue.get(later.id)).state).toBe("waiting")
    })

    it("is refused outside a transaction, and on another database", async () => {
      const push = (trx) => app.queue.push("echo", "refused", { trx })
      await expect(push(open(library, project.url).outside)).rejects.toThrow(
        /is in no transaction|must be a transaction/
      )
      await expect(open(library, elsewhere).transaction(push)).rejects.toThrow("another database than the jobs")
      expect(await count("millrace.jobs", `payload::text = '"refused"'`)).toBe(0)
    })

    it("completes a job with its writes, whatever the handler does next", async () => {
      const { transaction } = open(library, project.url)
      const thrown = await work(async (ctx) => {
        await transaction(book(ctx, { booked: true }))
        throw new Error("too late")
      })
      expect(thrown).toMatchObject({ state: "completed", result: { booked: true }, errors: [], writes: 1 })
      const second = await work(async (ctx) => {
        await undone(transaction, book(ctx, "first"))
        await transaction(book(ctx, "second"))
        return "returned"
      })
      expect(second).toMatchObject({ state: "completed", result: "second", writes: 1 })
    })

    it("cannot commit once the job has been cancelled, even if the error is caught", async () => {
      const { transaction } = open(library, project.url)
      let error
      const status = await work((ctx) =>
        transaction(async (trx, run) => {
          await query(project.url, "update millrace.running set cancelled = true where id = $1", [ctx.job.id])
          await book(ctx)(trx, run).catch((caught) => (error = caught))
        })
      )
      expect(error).toMatchObject({ _tag: "LeaseLost" })
      expect(status).toMatchObject({ state: "cancelled", writes: 0 })
    })
  })

  it("any library stores nothing of a push that it did not wait for", async () => {
    const { transaction } = open("pg", project.url)
    let pushed
    await undone(transaction, async (client) => {
      // The rollback is sent as soon as the push's first statement has been answered.
      await new Promise((answered) => {
        const trx = {
          query: (...statement) =>
            client
              .query(...statement)
              .finally(answered)
              .then(afterRollback)
        }
        pushed = app.queue.push("echo", "straggler", { trx }).catch((error) => error)
      })
    })
    async function afterRollback(result) {
      await until(
        async () => (await count("pg_stat_activity", "datname = current_database() and query = 'rollback'")) > 0
      )
      return result
    }
    expect((await pushed).message).toContain("its transaction has already ended")
    expect(await count("millrace.jobs", `payload::text = '"straggler"'`)).toBe(0)
  })

  it("a client that converts values is refused", async () => {
    const db = postgres(project.url)
    defer(() => db.end())
    const pushed = db.begin((tx) => app.queue.push("echo", 1, { trx: { query: (...args) => tx.unsafe(...args) } }))
    await expect(pushed).rejects.toThrow("must send each value as the text that it is")
  })

  it("pg that rolled back in silence fails the attempt", async () => {
    const status = await work((ctx) =>
      open("pg", project.url).transaction(async (trx, run) => {
        await book(ctx)(trx, run)
        await run("select 1 / 0").catch(() => {})
      })
    )
    expect(status).toMatchObject({
      state: "dead",
      writes: 0,
      errors: [{ message: expect.stringContaining("did not commit") }]
    })
  })

  it("ctx.db is joined without being named, and a savepoint's rollback undoes the completion", async () => {
    const status = await work((ctx) =>
      ctx.db.transaction(async (trx) => {
        await undone(
          (body) => trx.transaction(body),
          () => ctx.complete("inner")
        )
        await trx("ledger").insert({ job: ctx.job.id })
        await ctx.complete("outer")
        await ctx.complete("again")
      })
    )
    expect(status).toMatchObject({ state: "completed", result: "outer", writes: 1 })
  })

  it("any library cannot write again after the job has completed", async () => {
    const { transaction } = open("Kysely", project.url)
    let second
    const status = await work(async (ctx) => {
      await transaction(book(ctx, 1))
      second = transaction(book(ctx, 2)).catch((error) => error)
      await second
    })
    await until(() => second)
    expect(await second).toMatchObject({ _tag: "LeaseLost" })
    expect(status).toMatchObject({ state: "completed", result: 1, writes: 1 })
  })

  it.each([
    ["takes the transaction", (ctx) => ctx.complete(1)],
    ["inside a step", (ctx) => ctx.step.transaction("book", (trx) => ctx.complete(1, { trx }))]
  ])("nothing that can complete is refused: %s", async (message, handler) => {
    expect(await work(handler)).toMatchObject({
      state: "dead",
      errors: [{ message: expect.stringContaining(message) }]
    })
  })
})

describe.runIf(needs("postgres"))("ctx.complete in a thread", () => {
  const booking = `{ handler: async ({ payload, complete, signal, log }) => {
    const { libraries } = await import(${JSON.stringify(librariesUrl)})
    const stopAt = async (point) => {
      if (payload === point && process.env.STOP) await (log.info("stopped " + point), once(signal, "abort"))
    }
    await libraries["Drizzle on pg"](process.env.LEDGER).transaction(async (trx, run) => {
      await run("insert into ledger values ('" + payload + "')")
      await complete(payload, { trx })
      await stopAt("before")
    })
    await stopAt("after")
  } }`
  // On a slow machine it may time out before its commit too.
  const slow = `{ staleTimeout: 1000, retries: 20, backoffMs: 0, handler: async ({ db, complete, signal, log }) => {
    await db.transaction((trx) => trx("ledger").insert({ point: "timeout" }).then(() => complete("timeout")))
    log.info("committed")
    await once(signal, "abort")
  } }`

  it("leaves each write once when the worker is killed before and after the commit, or times out", async () => {
    const project = await projectWith({ booking, slow }, { jobs: { pollIntervalMs: 200 } })
    await query(project.url, "create table ledger (point text)")
    const app = await openApp(connect, project)
    const killed = await app.queue.pushAll("booking", ["before", "after"])
    const first = project.spawn(["run"], { env: { LEDGER: project.url, STOP: "1" } })
    await Promise.all([first.waitForLine("stopped before"), first.waitForLine("stopped after")])
    first.kill("SIGKILL")
    await first.exited
    // The leases would last two minutes. One row is locked until the server has noticed the kill.
    await query(project.url, "delete from millrace.renewal")
    await until(
      async () => (await query(project.url, "update millrace.running set lease_until = now() returning id")).length
    )

    const second = project.spawn(["run"], { env: { LEDGER: project.url } })
    expect(await Promise.all(killed.map(({ id }) => app.queue.wait(id)))).toEqual(["before", "after"])
    expect(await call(app, "slow")).toBe("timeout")
    second.kill("SIGTERM")
    await second.exited
    expect(second.output.split("committed")[1]).not.toContain("The attempt failed")
    const written = await query(project.url, "select point from ledger order by 1")
    expect(written.map(({ point }) => point)).toEqual(["after", "before", "timeout"])
  })
})

describe.each([
  ["the embedded database", {}],
  ["memory", { driver: "memory" }]
])("on %s", (store, options) => {
  it("ctx.complete joins ctx.db, and another database's transaction is refused", async () => {
    const done = `{ handler: async ({ db, complete }) => {
      await db.transaction((trx) => complete("done", { trx }))
      throw new Error("too late")
    } }`
    const config = { database: { embedded: "data" }, jobs: { workerPoolSize: 0, ...options } }
    const app = await openApp(start, await projectWith({ done }, config))
    expect(await call(app, "done")).toBe("done")
    const wrapped = app.db.transaction(async (trx) => {
      const connection = await trx.client.acquireConnection()
      return app.queue.push("done", 1, { trx: { query: (...statement) => connection.query(...statement) } })
    })
    if (store === "memory") return void (await expect(wrapped).rejects.toThrow("trx must be a Knex transaction"))
    expect(await app.queue.wait((await wrapped).id)).toBe("done")
    if (!needs("postgres")) return
    const pushed = open("pg", await freshDatabase()).transaction((trx) => app.queue.push("done", 1, { trx }))
    await expect(pushed).rejects.toThrow("another database")
  })
})
