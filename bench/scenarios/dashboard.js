import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, ManagedRuntime, Redacted, Schema, Scope } from "effect"
import { Job, JobStore, Limit, WorkerConfig, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"
import { PgStore } from "millrace/postgres"
import { strictEqual } from "node:assert"
import { join } from "node:path"
import { setTimeout as sleep } from "node:timers/promises"
import { root, tempFolder } from "../../test/support/folders.js"
import { query } from "../../test/support/postgres.js"
import { startNode } from "../../test/support/processes.js"
import { now } from "../meters.js"

const viewers = 10
const firstId = 1e9

const Probe = Job.make("probe", { payload: Schema.Finite, queue: "live" })
const Idle = Job.make("idle", { queue: "live", limits: [Limit.make("shared", { maxConcurrency: 5 })] })

/** What each page asks for, beside the counts that all of them show. */
const pages = {
  overview: ["/activity?minutes=15"],
  "overview of a day": ["/activity?minutes=1440"],
  "a job's charts of a day": ["/activity?minutes=1440&name=job-1"],
  jobs: ["/jobs"],
  "completed jobs": ["/jobs?state=completed"],
  "completed jobs of a rare name": ["/jobs?state=completed&name=rare"],
  "cancelled jobs": ["/jobs?state=cancelled"],
  "jobs of a key that none has": ["/jobs?key=nobody&search="],
  "jobs of a tag": ["/jobs?tag=user:7&search=", "/count?tag=user:7"],
  "dead jobs by error": ["/jobs?state=dead&error=missing", "/count/dead?error=missing"],
  "a waiting job": [`/jobs/${2 * firstId + 1}`, `/jobs/${2 * firstId + 1}/why`],
  "an ended job": [`/jobs/${firstId + 1}`],
  "a search that finds nothing": ["/lookup?text=nowhere", "/jobs?search=nowhere"],
  "a search for a tag of a tenth of all jobs": ["/lookup?text=import", "/jobs?search=import"],
  "a search that finds many": ["/lookup?text=order", "/jobs?search=order"],
  "dead letters": ["/dead?limit=50"],
  schedules: ["/schedules?limit=50"],
  limits: ["/holds", "/limits/shared"],
  actors: ["/actors/hosts"],
  "an actor's mailboxes": ["/actors/mailboxes?name=cart"],
  "an actor": ["/actors/show?name=cart&id=1"],
  workers: ["/workers"]
}

/** Long enough for each page to be opened by several viewers. */
const seconds = 10

/** Twenty names in four queues, with six days of history and a day of activity. */
const fill = (finished, waiting, dead) => `
  insert into millrace.history (id, enqueued_at, finished_at, attempts, queue, name, payload)
  select ${firstId} + n, at, at, 1, 'queue-' || n % 4, case when n % 100000 = 0 then 'rare' else 'job-' || n % 20 end,
         json_build_object('orderId', n, 'to', 'someone@example.com')
  from generate_series(1, ${finished}) as n,
       lateral (select now() - interval '1 minute' - interval '6 days' * (1 - n::float8 / ${finished})) as ended (at);
  insert into millrace.waiting (id, place, run_at, enqueued_at, stage, queue, name, payload)
  select ${2 * firstId} + n, n, now(), now(), 'ready', 'queue-' || n % 4, 'job-' || n % 20, json_build_object('orderId', n)
  from generate_series(1, ${waiting}) as n;
  insert into millrace.dead (id, enqueued_at, finished_at, queue, name, reason)
  select ${3 * firstId}::bigint + n, now(), now(), 'queue-' || n % 4, 'job-' || n % 20, 'Order ' || n || ' is missing'
  from generate_series(1, ${dead}) as n;
  insert into millrace.activity
  select date_trunc('minute', now()) - step * interval '10 seconds', 'queue-' || n % 4, 'job-' || n, 5, 50, 5, 0, 0, times, times
  from generate_series(8600, 1, -1) as step, generate_series(0, 19) as n,
       lateral (select json_build_object(step % 9, 2, 10 + step % 7, 2, 20 + step % 5, 1) as times) as histogram;
  insert into millrace.tag (job_id, tag)
  select ${firstId} + n, tag from generate_series(10, ${finished}, 10) as n, unnest(array['import', 'user:' || n / 10 % 1000]) as tag;
  insert into millrace.actor_mailbox (key, tag, payload)
  select 'cart/' || n % 100, 'Add', '{}' from generate_series(1, ${Math.max(dead, 100)}) as n;
  analyze`

const percentile = (values, share) => values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1]

