/** Migrates the tables that actors use. They are apart from the jobs' tables, and made only where actors run. */
import * as SqlRunnerStorage from "effect/cluster/SqlRunnerStorage"
import * as Effect from "effect/Effect"
import * as Migrator from "effect/sql/Migrator"
import * as SqlClient from "effect/sql/SqlClient"
import { exclusively, migrate as migrateSeries } from "./migrator.ts"
import { actorSchema } from "./schema.ts"
import { toStoreError } from "../sqlError.ts"
import type { SqlOrigin } from "../Store.ts"
import { permanentError } from "../../util/problems.ts"

/** Starts the name of every table that actors use, in the store's schema. */
export const prefix = "actor"

/** The tables of runners and their locks, which `effect/cluster` defines and migrates itself. */
const runners = { table: `${prefix}_runner_migrations`, loader: SqlRunnerStorage.migrations({ prefix }) }

const isBehind = Effect.fnUntraced(function* (sql: SqlClient.SqlClient, schema: string) {
  const [[exists]] = yield* sql`select to_regclass(${`"${schema}".${runners.table}`}) is not null`.values
  if (!exists) return true
  const [[applied]] = yield* sql`select count(*)::int from ${sql(`${schema}.${runners.table}`)}`.values
  return Number(applied) < (yield* runners.loader).length
})

/** Creates the cluster's tables and ours. Takes no lock unless there is something to apply. */
export const migrate = Effect.fnUntraced(function* (
  sql: SqlClient.SqlClient,
  origin: Pick<SqlOrigin, "schema" | "migrate">
) {
  if (yield* isBehind(sql, origin.schema)) {
    if (!origin.migrate) {
      return yield* permanentError(
        `The actors' tables in the schema "${origin.schema}" are missing or behind, and migrate is off here. Run "millrace migrate".`
      )
    }
    // The cluster makes index names out of its prefix, so the schema comes from the search path instead.
    const migrateRunners = Migrator.make({})(runners).pipe(
      Effect.provideService(SqlClient.SqlClient, sql),
      Effect.catchDefect((defect) => Effect.fail(defect instanceof Migrator.MigrationError ? defect.cause : defect))
    )
    yield* exclusively(sql, origin.schema, migrateRunners)
  }
  yield* migrateSeries(sql, origin, actorSchema)
}, Effect.mapError(toStoreError))
