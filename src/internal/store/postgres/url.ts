/**
 * The one reading of a PostgreSQL URL and the `PG*` variables, with libpq's parameter names. Both drivers get its
 * result and never the URL, because each would read that in its own way.
 */
import type * as PgClient from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import { readFileSync } from "node:fs"
import { unescape } from "node:querystring"
import type { ConnectionOptions, SecureVersion } from "node:tls"
import { StoreError } from "../../../Errors.ts"
import { type Check, must, oneOf } from "../../util/options.ts"
import { permanentError } from "../../util/problems.ts"
import type { ConnectionFields } from "./connectionFields.ts"

interface Given extends ConnectionFields {
  readonly ssl?: boolean | string | ConnectionOptions | undefined
  readonly connectionTimeoutMillis?: number | undefined
}

/** Where a database is, and how to connect to it. */
export interface Server {
  /** A name, an address, or the folder of a Unix socket. */
  readonly host: string
  readonly port: number
  readonly user: string | undefined
  readonly password: Given["password"]
  readonly database: string | undefined
  readonly tls: ConnectionOptions | false
  /** Whether to go on without TLS if the server has none. */
  readonly tlsOptional: boolean
  readonly options: string | undefined
  readonly applicationName: string | undefined
  /** 0 is no limit. */
  readonly connectTimeoutMs: number | undefined
  readonly keepAliveMs: number | undefined
  /** Session settings that the URL gives as parameters of its own. */
  readonly timeouts: Readonly<Record<string, string>>
}

type Parameters = Record<string, string | undefined>

const text: Check = () => undefined
const whole = must("a whole number", (value) => /^\d{1,9}$/.test(String(value)))
const unsupported: Check = () => "is not supported: remove it"

const only =
  (reason: string, ...choices: ReadonlyArray<string>): Check =>
  (value) => {
    const problem = oneOf(...choices)(value)
    return problem && `${problem}: ${reason}`
  }

const oneHost: Check = (value) =>
  String(value).includes(",")
    ? "lists several hosts, which is not supported: give one that leads to the primary"
    : undefined

const aPort: Check = (value) =>
  /^\d+$/.test(String(value)) && Number(value) >= 1 && Number(value) <= 65_535
    ? undefined
    : "must be one number from 1 to 65535"

const timeouts = ["statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout"]

/** Each parameter's check, and its variable. Any other name is refused, since it may be a misspelt `sslmode`. */
const parameters: Readonly<Record<string, readonly [Check, variable?: string]>> = {
  host: [oneHost, "PGHOST"],
  port: [aPort, "PGPORT"],
  user: [text, "PGUSER"],
  password: [text, "PGPASSWORD"],
  dbname: [text, "PGDATABASE"],
  options: [text, "PGOPTIONS"],
  application_name: [text, "PGAPPNAME"],
  fallback_application_name: [text],
  connect_timeout: [whole, "PGCONNECT_TIMEOUT"],
  keepalives: [oneOf("0", "1")],
  keepalives_idle: [whole],
  ...Object.fromEntries(timeouts.map((name) => [name, [whole]])),
  ssl: [oneOf("true", "1", "false", "0", "no-verify")],
  sslmode: [oneOf("disable", "allow", "prefer", "require", "verify-ca", "verify-full", "no-verify"), "PGSSLMODE"],
  sslrootcert: [text, "PGSSLROOTCERT"],
  sslcert: [text, "PGSSLCERT"],
  sslkey: [text, "PGSSLKEY"],
  sslcrl: [text, "PGSSLCRL"],
  sslpassword: [text],
  ssl_min_protocol_version: [oneOf("TLSv1.2", "TLSv1.3"), "PGSSLMINPROTOCOLVERSION"],
  sslnegotiation: [only("direct TLS is not supported", "postgres"), "PGSSLNEGOTIATION"],
  channel_binding: [
    only("channel binding is not supported, and sslmode=verify-full checks the server instead", "disable", "prefer"),
    "PGCHANNELBINDING"
  ],
  gssencmode: [only("GSSAPI is not supported", "disable", "prefer"), "PGGSSENCMODE"],
  target_session_attrs: [only("jobs need the primary", "any", "read-write", "primary"), "PGTARGETSESSIONATTRS"],
  client_encoding: [must("UTF8", (value) => /^utf-?8$/i.test(String(value)))],
  schema: [
    only("Millrace's tables go where its schema option says, and options=-csearch_path=NAME finds yours", "public")
  ],
  hostaddr: [unsupported, "PGHOSTADDR"],
  service: [unsupported, "PGSERVICE"],
  require_auth: [unsupported, "PGREQUIREAUTH"]
}

const malformed = "must be a postgres:// URL, with any special character in its password percent-encoded"

