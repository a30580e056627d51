import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { resolve } from "node:path"
import { ProjectError, refusal } from "./error.ts"
import { loadDefault } from "./load.ts"
import { configFilesIn, embeddedFolder } from "./locate.ts"
import * as Rules from "./rules.ts"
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
  readonly driver: "knex" | "memory"
  readonly workerPoolSize: number | undefined
  readonly tasksPerThread: number | undefined
  readonly concurrency: number
  readonly staleTimeoutMs: number
  readonly shutdownTimeoutMs: number | undefined
  readonly mail: NonNullable<Config["mail"]>
  readonly redisUrl: string | undefined
  readonly filesRoot: string
  /** Options in our sections of an Arcway config that mean nothing here. */
  readonly ignored: ReadonlyArray<string>
}

export const unnamedDatabase =
  "NODE_ENV is production and no database is named. Set DATABASE_URL or database.connection; or, to keep jobs on " +
  'this machine\'s disk, say database: { embedded: "folder" } in millrace.config.js.'

/** An empty string passes: it is what a variable set to nothing gives, and counts as left out. */
const url = (...schemes: ReadonlyArray<string>) =>
  Rules.secret(
    Rules.rule(
      `a URL that starts with ${schemes.map((scheme) => `${scheme}://`).join(" or ")}, with special characters in its password percent-encoded`,
      (value) =>
        value === "" ||
        (Predicate.isString(value) && URL.canParse(value) && schemes.includes(new URL(value).protocol.slice(0, -1)))
    )
  )

const postgresUrl = url("postgres", "postgresql")

const connection = Rules.secret(
  Rules.rule(
    `an object such as { host, port, user, password, database }, or ${postgresUrl.expected}`,
    (value) => (Predicate.isObject(value) && !("filename" in value)) || postgresUrl.accepts(value)
  )
)

const sections = {
  database: {
    client: Rules.oneOf("pg", "postgres", "postgresql"),
    connection,
    embedded: Rules.text,
    schema: Rules.text,
    migrate: Rules.flag
  },
  jobs: {
    driver: Rules.oneOf("knex", "memory"),
    workerPoolSize: Rules.wholeNumber(0),
    concurrency: Rules.wholeNumber(1),
    tasksPerThread: Rules.wholeNumber(1),
    staleTimeoutMs: Rules.milliseconds(1),
    shutdownTimeoutMs: Rules.milliseconds(0)
  },
  mail: { url: url("smtp", "smtps"), outbox: Rules.text, from: Rules.text },
  redis: { url: url("redis", "rediss") },
  files: { root: Rules.text }
}

// A URL may stand where its section should, so a section's value is never shown.
const rules = Object.fromEntries(
  Object.entries(sections).map(([name, fields]) => [name, Rules.secret(Rules.section(fields))])
)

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
  const problems = file.startsWith("arcway")
    ? Rules.check(ourSections(exported), rules, { onForeign: (path) => ignored.push(path) })
    : Rules.check(exported, rules)
  if (problems.length > 0) return yield* new ProjectError({ problems: problems.map((text) => `${file}: ${text}`) })
  // The rules above mirror the type.
  return { config: exported as Config, ignored }
})

const ourSections = (config: object) =>
  Object.fromEntries(Object.entries(config).filter(([name]) => Object.hasOwn(sections, name)))

const databaseOf = (root: string, config: Config, env: NodeJS.ProcessEnv): Effect.Effect<Database, ProjectError> => {
  const { connection, embedded } = config.database ?? {}
  if (connection) return Effect.succeed(postgres(connection))
  if (embedded !== undefined) return Effect.succeed({ _tag: "Embedded", directory: resolve(root, embedded) })
  const fromEnv = env.DATABASE_URL?.trim()
  if (fromEnv) {
    return postgresUrl.accepts(fromEnv)
      ? Effect.succeed(postgres(fromEnv))
      : Effect.fail(refusal(`DATABASE_URL must be ${postgresUrl.expected}.`))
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
  driver: config.jobs?.driver ?? "knex",
  workerPoolSize: config.jobs?.workerPoolSize,
  tasksPerThread: config.jobs?.tasksPerThread,
  concurrency: config.jobs?.concurrency ?? 10,
  staleTimeoutMs: config.jobs?.staleTimeoutMs ?? 300_000,
  shutdownTimeoutMs: config.jobs?.shutdownTimeoutMs,
  mail: {
    url: config.mail?.url || undefined,
    outbox: config.mail?.outbox && resolve(root, config.mail.outbox),
    from: config.mail?.from
  },
  redisUrl: config.redis?.url || undefined,
  filesRoot: resolve(root, config.files?.root ?? "storage"),
  ignored
})
