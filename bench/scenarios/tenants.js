import { Duration, Effect } from "effect"
import { startFleet, startsIn } from "../../test/limits/fleet.js"
import { machineTime, makeJob } from "../../test/limits/jobs.js"
import { workTenants } from "../../test/limits/tenants.js"
import { startMeter } from "../../test/store/costs.js"
import { besideBacklog, heldBack, taggedJobs } from "../../test/store/costsOfTenants.js"
import * as op from "../../test/store/operations.js"
import { scoped } from "../../test/support/cleanup.js"
import { query } from "../../test/support/postgres.js"
import { until } from "../../test/support/until.js"

const times = (length, make) => Array.from({ length }, (_, index) => make(index))

/** The share of a rate that is used, in percent, until the last keys run out of work. */
async function use(url, count, limits, allowed) {
  const fleet = await startFleet(3, url)
  const { runs, completed, outOfOrder, most } = await workTenants(fleet, { count, tenants: 5, sleep: 10, ...limits })
  await query(url, "drop schema millrace cascade")
  const { crm, tenant } = limits
  const isOver =
    most.inASecond > crm.throughput.maxPerSecond ||
    most.ofATenantInASecond > tenant.throughput.maxPerSecond ||
    most.ofATenantAtOnce > tenant.maxConcurrency
  if (isOver || completed < 2 * count || outOfOrder.length > 0)
    throw new Error(JSON.stringify({ most, completed, outOfOrder }))
  const counted = Math.floor((0.7 * runs.length) / allowed) * allowed
  return (100 * counted) / allowed / ((runs[counted].start - runs[0].start) / 1_000)
}

/** The milliseconds from the enqueue of a tenant's ten jobs to the start of the last, beside a throttled tenant's backlog. */
async function latency(url, size) {
  const fleet = await startFleet(1, url)
  const options = { limits: { tenant: { throughput: { maxPerSecond: 10 } } } }
  const job = makeJob("sync", options)
  for (let from = 0; from < size; from += 10_000)
    await fleet.produce(job.enqueueAll(times(10_000, () => ({ tenant: "big" }))))
  const stop = await fleet.run({ name: "sync", job: options, report: true })
  await until(() => startsIn(fleet.workers).length > 10)
  const began = machineTime()
  await fleet.produce(job.enqueueAll(times(10, () => ({ tenant: "small" }))))
  const small = () => startsIn(fleet.workers).filter(({ payload }) => payload.tenant === "small")
  await until(() => small().length === 10)
  await stop()
  await query(url, "drop schema millrace cascade")
  return small().at(-1).start - began
}

export default {
  title: "Tenants: the use of shared limits, a throttled tenant's backlog, and a tag among many jobs",
  rounds: 1,
  async run({ url, scale }) {
    const sized = (count) => Math.ceil((count * scale) / 1_000) * 1_000
    const rates = (crm, tenant) => ({
      crm: { throughput: { maxPerSecond: crm } },
      tenant: { maxConcurrency: 2, throughput: { maxPerSecond: tenant } }
    })
    const count = Math.max(Math.ceil(350 * scale), 150)
    const figures = {
      "% of a shared rate used": await scoped(() => use(url, count, rates(50, 20), 50)),
      "% of five tenants' rates used": await scoped(() => use(url, count, rates(200, 10), 50)),
      "ms to start ten beside 1,000,000 of a throttled tenant": await scoped(() => latency(url, sized(1_000_000)))
    }

    const measure = await startMeter()
    const { few, many } = await measure(() => besideBacklog(heldBack["a throttled tenant"], sized(1_000_000)))
    figures["buffers for ten beside 100,000"] = few
    figures["buffers for ten beside 1,100,000"] = many

    const took = {}
    const timed = (name, effect) =>
      Effect.map(
        Effect.timed(effect),
        ([duration, value]) => ((took[name] ??= []).push(Duration.toMillis(duration)), value)
      )
    const tagged = await measure(function* () {
      const buffers = yield* taggedJobs(sized(50_000), sized(5_000_000), timed)
      yield* timed(
        "search",
        op.store(({ admin }) => admin.search("nowhere", {}, undefined, 50))
      )
      return buffers
    })
    for (const step in tagged.few) {
      figures[`${step} 50,000 among 50,000: ms`] = took[step][0]
      figures[`${step} 50,000 among 5,000,000: ms`] = took[step][1]
      figures[`${step}: % of the buffers among 50,000`] = (100 * tagged.many[step]) / tagged.few[step]
    }
    return { ...figures, "ms for a search of 5,000,000 that finds nothing": took.search[0] }
  }
}
