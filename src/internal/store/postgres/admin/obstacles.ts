/** Reads what a job waits for, and what waits for it. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type AdminStore, aheadCounted, sampleSize } from "../../admin.ts"
import { JobDetail, Time } from "../../adminModel.ts"
import { rateNames } from "../../limits.ts"
import type { Database } from "../database.ts"
import { heldUpBy } from "../routines/dead.ts"
import { isKeyed, isLive, isReady } from "../routines/fragments.ts"
import { toId } from "../values.ts"
import { isPresent } from "./overview.ts"
import { readRows } from "./read.ts"

const Sample = Schema.Struct({ count: Schema.Int, ids: Schema.Array(Schema.String) })
const Usage = Schema.Struct({ running: Sample, heldUntil: Schema.NullOr(Time), opensAt: Schema.NullOr(Time) })
const Obstacles = Schema.Struct({
  returned: Schema.Boolean,
  dependencies: Sample,
  deadJobs: Sample,
  predecessor: Schema.NullOr(Schema.String),
  ahead: Sample,
  name: Usage,
  key: Usage,
  fullBuckets: Schema.Array(Schema.Struct({ limit: Schema.String, key: Schema.String, opensAt: Schema.NullOr(Time) })),
  runningInQueue: Schema.Int
})

const sample = (ids: string): string => `(
  select json_build_object('count', cardinality(ids), 'ids', ids[:${sampleSize}]::text[])
  from (select array(${ids}) as ids offset 0) as sampled)`

const usage = (s: string, of: { running: string; hold: string; subject: string; rates: string }): string => `
  json_build_object(
    'running', ${sample(`select id from ${s}.running where name = any (names) and ${of.running} order by id`)},
    'heldUntil', (select max(until) from ${s}.hold where name = any (names) and ${of.hold} and reason = 'nack' and until > now),
    'opensAt', (${s}.throughput_room(names[1], ${of.subject}, ${of.rates}, now)).opens_at)`

/** Every name of the job, the present one first. They share their limits, their holds and the order of a key. */
const namesOf = (s: string, name: string): string => `(
  select present || array(select distinct name from ${s}.declared where root = present and name <> present order by 1)
  from coalesce((select root from ${s}.declared where name = ${name} and root is not null limit 1), ${name}) as present)`

/** The two lines that a claim takes from, each read through its own index. */
const ahead = (s: string): string => `
  (select id from ${s}.waiting
   where job.key is null and queue = job.queue and name = job.name
     and ${isReady}
     and (priority, run_at, id) < (job.priority, job.run_at, job.id)
   order by priority, run_at, id limit ${aheadCounted})
  union all
  (select id from (
     select job.queue, job.name
     union select queue, name from ${s}.declared where job.ordered and name = any (names)
   ) as line, lateral (
     select id, priority, place from ${s}.waiting
     where queue = line.queue and name = line.name and key = job.key and ${isKeyed}
       and (priority, place) < (job.priority, job.place)
     order by priority, place limit ${aheadCounted}) as earlier
   order by priority, place limit ${aheadCounted})`

const needs = (s: string, listed: string): string => `
  select needs_id from ${s}.dependency
  where job_id = job.id and ${listed} and state is null and ${isLive(s, "needs_id")} order by needs_id`

const deadJobs = (s: string): string => `
  select id from ${s}.dead where holds = 'key' and name = any (names) and key = job.key
  union
  select id from ${s}.dependency join ${s}.dead on id = needs_id where job_id = job.id and state is null and must_complete
  order by id`

const statement = (s: string): string => `
  select job.token is not null as returned,
         ${sample(needs(s, "listed"))} as dependencies,
         ${sample(deadJobs(s))} as "deadJobs",
         (${needs(s, "not listed and entry is null")} limit 1)::text as predecessor,
         ${sample(ahead(s))} as ahead,
         ${usage(s, { running: "token > 0", hold: "key is null", subject: "''", rates: "$2, $3" })} as name,
         ${usage(s, { running: "key = job.key", hold: "key = job.key", subject: "':' || job.key", rates: "$4, $5" })} as key,
         array(select json_build_object('limit', own.key, 'key', own.value, 'opensAt', free.opens_at)
               from jsonb_each_text(${s}.buckets_under($6, job.buckets)) as own,
                    ${s}.bucket_room(own.key || E'\\n' || own.value, $6, ${s}.running_in_buckets()) as free
               where free.room = 0 order by own.key collate "C") as "fullBuckets",
         (select count(*) from ${s}.running where queue = job.queue) as "runningInQueue"
  from ${s}.waiting as job, ${s}.clock() as now, lateral ${namesOf(s, "job.name")} as every (names)
  where job.id = $1`

export const makeObstacles =
  ({ s, app }: Database): AdminStore["obstacles"] =>
  (id, limits) => {
    const rates = rateNames.map((name) => limits[name]?.toString() ?? null)
    return Effect.map(
      readRows(app, Obstacles, statement(s), [toId(id), ...rates, JSON.stringify(limits.shared ?? {})]),
      (rows) => rows.at(0)
    )
  }

export const makeNamesOf =
  ({ s, app }: Database): AdminStore["namesOf"] =>
  (name) => {
    const Names = Schema.Struct({ names: Schema.Array(Schema.String) })
    const rows = readRows(app, Names, `select ${namesOf(s, '$1::text collate "C"')} as names`, [name])
    return Effect.map(rows, ([row]) => row.names)
  }

export const makeHeldUpBy =
  ({ s, app }: Database): AdminStore["heldUpBy"] =>
  (id) => {
    const held = sample(`select held.id from ${s}.dead, lateral (${heldUpBy(s)}) as held where dead.id = $1 order by 1`)
    const rows = readRows(app, Schema.Struct({ held: Sample }), `select ${held} as held`, [toId(id)])
    return Effect.map(rows, ([row]) => row.held)
  }

const Relations = Schema.Struct({
  dependants: Sample,
  parent: Schema.NullOr(Schema.String),
  worker: Schema.NullOr(JobDetail.fields.worker.schema)
})

const relations = (s: string): string => `
  select ${sample(`select job_id from ${s}.dependency
                   where needs_id = $1 and state is null and listed and ${isLive(s, "job_id")} order by job_id`)} as dependants,
         coalesce((select job_id from ${s}.journal where child = $1 limit 1),
                  (select job_id from ${s}.dependency where needs_id = $1 and state is null and entry is not null limit 1))::text as parent,
         (select json_build_object('host', host, 'pid', pid, 'lost', not ${isPresent(s)}) from ${s}.worker
          where (select token from ${s}.running where id = $1) = any (claims) limit 1) as worker`

export const makeRelations =
  ({ s, app }: Database): AdminStore["relations"] =>
  (id) =>
    Effect.map(readRows(app, Relations, relations(s), [toId(id)]), ([row]) => ({ ...row, worker: row.worker ?? null }))
