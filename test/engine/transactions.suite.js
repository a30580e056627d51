/** What commits together. Every store has transactions; those in SQL also have the application's writes in them. */
import { Effect, Option } from "effect"
import { SqlClient } from "effect/sql"
import { DeadLetter, JobStore, Nack, Retry, WorkerConfig, WorkerPool } from "millrace"
import { describe, expect } from "vitest"
import { ended, eventually, failureOf, makeJob, pass, recordingHooks, stored, work } from "./support.js"

const Note = makeJob({ queue: "unworked" }, "note")

const withSql = (use, otherwise) =>
  Effect.flatMap(Effect.serviceOption(SqlClient.SqlClient), Option.match({ onSome: use, onNone: () => otherwise }))

/** The application's own transaction, where there is a database. */
const transaction = (effect) => withSql((sql) => sql.withTransaction(effect), JobStore.withTransaction(effect))

const rolledBack = (effect) => Effect.ignore(transaction(Effect.andThen(effect, Effect.fail("Roll back"))))

const insert = (text) => withSql((sql) => sql`insert into app.notes values (${text})`, Effect.void)

/** Writes a row and enqueues a job. */
const write = (text) => Effect.andThen(insert(text), Note.enqueue(text))

/** What has been written, after checking that the rows and the jobs agree. */
const written = Effect.gen(function* () {
  const jobs = (yield* stored(Note)).map(({ payload }) => JSON.parse(payload)).toSorted()
  const rows = yield* withSql((sql) => sql`select text from app.notes order by text`.values, Effect.succeed(jobs))
  expect(rows.flat()).toEqual(jobs)
  return jobs
})

