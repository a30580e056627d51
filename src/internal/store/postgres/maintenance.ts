/** Background duties: recovering and pruning jobs, and knowing which pools are alive. */
import * as Effect from "effect/Effect"
import { defaultRetention } from "../constants.ts"
import type { Backlog } from "../model.ts"
import type { WorkerStore } from "../Store.ts"
import type { Database } from "./database.ts"
import { fieldsOf, isKeyed, isReady } from "./routines/fragments.ts"
import { columnOf } from "./values.ts"

const makeDuties = ({ s, engine, origin, signals }: Database): Pick<WorkerStore, "recover" | "prune"> => {
  const retention = String(origin.retention ?? defaultRetention)
  // With a single session, a long transaction makes every lease run out while its renewal waits for the session.
  // Waiters are served in order, so a lease that had run out by the previous pass has had time to be renewed.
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

/** The values of some leading columns in one of the partial indexes of `waiting`, with one probe for each. */
const valuesIn = (s: string, columns: string, where: string): string => `(
  with recursive step as (
    (select ${columns} from ${s}.waiting where ${where} order by ${columns} limit 1)
    union all
    select following.* from step, lateral (
      select ${columns} from ${s}.waiting where ${where} and (${columns}) > (${fieldsOf("step", columns)})
      order by ${columns} limit 1) as following
  ) select * from step)`

/**
 * Every worker asks this as it starts, so the table is read only if the indexes show such a job. Of the delayed jobs they
 * show each queue's next hundred, and of those that wait for other jobs, none.
 */
const elsewhere = (s: string): string => {
  const isStray = "name = any ($2::text[]) and (queue, name) not in (select * from unnest($1::text[], $2::text[]))"
  const byName = [isReady, isKeyed, "gate is not null"].map((where) => valuesIn(s, "queue, name", where))
  return `
    select queue, name, count(*)::int from ${s}.waiting where ${isStray} and exists (
      select from (
        ${byName.join(" union all ")} union all
        select queue, name from ${valuesIn(s, "queue", "stage = 'delayed'")} as one, lateral (
          select name from ${s}.waiting where queue = one.queue and stage = 'delayed' order by run_at limit 100) as job
      ) as place where ${isStray})
    group by 1, 2`
}

export const makeMaintenance = (
  database: Database
): Pick<WorkerStore, "recover" | "prune" | "announce" | "leave" | "elsewhere" | "backlog"> => {
  const { s, engine, signals } = database
  return {
    ...makeDuties(database),

    announce: (pools, activity) =>
      Effect.asVoid(engine(`select ${s}.announce($1, $2)::text`, [JSON.stringify(pools), JSON.stringify(activity)])),

    leave: (ids) =>
      Effect.map(engine(`delete from ${s}.worker where id = any ($1::text[])`, [columnOf(ids, (id) => id)]), () =>
        signals.send({ topic: "recurring" })
      ),

    elsewhere: (places) =>
      Effect.map(
        engine<[string, string, number]>(elsewhere(s), [
          columnOf(places, ({ queue }) => queue),
          columnOf(places, ({ name }) => name)
        ]),
        (rows) => rows.map(([queue, name, count]) => ({ queue, name, count }))
      ),

    backlog: Effect.map(engine<[string]>(`select ${s}.backlog()`), (rows) =>
      rows.map(([json]): Backlog => JSON.parse(json))
    )
  }
}
