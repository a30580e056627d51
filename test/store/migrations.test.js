// The migrator, and what every format has to keep to.
import { createHash } from "node:crypto"
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { Effect, Layer } from "effect"
import { SqlClient } from "effect/sql"
import { Actor } from "millrace/cluster"
import { describe, expect, it } from "vitest"
import { migrate, release } from "#internal/store/postgres/migrator.js"
import { connect, freshDatabase, needs, query, root, until } from "../support/index.js"
import { pgClient, pgStore } from "./backends.js"

const folder = join(root, "src/internal/store/postgres")
const format1 = readFileSync(join(root, "test/stored/format-1/postgres.sql"), "utf8")
const start = (url) =>
  Effect.runPromise(Effect.provide(Effect.void, Layer.provide(Actor.layer({ mode: "client" }), pgStore(url))))

/** The hash of each released migration's text. Add to this at a release, and never change it. */
const released = {
  "0001": "15b475764ada709f18414a3bcc868c5115c2622c700b3b612d72e8fb1a963943",
  actors0001: "a0d51ddacbdd906bf558e18fe647d7f1e2cf34be21118736eef1f099d5c38078",
  "0002": "b9b7cf3ac6d48678ed8ad3692c0a7f13f1d699b26cc764936c171039d91c54e8",
  actors0002: "7400e87e07835cc7b4e2ec6878c42b8efbebfe150a35b96201cba952273020f1"
}

it.for(Object.entries(released))("has not edited the released migration %s", async ([name, hash]) => {
  const { prepare = [], apply } = await import(`#internal/store/postgres/migrations/${name}.js`)
  expect(
    createHash("sha256")
      .update([...prepare, apply].join("\n"))
      .digest("hex")
  ).toBe(hash)
})

