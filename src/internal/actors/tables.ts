import * as SqlMessageStorage from "effect/cluster/SqlMessageStorage"
import * as SqlRunnerStorage from "effect/cluster/SqlRunnerStorage"
import * as Effect from "effect/Effect"
import * as Migrator from "effect/sql/Migrator"
import * as SqlClient from "effect/sql/SqlClient"
import type { StoreError } from "../../Errors.ts"
import { toStoreError } from "../store/sqlError.ts"
import type { SqlOrigin } from "../store/Store.ts"
import { permanentError } from "../util/problems.ts"

/** Starts the name of every table that actors use, in the store's schema. */
const prefix = "actor"

export const prefixIn = (schema: string): string => `${schema}.${prefix}`

const migrations = Migrator.fromRecord({
  "0001_create_state": Effect.gen(function* () {
    const sql = yield* SqlClient.SqlClient
    yield* sql`
      create table actor_state (
        actor text not null,
        id    text not null,
        state json not null,
        primary key (actor, id)
      ) with (fillfactor = 70)`
    yield* sql`create index actor_messages_mailbox_idx on actor_messages (entity_id, rowid) where not processed`
    // With the cluster's own index, a search for waiting messages can walk through every processed one.
    yield* sql`drop index actor_messages_rowid_idx`
    yield* sql`create index actor_messages_rowid_idx on actor_messages (rowid) where not processed`
    yield* sql`alter table actor_messages add crashes smallint not null default 0`
    // Without a zone, a dead runner looks alive for an hour when the clocks go back.
    yield* sql`alter table actor_runners alter last_heartbeat type timestamptz`
    yield* sql`alter table actor_messages alter last_read type timestamptz`
  })
})

const ours = { table: `${prefix}_state_migrations`, loader: migrations }

const sets = [
  { table: `${prefix}_migrations`, loader: SqlMessageStorage.migrations({ prefix }) },
  { table: `${prefix}_runner_migrations`, loader: SqlRunnerStorage.migrations({ prefix }) },
  ours
]

/** How many migrations of a set the schema lacks. Negative if it has more than this code knows. */
const behind = Effect.fnUntraced(function* (sql: SqlClient.SqlClient, schema: string, set: typeof ours) {
  const known = (yield* set.loader).length
  const [[exists]] = yield* sql`select to_regclass(${`"${schema}".${set.table}`}) is not null`.values
  if (!exists) return known
  const [[applied]] = yield* sql`select count(*)::int from ${sql(`${schema}.${set.table}`)}`.values
  return known - Number(applied)
})

const apply = (sql: SqlClient.SqlClient, schema: string) =>
  Effect.gen(function* () {
    yield* sql`select pg_advisory_xact_lock(hashtextextended(${prefixIn(schema)}, 0))::text`
    // The cluster makes index names out of its prefix, so the schema cannot be part of that here.
    yield* sql`select set_config('search_path', quote_ident(${schema}), true)`
    yield* Effect.forEach(sets, (set) => Migrator.make({})(set), { discard: true })
  }).pipe(
    sql.withTransaction,
    Effect.provideService(SqlClient.SqlClient, sql),
    Effect.catchDefect((defect) => Effect.fail(defect instanceof Migrator.MigrationError ? defect.cause : defect))
  )

/** Creates the cluster's tables and ours. Takes no lock unless there is something to apply. */
export const migrate = Effect.fnUntraced(function* (
  sql: SqlClient.SqlClient,
  origin: Pick<SqlOrigin, "schema" | "migrate">
) {
  const refuse = (problem: string): StoreError =>
    permanentError(`The actors' tables in the schema "${origin.schema}" ${problem}`)
  const lacking = yield* Effect.forEach(sets, (set) => behind(sql, origin.schema, set))
  if (lacking[sets.indexOf(ours)] < 0) return yield* refuse("are newer than this release knows. Upgrade Millrace.")
  if (lacking.every((count) => count <= 0)) return
  if (origin.migrate) return yield* apply(sql, origin.schema)
  return yield* refuse(
    'are missing or behind, but migrate is off. Run "millrace migrate", or start Actor.layer once with migrate: true.'
  )
}, Effect.mapError(toStoreError))
