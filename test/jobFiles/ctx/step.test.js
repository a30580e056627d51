// `ctx.step` and `queue.signal`, in threads and inline, on PostgreSQL and on the embedded database.
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { start } from "millrace/app"
import { beforeAll, describe, expect, it } from "vitest"
import { needs, until } from "../../support/index.js"
import { call, openApp, projectWith } from "../support.js"

/** In a handler, `note(text)` adds a line to the job's own file and returns how many such lines there are. */
const handler = (body, options = "") => `{ ${options} handler: async (ctx) => {
  const { db, job, payload, step } = ctx
  const { appendFileSync, readFileSync } = await import("node:fs")
  const file = new URL("../notes-" + job.id, import.meta.url)
  const note = (text) => (appendFileSync(file, text + "\\n"), readFileSync(file, "utf8").split("\\n").filter((line) => line === text).length)
  const fail = (text) => { note(text); throw Object.assign(new RangeError("no " + text), { code: "E_NO", request: "secret" }) }
  ${body}
} }`

const retrying = "retries: 1, backoffMs: 1,"

const jobs = {
  order: handler(`
    const quote = await step.run("quote", () => (note("quote"), { at: new Date(0), lost: undefined }))
    ctx.signal.addEventListener("abort", () => note("aborted"))
    try {
      await step.sleep("grace", 20)
      return [quote, await step.run("nothing", () => {}) === undefined, await step.waitFor("approved")]
    } catch { note("caught") }`),
  loop: handler(`
    const values = []
    for (const n of [1, 2, 3]) {
      values.push(await step.run("same", () => (note("ran"), n)))
      await step.sleep("nap", 1)
    }
    return values`),
  flaky: handler(
    `for (const name of ["a", "b"]) await step.run(name, () => note(name) < 2 && fail("x")).catch(() => note("caught"))
     return "done"`,
    retrying
  ),
  saga: handler(
    `try { await step.run("charge", () => fail("charge")) } catch (error) {
       await step.sleep("nap", 1)
       await step.run("refund", () => note("refund") < 2 && fail("x"))
       return [error instanceof Error, error.name, error.message, error.code, error.request ?? null]
     }`,
    retrying
  ),
  broken: handler(
    `await step.run("a", () => note("a")); return step.run("b", () => note("b") < 3 ? fail("x") : "fixed")`,
    retrying
  ),
  siblings: handler(
    `const slow = step.run("slow", async () => (await sleep(100), note("slow")))
     return Promise.all([slow, step.run("quick", () => note("quick") < 2 ? fail("x") : 2)])`,
    retrying
  ),
  nacking: handler(`return step.run("a", () => { if (note("a") < 2) throw new Nack({ delayMs: 1 }); return "ok" })`),
  unstorable: handler(
    `await step.run("a", () => 1); await step.run("b", () => payload === "set" ? { ids: new Set() } : "x".repeat(2 ** 20)).catch(() => note("caught"))`
  ),
  nested: handler(`await step.run("a", () => step.sleep("b", 1))`),
  misused: handler(`await (payload === "sleep" ? step.sleep("a", "1 day") : step.waitFor("a", { timeout: 1 }))`),
  timed: handler(
    `return [await step.waitFor("go", { timeoutMs: 20 }) ?? "timeout", await step.waitFor("on"), await step.waitFor("go")]`
  ),
  raced: handler(`
    const winner = await Promise.race([step.waitFor("yes"), step.waitFor("no")])
    await sleep(50)
    note(winner)
    await step.waitFor("on")
    return winner`),
  beside: handler(`
    let finish
    const slow = step.run("slow", () => (note("slow"), new Promise((resolve) => (finish = resolve))))
    return (await Promise.all([slow, step.waitFor("go").then((value) => finish(value))]))[0]`),
  booking: handler(
    `const result = await step.transaction("book", async (trx) => {
       await trx("bookings").insert({ job: job.id })
       await ctx.queue.push("double", 0)
       if (payload === "caught") await trx.raw("select 1 / 0").catch(() => {})
       return note("book") < 2 ? fail("x") : "booked"
     })
     await step.sleep("nap", 1)
     return result`,
    retrying
  ),
  double: `{ handler: ({ payload }) => { if (payload < 0) throw new Error("negative"); return payload === 0 ? undefined : payload * 2 } }`,
  // Steps that share a callback pass for a race, so the run suspends only after a quarter of its lease.
  parent: handler(
    `return Promise.all(payload.map((n) => step.invoke("double", "double", n).then(String, (error) => error.state)))`,
    "staleTimeout: 6000,"
  ),
  lost: handler(`await step.invoke("a", "nobody").catch(() => note("caught"))`)
}

