/** Reads the whole store's counts, workers, schedules and activity. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Struct from "effect/Struct"
import { type ActivityStep, type AdminStore, listedAtMost, type ScheduleQuery, schedulesCounted } from "../../admin.ts"
import { Counts, Limits, Loop, Schedule, Time, Worker } from "../../adminModel.ts"
import { presenceLasts } from "../../constants.ts"
import { merge } from "../../histogram.ts"
import { splitName } from "../../recurring.ts"
import type { Database } from "../database.ts"
import { heldUpBy } from "../routines/dead.ts"
import { fromEpochMillis, millis, toEpochMillis } from "../routines/fragments.ts"
import { declaredNow } from "../routines/schedules.ts"
import { matching } from "./filters.ts"
import { stageNow } from "./jobs.ts"
import { makeParams, type Params, readRows } from "./read.ts"

const CountsRow = Schema.Struct({ queue: Schema.String, name: Schema.String, ...Counts.fields })
const Controls = Schema.Struct({
  paused: Schema.Array(Schema.String),
  overrides: Schema.Array(Schema.Tuple([Schema.String, Limits]))
})

const sumOf = (...states: ReadonlyArray<string>): string =>
  `coalesce(sum(count) filter (where state in ('${states.join("', '")}')), 0)`

/** Spares the search for the many dead jobs that hold nothing up. */
const mayHold = (s: string): string => `dead.id in (
  select id from ${s}.dead where holds = 'key'
  union select needs_id from ${s}.dependency where state is null and must_complete)`

const counts = (s: string): string => `
  select queue, name, ${sumOf("ready", "delayed", "blocked")} as waiting,
         ${["ready", "delayed", "blocked", "running", "completed", "failed", "cancelled", "dead"]
           .map((state) => `${sumOf(state)} as ${state}`)
           .join(", ")},
         ${sumOf("held")} as "heldByDead",
         floor(${toEpochMillis(`${s}.clock() - min(due) filter (where state = 'ready')`)})::bigint as "oldestWaitingMs"
  from (
    -- A job cannot have waited since before it was enqueued, whatever time it was given.
    select queue, name, stage::text as state, count, due from (
      select queue, name, ${stageNow(s)} as stage, count(*), min(greatest(run_at, enqueued_at)) as due
      from ${s}.waiting group by 1, 2, 3
    ) as waiting
    union all select queue, name, 'running', count(*), null from ${s}.running group by 1, 2
    union all select queue, name, 'dead', count(*), null from ${s}.dead group by 1, 2
    union all select queue, name, 'held', count(*), null from ${s}.waiting
              where id in (select held.id from ${s}.dead, lateral (${heldUpBy(s)}) as held where ${mayHold(s)}) group by 1, 2
    union all select o_queue, o_name, ended.*, null from ${s}.history_counts(), lateral (
      values (case when o_cancelled then 'cancelled' else 'completed' end, o_count - o_failed), ('failed', o_failed)
    ) as ended
  ) as counted
  group by queue, name`

export const isPresent = (s: string): string => `seen_at > ${s}.clock() - ${millis(presenceLasts)}`

const workers = (s: string, where: string): string => `
  select id, host, pid, queue, concurrency, started_at as "startedAt", seen_at as "seenAt",
         array(select json_build_object('name', key, 'limits', value, 'ordered', value @> '{"ordered": true}', 'keyed', value -> 'keyed',
                 'version', coalesce(value -> 'version', '1'), 'shared', coalesce(value -> 'shared', '{}'))
               from jsonb_each(jobs) order by key collate "C") as jobs
  from ${s}.worker where ${where}`

/** Whether a live worker fires a row of `schedule`. */
const isActive = (s: string): string => `
  case when template is null then (name, version) in (${declaredNow(s)})
       else job in (select jsonb_object_keys(jobs) from ${s}.worker where ${isPresent(s)}) end`

/** There may be millions of stored schedules, so it reads one of each job, by the index. */
const idleSchedules = (s: string): string => {
  const firstAfter = (job: string) =>
    `select queue, job, name, version, template from ${s}.schedule where template is not null and job > ${job} order by job limit 1`
  return `
    with recursive stored as (
      (${firstAfter("''")}) union all select following.* from stored, lateral (${firstAfter("stored.job")}) as following
    )
    select distinct queue, job as name from (
      table stored union all select queue, job, name, version, template from ${s}.schedule where template is null
    ) as one where not ${isActive(s)} order by 2, 1`
}

const matchingSchedules = ({ name, search, tag }: Omit<ScheduleQuery, "limit">, params: Params): string => {
  const conditions = ["true"]
  if (name !== undefined) conditions.push(`name = ${params.add(name)}`)
  if (tag !== undefined) conditions.push(`tags @> array[${params.add(tag)}::text]`)
  if (search !== undefined) {
    conditions.push(`strpos(lower((job || chr(10) || name) collate "default"), lower(${params.add(search)})) > 0`)
  }
  return conditions.join(" and ")
}

