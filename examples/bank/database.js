import { PgClient } from "@effect/sql-pg"
import { Config, Layer } from "effect"
import { PgStore } from "millrace/postgres"

export const Database = PgStore.layer().pipe(
  Layer.provideMerge(PgClient.layerConfig({ url: Config.Redacted("DATABASE_URL") }))
)
