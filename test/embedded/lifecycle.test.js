import { once } from "node:events"
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { Worker } from "node:worker_threads"
import { describe, expect, it, vi } from "vitest"
import { open } from "#internal/embedded/database.js"
import { defer, run, tempFolder, until } from "../support/index.js"
import { isRunning, serverPid } from "../support/embedded.js"
import { connect, killServer, openDatabase, send, startFixture, newFolder } from "./support.js"

describe("the folder", () => {
  it("is made private and hidden from git, even after a first start that was killed", async () => {
    const project = tempFolder()
    await run("git", ["init", "--quiet", project])
    const folder = join(project, "deep", ".millrace")
    const opening = openDatabase(folder)
    await until(() => existsSync(join(folder, "pgdata.new")))
    await killServer(folder)
    expect(await (await connect(await opening)).value("select 1")).toBe(1)
    expect(statSync(folder).mode & 0o777).toBe(0o700)
    expect(await run("git", ["-C", project, "status", "--porcelain"])).toBe("")
  })

  it("hides only its own files when it holds others, and may have a long, odd path", async () => {
    const folder = newFolder(`données d'été ${"x".repeat(150)}`)
    writeFileSync(join(folder, "mine.txt"), "")
    await run("git", ["init", "--quiet", folder])
    const links = tempFolder()
    vi.stubEnv("TMPDIR", links)
    defer(() => vi.unstubAllEnvs())
    expect(await (await connect(await openDatabase(folder))).value("select 1")).toBe(1)
    expect(statSync(join(folder, ".s.PGSQL.5432")).mode & 0o077).toBe(0)
    expect(readdirSync(links)).toEqual([])
    expect(await run("git", ["-C", folder, "status", "--porcelain"])).toBe("?? mine.txt\n")
  })

  it.for([
    [
      "was made by another PostgreSQL",
      (path) => writeFileSync(path, "17\n"),
      /made by PostgreSQL 17.*embeds PostgreSQL 19/
    ],
    ["has lost its version file", (path) => rmSync(path), /PG_VERSION is missing/]
  ])("is refused and left as it is if it %s", async ([, damage, reason]) => {
    const folder = newFolder()
    const control = () => readFileSync(join(folder, "pgdata/global/pg_control"))
    const before = control()
    damage(join(folder, "pgdata/PG_VERSION"))
    const results = await Promise.allSettled([open(folder), open(folder)])
    for (const result of results) expect(result.reason.message).toMatch(reason)
    expect(control().equals(before)).toBe(true)
  })

  it("is refused, with a pointer to PostgreSQL's reason, if it is corrupt", async () => {
    const folder = newFolder()
    writeFileSync(join(folder, "pgdata/global/pg_control"), "nonsense")
    await expect(open(folder)).rejects.toThrow(/did not start.*server\.log/)
    expect(readFileSync(join(folder, "server.log"), "utf8")).toMatch(/pg_control/)
  })

  it("is refused by name if it is not a folder", async () => {
    const file = join(tempFolder({ file: "" }), "file")
    await expect(open(file)).rejects.toThrow(`Cannot open the embedded database in ${file}`)
    await expect(open("")).rejects.toThrow(/needs the path of a folder/)
  })

  it("is not replaced by an empty database if it is removed while in use", async () => {
    const folder = newFolder()
    const database = await openDatabase(folder)
    const pid = serverPid(folder)
    rmSync(folder, { recursive: true })
    await until(() => !isRunning(pid))
    await expect(connect(database)).rejects.toThrow(/removed while in use/)
    mkdirSync(folder)
    await expect(connect(database)).rejects.toThrow(/removed while in use/)
  })
})

describe("the server", () => {
  it("flushes the write-ahead log to the disk at every commit", async () => {
    const flushes = await startFixture("fsyncs", newFolder()).waitForMessage()
    expect(flushes).toEqual(Array(20).fill(1))
  })

  it("is shared by handles that race and by threads, and exits cleanly after the last", async () => {
    const folder = newFolder()
    const handles = await Promise.all([1, 2, 3].map(() => openDatabase(folder, { linger: 100 })))
    const pid = serverPid(folder)
    const client = await connect(handles[0])
    await client.query("create table notes as select 'shared' as text")
    await client.end()
    for (const handle of handles.slice(1)) handle.close()

    const thread = new Worker(new URL("./fixtures/thread.js", import.meta.url), { workerData: folder })
    expect(await Promise.all([once(thread, "message"), once(thread, "exit")])).toEqual([[["shared"]], [0]])
    await sleep(300)
    expect([serverPid(folder), isRunning(pid)]).toEqual([pid, true])

    handles[0].close()
    await until(() => !isRunning(pid))
    expect(existsSync(join(folder, "pgdata/postmaster.pid"))).toBe(false)
    await expect(connect(handles[0])).rejects.toThrow(/has been closed/)
  })

  it("comes back after a kill with what was committed and without what was not", async () => {
    const folder = newFolder()
    const database = await openDatabase(folder)
    const client = await connect(database)
    await client.query("create table kept as select 1 as n")
    await client.query("begin; insert into kept values (2)")
    await killServer(folder)
    expect(await (await connect(database)).rows("select n from kept")).toEqual([{ n: 1 }])
  })

  it("outlives a Ctrl-C in the terminal that started it", async () => {
    const folder = newFolder()
    const starter = startFixture("holder", folder)
    await starter.waitForMessage("holding")
    const pid = serverPid(folder)
    const client = await connect(await openDatabase(folder))
    starter.killGroup("SIGINT")
    expect(await starter.exited).toMatchObject({ signal: "SIGINT" })
    expect(await client.rows("select from held")).toEqual([])
    expect(serverPid(folder)).toBe(pid)
  })

  it("ends a wait at its limit with the cause, and lets a live process keep its long transaction", async () => {
    const folder = newFolder()
    const limits = { wait: 2_000, silence: 1_500 }
    const holder = startFixture("holder", folder, JSON.stringify(limits))
    await holder.waitForMessage("holding")
    const database = await openDatabase(folder, limits)
    const client = await connect(database)
    const { result } = await send(database, client, "select 1")
    await expect(result).rejects.toMatchObject({
      code: "55P03",
      message: expect.stringContaining("one transaction at a time")
    })
    expect((await client.query("rollback")).command).toBe("ROLLBACK")
    holder.send("commit")
    await holder.waitForMessage("committed")
    expect(await client.rows("select pid from held")).toEqual([{ pid: holder.pid }])
  })
})
