// What a chaos run does to its fleet. Each fault has ended when its function returns.
import { setTimeout as sleep } from "node:timers/promises"
import { fillConnections, query } from "../support/postgres.js"

/** A seeded generator of numbers from 0 up to 1. */
export function randomFrom(seed) {
  let state = seed % 2147483647 || 1
  const next = () => (state = (state * 48271) % 2147483647) / 2147483647
  next()
  return next
}

const dropReply = (pattern) => (proxy) => Promise.race([proxy.dropReplyAfter(pattern), sleep(1000)])

const stall = async (proxy, pause) => {
  proxy.stall()
  await pause()
  proxy.resume()
}

/** `pause` lasts up to twice a lease. */
export const faults = {
  "kill a worker": ({ worker }) => worker.replace("SIGKILL"),
  "stop a worker": ({ worker }) => worker.replace("SIGTERM"),
  "freeze a worker": ({ worker, pause }) => worker.freezeWhile(pause),
  "stall a worker's connections": ({ worker, pause }) => stall(worker.proxy, pause),
  "stall a producer's connections": ({ producer, pause }) => stall(producer.proxy, pause),
  "drop a worker's connections": ({ worker }) => worker.proxy.drop(),
  "drop the reply to a worker's COMMIT": ({ worker }) => dropReply(/^commit/i)(worker.proxy),
  "drop the reply to a producer's COMMIT": ({ producer }) => dropReply(/^commit/i)(producer.proxy),
  "drop the reply to a claim": ({ worker }) => dropReply(".exchange(")(worker.proxy),
  "stall at a worker's COMMIT": async ({ worker, pause }) => {
    await Promise.race([worker.proxy.nextStatement(".ack("), sleep(1000)])
    await stall(worker.proxy, pause)
  },
  "restart PostgreSQL": ({ server }) => server.restart(),
  "crash PostgreSQL": async ({ server }) => {
    await server.crash()
    await server.start()
  },
  // Clients reach the replica while it is still read-only.
  "fail over to a replica": ({ server, proxies, pause }) =>
    server.failOver(async () => {
      for (const proxy of proxies) proxy.retarget(server.url)
      await pause()
    }),
  "run out of connections": async ({ server, worker, producer, pause }) => {
    for (const { proxy } of [worker, producer]) proxy.refuse()
    await fillConnections(server.url, async () => {
      for (const { proxy } of [worker, producer]) proxy.resume()
      await pause()
    })
  },
  // As when the server's clock jumps: the workers cannot know, so only fencing stands between this and a second commit.
  "end leases early": ({ server }) =>
    query(
      server.url,
      `with ended as (
         update millrace.running set lease_until = '-infinity'
         where id in (
           select id from millrace.running where queue not in ('rules', 'tenants') and crashes = 0 for update skip locked)
       ) select`
    ).then(() => query(server.url, "select millrace.maintain(1e9, null)"))
}

/** Each removes one safeguard from the store's SQL, to show that the checker would notice. */
export const sabotages = {
  fencing: { name: "ack", remove: /raise exception [^;]*;/, leave: "return;" },
  // The pause after counting lets another claim in, even on a machine so busy that claims seldom overlap.
  lock: {
    name: "survey",
    remove: /perform pg_advisory_xact_lock[^;]*;(.*end if;)/s,
    leave: "$1 perform pg_sleep(0.01);"
  }
}

export async function sabotage(url, which) {
  const { name, remove, leave } = sabotages[which]
  const [{ source }] = await query(url, "select pg_get_functiondef($1::regproc) as source", [`millrace.${name}`])
  if (!remove.test(source)) throw new Error(`The function ${name} no longer has what the sabotage removes`)
  await query(url, source.replace(remove, leave))
}
