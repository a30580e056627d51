import * as Effect from "effect/Effect"
import { JobStore } from "../../JobStore.ts"
import * as ActorTables from "../cluster/tables.ts"
import { printable } from "../printable.ts"
import { findSettings } from "../project/config.ts"
import { databaseLayer, describeDatabase } from "../project/store.ts"
import { report } from "./output.ts"

/** Opening the store has migrated the jobs' tables. */
const migrateActors = JobStore.use(({ origin }) =>
  origin.kind === "memory" ? Effect.void : ActorTables.migrate(origin.client, origin)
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
