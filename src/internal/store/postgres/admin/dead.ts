/** Groups, counts, retries and purges dead jobs. */
import * as Effect from "effect/Effect"
import type { AdminStore, RetryResult } from "../../admin.ts"
import { DeadGroups } from "../../adminModel.ts"
import { type Database, signalOnCommit } from "../database.ts"
import { arrayOf, toId } from "../values.ts"
import { matching, reasonGroup } from "./filters.ts"
import { makeParams, readRows } from "./read.ts"

/** Splits ids into batches with at most one dedupe key each. Locking two such keys could deadlock with a producer. */
const batchesOf = (ids: ReadonlyArray<string>, deduped: ReadonlySet<string>): Array<Array<string>> => {
  const batches: Array<Array<string>> = []
  for (const id of ids) {
    if (batches.length === 0 || deduped.has(id)) batches.push([])
    batches[batches.length - 1].push(id)
  }
  return batches
}

const retry = Effect.fnUntraced(function* (database: Database, given: ReadonlyArray<string>) {
  const { s, app } = database
  const ids = given.map(toId)
  const deduped = yield* app<[string]>(
    `select id::text from ${s}.dead where id = any ($1::bigint[]) and dedupe_key is not null`,
    [arrayOf(ids)]
  )
  const results: Array<RetryResult> = []
  for (const batch of batchesOf(ids, new Set(deduped.flat()))) {
    const rows = yield* app<[string, RetryResult]>(
      `select to_json(coalesce(woken, '{}'))::text, status from unnest($1::bigint[]) as id, lateral ${s}.retry_dead(id)`,
      [arrayOf(batch)]
    )
    for (const [, status] of rows) results.push(status)
    for (const queue of new Set(rows.flatMap(([woken]): Array<string> => JSON.parse(woken))))
      yield* signalOnCommit(database, { topic: "jobs", subject: queue })
  }
  return results
})

export const makeDead = (database: Database): Pick<AdminStore, "deadGroups" | "countDead" | "retry" | "purge"> => {
  const { s, app } = database
  return {
    retry: (ids) => retry(database, ids),

    deadGroups: (filter, offset, limit) => {
      const params = makeParams()
      // By reason first, so that a group is worked out once for all the jobs that died of the same.
      const groups = `
        with reasons as materialized (
          select queue, name, reason, reason_group, count(*), min(finished_at) as first, max(finished_at) as last, max(id) as newest
          from ${s}.dead where ${matching(s, filter, params)} group by 1, 2, 3, 4
        ), grouped as (
          select queue, name, ${reasonGroup} as "group", sum(count) as count, count(*) > 1 as varied,
                 min(first) as "firstAt", max(last) as "lastAt", max(newest) as newest
          from reasons group by 1, 2, 3
        )
        select (select count(*) from grouped) as total, array(
          select to_json(page) from (
            select *, (select reason from ${s}.dead where id = newest) as example from (
              select * from grouped order by count desc, newest desc offset ${params.add(offset)} limit ${params.add(limit)}
            ) as largest
          ) as page) as groups`
      return Effect.map(readRows(app, DeadGroups, groups, params.values), ([page]) => page)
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
      if (count > 0) yield* signalOnCommit(database, { topic: "jobs" })
      return count
    })
  }
}
