// Every kind of store, each with a clock that stands still until a test moves it.
import * as PgClient from "@effect/sql-pg/PgClient"
import { Context, Effect, Layer, Redacted } from "effect"
import { SqlClient } from "effect/sql"
import { TestClock } from "effect/testing"
import { MemoryStore } from "millrace"
import { EmbeddedStore } from "millrace/embedded"
import { PgStore } from "millrace/postgres"
import { embeddedFolder } from "../support/embedded.js"
import { freshDatabase, query } from "../support/postgres.js"
import { startPgBouncer } from "../support/servers.js"

/** `{ advance(millis), reset }`: moves the store's clock, and empties the store. */
export const Controls = Context.Service("test/Controls")

export const pgClient = (url, config) => PgClient.layer({ url: Redacted.make(url), ...config })

export const pgStore = (url, options, config) => Layer.provideMerge(PgStore.layer(options), pgClient(url, config))

/** Runs one statement on the application's client. Gives rows as arrays. */
export const sql = (text, params) =>
  SqlClient.SqlClient.use((client) => client.withoutTransforms().unsafe(text, params).values)

/** Deletes every job, actor and setting, and leaves the schema. */
export const emptyStore = `do $$ declare name text; begin
  for name in select tablename from pg_tables where schemaname = 'millrace'
    and tablename !~ 'migrations|segment_cursor' loop
    execute format('delete from millrace.%I', name);
  end loop;
end $$`

const sqlControls = Layer.effect(
  Controls,
  Effect.gen(function* () {
    yield* sql("create table if not exists test_clock as select timestamptz '2030-01-01Z' as at")
    yield* sql(`create or replace function millrace.clock() returns timestamptz language sql volatile
                return (select at from public.test_clock)`)
    return {
      advance: (millis) => sql("update test_clock set at = at + $1::float8 * interval '1 millisecond'", [`${millis}`]),
      reset: sql(emptyStore)
    }
  })
)

const controlled = (layer) => Layer.provideMerge(sqlControls, layer)

const camelCase = {
  transformQueryNames: (name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
  transformResultNames: (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase())
}

export async function serializableDatabase() {
  const url = await freshDatabase()
  await query(url, `alter database ${new URL(url).pathname.slice(1)} set default_transaction_isolation = serializable`)
  return url
}

/** `start` gives a function from a store's options to its layer. `only` lists the suites, if not all of them apply. */
export const backends = {
  memory: {
    needs: [],
    inMemory: true,
    start: async () => (options) =>
      Layer.mergeAll(
        MemoryStore.layerWith(options),
        Layer.succeed(Controls, { advance: TestClock.adjust, reset: Effect.void })
      ).pipe(Layer.provideMerge(TestClock.layer()))
  },
  "memory, in a SqlClient's transactions": {
    needs: ["postgres"],
    inMemory: true,
    async start() {
      const [memory, url] = [await backends.memory.start(), await freshDatabase()]
      return (options) => Layer.merge(memory(options), pgClient(url))
    },
    only: ["transactions", "dedupe", "journal"]
  },
  PostgreSQL: {
    needs: ["postgres"],
    async start() {
      const url = await freshDatabase()
      return (options) => controlled(pgStore(url, options))
    }
  },
  "PostgreSQL, serializable by default, with a camelCase client": {
    needs: ["postgres"],
    async start() {
      const url = await serializableDatabase()
      return (options) => controlled(pgStore(url, options, camelCase))
    },
    only: ["enqueue", "settle", "transactions", "limits", "dedupe", "dependencies", "recurring", "journal"]
  },
  "PostgreSQL through PgBouncer": {
    needs: ["postgres", "pgbouncer"],
    async start() {
      // With no server connection kept for one client, anything left in a session would go missing.
      const { url } = await startPgBouncer(await freshDatabase(), { server_round_robin: 1 })
      return (options) => controlled(pgStore(url, options, { prepare: false }))
    }
  },
  embedded: {
    needs: [],
    async start() {
      const directory = embeddedFolder()
      return (options) => controlled(EmbeddedStore.layer({ directory, ...options }))
    }
  }
}
