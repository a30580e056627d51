// One table of small workflows gives the same results on Effect's memory engine and on each store.
import { Cause, Duration, Effect, Exit, Fiber, Layer, Option, Schedule, Schema } from "effect"
import { PersistedQueue } from "effect/persistence"
import { Activity, DurableClock, DurableDeferred, DurableQueue, Workflow, WorkflowEngine } from "effect/workflow"
import { Workflows } from "millrace/workflow"
import { describe, expect, it } from "vitest"
import { eventually, runWith, work } from "../engine/support.js"
import { approval, approve, approved, makeWorkflow, one, onEachEngine, register, step, undoable } from "./support.js"

const nap = (name, duration = 20) => DurableClock.sleep({ name, duration, inMemoryThreshold: Duration.zero })
const race = (...effects) =>
  DurableDeferred.raceAll({ name: "race", success: Schema.String, error: Schema.String, effects })
const suspended = ({ workflow, key }) =>
  eventually(Effect.map(workflow.poll(key), (result) => Option.getOrUndefined(result)?._tag === "Suspended"))
const interrupt = (run) => Effect.andThen(suspended(run), run.workflow.interrupt(run.key))
const resume = (run) => Effect.andThen(suspended(run), run.workflow.resume(run.key))
const failFirst = (events) => Effect.suspend(() => (events.length === 1 ? Effect.fail("no") : Effect.succeed("ok")))
const approveLater = (run) => Effect.andThen(suspended(run), approve(run))
const Doubling = DurableQueue.make({
  name: "doubling",
  payload: { text: Schema.String },
  success: Schema.String,
  idempotencyKey: ({ text }) => text
})

