import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { availableParallelism } from "node:os"
import { resolve } from "node:path"
import { maxTasksPerThread } from "../threads/share.ts"
import { aBoolean, type Check, oneOf, wholeFrom } from "../util/options.ts"
import { aTimeout, check, millisecondsFrom, secretly, someText } from "./checks.ts"
import { problemsIn, type ProjectError, refusal } from "./error.ts"
import { configFilesIn, embeddedFolder, findRoot, loadDefault } from "./loader.ts"
import type { Config, ConnectionObject } from "./types.ts"

export type Database =
  | { readonly _tag: "Postgres"; readonly connection: ConnectionObject }
  | { readonly _tag: "Embedded"; readonly directory: string }
  | { readonly _tag: "Unnamed" }

/** A project's config with the environment and the defaults applied, and every path absolute. */
export interface Settings {
  readonly root: string
  readonly database: Database
  readonly schema: string
  readonly migrate: boolean
  readonly prepare: boolean
  readonly maxConnections: number
  readonly driver: "knex" | "memory"
  readonly workerPoolSize: number
  readonly tasksPerThread: number | undefined
  readonly concurrency: number
  readonly staleTimeoutMs: number
  readonly shutdownTimeoutMs: number | undefined
  readonly pollIntervalMs: number | undefined
  readonly retentionMs: number | undefined
  readonly mail: NonNullable<Config["mail"]>
  readonly redisUrl: string | undefined
  readonly filesRoot: string
  /** Options in our sections of an Arcway config that mean nothing here. */
  readonly ignored: ReadonlyArray<string>
}

export const unnamedDatabase =
  "NODE_ENV is production and no database is named. Set DATABASE_URL or database.connection; or, to keep jobs on " +
  'this machine\'s disk, say database: { embedded: "folder" } in millrace.config.js.'

/** A bare `/`, `?` or `#` in a password moves the `@` past the host, and the password's parts would pass for an address. */
const isWhole = ({ pathname, searchParams, hash }: URL): boolean =>
  ![pathname, ...searchParams.keys(), hash].some((part) => part.includes("@"))

const isUrl = (text: string, schemes: ReadonlyArray<string>): boolean => {
  const url = URL.canParse(text) ? new URL(text) : undefined
  return url !== undefined && schemes.includes(url.protocol.slice(0, -1)) && isWhole(url)
}

/** An empty string passes: it is what a variable set to nothing gives, and counts as left out. */
const aUrl = (...schemes: ReadonlyArray<string>): Check =>
  secretly(
    `a ${schemes[0]}:// URL, with any special character in its password percent-encoded`,
    (value) => value === "" || (Predicate.isString(value) && isUrl(value, schemes))
  )

