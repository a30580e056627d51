import { strictEqual } from "node:assert"
import { setTimeout as sleep } from "node:timers/promises"
import { scoped } from "../../test/support/cleanup.js"
import { connect, freshDatabase, query } from "../../test/support/postgres.js"
import { startNode } from "../../test/support/processes.js"
import { freePort } from "../../test/support/programs.js"
import { underRelease } from "../../test/support/release.js"

const script = new URL("_actor-process.js", import.meta.url)

export default {
  title: "Actors: asks beside 0.1.0, 1,000,000 waiting messages, a held snapshot, and runners that fail",
  rounds: 1,
  async run({ scale }) {
    const figures = {}
    for (const part of [single, runners, backlog, snapshot, failover])
      Object.assign(figures, await scoped(() => part(scale)))
    return figures
  }
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1]

/** `run(load)` has the process ask for a while, and returns what it measured. */
async function start(path, url, options, execArgv) {
  const child = startNode(path, [url, JSON.stringify(options)], { execArgv })
  await child.waitForMessage("ready", { timeout: 120_000 })
  let calls = 0
  const run = (load) => {
    const call = ++calls
    child.send({ call, load })
    return child.waitForMessage((message) => message.call === call, { timeout: 600_000 })
  }
  return Object.assign(child, { run })
}

const startRunner = async (path, url) => start(path, url, { mode: "runner", port: await freePort() })

/** Fails unless the counters add up to the messages that were sent. */
async function expectCounted(url, count) {
  const [{ sum }] = await query(url, "select sum(state::text::int)::int from millrace.actor_state")
  strictEqual(sum, count)
}

/** Runs each load on this release and on 0.1.0 in turn, three times. */
async function compare(scale, loads, startAsker) {
  const sides = []
  for (const path of [script, await underRelease("0.1.0", script)]) {
    const url = await freshDatabase()
    await query(url, "create table entries (id bigserial primary key, actor text)")
    const asker = await startAsker(path, url)
    const side = { url, asks: 0 }
    side.rate = async (load) => {
      const { asks, rate } = await asker.run({ ids: 200, seconds: 2 * Math.max(scale, 0.25), ...load })
      side.asks += asks
      return rate
    }
    await side.rate({ callers: 64, seconds: 3 })
    sides.push(side)
  }
  const figures = {}
  for (const [name, load] of Object.entries(loads)) {
    const rates = [[], []]
    for (let round = 0; round < 3; round++) for (const side of [0, 1]) rates[side].push(await sides[side].rate(load))
    const [now, before] = rates.map(median)
    Object.assign(figures, {
      [`${name}: asks/s`]: now,
      [`${name}: on 0.1.0`]: before,
      [`${name}: ratio`]: now / before
    })
  }
  for (const { url, asks } of sides) await expectCounted(url, asks)
  return figures
}

export const single = (scale) =>
  compare(
    scale,
    {
      "single, one at a time": { callers: 1 },
      "single, 64 at once": { callers: 64 },
      "single, one actor": { callers: 64, ids: 1 },
      "single, one insert": { callers: 64, tag: "Insert" }
    },
    (path, url) => start(path, url, { mode: "single" })
  )

export const runners = (scale) =>
  compare(
    scale,
    {
      "two runners, one at a time": { callers: 1 },
      "two runners, 64 at once": { callers: 64 },
      "two runners, one insert": { callers: 64, tag: "Insert" }
    },
    async (path, url) => {
      await Promise.all([startRunner(path, url), startRunner(path, url)])
      return start(path, url, { mode: "client" })
    }
  )

/**
 * A backlog in which each of 100,000 actors has ten messages. V8 sizes its heap by the machine's memory, so one host works
 * on it for a while at Node's defaults, and another with a small heap drains it.
 */
export async function backlog(scale) {
  const url = await freshDatabase()
  const count = Math.ceil(1_000_000 * scale)
  await (await start(script, url, { mode: "client" })).kill()
  await query(
    url,
    `insert into millrace.actor_mailbox (key, tag, payload)
     select 'counter/' || n % ${Math.ceil(count / 10)}, 'Add', 'null' from generate_series(1, ${count}) as n`
  )
  const roomy = await start(script, url, { mode: "single" })
  await sleep(8000 * scale)
  const { peakMB } = await roomy.run()
  await roomy.kill()
  const [{ left }] = await query(url, "select count(*)::int as left from millrace.actor_mailbox")
  const host = await start(script, url, { mode: "single" }, ["--max-old-space-size=128", "--max-semi-space-size=16"])
  const began = performance.now()
  while ((await query(url, "select from millrace.actor_mailbox order by key desc limit 1")).length > 0) await sleep(250)
  const rate = (1000 * left) / (performance.now() - began)
  await expectCounted(url, count)
  return {
    "backlog: peak MB at Node's defaults": peakMB,
    "backlog: peak MB with a heap of 128 MB": (await host.run()).peakMB,
    "backlog: messages/s": rate
  }
}

/** 64 askers before, while and after another session keeps the database from vacuuming for a minute. */
export async function snapshot(scale) {
  const url = await freshDatabase()
  const host = await start(script, url, { mode: "single" })
  const rate = async (seconds) => (await host.run({ callers: 64, ids: 200, seconds })).rate
  await rate(3)
  const before = await rate(3)
  const holder = await connect(url)
  await holder.query("begin isolation level repeatable read; select 1")
  await rate(57 * scale)
  const held = await rate(3)
  await holder.query("commit")
  await rate(2)
  return {
    "snapshot: asks/s before": before,
    "snapshot: share of that after a minute": held / before,
    "snapshot: share 2 to 5 s after its end": (await rate(3)) / before
  }
}

/** The longest ask around each fault, while 256 askers keep three runners saturated. */
export async function failover() {
  const url = await freshDatabase()
  const join = () => startRunner(script, url)
  const [killed, frozen] = await Promise.all([join(), join(), join()])
  const client = await start(script, url, { mode: "client" })
  const load = { callers: 256, ids: 1000, seconds: 4 }
  let { asks } = await client.run(load)
  const figures = {}
  for (const [name, fault] of Object.entries({ kill: () => killed.kill(), freeze: () => frozen.freeze(), join })) {
    const [measured] = await Promise.all([client.run(load), sleep(500).then(fault)])
    asks += measured.asks
    figures[`longest ask in s, after a ${name}`] = measured.longest
  }
  await expectCounted(url, asks)
  return figures
}
