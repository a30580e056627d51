import { Effect, Latch, Layer, Schema, Scope } from "effect"
import { Rpc } from "effect/rpc"
import { Activity, DurableClock, DurableDeferred, Workflow } from "effect/workflow"
import { Job, Limit, WorkerConfig, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"
import { Workflows } from "millrace/workflow"
import { expect, it } from "vitest"
import { onPostgres, retried } from "../../admin/support.js"
import { defer, migratedDatabase, query, until } from "../../support/index.js"
import { hasFocus, open, unguarded } from "./browser.js"

export default () => {
  it("lists every match of a number, and opens none by itself", async () => {
    const served = await unguarded()
    const id = await served.add("other-customer")
    await served.add("order", { payload: { notes: "x".repeat(400), order: Number(id) } })
    await served.add("w".repeat(200), { key: id })
    const { page, problems, sees, region } = await open(served)
    const box = page.getByLabel("Find a job")
    await box.fill(id)
    await box.press("Enter")
    await region("In their payload, result, key or errors").getByText(`"order":${id}`).locator("mark").waitFor()
    const named = region("As their id, tag or key")
    await Promise.all([named.getByText(`Id: ${id}`).waitFor(), named.getByText(`Key: ${id}`).waitFor()])
    await hasFocus(box)
    const link = named.getByRole("link", { name: /^www/ })
    const [shown, cell] = [await link.getByText("#").boundingBox(), await link.locator("..").boundingBox()]
    expect(shown.x + shown.width).toBeLessThanOrEqual(cell.x + cell.width)

    await box.fill("#")
    await box.press("Enter")
    await sees("No job has this text")
    await served.add("late", { payload: "#7" })
    await page.getByRole("button", { name: "Search again" }).click()
    await page.getByRole("link", { name: /^late #/ }).waitFor()
    for (const [path, text] of [
      ["jobs?utm_source=mail&state=stuck&id=", "4 jobs"],
      ["jobs?id=.", "Not found"],
      ["?minutes=soon", "0 completed"]
    ]) {
      await page.goto(`${served.url}/#/${path}`)
      await sees(text)
    }
    expect(problems).toEqual([])
  })

  it("pages both ways, keeps a list's scroll, and loads an ended job once", async () => {
    const served = await unguarded()
    for (let n = 0; n < 101; n++) await served.admin.cancel(await served.add(`job-${n}`))
    const { page, click, sees, poll } = await open(served, "jobs?state=cancelled")
    await sees("101 jobs")
    for (const [link, job] of [
      ["Next page", "job-50"],
      ["Next page", "job-0"],
      ["Previous page", "job-1"]
    ]) {
      await click("link", link)
      await sees(new RegExp(`^${job}$`))
    }
    // A heartbeat that times out on a busy machine has the page load everything again.
    let outages = 0
    page.on("requestfailed", (request) => request.url().endsWith("/now") && outages++)
    const paths = []
    page.on("request", (request) => paths.push(new URL(request.url()).pathname))
    const link = page.getByRole("link", { name: /^job-1 #/ })
    const scrolled = await until(() => link.evaluate((element) => (element.scrollIntoView(), scrollY)))
    await link.press("Enter")
    await sees("Payload")
    await page.getByRole("heading", { name: "job-1 Cancelled" }).waitFor()
    for (let n = 0; n < 2; n++) await Promise.all([page.waitForResponse(/queues/), poll()])
    expect(paths.filter((path) => path.includes("/jobs/")).length).toBeLessThanOrEqual(1 + outages)
    await click("link", "Back to the list")
    await until(async () => (await page.evaluate(() => scrollY)) === scrolled)
  })

  it("shows a run as a timeline, and signals it", async () => {
    const served = await unguarded()
    const Order = Workflow.make("order", { payload: {}, success: Schema.String, idempotencyKey: () => "1" })
    const Label = Job.make("label")
    const body = Effect.fn(function* () {
      yield* Activity.make({ name: "charge", success: Schema.String, execute: Effect.succeed("paid") })
      yield* DurableClock.sleep({ name: "cool off", duration: 1, inMemoryThreshold: 0 })
      yield* Effect.orDie(Label.activity(undefined, { name: "print" }))
      return yield* DurableDeferred.await(DurableDeferred.make("packed", { success: Schema.String }))
    })
    const pool = WorkerPool.named("default", [Workflows.worker(Order), WorkerConfig.make(Label, () => Effect.void)])
    const live = Layer.provideMerge(WorkerPool.layer([pool]), Layer.provideMerge(Order.toLayer(body), Workflows.layer))
    const engine = await served.run(Scope.provide(Layer.build(live), served.runtime.scope))
    await served.run(Effect.provide(Order.execute({}, { discard: true }), engine))
    const [{ id }] = (await served.admin.list({ name: "order" })).jobs
    await until(async () => (await served.admin.why(id)).reasons[0].kind === "signal")

    const { page, click, sees, confirm, region } = await open(served, `jobs?id=${id}`)
    await region("Timeline").waitFor()
    expect(await region("Timeline").innerText()).toMatch(
      /Step\s+charge\s+Completed.*"paid".*cool off.*Child\s+print\s+#\d+\s+Completed.*Signal\s+packed\s+Waiting/s
    )
    await click("button", "Signal")
    await page.getByLabel("Value, as JSON").fill("P-1")
    await sees("It is not JSON")
    await page.getByLabel("Value, as JSON").fill("9007199254740993")
    await sees("would be rounded")
    await page.getByLabel("Value, as JSON").fill('"P-1"')
    await confirm("Send")
    await region("Result").getByText("P-1").waitFor()
  })

  it("shows a job's progress, logs, tags, worker and whole error", async () => {
    const served = await unguarded()
    const message = `${"long ".repeat(300)}end of the error`
    const id = await served.addEnded(
      "a",
      { ...retried(message, 0), failure: { message, stack: "at f" } },
      { tags: ["user:1"] }
    )
    const [claim] = await served.hold("a")
    const logs = [{ at: 0, level: "Info", message: "Read the file" }]
    await served.run(served.store.worker.report(claim, { progress: '{"done":40}', logs }))
    const pool = { id: "1", queue: "default", host: "web-1", pid: 7, concurrency: 1, jobs: { a: {} }, schedules: {} }
    await served.run(served.store.worker.announce([{ ...pool, claims: [claim.token] }], []))
    const { sees, region } = await open(served, `jobs?id=${id}`)
    await Promise.all([sees('"done": 40'), sees("Info Read the file")])
    expect(await region("Details").innerText()).toMatch(/user:1.*web-1 \(pid 7\)/s)
    expect(await region("Errors").locator("pre").innerText()).toBe(`${message}\n\nat f`)
  })

  it("releases a hold, and shows how full a shared limit is", async () => {
    const served = await unguarded({ store: onPostgres(await migratedDatabase()) })
    await served.addEnded("call", { _tag: "Nack", delay: 3_600_000, hold: "key" }, { key: "acme" })
    const Tenant = Limit.make("tenant", { maxConcurrency: 2 })
    const Sync = Job.make("sync", { payload: Schema.String, limits: [{ limit: Tenant, by: (tenant) => tenant }] })
    await served.run(Sync.enqueueAll(["big", "big", "big", "small"]))
    const done = Latch.makeUnsafe()
    await served.work(WorkerPool.named("default", [WorkerConfig.make(Sync, () => done.await)]))
    defer(() => done.openUnsafe())
    await until(async () => (await served.admin.count()).running === 3)
    const { click, sees, row } = await open(served, "limits")
    await Promise.all([row("big").getByText("2 of 2").waitFor(), row("small").getByText("1 of 2").waitFor()])
    await row("acme").waitFor()
    await click("button", "Release")
    await sees("None. A handler asks")
  })

  it("goes from the actors' backlogs to one actor's state and mailbox", async () => {
    const served = await unguarded()
    const messages = [Rpc.make("Add", { payload: { item: Schema.String } })]
    const Cart = Actor.make("cart", { state: Schema.String, initial: "", messages })
    const handlers = Cart.toLayer({ Add: ({ item }, self) => self.set(item) })
    const host = Layer.provideMerge(handlers, Actor.layer({ mode: "single" }))
    await served.run(Effect.provide(Cart.ask("a/b", "Add", { item: "pears" }), host))
    for (const key of ["cart/a/b", "cart/a/b", "cart/c"])
      await served.run(served.store.mailbox.send({ key, tag: "Add", payload: '{"item":"apples"}' }))
    const { click, sees, region } = await open(served, "actors")
    await sees("No host")
    await click("link", "cart")
    await click("link", "a/b")
    await Promise.all([sees("2 messages waiting"), sees("apples"), region("State").getByText("pears").waitFor()])
  })

  it("charts a job's waiting and run times at p50 and p95", async () => {
    const url = await migratedDatabase()
    const served = await unguarded({ store: onPostgres(url) })
    await served.add("a")
    const counts = { started: 100, waited: 0, completed: 100, retried: 0, dead: 0 }
    // Bin n ends at 2^(n/4) ms.
    const times = { waits: { 20: 100 }, runs: { 40: 90, 52: 10 } }
    await served.run(served.store.worker.announce([], [{ queue: "default", name: "a", ...counts, ...times }]))
    await query(url, "update millrace.activity set at = at - interval '1 minute'")
    const { page, region } = await open(served)
    await page.getByLabel("Job", { exact: true }).selectOption("a")
    await region("Run time").getByText("p50 939ms · p95 7s").waitFor()
    await region("Waiting time").getByText("p50 29ms · p95 29ms").waitFor()
  })
}
