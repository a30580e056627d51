import { Effect, Layer } from "effect"
import { Job, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"
import { describe, expect, it } from "vitest"
import { completed, dead, onPostgres, open } from "../../admin/support.js"
import { bin, cleanEnv, makeProject } from "../../jobFiles/support.js"
import { findProgram } from "../../support/programs.js"
import { migratedDatabase, needs, query, startProcess, until } from "../../support/index.js"

/** A folder with no project in it, and only DATABASE_URL. */
async function setUp() {
  const url = await migratedDatabase()
  const { cli, folder } = makeProject({}, { DATABASE_URL: url })
  const millrace = (...args) => cli(args)
  const text = async (...args) => {
    const { code, stdout, stderr } = await cli(args)
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" })
    return stdout
  }
  const json = async (...args) => JSON.parse(await text(...args, "--json"))
  return { ...(await open(onPostgres(url))), url, folder, millrace, text, json }
}

const failure = (message) => ({ code: 1, stderr: expect.stringMatching(new RegExp(`^millrace: .*${message}.*\n$`)) })

describe.runIf(needs("postgres"))("the operator's commands", () => {
  it("report as tables and as JSON, with users' control characters spelt out", async () => {
    const { add, addEnded, text, json } = await setUp()
    await addEnded("mail", completed())
    const died = await addEnded("mail", dead("Refused \x1b[2J", "Refused \x1b[2J\n    at send"), {
      payload: { to: "\x9bx" }
    })
    const later = await add("mail", { delay: 3_600_000 })
    const [counts, status, page, show, why, groups] = await Promise.all([
      json("status"),
      text("status"),
      text("jobs", "list", "--limit", "2"),
      text("jobs", "show", died),
      text("why", later),
      text("dlq", "groups")
    ])
    expect(counts.queues).toMatchObject([{ name: "default", waiting: 1, running: 0, completed: 1, dead: 1 }])
    expect(status).toMatch(/^ {2}mail +1 +0 +1 +1 +no worker$/m)
    expect(page).toMatch(/waiting \(delayed\).*\n.*dead .*Refused \\u001b\[2J\nThere are more: add --cursor dead\./)
    expect(show).toMatch(/"to": "\\u009bx".*Attempt 1 failed.*\n {6}at send/s)
    expect(why).toMatch(/No live worker.*run later\.\n {2}Until \S+Z \(in 59m/s)
    expect(groups).toMatch(/1 +default +mail .*Refused/)
    expect(page + show + groups).not.toMatch(/[\x1b\x9b]/)
  })

  it("warn of a lost worker, and list holds and an actor's mailboxes", async () => {
    const { url, run, store, addEnded, announce, text } = await setUp()
    await addEnded("call", { _tag: "Nack", delay: 3_600_000, hold: "key" }, { key: "acme" })
    await announce({ call: {} })
    await query(url, "update millrace.worker set seen_at = now() - interval '1 minute'")
    await run(Effect.scoped(Layer.build(Actor.layer({ mode: "single" }))))
    await run(store.mailbox.send({ key: "cart/ada", tag: "Add", payload: "7" }))
    expect(
      await Promise.all([text("status"), text("workers"), text("limits"), text("actors", "list", "cart")])
    ).toEqual(
      [/^! The worker host-1 \(pid 42\) is lost/m, /LOST.*\nhost-1 +42 +default/, /call +acme +in /, /^ada +1 /m].map(
        (pattern) => expect.stringMatching(pattern)
      )
    )
  })

  it("page, search and remove stored schedules", async () => {
    const { admin, run, millrace, text, json } = await setUp()
    for (const key of ["user:1", "user:2", "team:1"])
      await run(Job.make("digest").schedule(key, { cron: "@daily", tags: [key] }))
    const [, cursor] = /digest \(user:1\) +@daily +UTC +no worker[^]*--cursor (\w+)/.exec(
      await text("schedules", "list", "--search", "user", "--limit", "1")
    )
    const [page, unconfirmed] = await Promise.all([
      json("schedules", "list", "--cursor", cursor),
      millrace("erase", "--tag", "user:1"),
      text("schedules", "remove", "digest", "--key", "team:1")
    ])
    expect(unconfirmed.stderr).toContain("This would delete 1 schedule for good")
    expect(page).toMatchObject({ schedules: [{ key: "user:2" }], next: null })
    expect((await admin.schedules()).schedules).toMatchObject([{ key: "user:1" }, { key: "user:2" }])
  })

  it("steer a worker in another process", async () => {
    const { admin, run, work, reaches, millrace, text, json } = await setUp()
    const Task = Job.make("task", {})
    const members = [WorkerConfig.make(Task, () => Effect.void), Recurring.cron(Task, { cron: "0 0 29 2 *" })]
    await work(WorkerPool.named("default", members, { pollInterval: "1 hour" }))
    const [first, second] = await run(Task.enqueueAll([undefined, undefined], { delay: "1 hour" }))
    const [{ workers }, schedules, typo] = await Promise.all([
      json("workers"),
      text("schedules", "list"),
      millrace("resume", "defualt"),
      text("pause", "default"),
      text("limit", "task", "--max-concurrency", "2", "--max-per-second", "none"),
      text("jobs", "cancel", second.id)
    ])
    expect(workers).toMatchObject([{ pid: process.pid }])
    expect(schedules).toMatch(/task +0 0 29 2 \* +UTC +in /)
    expect(typo.stderr).toContain('Did you mean "default"?')
    await Promise.all([text("jobs", "promote", first.id), text("schedules", "run", "task")])
    await until(async () => (await admin.status()).queues[0].ready === 2)
    expect((await admin.status()).queues).toMatchObject([
      { paused: true, cancelled: 1, jobs: [{ override: { maxConcurrency: 2, maxPerSecond: null } }] }
    ])
    await text("resume", "default")
    await reaches(first.id, "completed")
  })

  it("retry and purge only what they are told to, and fail with one line", async () => {
    const { admin, addEnded, millrace, json } = await setUp()
    const ids = []
    for (const name of ["a", "b", "c", "d"]) ids.push(await addEnded(name, dead("no")))
    const refused = [
      [["dlq", "purge"], "4 dead jobs.*--yes"],
      [["dlq", "retry"], "--all"],
      [["dlq", "purge", ids[0], "--name", "b", "--yes"], "not both"],
      [["why", "999"], "no job"],
      [["limit", "a"], "--clear"]
    ]
    expect(await Promise.all(refused.map(([args]) => millrace(...args)))).toMatchObject(
      refused.map(([, text]) => failure(text))
    )
    expect(await admin.countDead()).toBe(4)

    expect(
      await Promise.all([
        millrace("dlq", "retry", "999", ids[0]),
        json("dlq", "retry", "--name", "b"),
        json("dlq", "purge", "--name", "c", "--yes")
      ])
    ).toMatchObject([{ ...failure("no job '999'"), stdout: "Retried 1 job.\n" }, { retried: 1 }, { purged: 1 }])
    expect((await json("dlq", "list")).jobs).toMatchObject([{ id: ids[3] }])
  })

  // util-linux's script gives the command a terminal.
  it.runIf(process.platform === "linux" && findProgram("script"))("ask before purging on a terminal", async () => {
    const { admin, addEnded, url, folder } = await setUp()
    await addEnded("a", dead("no"))
    const answer = async (key, meanwhile) => {
      const args = ["-qec", `"${process.execPath}" "${bin}" dlq purge`, "/dev/null"]
      const child = startProcess("script", args, { cwd: folder, env: { ...cleanEnv, DATABASE_URL: url } })
      await until(() => child.stdout.includes("Delete 1 dead job for good?"))
      await meanwhile?.()
      child.process.stdin.write(key)
      return (await child.exited).code
    }
    expect(await answer("\r")).toBe(1)
    expect(await answer("y", () => addEnded("later", dead("no")))).toBe(0)
    expect((await admin.list()).jobs).toMatchObject([{ name: "later" }])
  })
})
