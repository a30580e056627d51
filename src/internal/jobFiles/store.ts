/** The store that a project's settings name. */
import * as PgClient from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import ConnectionParameters from "pg/lib/connection-parameters"
import { JobStore } from "../../JobStore.ts"
import * as MemoryStore from "../../MemoryStore.ts"
import * as EmbeddedClient from "../embedded/sqlClient.ts"
import { makePgStore } from "../store/postgres/store.ts"
import { toStoreError } from "../store/sqlError.ts"
import { type Database, type Settings, unnamedDatabase } from "./config.ts"
import { type ProjectError, refusal } from "./error.ts"
import type { ConnectionObject } from "./types.ts"

export const storeLayer = (settings: Settings): Layer.Layer<JobStore, ProjectError> =>
  settings.driver === "memory" ? MemoryStore.layerWith({ retention: settings.retentionMs }) : databaseLayer(settings)

/** The store in the project's database, whichever driver holds its jobs. */
export const databaseLayer = (settings: Settings): Layer.Layer<JobStore, ProjectError> => {
  const { database, schema, migrate, retentionMs: retention } = settings
  if (database._tag === "Unnamed") return Layer.effect(JobStore, Effect.fail(refusal(unnamedDatabase)))
  const directory = database._tag === "Embedded" ? database.directory : undefined
  const client =
    database._tag === "Embedded"
      ? EmbeddedClient.layer(database.directory)
      : PgClient.layer(clientConfig(database.connection, settings))
  return Layer.effect(JobStore, makePgStore({ schema, migrate, retention, directory })).pipe(
    Layer.provide(client),
    Layer.catch((error) => {
      const { message } = toStoreError(error)
      return Layer.effect(JobStore, Effect.fail(refusal(`Cannot use ${describeDatabase(database)}: ${message}`)))
    })
  )
}

/**
 * Read by the code that reads it for Knex, with the same `PG*` variables and TLS parameters, so that the store and
 * `ctx.db` cannot end up in different databases.
 */
const parametersOf = (connection: ConnectionObject) =>
  // The declared type leaves out `connectionString`, and a port given as text, which it takes.
  new ConnectionParameters(connection as ConstructorParameters<typeof ConnectionParameters>[0])

const clientConfig = (connection: ConnectionObject, { prepare }: Settings): PgClient.PgPoolConfig => {
  const { host, port, user, password, database, ssl, options, application_name } = parametersOf(connection)
  return {
    host,
    port,
    database,
    username: user,
    password: Predicate.isFunction(password)
      ? Effect.promise(async () => Redacted.make(await password()))
      : password
        ? Redacted.make(password)
        : undefined,
    // `pg` hides the key from a spread.
    ssl: typeof ssl === "object" ? { ...ssl, key: ssl.key } : ssl,
    startupOptions: options,
    applicationName: application_name ?? "millrace",
    prepare
  }
}

/** Never with a credential. */
export const describeDatabase = (database: Database): string => {
  if (database._tag === "Unnamed") return "no database"
  if (database._tag === "Embedded") return `the embedded database in ${database.directory}`
  const { host, port, database: name } = parametersOf(database.connection)
  return `PostgreSQL at ${host}:${port}/${name}`
}

export const describeStore = ({ driver, database }: Settings): string =>
  driver === "memory" ? "this process's memory, and are lost when it exits" : describeDatabase(database)

export const memoryIsPrivate =
  'jobs.driver is "memory", so jobs exist only inside the process that works them and no other can reach them. ' +
  'Push from a job or from the app that start() gives, or use the "knex" driver.'
