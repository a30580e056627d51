// What a replay must get right: waits beside work, finalizers, interrupts, transactions, services and time.
import { Context, Effect, Exit, Layer, Option, Schema, Tracer } from "effect"
import { SqlClient } from "effect/sql"
import { TestClock } from "effect/testing"
import { DurableClock, DurableDeferred, Workflow } from "effect/workflow"
import { JobStore, WorkerPool } from "millrace"
import { TestJobs } from "millrace/testing"
import { Workflows } from "millrace/workflow"
import { describe, expect, it } from "vitest"
import { eventually, makeGate, makeJob, runWith, stored, work } from "../engine/support.js"
import {
  admin,
  approve,
  approved,
  entriesOf,
  exitOf,
  find,
  host,
  makeWorkflow,
  one,
  onEachEngine,
  reaches,
  register,
  start,
  step,
  undoable
} from "./support.js"

const other = DurableDeferred.make("other", { success: Schema.String })
const inTransaction = (effect) => JobStore.JobStore.use(({ transactions }) => transactions.run(effect))

onEachEngine((test, kind) => {
  test("a signal reaches a run while an activity works, which is not repeated", function* () {
    const [events, workflow, gate] = [[], makeWorkflow(), makeGate()]
    yield* host(workflow, function* () {
      const branches = [Effect.tap(approved, gate.open), step(events, "slow", Effect.as(gate.opened, "slow"))]
      return (yield* Effect.all(branches, { concurrency: 2 })).join()
    })
    const run = yield* start(workflow)
    yield* Effect.andThen(
      eventually(() => events.length),
      approve(run)
    )
    expect([yield* exitOf(run), events]).toEqual([Exit.succeed("yes,slow"), ["slow"]])
  })

  test("a compensation waits in place, runs once, and is not stopped by an interrupt", function* () {
    const [events, workflow] = [[], makeWorkflow()]
    yield* host(workflow, function* () {
      yield* undoable(events, "a")
      yield* Workflow.addFinalizer(() => Effect.orDie(Effect.andThen(step(events, "ask"), approved)))
      return yield* Effect.andThen(DurableDeferred.await(other), Effect.fail("no"))
    })
    const run = yield* start(workflow)
    yield* Effect.andThen(reaches(run, "suspended"), approve(run, "go", other))
    yield* eventually(() => events.includes("ask"))
    yield* workflow.interrupt(run.key)
    expect((yield* find(run)).state).toBe("running")
    yield* approve(run)
    expect([yield* exitOf(run), events]).toEqual([Exit.fail("no"), ["a", "ask", "undo a"]])
  })

  test("a pending interrupt starts no activity, timer or child", function* () {
    const [events, workflow, child] = [[], makeWorkflow(), makeWorkflow()]
    yield* register(workflow, function* () {
      const sleep = DurableClock.sleep({ name: "nap", duration: "1 day" })
      yield* Effect.all([step(events, "a"), sleep, child.execute(one)], { concurrency: 3 })
      return "done"
    })
    const run = yield* start(workflow)
    yield* workflow.interrupt(run.key)
    yield* work(Workflows.worker(workflow))
    yield* reaches(run, "cancelled")
    expect([events, yield* entriesOf(run), yield* stored({ name: child._tag })]).toEqual([[], ["interrupt"], []])
  })

  test("a name that is used again is warned of, once", function* (logs) {
    const workflow = makeWorkflow()
    yield* host(workflow, function* () {
      return (yield* Effect.forEach(["1", "2", "3"], (n) => step([], "same", Effect.succeed(n)))).join()
    })
    expect(yield* exitOf(yield* start(workflow))).toEqual(Exit.succeed("1,1,1"))
    expect(logs.filter(({ text }) => text.includes("the activity 'same' again"))).toHaveLength(1)
  })

  test("steps can be added, removed and reordered in flight", function* () {
    const [events, workflow] = [[], makeWorkflow()]
    let names = ["a", "b", "c"]
    yield* host(workflow, function* () {
      return (yield* Effect.forEach(names, (name) => step(events, name))).join("") + (yield* approved)
    })
    const run = yield* start(workflow)
    yield* reaches(run, "suspended")
    names = ["c", "d", "a"]
    yield* approve(run)
    expect([yield* exitOf(run), events]).toEqual([Exit.succeed("cdayes"), ["a", "b", "c", "d"]])
  })

  test("a start and a signal join the caller's transaction, where a run cannot be awaited", function* () {
    const workflow = makeWorkflow()
    yield* host(workflow, function* () {
      return yield* approved
    })
    const run = { workflow, key: yield* workflow.executionId(one) }
    const begin = (value) => Effect.andThen(workflow.execute(one, { discard: true }), approve(run, value))
    yield* Effect.flip(inTransaction(Effect.andThen(begin("rolled back"), Effect.fail("no"))))
    expect(yield* find(run)).toBeUndefined()
    const refusal = yield* inTransaction(Effect.catchDefect(workflow.execute(one), Effect.succeed))
    expect(refusal.message).toContain("pass { discard: true }")
    yield* inTransaction(begin("first"))
    yield* approve(run, "second")
    expect(yield* exitOf(run)).toEqual(Exit.succeed("first"))
  })

  test("a transactional activity commits with its entry, and its failure is stored after the rollback", function* () {
    const [events, workflow, job] = [[], makeWorkflow(), makeJob({ queue: "unserved" }, "written")]
    const write = (text, then) =>
      Workflows.transactional(step(events, text, Effect.andThen(Effect.orDie(job.enqueue(text)), then)))
    yield* host(workflow, function* () {
      const results = [yield* write("a", Effect.succeed("a")), yield* Effect.flip(write("b", Effect.fail("no")))]
      return results.join() + (yield* approved)
    })
    const run = yield* start(workflow)
    yield* Effect.andThen(reaches(run, "suspended"), approve(run))
    expect([yield* exitOf(run), events]).toEqual([Exit.succeed("a,noyes"), ["a", "b"]])
    expect((yield* stored(job)).map(({ payload }) => payload)).toEqual(['"a"'])
  })

  if (kind !== "memory") {
    test("an activity whose statement fails in the caller's transaction fails as itself", function* () {
      const [workflow, sql] = [makeWorkflow(), yield* SqlClient.SqlClient]
      yield* host(workflow, function* () {
        return yield* Effect.flip(
          sql.withTransaction(
            step(
              [],
              "a",
              Effect.mapError(sql`select 1 / 0`, () => "no")
            )
          )
        )
      })
      expect(yield* exitOf(yield* start(workflow))).toEqual(Exit.succeed("no"))
    })
  }

  test("the services of toLayer win over the pool's", function* () {
    const [workflow, Greeting] = [makeWorkflow(), Context.Service("test/Greeting")]
    const body = function* () {
      return yield* Greeting
    }
    yield* Effect.provideService(register(workflow, body), Greeting, "own")
    yield* Effect.provideService(work(Workflows.worker(workflow)), Greeting, "the pool's")
    expect(yield* exitOf(yield* start(workflow))).toEqual(Exit.succeed("own"))
  })

  test("a suspended run holds its ordered key, and no slot", function* () {
    const workflow = makeWorkflow().annotate(Workflows.Options, {
      maxConcurrency: 1,
      perKey: { key: ({ id }) => id[0], ordered: true }
    })
    yield* host(workflow, function* ({ id }) {
      return id === "a1" ? yield* approved : id
    })
    const [a1, a2, b1] = yield* Effect.forEach(["a1", "a2", "b1"], (id) => start(workflow, { id }))
    yield* exitOf(b1)
    expect(yield* find(a2)).toMatchObject({ state: "waiting", suspended: false })
    yield* approve(a1)
    expect(yield* exitOf(a2)).toEqual(Exit.succeed("a2"))
  })

  test("Admin shows steps and waits, and signals by name", function* () {
    const [workflow, job] = [makeWorkflow(), makeJob({ queue: "unserved" }, "ship")]
    yield* host(workflow, function* () {
      yield* step([], "a")
      yield* Effect.ignore(step([], "b", Effect.fail("no")))
      const sleep = DurableClock.sleep({ name: "nap", duration: "1 day" })
      const shipped = Effect.ignore(job.activity("x", { name: "ship" }))
      return (yield* Effect.all([approved, sleep, shipped], { concurrency: 3 }))[0]
    })
    const run = yield* start(workflow)
    yield* reaches(run, "suspended")
    const [{ id: child }] = yield* stored(job)
    const { steps } = yield* admin(({ job }) => job(run.id))
    const byName = Object.fromEntries(steps.map((each) => [each.name, each]))
    expect(byName).toMatchObject({
      a: { kind: "step", state: "completed", result: '"a"' },
      b: { kind: "step", state: "failed", error: '"no"' },
      nap: { kind: "timer", state: "waiting" },
      ship: { kind: "child", state: "waiting", job: child },
      approval: { kind: "signal", state: "waiting", at: null }
    })
    const { reasons } = yield* admin(({ why }) => why(run.id))
    expect(reasons.map(({ kind }) => kind).toSorted()).toEqual(["child", "signal", "timer"])
    expect((yield* Effect.flip(admin(({ promote }) => promote(run.id)))).message).toContain("suspended run")

    const signal = (name, value, replace) => admin((service) => service.signal(run.id, { name, value, replace }))
    yield* Effect.all([job.cancel(child), signal("DurableClock/nap"), signal("approval", 7)])
    expect((yield* reaches(run, "dead")).reason).toContain("the deferred 'approval' does not fit its schema")
    expect((yield* Effect.flip(signal("approval", "yes"))).message).toContain("the first one counts")
    yield* Effect.andThen(signal("approval", "yes", true), workflow.resume(run.key))
    expect(yield* exitOf(run)).toEqual(Exit.succeed("yes"))
    expect((yield* Effect.flip(signal("late"))).message).toContain("is completed")
    expect((yield* Effect.flip(admin((service) => service.signal("99999", { name: "a" }))))._tag).toBe("NotFound")
  })
})

