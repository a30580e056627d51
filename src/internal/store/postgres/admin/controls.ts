/** An operator's changes to what may start: promotions, holds, pauses, overrides and requests to run now. */
import * as Effect from "effect/Effect"
import type { AdminStore } from "../../admin.ts"
import { type Database, signalOnCommit } from "../database.ts"
import { toId } from "../values.ts"

const promote = (s: string): string => `
  with promoted as (
    update ${s}.waiting set run_at = now, stage = case when stage = 'delayed' then 'ready' else stage end
    from ${s}.clock() as now where id = $1 and run_at > now and waits is null
    returning queue, name, key
  ), turns as (
    insert into ${s}.turn (queue, name, key) select queue, name, key from promoted where key is not null
  )
  select queue from promoted`

/** A key that was at its old limit has no turn, and nothing would give it one before its next job ended. */
const freeKeys = (s: string): string => `
  with freed as (
    delete from ${s}.hold where name = $1 and reason = 'throughput' returning queue, name, key
  )
  insert into ${s}.turn (queue, name, key)
  select queue, name, key from freed
  union select queue, name, key from ${s}.running where name = $1 and key is not null`

const release = (s: string): string => `
  with freed as (
    delete from ${s}.hold where name = $1 and ($2::text is null or key = $2) and reason = 'nack' and until > ${s}.clock()
    returning queue, name, key
  ), turns as (
    insert into ${s}.turn (queue, name, key) select queue, name, key from freed where key is not null
  )
  select from freed limit 1`

export const makeControls = (
  database: Database
): Pick<AdminStore, "promote" | "release" | "setPaused" | "setOverride" | "forgetLoop" | "requestRun"> => {
  const { s, app } = database
  return {
    promote: Effect.fnUntraced(function* (id) {
      const rows = yield* app<[string]>(promote(s), [toId(id)])
      for (const [queue] of rows) yield* signalOnCommit(database, { topic: "jobs", subject: queue })
      return rows.length > 0
    }),

    release: Effect.fnUntraced(function* ({ name, key }) {
      const rows = yield* app<[string]>(release(s), [name, key ?? null])
      if (rows.length > 0) yield* signalOnCommit(database, { topic: "jobs" })
      return rows.length > 0
    }),

    setPaused: Effect.fnUntraced(function* (queue, paused) {
      const pause = `insert into ${s}.pause (queue, since) values ($1, ${s}.clock()) on conflict do nothing`
      yield* app(paused ? pause : `delete from ${s}.pause where queue = $1`, [queue])
      for (const topic of ["jobs", "recurring"]) yield* signalOnCommit(database, { topic, subject: queue })
    }),

    setOverride: Effect.fnUntraced(function* (name, limits) {
      const set = `insert into ${s}.override (name, limits) values ($1, $2)
                   on conflict (name) do update set limits = excluded.limits`
      yield* limits === undefined
        ? app(`delete from ${s}.override where name = $1`, [name])
        : app(set, [name, JSON.stringify(limits)])
      yield* app(freeKeys(s), [name])
      yield* signalOnCommit(database, { topic: "jobs" })
    }),

    forgetLoop: (name) => Effect.asVoid(app(`delete from ${s}.loop where name = $1 and until <= ${s}.clock()`, [name])),

    requestRun: Effect.fnUntraced(function* (name) {
      yield* app(`update ${s}.schedule set run_requested = true where name = $1`, [name])
      yield* signalOnCommit(database, { topic: "recurring" })
    })
  }
}
