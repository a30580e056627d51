/** What happens to a job between claims: an ack in a transaction, a renewal, a report, a cancel. */
import * as Effect from "effect/Effect"
import { LeaseLost } from "../../../Errors.ts"
import type { ProducerStore, SqlOrigin, WorkerStore } from "../Store.ts"
import type { Database } from "./database.ts"
import { raised } from "./routines/fragments.ts"
import { arrayOf, toId } from "./values.ts"

/** With a single session the bound would punish a slow transaction for nothing: no job is recovered until it ends. */
export const idleBound = ({ singleSession }: SqlOrigin, maxIdle: number | undefined): string | null =>
  singleSession || maxIdle === undefined ? null : String(Math.ceil(maxIdle))

export const makeAck = ({ s, origin, transactions }: Database): WorkerStore["ack"] => {
  const ack = `select ${s}.ack($1, $2, $3, $4, $5, $6, $7)::text`
  return ({ id, token }, { result, unstored }, maxIdle, again) =>
    Effect.flatMap(transactions.current, (transaction) => {
      if (transaction === undefined) return Effect.die("An ack needs an open transaction")
      const bound = idleBound(origin, maxIdle)
      return transaction
        .query(ack, [id, token, result ?? null, unstored ?? null, String(origin.retention !== 0), bound, String(again)])
        .pipe(
          // Above READ COMMITTED, a claim that went stale after the snapshot shows as a serialization failure.
          Effect.catchIf(
            ({ code }) => code === raised.staleAck || code === "40001",
            (error) =>
              Effect.andThen(transaction.doom, Effect.fail(error.code === "40001" ? error : new LeaseLost({ id })))
          ),
          Effect.asVoid
        )
    })
}

export const makeRenew =
  ({ s, leases }: Database): WorkerStore["renew"] =>
  (renewals) =>
    Effect.map(
      leases<[string, string, "lost" | "cancelled"]>(`select o_id, o_token, o_reason from ${s}.renew($1, $2, $3, $4)`, [
        arrayOf(renewals.map(({ token }) => token)),
        arrayOf(renewals.map(({ lease }) => lease)),
        arrayOf(renewals.flatMap(({ ids }) => ids)),
        arrayOf(renewals.flatMap(({ ids, token }) => ids.map(() => token)))
      ]),
      (rows) => rows.map(([id, token, reason]) => ({ id, token, reason }))
    )

export const makeReport =
  ({ s, engine }: Database): WorkerStore["report"] =>
  ({ id, token }, { progress, logs }) =>
    Effect.map(
      engine<[boolean]>(`select ${s}.report($1, $2, $3, $4)`, [id, token, progress ?? null, JSON.stringify(logs)]),
      ([[stored]]) => stored
    )

export const makeProtect =
  ({ s, app }: Database): WorkerStore["protect"] =>
  ({ id, token, payload }) =>
    Effect.asVoid(app(`update ${s}.running set payload = $3 where id = $1 and token = $2`, [id, token, payload]))

export const makeCancel = ({ s, app, origin, signals, transactions }: Database): ProducerStore["cancel"] =>
  Effect.fnUntraced(function* (id, name) {
    const transaction = yield* transactions.current
    const query = transaction?.query ?? app
    const [[was, queue, others]] = yield* query<["waiting" | "running" | null, string, string]>(
      `select was, in_queue, to_json(others)::text from ${s}.cancel($1, $2, $3)`,
      [toId(id), name ?? null, String(origin.retention !== 0)]
    )
    if (was === null) return false
    const tell = Effect.sync(() => {
      if (was === "running") return signals.send({ topic: "cancel", subject: queue })
      // It may have held up its key, or its dependants.
      for (const subject of new Set<string>([queue, ...JSON.parse(others)])) signals.send({ topic: "jobs", subject })
      signals.send({ topic: "ended", subject: toId(id) })
    })
    yield* transaction?.afterCommit(tell) ?? tell
    return true
  })
