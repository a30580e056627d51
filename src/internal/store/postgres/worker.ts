import * as Effect from "effect/Effect"
import { LeaseLost } from "../../../Errors.ts"
import type { Backlog } from "../model.ts"
import type { WorkerStore } from "../Store.ts"
import { makeSettleAndClaim } from "./claim.ts"
import type { Database } from "./database.ts"
import { raised } from "./routines/fragments.ts"
import { arrayOf, columnOf } from "./values.ts"

const makeMaintain = ({ s, engine, origin, signals }: Database): WorkerStore["maintain"] => {
  // On the embedded database a long transaction makes every lease run out while its renewal waits for a turn. Turns
  // are given in order, so a lease that had run out by the pass before this one has had its chance.
  let expiredBy = origin.singleSession ? "-infinity" : null
  return Effect.gen(function* () {
    const [[json]] = yield* engine<[string]>(`select ${s}.maintain($1, $2)`, [String(origin.retention), expiredBy])
    const report: { now: string; woken: Array<string> | null; behind: boolean } = JSON.parse(json)
    if (expiredBy !== null) expiredBy = report.now
    for (const queue of report.woken ?? []) signals.send({ topic: "jobs", subject: queue })
    return report.behind ? 0 : undefined
  })
}

const backlog = (s: string): string => `
  select json_build_object(
    'queue', queue, 'name', name,
    'paused', exists (select from ${s}.pause where pause.queue = job.queue),
    'ready', count(*) filter (where state = 'ready'),
    'running', count(*) filter (where state = 'running'),
    'backoff', count(*) filter (where state = 'backoff'),
    'delayed', count(*) filter (where state = 'delayed'),
    'blocked', count(*) filter (where state = 'blocked'))::text
  from (
    select queue, name, 'running' as state from ${s}.running
    union all
    select queue, name, case
      when stage = 'blocked' then case when exists (select from ${s}.ended) and not exists (
        select from ${s}.dependency
        where job_id = waiting.id and state is null and not exists (select from ${s}.ended where id = needs_id)
      ) then 'ready' else 'blocked' end
      when stage = 'ready' or run_at <= (select ${s}.clock()) then 'ready'
      when token is not null then 'backoff'
      else 'delayed' end
    from ${s}.waiting
  ) as job
  group by queue, name order by queue, name`

export const makeWorker = (database: Database): WorkerStore => {
  const { s, engine, leases, origin, signals, transactions } = database
  const ack = `select ${s}.ack($1, $2, $3, $4, $5, $6, $7)::text`
  return {
    settleAndClaim: makeSettleAndClaim(database),
    maintain: makeMaintain(database),

    ack: ({ id, token }, { result, unstored }, maxIdle, again) =>
      Effect.flatMap(transactions.current, (transaction) => {
        if (transaction === undefined) return Effect.die("An ack needs an open transaction")
        // The embedded database has one session for everyone, so there the bound would punish a slow transaction
        // for nothing: no reaper can run until it ends anyway.
        const bound = origin.singleSession ? null : String(Math.ceil(maxIdle))
        return transaction
          .query(ack, [id, token, result ?? null, unstored ?? null, String(origin.retention > 0), bound, String(again)])
          .pipe(
            // Above READ COMMITTED, a claim that went stale after the snapshot shows as a serialization failure.
            Effect.catchIf(
              ({ code }) => code === raised.staleAck || code === "40001",
              (error) =>
                Effect.andThen(transaction.doom, Effect.fail(error.code === "40001" ? error : new LeaseLost({ id })))
            ),
            Effect.asVoid
          )
      }),

    renew: (renewals) =>
      Effect.map(
        leases<[string, string, "lost" | "cancelled"]>(`select * from ${s}.renew($1, $2, $3, $4)`, [
          arrayOf(renewals.map(({ token }) => token)),
          arrayOf(renewals.map(({ lease }) => lease)),
          arrayOf(renewals.flatMap(({ ids }) => ids)),
          arrayOf(renewals.flatMap(({ ids, token }) => ids.map(() => token)))
        ]),
        (rows) => rows.map(([id, token, reason]) => ({ id, token, reason }))
      ),

    announce: (pools, activity) =>
      Effect.asVoid(engine(`select ${s}.announce($1, $2)::text`, [JSON.stringify(pools), JSON.stringify(activity)])),

    leave: (ids) =>
      Effect.map(engine(`delete from ${s}.worker where id = any ($1::text[])`, [columnOf(ids, (id) => id)]), () =>
        signals.send({ topic: "recurring" })
      ),

    backlog: Effect.map(engine<[string]>(backlog(s)), (rows) => rows.map(([json]): Backlog => JSON.parse(json)))
  }
}
