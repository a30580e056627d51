/** Reads and checks a project's config, and resolves it into `Settings`. */
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { availableParallelism } from "node:os"
import { join, relative, resolve, sep } from "node:path"
import * as Limit from "../../Limit.ts"
import { limitsShape } from "../job/limits.ts"
import { anEncryption, type Encryption } from "../store/encryption.ts"
import { aPostgresUrl, readServer, type Server } from "../store/postgres/url.ts"
import { maxTasksPerThread } from "../threads/share.ts"
import { aBoolean, aFunction, aName, type Check, oneOf, problemsOf, show, wholeFrom } from "../util/options.ts"
import { aTimeout, check, millisecondsFrom, secretly, someText } from "./checks.ts"
import type { Config, ConnectionObject } from "./configTypes.ts"
import { readEnvFile } from "./envFile.ts"
import { problemsIn, type ProjectError, refusal } from "./error.ts"
import { configFilesIn, embeddedFolder, findRoot, jobsFolder, loadDefault } from "./loader.ts"

export interface Postgres {
  readonly _tag: "Postgres"
  /** As the config gives it. */
  readonly connection: ConnectionObject
  readonly server: Server
}

export type Database =
  | Postgres
  /** `implicit`: it is used because no database is named. */
  | { readonly _tag: "Embedded"; readonly directory: string; readonly implicit: boolean }
  /** There is none, and whatever needs one fails with `problem`. */
  | { readonly _tag: "Unnamed"; readonly problem: string }

/** A project's config with the environment and the defaults applied, and every path absolute unless it says otherwise. */
export interface Settings extends Pick<Config, "setup" | "teardown" | "around" | "logger"> {
  readonly root: string
  /** The config file in `root`, if one is in use. */
  readonly configFile: string | undefined
  /** What messages call the config: the one in use, or else the file to create. */
  readonly configName: string
  /** From `root`, with forward slashes. */
  readonly jobsDir: string
  readonly database: Database
  readonly schema: string
  readonly migrate: boolean
  readonly prepare: boolean | undefined
  readonly maxConnections: number
  readonly encryption: Encryption | undefined
  readonly driver: "knex" | "memory"
  readonly workerPoolSize: number
  readonly tasksPerThread: number | undefined
  readonly concurrency: number
  readonly staleTimeoutMs: number
  readonly shutdownTimeoutMs: number | undefined
  readonly pollIntervalMs: number | undefined
  readonly retentionMs: number | undefined
  readonly limits: Readonly<Record<string, Limit.Limit>>
  readonly mail: NonNullable<Config["mail"]>
  readonly redisUrl: string | undefined
  readonly filesRoot: string
  /** Why `ctx.files` cannot be used, if that is so. */
  readonly filesRefusal: string | undefined
  /** Why no process may use the services. Commands that only reach the store still work. */
  readonly serviceProblems: ReadonlyArray<string>
  /** Options in our sections of an Arcway config that mean nothing here. */
  readonly ignored: ReadonlyArray<string>
}

/** Outside development, a forgotten variable must not put jobs, mail or files on a container's temporary disk. */
const isDevelopment = ({ NODE_ENV }: NodeJS.ProcessEnv): boolean =>
  !NODE_ENV || NODE_ENV === "development" || NODE_ENV === "test"

const inEnvironment = ({ NODE_ENV }: NodeJS.ProcessEnv): string => `NODE_ENV is ${show(NODE_ENV)}`

const toChooseEmbedded = (configName: string): string =>
  `to keep jobs on this machine's disk, say database: { embedded: "folder" } in ${configName}.`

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

const aConnection: Check = (value) => {
  // A filename is Knex's form for SQLite.
  const isFields = Predicate.isObject(value) && !("filename" in value)
  if (isFields && value.stream && !Predicate.isFunction(value.stream)) {
    return "must give its stream as a function that returns a new socket"
  }
  const url = isFields ? value.connectionString : value
  return Predicate.isNullish(url) || url === "" ? undefined : aPostgresUrl(url)
}

const someLimits: Check = (value) => {
  if (value === undefined) return undefined
  if (!Predicate.isObject(value)) return "must be an object, such as { crm: { maxConcurrency: 5 } }"
  const [problem] = Object.entries(value).flatMap(
    ([name, limits]) => aName(name) ?? problemsOf(limitsShape, limits, `${name}.`)
  )
  return problem && `has a bad one: ${problem}`
}

