// What happens while someone else's transaction is open. Only a PostgreSQL server runs two at once.
import { Effect, Fiber } from "effect"
import { describe, expect } from "vitest"
import { needs } from "../support/index.js"
import { backends, sql } from "./backends.js"
import { testsOn } from "./harness.js"
import { blocked, open } from "./interleave.js"
import * as op from "./operations.js"

const together = (effects) => Effect.all(effects, { concurrency: "unbounded" })
const parents = { names: { parent: {} } }
const parentOf = (...jobs) => op.enqueue("parent", { name: "parent", after: jobs.map(({ id }) => id) })
const inOrder = { limits: { ordered: true } }
const ordered = { key: "k", ordered: true }
const dedupe = (onConflict, key = "k") => ({ dedupe: { key, onConflict } })

describe.runIf(needs("postgres"))("beside an open transaction", () => {
  const test = testsOn(backends.PostgreSQL)

  test("a name whose jobs are all locked leaves its slots to the others", function* () {
    const locked = yield* op.enqueueAll(op.many(3))
    yield* op.enqueueAll(op.many(3, { name: "b" }))
    const enqueueing = yield* open(parentOf(...locked))
    const { batches } = yield* op.settleAndClaim([], { slots: 2, names: { a: {}, b: {} } })
    expect(batches).toMatchObject([{ name: "b", jobs: { length: 2 } }])
    yield* enqueueing.commit()
  })

  for (const [what, write] of [
    ["a checkpoint", (job) => op.checkpoint(job, "step")],
    ["a child's start", (job) => op.startChild(job, "c")]
  ]) {
    test(`${what} keeps its job from the next claim until it commits, and may idle only for a lease`, function* () {
      const job = yield* op.running("x")
      const writing = yield* open(Effect.andThen(write(job), sql("show idle_in_transaction_session_timeout")))
      yield* Effect.andThen(op.advance(op.lease), op.maintain)
      expect([writing.value, yield* op.claim()]).toEqual([[["1min"]], []])
      yield* Effect.andThen(writing.commit(), op.maintain)
      expect([(yield* op.claim()).length, (yield* op.read(job.id)).entries.length]).toEqual([1, 1])
    })
  }

  test("a child that ends while a parent's link to it is open still reaches that parent", function* () {
    yield* op.start("child", "k", { name: "child" })
    const [[child], parent] = [yield* op.claim({ names: { child: {} } }), yield* op.running("parent")]
    const linking = yield* open(op.startChild(parent, "c", "k"))
    expect(yield* op.settle(child)).toBe("busy")
    yield* Effect.andThen(linking.commit(), op.settle(child))
    expect(yield* op.entries(parent.id)).toMatchObject({ "ended c": { state: "completed" } })
  })

  test("a link that waits for a child's open ack gets that ending", function* () {
    yield* op.start("child", "k", { name: "child" })
    const [[child], parent] = [yield* op.claim({ names: { child: {} } }), yield* op.running("parent")]
    const acking = yield* open(op.ack(child, 7))
    const linking = yield* blocked(op.startChild(parent, "c", "k"))
    yield* Effect.andThen(acking.commit(), Fiber.join(linking))
    expect(yield* op.entries(parent.id)).toMatchObject({ "ended c": { result: 7 } })
  })

  describe("an ack", () => {
    test("keeps its job from the reaper, and holds up no renewal or other outcome", function* () {
      yield* op.enqueueAll(op.many(2))
      const [acked, other] = yield* op.claim()
      const acking = yield* open(op.ack(acked))
      expect(yield* op.renew(acked)).toEqual([])
      expect([...(yield* op.settleAll([acked, other])).mismatches]).toEqual([[0, "busy"]])
      yield* op.advance(op.lease)
      yield* op.maintain
      yield* acking.commit()
      yield* op.maintain
      expect(yield* op.states()).toEqual({ 0: "completed", 1: "completed" })
    })

    test("leaves its job to the reaper if it rolls back", function* () {
      const acking = yield* open(op.ack(yield* op.running("x")))
      yield* op.advance(op.lease)
      yield* acking.rollBack
      yield* op.maintain
      expect(yield* op.claim()).toMatchObject([{ crashes: 1 }])
    })

    for (const retention of [0, 60_000]) {
      test(
        `is refused if its earlier try was rolled back and another claim has finished, with a retention of ${retention}`,
        function* () {
          const job = yield* op.running("x")
          const acking = yield* open(op.rolledBack(op.ack(job)))
          yield* op.advance(op.lease)
          yield* op.maintain
          yield* op.transaction(op.ack((yield* op.claim())[0]))
          expect(yield* acking.commit(op.ack(job, "", true))).toMatchObject({ _tag: "Failure" })
        },
        { retention }
      )
    }

    test("frees its key and its slot only when it commits", function* () {
      const request = { limits: { ordered: true, maxConcurrency: 1 } }
      yield* op.enqueueAll(op.many(2, ordered))
      const acking = yield* open(op.ack((yield* op.claim(request))[0]))
      expect([yield* op.claim(request), yield* op.claim(inOrder)]).toEqual([[], []])
      yield* acking.commit()
      expect(yield* op.claimLabels(request)).toEqual([1])
    })

    test("beats a cancel that comes after it", function* () {
      const job = yield* op.running("x")
      const acking = yield* open(op.ack(job))
      const cancelling = yield* blocked(op.cancel(job.id))
      yield* acking.commit()
      expect(yield* Fiber.join(cancelling)).toBe(false)
    })

    test("is seen by a dependant that was being enqueued as it committed", function* () {
      const child = yield* op.running("child")
      const acking = yield* open(op.ack(child, 7))
      const enqueueing = yield* blocked(parentOf(child))
      yield* acking.commit()
      expect(yield* op.outcomes((yield* Fiber.join(enqueueing)).id)).toMatchObject([{ result: "7" }])
      expect(yield* op.claim(parents)).toHaveLength(1)
    })

    for (const isolation of ["repeatable read", "serializable"]) {
      test(`commits under ${isolation} after a renewal, and frees a dependant that it cannot see`, function* () {
        const child = yield* op.running("child")
        const handler = yield* open(sql("select 1"), isolation)
        yield* op.renew(child)
        const { id } = yield* parentOf(child)
        expect((yield* handler.commit(op.ack(child, 7)))._tag).toBe("Success")
        expect(yield* op.claim(parents)).toHaveLength(1)
        expect(yield* op.outcomes(id)).toMatchObject([{ result: "7" }])
      })

      test(`commits nothing under ${isolation} if the job has been reaped since its snapshot`, function* () {
        const job = yield* op.running("x")
        const handler = yield* open(op.enqueue("write"), isolation)
        yield* op.advance(op.lease)
        yield* op.maintain
        expect((yield* handler.commit(Effect.exit(op.ack(job))))._tag).toBe("Failure")
        expect(yield* op.states()).toEqual({ x: "waiting" })
      })

      test(`commits nothing under ${isolation} if it is stale and a savepoint swallows the error`, function* () {
        const job = yield* op.running("x")
        const handler = yield* open(op.enqueue("write"), isolation)
        yield* op.settle(job, op.released)
        expect((yield* handler.commit(Effect.exit(op.transaction(op.ack(job)))))._tag).toBe("Failure")
        expect(yield* op.states()).toEqual({ x: "waiting" })
      })
    }
  })

  describe("an enqueue", () => {
    test("is not lost when a claim visits its key before it commits", function* () {
      yield* op.enqueue("early", ordered)
      const enqueueing = yield* open(op.enqueue("late", ordered))
      yield* op.settleAll(yield* op.claim(inOrder))
      expect(yield* op.claim(inOrder)).toEqual([])
      yield* enqueueing.commit()
      expect(yield* op.claimLabels(inOrder)).toEqual(["late"])
    })

    test("does not overtake an ordered job that started before it committed", function* () {
      const enqueueing = yield* open(op.enqueue("slow", ordered))
      yield* op.settle(yield* op.running("started", ordered, inOrder), op.retry(1_000))
      yield* enqueueing.commit()
      expect(yield* op.claim(inOrder)).toEqual([])
      yield* op.advance(1_000)
      expect(yield* op.claimLabels(inOrder)).toEqual(["started"])
    })

    test("does not let an ordered key skip the head that it has locked", function* () {
      yield* op.enqueueAll([op.job("old", { ...ordered, ...dedupe("replace") }), op.job("second", ordered)])
      const replacing = yield* open(op.enqueue("new", { ...ordered, ...dedupe("replace") }))
      expect(yield* op.settleAndClaim([], inOrder)).toMatchObject({ batches: [], dueIn: expect.any(Number) })
      yield* replacing.rollBack
      expect(yield* op.claimLabels(inOrder)).toEqual(["old"])
    })

    for (const [end, status, label] of [
      ["rollBack", "inserted", "second"],
      ["commit", "duplicate", "first"]
    ]) {
      test(`leaves one job if another with its dedupe key waits for it to ${end}`, function* () {
        const first = yield* open(op.enqueue("first", dedupe("ignore")))
        const second = yield* blocked(op.transaction(op.enqueue("second", dedupe("ignore"))))
        yield* end === "commit" ? first.commit() : first.rollBack
        expect((yield* Fiber.join(second)).status).toBe(status)
        expect(yield* op.claimLabels()).toEqual([label])
      })
    }

    test("holds up no worker by locking a dedupe entry, which is cleared afterwards", function* () {
      const job = yield* op.running("first", dedupe("ignore"))
      const duplicate = yield* open(op.enqueue("second", dedupe("ignore")))
      expect(yield* op.settleAll([job])).toMatchObject({ mismatches: new Map(), dueIn: undefined })
      yield* duplicate.commit()
      yield* op.maintain
      expect(yield* sql("select from millrace.dedupe union all select from millrace.ended")).toEqual([])
    })

    test(
      "keeps a dependency from ending until the dependant is there to be told",
      function* () {
        const child = yield* op.running("child")
        const enqueueing = yield* open(parentOf(child))
        expect(yield* op.settle(child, op.completed(7))).toBe("busy")
        yield* enqueueing.commit()
        yield* op.settle(child, op.completed(7))
        expect(yield* op.claim(parents)).toHaveLength(1)
        expect(yield* op.outcomes(enqueueing.value.id)).toMatchObject([{ result: "7" }])
      },
      { retention: 0 }
    )

    for (const [what, end] of [
      ["acked", (child) => op.transaction(op.ack(child))],
      ["cancelled", (child) => Effect.andThen(op.cancel(child.id), op.settle(child, op.released))]
    ]) {
      test(`has its dependant freed by a dependency that is ${what} meanwhile`, function* () {
        const child = yield* op.running("child")
        const enqueueing = yield* open(parentOf(child))
        const ending = what === "acked" ? Fiber.join(yield* blocked(end(child))) : end(child)
        yield* enqueueing.commit()
        yield* ending
        expect(yield* op.claim(parents)).toHaveLength(1)
      })
    }

    test("does not get ahead of a dependency that joins the tail of its key meanwhile", function* () {
      const child = yield* op.running("child", ordered, inOrder)
      yield* op.settle(child, op.dead())
      // The dependant has its id by the time it waits for this dedupe key.
      const rival = yield* open(op.enqueue("rival", dedupe("ignore")))
      const enqueueing = yield* blocked(op.enqueue("parent", { ...ordered, ...dedupe("ignore"), after: [child.id] }))
      yield* op.retryDead(child.id)
      yield* rival.rollBack
      yield* Fiber.join(enqueueing)
      yield* op.settleAll(yield* op.claim(inOrder))
      expect(yield* op.claimLabels(inOrder)).toEqual(["parent"])
    })

    test("waits for the retry of a dead job whose death it kept from another dependant", function* () {
      const child = yield* op.running("child")
      const early = yield* parentOf(child)
      const cancelling = yield* open(op.cancel(early.id))
      yield* op.settle(child, op.dead("why"))
      yield* cancelling.rollBack
      expect(yield* op.retryDead(child.id)).toBe("retried")
      const late = yield* parentOf(child)
      expect(yield* op.claim(parents)).toMatchObject([{ id: early.id }])
      expect(yield* op.outcomes(early.id)).toMatchObject([{ state: "dead", reason: "why" }])
      yield* op.settleAll(yield* op.claim())
      expect(yield* op.claim(parents)).toMatchObject([{ id: late.id }])
      expect(yield* op.outcomes(late.id)).toMatchObject([{ state: "completed" }])
    })

    test("delays no outcome of a job whose dependant it has locked", function* () {
      const child = yield* op.running("child")
      const parent = yield* parentOf(child)
      const cancelling = yield* open(op.cancel(parent.id))
      expect(yield* op.settleAll([child])).toMatchObject({ mismatches: new Map(), dueIn: expect.any(Number) })
      yield* cancelling.rollBack
      // The note has been put off for a few milliseconds.
      const jobs = yield* Effect.repeat(op.claim(parents), { until: (jobs) => jobs.length > 0 })
      expect(jobs).toMatchObject([{ id: parent.id }])
    })
  })

  describe("at random", () => {
    test("gives each expired job either to its own late outcome or to one reaper", function* () {
      yield* op.enqueueAll(op.many(100))
      const jobs = yield* op.claim()
      yield* op.advance(op.lease)
      const reclaim = Effect.andThen(op.maintain, op.claim())
      const answers = yield* together(
        jobs.map((job, index) => together([op.settle(job), index % 20 === 10 ? reclaim : Effect.succeed([])]))
      )
      const again = [...answers.flatMap(([, claimed]) => claimed), ...(yield* reclaim)]
      const refused = jobs.filter((_, index) => answers[index][0] !== undefined)
      expect(again.map(({ id, crashes }) => [id, crashes]).toSorted()).toEqual(
        refused.map(({ id }) => [id, 1]).toSorted()
      )
    })

    test("runs every dependant that is enqueued as its dependencies move and end", function* () {
      const children = yield* op.enqueueAll(op.many(60))
      const work = Effect.gen(function* () {
        for (const job of yield* op.claim({ slots: 2 })) {
          const outcome = job.attempts === 0 ? op.retry(0) : op.completed()
          yield* Effect.repeat(op.settle(job, outcome), { while: (answer) => answer === "busy" })
        }
        return (yield* op.backlog).some(({ name }) => name === "a")
      }).pipe(Effect.repeat({ while: Boolean }))
      const produce = Effect.forEach(children, (_, index) => parentOf(...children.slice(index, index + 5)))
      yield* together([work, work, produce, produce])
      // One worker may have put a note off, because the other had its dependant locked.
      const freed = []
      yield* Effect.repeat(op.settleAndClaim([], { slots: 200, ...parents }), {
        until: (answer) => freed.push(...op.claimed(answer)) === 120 || answer.dueIn === undefined
      })
      expect(freed).toHaveLength(120)
    })

    test("takes the same dedupe keys in opposite orders without a deadlock", function* () {
      const jobs = op.many(30).map((job, index) => ({ ...job, ...dedupe("replace", `${index}`) }))
      const orders = [jobs, jobs.toReversed(), jobs, jobs.toReversed()]
      yield* together(orders.map((order) => op.transaction(op.enqueueAll(order))))
      expect(yield* op.list()).toHaveLength(30)
    })
  })
})
