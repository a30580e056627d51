import { Effect, Latch } from "effect"
import { Job, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { join } from "node:path"
import { expect, it } from "vitest"
import { dead, onPostgres } from "../../admin/support.js"
import { defer, migratedDatabase, query, root, startNode, startProxy, until } from "../../support/index.js"
import { serve, token } from "../support.js"
import { hasFocus, open, phone, unguarded, visit } from "./browser.js"

export default () => {
  it("says on a phone that the database hangs or refuses, and how old the figures are", async () => {
    const proxy = await startProxy(await migratedDatabase())
    const served = await unguarded({ store: onPostgres(proxy.url) })
    defer(() => proxy.resume())
    await served.add("a")
    const { page, sees, poll } = await open(served, "", phone)
    await sees(/^Live$/)
    for (const fault of ["stall", "refuse"]) {
      proxy[fault]()
      await poll()
      await sees(/The database does not answer\. These figures are \d+[sm]/)
      await page.evaluate(() => scrollTo(0, 500))
      const { y } = await page.getByRole("alert").boundingBox()
      expect(y).toSatisfy((top) => top >= 0 && top < 100)
      expect(await page.locator("body").innerText()).not.toMatch(/Live|ECONN|onnection/)
      proxy.resume()
      await poll()
      await sees(/^Live$/)
    }
  })

  it("says that the server hangs, shows no chart that did not load, and signs out without it", async () => {
    const hung = []
    let hangs = /activity/
    const wrap = (handler) => (request, response) =>
      hangs.test(request.url) ? hung.push(request.url) : handler(request, response)
    const served = await serve({ wrap })
    await served.add("a")
    const { page, click, sees, poll } = await visit(`${served.url}/#token=${token}`)
    await until(() => hung.length > 0)
    await poll(30_000)
    await sees("This could not be loaded")
    expect(await page.getByText("0 completed").count()).toBe(0)

    await sees(/^Live$/)
    hangs = /api/
    await poll()
    await until(() => hung.includes("/api/now"))
    await poll(5000)
    await sees(/The dashboard's server does not answer\. These figures are \d+[sm]/)
    await click("button", "Sign out")
    await sees("Sign in to Millrace")
    expect(await page.getByText("Waiting").count()).toBe(0)
  })

  it("shows a continuous job as failing, with its error, and as paused", async () => {
    const served = await unguarded()
    await served.work(WorkerPool.named("default", [Recurring.continuous("poll", Effect.fail(new Error("No inbox")))]))
    await until(async () => (await served.admin.schedules()).loops[0]?.failure)
    const { click, sees, row, poll } = await open(served)
    await sees(/The continuous job poll is failing: .*No inbox/)
    await click("link", "see schedules")
    await row("No inbox").getByText("Failing").waitFor()
    await served.admin.pause("default")
    await poll()
    await row("poll").getByText("Paused").waitFor()
  })

  it("counts two workers by process, and warns of all that a killed one leaves", async () => {
    const url = await migratedDatabase()
    const served = await unguarded({ store: onPostgres(url) })
    const id = await served.add("report", { queue: "reports" })
    const [doomed] = ["cron", "plain"].map((role) =>
      startNode(join(root, "test/dashboard/page/worker.js"), [url, role])
    )
    await served.reaches(id, "running")
    await until(async () => {
      const { schedules, loops } = await served.admin.schedules()
      return schedules.length + loops.length === 2 && (await served.admin.workers()).length === 7
    })
    const { page, click, sees, confirm, row, poll } = await open(served)
    await sees("4 queues, 2 workers")

    await doomed.kill()
    const its = "select from pg_stat_activity where datname = current_database() and application_name = 'cron'"
    await until(async () => (await query(url, its)).length === 0)
    // As if its presence and its loop's lease had run out.
    const lose = `update millrace.worker set seen_at = now() - interval '1 minute'
                    where pid = (select pid from millrace.worker where queue = 'reports');
                    update millrace.loop set until = now() - interval '1 minute'`
    await query(url, lose)
    await poll()
    for (const warning of [
      /The worker .* is lost/,
      "No live worker handles report",
      "No live worker fires a schedule of report",
      "The continuous job poll has no worker"
    ])
      await sees(warning)
    await page.getByLabel("Queue", { exact: true }).selectOption("reports")
    await page.getByRole("link", { name: /^Running \d no live worker/ }).waitFor()
    await click("link", "Workers")
    await Promise.all([sees("1 live, 1 lost"), row("reports").getByText("Lost").waitFor()])
    await click("link", "Schedules")
    for (const name of ["poll", "0 0 29 2 *"]) {
      await row(name).getByText("No worker", { exact: true }).waitFor()
      await row(name).getByRole("button", { name: "Remove" }).click()
      await confirm("Remove")
      await row(name).waitFor({ state: "detached" })
    }
  })

  it("shows a job that ignores its cancellation as cancelling, until it stops", async () => {
    const served = await unguarded({ store: onPostgres(await migratedDatabase()) })
    const [started, stop] = [Latch.makeUnsafe(), Latch.makeUnsafe()]
    const Deaf = Job.make("deaf")
    const handler = () => Effect.uninterruptible(Effect.andThen(started.open, stop.await))
    await served.work(WorkerPool.named("default", [WorkerConfig.make(Deaf, handler)]))
    defer(() => stop.openUnsafe())
    const { id } = await served.run(Deaf.enqueue())
    await served.run(started.await)
    const { page, click, confirm, region, poll } = await open(served, `jobs?id=${id}`)
    await click("button", "Cancel job")
    await confirm("Cancel job")
    await page.getByRole("heading", { name: "deaf Cancelling" }).waitFor()
    stop.openUnsafe()
    await served.reaches(id, "cancelled")
    await poll()
    await page.getByRole("heading", { name: "deaf Cancelled" }).waitFor()
    expect(await region("Details").innerText()).toMatch(/Attempts\s+1/)
  })

  it("numbers each attempt once, and shows the digits that SQL stored", async () => {
    const url = await migratedDatabase()
    const served = await unguarded({ store: onPostgres(url) })
    const [{ id }] = await query(url, `select millrace.enqueue('a', '{"n": 1234567890123456789}')::text as id`)
    await served.settle((await served.hold("a"))[0], dead("first"))
    await served.admin.retry(id)
    await served.settle((await served.hold("a"))[0], dead("second"))
    const { sees, region } = await open(served, `jobs?id=${id}`)
    await sees('"n": 1234567890123456789')
    expect(await region("Errors").locator("strong").allInnerTexts()).toEqual(["Attempt 2", "Attempt 1"])
  })

  it("refuses at its field a limit that does not fit, and keeps the form", async () => {
    const served = await unguarded()
    await served.announce({ a: { keyed: false } })
    const { page, click, sees, dialog, confirm } = await open(served)
    await click("button", "Limits of a")
    await page.getByLabel("A minute", { exact: true }).fill("60")
    for (const [label, text, problem] of [
      ["At once per key", "2", "a has no keys"],
      ["At once", "0", "from 1 to 2,147,483,647"],
      ["At once", "2147483648", "from 1 to 2,147,483,647"]
    ]) {
      const field = page.getByLabel(label, { exact: true })
      await field.fill(text)
      await dialog.getByText(problem).waitFor()
      await confirm("Save")
      await hasFocus(field)
      await field.fill("")
    }
    await confirm("Save")
    await sees("60 a minute (override)")
    await expect(served.admin.overrideLimits("a", { keyMaxPerSecond: 1 })).rejects.toThrow("has no keys")
  })
}
