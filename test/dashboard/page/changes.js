import { Job } from "millrace"
import { expect, it } from "vitest"
import { completed, dead, onPostgres } from "../../admin/support.js"
import { migratedDatabase, until } from "../../support/index.js"
import { open, unguarded } from "./browser.js"

export default () => {
  it("closes the question about cancelling a job that then dies", async () => {
    const served = await unguarded()
    const id = await served.add("a")
    const [claim] = await served.hold("a")
    const { page, click, sees, dialog, poll } = await open(served, `jobs?id=${id}`)
    await click("button", "Cancel job")
    await sees(`Cancel job ${id}?`)
    await served.settle(claim, dead("no"))
    await poll()
    await page.getByRole("button", { name: "Purge" }).waitFor()
    expect(await dialog.count()).toBe(0)
  })

  it("keeps errors apart by their codes, purges one group, and pages through all groups", async () => {
    const served = await unguarded({ store: onPostgres(await migratedDatabase()) })
    const reasons = [
      ...Array.from({ length: 10 }, (_, n) => `Row ${n}: SQLSTATE ${n < 6 ? "40P01" : "23505"}`),
      ...["too_big", "not_a_date"].map((code) => JSON.stringify([{ code }], null, 2))
    ]
    for (const reason of reasons) await served.addEnded("a", dead(reason))
    const { sees, confirm, row } = await open(served, "dead")
    await Promise.all([sees("too_big"), sees("not_a_date"), sees("4 groups")])
    await row("23505").getByRole("button", { name: "Purge" }).click()
    await sees("Purge 4 dead jobs?")
    await confirm("Purge")
    await sees("Purged 4 jobs.")
    expect(await served.admin.countDead({ error: "40P01" })).toBe(6)

    const many = await unguarded()
    for (let n = 0; n < 201; n++) await many.addEnded(`job-${n}`, dead("no"))
    const last = await open(many, "dead?cursor=50,100,150")
    await last.click("link", "Next page")
    await last.sees("job-0 in default")
  })

  it("purges by the filter on show, and spares jobs that die after the question", async () => {
    const served = await unguarded()
    for (const reason of ["timeout", "timeout", "refused"]) await served.addEnded("a", dead(reason))
    const { page, click, sees, dialog, confirm } = await open(served, "jobs?state=dead&error=refused")
    await page.getByLabel("Error contains").fill("timeout")
    await click("button", "Purge these")
    await sees("Purge 2 dead jobs?")
    expect(await dialog.innerText()).toMatch(/Error contains\s+timeout/)
    const asked = await served.admin.now()
    await until(async () => (await served.admin.now()).epochMilliseconds > asked.epochMilliseconds)
    await served.addEnded("a", dead("timeout, later"))
    await confirm("Purge")
    await sees("Purged 2 jobs.")
    expect((await served.admin.list()).jobs.map(({ error }) => error)).toEqual(["timeout, later", "refused"])
  })

  it("takes a double click as one, however soon the first is answered", async () => {
    const served = await unguarded()
    await served.run(Job.make("digest").schedule("k", { cron: "@daily" }))
    await served.announce({ digest: {} })
    const { page, click, sees } = await open(served)
    const posts = []
    page.on("request", (request) => request.method() === "POST" && posts.push(new URL(request.url()).pathname))
    const twice = async (name, then) => {
      await click("button", name)
      await page.getByRole("button", { name: then }).and(page.locator("[aria-busy=false]")).waitFor()
      await page.getByRole("button", { name: then }).hover()
      await page.mouse.down({ clickCount: 2 })
      await page.mouse.up({ clickCount: 2 })
    }
    await twice("Pause", "Resume")
    await click("link", "Schedules")
    await page.getByRole("button", { name: "Run now" }).dblclick()
    await sees("Asked a worker")
    expect(posts).toEqual(["/api/queues/pause", "/api/schedules/run"])
  })

  it("cancels and erases by tag, after saying how many", async () => {
    const served = await unguarded()
    await served.addEnded("a", completed(), { tags: ["user:1"] })
    for (const tag of ["user:1", "user:1", "user:2"]) await served.add("a", { tags: [tag] })
    const { click, sees, confirm } = await open(served, "search?text=user:1")
    await click("link", "All jobs with this tag")
    await click("button", "Cancel these")
    await sees("Cancel 2 jobs?")
    await confirm("Cancel")
    await sees("Cancelled 2 jobs.")
    await click("button", "Erase this tag")
    await sees("Erase 3 jobs?")
    await confirm("Erase")
    await sees("Erased 3 jobs.")
    expect((await served.admin.list()).jobs).toMatchObject([{ state: "waiting" }])
  })
}