/** `body` and `child` are given a list for events. `outside` runs beside the workflow. */
const cases = {
  "activities in turn": {
    *body(events) {
      return (yield* step(events, "a")) + (yield* step(events, "b"))
    },
    expected: ["ab", "a", "b"]
  },
  "a sleep between activities": {
    *body(events) {
      yield* step(events, "a")
      yield* nap("nap")
      yield* DurableClock.sleep({ name: "short", duration: 5 })
      return yield* step(events, "b")
    },
    expected: ["b", "a", "b"]
  },
  "a failure that is caught, and replayed": {
    *body(events) {
      const error = yield* Effect.flip(step(events, "a", Effect.fail("no")))
      yield* nap("nap")
      return error
    },
    expected: ["no", "a"]
  },
  "a failure compensates in reverse, across a suspension": {
    *body(events) {
      yield* undoable(events, "a")
      yield* nap("nap")
      yield* undoable(events, "b")
      return yield* step(events, "c", Effect.fail("no"))
    },
    expected: ["failed: no", "a", "b", "c", "undo b", "undo a"]
  },
  "a defect compensates": {
    *body(events) {
      yield* undoable(events, "a")
      return yield* step(events, "b", Effect.die(new Error("broken")))
    },
    expected: ["died: broken", "a", "b", "undo a"]
  },
  "a deferred that is completed": {
    *body(events) {
      return (yield* step(events, "a")) + (yield* approved)
    },
    outside: approveLater,
    expected: ["ayes", "a"]
  },
  "a deferred that fails": {
    *body() {
      return yield* approved
    },
    outside: ({ workflow }) =>
      Effect.flatMap(DurableDeferred.tokenFromPayload(approval, { workflow, payload: one }), (token) =>
        DurableDeferred.fail(approval, { token, error: "refused" })
      ),
    expected: ["failed: refused"]
  },
  "a deferred that the run completes itself": {
    *body(events) {
      const both = [approved, DurableDeferred.into(step(events, "a"), approval)]
      return (yield* Effect.all(both, { concurrency: 2 })).join()
    },
    expected: ["a,a", "a"]
  },
  "a wait inside an activity": {
    *body(events) {
      return yield* step([], "outer", Effect.andThen(step(events, "inner"), approved))
    },
    outside: approveLater,
    expected: ["yes", "inner"]
  },
  "a race that a signal wins": {
    *body(events) {
      const winner = yield* race(Effect.as(nap("limit", "1 day"), "late"), approved)
      yield* nap("nap")
      return yield* step(events, winner)
    },
    outside: approveLater,
    expected: ["yes", "yes"]
  },
  "a race that a timer wins": {
    *body() {
      return yield* race(approved, Effect.as(nap("limit"), "late"))
    },
    expected: ["late"]
  },
  "a race with a branch that is not durable": {
    *body(events) {
      return yield* race(approved, Effect.andThen(step(events, "a"), Effect.never))
    },
    outside: (run, events) =>
      Effect.andThen(
        eventually(() => events.length),
        approve(run)
      ),
    expected: ["yes", "a"]
  },
  "a race of activities": {
    *body(events) {
      const winner = yield* Activity.raceAll("race", [step(events, "slow", Effect.never), step(events, "quick")])
      yield* nap("nap")
      return winner
    },
    expected: ["quick", "slow", "quick"]
  },
  "sleeps side by side": {
    *body(events) {
      const branch = (name, millis) => Effect.andThen(nap(name, millis), step(events, name))
      return (yield* Effect.all([branch("b", 300), branch("a", 10)], { concurrency: 2 })).join()
    },
    expected: ["b,a", "a", "b"]
  },
  "retries of an activity, with a schedule": {
    *body(events) {
      const flaky = Activity.CurrentAttempt.use((n) => (n < 3 ? Effect.fail("no") : Effect.succeed(`try ${n}`)))
      const result = yield* Activity.retry(step(events, "a", flaky), { schedule: Schedule.spaced(5) })
      yield* nap("nap")
      return result
    },
    expected: ["try 3", "a", "a", "a"]
  },
  "a name that is used again": {
    *body(events) {
      return (yield* step(events, "a", Effect.succeed("1"))) + (yield* step(events, "a", Effect.succeed("2")))
    },
    expected: ["11", "a"]
  },
  "children side by side": {
    *body(_, child) {
      return (yield* Effect.forEach(["x", "y", "z"], (id) => child.execute({ id }), { concurrency: 3 })).join()
    },
    *child(_, id) {
      return yield* Effect.as(nap("nap"), id)
    },
    expected: ["x,y,z"]
  },
  "a child that fails": {
    *body(events, child) {
      yield* undoable(events, "a")
      return yield* child.execute(one)
    },
    *child(events) {
      yield* undoable(events, "b")
      return yield* Effect.fail("no")
    },
    expected: ["failed: no", "a", "b", "undo b", "undo a"]
  },
  "an interrupt compensates": {
    *body(events) {
      yield* undoable(events, "a")
      return yield* Effect.andThen(approved, step(events, "b"))
    },
    outside: interrupt,
    expected: ["interrupted", "a", "undo a"]
  },
  "an interrupt reaches a child": {
    *body(_, child) {
      return yield* child.execute(one)
    },
    *child(events) {
      return yield* Effect.andThen(undoable(events, "a"), approved)
    },
    outside: (run, events) =>
      Effect.all([eventually(() => events.length), interrupt(run), eventually(() => events.length === 2)]),
    expected: ["interrupted", "a", "undo a"]
  },
  "SuspendOnFailure, and resume": {
    annotate: [Workflow.SuspendOnFailure, true],
    *body(events) {
      yield* undoable(events, "a")
      return yield* step(
        events,
        "b",
        Effect.suspend(() => (events.length < 3 ? Effect.fail("no") : Effect.succeed("b")))
      )
    },
    outside: resume,
    expected: ["b", "a", "b", "b"]
  },
  "SuspendOnFailure in the only branch of a race, and resume": {
    annotate: [Workflow.SuspendOnFailure, true],
    *body(events) {
      return yield* race(step(events, "a", failFirst(events)))
    },
    outside: resume,
    expected: ["ok", "a", "a"]
  },
  "SuspendOnFailure in a race that a signal can still win": {
    annotate: [Workflow.SuspendOnFailure, true],
    *body() {
      return yield* race(step([], "a", Effect.fail("no")), approved)
    },
    outside: approveLater,
    expected: ["yes"]
  },
  "SuspendOnFailure in a race with a timer, and resume": {
    annotate: [Workflow.SuspendOnFailure, true],
    *body(events) {
      return yield* race(step(events, "a", failFirst(events)), Effect.as(nap("limit", "1 day"), "late"))
    },
    outside: resume,
    expected: ["ok", "a", "a"]
  },
  "SuspendOnFailure in a deferred that the run completes, and resume": {
    annotate: [Workflow.SuspendOnFailure, true],
    *body(events) {
      return yield* DurableDeferred.into(step(events, "a", failFirst(events)), approval)
    },
    outside: resume,
    expected: ["ok", "a", "a"]
  },
  "a resume that ends no wait": {
    *body(events) {
      events.push("pass")
      return (yield* step(events, "a")) + (yield* approved)
    },
    outside: (run, events) => Effect.all([resume(run), eventually(() => events.length === 3), approveLater(run)]),
    expected: ["ayes", "pass", "a", "pass", "pass"]
  },
  "a run that suspends itself, and resume": {
    *body(events) {
      if (events.push("pass") === 1) yield* Workflow.suspend(yield* WorkflowEngine.WorkflowInstance)
      return "ok"
    },
    outside: resume,
    expected: ["ok", "pass", "pass"]
  },
  "SuspendOnFailure, and interrupt": {
    annotate: [Workflow.SuspendOnFailure, true],
    *body(events) {
      return yield* Effect.andThen(undoable(events, "a"), step(events, "b", Effect.fail("no")))
    },
    outside: interrupt,
    expected: ["interrupted", "a", "b", "undo a"]
  },
  "a DurableQueue": {
    *body(events) {
      return yield* step(events, yield* DurableQueue.process(Doubling, { text: "a" }))
    },
    outside: () => Effect.forkScoped(DurableQueue.makeWorker(Doubling, ({ text }) => Effect.succeed(text + text))),
    expected: ["aa", "aa"]
  }
}

