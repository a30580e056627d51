/** Worker processes that are told to stop, and that start beside others. */
import { Effect } from "effect"
import { describe, expect, it } from "vitest"
import { needs, startProxy, until } from "../support/index.js"
import { makeCluster, many } from "./support.js"

const untouched = { state: "waiting", attempts: 0, errors: [] }

describe.runIf(needs("postgres")).concurrent("SIGTERM", () => {
  it("hands back a claim in flight, and lets a job outlast its lease within the grace period", async () => {
    const cluster = await makeCluster()
    const proxy = await startProxy(cluster.url)
    await cluster.enqueue({ long: ["tellOfDrain", "wait", "write"] })
    const config = { visibilityTimeout: 3_000, hooks: true }
    const worker = cluster.start("old", { url: proxy.url, mode: "transactional", config, pool: { pollInterval: 100 } })
    await worker.waitForMessage("start")

    proxy.stall()
    // No further claim is sent if the stall has already caught one.
    await Promise.race([proxy.nextStatement("exchange"), cluster.rows("select pg_sleep(0.5)")])
    worker.process.kill("SIGTERM")
    await cluster.rows("select millrace.enqueue('script', $1)", [{ name: "late", steps: [] }])
    await worker.waitForMessage("draining")
    proxy.resume()

    await until(async () => {
      await cluster.rows("select millrace.maintain(60000, null)")
      return (await cluster.rows("select from millrace.running where lease_until < now() - interval '1 s'")).length > 0
    })
    worker.send("go")
    await worker.exited
    expect(await cluster.jobs()).toMatchObject([{ state: "completed", errors: [] }, untouched])
    expect([worker.reported("start"), worker.reported("success"), worker.output]).toEqual([["long"], ["long"], ""])
    expect(await cluster.writes()).toEqual(["long by old"])
    await until(() => proxy.connections === 0)
    expect(await cluster.rows("select from millrace.worker")).toEqual([])
  })

  it("three times over leaves a long job with no retries untouched", async () => {
    const cluster = await makeCluster()
    await cluster.enqueue({ long: ["write", "sleep 60000"] })
    const settings = { mode: "transactional", job: { retries: 0 }, pool: { gracefulShutdownTimeout: 200 } }
    for (let restart = 0; restart < 3; restart++) {
      const worker = cluster.start("old", settings)
      await worker.waitForMessage("start")
      await worker.kill("SIGTERM")
      expect([await cluster.jobs(), worker.reported("stop")]).toMatchObject([[untouched], ["long"]])
    }
    cluster.start("new", { ...settings, skip: ["sleep"] })
    expect([await cluster.ended(), await cluster.writes()]).toMatchObject([[{ state: "completed" }], ["long by new"]])
  })

  it("ends a worker whose handler cannot be interrupted, and does not release its job", async () => {
    const cluster = await makeCluster()
    await cluster.enqueue({ long: ["sleep 600000"] })
    const settings = { job: { retries: 0 }, config: { visibilityTimeout: 4_000 } }
    const worker = cluster.start("old", { ...settings, stubborn: true, pool: { gracefulShutdownTimeout: 200 } })
    await worker.waitForMessage("start")
    await worker.kill("SIGTERM")
    expect(worker.output).toContain("Some handlers did not stop when interrupted")
    expect(await cluster.jobs()).toMatchObject([{ state: "running" }])
    cluster.start("new", { ...settings, skip: ["sleep"] })
    expect(await cluster.ended()).toMatchObject([{ state: "completed", attempts: 1, result: "new" }])
  })

  it("commits nothing of a transactional handler that goes on after the shutdown has given up on it", async () => {
    const cluster = await makeCluster()
    await cluster.enqueue({ long: ["write", "wait", "write"] })
    const worker = cluster.start("old", { mode: "transactional", stubborn: true, pool: { gracefulShutdownTimeout: 0 } })
    await worker.waitForMessage("start")
    const isListed = async () => (await cluster.rows("select from millrace.worker")).length > 0
    await until(isListed)
    worker.process.kill("SIGTERM")
    await until(async () => !(await isListed()))
    // The process does not wait long for its handler, so on a busy machine it may have ended by now.
    worker.process.send("go", () => {})
    await worker.exited
    expect([await cluster.jobs(), await cluster.writes()]).toMatchObject([[{ state: "running" }], []])
  })

  it("ends a worker whose database has gone silent", async () => {
    const cluster = await makeCluster()
    const proxy = await startProxy(cluster.url)
    await cluster.enqueue({ long: ["wait", "write"] })
    const worker = cluster.start("old", { url: proxy.url, mode: "transactional", pool: { gracefulShutdownTimeout: 0 } })
    await worker.waitForMessage("start")
    proxy.stall()
    worker.send("go")
    await worker.kill("SIGTERM")
    expect(worker.output).toContain("will run again when their leases end")
  })

  it("hands the jobs that were claimed ahead back uncharged", async () => {
    const cluster = await makeCluster()
    await cluster.enqueue({ ...many(1_500, "fast"), ...many(500, "slow", ["signal SIGTERM", "sleep 60000"]) })
    await cluster.start("old", { pool: { concurrency: 1, gracefulShutdownTimeout: 0 } }).exited
    const left = (await cluster.jobs()).filter(({ name }) => name.startsWith("slow"))
    expect(left).toMatchObject(Array.from({ length: 500 }, () => untouched))
    expect(await cluster.rows("select from millrace.waiting where token is not null")).not.toEqual([])
    expect(await cluster.rows("select from millrace.waiting where crashes > 0")).toEqual([])
  })
})