async function startDashboard(url) {
  const options = { cwd: tempFolder(), env: { DATABASE_URL: url }, ipc: false }
  const child = startNode(join(root, "dist/bin.js"), ["dashboard", "--port", "0"], options)
  await child.waitForLine("#token=")
  const [, origin, token] = /(http:\S+)\/#token=(\S+)/.exec(child.output)
  return async (path) => {
    const response = await fetch(`${origin}/api${path}`, { headers: { authorization: `Bearer ${token}` } })
    strictEqual(response.status, 200)
    return response.json()
  }
}

/** Each viewer opens another page every second. Gives each page's slowest load, the first included. */
async function browse(get) {
  const names = Object.keys(pages)
  const slowest = Object.fromEntries(names.map((name) => [name, 0]))
  const view = async (_, viewer) => {
    await sleep((viewer * 1000) / viewers)
    for (let turn = 0; turn < seconds; turn++) {
      const name = names[(Math.floor((viewer * names.length) / viewers) + turn) % names.length]
      const started = now()
      await Promise.all(["/queues", ...pages[name]].map(get))
      slowest[name] = Math.max(slowest[name], now() - started)
      await sleep(Math.max(0, started + 1000 - now()))
    }
  }
  await Promise.all(Array.from({ length: viewers }, view))
  return slowest
}

export default {
  title: "Dashboard: ten viewers of 5,000,000 finished, 100,000 waiting and 10,000 dead jobs",
  rounds: 1,
  async run({ url, scale }) {
    const [finished, waiting, dead] = [5_000_000, 100_000, 10_000].map((size) => Math.ceil(size * scale))
    const runtime = ManagedRuntime.make(Layer.provide(PgStore.layer(), PgClient.layer({ url: Redacted.make(url) })))
    const store = await runtime.runPromise(JobStore.JobStore)
    await runtime.runPromise(Effect.scoped(Layer.build(Actor.layer({ mode: "single" }))))
    await query(url, fill(finished, waiting, dead))
    // What workers would have done as the history grew.
    const started = now()
    while ((await runtime.runPromise(store.worker.prune)) === 0);
    const figures = { "summarising history, µs a job": ((now() - started) * 1000) / finished }

    const waits = []
    const probe = WorkerConfig.make(Probe, (sent) => Effect.sync(() => void waits.push(now() - sent)))
    await runtime.runPromise(
      Scope.provide(
        Layer.build(WorkerPool.layer([WorkerPool.named("live", [probe, WorkerConfig.make(Idle, () => Effect.void)])])),
        runtime.scope
      )
    )
    const probeFor = async (label) => {
      for (const end = now() + seconds * 1000; now() < end; await sleep(10))
        await runtime.runPromise(Probe.enqueue(now()))
      const sample = waits.splice(0)
      figures[`enqueue to start ${label}, median ms`] = percentile(sample, 0.5)
      figures[`enqueue to start ${label}, p99 ms`] = percentile(sample, 0.99)
    }

    const get = await startDashboard(url)
    await get("/workers")
    await probeFor("without viewers")
    const [slowest] = await Promise.all([browse(get), probeFor("with viewers")])
    for (const [name, ms] of Object.entries(slowest)) figures[`${name}, slowest ms`] = ms

    const queues = (await get("/queues")).queues.filter(({ name }) => name !== "live")
    strictEqual(
      queues.reduce((sum, { completed }) => sum + completed, 0),
      finished
    )
    await runtime.dispose()
    return figures
  }
}
