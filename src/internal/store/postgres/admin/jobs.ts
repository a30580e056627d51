import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type AdminStore, type Position, previewLength } from "../../admin.ts"
import { type DeadFilter, JobDetail, JobSummary, type State } from "../../adminModel.ts"
import type { Database } from "../database.ts"
import { fromEpochMillis, historyState, startOf } from "../routines/fragments.ts"
import { toId } from "../values.ts"
import { makeParams, type Params, readRows } from "./read.ts"

/** Only a worker of its queue marks a delayed job ready, so one that is due may still be marked delayed. */
export const stageNow = (s: string): string =>
  `case when stage = 'delayed' and run_at <= (select ${s}.clock()) then 'ready' else stage end`

/** In the session's own zone, a job put off until the end of 9999 could have a year that JavaScript cannot read. */
const inUtc = (time: string): string => `to_char(${time} at time zone 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')`

const lastError = `errors -> -1 ->> 'message'`

/** How each table gives the fields that differ between them. */
const sources = (s: string) => {
  const live = { stage: "null", attempts: "attempts", error: lastError, crashes: "crashes", dedupe: "dedupe_key" }
  const ended = { ...live, at: "finished_at", result: "null" }
  return {
    waiting: { ...live, state: "'waiting'", stage: stageNow(s), at: "run_at", result: "null" },
    running: { ...live, state: "'running'", attempts: "attempts + 1", at: "started_at", result: "null" },
    dead: { ...ended, state: "'dead'", error: "reason" },
    history: {
      ...ended,
      state: historyState,
      error: "unstored",
      crashes: "0",
      dedupe: "null",
      result: "result"
    }
  }
}

type Table = keyof ReturnType<typeof sources>

const summary = (s: string, table: Table): string => {
  const { state, stage, attempts, at, error } = sources(s)[table]
  return `id::text, queue, name, key, priority, enqueued_at as "enqueuedAt", ${state} as state, (${stage})::text as stage,
    ${attempts} as attempts, ${inUtc(at)} as at, ${error} as error, coalesce(${startOf("payload::text", previewLength)}, '') as preview`
}

const detail = (s: string, table: Table): string => {
  const { crashes, dedupe, result } = sources(s)[table]
  return `
    select ${summary(s, table)}, ${crashes} as crashes, ${dedupe}::text as "dedupeKey",
           payload::text, ${result}::text as result,
           ${table === "waiting" ? `case when ${stageNow(s)} <> 'ready' then waits end` : "null"}::text[] as waits,
           array(select error || jsonb_build_object('at', ${fromEpochMillis("error ->> 'at'")})
                 from jsonb_array_elements(errors) as error) as errors
    from ${s}.${table} where id = $1`
}

/** Only the fields that are given, so that each statement gets a plan of its own. */
export const matching = ({ queue, name, key, group, error, diedBy }: DeadFilter, { add }: Params): string =>
  [
    "true",
    ...Object.entries({ queue, name, key, reason_group: group }).flatMap(([column, value]) =>
      value === undefined ? [] : `${column} = ${add(value)}`
    ),
    ...(error === undefined ? [] : [`strpos(lower(reason), lower(${add(error)})) > 0`]),
    ...(diedBy === undefined ? [] : [`finished_at < ${fromEpochMillis(add(diedBy.epochMilliseconds + 1))}`])
  ].join(" and ")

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
            where id > ${id} and ${matching(filter, params)} order by job.id limit ${add(limit)}`
  }
  const table = state === "dead" ? "dead" : "history"
  const chosen =
    state === "dead"
      ? `(finished_at, id) < (${timeOf(after, params)}, ${id}) and ${matching(filter, params)}`
      : `id = any (array(select unnest(${s}.history_page(${state !== "completed"}, ${add(filter.queue)},
           ${add(filter.name)}, ${add(filter.key)}, ${timeOf(after, params)}, ${id}, ${add(limit)}, ${state === "failed"}))))`
  return `select ${summary(s, table)}, (extract(epoch from finished_at) * 1000000)::bigint::text as "endedAt"
          from ${s}.${table} as job where ${chosen} order by finished_at desc, job.id desc limit ${add(limit)}`
}

const ListedRow = Schema.Struct({ ...JobSummary.fields, endedAt: Schema.String })

const JsonText = Schema.NullOr(Schema.String)
const DetailRow = Schema.Struct({
  ...JobDetail.fields,
  payload: JsonText,
  result: JsonText,
  waits: Schema.NullOr(Schema.Array(Schema.String))
})

export const makeJobs = ({ s, app }: Database): Pick<AdminStore, "list" | "job"> => {
  // One statement, so that a job which is moving between tables is found.
  const anywhere = (["waiting", "running", "dead", "history"] as const)
    .map((table) => detail(s, table))
    .join(" union all ")
  return {
    list: (state, filter, after, limit) => {
      const params = makeParams()
      return Effect.map(readRows(app, ListedRow, page(s, state, filter, after, limit, params), params.values), (rows) =>
        rows.map(({ endedAt, ...job }) => ({ job, position: { id: job.id, endedAt } }))
      )
    },

    job: (id) =>
      Effect.map(readRows(app, DetailRow, anywhere, [toId(id)]), (rows) =>
        rows
          .map(({ payload, result, waits, ...job }) => ({
            ...job,
            ...(waits !== null && { waits }),
            ...(payload !== null && { payload: JSON.parse(payload) }),
            ...(result !== null && { result: JSON.parse(result) })
          }))
          .at(0)
      )
  }
}