describe.runIf(needs("postgres")).concurrent("a fleet", () => {
  it("takes in new stores while a worker is busy in a transaction", async () => {
    const cluster = await makeCluster()
    await cluster.enqueue({ long: ["write", "ack", "wait"] })
    const worker = cluster.start("old", { mode: "manual" })
    await until(
      async () =>
        (
          await cluster.rows(
            "select from pg_stat_activity where query like '%.ack(%$1%' and datname = current_database() and state = 'idle in transaction'"
          )
        ).length > 0
    )
    await Promise.all(Array.from({ length: 4 }, () => cluster.run(Effect.void)))
    worker.send("go")
    expect(await cluster.ended()).toMatchObject([{ state: "completed", errors: [] }])
  })

  it.each([300_000, -300_000])("keeps the database's time when a worker's clock is %i ms off", async (skew) => {
    const cluster = await makeCluster()
    await cluster.enqueue({ parent: ["enqueue 1500", "sleep 4000"], ...many(3, "throttled") })
    const job = { throughput: { maxPerSecond: 2 } }
    cluster.start("skewed", { skew, job, cron: "* * * * * *", config: { visibilityTimeout: 3_000 } })
    expect(await cluster.ended()).toMatchObject(Array.from({ length: 5 }, () => ({ state: "completed", errors: [] })))

    const times = await cluster.rows("select * from millrace.jobs where name = 'script' order by started_at")
    const child = times.find(({ payload }) => payload.name === "child")
    expect(child.started_at - child.enqueued_at).toBeGreaterThanOrEqual(1_499)
    expect(times[2].started_at - times[0].started_at).toBeGreaterThanOrEqual(1_000)
    const [ticks] = await cluster.rows(`
      select count(*)::int, extract(epoch from now() - min(enqueued_at))::float as seconds,
             (select abs(extract(epoch from now() - cursor))::float from millrace.schedule) as behind
      from millrace.jobs where name = 'tick'`)
    expect(ticks.count).toBeGreaterThanOrEqual(2)
    expect(ticks.count).toBeLessThanOrEqual(ticks.seconds + 2)
    expect(ticks.behind).toBeLessThan(30)
  })
})
