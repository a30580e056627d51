/**
 * Joins a transaction that another library has opened. All that we have of it is a way to run a statement, so the
 * server is asked for the rest: which database it is on, whether it is still open, and whether it has committed.
 */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { makeAlarm } from "../../util/alarm.ts"
import { permanentError } from "../../util/problems.ts"
import { inRealTime } from "../../util/time.ts"
import type { SqlOrigin } from "../Store.ts"
import { doomWith, type Query, type Transactions } from "../transactions.ts"
import { arrayOf } from "./values.ts"

/** A restored copy has the same name and system identifier as its source, but it was started at another time. */
const identity = "concat(extract(epoch from pg_postmaster_start_time()), ' ', current_database())"

/** The least and the most time between two polls of the open transactions. In between, it is a quarter of their age. */
const minPause = 3
const maxPause = 250

type AfterCommit = Array<Effect.Effect<void>>

/** A NOTIFY in the transaction would need no polling, but it takes a lock that makes all such commits go one by one. */
const watchCommits = Effect.fnUntraced(function* (app: Query) {
  const open = new Map<string, AfterCommit>()
  const alarm = makeAlarm()
  let usedAt = 0

  const look = Effect.gen(function* () {
    const ids = [...open.keys()]
    if (ids.length === 0) return
    const statuses = yield* Effect.orElseSucceed(
      app<[string, string | null]>("select id::text, pg_xact_status(id) from unnest($1::xid8[]) as id", [arrayOf(ids)]),
      // What follows a commit is a wake-up, which does no harm.
      () => ids.map((id) => [id, "committed"] as const)
    )
    for (const [id, status] of statuses) {
      if (status === "in progress") continue
      const effects = open.get(id) ?? []
      open.delete(id)
      if (status === "committed") yield* Effect.all(effects, { discard: true })
    }
  })

  yield* Effect.addFinalizer(() => Effect.timeoutOption(Effect.interruptible(look), "1 second"))
  yield* Effect.gen(function* () {
    yield* alarm.wait(open.size === 0 ? Infinity : Math.min((performance.now() - usedAt) / 4, maxPause))
    yield* Effect.sleep(minPause)
    yield* look
  }).pipe(Effect.forever, Effect.forkScoped)

  return (id: string): AfterCommit => {
    const effects = open.get(id) ?? []
    open.set(id, effects)
    usedAt = performance.now()
    alarm.ring()
    return effects
  }
}, inRealTime)

export const makeAdopt = Effect.fnUntraced(function* (
  { schema, singleSession }: SqlOrigin,
  app: Query
): Effect.fn.Return<NonNullable<Transactions["adopt"]>, never, Scope.Scope> {
  const watch = yield* watchCommits(app)
  // The embedded database could not be asked for its own while the transaction has its one session.
  const server = singleSession
    ? `concat(version() ~ 'emscripten', to_regnamespace('"${schema}"') is not null)`
    : identity
  const askOwn = singleSession ? Effect.succeed([["tt"]]) : app<[string]>(`select ${identity}`)
  let own: string | undefined

  return Effect.fnUntraced(function* (query) {
    const [[id, theirs, echo]] = yield* query<[string, string, string]>(
      `select pg_current_xact_id()::text as id, ${server} as server, concat($1::boolean, $2::json) as echo`,
      ["true", "0"]
    )
    // Asked again, since a restart changes it.
    if (theirs !== own) [[own]] = yield* askOwn
    if (theirs !== own) {
      return yield* permanentError("trx is on another database than the jobs, so they cannot commit together.")
    }
    if (echo !== "t0") {
      return yield* permanentError(
        "trx must send each value as the text that it is. With postgres.js, pass its own transaction."
      )
    }
    const root = watch(id)
    return {
      root,
      level: root,
      // The transaction may end at any moment, and the statement would then commit apart from it. So each one checks.
      query: (text, params = []) =>
        query(
          `with result as (${text}) select * from result where (select "${schema}".in_transaction($${params.length + 1}))`,
          [...params, id]
        ),
      afterCommit: (effect) => Effect.sync(() => void watch(id).push(effect)),
      doom: doomWith(query, true)
    }
  })
})
