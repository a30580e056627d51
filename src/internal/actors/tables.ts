import * as SqlMessageStorage from "effect/cluster/SqlMessageStorage"
import * as SqlRunnerStorage from "effect/cluster/SqlRunnerStorage"
import * as Effect from "effect/Effect"
import * as Migrator from "effect/sql/Migrator"
import * as SqlClient from "effect/sql/SqlClient"
import * as format1 from "../store/postgres/migrations/actors0001.ts"
import { exclusively, migrate as migrateSeries, type Series } from "../store/postgres/migrator.ts"
import { toStoreError } from "../store/sqlError.ts"
import type { SqlOrigin } from "../store/Store.ts"
import { permanentError } from "../util/problems.ts"

/** Starts the name of every table that actors use, in the store's schema. */
const prefix = "actor"

export const prefixIn = (schema: string): string => `${schema}.${prefix}`

const actorSchema: Series = {
  table: `${prefix}_state_migrations`,
  title: "The actors' part of the schema",
  migrations: [format1],
  revision: 1,
  routines: () => []
}

/** The tables that `effect/cluster` defines and migrates itself. */
const clusterSets = [
  { table: `${prefix}_migrations`, loader: SqlMessageStorage.migrations({ prefix }) },
  { table: `${prefix}_runner_migrations`, loader: SqlRunnerStorage.migrations({ prefix }) }
]

const isBehind = Effect.fnUntraced(function* (sql: SqlClient.SqlClient, schema: string, set: (typeof clusterSets)[0]) {
  const [[exists]] = yield* sql`select to_regclass(${`"${schema}".${set.table}`}) is not null`.values
  if (!exists) return true
  const [[applied]] = yield* sql`select count(*)::int from ${sql(`${schema}.${set.table}`)}`.values
  return Number(applied) < (yield* set.loader).length
})

/** Creates the cluster's tables and ours. Takes no lock unless there is something to apply. */
export const migrate = Effect.fnUntraced(function* (
  sql: SqlClient.SqlClient,
  origin: Pick<SqlOrigin, "schema" | "migrate">
) {
  const behind = yield* Effect.filter(clusterSets, (set) => isBehind(sql, origin.schema, set))
  if (behind.length > 0 && !origin.migrate) {
    return yield* permanentError(
      `The actors' tables in the schema "${origin.schema}" are missing or behind, and migrate is off here. Run "millrace migrate".`
    )
  }
  // The cluster makes index names out of its prefix, so the schema comes from the search path instead.
  const migrateCluster = Effect.forEach(behind, (set) => Migrator.make({})(set)).pipe(
    Effect.provideService(SqlClient.SqlClient, sql),
    Effect.catchDefect((defect) => Effect.fail(defect instanceof Migrator.MigrationError ? defect.cause : defect))
  )
  if (behind.length > 0) yield* exclusively(sql, origin.schema, migrateCluster)
  yield* migrateSeries(sql, origin, actorSchema)
}, Effect.mapError(toStoreError))
