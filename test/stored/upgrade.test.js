// The first release's processes are at work while this one migrates their schema.
import { describe, expect, it } from "vitest"
import { freshDatabase, needs, query, startNode, until } from "../support/index.js"
import { underRelease } from "../support/release.js"

const script = new URL("upgrading.js", import.meta.url)

describe.runIf(needs("postgres"))("an upgrade from 0.1.0", () => {
  it("leaves its worker and its producer going, and loses, doubles and reorders nothing", async () => {
    const [url, old] = [await freshDatabase(), await underRelease("0.1.0", script)]
    await query(url, "create table done (at serial, name text, n int, pid int, running int)")
    const count = async (where) => (await query(url, `select count(*)::int from done where ${where}`))[0].count
    const [oldWorker, producer] = [startNode(old, [url, "work"]), startNode(old, [url, "produce"])]
    await until(async () => (await count("name = 'later'")) > 20)

    const worker = startNode(script, [url, "work"])
    await until(async () => (await count(`pid = ${worker.pid}`)) > 0)
    const before = await count(`pid = ${oldWorker.pid}`)
    await until(async () => (await count(`pid = ${oldWorker.pid}`)) > before + 40)
    producer.send("stop")
    const { produced } = await producer.waitForMessage()
    await until(async () => (await query(url, "select from millrace.jobs where state <> 'completed'")).length === 0)

    await worker.kill()
    const ticked = await count("name = 'tick'")
    await until(async () => (await count("name = 'tick'")) > ticked + 1)
    const ticks = await query(url, "select payload from millrace.jobs where name = 'tick' order by id")
    expect(ticks.map(({ payload }) => payload)).toEqual(ticks.map((_, index) => ticks[0].payload + index))

    const done = await query(url, "select name, n, running from done order by at")
    const all = Array.from({ length: produced }, (_, n) => n)
    const of = (name) => done.filter((row) => row.name === name).map(({ n }) => n)
    for (const name of ["limited", "paid", "later"]) expect(of(name).toSorted((a, b) => a - b)).toEqual(all)
    const byKey = (numbers) => numbers.toSorted((a, b) => (a % 5) - (b % 5))
    expect(byKey(of("ordered"))).toEqual(byKey(all))
    expect(done.filter(({ name, running }) => name === "limited" && running > 2)).toEqual([])
    expect(await query(url, "select errors from millrace.jobs where errors is not null")).toEqual([])
    expect(oldWorker.output).not.toMatch(/ERROR|WARN/)

    const restarted = await startNode(old, [url, "work"]).exited
    expect(restarted.stderr).toMatch(/has format 2, which is newer .* Upgrade Millrace/)
  })
})
