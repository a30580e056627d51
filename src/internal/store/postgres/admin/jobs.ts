/** Lists, searches and reads single jobs, whichever table they are in. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type AdminStore, excerptMargins, payloadFields, type Position, previewLength } from "../../admin.ts"
import type { DeadFilter } from "../../adminFilters.ts"
import { JobDetail, JobSummary, LogLine, type State, Time } from "../../adminModel.ts"
import type { Database } from "../database.ts"
import { countsBytes, fromEpochMillis, historyState, literal, masked, startOf } from "../routines/fragments.ts"
import { toId } from "../values.ts"
import { matching } from "./filters.ts"
import { makeParams, type Params, readRows } from "./read.ts"

/** Only a worker of its queue marks a delayed job ready, so one that is due may still be marked delayed. One at a gate is due too. */
export const stageNow = (s: string): string =>
  `case when gate is not null or stage = 'delayed' and run_at <= (select ${s}.clock()) then 'ready' else stage end`

/** In the session's own zone, a job delayed until the end of 9999 could have a year that JavaScript cannot read. */
export const inUtc = (time: string): string => `to_char(${time} at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')`

const lastError = `errors -> -1 ->> 'message'`

/** How each table gives the fields that differ between them. `begun` is whether an attempt began after its last error. */
const sources = (s: string) => {
  const live = {
    begun: "false",
    cancelling: "false",
    stage: "null",
    attempts: "attempts",
    error: lastError,
    crashes: "crashes",
    dedupe: "dedupe_key"
  }
  const ended = { ...live, at: "finished_at", result: "null" }
  return {
    waiting: { ...live, state: "'waiting'", stage: stageNow(s), at: "run_at", result: "null" },
    running: {
      ...live,
      state: "'running'",
      attempts: "attempts + 1",
      begun: "true",
      cancelling: "cancelled",
      at: "started_at",
      result: "null"
    },
    dead: { ...ended, state: "'dead'", error: "reason" },
    history: {
      ...ended,
      state: historyState,
      begun: "started_at is not null",
      error: "unstored",
      crashes: "0",
      dedupe: "null",
      result: "result"
    }
  }
}

const tables = ["waiting", "running", "dead", "history"] as const

type Table = (typeof tables)[number]

const summary = (s: string, table: Table): string => {
  const { state, stage, attempts, begun, cancelling, at, error } = sources(s)[table]
  return `id::text, queue, name, key, priority, enqueued_at as "enqueuedAt", ${state} as state, (${stage})::text as stage,
    greatest(${attempts}, (errors -> -1 ->> 'attempt')::int + (${begun})::int) as "lastAttempt", ${cancelling} as cancelling,
    ${attempts} as attempts, ${inUtc(at)} as at, ${error} as error, coalesce(${masked(startOf("payload::text", previewLength))}, '') as preview`
}

const detail = (s: string, table: Table): string => {
  const { crashes, dedupe, result } = sources(s)[table]
  return `
    select ${summary(s, table)}, ${crashes} as crashes, ${dedupe}::text as "dedupeKey", coalesce(version, 1) as version,
           ${masked("payload::text")} as payload, ${masked(`${result}::text`)} as result,
           ${table === "waiting" ? `case when ${stageNow(s)} <> 'ready' then waits end` : "null"}::text[] as waits,
           array(select error || jsonb_build_object('at', ${fromEpochMillis("error ->> 'at'")})
                 from jsonb_array_elements(errors) as error) as errors,
           (select json_agg(tag order by tag) from ${s}.tag where job_id = id) as tags,
           (select value::text from ${s}.progress where job_id = id) as progress,
           (select json_agg(line || jsonb_build_object('at', ${fromEpochMillis("line ->> 'at'")}))
            from ${s}.progress, jsonb_array_elements(logs) as line where job_id = id) as logs
    from ${s}.${table} where id = $1`
}

const timeOf = (after: Position | undefined, { add }: Params): string =>
  after === undefined ? "'infinity'" : `'epoch'::timestamptz + ${add(after.endedAt)}::bigint * interval '1 microsecond'`

const page = (
  s: string,
  state: State,
  filter: DeadFilter,
  after: Position | undefined,
  limit: number,
  params: Params
) => {
  const { add } = params
  const id = `${add(after?.id ?? 0)}::bigint`
  if (state === "waiting" || state === "running") {
    return `select ${summary(s, state)}, '0' as "endedAt" from ${s}.${state} as job
            where id > ${id} and ${matching(s, filter, params)} order by job.id limit ${add(limit)}`
  }
  const table = state === "dead" ? "dead" : "history"
  const chosen =
    state === "dead" || filter.tag !== undefined
      ? `(finished_at, id) < (${timeOf(after, params)}, ${id}) and ${matching(s, filter, params)}
         and ${sources(s)[table].state} = '${state}'`
      : `id = any (array(select unnest(${s}.history_page(${state !== "completed"}, ${add(filter.queue)},
           ${add(filter.name)}, ${add(filter.key)}, ${timeOf(after, params)}, ${id}, ${add(limit)}, ${state === "failed"}))))`
  return `select ${summary(s, table)}, (extract(epoch from finished_at) * 1000000)::bigint::text as "endedAt"
          from ${s}.${table} as job where ${chosen} order by finished_at desc, job.id desc limit ${add(limit)}`
}

