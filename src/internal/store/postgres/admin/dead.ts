import * as Effect from "effect/Effect"
import { type AdminStore, groupsListed, type Retried } from "../../admin.ts"
import { DeadGroup } from "../../adminModel.ts"
import type { Database } from "../database.ts"
import { arrayOf, toId } from "../values.ts"
import { matching } from "./jobs.ts"
import { makeParams, readRows } from "./read.ts"
import { signal } from "./signal.ts"

/** Runs of ids with at most one that has a dedupe key. Locking two such keys could deadlock with a producer. */
const runsOf = (ids: ReadonlyArray<string>, deduped: ReadonlySet<string>): Array<Array<string>> => {
  const runs: Array<Array<string>> = []
  for (const id of ids) {
    if (runs.length === 0 || deduped.has(id)) runs.push([])
    runs[runs.length - 1].push(id)
  }
  return runs
}

const retry = Effect.fnUntraced(function* (database: Database, given: ReadonlyArray<string>) {
  const { s, app } = database
  const ids = given.map(toId)
  const deduped = yield* app<[string]>(
    `select id::text from ${s}.dead where id = any ($1::bigint[]) and dedupe_key is not null`,
    [arrayOf(ids)]
  )
  const answers: Array<Retried> = []
  for (const run of runsOf(ids, new Set(deduped.flat()))) {
    const rows = yield* app<[string, Retried]>(
      `select to_json(coalesce(woken, '{}'))::text, status from unnest($1::bigint[]) as id, lateral ${s}.retry_dead(id)`,
      [arrayOf(run)]
    )
    for (const [, status] of rows) answers.push(status)
    for (const queue of new Set(rows.flatMap(([woken]): Array<string> => JSON.parse(woken))))
      yield* signal(database, { topic: "jobs", subject: queue })
  }
  return answers
})

export const makeDead = (database: Database): Pick<AdminStore, "deadGroups" | "countDead" | "retry" | "purge"> => {
  const { s, app } = database
  return {
    retry: (ids) => retry(database, ids),

    deadGroups: (filter) => {
      const params = makeParams()
      const groups = `
        select *, (select reason from ${s}.dead where id = newest) as example from (
          select queue, name, reason_group as "group", count(*), min(finished_at) as "firstAt",
                 max(finished_at) as "lastAt", max(id) as newest
          from ${s}.dead where ${matching(s, filter, params)}
          group by 1, 2, 3 order by count desc, newest desc limit ${groupsListed}
        ) as largest`
      return readRows(app, DeadGroup, groups, params.values)
    },

    countDead: (filter) => {
      const params = makeParams()
      const count = `select count(*)::float8 from ${s}.dead where ${matching(s, filter, params)}`
      return Effect.map(app<[number]>(count, params.values), ([[count]]) => count)
    },

    purge: Effect.fnUntraced(function* (ids) {
      const [[count]] = yield* app<[number]>(
        `select count(*)::int from unnest($1::bigint[]) as id where ${s}.purge_dead(id)`,
        [arrayOf(ids.map(toId))]
      )
      // They may have held up a key, or a dependant in any queue.
      if (count > 0) yield* signal(database, { topic: "jobs" })
      return count
    })
  }
}