export function transactions(test, kind) {
  test("an enqueue commits or rolls back with its transaction, and with its savepoint", function* () {
    yield* rolledBack(Effect.andThen(write("outer rolled back"), transaction(write("inner of it"))))
    yield* transaction(
      Effect.all([write("outer"), rolledBack(write("inner rolled back")), transaction(write("inner"))])
    )
    yield* rolledBack(Note.enqueueAll(["x", "y"]))
    expect(yield* written).toEqual(["inner", "outer"])
  })

  test("a cancel rolls back with its transaction", function* () {
    const { id } = yield* Note.enqueue("a")
    yield* rolledBack(Note.cancel(id))
    expect((yield* stored(Note))[0].state).toBe("waiting")
    expect(yield* transaction(Note.cancel(id))).toBe(true)
    expect((yield* stored(Note))[0].state).toBe("cancelled")
  })

  test("a job starts when its transaction commits, not before and with no poll", function* () {
    const job = makeJob()
    const started = []
    const handler = (payload) => Effect.sync(() => String(started.push(payload)))
    yield* work(WorkerConfig.make(job, handler), { pollInterval: "1 hour" })
    const { id } = yield* transaction(
      Effect.tap(job.enqueue("a"), () => Effect.map(pass(50), () => expect(started).toEqual([])))
    )
    expect(yield* job.await(id)).toBe("1")
  })

  test("await fails at once inside a transaction", function* () {
    const failure = yield* Effect.flip(transaction(Effect.flatMap(Note.enqueue("a"), ({ id }) => Note.await(id))))
    expect(failure.message).toContain("await was called inside a transaction")
  })

  test("only the writes of a transactional handler's successful attempt commit", function* () {
    const job = makeJob()
    const endings = [new Retry({ reason: "" }), new Nack({ delay: 0 }), Effect.die("Oops"), Effect.succeed("")]
    let runs = 0
    const handler = () => Effect.andThen(write(`run ${++runs}`), endings[runs - 1])
    yield* job.enqueue("a")
    yield* work(WorkerConfig.transactional(job, handler))
    expect(yield* ended(job)).toEqual(["completed/3"])
    expect(yield* written).toEqual(["run 4"])
  })

  test("a transactional handler's writes roll back at a dead letter, a time limit and a shutdown", function* () {
    const [dead, slow, stopped] = ["dead", "slow", "stopped"].map((name) => makeJob({ retries: 0 }, name))
    let started = false
    const pools = yield* work([
      WorkerConfig.transactional(dead, (text) => Effect.andThen(write(text), new DeadLetter({ reason: "No" }))),
      WorkerConfig.transactional(slow, (text) => Effect.andThen(write(text), Effect.never), { maxJobDuration: 100 }),
      WorkerConfig.transactional(stopped, (text) => Effect.flatMap(write(text), () => ((started = true), Effect.never)))
    ])
    for (const job of [dead, slow]) expect(yield* Effect.andThen(job.enqueue(job.name), ended(job))).toEqual(["dead/1"])
    yield* stopped.enqueue("stopped")
    yield* eventually(() => started)
    yield* WorkerPool.shutdown(pools)
    expect(yield* written).toEqual([])
  })

  test("a claim whose ack was rolled back is unsettled again, and no success is announced", function* () {
    const job = makeJob({ retries: 0 })
    const events = []
    const handlers = {
      left: (claim) => rolledBack(transaction(claim.ack("lost"))),
      again: (claim) => Effect.andThen(rolledBack(claim.ack("lost")), transaction(claim.ack("kept"))),
      savepoint: (claim) => transaction(Effect.andThen(rolledBack(claim.ack("lost")), claim.ack("kept"))),
      failed: (claim) => Effect.andThen(rolledBack(claim.ack("lost")), claim.fail(new Retry({ reason: "No" })))
    }
    const jobs = yield* job.enqueueAll(Object.keys(handlers))
    yield* work(WorkerConfig.manual(job, (claim) => handlers[claim.payload](claim), { hooks: recordingHooks(events) }))
    expect(yield* ended(job)).toEqual(["dead/1", "completed/1", "completed/1", "dead/1"])
    expect([yield* job.await(jobs[1].id), yield* job.await(jobs[2].id)]).toEqual(["kept", "kept"])
    yield* eventually(() => events.length === 4)
    expect(events.toSorted()).toEqual(["dead failed", "dead left", "success again", "success savepoint"])
  })

  test("a second settlement in the same transaction does nothing", function* (logs) {
    const job = makeJob({ retries: 0 })
    const handler = (claim) =>
      transaction(Effect.all([write("a"), claim.ack("first"), claim.ack("second"), claim.nack()]))
    const { id } = yield* job.enqueue("a")
    yield* work(WorkerConfig.manual(job, handler))
    expect(yield* job.await(id)).toBe("first")
    expect([yield* written, logs]).toEqual([["a"], []])
  })

  test("a second ack from another savepoint does nothing", function* (logs) {
    const job = makeJob({ retries: 0 })
    const announced = []
    const hooks = { onSuccess: ({ result }) => Effect.sync(() => announced.push(result)) }
    const handler = (claim) =>
      transaction(
        Effect.all([write("a"), transaction(claim.ack("first")), claim.ack("second"), transaction(claim.ack("third"))])
      )
    const { id } = yield* job.enqueue("a")
    yield* work(WorkerConfig.manual(job, handler, { hooks }))
    expect(yield* job.await(id)).toBe("first")
    yield* eventually(() => announced.length > 0)
    expect([yield* written, announced, logs]).toEqual([["a"], ["first"], []])
  })

  test("a batch is made transactional by acking in one transaction", function* () {
    const job = makeJob()
    let runs = 0
    const handler = (claims) =>
      transaction(
        Effect.gen(function* () {
          for (const claim of claims) yield* Effect.andThen(write(claim.payload), claim.ack(""))
          if (++runs === 1) return yield* Effect.fail("The first batch rolls back")
        })
      )
    yield* job.enqueueAll(["a", "b", "c"])
    yield* work(WorkerConfig.batched(job, handler, { batchSize: 3 }))
    expect(yield* ended(job)).toEqual(Array(3).fill("completed/2"))
    expect(yield* written).toEqual(["a", "b", "c"])
  })

  test("a fail inside a transaction stands, whatever becomes of that", function* () {
    const job = makeJob()
    const { id } = yield* job.enqueue("a")
    yield* work(WorkerConfig.manual(job, (claim) => rolledBack(claim.fail(new DeadLetter({ reason: "No" })))))
    expect((yield* failureOf(job, id)).reason).toBe("No")
  })

  test("the success hook runs after the outermost commit, and outside the transaction", function* () {
    const job = makeJob()
    const events = []
    const handler = (claim) =>
      transaction(
        Effect.gen(function* () {
          yield* transaction(Effect.andThen(write("a"), claim.ack("done")))
          yield* Effect.sleep(30)
          events.push("committing")
        })
      )
    const onSuccess = Effect.fnUntraced(function* ({ attempt }) {
      events.push(yield* job.await(attempt.id), yield* written)
    })
    yield* job.enqueue("a")
    yield* work(WorkerConfig.manual(job, handler, { hooks: { onSuccess } }))
    yield* eventually(() => events.length === 3)
    expect(events).toEqual(["committing", "done", ["a"]])
  })

  test("a stale ack takes its whole transaction with it, even from a savepoint and when caught", function* () {
    const job = makeJob()
    let seen
    const handler = Effect.fnUntraced(function* (claim) {
      yield* job.cancel(claim.attempt.id)
      let ack
      const body = Effect.gen(function* () {
        yield* write("before")
        yield* Effect.ignoreCause(transaction(Effect.catch(claim.ack(""), (error) => Effect.succeed((ack = error)))))
        yield* Effect.ignoreCause(write("after"))
      })
      const commit = yield* Effect.exit(transaction(body))
      seen = [ack?._tag, commit._tag]
    }, Effect.uninterruptible)
    yield* job.enqueue("a")
    yield* work(WorkerConfig.manual(job, handler))
    expect(yield* eventually(() => seen)).toEqual(["LeaseLost", "Failure"])
    expect([yield* ended(job), yield* written]).toEqual([["cancelled/1"], []])
  })

  describe.runIf(kind !== "memory")("a transaction that cannot commit", () => {
    const deferConstraints = withSql((sql) => sql`set constraints all deferred`)
    const handlers = {
      "a caught unique violation": Effect.andThen(insert("a"), Effect.ignore(insert("a"))),
      "a deferred constraint": Effect.all([deferConstraints, insert("a"), insert("a")])
    }
    for (const [name, handler] of Object.entries(handlers)) {
      test(`after ${name} is a failure, and announces no success`, function* () {
        const job = makeJob({ retries: 1 })
        const events = []
        const { id } = yield* job.enqueue("a")
        yield* work(WorkerConfig.transactional(job, () => Effect.as(handler, ""), { hooks: recordingHooks(events) }))
        expect((yield* failureOf(job, id)).reason).toMatch(/run it in a nested transaction|duplicate key/)
        yield* eventually(() => events.length === 2)
        expect([events.toSorted(), yield* written]).toEqual([["dead a", "retry a"], []])
      })
    }
  })
}
