import * as Effect from "effect/Effect"
import type { AdminStore, Retried } from "../../admin.ts"
import type { Database } from "../database.ts"
import { arrayOf, toId } from "../values.ts"

export const makeAdmin = ({ s, app, signals }: Database): AdminStore => ({
  retry: Effect.fnUntraced(function* (ids) {
    const rows = yield* app<[string | null, Retried]>(
      `select in_queue, status from unnest($1::bigint[]) as id, lateral ${s}.retry_dead(id)`,
      [arrayOf(ids.map(toId))]
    )
    for (const [queue] of rows) if (queue !== null) signals.send({ kind: "jobs", queue })
    return rows.map(([, status]) => status)
  })
})