const shape = {
  database: {
    client: oneOf("pg", "postgres", "postgresql"),
    connection: aConnection,
    embedded: someText,
    schema: someText,
    migrate: aBoolean,
    prepare: aBoolean,
    encryption: anEncryption,
    maxConnections: wholeFrom(2)
  },
  jobs: {
    dir: someText,
    driver: oneOf("knex", "memory"),
    workerPoolSize: wholeFrom(0),
    concurrency: wholeFrom(1),
    tasksPerThread: wholeFrom(1, maxTasksPerThread),
    staleTimeoutMs: aTimeout,
    shutdownTimeoutMs: millisecondsFrom(0),
    pollIntervalMs: aTimeout,
    retentionMs: millisecondsFrom(0)
  },
  limits: someLimits,
  mail: { url: aUrl("smtp", "smtps"), outbox: someText, from: someText },
  redis: { url: aUrl("redis", "rediss") },
  files: { root: someText },
  setup: aFunction,
  teardown: aFunction,
  around: aFunction,
  logger: aFunction
}

interface FindOptions {
  /** In place of the config file. */
  readonly config?: object | undefined
  /** The program has its jobs, so the folder need not hold a project. */
  readonly needsNoFiles?: boolean
}

/** The settings of the project around `folder`. With no project there, `DATABASE_URL` alone will do. */
export const findSettings = (folder: string, given: FindOptions = {}): Effect.Effect<Settings, ProjectError> =>
  Effect.suspend(() => {
    const { config, needsNoFiles } = given
    const root = findRoot(folder) ?? (process.env.DATABASE_URL || config || needsNoFiles ? resolve(folder) : undefined)
    if (root !== undefined) return config ? settingsFrom(root, config) : loadSettings(root)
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
  const file = files.at(0)
  const read = yield* readConfig(root, file ?? "millrace.config.js", file ? yield* loadDefault(root, file) : {})
  return { ...settingsOf(root, read, yield* databaseOf(root, read, env), env), configFile: file }
})

/** The settings for a config that a program gives. */
export const settingsFrom = Effect.fnUntraced(function* (root: string, config: object, env = process.env) {
  const read = yield* readConfig(root, "the config option", config)
  return settingsOf(root, read, yield* databaseOf(root, read, env), env)
})

interface ConfigFile {
  readonly name: string
  readonly config: Config
  readonly ignored: ReadonlyArray<string>
  /** The addresses that it names and gives no value, as `url: process.env.SMTP_URL` does with that variable unset. */
  readonly empty: ReadonlyArray<string>
}

const addresses = [
  ["database", "connection"],
  ["mail", "url"],
  ["redis", "url"]
]

const emptyAddresses = (exported: Record<string, unknown>): Array<string> =>
  addresses
    .filter(([section, name]) => {
      const options = exported[section]
      return Predicate.isObject(options) && name in options && !options[name]
    })
    .map((path) => path.join("."))

const readConfig = Effect.fnUntraced(function* (root: string, file: string, exported: unknown) {
  if (!Predicate.isObject(exported)) {
    return yield* refusal(`${file} must export an object: export default { database, jobs, mail, redis, files }.`)
  }
  const ignored: Array<string> = []
  const { options, problems } = file.startsWith("arcway")
    ? check(shape, ourSections(exported), (path) => ignored.push(path))
    : check(shape, exported)
  if (problems.length > 0) return yield* problemsIn(file, problems)
  // The shape above mirrors the type.
  const config = options as Config
  if (`${root}${sep}`.startsWith(join(resolve(root, config.jobs?.dir ?? jobsFolder), sep))) {
    return yield* problemsIn(file, ["jobs.dir must be a folder of its own, or every script would be loaded as a job"])
  }
  return { name: file, config, ignored, empty: emptyAddresses(exported) }
})

/** Arcway may have another meaning for a name such as `logger`. */
const arcwaySections = new Set(["database", "jobs", "limits", "mail", "redis", "files"])

const ourSections = (config: object) =>
  Object.fromEntries(Object.entries(config).filter(([name]) => arcwaySections.has(name)))

