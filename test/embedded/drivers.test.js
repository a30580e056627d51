import { PgClient } from "@effect/sql-pg"
import { describe, expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Fiber, Queue } from "effect"
import { SqlClient } from "effect/sql"
import { beforeAll } from "vitest"
import { layer } from "#internal/embedded/sqlClient.js"
import { embeddedFolder } from "../support/index.js"
import { killServer, openDatabase } from "./support.js"

const secondConnection = /holds a transaction on the embedded database and asked for a second connection/

let database
beforeAll(async () => {
  database = await openDatabase(embeddedFolder())
})

describe("Effect's client", () => {
  const withSql = (body) => () =>
    Effect.gen(function* () {
      yield* body(yield* PgClient.PgClient)
    }).pipe(Effect.provide(layer(database.directory)))
  const outside = (sql, effect) => Effect.updateContext(effect, Context.omit(sql.transactionService))

  it.live(
    "fails at once when a transaction asks for a second connection, while many others wait their turn",
    withSql(function* (sql) {
      const escape = sql.withTransaction(outside(sql, sql`select 1`)).pipe(Effect.flip)
      const errors = yield* Effect.all(Array(30).fill(escape), { concurrency: "unbounded" })
      for (const error of errors)
        expect(error).toMatchObject({ _tag: "SqlError", message: expect.stringMatching(secondConnection) })
    })
  )

  it.live(
    "refuses a second connection from another client on the same folder",
    withSql(function* (sql) {
      const query = SqlClient.SqlClient.use((other) => other`select 1`)
      for (const other of [PgClient.layer(sql.config), layer(database.directory)]) {
        const error = yield* sql.withTransaction(Effect.provide(query, other, { local: true })).pipe(Effect.flip)
        expect(error.message).toMatch(secondConnection)
      }
    })
  )

  it.live(
    "allows savepoints, and queries that a transaction leaves to run after it",
    withSql(function* (sql) {
      const ended = yield* Deferred.make()
      const seen = []
      const note = (text) => sql`select ${text}::text as text`.pipe(Effect.map(([row]) => void seen.push(row.text)))
      const later = yield* sql.withTransaction(
        Effect.gen(function* () {
          yield* sql.withTransaction(note("savepoint"))
          yield* sql.afterCommit(note("after commit"))
          return yield* Effect.forkDetach(outside(sql, Effect.andThen(Deferred.await(ended), note("forked"))))
        })
      )
      yield* Deferred.succeed(ended, undefined)
      yield* Fiber.join(later)
      expect(seen).toEqual(["savepoint", "after commit", "forked"])
    })
  )

  it.live(
    "withdraws a query that is interrupted while it waits, and leaves the transaction ahead of it whole",
    withSql(function* (sql) {
      yield* sql`create table interrupted (n int)`
      const [begun, finish] = [yield* Deferred.make(), yield* Deferred.make()]
      const hold = Effect.all([
        sql`insert into interrupted values (1)`,
        Deferred.succeed(begun, undefined),
        Deferred.await(finish)
      ])
      const holder = yield* Effect.forkChild(sql.withTransaction(hold))
      yield* Deferred.await(begun)
      yield* Effect.timeoutOption(sql`insert into interrupted values (2)`, "100 millis")
      yield* Effect.timeoutOption(sql.withTransaction(sql`insert into interrupted values (3)`), "100 millis")
      yield* Deferred.succeed(finish, undefined)
      yield* Fiber.join(holder)
      expect(yield* sql`select n from interrupted`).toEqual([{ n: 1 }])
    })
  )

  it.live(
    "listens, and brings a dead server back from its configuration alone",
    withSql(function* (sql) {
      yield* Effect.promise(() => killServer(database.directory))
      const hear = Effect.gen(function* () {
        const other = yield* PgClient.PgClient
        const notifications = yield* other.listen("revived")
        yield* other.notify("revived", "hello")
        return yield* Queue.take(notifications)
      })
      const heard = yield* hear.pipe(Effect.scoped, Effect.provide(PgClient.layer(sql.config)))
      expect(heard.payload).toBe("hello")
    })
  )
})
