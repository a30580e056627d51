// Each way in which an attempt at a run can end, and what becomes of its job.
import { Cause, Effect, Exit, Fiber, Layer, Schedule, Schema } from "effect"
import { Activity, DurableDeferred, Workflow, WorkflowEngine } from "effect/workflow"
import { JobStore, MemoryStore, StoreError, WorkerConfig } from "millrace"
import { Workflows } from "millrace/workflow"
import { expect, it } from "vitest"
import { ended, eventually, makeGate, makeJob, runWith, stored, work } from "../engine/support.js"
import {
  admin,
  approval,
  approve,
  approved,
  entriesOf,
  exitOf,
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

const quickRetries = (workflow) => workflow.annotate(Workflows.Options, { backoff: Schedule.spaced(10) })
/** Does `first` the first time, and then succeeds. */
const once = (first) => {
  let done = false
  return Effect.suspend(() => (done ? Effect.succeed("ok") : ((done = true), first)))
}

onEachEngine((test) => {
  test("a failure ends in history, frees its key, cancels what is after it, and is not retried", function* () {
    const events = []
    const workflow = makeWorkflow().annotate(Workflows.Options, { perKey: { key: () => "k", ordered: true } })
    const [first, second] = [yield* start(workflow), yield* start(workflow, { id: "2" })]
    const follower = makeJob({}, "follower")
    yield* follower.enqueue("x", { after: [first.id] })
    yield* host(workflow, function* ({ id }) {
      return id === "1" ? yield* Effect.andThen(undoable(events, "a"), Effect.fail("no")) : "fine"
    })
    expect([yield* exitOf(first), yield* exitOf(second)]).toEqual([Exit.fail("no"), Exit.succeed("fine")])
    expect(yield* ended(follower)).toEqual(["cancelled/0"])
    expect(yield* admin(({ job }) => job(first.id))).toMatchObject({ state: "failed", error: "no" })
    const { queues } = yield* admin(({ status }) => status)
    expect(queues[0].jobs.find(({ name }) => name === workflow._tag)).toMatchObject({
      completed: 1,
      failed: 1,
      dead: 0
    })
    expect((yield* Effect.flip(admin(({ retry }) => retry(first.id))))._tag).toBe("Refused")
    expect(yield* Effect.flip(workflow.execute(one))).toBe("no")
    expect(events).toEqual(["a", "undo a"])
  })

  test("an interrupt, also one of the run's own, ends as cancelled after compensation", function* () {
    const [events, workflow] = [[], makeWorkflow()]
    yield* host(workflow, function* ({ id }) {
      yield* undoable(events, id)
      return yield* id === "1" ? approved : Effect.interrupt
    })
    const run = yield* start(workflow)
    yield* Effect.andThen(reaches(run, "suspended"), workflow.interrupt(run.key))
    yield* reaches(run, "cancelled")
    yield* reaches(yield* start(workflow, { id: "2" }), "cancelled")
    expect(events).toEqual(["1", "undo 1", "2", "undo 2"])
  })

  test("SuspendOnFailure is a dead letter, which its caller waits through", function* () {
    const [workflow, flaky] = [makeWorkflow().annotate(Workflow.SuspendOnFailure, true), once(Effect.fail("no"))]
    yield* host(workflow, function* () {
      return yield* step([], "a", flaky)
    })
    const run = yield* start(workflow)
    const caller = yield* Effect.forkChild(workflow.execute(one))
    expect((yield* reaches(run, "dead")).reason).toBe("The run is suspended on a failure: no")
    yield* admin(({ retry }) => retry(run.id))
    expect(yield* eventually(() => caller.pollUnsafe())).toEqual(Exit.succeed("ok"))
  })

  test("a failure in a race is a dead letter if no branch can win, and otherwise a warning", function* (logs) {
    const workflow = makeWorkflow().annotate(Workflow.SuspendOnFailure, true)
    yield* host(workflow, function* ({ id }) {
      const effects = [step([], "a", Effect.fail("no")), id === "open" ? approved : step([], "b", Effect.fail("no"))]
      return yield* DurableDeferred.raceAll({ name: "race", success: Schema.String, error: Schema.String, effects })
    })
    expect((yield* reaches(yield* start(workflow), "dead")).reason).toBe("The run is suspended on a failure: no")
    yield* reaches(yield* start(workflow, { id: "open" }), "suspended")
    expect(logs.filter(({ text }) => text.includes("A step failed in a race, and the run waits: no"))).toHaveLength(1)
  })

  test("a caller learns that its run was purged, and does not start it again", function* () {
    const [events, workflow] = [[], makeWorkflow().annotate(Workflow.SuspendOnFailure, true)]
    const gate = makeGate()
    yield* host(workflow, function* () {
      return yield* step(events, "a", Effect.andThen(gate.open, Effect.fail("no")))
    })
    const caller = yield* Effect.forkChild(workflow.execute(one))
    yield* eventually(gate.isOpen)
    const { id } = yield* reaches({ workflow, key: yield* workflow.executionId(one) }, "dead")
    yield* admin(({ purge }) => purge(id))
    expect(Cause.squash((yield* eventually(() => caller.pollUnsafe())).cause).message).toContain("purged")
    expect(events).toEqual(["a"])
  })

  const outage = new StoreError({ message: "down", retryable: true })
  for (const [what, annotate, fault] of [
    ["a defect with CaptureDefects off", (flow) => flow.annotate(Workflow.CaptureDefects, false), new Error("bug")],
    ["a store's error", (flow) => flow, outage]
  ]) {
    for (const where of ["body", "activity", "race"]) {
      test(`${what} in the ${where} uses a retry, without compensation`, function* () {
        const [events, workflow, flaky] = [[], annotate(quickRetries(makeWorkflow())), once(Effect.die(fault))]
        const race = DurableDeferred.into(flaky, approval)
        yield* host(workflow, function* () {
          yield* undoable(events, "a")
          return yield* { body: flaky, activity: step([], "b", flaky), race }[where]
        })
        const run = yield* start(workflow)
        expect([yield* exitOf(run), events]).toEqual([Exit.succeed("ok"), ["a"]])
        expect((yield* admin(({ job }) => job(run.id))).errors).toHaveLength(1)
      })
    }
  }

  test("a time limit uses a retry, without compensation, even if a finalizer fails", function* () {
    const [events, workflow, gate] = [[], quickRetries(makeWorkflow()), makeGate()]
    const stuck = once(
      Effect.andThen(
        gate.open,
        Effect.onInterrupt(Effect.never, () => Effect.die("in a finalizer"))
      )
    )
    const body = function* () {
      return yield* Effect.andThen(undoable(events, "a"), stuck)
    }
    yield* host(workflow, body, { maxJobDuration: 1500 })
    expect([yield* exitOf(yield* start(workflow)), events]).toEqual([Exit.succeed("ok"), ["a"]])
  })

  test("a shutdown, in a step or in its compensation, repeats only what was unfinished", function* () {
    const [events, workflow] = [[], makeWorkflow()]
    const [stuck, stuckUndo] = [once(Effect.never), once(Effect.never)]
    yield* register(workflow, function* () {
      yield* undoable(events, "a", stuckUndo)
      yield* undoable(events, "b")
      return yield* Effect.andThen(step(events, "c", stuck), Effect.fail("no"))
    })
    const run = yield* start(workflow)
    for (const last of ["c", "undo a"]) {
      const { fiber } = yield* work(Workflows.worker(workflow))
      yield* Effect.andThen(
        eventually(() => events.at(-1) === last),
        Fiber.interrupt(fiber)
      )
    }
    yield* work(Workflows.worker(workflow))
    expect(yield* exitOf(run)).toEqual(Exit.fail("no"))
    expect(events).toEqual(["a", "b", "c", "c", "undo b", "undo a", "undo a"])
  })

  test("a cancel, of a run that waits or works, compensates nothing", function* () {
    const [events, workflow] = [[], makeWorkflow()]
    yield* host(workflow, function* ({ id }) {
      yield* undoable(events, id)
      return yield* id === "1" ? approved : step(events, "stuck", Effect.never)
    })
    const waiting = yield* start(workflow)
    yield* reaches(waiting, "suspended")
    const working = yield* start(workflow, { id: "2" })
    yield* eventually(() => events.includes("stuck"))
    yield* admin(({ cancel }) => cancel(waiting.id))
    yield* Effect.flatMap(workflow.executionId({ id: "2" }), (key) =>
      Effect.flatMap(WorkflowEngine.WorkflowEngine, (engine) => engine.interruptUnsafe(workflow, key))
    )
    for (const run of [waiting, working]) expect(Exit.hasInterrupts(yield* exitOf(run))).toBe(true)
    expect(events).toEqual(["1", "2", "stuck"])
  })

  const text = (name, value) => Activity.make({ name, success: Schema.String, execute: Effect.succeed(value) })
  const refusals = {
    "an activity's result that does not fit its schema": [
      text("b", 1),
      "The result of the activity 'b' cannot be stored"
    ],
    "an activity's result over 1 MiB": [text("b", "x".repeat(2 ** 20)), "the limit is 1 MiB"],
    "a result that does not fit the workflow's schema": [Effect.succeed(1), "The result of the run cannot be stored"],
    "an error that does not fit it": [Effect.fail(1), "The result of the run cannot be stored"],
    "a name with a NUL": [text("b\0", "x"), "must be at most 1,000 bytes, with no NUL"],
    "a wait for such a name": [DurableDeferred.await(DurableDeferred.make("b\0")), "with no NUL"],
    "a child's payload over 1 MiB": [makeWorkflow().execute({ id: "x".repeat(2 ** 20) }), "the limit is 1 MiB"],
    "a job's payload that does not fit": [makeJob().activity(1, { name: "b" }), "its payload is invalid"],
    "a wait inside a transaction": [Workflows.transactional(step([], "b", approved)), "inside a transaction"]
  }
  for (const [what, [effect, reason]] of Object.entries(refusals)) {
    test(`${what} is a dead letter, with the journal whole and no compensation`, function* () {
      const [events, workflow] = [[], makeWorkflow()]
      yield* host(workflow, function* () {
        yield* undoable(events, "a")
        return yield* Effect.catchDefect(effect, () => Effect.succeed("seen"))
      })
      const run = yield* start(workflow)
      expect((yield* reaches(run, "dead")).reason).toContain(reason)
      expect([events, yield* entriesOf(run)]).toEqual([["a"], ["step/1/a"]])
    })
  }

  test("an entry that no longer decodes is a dead letter, and the run goes on once the code fits again", function* () {
    const [events, workflow] = [[], makeWorkflow()]
    let success = Schema.String
    yield* host(workflow, function* () {
      yield* undoable(events, "a")
      yield* Activity.make({ name: "b", success, execute: Effect.succeed("text") })
      return yield* approved
    })
    const run = yield* start(workflow)
    yield* reaches(run, "suspended")
    success = Schema.Int
    yield* approve(run)
    expect((yield* reaches(run, "dead")).reason).toContain(
      "The stored result of the activity 'b' does not fit its schema"
    )
    success = Schema.String
    yield* workflow.resume(run.key)
    expect([yield* exitOf(run), events]).toEqual([Exit.succeed("yes"), ["a"]])
  })

  test("a job as a step has its own retries, is waited for while dead, and is enqueued once", function* () {
    const [workflow, job] = [makeWorkflow(), makeJob({ retries: 1 }, "charge")]
    let tries = 0
    const charge = WorkerConfig.make(job, (id) => (++tries < 3 ? Effect.fail("no") : Effect.succeed(`charged ${id}`)))
    yield* register(workflow, function* ({ id }) {
      return yield* Effect.orDie(job.activity(id, { name: "charge" }))
    })
    // One slot, so the run must give its own up.
    yield* work([Workflows.worker(workflow), charge], { concurrency: 1 })
    const run = yield* start(workflow)
    const [{ id }] = yield* eventually(Effect.map(stored(job), (jobs) => jobs[0]?.state === "dead" && jobs))
    expect((yield* admin(({ why }) => why(run.id))).reasons).toMatchObject([{ kind: "dead-job", jobs: [id] }])
    yield* admin(({ retry }) => retry(id))
    expect([yield* exitOf(run), yield* ended(job)]).toEqual([Exit.succeed("charged 1"), ["completed/1"]])
  })

  test("a job as a step fails the step if it is cancelled, and is cancelled by an interrupt", function* () {
    const [workflow, job] = [makeWorkflow(), makeJob({ queue: "unserved" }, "charge")]
    yield* host(workflow, function* ({ id }) {
      return yield* Effect.catch(job.activity(id, { name: "charge" }), ({ state }) => Effect.succeed(state))
    })
    const first = yield* start(workflow)
    yield* reaches(first, "suspended")
    yield* job.cancel((yield* stored(job))[0].id)
    expect(yield* exitOf(first)).toEqual(Exit.succeed("cancelled"))
    const second = yield* start(workflow, { id: "2" })
    yield* Effect.andThen(reaches(second, "suspended"), workflow.interrupt(second.key))
    expect(yield* ended(job)).toEqual(["cancelled/0", "cancelled/0"])
  })

  test("a run that has no body here waits, and one that was enqueued by hand dies", function* (logs) {
    const workflow = makeWorkflow()
    yield* work(Workflows.worker(workflow))
    const run = yield* start(workflow)
    yield* eventually(() => logs.some(({ text }) => text.includes("provide its toLayer")))
    yield* register(workflow, function* () {
      return "ok"
    })
    expect(yield* exitOf(run)).toEqual(Exit.succeed("ok"))
    const job = { queue: "default", name: workflow._tag, payload: '{"id":"2"}' }
    yield* JobStore.JobStore.use(({ producer }) => producer.enqueue([job]))
    expect(yield* ended({ name: workflow._tag })).toEqual(["completed/1", "dead/1"])
  })

  test("a caller gives up when its suspendedRetrySchedule ends", function* () {
    const workflow = makeWorkflow({ suspendedRetrySchedule: Schedule.recurs(1) })
    yield* host(workflow, function* () {
      return yield* approved
    })
    const caller = yield* Effect.forkChild(workflow.execute(one))
    expect(Cause.squash((yield* eventually(() => caller.pollUnsafe())).cause)).toContain(
      "suspendedRetrySchedule exhausted"
    )
  })
})

for (const [limit, steps, size] of [
  ["10,000 entries", 10_000, 1],
  ["32 MiB", 33, 1_000_000]
]) {
  it(`a journal past ${limit} is a dead letter, whole, with no compensation`, (context) =>
    runWith(
      Layer.provideMerge(Workflows.layer, MemoryStore.layer),
      function* () {
        const [events, workflow, value] = [[], makeWorkflow(), Effect.succeed("x".repeat(size))]
        yield* host(workflow, function* () {
          yield* undoable(events, "a")
          for (let n = 0; ; n++) yield* step([], `s${n}`, value)
        })
        const run = yield* start(workflow)
        expect((yield* reaches(run, "dead")).reason).toContain(`the limit of ${limit}`)
        expect([events, (yield* entriesOf(run)).length]).toEqual([["a"], size === 1 ? steps : steps + 1])
      },
      context
    ))
}

it("refuses a store that keeps no history", async () => {
  const layer = Layer.provide(Workflows.layer, MemoryStore.layerWith({ retention: 0 }))
  await expect(Effect.runPromise(Effect.provide(Effect.void, layer))).rejects.toThrow("retention above 0")
})
