// One chaos run: a mixed load on real processes and a PostgreSQL of its own, with one fault after another.
import { setTimeout as sleep } from "node:timers/promises"
import { Effect, Layer } from "effect"
import { Actor } from "millrace/cluster"
import { tempFolder } from "../support/folders.js"
import { query, startPostgres } from "../support/postgres.js"
import { until } from "../support/until.js"
import { check } from "./checker.js"
import { faults, randomFrom, sabotage } from "./faults.js"
import { startMembers } from "./fleet.js"
import { effectsTable, storeAt } from "./jobs.js"
import { readJournal } from "./journal.js"

const live = `
  select (select count(*) from millrace.jobs where state in ('waiting', 'running') and name not in ('tick', 'written'))::int
       + (select count(*) from millrace.actor_mailbox)::int
       + (select count(*) from millrace.schedule where job = 'alarm' and next_at < now() + interval '1 day')::int as count`

const allEffects = `
  select kind, n::float8, key, value, seq from effects
  union all
  select effect.*, null from millrace.jobs,
    jsonb_to_record(payload::jsonb) as effect (kind text, n float8, key text, value float8)
  where name = 'written'
  order by seq`

/** Every kind comes once, in a seeded order, before any comes again. */
function* dealFaults(kinds, random) {
  while (true) {
    const drawn = kinds.map((kind) => ({ kind, place: random() }))
    yield* drawn.toSorted((a, b) => a.place - b.place).map(({ kind }) => kind)
  }
}

/** The seed fixes the faults, their victims and their lengths. How they meet the load is up to the scheduler. */
export async function runChaos({
  seed,
  jobs,
  faultCount,
  kinds = Object.keys(faults),
  mix,
  without,
  onFault = () => {}
}) {
  const random = randomFrom(seed)
  const pick = (members) => members[Math.floor(random() * members.length)]
  const server = await startPostgres({ max_connections: 300 })
  await Effect.runPromise(
    Effect.provide(Effect.void, Layer.provide(Actor.layer({ mode: "client" }), storeAt(server.url)))
  )
  await query(server.url, effectsTable)
  if (without) await sabotage(server.url, without)

  const env = { CHAOS_JOURNAL: tempFolder(), CHAOS_MIX: JSON.stringify(mix) }
  const [workers, producers] = await Promise.all([
    startMembers(3, "./worker.js", server.url, env),
    startMembers(2, "./producer.js", server.url, env)
  ])
  const proxies = [...workers, ...producers].map(({ proxy }) => proxy)
  const produce = (share) =>
    Promise.all(
      producers.map(({ child }) => {
        const total = (jobs * share) / producers.length
        child.send({ total, isLast: share === 1 })
        return child.waitForMessage((message) => message.total === total, { timeout: 120_000 })
      })
    )
  const isBehind = async (most) => {
    for (const member of [...workers, ...producers]) member.checkAlive()
    return (await query(server.url, live))[0].count > most
  }

  const deck = dealFaults(kinds, random)
  for (let count = 1; count <= faultCount; count++) {
    const kind = deck.next().value
    const [wait, length] = [random() * 300, 300 + random() * 3700]
    const victims = { server, proxies, worker: pick(workers), producer: pick(producers), pause: () => sleep(length) }
    onFault(count, kind)
    await Promise.all([produce(count / faultCount), sleep(wait).then(() => faults[kind](victims))])
    await until(async () => !(await isBehind(10_000)), { timeout: 120_000, interval: 200 })
  }
  await until(async () => !(await isBehind(0)), { timeout: 180_000, interval: 200 })
  await Promise.all(workers.map(({ child }) => child.kill("SIGTERM")))

  // Ticks go on to the very end, so the last few may not have been worked.
  const [{ first }] = await query(
    server.url,
    "select min((payload ->> 'n')::float8) as first from millrace.jobs where name = 'tick' and state in ('waiting', 'running')"
  )
  const effects = await query(server.url, allEffects)
  return check({
    events: readJournal(env.CHAOS_JOURNAL),
    effects: effects.filter(({ kind, n }) => kind !== "tick" || n < (first ?? Infinity)),
    deadLetters: await query(
      server.url,
      "select (payload ->> 'n')::float8 as n, reason from millrace.jobs where state = 'dead'"
    ),
    absences: workers.flatMap(({ absences }) => absences)
  })
}
