// Two names in two queues under a shared limit and a limit by tenant. The test and the benchmark both run this.
import { until } from "../support/until.js"
import { busiest, groupBy, inOrderOfStart, peak, startsIn } from "./fleet.js"
import { machineTime, makeJob } from "./jobs.js"

/** The runs that the workers have reported. One that has not ended ends at `killedAt`. */
export function runsIn(workers, killedAt) {
  const ended = workers.flatMap(({ messages }) => messages.flatMap(({ run }) => run ?? []))
  const endOf = ({ id, start }) => ended.find((run) => run.id === id && run.start === start)?.end ?? killedAt
  return startsIn(workers).map((run) => ({ ...run, end: endOf(run) }))
}

/** The runs that began before the one before them in their key had ended, or that have an earlier `n`. */
export const outOfOrder = (runs) =>
  [...groupBy(inOrderOfStart(runs), ({ payload }) => payload.key).values()].flatMap((ofKey) =>
    ofKey.slice(1).filter(({ start, payload }, index) => start < ofKey[index].end || payload.n < ofKey[index].payload.n)
  )

/** Works `count` jobs of each name, with retries, and kills the first worker that is in the middle of one. */
export async function workTenants(fleet, { count, crm, tenant, tenants, sleep }) {
  const names = ["deliver", "export"]
  const options = { perKey: { ordered: true }, limits: { crm, tenant } }
  for (const name of names) {
    const payloads = Array.from({ length: count }, (_, n) => {
      const key = n % (tenants * 5)
      return { n, key: `${name} ${key}`, tenant: `${key % tenants}`, sleep, fail: n % 11 === 3 }
    })
    await fleet.produce(makeJob(name, options).enqueueAll(payloads))
  }
  const pool = { names, job: options, config: { visibilityTimeout: 3_000 }, report: "ends too" }
  const stops = fleet.workers.map((worker) => worker.run(pool))
  await until(() => startsIn(fleet.workers).length > count / 3)
  const victim = await Promise.any(
    fleet.workers.map((worker) => {
      const now = machineTime()
      return worker.waitForMessage(({ start }) => start > now).then(() => worker)
    })
  )
  victim.kill("SIGKILL")
  await victim.exited
  const killedAt = machineTime()
  for (const name of names) await fleet.idle(name, 120_000)
  await Promise.all(stops.map((stop) => stop()))

  const runs = runsIn(fleet.workers, killedAt)
  const ofTenants = [...groupBy(runs, ({ payload }) => payload.tenant).values()]
  const inASecond = (some) =>
    busiest(
      some.map(({ start }) => start),
      1_000
    )
  return {
    runs,
    completed: (await fleet.count(names[0], ["completed"])) + (await fleet.count(names[1], ["completed"])),
    outOfOrder: outOfOrder(runs),
    most: {
      atOnce: peak(runs),
      inASecond: inASecond(runs),
      ofATenantAtOnce: Math.max(...ofTenants.map(peak)),
      ofATenantInASecond: Math.max(...ofTenants.map(inASecond))
    }
  }
}