function summary(exit) {
  if (Exit.isSuccess(exit)) return exit.value
  if (Cause.hasInterruptsOnly(exit.cause)) return "interrupted"
  const error = Cause.squash(exit.cause)
  return Cause.hasDies(exit.cause) ? `died: ${error.message}` : `failed: ${error}`
}

function* check({ body, child: childBody, outside, annotate, expected }, startWorkers) {
  const events = []
  const [workflow, child] = [annotate ? makeWorkflow().annotate(...annotate) : makeWorkflow(), makeWorkflow()]
  const queues = yield* Layer.build(Layer.provide(PersistedQueue.layer, PersistedQueue.layerStoreMemory))
  yield* Effect.provideContext(
    register(workflow, () => body(events, child)),
    queues
  )
  yield* register(child, ({ id }) => childBody(events, id))
  yield* startWorkers([workflow, child])
  const caller = yield* Effect.forkChild(workflow.execute(one))
  const run = { workflow, key: yield* workflow.executionId(one) }
  if (outside) yield* Effect.provideContext(outside(run, events), queues)
  yield* eventually(() => caller.pollUnsafe())
  expect([summary(yield* Fiber.await(caller)), ...events]).toEqual(expected)
  expect(summary(Option.getOrThrow(yield* workflow.poll(run.key)).exit)).toBe(expected[0])
}

describe("on Effect's memory engine", () => {
  for (const [name, one] of Object.entries(cases)) {
    it(name, (context) => runWith(WorkflowEngine.layerMemory, () => check(one, () => Effect.void), context))
  }
})

onEachEngine((test) => {
  for (const [name, one] of Object.entries(cases)) {
    test(name, () => check(one, (workflows) => work(workflows.map((workflow) => Workflows.worker(workflow)))))
  }
})
