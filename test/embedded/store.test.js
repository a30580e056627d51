import { join } from "node:path"
import { describe, expect, it } from "@effect/vitest"
import { Context, Deferred, Effect, Layer, Logger, Schema } from "effect"
import { SqlClient } from "effect/sql"
import { Job, WorkerConfig, WorkerPool } from "millrace"
import { EmbeddedStore } from "millrace/embedded"
import { beforeAll } from "vitest"
import { embeddedFolder, tempFolder } from "../support/index.js"

let directory
beforeAll(() => {
  directory = embeddedFolder()
})

const withStore = (body) => () =>
  Effect.gen(body).pipe(Effect.scoped, Effect.provide(EmbeddedStore.layer({ directory })))

/** Works the jobs on a store and connections of their own, as another process would. */
const startWorker = (queue, configs, options) =>
  Layer.build(
    WorkerPool.layer([WorkerPool.named(queue, configs, options)]).pipe(
      Layer.provide(EmbeddedStore.layer({ directory })),
      Layer.fresh
    )
  )

describe("EmbeddedStore", () => {
  it.live(
    "commits an enqueue with the caller's writes, or neither",
    withStore(function* () {
      const sql = yield* SqlClient.SqlClient
      const Ship = Job.make("ship", { payload: Schema.Number, queue: "shipping" })
      const order = (id) => Effect.andThen(sql`insert into orders values (${id})`, Ship.enqueue(id))
      yield* sql`create table orders (id int)`
      yield* sql.withTransaction(order(1))
      yield* Effect.flip(sql.withTransaction(Effect.andThen(order(2), Effect.fail("declined"))))
      expect(yield* sql`select id from orders`).toEqual([{ id: 1 }])
      expect(yield* sql`select payload from millrace.jobs where name = 'ship'`).toEqual([{ payload: 1 }])
    })
  )

  it.live(
    "lets transactions outlast a lease, one after another, and no job loses its lease or is stopped",
    withStore(function* () {
      const Slow = Job.make("slow", { queue: "slow" })
      const Bystander = Job.make("bystander", { queue: "bystanders" })
      const lease = { visibilityTimeout: "400 millis" }
      const [started, finish] = [yield* Deferred.make(), yield* Deferred.make()]
      const events = []
      const watched = (name, work) =>
        Effect.sync(() => events.push(`${name} started`)).pipe(
          Effect.andThen(work),
          Effect.onInterrupt(() => Effect.sync(() => events.push(`${name} stopped`)))
        )
      const standBy = Effect.andThen(Deferred.succeed(started, undefined), Deferred.await(finish))
      const logs = []
      const logger = Logger.layer([Logger.make(({ message }) => logs.push(String(message)))])
      yield* Effect.all([
        startWorker("bystanders", [WorkerConfig.make(Bystander, () => watched("bystander", standBy), lease)], {
          pollInterval: "200 millis"
        }),
        startWorker("slow", [WorkerConfig.transactional(Slow, () => watched("slow", Effect.sleep(1_500)), lease)])
      ]).pipe(Effect.provide(logger))

      const bystander = yield* Bystander.enqueue()
      yield* Deferred.await(started)
      for (const { id } of yield* Slow.enqueueAll([undefined, undefined])) yield* Slow.await(id)
      // Long enough for the reapers to pass several times more.
      yield* Effect.sleep("500 millis")
      yield* Deferred.succeed(finish, undefined)
      yield* Bystander.await(bystander.id)

      const sql = yield* SqlClient.SqlClient
      expect(events).toEqual(["bystander started", "slow started", "slow started"])
      expect(yield* sql`select errors from millrace.jobs where errors::text like '%lease%'`).toEqual([])
      expect(logs.filter((line) => /listening|database/i.test(line))).toEqual([])
    })
  )

  it.live(
    "fails at once a transactional handler that waits on a second connection, and says why",
    withStore(function* () {
      const sql = yield* SqlClient.SqlClient
      const Greedy = Job.make("greedy", { queue: "greedy", retries: 0 })
      const handler = () => Effect.updateContext(sql`select 1`, Context.omit(sql.transactionService))
      const pool = WorkerPool.named("greedy", [WorkerConfig.transactional(Greedy, handler)])
      yield* Layer.build(WorkerPool.layer([pool]).pipe(Layer.provide(Logger.layer([]))))
      const { id } = yield* Greedy.enqueue()
      const { reason } = yield* Effect.flip(Greedy.await(id))
      expect(reason).toContain("holds a transaction on the embedded database and asked for a second connection")
    })
  )

  it.live("fails with the folder's name if it cannot be opened", () =>
    Effect.gen(function* () {
      const file = join(tempFolder({ file: "" }), "file")
      const error = yield* Effect.flip(Layer.build(EmbeddedStore.layer({ directory: file })))
      expect(error).toMatchObject({ _tag: "StoreError", message: expect.stringContaining(file) })
    })
  )
})

it("refuses an unknown option", async () => {
  const built = Effect.scoped(Layer.build(EmbeddedStore.layer({ directory, retension: 0 })))
  await expect(Effect.runPromise(built)).rejects.toThrow("retension is not an option")
})
