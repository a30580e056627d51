/** The client's half of the routines for schedules, and the leases of continuous jobs. */
import * as Effect from "effect/Effect"
import type { StoreError } from "../../../Errors.ts"
import type { Advanced, Due, RecurringStore, ScheduleState } from "../recurring.ts"
import type { Signals } from "../signals.ts"
import { onCommit } from "../transactions.ts"
import type { Database } from "./database.ts"
import { millis } from "./routines/fragments.ts"

const erasedAtOnce = 1_000

/** Calls a routine that reads schedules, and signals the queues that it has moved ticks to. Nulls become `undefined`. */
const read = <A>({ s, engine, signals }: Database, routine: string, request: unknown): Effect.Effect<A, StoreError> =>
  Effect.map(engine<[string]>(`select ${s}.${routine}($1)`, [JSON.stringify(request)]), ([[json]]) => {
    const { woken, ...rest } = JSON.parse(json)
    for (const queue of woken ?? []) signals.send({ topic: "jobs", subject: queue })
    for (const each of [rest, ...(rest.states ?? rest.schedules)]) {
      for (const field in each) each[field] ??= undefined
    }
    return rest
  })

export const makeRecurring = (database: Database): RecurringStore => ({
  ...makeSchedules(database),
  ...makeLoops(database)
})

type Loops = Pick<RecurringStore, "leaseLoop" | "releaseLoop">

const makeSchedules = (database: Database): Omit<RecurringStore, keyof Loops> => {
  const { s, app, engine, signals, transactions } = database
  return {
    declare: (schedules) =>
      read<{ now: number; states: Array<ScheduleState> }>(database, "declare_schedules", schedules),

    due: (request) => read<Due>(database, "due_schedules", request),

    put: Effect.fnUntraced(function* (schedule) {
      const query = (yield* transactions.current)?.query ?? app
      const [[changed]] = yield* query<[boolean]>(`select ${s}.put_schedule($1)`, [JSON.stringify(schedule)])
      if (changed) yield* onCommit(transactions, signalling(signals, schedule.template.name))
    }),

    remove: Effect.fnUntraced(function* (name) {
      const query = (yield* transactions.current)?.query ?? app
      yield* query(`delete from ${s}.schedule where name = $1 returning name`, [name])
    }),

    eraseTagged: Effect.fnUntraced(function* (tag) {
      // Materialized, or the limit would make a scan of the whole table look cheaper than the index.
      const erase = `
        with tagged as materialized (select name from ${s}.schedule where tags @> array[$1::text]), erased as (
          delete from ${s}.schedule
          where name = any (array(select name from tagged limit ${erasedAtOnce})) and $1 = any (tags) returning 1
        )
        select count(*)::text from erased`
      for (let total = 0; ;) {
        const [[count]] = yield* app<[string]>(erase, [tag])
        if (count === "0") return total
        total += Number(count)
      }
    }),

    advance: (advances) =>
      Effect.map(engine<[string]>(`select ${s}.advance_schedules($1)`, [JSON.stringify(advances)]), ([[json]]) => {
        const results: Array<Advanced> = JSON.parse(json)
        const fired = advances.filter(({ ticks }, index) => ticks.length > 0 && results[index] === "advanced")
        for (const subject of new Set(fired.map(({ queue }) => queue))) signals.send({ topic: "jobs", subject })
        return results
      })
  }
}

/** Made apart from `put`, so that a transaction of many puts does not keep their payloads until it commits. */
const signalling = (signals: Signals, job: string) => (): void => signals.send({ topic: "schedule", subject: job })

const makeLoops = ({ s, leases, signals }: Database): Loops => ({
  leaseLoop: ({ name, slot, queue, holder, lease, failure }) =>
    Effect.map(
      leases<[boolean, boolean]>(
        `with taken as (
           insert into ${s}.loop (name, slot, queue, holder, until, failure)
           values ($1, $2, $3, $4, ${s}.clock() + ${millis("$5::float8")}, $6::jsonb)
           on conflict (name, slot) do update
           set queue = excluded.queue, holder = excluded.holder, until = excluded.until, failure = excluded.failure
           where loop.holder = excluded.holder or loop.until <= ${s}.clock()
           returning 1
         )
         select exists (table taken), exists (select from ${s}.pause where queue = $3)`,
        [name, String(slot), queue, holder, String(lease), failure ? JSON.stringify(failure) : null]
      ),
      ([[held, paused]]) => ({ held, paused })
    ),

  releaseLoop: ({ name, slot, queue, holder }) =>
    Effect.map(
      leases(`update ${s}.loop set until = ${s}.clock() where name = $1 and slot = $2 and holder = $3`, [
        name,
        String(slot),
        holder
      ]),
      () => signals.send({ topic: "recurring", subject: queue })
    )
})
