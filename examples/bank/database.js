import { Config } from "effect"
import { PgStore } from "millrace/postgres"

export const Database = PgStore.layerUrl(Config.Redacted("DATABASE_URL"))
