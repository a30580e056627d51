import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Ending, JobState } from "../model.ts"
import type { ProducerStore } from "../Store.ts"
import type { Database } from "./database.ts"
import { makeAwaitEnd } from "./results.ts"
import { makeEnqueue } from "./enqueue.ts"
import { toEpochMillis } from "./routines/fragments.ts"
import { toId } from "./values.ts"

export const makeProducer = Effect.fnUntraced(function* (
  database: Database
): Effect.fn.Return<ProducerStore, never, Scope.Scope> {
  const { s, app, origin, signals, transactions } = database
  return {
    enqueue: yield* makeEnqueue(database),
    awaitEnd: yield* makeAwaitEnd(database),

    insertDead: Effect.fnUntraced(function* (job, failure) {
      const query = (yield* transactions.current)?.query ?? app
      const [[id]] = yield* query<[string]>(
        `insert into ${s}.dead (id, enqueued_at, finished_at, attempts, queue, name, key, ordered, payload, reason, errors)
         select nextval('${s}.job_id'), now, now, 1, $1, $2, $3, $4, $5, $6::jsonb ->> 'message',
                jsonb_build_array($6::jsonb || jsonb_build_object('attempt', 1, 'at', floor(${toEpochMillis("now")})))
         from ${s}.clock() as now
         returning id::text`,
        [
          job.queue,
          job.name,
          job.key ?? null,
          String(job.ordered === true),
          job.payload ?? null,
          JSON.stringify(failure)
        ]
      )
      return id
    }),

    cancel: Effect.fnUntraced(function* (id, name) {
      const transaction = yield* transactions.current
      const [[was, queue]] = yield* (transaction?.query ?? app)<["waiting" | "running" | null, string]>(
        `select was, in_queue from ${s}.cancel($1, $2, $3)`,
        [toId(id), name ?? null, String(origin.retention > 0)]
      )
      if (was === null) return false
      // A waiting job may have held up its key, or a dependant in any queue.
      const tell = Effect.sync(() =>
        signals.send(was === "running" ? { topic: "cancel", subject: queue } : { topic: "jobs" })
      )
      yield* transaction?.afterCommit(tell) ?? tell
      return true
    }),

    outcomes: (id, name, afterId) =>
      Effect.map(
        app<[string, Ending["state"], string | null, string | null, string | null]>(
          `select needs_id::text, state, payload::text, result::text, reason from ${s}.outcomes($1, $2, $3)`,
          [toId(id), name, afterId ?? "0"]
        ),
        (rows) =>
          rows.map(([id, state, payload, result, reason]) => ({
            id,
            name,
            state,
            payload: payload ?? undefined,
            result: result ?? undefined,
            reason: reason ?? undefined
          }))
      ),

    list: (name) =>
      Effect.map(
        app<[string, JobState, string | null, number]>(
          `select id::text, state, payload::text, attempts from ${s}.jobs where name = $1 order by jobs.id`,
          [name]
        ),
        (rows) => rows.map(([id, state, payload, attempts]) => ({ id, state, payload: payload ?? undefined, attempts }))
      )
  }
})
