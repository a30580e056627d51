/** Brings a schema up to date: its tables by numbered migrations, and its functions and views from current source. */
import * as Effect from "effect/Effect"
import * as Schedule from "effect/Schedule"
import type * as SqlClient from "effect/sql/SqlClient"
import type { StoreError } from "../../../Errors.ts"
import { permanentError } from "../../util/problems.ts"
import { inRealTime } from "../../util/time.ts"
import { lostConflict, toStoreError } from "../sqlError.ts"
import type { SqlOrigin } from "../Store.ts"
import { type Query, runOnClient } from "../transactions.ts"
import { queryOn } from "./connections.ts"

/** Its parts are PL/pgSQL, run with the schema as their search path. */
interface Migration {
  /** The oldest release that can still start on the schema after this migration. */
  readonly oldestRelease: string
  /**
   * Changes to tables that are in use. Each commits by itself and locks one table, so that it cannot deadlock with
   * workers, which lock tables in several orders. It must be safe to run again, and harmless to the previous release.
   */
  readonly prepare?: ReadonlyArray<string>
  /** What commits together with the routines and the new format's number, such as new tables. */
  readonly apply?: string
}

/** A set of tables with its own sequence of formats. The jobs have one, and the actors another. */
export interface Series {
  /** The table in which its migrations are recorded. */
  readonly table: string
  /** What messages call it, before the schema's name. */
  readonly title: string
  /** By format, from 1. */
  readonly migrations: ReadonlyArray<Migration>
  /** Raised for each release in which a routine changes. Routines of a later revision are never replaced. */
  readonly revision: number
  /** A `create or replace` for each function, view and trigger, given the quoted schema. */
  readonly routines: (s: string) => ReadonlyArray<string>
}

/** The release that this source is, or will next be. */
export const release = "0.2.0"

type Target = Pick<SqlOrigin, "schema" | "migrate">

interface Installed {
  readonly format: number
  readonly revision: number
  readonly oldestRelease: string | undefined
}

const invalidFunctionDefinition = "42P13"
const lockNotAvailable = "55P03"
const insufficientPrivilege = "42501"

/**
 * While a migration waits for a lock, so does everyone behind it. Autovacuum yields only after a second, which is also
 * when PostgreSQL looks for a deadlock and may end a worker's transaction. So only one that holds no other lock waits
 * that long.
 */
const lockTimeout = (tries: number, oneLock: boolean): number => (oneLock && tries % 4 === 0 ? 1_250 : 200)
const maxTries = 120

const readInstalled = Effect.fnUntraced(function* (
  query: Query,
  table: string
): Effect.fn.Return<Installed, StoreError> {
  const [[exists]] = yield* query<[boolean]>("select to_regclass($1) is not null", [table])
  // As JSON, because the table of format 1 lacks some columns.
  const latest = `select to_json(one)::text from ${table} as one order by migration_id desc limit 1`
  const row = JSON.parse((exists ? yield* query<[string]>(latest) : []).at(0)?.[0] ?? "{}")
  return { format: row.migration_id ?? 0, revision: row.revision ?? 0, oldestRelease: row.oldest_release ?? undefined }
})

/** Runs the body in a transaction, one process at a time, with the schema created and on the search path. */
export const exclusively = <A, E, R>(
  sql: SqlClient.SqlClient,
  schema: string,
  body: Effect.Effect<A, E, R>,
  oneLock = false
) => {
  const query = queryOn(sql)
  let tries = 0
  const once = Effect.gen(function* () {
    yield* query("select pg_advisory_xact_lock(hashtextextended($1, 0))::text", [`millrace migrations of ${schema}`])
    // Creating a schema needs a privilege even with IF NOT EXISTS, and an administrator may have made it instead.
    const existing = yield* query("select 1 from pg_namespace where nspname = $1", [schema])
    if (existing.length === 0) yield* query(`create schema "${schema}"`)
    yield* query("select set_config('search_path', $1, true), set_config('lock_timeout', $2, true)", [
      `"${schema}", pg_temp`,
      String(lockTimeout(++tries, oneLock))
    ])
    return yield* body
  })
  const isBlocked = (error: StoreError): boolean => error.code === lockNotAvailable || lostConflict(error)
  const waiting = `Migrating the schema "${schema}" has to wait for open transactions that use its tables`
  return sql.withTransaction(once).pipe(
    Effect.mapError(toStoreError),
    Effect.tapError((error) => (isBlocked(error) && tries === 4 ? Effect.logWarning(waiting) : Effect.void)),
    Effect.retry({ while: isBlocked, times: maxTries, schedule: Schedule.jittered(Schedule.spaced("1 second")) }),
    Effect.catchIf(isBlocked, (error) =>
      Effect.fail(permanentError(`${waiting}, and gave up after ${tries} tries. End them, and start again.`, error))
    ),
    inRealTime
  )
}

const execute = (sql: SqlClient.SqlClient, statement: string): Effect.Effect<void, StoreError> =>
  Effect.mapError(Effect.asVoid(sql.unsafe(statement).unprepared), toStoreError)