it("has migrations that are literal, and import nothing", () => {
  const sources = readdirSync(join(folder, "migrations")).map((name) => readFileSync(join(folder, "migrations", name)))
  expect(sources.length).toBeGreaterThan(2)
  for (const source of sources) expect(String(source)).not.toMatch(/^import |\$\{/m)
})

it("names the columns of every insert", () => {
  const files = readdirSync(folder, { recursive: true }).filter((name) => /^(?!migrations).*\.ts$/.test(name))
  const inserts = files.flatMap(
    (name) => readFileSync(join(folder, name), "utf8").match(/insert into \S+(\s+as \w+)?\s+\S/g) ?? []
  )
  expect(inserts.length).toBeGreaterThan(20)
  expect(inserts.filter((start) => !start.endsWith("("))).toEqual([])
})

it("takes itself for no release older than the package", () => {
  const { version } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"))
  expect(release.localeCompare(version, "en", { numeric: true })).toBeGreaterThanOrEqual(0)
})

const catalogue = async (url) => {
  const own = "'millrace'::regnamespace"
  const relations = `pg_class as c where c.relnamespace = ${own}`
  const parts = {
    relations: `select relname, relkind, relreplident, reloptions, relpersistence from ${relations}`,
    columns: `select relname, attname, rank() over (partition by relname order by attnum), attnotnull, attidentity,
                     format_type(atttypid, atttypmod), attcollation::regcollation,
                     (select pg_get_expr(adbin, adrelid) from pg_attrdef where (adrelid, adnum) = (attrelid, attnum))
              from pg_attribute, ${relations} and c.oid = attrelid and attnum > 0 and not attisdropped`,
    indexes: `select pg_get_indexdef(c.oid) from ${relations} and relkind = 'i'`,
    views: `select relname, pg_get_viewdef(c.oid) from ${relations} and relkind = 'v'`,
    sequences: "select to_jsonb(s) - 'last_value' from pg_sequences as s where schemaname = 'millrace'",
    constraints: `select conname, pg_get_constraintdef(oid) from pg_constraint where connamespace = ${own}`,
    functions: `select pg_get_functiondef(oid) from pg_proc where pronamespace = ${own}`,
    triggers: "select pg_get_triggerdef(oid) from pg_trigger where not tgisinternal",
    enums: "select enumtypid::regtype, enumlabel, enumsortorder from pg_enum",
    records: "select migration_id, oldest_release, revision from millrace.migrations"
  }
  const found = {}
  for (const [part, text] of Object.entries(parts)) {
    found[part] = (await query(url, text)).map((row) => JSON.stringify(row)).toSorted()
    expect(found[part]).not.toEqual([])
  }
  return found
}

describe.runIf(needs("postgres"))("the schema", () => {
  it("is the same when made afresh and when upgraded from format 1", async () => {
    const [fresh, upgraded] = [await freshDatabase(), await freshDatabase()]
    await query(upgraded, format1)
    await Promise.all([start(fresh), start(upgraded), start(upgraded)])
    // All that is left of format 1 is the empty table that refuses the actors of 0.1.0.
    await query(
      upgraded,
      "drop table millrace.actor_messages, millrace.actor_migrations; drop function millrace.actor_upgraded"
    )
    expect(await catalogue(upgraded)).toEqual(await catalogue(fresh))
  })

  it("is upgraded without rewriting its big tables, or dropping users' views and grants", async () => {
    const url = await freshDatabase()
    await query(url, format1)
    await query(
      url,
      "create view mine as select id, state from millrace.jobs; revoke all on function millrace.enqueue from public"
    )
    const state = `select array(select pg_relation_filenode('millrace.' || name)
                                from unnest('{waiting,running,history,dead,dependency,dedupe}'::text[]) as name),
                          (select count(*) from mine), (select proacl::text from pg_proc where proname = 'enqueue')`
    const before = await query(url, state)
    await start(url)
    expect(await query(url, state)).toEqual(before)
  })

  it("is upgraded once a long transaction has ended, and lets others by meanwhile", async () => {
    const url = await freshDatabase()
    await query(url, format1)
    const slow = await connect(url)
    await slow.query("begin; select millrace.enqueue('slow', key => 'k')")
    const starting = start(url)
    await until(
      async () =>
        (
          await query(
            url,
            "select from pg_stat_activity where datname = current_database() and wait_event = 'relation'"
          )
        ).length > 0
    )
    await query(url, "select millrace.enqueue('quick', key => 'k')")
    await slow.query("commit")
    await starting
    expect(await query(url, "select name from millrace.turn where key = 'k' order by 1")).toEqual([
      { name: "quick" },
      { name: "slow" }
    ])
  })
})

describe.runIf(needs("postgres"))("a release", () => {
  const answer = (signature, body) => (s) => [`create or replace function ${s}.answer${signature} return ${body}`]
  const first = {
    table: "migrations",
    title: "The schema",
    migrations: [{ oldestRelease: "0.1.0", apply: "create table notes (id int primary key);" }],
    revision: 1,
    routines: answer("() returns int", 1)
  }
  const next = (oldestRelease) => ({
    ...first,
    migrations: [...first.migrations, { oldestRelease, prepare: ["alter table notes add if not exists more text;"] }],
    revision: 2,
    routines: answer("(p int default 2) returns int", "p")
  })
  const open = (url, series, allowed = true) =>
    SqlClient.SqlClient.use((sql) => migrate(sql, { schema: "millrace", migrate: allowed }, series)).pipe(
      Effect.provide(pgClient(url)),
      Effect.runPromise
    )
  const ask = async (url) => (await query(url, "select millrace.answer()"))[0].answer

  it("starts again after a later one's additive change, and leaves that one's routines", async () => {
    const url = await freshDatabase()
    await open(url, first)
    await open(url, next(release))
    await open(url, first)
    await open(url, first, false)
    expect(await ask(url)).toBe(2)
  })

  it("is refused after any other change, and told which release it takes", async () => {
    const url = await freshDatabase()
    await open(url, next("0.10.0"))
    await expect(open(url, first)).rejects.toThrow("Upgrade Millrace to 0.10.0 or later")
  })

  it("installs new routines with no migration, unless migrate is off, and never older ones", async () => {
    const url = await freshDatabase()
    const revised = { ...first, revision: 2, routines: answer("() returns text", "'new'") }
    await open(url, first)
    await expect(open(url, revised, false)).rejects.toThrow("has the functions of an earlier release")
    await open(url, revised)
    await open(url, first)
    expect(await ask(url)).toBe("new")
  })
})