/** Unlike `URL`, `pg` takes a user with no host, which is how a socket is named: `postgres://user@/db?host=/folder`. */
const aPostgresUrl: Check = (value) =>
  aUrl("postgres", "postgresql")(Predicate.isString(value) ? value.replace(/^([^/]*\/\/[^/]*@)\//, "$1host/") : value)

const shape = {
  database: {
    client: oneOf("pg", "postgres", "postgresql"),
    // A filename is Knex's form for SQLite.
    connection: (value: unknown) =>
      aPostgresUrl(Predicate.isObject(value) && !("filename" in value) ? (value.connectionString ?? undefined) : value),
    embedded: someText,
    schema: someText,
    migrate: aBoolean,
    prepare: aBoolean,
    maxConnections: wholeFrom(2)
  },
  jobs: {
    driver: oneOf("knex", "memory"),
    workerPoolSize: wholeFrom(0),
    concurrency: wholeFrom(1),
    tasksPerThread: wholeFrom(1, maxTasksPerThread),
    staleTimeoutMs: aTimeout,
    shutdownTimeoutMs: millisecondsFrom(0),
    pollIntervalMs: aTimeout,
    retentionMs: millisecondsFrom(0)
  },
  mail: { url: aUrl("smtp", "smtps"), outbox: someText, from: someText },
  redis: { url: aUrl("redis", "rediss") },
  files: { root: someText }
}

/** The settings of the project around `folder`. With no project there, `DATABASE_URL` alone will do. */
export const findSettings = (folder: string): Effect.Effect<Settings, ProjectError> =>
  Effect.suspend(() => {
    const root = findRoot(folder) ?? (process.env.DATABASE_URL ? resolve(folder) : undefined)
    if (root !== undefined) return loadSettings(root)
    return Effect.fail(
      refusal(
        `There is no jobs folder or millrace.config.js in ${resolve(folder)} or above it, and DATABASE_URL is not set. ` +
          'Run "millrace init" to start a project.'
      )
    )
  })

/** Reads the config file in `root`, if there is one. */
export const loadSettings = Effect.fnUntraced(function* (root: string, env: NodeJS.ProcessEnv = process.env) {
  const files = configFilesIn(root)
  if (files.length > 1) return yield* refusal(`${files.join(" and ")} are both in ${root}. Keep one.`)
  const { config, ignored } = files.length === 0 ? { config: {}, ignored: [] } : yield* readConfig(root, files[0])
  const database = yield* databaseOf(root, config, env)
  return settingsOf(root, config, database, ignored)
})

const readConfig = Effect.fnUntraced(function* (root: string, file: string) {
  const exported = yield* loadDefault(root, file)
  if (!Predicate.isObject(exported)) {
    return yield* refusal(`${file} must export an object: export default { database, jobs, mail, redis, files }.`)
  }
  const ignored: Array<string> = []
  const { options, problems } = file.startsWith("arcway")
    ? check(shape, ourSections(exported), (path) => ignored.push(path))
    : check(shape, exported)
  if (problems.length > 0) return yield* problemsIn(file, problems)
  // The shape above mirrors the type.
  return { config: options as Config, ignored }
})

const ourSections = (config: object) =>
  Object.fromEntries(Object.entries(config).filter(([name]) => Object.hasOwn(shape, name)))

const databaseOf = (root: string, config: Config, env: NodeJS.ProcessEnv): Effect.Effect<Database, ProjectError> => {
  const { connection, embedded } = config.database ?? {}
  if (connection) return Effect.succeed(postgres(connection))
  if (embedded !== undefined) return Effect.succeed({ _tag: "Embedded", directory: resolve(root, embedded) })
  const fromEnv = env.DATABASE_URL?.trim()
  if (fromEnv) {
    const problem = aPostgresUrl(fromEnv)
    return problem ? Effect.fail(refusal(`DATABASE_URL ${problem}.`)) : Effect.succeed(postgres(fromEnv))
  }
  if (env.NODE_ENV !== "production") {
    return Effect.succeed({ _tag: "Embedded", directory: resolve(root, embeddedFolder) })
  }
  // Jobs in memory need no database until a handler asks for one.
  return config.jobs?.driver === "memory" ? Effect.succeed({ _tag: "Unnamed" }) : Effect.fail(refusal(unnamedDatabase))
}

const postgres = (connection: string | ConnectionObject): Database => ({
  _tag: "Postgres",
  connection: Predicate.isString(connection) ? { connectionString: connection.trim() } : connection
})

const settingsOf = (root: string, config: Config, database: Database, ignored: ReadonlyArray<string>): Settings => ({
  root,
  database,
  schema: config.database?.schema ?? "millrace",
  migrate: config.database?.migrate ?? true,
  prepare: config.database?.prepare ?? true,
  maxConnections: config.database?.maxConnections ?? 20,
  driver: config.jobs?.driver ?? "knex",
  workerPoolSize: config.jobs?.workerPoolSize ?? Math.max(1, availableParallelism() - 1),
  tasksPerThread: config.jobs?.tasksPerThread,
  concurrency: config.jobs?.concurrency ?? 10,
  staleTimeoutMs: config.jobs?.staleTimeoutMs ?? 300_000,
  shutdownTimeoutMs: config.jobs?.shutdownTimeoutMs,
  pollIntervalMs: config.jobs?.pollIntervalMs,
  retentionMs: config.jobs?.retentionMs,
  mail: {
    url: config.mail?.url || undefined,
    outbox: config.mail?.outbox && resolve(root, config.mail.outbox),
    from: config.mail?.from
  },
  redisUrl: config.redis?.url || undefined,
  filesRoot: resolve(root, config.files?.root ?? "storage"),
  ignored
})
