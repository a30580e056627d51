/** What workers have declared of their jobs, for a producer that has no definitions. */
import * as Effect from "effect/Effect"
import type { StoreError } from "../../../Errors.ts"
import type { Query } from "../transactions.ts"

export interface DeclaredJob {
  readonly queue: string
  /** The newest that any worker has declared. */
  readonly version: number
  /** Whether it has `perKey`. */
  readonly keyed: boolean
  readonly ordered: boolean
}

/** By name. Of a name's queues, it gives one that the job has not left, and then the one with the most workers. */
export const readDeclared = (query: Query, schema: string): Effect.Effect<Map<string, DeclaredJob>, StoreError> =>
  Effect.map(
    query<[string, string, number, boolean, boolean]>(
      `select distinct on (name) name, queue, max(version) over named,
              coalesce(bool_or(keyed) over named, false), coalesce(bool_or(ordered) over named, false)
       from "${schema}".declared as job window named as (partition by name)
       order by name, root is not null,
                (select count(*) from "${schema}".worker where worker.queue = job.queue and jobs ? job.name) desc, queue`
    ),
    (rows) => new Map(rows.map(([name, queue, version, keyed, ordered]) => [name, { queue, version, keyed, ordered }]))
  )