/** A function is replaced where it can be, since users' views may depend on it. One that is made anew gets its grants again. */
const installRoutines = Effect.fnUntraced(function* (sql: SqlClient.SqlClient, s: string, { routines }: Series) {
  const functions = queryOn(sql)<[name: string, signature: string]>(
    "select proname::text, oid::regprocedure::text from pg_proc where pronamespace = $1::regnamespace",
    [s]
  )
  const before = yield* functions
  const grants = yield* queryOn(sql)<[name: string, roles: string]>(
    `select proname::text, string_agg(case when grantee = 0 then 'public' else grantee::regrole::text end, ', ')
     from pg_proc, aclexplode(proacl) where pronamespace = $1::regnamespace group by 1`,
    [s]
  )
  const dropped = new Set<string | undefined>()
  const drop = (name: string | undefined) =>
    Effect.forEach(before, ([known, signature]) =>
      known === name && dropped.add(name) ? execute(sql, `drop function ${signature}`) : Effect.void
    )
  const names = new Set<string | undefined>()
  for (const routine of routines(s)) {
    const name = /^\s*create or replace function \S+\.(\w+)/.exec(routine)?.[1]
    names.add(name)
    if (!before.some(([known]) => known === name)) {
      yield* execute(sql, routine)
      continue
    }
    yield* Effect.catchIf(
      runOnClient(sql, execute(sql, routine)),
      ({ code }) => code === invalidFunctionDefinition,
      () => Effect.andThen(drop(name), execute(sql, routine))
    )
  }
  // A function whose parameters have changed was added as an overload, so the old one is dropped.
  const after = yield* functions
  for (const name of names) if (after.filter(([known]) => known === name).length > 1) yield* drop(name)
  for (const [name, roles] of grants.filter(([known]) => dropped.has(known))) {
    yield* execute(sql, `revoke all on function ${s}.${name} from public`)
    yield* execute(sql, `grant execute on function ${s}.${name} to ${roles}`)
  }
})

const upgrade = Effect.fnUntraced(function* (sql: SqlClient.SqlClient, schema: string, series: Series, from: number) {
  const query = queryOn(sql)
  const table = `"${schema}".${series.table}`
  /** Skips what another process has applied meanwhile. */
  const run = Effect.fnUntraced(function* (format: number, text: string | undefined) {
    if (text === undefined || format <= (yield* readInstalled(query, table)).format) return
    yield* execute(sql, `do $step$ begin ${text}\nend $step$`)
  })
  // A new schema, or one that is several formats behind, has no previous release at work on it to keep going.
  const inOneGo = from < series.migrations.length - 1
  const pending = series.migrations.map((migration, index) => ({ ...migration, format: index + 1 })).slice(from)
  for (const { format, prepare = [] } of inOneGo ? [] : pending) {
    for (const step of prepare) yield* exclusively(sql, schema, run(format, step), true)
  }

  const finish = Effect.gen(function* () {
    for (const { format, prepare = [], apply } of pending) {
      for (const step of inOneGo ? [...prepare, apply] : [apply]) yield* run(format, step)
    }
    const installed = yield* readInstalled(query, table)
    if (installed.format >= series.migrations.length && installed.revision >= series.revision) return
    yield* installRoutines(sql, `"${schema}"`, series)
    yield* execute(
      sql,
      `create table if not exists ${table} (
         migration_id int primary key, created_at timestamptz not null default now(), name text not null)`
    )
    yield* execute(sql, `alter table ${table} add if not exists oldest_release text, add if not exists revision int`)
    yield* query(
      `insert into ${table} (migration_id, name, oldest_release, revision)
       select format, 'millrace', oldest, $2 from json_array_elements_text($1) with ordinality as known (oldest, format)
       on conflict (migration_id) do update set oldest_release = excluded.oldest_release, revision = excluded.revision`,
      [JSON.stringify(series.migrations.map(({ oldestRelease }) => oldestRelease)), String(series.revision)]
    )
  })
  yield* exclusively(sql, schema, finish)
})

/** Takes no lock unless there is something to apply, so a start never waits for a busy database, or delays one. */
export const migrate = Effect.fnUntraced(function* (sql: SqlClient.SqlClient, target: Target, series: Series) {
  const { schema } = target
  const known = series.migrations.length
  const { format, revision, oldestRelease } = yield* readInstalled(queryOn(sql), `"${schema}".${series.table}`)
  const refuse = (problem: string): StoreError => permanentError(`${series.title} "${schema}" ${problem}`)
  if (format > known) {
    if (oldestRelease !== undefined && oldestRelease.localeCompare(release, "en", { numeric: true }) <= 0) return
    const needed = oldestRelease === undefined ? "" : ` to ${oldestRelease} or later`
    return yield* refuse(
      `has format ${format}, which is newer than the ${known} that this release of Millrace knows. Upgrade Millrace${needed}.`
    )
  }
  if (format === known && revision >= series.revision) return
  if (!target.migrate) {
    const fault =
      format === 0
        ? "has no tables of Millrace in this database"
        : format < known
          ? `has format ${format} and needs ${known}`
          : "has the functions of an earlier release"
    return yield* refuse(
      `${fault}, and migrate is off here. Check that this is the right database. Run "millrace migrate" to set it up.`
    )
  }
  yield* Effect.mapError(upgrade(sql, schema, series, format), (error) =>
    error.code === insufficientPrivilege
      ? refuse(
          `cannot be migrated: ${error.message}. Let this role create it, or run "millrace migrate" as one that may.`
        )
      : error
  )
}, inRealTime)