const schedules = (s: string, { after, limit, ...filter }: ScheduleQuery, params: Params): string => {
  const matches = matchingSchedules(filter, params)
  const first = (kind: string, from: string): string => `(
    select * from ${s}.schedule where ${kind} and name > ${params.add(from)} and ${matches}
    order by name limit ${limit})`
  const kinds =
    after !== undefined && splitName(after).key !== null
      ? first("template is not null", after)
      : `${first("template is null", after ?? "")} union all ${first("template is not null", "")}`
  return `
    select split_part(name, chr(10), 1) as name, queue, job, expression as cron, zone as "timeZone",
           case when template is not null then substr(name, length(job) + 2) end as key,
           next_at as "nextAt", skipped, run_requested as "runRequested",
           ${isActive(s)} as active,
           (select json_build_object('id', id::text, 'state', state, 'enqueuedAt', enqueued_at)
            from ${s}.jobs where id = last_job_id) as "lastJob",
           array(select skip || jsonb_build_object(
                   'from', ${fromEpochMillis("skip ->> 'from'")}, 'to', ${fromEpochMillis("skip ->> 'to'")})
                 from jsonb_array_elements(skips) as skip) as skips
    from (select * from (${kinds}) as found order by template is not null, name limit ${limit}) as page
    order by template is not null, page.name`
}

const loops = (s: string): string => `
  select name, (array_agg(queue order by until desc))[1] as queue, count(*) filter (where until > now) as running,
         (array_agg(failure order by failure -> 'count' desc) filter (where until > now and failure is not null))[1] as failure
  from ${s}.loop, ${s}.clock() as now group by name order by name`

type Overview =
  | "now"
  | "counts"
  | "controls"
  | "workers"
  | "lostWorkers"
  | "schedules"
  | "countSchedules"
  | "idleSchedules"
  | "loops"
  | "activity"

export const makeOverview = ({ s, app }: Database): Pick<AdminStore, Overview> => ({
  now: Effect.map(readRows(app, Schema.Struct({ now: Time }), `select ${s}.clock() as now`), ([{ now }]) => now),
  counts: readRows(app, CountsRow, counts(s)),
  workers: readRows(app, Worker, workers(s, `${isPresent(s)} order by queue, host, pid, id`)),
  lostWorkers: readRows(
    app,
    Worker,
    workers(s, `not ${isPresent(s)} order by seen_at desc, queue limit ${listedAtMost}`)
  ),
  loops: readRows(app, Loop.mapFields(Struct.omit(["state"])), loops(s)),
  idleSchedules: readRows(app, Schema.Struct({ queue: Schema.String, name: Schema.String }), idleSchedules(s)),

  countSchedules: (query) => {
    const params = makeParams()
    const count = `select count(*)::int from (
      select from ${s}.schedule where ${matchingSchedules(query, params)} limit ${schedulesCounted}) as counted`
    return Effect.map(app<[number]>(count, params.values), ([[count]]) => count)
  },

  schedules: (query) => {
    const params = makeParams()
    return readRows(app, Schedule, schedules(s, query, params), params.values)
  },

  controls: Effect.map(
    readRows(
      app,
      Controls,
      `select array(select queue from ${s}.pause) as paused,
              array(select json_build_array(name, limits) from ${s}.override) as overrides`
    ),
    ([{ paused, overrides }]) => ({ paused, overrides: new Map(overrides) })
  ),

  activity: ({ from, to, step }, { queue, name }) => {
    const params = makeParams()
    const [start, end] = [params.add(from), params.add(to)]
    // A day has a row for each name every 10 seconds, and `extract` would do this arithmetic in `numeric`, which is slow.
    const sums = `
      select floor((date_part('epoch', at) * 1000 - ${start}) / ${params.add(step)}) as step, sum(started) as started,
             sum(waited) as waited, sum(completed) as completed, sum(retried) as retried, sum(dead) as dead
             ${name === undefined ? "" : ", json_agg(waits) as waits, json_agg(runs) as runs"}
      from ${s}.activity
      where at >= ${fromEpochMillis(start)} and at < ${fromEpochMillis(end)} and ${matching(s, { queue, name }, params)}
      group by 1`
    return Effect.map(app<[string]>(`select to_json(sums)::text from (${sums}) as sums`, params.values), (rows) =>
      rows.map(([json]): ActivityStep => {
        const { waits, runs, ...sums } = JSON.parse(json)
        return name === undefined ? sums : { ...sums, waits: merge(waits), runs: merge(runs) }
      })
    )
  }
})
