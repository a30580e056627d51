import * as Effect from "effect/Effect"
import * as Migrator from "effect/sql/Migrator"
import * as SqlClient from "effect/sql/SqlClient"
import type { StoreError } from "../../../Errors.ts"
import { permanentError } from "../../util/problems.ts"
import { toStoreError } from "../sqlError.ts"
import type { SqlOrigin } from "../Store.ts"
import { adminStatements } from "./routines/dead.ts"
import { type Connections, queryOn } from "./connections.ts"
import { claimFunctions } from "./routines/claim.ts"
import { enqueueFunctions } from "./routines/enqueue.ts"
import { followUpFunctions } from "./routines/followUp.ts"
import { limitFunctions } from "./routines/limits.ts"
import { maintenanceFunctions } from "./routines/maintenance.ts"
import { recurringFunctions } from "./routines/schedules.ts"
import { settleFunctions } from "./routines/settle.ts"
import { tables } from "./sql/tables.ts"

/** The statements of each format version, from 1. */
const migrations: ReadonlyArray<(s: string) => ReadonlyArray<string>> = [
  (s) => [
    ...tables(s),
    ...enqueueFunctions(s),
    ...settleFunctions(s),
    ...followUpFunctions(s),
    ...limitFunctions(s),
    ...claimFunctions(s),
    ...maintenanceFunctions(s),
    ...recurringFunctions(s),
    ...adminStatements(s)
  ]
]

const insufficientPrivilege = "42501"

const storedVersion = Effect.fnUntraced(function* ({ query }: Connections, s: string) {
  const [[exists]] = yield* query<[boolean]>("select to_regclass($1) is not null", [`${s}.migrations`])
  if (!exists) return 0
  const [[version]] = yield* query<[number]>(`select coalesce(max(migration_id), 0) from ${s}.migrations`)
  return version
})

const apply = ({ client }: Connections, schema: string, s: string): Effect.Effect<void, StoreError> =>
  Effect.gen(function* () {
    const query = queryOn(client)
    // The migrator locks its own table, but creating that table and the schema would race.
    yield* query("select pg_advisory_xact_lock(hashtextextended($1, 0))::text", [`millrace migrations of ${schema}`])
    // Creating a schema needs a privilege even with IF NOT EXISTS, and an administrator may have made it instead.
    const existing = yield* query("select 1 from pg_namespace where nspname = $1", [schema])
    if (existing.length === 0) yield* query(`create schema ${s}`)
    const steps = migrations.map((statements, index) => [
      `${index + 1}_millrace`,
      Effect.forEach(statements(s), (statement) => client.unsafe(statement).unprepared, { discard: true })
    ])
    yield* Migrator.make({})({ loader: Migrator.fromRecord(Object.fromEntries(steps)), table: `${schema}.migrations` })
  }).pipe(
    client.withTransaction,
    Effect.provideService(SqlClient.SqlClient, client),
    Effect.catchDefect((defect) => Effect.fail(defect)),
    Effect.mapError((error) => (error instanceof Migrator.MigrationError ? (error.cause ?? error) : error)),
    Effect.mapError(toStoreError)
  )

/** Takes no lock unless there is something to apply, so a start never waits for a busy database, or delays one. */
export const migrate = Effect.fnUntraced(function* (connections: Connections, origin: SqlOrigin, s: string) {
  const version = yield* storedVersion(connections, s)
  if (version === migrations.length) return
  const refuse = (problem: string): StoreError => permanentError(`The schema "${origin.schema}" ${problem}`)
  if (version > migrations.length) {
    return yield* refuse(
      `has format ${version}, which is newer than the ${migrations.length} that this release of Millrace knows. Upgrade Millrace.`
    )
  }
  if (!origin.migrate) {
    return yield* refuse(
      `has format ${version} and needs ${migrations.length}, but migrate is off. Run "millrace migrate", or start once with migrate: true.`
    )
  }
  yield* Effect.mapError(apply(connections, origin.schema, s), (error) =>
    error.code === insufficientPrivilege
      ? refuse(
          `cannot be migrated: ${error.message}. Let this role create it, or run "millrace migrate" as one that may.`
        )
      : error
  )
})