const databaseOf = Effect.fnUntraced(function* (
  root: string,
  { name, config, empty }: ConfigFile,
  env: NodeJS.ProcessEnv
): Effect.fn.Return<Database, ProjectError> {
  const { connection, embedded } = config.database ?? {}
  if (connection) return yield* postgres(connection, env)
  const isEmpty = empty.includes("database.connection")
  if (embedded !== undefined) {
    if (isEmpty && !isDevelopment(env)) return yield* refusal(namedButEmpty(name, "database.connection", env))
    return { _tag: "Embedded", directory: resolve(root, embedded), implicit: false }
  }
  if (env.DATABASE_URL?.trim()) {
    const problem = aPostgresUrl(env.DATABASE_URL)
    return yield* problem ? refusal(`DATABASE_URL ${problem}.`) : postgres(env.DATABASE_URL, env)
  }
  const problem = isDevelopment(env)
    ? yield* unloadedDatabase(root, name, isEmpty, env)
    : `${inEnvironment(env)} and no database is named. Set DATABASE_URL or database.connection; or, ${toChooseEmbedded(name)}`
  if (problem === undefined) return { _tag: "Embedded", directory: resolve(root, embeddedFolder), implicit: true }
  // Jobs in memory need no database until a handler asks for one.
  return config.jobs?.driver === "memory" ? { _tag: "Unnamed", problem } : yield* refusal(problem)
})

/**
 * The command line loads `.env`, so a program that has not would push to a database that no worker reads. A config
 * with an empty `connection` may be reading a variable of any name.
 */
const unloadedDatabase = Effect.fnUntraced(function* (
  root: string,
  configName: string,
  anyName: boolean,
  env: NodeJS.ProcessEnv
) {
  if (env.NODE_ENV === "test") return undefined
  const found = Object.entries(yield* readEnvFile(root)).find(
    ([name, value = ""]) =>
      !env[name]?.trim() && (name === "DATABASE_URL" ? value !== "" : anyName && /^postgres(ql)?:/i.test(value))
  )
  return (
    found &&
    `${join(root, ".env")} sets ${found[0]}, but this process's environment does not. Load the file first, with ` +
      `node --env-file=.env or process.loadEnvFile(); or, ${toChooseEmbedded(configName)}`
  )
})

const postgres = (given: string | ConnectionObject, env: NodeJS.ProcessEnv): Effect.Effect<Postgres, ProjectError> => {
  const connection = Predicate.isString(given) ? { connectionString: given.trim() } : given
  return Effect.mapBoth(readServer(connection, env), {
    onFailure: ({ message }) => refusal(message),
    onSuccess: (server): Postgres => ({ _tag: "Postgres", connection, server })
  })
}

const namedButEmpty = (configName: string, path: string, env: NodeJS.ProcessEnv): string =>
  `${inEnvironment(env)} and ${path} is empty in ${configName}. Set the variable that it reads, or remove the option.`

const settingsOf = (
  root: string,
  { name: configName, config, ignored, empty }: ConfigFile,
  database: Database,
  env: NodeJS.ProcessEnv
): Settings => ({
  root,
  configFile: undefined,
  configName,
  jobsDir: relative(root, resolve(root, config.jobs?.dir ?? jobsFolder)).replaceAll(sep, "/"),
  setup: config.setup,
  teardown: config.teardown,
  around: config.around,
  logger: config.logger,
  database,
  schema: config.database?.schema ?? "millrace",
  migrate: config.database?.migrate ?? true,
  prepare: config.database?.prepare,
  encryption: config.database?.encryption,
  maxConnections: config.database?.maxConnections ?? 20,
  driver: config.jobs?.driver ?? "knex",
  workerPoolSize: config.jobs?.workerPoolSize ?? Math.max(1, availableParallelism() - 1),
  tasksPerThread: config.jobs?.tasksPerThread,
  concurrency: config.jobs?.concurrency ?? 10,
  staleTimeoutMs: config.jobs?.staleTimeoutMs ?? 300_000,
  shutdownTimeoutMs: config.jobs?.shutdownTimeoutMs,
  pollIntervalMs: config.jobs?.pollIntervalMs,
  retentionMs: config.jobs?.retentionMs,
  limits: Record.map(config.limits ?? {}, (limits, name) => Limit.make(name, limits)),
  mail: {
    url: config.mail?.url || undefined,
    outbox: config.mail?.outbox && resolve(root, config.mail.outbox),
    from: config.mail?.from
  },
  redisUrl: config.redis?.url || undefined,
  filesRoot: resolve(root, config.files?.root ?? "storage"),
  filesRefusal:
    isDevelopment(env) || config.files?.root !== undefined
      ? undefined
      : `files: ${inEnvironment(env)} and ${configName} has no files.root. Set it to a folder that outlives this process.`,
  serviceProblems: isDevelopment(env)
    ? []
    : empty.filter((path) => path !== "database.connection").map((path) => namedButEmpty(configName, path, env)),
  ignored
})