const setups = {
  "in threads": { needs: ["postgres"], config: {} },
  inline: { needs: ["postgres"], config: { jobs: { workerPoolSize: 0 } } },
  "on the embedded database": { needs: [], config: { database: { embedded: "data" } } }
}

for (const [where, setup] of Object.entries(setups)) {
  describe.runIf(needs(...setup.needs))(`steps ${where}`, () => {
    let app, project
    beforeAll(async () => {
      project = await projectWith(jobs, setup.config)
      app = await openApp(start, project)
      await app.db.raw("create table bookings (job text)")
    })
    const push = async (...args) => (await app.queue.push(...args)).id
    const notes = (id) =>
      readFileSync(join(project.folder, `notes-${id}`), { encoding: "utf8", flag: "a+" })
        .split("\n")
        .slice(0, -1)
    const waitingFor = (id, name) =>
      until(
        async () =>
          (await app.db.raw("select from millrace.waiting where id = ? and ? = any (waits)", [id, name])).rowCount
      )
    const death = (id) => app.queue.wait(id).then(expect.unreachable, ({ state, reason }) => `${state}: ${reason}`)

    it("run once across sleeps and waits, which no catch sees", async () => {
      const id = await push("order")
      await waitingFor(id, "signal/approved")
      expect(await app.queue.signal(id, "approved", { by: "x" })).toBe(true)
      expect(await app.queue.wait(id)).toEqual([{ at: "1970-01-01T00:00:00.000Z" }, true, { by: "x" }])
      expect(notes(id)).toEqual(["quote", "aborted", "aborted"])
      expect(await app.queue.signal(id, "other")).toBe(false)
    })

    it("take a signal that is early, keep the first of two, and ignore one that is rolled back", async () => {
      const id = await push("order", undefined, { delayMs: 200 })
      const rolledBack = app.db.transaction(async () => {
        await app.queue.signal(id, "approved", 0)
        throw new Error("undo")
      })
      await expect(rolledBack).rejects.toThrow("undo")
      expect([await app.queue.signal(id, "approved", 1), await app.queue.signal(id, "approved", 2)]).toEqual([
        true,
        false
      ])
      expect((await app.queue.wait(id))[2]).toBe(1)
    })

    it("refuse a signal for no job, or with a value that JSON would lose", async () => {
      await expect(app.queue.signal("999999", "a")).rejects.toMatchObject({ state: "not-found" })
      await expect(app.queue.signal("1", "a", { ids: new Set() })).rejects.toThrow("ids is an instance of Set")
    })

    it("number a name that is repeated", async () => {
      const id = await push("loop")
      expect([await app.queue.wait(id), notes(id).length]).toEqual([[1, 2, 3], 3])
    })

    it("use a retry for a throw, unseen, and get the retries back with each result", async () => {
      const id = await push("flaky")
      expect([await app.queue.wait(id), ...notes(id)]).toEqual(["done", "a", "x", "a", "b", "x", "b"])
    })

    it("throw the last failure, the same on a replay, and leave the next step its retries", async () => {
      const id = await push("saga")
      expect(await app.queue.wait(id)).toEqual([true, "RangeError", "no charge", "E_NO", null])
      expect(notes(id)).toEqual(["charge", "charge", "refund", "x", "refund"])
    })

    it("die of a last failure that is not caught, and run that step again on dlq retry", async () => {
      const id = await push("broken")
      expect(await death(id)).toBe("dead: The step 'b' failed: RangeError: no x")
      expect((await project.cli(["jobs", "show", id])).stdout).toMatch(
        /^a +step +completed .* 1\nb +step +failed .*RangeError: no x$/m
      )
      expect((await project.cli(["dlq", "retry", id])).code).toBe(0)
      expect([await app.queue.wait(id), notes(id).filter((line) => line === "a")]).toEqual(["fixed", ["a"]])
    })

    it("let a sibling finish before the retry", async () => {
      expect(await call(app, "siblings")).toEqual([1, 2])
    })

    it("put the job back for a Nack, even on the last attempt", async () => {
      expect(await call(app, "nacking")).toBe("ok")
    })

    it.for([
      ["unstorable", "set", "The result of the step 'b' cannot be stored: ids is an instance of Set"],
      ["unstorable", "large", "the limit is 1 MiB"],
      ["nested", undefined, "step.sleep: it was called inside another step"],
      ["misused", "sleep", "step.sleep: ms must be a number of milliseconds"],
      ["misused", "waitFor", "timeout is not an option"],
      ["lost", undefined, "nobody"]
    ])("die with the cause, unseen: %s %s", async ([name, payload, cause]) => {
      const id = await push(name, payload)
      expect(await death(id)).toContain(cause)
      expect(notes(id)).toEqual([])
    })

    it("keep the verdict of a wait that timed out, when its signal comes later", async () => {
      const id = await push("timed")
      await waitingFor(id, "signal/on")
      await app.queue.signal(id, "go", "late")
      await app.queue.signal(id, "on")
      expect(await app.queue.wait(id)).toEqual(["timeout", null, "late"])
    })

    it("give a race to the earlier signal on every replay, and let its winner work", async () => {
      const id = await push("raced")
      await app.queue.signal(id, "no", "first")
      await waitingFor(id, "signal/on")
      // Together, since each would otherwise resume the run.
      await app.db.transaction(async () => {
        await app.queue.signal(id, "yes", "second")
        await app.queue.signal(id, "on")
      })
      expect([await app.queue.wait(id), ...notes(id)]).toEqual(["first", "first", "first"])
    })

    it("hear a signal while another step is in flight", async () => {
      const id = await push("beside")
      await until(() => notes(id).length)
      expect((await project.cli(["signal", id, "go", "9007199254740993"])).stderr).toContain("would be rounded")
      expect((await project.cli(["signal", id, "go", '"now"'])).stdout).toBe(`Sent the signal "go" to job ${id}.\n`)
      expect([await app.queue.wait(id), ...notes(id)]).toEqual(["now", "slow"])
    })

    it("commit a transaction's writes and pushes once, with its result", async () => {
      const pushed = async () => (await app.db("millrace.jobs").where({ name: "double" })).length
      const before = await pushed()
      const [id, caught] = [await push("booking"), await push("booking", "caught")]
      expect(await app.queue.wait(id)).toBe("booked")
      expect(await death(caught)).toContain("current transaction is aborted")
      expect([await app.db("bookings"), (await pushed()) - before]).toEqual([[{ job: id }], 1])
    })

    it("invoke jobs, and wait for a dead one until it is purged", async () => {
      const id = await push("parent", [1, 0, -1])
      const child = await until(
        async () => (await app.db("millrace.jobs").where({ name: "double", state: "dead" }))[0]?.id
      )
      await until(async () => (await app.db("millrace.waiting").where({ id }).whereNotNull("waits")).length)
      await until(async () => (await project.cli(["why", id])).stdout.includes(`Its child "double" is dead`))
      await project.cli(["dlq", "purge", child, "--yes"])
      expect(await app.queue.wait(id)).toEqual(["2", "undefined", "dead"])
    })
  })
}
