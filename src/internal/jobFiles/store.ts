/** The store that a project's settings name. */
import * as PgClient from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as SqlClient from "effect/sql/SqlClient"
import { existsSync } from "node:fs"
import { join } from "node:path"
import { JobStore } from "../../JobStore.ts"
import { plural } from "../admin/words.ts"
import { files } from "../embedded/protocol.ts"
import * as EmbeddedClient from "../embedded/sqlClient.ts"
import { migrate as migrateSchema } from "../store/postgres/migrator.ts"
import { jobSchema } from "../store/postgres/schema.ts"
import { makeClient } from "../store/postgres/pooler.ts"
import { makePgStore, type Options } from "../store/postgres/store.ts"
import { withCertificateAdvice } from "../store/postgres/url.ts"
import { isOutage, toStoreError } from "../store/sqlError.ts"
import type { Database, Settings } from "./config.ts"
import { storeConnection } from "./connection.ts"
import { type ProjectError, refusal } from "./error.ts"
import { embeddedFolder } from "./loader.ts"

/** A producer works no jobs. It opens as few connections as it can, and they keep no process alive. */
type Role = "worker" | "producer"

export const storeLayer = (settings: Settings, role?: Role): Layer.Layer<JobStore, ProjectError> => {
  if (settings.driver !== "memory") return databaseLayer(settings, role)
  const retention = settings.retentionMs
  return Layer.unwrap(Effect.promise(async () => (await import("../../MemoryStore.ts")).layerWith({ retention })))
}

/** A schema that is up to date shows that the database has passed its checks, which would take a second connection. */
const openAsProducer = Effect.fnUntraced(function* (options: Options & { readonly schema: string }) {
  const check = migrateSchema(yield* SqlClient.SqlClient, { schema: options.schema, migrate: false }, jobSchema)
  const checked = yield* Effect.catchIf(
    Effect.as(check, true),
    (error) => !isOutage(error),
    () => Effect.succeed(false)
  )
  return yield* makePgStore({ ...options, checked })
})

/** The store in the project's database, whichever driver holds its jobs. */
export const databaseLayer = (settings: Settings, role: Role = "worker"): Layer.Layer<JobStore, ProjectError> => {
  const { root, database, schema, migrate, encryption, retentionMs: retention } = settings
  if (database._tag === "Unnamed") return Layer.effect(JobStore, Effect.fail(refusal(database.problem)))
  const directory = database._tag === "Embedded" ? database.directory : undefined
  const isProducer = role === "producer"
  // To find out whether a pooler would lose prepared statements takes a connection too.
  const prepare = settings.prepare ?? (isProducer ? false : undefined)
  const client =
    database._tag === "Embedded"
      ? EmbeddedClient.layer(database.directory, isProducer)
      : PgClient.layerFrom(makeClient({ ...storeConnection(database, root, isProducer), prepare }))
  const open = isProducer ? openAsProducer : makePgStore
  return Layer.effect(JobStore, open({ schema, migrate, retention, encryption, directory })).pipe(
    Layer.provide(client),
    Layer.catch((error) => {
      const { message } = withCertificateAdvice(toStoreError(error))
      return Layer.effect(JobStore, Effect.fail(refusal(`Cannot use ${describeDatabase(database)}: ${message}`)))
    })
  )
}

/** Names the database for a message, with no credential. */
export const describeDatabase = (database: Database): string => {
  if (database._tag === "Unnamed") return "no database"
  if (database._tag === "Embedded") return `the embedded database in ${database.directory}`
  const { host, port, database: name } = database.server
  return `PostgreSQL at ${host}:${port}/${name}`
}

export const describeStore = ({ driver, database }: Settings): string =>
  driver === "memory"
    ? `this process's memory, and are lost when it exits; db and cache use ${describeDatabase(database)}`
    : describeDatabase(database)

/** A notice that the embedded database is in use only by default, for programs that do not log their store. */
export const implicitNotice = ({ database }: Settings): string | undefined =>
  database._tag === "Embedded" && database.implicit
    ? `Using ${describeDatabase(database)}, since DATABASE_URL is not set.`
    : undefined

export const hasEmbeddedDatabase = (directory: string): boolean => existsSync(join(directory, files.data))

/** Reads the public view, which every format has, so that the folder is not migrated. */
const countUnfinished = Effect.fnUntraced(function* (schema: string) {
  const sql = yield* SqlClient.SqlClient
  const [[exists]] = yield* sql`select to_regclass(${`"${schema}".jobs`}) is not null`.values
  if (!exists) return 0
  const [[count]] = yield* sql`
    select count(*)::int from ${sql(schema)}.jobs where state in ('waiting', 'running', 'dead')`.values
  return Number(count)
})

/** Warns of jobs that were pushed to the implicit embedded database before the project named another. */
export const reportLeftBehind = ({ root, database, driver, schema }: Settings): Effect.Effect<void> =>
  Effect.suspend(() => {
    const directory = join(root, embeddedFolder)
    const inUse = database._tag === "Embedded" && database.directory === directory
    if (driver === "memory" || inUse || !hasEmbeddedDatabase(directory)) return Effect.void
    const warn = (finding: string) =>
      Effect.logWarning(
        `The embedded database in ${directory} is not in use, and ${finding}. To reach its jobs, run Millrace with ` +
          `database: { embedded: "${embeddedFolder}" }. To discard them, delete the folder`
      )
    return countUnfinished(schema).pipe(
      Effect.provide(EmbeddedClient.layer(directory)),
      Effect.timeout("15 seconds"),
      Effect.matchEffect({
        onFailure: ({ message }) => warn(`could not be checked for unfinished jobs (${message})`),
        onSuccess: (count) => (count === 0 ? Effect.void : warn(`holds ${plural(count, "unfinished job")}`))
      })
    )
  })

export const memoryIsPrivate =
  'jobs.driver is "memory", so jobs exist only inside the process that works them and no other can reach them. ' +
  'Push from a job or from the app that start() gives, or use the "knex" driver.'
