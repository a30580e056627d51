import * as Effect from "effect/Effect"
import { JobStore } from "../../JobStore.ts"
import { findSettings } from "../jobFiles/config.ts"
import { databaseLayer, describeDatabase } from "../jobFiles/store.ts"
import * as ActorTables from "../store/postgres/actorTables.ts"
import { printable } from "../util/printable.ts"
import { report } from "./output.ts"

/** Opening the store has migrated the jobs' tables. */
const migrateActors = JobStore.use(({ sql }) =>
  sql === undefined ? Effect.void : ActorTables.migrate(sql.client, sql)
)

export const migrate = Effect.fnUntraced(function* ({ json }: { readonly json: boolean }) {
  const settings = yield* findSettings(process.cwd())
  yield* Effect.provide(migrateActors, databaseLayer({ ...settings, migrate: true }))
  yield* report(
    json,
    { schema: settings.schema, database: describeDatabase(settings.database) },
    ({ schema, database }) => `The schema "${schema}" is up to date in ${printable(database)}.`
  )
})
