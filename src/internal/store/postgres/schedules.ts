import * as Effect from "effect/Effect"
import type { RecurringStore, ScheduleState } from "../recurring.ts"
import type { Database } from "./database.ts"
import { millis } from "./routines/fragments.ts"

export const makeRecurring = ({ s, engine, leases, signals }: Database): RecurringStore => ({
  declare: (schedules) =>
    Effect.map(engine<[string]>(`select ${s}.declare_schedules($1)`, [JSON.stringify(schedules)]), ([[json]]) => {
      const answer: { now: number; states: Array<ScheduleState>; woken: Array<string> | null } = JSON.parse(json)
      for (const queue of answer.woken ?? []) signals.send({ topic: "jobs", subject: queue })
      const states = answer.states.map((state) => ({
        ...state,
        nextAt: state.nextAt ?? undefined,
        handover: state.handover ?? undefined
      }))
      return { now: answer.now, states }
    }),

  advance: Effect.fnUntraced(function* (advance) {
    const [[advanced]] = yield* engine<[boolean]>(`select ${s}.advance_schedule($1)`, [JSON.stringify(advance)])
    if (!advanced) return "stale"
    const [first] = advance.ticks
    if (first === undefined) return "advanced"
    signals.send({ topic: "jobs", subject: first.job.queue })
    const skipped = yield* engine(`select 1 from ${s}.schedule where name = $1 and skips -> -1 @> $2::jsonb`, [
      advance.name,
      JSON.stringify({ from: first.at, reason: "overlap" })
    ])
    return skipped.length > 0 ? "overlapped" : "advanced"
  }),

  leaseLoop: ({ name, slot, queue, holder, lease }) =>
    Effect.map(
      leases<[boolean, boolean]>(
        `with taken as (
           insert into ${s}.loop (name, slot, queue, holder, until)
           values ($1, $2, $3, $4, ${s}.clock() + ${millis("$5::float8")})
           on conflict (name, slot) do update set queue = excluded.queue, holder = excluded.holder, until = excluded.until
           where loop.holder = excluded.holder or loop.until <= ${s}.clock()
           returning 1
         )
         select exists (table taken), exists (select from ${s}.pause where queue = $3)`,
        [name, String(slot), queue, holder, String(lease)]
      ),
      ([[held, paused]]) => ({ held, paused })
    ),

  releaseLoop: ({ name, slot, queue, holder }) =>
    Effect.map(
      leases(`delete from ${s}.loop where name = $1 and slot = $2 and holder = $3`, [name, String(slot), holder]),
      () => signals.send({ topic: "recurring", subject: queue })
    )
})
