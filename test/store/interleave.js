// Holds PostgreSQL transactions open, so that a test decides the order of a race.
import { Deferred, Effect, Fiber, Schedule } from "effect"
import { SqlClient } from "effect/sql"
import { sql } from "./backends.js"
import * as op from "./operations.js"

/** Runs `first` in a transaction and leaves that open. `commit` takes what else to do in it, and gives its exit. */
export const open = Effect.fnUntraced(function* (first, isolation = "read committed") {
  const [opened, rest] = [yield* Deferred.make(), yield* Deferred.make()]
  const fiber = yield* op
    .transaction(Effect.andThen(Deferred.complete(opened, first), Effect.flatten(Deferred.await(rest))))
    .pipe(Effect.provideService(SqlClient.BeginTransaction, `begin isolation level ${isolation}`), Effect.forkChild)
  const commit = (last = Effect.void) => Effect.andThen(Deferred.succeed(rest, last), Fiber.await(fiber))
  return { value: yield* Deferred.await(opened), commit, rollBack: commit(Effect.fail("roll back")) }
})

/** Waits until some statement is waiting for a lock. */
export const lockWait = sql(
  "select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'"
).pipe(Effect.repeat({ until: (rows) => rows.length > 0, schedule: Schedule.spaced(5) }))

/** Starts an effect, and returns its fiber once it is waiting for a lock. */
export const blocked = (effect) => Effect.tap(Effect.forkChild(effect), lockWait)

/** Has every search report that it was slow, so that claims use their bookmarks however fast the machine is. */
export const slowSearches = sql(`do $$ declare name text; begin
  foreach name in array array['millrace.survey', 'millrace.promote'] loop
    execute replace(pg_get_functiondef(name::regproc), 'searched := ', 'searched := 100 + ');
  end loop;
end $$`)
