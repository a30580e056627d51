/** Counts and changes many jobs, a bounded batch at a time. */
import * as Effect from "effect/Effect"
import type { AdminStore } from "../../admin.ts"
import type { State } from "../../adminModel.ts"
import { batchBytes } from "../../constants.ts"
import { type Database, signalOnCommit } from "../database.ts"
import { storedSize } from "../routines/fragments.ts"
import { arrayOf } from "../values.ts"
import { matching } from "./filters.ts"
import { makeParams } from "./read.ts"

const batchSize = 500

/** A tag's jobs, each found by its id, so that the cost does not depend on the other jobs. */
const tagged = (s: string, from: string, tag: string): string => `
  (select job_id from ${s}.tag where tag = ${tag}) as tagged, lateral (select * from ${s}.${from} where id = job_id offset 0)`

export const makeBulk = (
  database: Database
): Pick<AdminStore, "countTagged" | "countLive" | "ids" | "cancel" | "erase"> => {
  const { s, app, origin } = database

  /** The jobs may have been running, or have held up a key or a dependant in any queue. */
  const change = Effect.fnUntraced(function* (statement: string, ids: ReadonlyArray<string>) {
    const [[count]] = yield* app<[number]>(statement, [arrayOf(ids)])
    if (count > 0) for (const topic of ["cancel", "jobs"]) yield* signalOnCommit(database, { topic })
    return count
  })

  return {
    countTagged: ({ tag, ...filter }) => {
      const params = makeParams()
      const counts = `select state, count(*)::int from ${tagged(s, "jobs", params.add(tag))} as job
                      where ${matching(s, filter, params)} group by state`
      return Effect.map(app<[State, number]>(counts, params.values), Object.fromEntries)
    },

    countLive: ({ state, ...filter }) => {
      const params = makeParams()
      const count = `select count(*)::float8 from ${s}.jobs
                     where state in ('${state ?? "waiting', 'running"}') and ${matching(s, filter, params)}`
      return Effect.map(app<[number]>(count, params.values), ([[count]]) => count)
    },

    ids: (states, { tag, ...filter }, afterId) => {
      const params = makeParams()
      const onlyDead = states.join() === "dead"
      const table = onlyDead ? "dead" : "jobs"
      const [from, id] = tag === undefined ? [`${s}.${table}`, "id"] : [tagged(s, table, params.add(tag)), "job_id"]
      const inState = onlyDead ? "true" : `state in ('${states.join("', '")}')`
      const ids = `
        select id::text from (
          select id, sum(size) over (order by id) - size as before from (
            select id, ${storedSize("payload", "errors")} as size from ${from} as job
            where ${id} > ${params.add(afterId)} and ${inState} and ${matching(s, filter, params)}
            order by ${id} limit ${batchSize}
          ) as next
        ) as counted where before < ${batchBytes} order by counted.id`
      return Effect.map(app<[string]>(ids, params.values), (rows) => rows.flat())
    },

    cancel: (ids) =>
      change(
        `select count(was)::int from unnest($1::bigint[]) as id, ${s}.cancel(id, null, ${origin.retention !== 0})`,
        ids
      ),

    erase: (ids) => change(`select ${s}.erase($1)`, ids)
  }
}
