// Each library's transaction, behind one function: `transaction((trx, run) => …)`, where `run` takes a statement.
import { drizzle as onPg } from "drizzle-orm/node-postgres"
import { drizzle as onPostgresJs } from "drizzle-orm/postgres-js"
import knex from "knex"
import { CamelCasePlugin, Kysely, ParseJSONResultsPlugin, PostgresDialect, sql } from "kysely"
import pg from "pg"
import postgres from "postgres"

const poolOn = (url) => new pg.Pool({ connectionString: url }).on("error", () => {})

const byHand = (wrap) => (url) => {
  const pool = poolOn(url)
  const transaction = async (body) => {
    const client = await pool.connect()
    try {
      await client.query("begin")
      const result = await body(wrap(client), (text) => client.query(text))
      await client.query("commit")
      return result
    } catch (error) {
      await client.query("rollback")
      throw error
    } finally {
      client.release()
    }
  }
  return { transaction, outside: wrap(pool), close: () => pool.end() }
}

const drizzleOf = (db) => ({
  transaction: (body) => db.transaction((tx) => body(tx, (text) => tx.execute(text))),
  outside: db,
  close: () => db.$client.end()
})

export const libraries = {
  Knex: (url) => {
    const db = knex({ client: "pg", connection: url })
    const transaction = (body) => db.transaction((trx) => body(trx, (text) => trx.raw(text)))
    return { transaction, outside: db, close: () => db.destroy() }
  },
  pg: byHand((client) => client),
  "Drizzle on pg": (url) => drizzleOf(onPg(poolOn(url))),
  "Drizzle on postgres.js": (url) => drizzleOf(onPostgresJs(postgres(url))),
  Kysely: (url) => {
    const plugins = [new CamelCasePlugin(), new ParseJSONResultsPlugin()]
    const db = new Kysely({ dialect: new PostgresDialect({ pool: poolOn(url) }), plugins })
    const transaction = (body) => db.transaction().execute((trx) => body(trx, (text) => sql.raw(text).execute(trx)))
    return { transaction, outside: db, close: () => db.destroy() }
  },
  "postgres.js": (url) => {
    const db = postgres(url, { transform: postgres.camel })
    const transaction = (body) => db.begin(async (tx) => await body(tx, (text) => tx.unsafe(text)))
    return { transaction, outside: db, close: () => db.end() }
  },
  // Prisma's command line downloads a program, so this has only its client's method, rows and errors.
  "Prisma's shape": byHand((client) => ({
    $queryRawUnsafe: (text, ...values) =>
      client.query(text, values).then(
        ({ rows }) => rows,
        ({ code, message }) => {
          const text = `Invalid \`prisma.$queryRawUnsafe()\` invocation:\n\nRaw query failed. Code: \`${code}\`. Message: \`${message}\``
          throw Object.assign(new Error(text), { code: "P2010" })
        }
      )
  })),
  "{ query }": byHand((client) => ({ query: async (text, values) => (await client.query(text, values)).rows }))
}
