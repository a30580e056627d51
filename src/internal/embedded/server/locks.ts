/**
 * Session-level advisory locks. PostgreSQL would take every connection's for its one session's own, so that none excluded
 * another. Here a connection's locks are in the session only during its turns, and the functions that take a lock first
 * look in a setting that lists those of the others.
 */
import type { Backend } from "./backend.ts"
import { quoteLiteral, typeOf } from "./wire.ts"

/** One hold. `key` is the arguments of the function that took it, and `mode` the end of that function's name. */
export interface Lock {
  readonly key: string
  readonly mode: "" | "_shared"
}

const othersSetting = "millrace.locks_of_others"

const taken = "millrace: a session-level lock was taken"

/** The notice by which the server learns of a lock, even one that a stored function took. It is not for the client. */
export const isLockNotice = (bytes: Buffer): boolean => typeOf(bytes) === "N" && bytes.includes(taken)

const cannotWait =
  "Another connection holds this advisory lock. The embedded database runs one transaction at a time, so a statement " +
  "cannot wait for it: use pg_try_advisory_lock and try again later."

/** The original is renamed and not replaced, since PostgreSQL finds a built-in function by its oid. */
const guard = (name: string, types: string, key: string): string => {
  const [isTry, call] = [name.includes("try"), `pg_catalog.own_${name}(${types === "bigint" ? "$1" : "$1, $2"})`]
  const conflicting = name.endsWith("shared") ? `array[${key}]` : `array[${key}, ${key} || '_shared']`
  return `
    alter function pg_catalog.${name}(${types}) rename to own_${name};
    create function pg_catalog.${name}(${types}) returns ${isTry ? "boolean" : "void"} language plpgsql strict as $guard$
    begin
      if string_to_array(current_setting('${othersSetting}', true), ' ') && ${conflicting} then
        ${isTry ? "return false" : `raise lock_not_available using message = '${cannotWait}'`};
      end if;
      ${name.includes("xact") ? "" : `raise info '${taken}';`}
      ${isTry ? "return" : "perform"} ${call};
    end $guard$;`
}

const guards = ["pg_advisory", "pg_try_advisory"]
  .flatMap((start) => [`${start}_lock`, `${start}_xact_lock`])
  .flatMap((name) => [name, `${name}_shared`])
  .flatMap((name) => [guard(name, "bigint", "$1::text"), guard(name, "int, int", "$1 || ',' || $2")])

/** Returns a row for each hold, since a lock that was taken twice has to be released twice. */
const releaseLocks = `
  create function pg_catalog.millrace_release_locks() returns table (key text, suffix text) language plpgsql as $release$
  declare
    v_released boolean;
  begin
    for key, suffix in
      select case objsubid when 1 then (classid::bigint << 32 | objid::bigint)::text else classid::int || ',' || objid::int end,
             case mode when 'ShareLock' then '_shared' else '' end
      from pg_catalog.pg_locks where locktype = 'advisory'
    loop
      loop
        execute format('select pg_catalog.pg_advisory_unlock%s(%s)', suffix, key) into v_released;
        exit when not v_released;
        return next;
      end loop;
    end loop;
  end $release$;`

/** It changes a database once. */
export const installSql = `
  do $$ begin
    if to_regproc('pg_catalog.millrace_release_locks') is null then ${guards.join("")} ${releaseLocks} end if;
  end $$`

/** Puts a connection's locks into the session, and lists the others'. */
export const restoreLocks = async (backend: Backend, own: ReadonlyArray<Lock>, others: ReadonlyArray<Lock>) => {
  const listed = quoteLiteral(others.map(({ key, mode }) => key + mode).join(" "))
  const calls = own.map(({ key, mode }) => `own_pg_advisory_lock${mode}(${key})`)
  await backend.query(
    [...calls, `set_config('${othersSetting}', ${listed}, false)`].map((call) => `select pg_catalog.${call}`).join("; ")
  )
}

/** Takes every lock out of the session. */
export const saveLocks = async (backend: Backend): Promise<Array<Lock>> => {
  const rows = await backend.query("select * from pg_catalog.millrace_release_locks()")
  return rows.map(([key, mode]) => ({ key, mode: mode === "" ? "" : "_shared" }))
}
