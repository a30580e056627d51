/** Reads how jobs have ended. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { StoreError } from "../../../Errors.ts"
import { makeAlarm } from "../../util/alarm.ts"
import { inRealTime } from "../../util/time.ts"
import type { Ending, JobState } from "../model.ts"
import { storeClosed } from "../sqlError.ts"
import type { ProducerStore } from "../Store.ts"
import type { Database } from "./database.ts"
import { arrayOf, toId } from "./values.ts"

type Waiter = (ending: Effect.Effect<Ending | undefined, StoreError>) => void

const soonest = 4
const latest = 250

/** One loop asks about all awaited jobs together, often at first and then less so. */
const makeAwaitEnd = Effect.fnUntraced(function* ({
  s,
  engine
}: Database): Effect.fn.Return<ProducerStore["awaitEnd"], never, Scope.Scope> {
  const waiters = new Map<string, Set<Waiter>>()
  const alarm = makeAlarm()
  let pause = soonest

  const poll = Effect.gen(function* () {
    // Only those who were waiting before the query: it may not show a job that was enqueued since.
    const asked = [...waiters].map(([id, waiting]) => ({ id, waiting: [...waiting] }))
    const rows = yield* Effect.result(
      engine<[string, string, JobState, string | null, string | null]>(
        `select id::text, name, state, result::text, reason
         from unnest($1::bigint[]) as asked, lateral (select * from ${s}.jobs where id = asked offset 0) as job`,
        [arrayOf(asked.map(({ id }) => id))]
      )
    )
    if (rows._tag === "Failure") {
      if (rows.failure.retryable) return yield* Effect.sleep("1 second")
      for (const { waiting } of asked) for (const resume of waiting) resume(Effect.fail(rows.failure))
      return
    }
    const found = new Map(rows.success.map((row) => [row[0], row]))
    for (const { id, waiting } of asked) {
      const [, name, state, result, reason] = found.get(id) ?? []
      if (state === "waiting" || state === "running") continue
      const ending =
        state && name ? { id, name, state, result: result ?? undefined, reason: reason ?? undefined } : undefined
      for (const resume of waiting) resume(Effect.succeed(ending))
    }
  })

  yield* Effect.gen(function* () {
    yield* alarm.wait(waiters.size === 0 ? Infinity : pause)
    pause = Math.min(pause * 1.5, latest)
    if (waiters.size > 0) yield* poll
    // However many waiters keep arriving, asking stays a small part of the database's time.
    yield* Effect.sleep(1 + waiters.size / 20)
  }).pipe(Effect.forever, inRealTime, Effect.forkScoped)

  let closed = false
  yield* Effect.addFinalizer(() =>
    Effect.sync(() => {
      closed = true
      for (const waiter of [...waiters.values()].flatMap((waiting) => [...waiting])) waiter(storeClosed)
    })
  )

  return (given) =>
    Effect.callback((resume) => {
      if (closed) return resume(storeClosed)
      const id = toId(given)
      const waiting = waiters.get(id) ?? new Set()
      const leave = (): void => {
        waiting.delete(waiter)
        if (waiting.size === 0 && waiters.get(id) === waiting) waiters.delete(id)
      }
      const waiter: Waiter = (ending) => {
        leave()
        resume(ending)
      }
      waiters.set(id, waiting.add(waiter))
      pause = soonest
      alarm.ring()
      return Effect.sync(leave)
    })
})

export const makeResults = Effect.fnUntraced(function* (
  database: Database
): Effect.fn.Return<Pick<ProducerStore, "awaitEnd" | "outcomes" | "list">, never, Scope.Scope> {
  const { s, app } = database
  return {
    awaitEnd: yield* makeAwaitEnd(database),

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