/** The first of a job's fields that has the text, which is `$1`, or `$2` as it stands in JSON. */
const match = (s: string, table: Table): string => {
  const { result, error } = sources(s)[table]
  const { before, after } = excerptMargins
  const cut = `substr(text, greatest(at - ${before}, 1), least(at - 1, ${before}) + length(sought) + ${after})`
  const wholeCharacters = literal(String.raw`^[\x80-\xbf]+|[\xc0-\xff][\x80-\xbf]*$`)
  return `(
    select json_build_object('field', field, 'excerpt', case when at > ${before + 1} then '…' else '' end ||
      case when ${countsBytes} then regexp_replace(${cut}, ${wholeCharacters}, '', 'g') else ${cut} end)
    from (
      values ('key', key collate "default", $1::text), ('payload', ${masked("payload::text")}, $2::text),
             ('result', ${masked(`${result}::text`)}, $2), ('error', ${error}, $1)
      union all select 'error', failure ->> 'message', $1 from jsonb_array_elements(errors) as failure
    ) as fields (field, text, sought), strpos(lower(text), lower(sought)) as at
    where at > 0 and sought <> '' limit 1)`
}

const ListedRow = Schema.Struct({ ...JobSummary.fields, endedAt: Schema.String })

const SearchRow = Schema.Struct({
  jobs: Schema.Array(Schema.Struct({ ...JobSummary.fields, match: Schema.NullOr(JobSummary.fields.match) })),
  id: Schema.NullOr(Schema.String),
  enqueuedAt: Schema.NullOr(Time)
})

const JsonText = Schema.NullOr(Schema.String)
const DetailRow = Schema.Struct({
  ...JobDetail.fields,
  payload: JsonText,
  result: JsonText,
  progress: JsonText,
  tags: Schema.NullOr(Schema.Array(Schema.String)),
  logs: Schema.NullOr(Schema.Array(LogLine)),
  waits: Schema.NullOr(Schema.Array(Schema.String))
})

export const makeJobs = ({ s, app }: Database): Pick<AdminStore, "list" | "search" | "job"> => {
  // One statement, so that a job which is moving between tables is found.
  const anywhere = tables.map((table) => detail(s, table)).join(" union all ")
  const found = tables
    .map((table) => `select ${summary(s, table)}, ${match(s, table)} as match from ${s}.${table} where id = any (ids)`)
    .join(" union all ")
  const search = `
    select last::text as id, last_at as "enqueuedAt", array(select to_json(job) from (${found}) as job order by id::bigint desc) as jobs
    from ${s}.search($1, $2, $3, $4, $5)`
  return {
    list: (states, filter, after, limit) => {
      const params = makeParams()
      // One statement, so one snapshot. Its parts are read in order, and only until the page is full.
      const parts = [states]
        .flat()
        .map((state, n) => `(${page(s, state, filter, n === 0 ? after : undefined, limit, params)})`)
      const listed = `select * from (${parts.join(" union all ")}) as listed limit ${params.add(limit)}`
      return Effect.map(readRows(app, ListedRow, listed, params.values), (rows) =>
        rows.map(({ endedAt, ...job }) => ({ job, position: { id: job.id, endedAt } }))
      )
    },

    search: (text, filter, beforeId = "9223372036854775807", limit) =>
      Effect.map(
        readRows(app, SearchRow, search, [
          text,
          JSON.stringify(text).slice(1, -1),
          JSON.stringify(filter),
          beforeId,
          String(limit)
        ]),
        ([{ jobs, id, enqueuedAt }]) => ({
          jobs: jobs.map(({ match, ...job }) => ({ ...job, ...(match && { match }) })),
          ...(id !== null && enqueuedAt !== null && { readTo: { id, enqueuedAt } })
        })
      ),

    job: (id) =>
      Effect.map(readRows(app, DetailRow, anywhere, [toId(id)]), (rows) =>
        rows
          .map(({ payload, result, progress, waits, tags, logs, ...job }) => ({
            ...job,
            ...(tags !== null && { tags }),
            ...(logs !== null && { logs }),
            ...(progress !== null && { progress: JSON.parse(progress) }),
            ...(waits !== null && { waits }),
            ...(payload !== null && payloadFields(payload)),
            ...(result !== null && { result: JSON.parse(result) })
          }))
          .at(0)
      )
  }
}
