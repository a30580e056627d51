import { setTimeout as sleep } from "node:timers/promises"
import { scoped } from "../test/support/cleanup.js"
import { connect, freshDatabase } from "../test/support/postgres.js"
import { startNode } from "../test/support/processes.js"
import { startProxy } from "../test/support/proxy.js"
import { startRedis } from "../test/support/servers.js"
import { now } from "./meters.js"

const timeout = 600_000

/** Measures one cell once, on a new database and in new processes. Gives its figures by name. */
export const measure = (cell, { postgres, scale, profileFolder }) =>
  scoped(async () => {
    const server = cell.store === "redis" ? await startRedis() : { url: await freshDatabase(), pid: postgres.pid }
    const proxy = cell.networkDelay === undefined ? undefined : await startProxy(server.url)
    const settings = {
      ...cell,
      scale,
      jobs: Math.ceil(cell.jobs * scale),
      warmUp: Math.ceil(cell.warmUp * scale),
      backlog: Math.ceil((cell.backlog ?? cell.jobs) * scale),
      url: proxy?.url ?? server.url,
      directUrl: server.url,
      serverPid: server.pid
    }
    const start = (step, overrides) => {
      const profile = ["--cpu-prof", `--cpu-prof-dir=${profileFolder}/${cell.id}`]
      return startNode(
        new URL("workloads.js", import.meta.url),
        [step, JSON.stringify({ ...settings, ...overrides })],
        {
          env: { NODE_ENV: "production" },
          execArgv: profileFolder && step === cell.workload ? profile : []
        }
      )
    }

    if (cell.workload === "drain") await resultOf(start("preload", { url: server.url }))
    if (cell.holdSnapshot) await (await connect(server.url)).query("begin isolation level repeatable read; select 1")
    proxy?.delay(cell.networkDelay)
    const network = cell.networkDelay > 0 ? { "round trip ms": await roundTrip(proxy.url) } : {}

    const worker = start(cell.workload)
    if (cell.workload === "idle") return idleRate(worker, proxy, scale)
    if (cell.workload === "latency") {
      await worker.waitForMessage("working")
      const produced = await resultOf(start("produce"))
      if (cell.awaits) return produced
    }
    return { ...(await resultOf(worker)), ...network }
  })

async function resultOf(child) {
  const { figures } = await child.waitForMessage("result", { timeout })
  const { stderr } = await child.exited
  process.stderr.write(stderr)
  return figures
}

async function roundTrip(url) {
  const client = await connect(url)
  const start = now()
  for (let trip = 0; trip < 20; trip++) await client.query("select 1")
  return (now() - start) / 20
}

/** Counts statements on the wire, which is exact at once and can only overstate transactions. */
async function idleRate(worker, proxy, scale) {
  await worker.waitForMessage("working")
  await sleep(2000)
  const [start, before] = [now(), proxy.statements]
  await sleep(20_000 * scale)
  if (!worker.running) throw new Error(`The idle worker ended:\n${worker.output}`)
  return { "transactions/s": ((proxy.statements - before) / (now() - start)) * 1000 }
}