describe("under TestClock", () => {
  const clocked = (name, body) =>
    it(name, (context) =>
      runWith(
        Workflows.layer.pipe(Layer.provideMerge(TestJobs.layer), Layer.provideMerge(TestClock.layer())),
        body,
        context
      )
    )
  const drain = (workflows, advance) =>
    TestJobs.drain(
      [
        WorkerPool.named(
          "default",
          [workflows].flat().map((workflow) => Workflows.worker(workflow))
        )
      ],
      { advance }
    )
  const resultOf = ({ workflow, key }) =>
    Effect.map(workflow.poll(key), (result) => Option.getOrThrow(result).exit?.value)

  clocked("drain goes through days of sleeps, each with one deadline", function* () {
    const [times, workflow] = [[], makeWorkflow()]
    yield* register(workflow, function* () {
      for (const day of [1, 2, 3]) {
        yield* DurableClock.sleep({ name: `day ${day}`, duration: "1 day" })
        yield* step(
          [],
          `note ${day}`,
          Effect.clockWith((clock) => Effect.sync(() => `${times.push(clock.currentTimeMillisUnsafe())}`))
        )
      }
      return "done"
    })
    const run = yield* start(workflow)
    yield* drain(workflow, "36 hours")
    expect(yield* resultOf(run)).toBeUndefined()
    yield* drain(workflow, "2 days")
    expect([yield* resultOf(run), times]).toEqual(["done", [86_400_000, 172_800_000, 259_200_000]])
  })

  clocked("a sleep of over a second frees its slot, but not inside an activity", function* () {
    const [events, workflow] = [[], makeWorkflow()]
    const sleep = (name) => Effect.as(DurableClock.sleep({ name, duration: "2 seconds" }), name)
    yield* register(workflow, function* () {
      return yield* Effect.andThen(step(events, "a", sleep("inside")), sleep("outside"))
    })
    const run = yield* start(workflow)
    yield* drain(workflow, "3 seconds")
    expect([(yield* find(run)).suspended, events]).toEqual([true, ["a"]])
  })

  for (const [signalAt, winner] of [
    ["1 hour", "yes"],
    ["3 hours", "late"]
  ]) {
    for (const order of ["first", "last"]) {
      clocked(`a race that is resumed late goes to "${winner}", with the timer ${order}`, function* () {
        const workflow = makeWorkflow()
        const effects = [Effect.as(DurableClock.sleep({ name: "limit", duration: "2 hours" }), "late"), approved]
        if (order === "last") effects.reverse()
        yield* register(workflow, function* () {
          return yield* DurableDeferred.raceAll({ name: "race", success: Schema.String, error: Schema.String, effects })
        })
        const run = yield* start(workflow)
        yield* drain(workflow)
        yield* Effect.all([TestClock.adjust(signalAt), approve(run), TestClock.adjust("1 day"), drain(workflow)])
        expect(yield* resultOf(run)).toBe(winner)
      })
    }
  }

  clocked("a child that has been pruned does not run again, and a key is free after its retention", function* () {
    const [events, workflow, child] = [[], makeWorkflow(), makeWorkflow()]
    yield* register(child, function* () {
      return yield* step(events, "child")
    })
    yield* register(workflow, function* () {
      return (yield* child.execute(one)) + (yield* approved)
    })
    const run = yield* start(workflow)
    yield* drain([workflow, child], "8 days")
    expect(yield* stored({ name: child._tag })).toEqual([])
    yield* Effect.andThen(approve(run), drain([workflow, child]))
    expect([yield* resultOf(run), events]).toEqual(["childyes", ["child"]])
    yield* Effect.andThen(start(child), drain(child))
    expect(events).toEqual(["child", "child"])
  })

  clocked("every attempt is in the trace that started the run", function* () {
    const [traces, workflow] = [[], makeWorkflow()]
    const note = (name) =>
      step(
        [],
        name,
        Effect.map(Effect.orDie(Effect.currentSpan), ({ traceId }) => `${traces.push(traceId)}`)
      )
    yield* register(workflow, function* () {
      return yield* note("a").pipe(Effect.andThen(approved), Effect.andThen(note("b")))
    })
    const traced = Effect.withTracer(Tracer.make({ span: (options) => new Tracer.NativeSpan(options) }))
    const [run, { traceId }] = yield* traced(
      Effect.withSpan(Effect.all([start(workflow), Effect.currentSpan]), "request")
    )
    yield* traced(Effect.all([drain(workflow), approve(run), drain(workflow)]))
    expect(traces).toEqual([traceId, traceId])
  })
})
