import { describe, expect, it } from "vitest"
import { needs, query, until } from "../support/index.js"
import { startFleet } from "./fleet.js"
import { makeJob } from "./jobs.js"
import { outOfOrder, runsIn, workTenants } from "./tenants.js"

describe.runIf(needs("postgres"))("across processes", () => {
  it("a shared limit, a limit by tenant and ordered keys all hold, through retries and a kill", async () => {
    const { runs, completed, most, ...found } = await workTenants(await startFleet(3), {
      count: 120,
      tenants: 4,
      sleep: 30,
      crm: { maxConcurrency: 6, throughput: { maxPerSecond: 60 } },
      tenant: { maxConcurrency: 2, throughput: { maxPerSecond: 20 } }
    })
    expect([completed, found.outOfOrder]).toEqual([240, []])
    expect(runs.filter(({ attempt }) => attempt === 2).length).toBeGreaterThanOrEqual(22)
    expect(most.ofATenantAtOnce).toBe(2)
    // Whether all six places are ever taken at once is up to the scheduler.
    expect(most.atOnce).toBeGreaterThan(2)
    expect(most.atOnce).toBeLessThanOrEqual(6)
    expect(most.inASecond).toBeLessThanOrEqual(60)
    expect(most.ofATenantInASecond).toBeLessThanOrEqual(20)
  })

  it("a deploy with a new version, name and queue, a rollback and a second deploy keep every job and its order", async () => {
    const fleet = await startFleet(2)
    const [first, second] = fleet.workers
    const perKey = { ordered: true }
    const formerly = [{ name: "pay", queue: "pay" }]
    const before = { name: "pay", job: { perKey }, report: "ends too" }
    const after = { name: "charge", job: { perKey, version: 2, formerly }, report: "ends too" }
    // A release between the two has the new version under the old name.
    const between = { name: "pay", job: { perKey, version: 2 } }

    let pushed = 0
    const push = async (...releases) => {
      for (const { name, job } of releases) {
        const payloads = Array.from({ length: 12 }, () => {
          const n = pushed++
          return { n, key: `${n % 4}`, version: job.version ?? 1, sleep: 5, fail: n % 5 === 0 }
        })
        await fleet.produce(makeJob(name, job).enqueueAll(payloads))
      }
    }
    const runs = []
    const stops = new Map()
    const stop = async (worker) => {
      await stops.get(worker)?.()
      runs.push(...runsIn([worker]).map((run) => ({ ...run, release: worker.release })))
    }
    const deploy = async (worker, release) => {
      await stop(worker)
      stops.set(Object.assign(worker, { release }), worker.run(release))
      const sql = "select from millrace.worker where pid = $1"
      await until(async () => (await query(fleet.url, sql, [worker.pid])).length)
    }
    const idle = () => Promise.all([fleet.idle("pay"), fleet.idle("charge")])

    await Promise.all([deploy(first, before), deploy(second, before)])
    await push(before, before, before)
    await deploy(first, after)
    await push(after, before, between, after, before)
    await idle()
    await push(before, after, before)
    await deploy(second, after)
    await push(after, between, before, after)
    await deploy(first, before)
    await push(before, after)
    await idle()

    await deploy(second, before)
    await push(before, after, before, between)
    await until(async () => (await fleet.count("pay", ["waiting", "running"])) <= 24)
    await deploy(second, before)
    expect([await fleet.count("pay", ["waiting"]), await fleet.count("charge", ["waiting"])]).toEqual([24, 12])
    await deploy(first, after)
    await idle()
    await Promise.all([stop(first), stop(second)])

    const states = await query(fleet.url, "select state, count(*)::int from millrace.jobs group by state")
    expect(states).toEqual([{ state: "completed", count: pushed }])
    expect(new Set(runs.map(({ payload }) => payload.n)).size).toBe(pushed)
    expect(outOfOrder(runs)).toEqual([])
    expect(runs.filter(({ payload, release }) => payload.version !== (release.job.version ?? 1))).toEqual([])
  })
})