/** `URL` takes neither a user without a host, which is how a socket is named, nor a list of hosts. */
const urlPattern = /^postgres(?:ql)?:\/\/(?:([^:/?#]*)(?::([^/?#]*))?@)?([^/?#@]*)(?:\/([^?#@]*))?(?:\?([^#]*))?$/i
const addressPattern = /^(?:\[([^\]]+)\]|([^:]*))(?::(\d*))?$/

/** Returns the URL's parts as parameters, or what is wrong with it. The message never shows a password. */
const split = (url: string): Parameters | string => {
  const [matched, user = "", password = "", address = "", dbname = "", search = ""] = urlPattern.exec(url.trim()) ?? []
  const query = [...new URLSearchParams(search)]
  const unknown = query.map(([name]) => name).filter((name) => !Object.hasOwn(parameters, name))
  // After a bare `?` in a password, the rest of the password looks like a parameter's name.
  if (matched === undefined || (unknown.length > 0 && search.includes("@"))) return malformed
  const [isAddress, ipv6, host = "", port = ""] = addressPattern.exec(address) ?? []
  const problem = oneHost(address) ?? (isAddress === undefined ? malformed : undefined)
  if (problem !== undefined) return problem
  if (unknown.length > 0) return `has a parameter that is not supported: remove ${unknown.join(" and ")}`
  const parts = Object.entries({ user, password, host: ipv6 ?? host, port, dbname })
  return present([...parts.map(([name, value]) => [name, unescape(value)] as const), ...query])
}

const present = (entries: ReadonlyArray<readonly [string, unknown]>): Parameters =>
  Object.fromEntries(entries.flatMap(([name, value]) => (value ? [[name, String(value)]] : [])))

/** Checks the form of a URL. `readServer` checks its values. */
export const aPostgresUrl: Check = (value) => {
  const result = Predicate.isString(value) ? split(value) : malformed
  return Predicate.isString(result) ? result : undefined
}

/** The mode that a URL's or a config's own settings ask for. */
const modeOf = ({ sslmode, ssl, sslrootcert, sslcert, sslkey }: Parameters): string | undefined => {
  if (sslmode !== undefined) return sslmode
  if (ssl === "no-verify") return ssl
  if (ssl === "true" || ssl === "1" || (sslrootcert ?? sslcert ?? sslkey) !== undefined) return "require"
  return ssl === undefined ? undefined : "disable"
}

const readFile = (name: string, path: string): string => {
  try {
    return readFileSync(path, "utf8")
  } catch (cause) {
    throw permanentError(`${name} cannot be read: ${Predicate.isError(cause) ? cause.message : cause}.`, cause)
  }
}

/** Unlike in libpq, every mode that encrypts checks the certificate and the host's name, except `no-verify`. */
const tlsOf = (url: Parameters, { ssl }: Given, env: Parameters, host: string): Pick<Server, "tls" | "tlsOptional"> => {
  const own = typeof ssl === "object" ? (ssl ?? undefined) : undefined
  const ownMode = own
    ? modeOf({ ssl: own.rejectUnauthorized === false ? "no-verify" : "true" })
    : modeOf({ ssl: ssl?.toString() })
  const mode = modeOf(url) ?? ownMode ?? env.sslmode ?? "disable"
  // As in libpq, a Unix socket has no TLS.
  if (mode === "disable" || (host.startsWith("/") && own === undefined)) return { tls: false, tlsOptional: false }

  const optionsOf = (from: Parameters): ConnectionOptions => ({
    ...(from.sslrootcert && {
      ca: from.sslrootcert === "system" ? undefined : readFile("sslrootcert", from.sslrootcert)
    }),
    ...(from.sslcert && { cert: readFile("sslcert", from.sslcert) }),
    ...(from.sslkey && { key: readFile("sslkey", from.sslkey) }),
    ...(from.sslcrl && { crl: readFile("sslcrl", from.sslcrl) }),
    ...(from.sslpassword && { passphrase: from.sslpassword }),
    // Its check allows only such versions.
    ...(from.ssl_min_protocol_version && { minVersion: from.ssl_min_protocol_version as SecureVersion })
  })
  // `pg` hides the key of an object that it has been given from a spread.
  const options = { ...optionsOf({ ...env, ...url }), ...own, ...(own?.key ? { key: own.key } : {}), ...optionsOf(url) }
  // Whoever gives a certificate, or also says `ssl: true`, expects TLS.
  const expected = Object.keys(options).length > 0 || [ownMode, modeOf({ ssl: url.ssl })].includes("require")
  return {
    tls: { ...options, rejectUnauthorized: mode !== "no-verify" },
    tlsOptional: (mode === "prefer" || mode === "allow") && !expected
  }
}

/** Fields with one of libpq's names, which count as if they were in the URL. The timeouts are `pg`'s own fields. */
const libpqFields = (given: Given): Parameters =>
  present(
    Object.entries(given).filter(
      ([name]) => Object.hasOwn(parameters, name) && !["password", "ssl", ...timeouts].includes(name)
    )
  )

const read = (given: Given, environment: NodeJS.ProcessEnv): Server => {
  const parts = given.connectionString ? split(given.connectionString) : {}
  if (Predicate.isString(parts)) throw permanentError(`The database's URL ${parts}.`)
  const url = { ...libpqFields(given), ...parts }
  const fields = present(Object.entries({ dbname: given.database, ssl: Predicate.isString(given.ssl) && given.ssl }))
  const env = present(
    Object.entries(parameters).map(([name, [, variable]]) => [name, variable && environment[variable]])
  )
  const all = { ...env, ...fields, ...url }
  for (const [name, value] of Object.entries(all)) {
    const [check, variable] = parameters[name]
    const problem = check(value)
    if (problem === undefined) continue
    throw permanentError(`${name in url || name in fields ? `The connection's ${name}` : variable} ${problem}.`)
  }

  const seconds = (value: string | undefined) => (value === undefined ? undefined : Number(value) * 1000)
  const role = all.user ?? environment.USER ?? environment.USERNAME
  return {
    host: all.host ?? "localhost",
    port: Number(all.port ?? 5432),
    user: role,
    password: url.password ?? (given.password || env.password),
    database: all.dbname ?? role,
    ...tlsOf(url, given, env, all.host ?? ""),
    options: all.options,
    applicationName: all.application_name ?? all.fallback_application_name,
    connectTimeoutMs: seconds(url.connect_timeout) ?? given.connectionTimeoutMillis ?? seconds(env.connect_timeout),
    keepAliveMs:
      all.keepalives === "0" ? undefined : seconds(all.keepalives_idle) || (all.keepalives ? 30_000 : undefined),
    timeouts: Object.fromEntries(timeouts.flatMap((name) => (url[name] === undefined ? [] : [[name, url[name]]])))
  }
}

/** Fails, naming the parameter, if the connection asks for something that a driver cannot do. */
export const readServer = (given: Given, environment: NodeJS.ProcessEnv): Effect.Effect<Server, StoreError> =>
  Effect.try({
    try: () => read(given, environment),
    catch: (error) => (error instanceof StoreError ? error : permanentError(String(error), error))
  })

/** The server as settings for Effect's driver. */
export const toClientConfig = ({ password, ...server }: Server): PgClient.PgPoolConfig => ({
  host: server.host,
  port: server.port,
  database: server.database,
  username: server.user,
  password: Predicate.isFunction(password)
    ? Effect.promise(async () => Redacted.make(await password()))
    : password === undefined
      ? undefined
      : Redacted.make(password),
  // The driver makes TLS optional only for a URL.
  ...(server.tlsOptional ? { url: Redacted.make("postgres://?sslmode=prefer") } : { ssl: server.tls }),
  startupOptions: server.options,
  startupParameters: server.timeouts,
  applicationName: server.applicationName ?? "millrace",
  connectTimeout: server.connectTimeoutMs === 0 ? Infinity : server.connectTimeoutMs,
  keepAlive: server.keepAliveMs
})

/** Names the setting that asks for TLS, if Effect's driver would ignore it and connect in plain text. */
export const ignoredTls = (config: PgClient.PgClientConfig, environment: NodeJS.ProcessEnv): string | undefined => {
  const url = config.url && Redacted.value(config.url)
  if (url === undefined || !URL.canParse(url) || (config.ssl ?? config.stream ?? config.path) !== undefined) return
  const { searchParams, hostname } = new URL(url)
  const given = present([...searchParams])
  if (given.sslmode !== undefined || (config.host ?? given.host ?? unescape(hostname)).startsWith("/")) return
  const mode = modeOf(given) ?? environment.PGSSLMODE ?? ""
  if (!/require|verify/.test(mode)) return
  return ["sslrootcert", "sslcert", "sslkey", "ssl"].find((name) => name in given) ?? "PGSSLMODE"
}

/** Adds the ways out to an error about the server's certificate. An error from the server itself has a code. */
export const withCertificateAdvice = (error: StoreError): StoreError =>
  error.code === undefined && /certificate/i.test(error.message)
    ? new StoreError({
        message:
          `${error.message}. To trust the server's authority, add sslrootcert=FILE to the URL, and use a host name ` +
          "that the certificate has. To encrypt without checking the server, use sslmode=no-verify.",
        retryable: error.retryable,
        cause: error.cause
      })
    : error
