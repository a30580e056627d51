/** Background duties: recovering and pruning jobs, and knowing which pools are alive. */
import * as Effect from "effect/Effect"
import { defaultRetention, presenceLasts } from "../constants.ts"
import type { Backlog } from "../model.ts"
import type { WorkerStore } from "../Store.ts"
import type { Database } from "./database.ts"
import { millis } from "./routines/fragments.ts"
import { isVersionGate } from "./routines/gates.ts"
import { columnOf } from "./values.ts"

const makeDuties = ({ s, engine, origin, signals }: Database): Pick<WorkerStore, "recover" | "prune"> => {
  const retention = String(origin.retention ?? defaultRetention)
  // With a single session, a long transaction makes every lease run out while its renewal waits for a turn. Turns are
  // given in order, so a lease that had run out by the pass before this one has had its chance.
  let expiredBy = origin.singleSession ? "-infinity" : null
  let prunableBy = expiredBy
  let cursors: Array<string | null> = Array(8).fill(null)
  let passes = 0
  return {
    recover: Effect.gen(function* () {
      const [[json]] = yield* engine<[string]>(`select ${s}.maintain($1, $2)`, [retention, expiredBy])
      const report: { now: string; woken: Array<string> | null; behind: boolean } = JSON.parse(json)
      if (expiredBy !== null) [prunableBy, expiredBy] = [expiredBy, report.now]
      for (const queue of report.woken ?? []) signals.send({ topic: "jobs", subject: queue })
      return report.behind ? 0 : undefined
    }),

    prune: Effect.gen(function* () {
      const [[behind, ...reached]] = yield* engine<[boolean, ...typeof cursors]>(
        `select behind, p_name, p_key, p_outcome::text, p_job::text, p_entry, p_run::text, p_progress::text, p_after::text
         from ${s}.prune($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
        [retention, prunableBy, ...cursors]
      )
      // Now and then from the start of history, for a row that was locked or committed late.
      cursors = behind || ++passes % 1000 > 0 ? reached : [...reached.slice(0, -1), null]
      return behind ? 0 : undefined
    })
  }
}

/** Returns the retention in force. One that this process was given is stored, so that every process prunes by it. */
export const agreeRetention = Effect.fnUntraced(function* ({ s, engine, origin: { retention } }: Database) {
  const rows = yield* engine<[number]>(`select value::float8 from ${s}.setting where name = 'retention'`)
  const stored = rows.at(0)?.[0]
  if (retention === undefined || retention === stored) return stored ?? defaultRetention
  yield* engine(
    `insert into ${s}.setting (name, value) values ('retention', $1) on conflict (name) do update set value = excluded.value`,
    [String(retention)]
  )
  return retention
})

/** Whether a live worker takes the waiting job's name, queue and version. */
const isServed = (s: string): string => `exists (
  select from ${s}.worker where worker.queue = waiting.queue and seen_at > (select ${s}.clock()) - ${millis(presenceLasts)}
    and (jobs -> waiting.name ->> 'version')::int >= coalesce(waiting.version, 1))`

const isTooNew = (s: string): string => `(${isVersionGate("gate")} and not ${isServed(s)})`

const backlog = (s: string): string => `
  with renamed as (
    select name, max(root) as root from (select name, root from ${s}.declared union select root, root from ${s}.declared) as job
    where root is not null group by name
  )
  select json_build_object(
    'queue', queue, 'name', name,
    'paused', exists (select from ${s}.pause where pause.queue = job.queue),
    'ready', count(*) filter (where state = 'ready'),
    'running', count(*) filter (where state = 'running'),
    'backoff', count(*) filter (where state = 'backoff'),
    'delayed', count(*) filter (where state = 'delayed'),
    'blocked', count(*) filter (where state = 'blocked'))::text
  from (
    select queue, name, 'running' as state from ${s}.running
    union all
    select queue, name, case
      -- A run that a signal or a child's ending is about to wake counts as ready.
      when waits is not null and (exists (select from ${s}.wake where job_id = waiting.id) or exists (
        select from ${s}.dependency join ${s}.ended on ended.id = needs_id where job_id = waiting.id)) then 'ready'
      when gate is not null then case when ${isTooNew(s)} or waiting.place > stuck.place then 'blocked' else 'ready' end
      when waits is not null and stage = 'blocked' then 'blocked'
      when stage = 'blocked' then case when exists (select from ${s}.ended) and not exists (
        select from ${s}.dependency
        where job_id = waiting.id and state is null and not exists (select from ${s}.ended where id = needs_id)
      ) then 'ready' else 'blocked' end
      when waiting.place > stuck.place then 'blocked'
      when stage = 'ready' or run_at <= (select ${s}.clock()) then 'ready'
      when token is not null and waits is null then 'backoff'
      else 'delayed' end
    from ${s}.waiting left join renamed using (name) left join (
      -- A key has one order under all the names of its job, so a job that is not being taken holds up those of the others.
      select coalesce(root, name) as root, key, min(place) as place from (
        select name, key, place from ${s}.waiting
        where ordered and (stage = 'blocked' and (gate is null or ${isTooNew(s)}) or waits is not null and run_at > (select ${s}.clock())
          or name in (select name from renamed) and (queue in (select queue from ${s}.pause) or not ${isServed(s)}))
        union all select name, key, -1 from ${s}.dead where holds = 'key'
      ) as first left join renamed using (name) group by 1, 2
    ) as stuck on stuck.root = coalesce(renamed.root, name) and stuck.key = waiting.key
  ) as job
  group by queue, name order by queue, name`

export const makeMaintenance = (
  database: Database
): Pick<WorkerStore, "recover" | "prune" | "announce" | "leave" | "backlog"> => {
  const { s, engine, signals } = database
  return {
    ...makeDuties(database),

    announce: (pools, activity) =>
      Effect.asVoid(engine(`select ${s}.announce($1, $2)::text`, [JSON.stringify(pools), JSON.stringify(activity)])),

    leave: (ids) =>
      Effect.map(engine(`delete from ${s}.worker where id = any ($1::text[])`, [columnOf(ids, (id) => id)]), () =>
        signals.send({ topic: "recurring" })
      ),

    backlog: Effect.map(engine<[string]>(backlog(s)), (rows) => rows.map(([json]): Backlog => JSON.parse(json)))
  }
}
