import { Effect, Schema } from "effect"
import { Job, MemoryStore, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { beforeAll, describe, expect, it } from "vitest"
import { completed, dead, onPostgres, retried } from "../admin/support.js"
import { migratedDatabase, needs, until } from "../support/index.js"
import { listen, serve, token } from "./support.js"
import { hasFocus, launch, visit } from "./page/browser.js"
import changes from "./page/changes.js"
import finding from "./page/finding.js"
import health from "./page/health.js"

describe.runIf(needs("chromium", "postgres"))("the page", () => {
  beforeAll(launch)

  describe("destroys only what it showed", changes)
  describe("does not look well when things are not", health)
  describe("finds things", finding)

  it("finds a dead job, reads its error, retries it and sees it complete; then shows a pause as a job's why", async () => {
    const { url, run, work, reaches } = await serve({
      store: onPostgres(await migratedDatabase()),
      prefix: "/admin/jobs"
    })
    const Send = Job.make("send", { result: Schema.String, queue: "mail", retries: 0 })
    let outcome = Effect.fail(new Error("The mail server refused"))
    await work(WorkerPool.named("mail", [WorkerConfig.make(Send, () => outcome)]))
    await reaches((await run(Send.enqueue())).id, "dead")
    outcome = Effect.succeed("delivered")

    const { page, problems, click, sees } = await visit(`${url}#token=${token}`)
    await click("link", /Dead letters/)
    expect(page.url()).not.toContain(token)
    await click("link", "The mail server refused")
    await click("link", /^send #/)
    expect(await page.getByRole("region", { name: "Errors" }).innerText()).toMatch(
      /server refused\n\s+at .*page\.test\.js/
    )
    await click("button", "Retry")
    await page.getByRole("heading", { name: "send Completed" }).waitFor()
    await sees('"delivered"')

    await click("link", "Overview")
    await click("button", "Pause")
    await sees("Paused mail.")
    await run(Send.enqueue())
    await click("link", "1 job waiting")
    await click("link", /^send #/)
    await page.getByRole("region", { name: "Why it is waiting" }).getByText('The queue "mail" is paused').waitFor()
    await click("button", "Resume")
    await page.getByRole("heading", { name: "send Completed" }).waitFor()
    expect(problems).toEqual([])
  })

  it("shows what a dead job holds up, from both sides", async () => {
    const { url, run, addEnded } = await serve()
    const backup = await addEnded("backup", dead("The disk is full"))
    await run(Job.make("cleanup").enqueue(undefined, { after: [backup] }))
    const { page, click, sees } = await visit(`${url}#token=${token}`)
    await Promise.all([sees("A dead job holds up cleanup"), sees("1 held up by a dead job")])
    await click("link", "1 job waiting")
    await click("link", /^cleanup #/)
    await page.getByRole("region", { name: "Why it is waiting" }).getByText("held up by 1 dead job").waitFor()
    await click("link", `#${backup}`)
    await Promise.all([sees("It holds up 1 job"), sees("Dependants")])
  })

  it("shows markup in every field as text, under a strict policy, and fits a phone", async () => {
    const { url, origin, run, store, add, addEnded } = await serve({ store: MemoryStore.layer })
    const marked = (field) => `<img src=x onerror=alert(1)>"'<b>${field}${"W".repeat(60)}`
    const [queue, name, key] = ["queue", "name", "key"].map(marked)
    const job = { queue, key, payload: marked("payload"), dedupe: { key: marked("dedupe"), onConflict: "ignore" } }
    const died = await addEnded(name, dead(marked("reason"), marked("stack")), job)
    const done = await addEnded(name, completed(marked("result")), job)
    const waiting = await addEnded(name, retried(marked("error")), job)
    await add(marked("orphan"), { queue, tags: [marked("tag")] })
    await addEnded(marked("held"), { _tag: "Nack", delay: 600_000, hold: "key" }, { queue, key })
    await run(store.mailbox.send({ key: `cart/${marked("actor")}`, tag: marked("message"), payload: "7" }))
    const schedule = {
      name: marked("schedule"),
      queue,
      job: name,
      expression: marked("cron"),
      zone: marked("zone"),
      version: "1"
    }
    await run(store.recurring.declare([schedule]))
    await run(Job.make("digest").schedule(marked("stored"), { cron: "@daily" }))
    await run(store.recurring.leaseLoop({ name: marked("loop"), queue, slot: 0, holder: "h", lease: 600_000 }))
    const pool = { id: "1", queue, host: marked("host"), pid: 1, concurrency: 1, jobs: { [name]: {} }, schedules: {} }
    await run(store.worker.announce([pool], []))

    const { page, response, problems, sees } = await visit(`${url}/#token=${token}`, {
      viewport: { width: 360, height: 740 }
    })
    page.on("request", (request) => request.url().startsWith(`${origin}/api/`) || problems.push(request.url()))
    for (const [path, ...fields] of [
      ["", "queue", "name", "orphan"],
      ["jobs", "payload", "reason", "error"],
      ["dead", "reason", "name"],
      [`jobs?id=${died}`, "stack", "key", "dedupe"],
      [`jobs?id=${done}`, "result"],
      [`jobs?id=${waiting}`, "error", "queue"],
      [`jobs?state=dead&group=${encodeURIComponent(marked("filter"))}`, "filter"],
      ["schedules", "schedule", "stored", "cron", "zone", "loop"],
      ["workers", "host", "name"],
      [`search?text=${encodeURIComponent(marked("tag"))}`, "tag", "orphan"],
      ["limits", "held", "key"],
      ["actors?name=cart", "actor"],
      [`actors?name=cart&id=${encodeURIComponent(marked("actor"))}`, "message"]
    ]) {
      await page.goto(`${url}/#/${path}`)
      for (const field of fields) await page.getByText(`'<b>${field}`).filter({ visible: true }).first().waitFor()
      expect(await page.locator("img, b").count(), path).toBe(0)
      const overflowing = await page.evaluate(
        () =>
          [document.documentElement, ...document.querySelectorAll(".card, .table")].filter(
            (box) => box.scrollWidth > box.clientWidth
          ).length
      )
      expect(overflowing, path).toBe(0)
    }
    await page.goto(`${url}/#/jobs?id=${encodeURIComponent("<b>id")}`)
    await sees("<b>id")
    expect(problems).toEqual([])
    const policy = response.headers()["content-security-policy"]
    expect(policy).toMatch(/^default-src 'none'; script-src 'sha256-[^ ]+'; .*frame-ancestors 'none'/)
    expect(policy).not.toContain("unsafe")
  })

  it("pages, searches and removes stored schedules", async () => {
    const { url, admin, run, announce } = await serve()
    const Digest = Job.make("digest", {})
    for (let user = 100; user <= 150; user++)
      await run(Digest.schedule(`user:${user}`, { cron: "0 8 * * *", timeZone: "Asia/Tokyo" }))
    await announce({ digest: {} })
    const { page, problems, sees, row } = await visit(`${url}/#token=${token}`)
    await page.getByRole("link", { name: "Schedules" }).click()
    await page.getByRole("link", { name: "Next page" }).click()
    await Promise.all([sees("user:150"), sees("51 schedules")])
    await page.getByLabel("Name or key").fill("user:123")
    await page.keyboard.press("Enter")
    await Promise.all([
      sees(/^1 schedule$/),
      row("user:123")
        .getByText(/ 08:00/)
        .waitFor()
    ])
    await hasFocus(page.getByLabel("Name or key"))
    await page.getByRole("button", { name: "Remove" }).click()
    await page.getByRole("dialog").getByRole("button", { name: "Remove" }).click()
    await sees("No schedule matches")
    expect((await admin.schedules()).schedules).toHaveLength(50)
    expect(problems).toEqual([])
  })

  it("signs in, overrides a limit, purges and runs a schedule by keyboard alone", async () => {
    const { url, admin, addEnded, work } = await serve()
    const Digest = Job.make("digest", {})
    await addEnded("other", dead("no"))
    await work(
      WorkerPool.named("default", [
        WorkerConfig.make(Digest, () => Effect.void),
        Recurring.cron(Digest, { cron: "0 0 29 2 *" })
      ])
    )
    const { page, problems, sees } = await visit(url)
    const enter = async (target, text = "") => {
      await target.waitFor()
      await until(
        async () =>
          (await target.evaluate((element) => element === document.activeElement)) || page.keyboard.press("Tab"),
        { interval: 0 }
      )
      await page.keyboard.type(text)
      await page.keyboard.press("Enter")
    }
    await hasFocus(page.getByLabel("Token"))
    await enter(page.getByLabel("Token"), token)
    await enter(page.getByRole("button", { name: "Skip to content" }))
    await hasFocus(page.getByRole("main"))
    await enter(page.getByLabel("Limits of digest"))
    await enter(page.getByLabel("At once", { exact: true }), "3")
    await sees("3 at once (override)")

    await enter(page.getByRole("link", { name: /Dead letters/ }))
    await enter(page.getByRole("button", { name: "Purge all" }))
    await sees("This cannot be undone")
    await page.getByRole("dialog").evaluate((dialog) => {
      // Within one frame, as a quick Escape and Enter are on a busy machine.
      dialog.close()
      document.activeElement.click()
    })
    await sees("Purge 1 dead job?")
    await page.keyboard.press("Escape")
    expect(await admin.countDead()).toBe(1)
    await enter(page.getByRole("button", { name: "Purge all" }))
    await sees("Purge 1 dead job?")
    await enter(page.getByRole("dialog").getByRole("button", { name: "Purge" }))
    await sees("No dead letters")
    await until(() => page.evaluate(() => document.activeElement.closest("main") !== null))

    await enter(page.getByRole("link", { name: "Schedules" }))
    await enter(page.getByRole("button", { name: "Run now" }))
    await until(async () => (await admin.list({ name: "digest" })).jobs.length === 1)
    expect(problems).toEqual([])
  })

  it("changes nothing when another origin posts a form with the user's cookie", async () => {
    const { url, admin, addEnded } = await serve({ auth: { authorize: ({ cookies }) => cookies.session === "yes" } })
    const id = await addEnded("a", dead("no"))
    const other = await listen((_request, response) => {
      response.writeHead(200, { "content-type": "text/html", "set-cookie": "session=yes" })
      response.end(`<form method="post" action="${url}/api/jobs/${id}/purge"><button>Send</button></form>`)
    })
    const { page, click, sees } = await visit(other)
    await click("button", "Send")
    await sees("another origin")
    expect(await admin.countDead()).toBe(1)
    await page.goto(`${url}/#/dead`)
    await sees("List every dead job")
  })

  it("stays signed in when an old link is opened", async () => {
    const served = await serve()
    const { page, click, sees } = await visit(`${served.url}/#token=${token}`)
    await sees("No queues yet")
    const refused = page.waitForResponse((response) => response.status() === 401)
    await Promise.all([refused, page.goto(`${served.url}/#token=a-token-of-an-earlier-start`)])
    await click("link", "Workers")
    await sees("No live workers")
  })

  it("works under a prefix for those whom the application lets in", async () => {
    const served = await serve({
      prefix: "/admin/jobs",
      auth: { authorize: ({ cookies }) => cookies.session === "yes" }
    })
    await served.add("a")
    const { page, problems, click, sees, poll } = await visit(served.url)
    await sees("Sign in to the application")
    await page.context().addCookies([{ name: "session", value: "yes", url: served.origin }])
    await poll()
    await click("button", "Pause")
    await sees("Paused default.")
    await page.context().clearCookies()
    await poll()
    await sees("Sign in to the application")
    expect(problems).toEqual([])
  })
})
