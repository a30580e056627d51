// Runs beside other processes' transactions, in an order that the test decides. Only a PostgreSQL server has those.
import { Effect, Exit, Fiber, Layer } from "effect"
import { DurableDeferred } from "effect/workflow"
import { WorkerPool } from "millrace"
import { Workflows } from "millrace/workflow"
import { beforeAll, describe, expect, it } from "vitest"
import { eventually, makeGate, onPostgres, runWith } from "../engine/support.js"
import { sql } from "../store/backends.js"
import { blocked, lockWait, open } from "../store/interleave.js"
import { migratedDatabase, needs } from "../support/index.js"
import * as flow from "./support.js"

const { approval, approve, approved, exitOf, host, makeWorkflow, one, reaches, register, start, step } = flow
const together = (effects) => Effect.all(effects, { concurrency: "unbounded" })
const numbered = (count) => Array.from({ length: count }, (_, n) => ({ id: `n${n}` }))

/** Changes one of the store's functions until the test ends. */
const rewrite = Effect.fnUntraced(function* (name, pattern, replacement) {
  const [[source]] = yield* sql(`select pg_get_functiondef('millrace.${name}'::regproc)`)
  expect(source).toMatch(pattern)
  yield* Effect.acquireRelease(sql(source.replace(pattern, replacement)), () => Effect.orDie(sql(source)))
})

/** Each adds a statement at one moment of a suspend. */
const moments = {
  "before it locks the job": (pause) =>
    rewrite("settle", /\bbegin\b/, `begin if p_others::text like '%Suspended%' then ${pause} end if;`),
  "before it looks in the journal": (pause) => rewrite("suspend", /where id = p_id;/, `$& ${pause}`),
  "after it has looked": (pause) => rewrite("suspend", /end if;/, `$& ${pause}`)
}

/** Each removes a rule, and names the moment at which a wake-up is then lost. */
const rules = {
  "with both rules": { remove: Effect.void },
  "unless suspend looks in the journal": {
    remove: Effect.suspend(() => rewrite("suspend", /perform \S+\.resume\(p_id\);/, "null;")),
    lostAt: "before it locks the job"
  },
  "unless a locked job's note is kept": {
    remove: Effect.suspend(() => rewrite("wake_runs", /again_in := 25;\s+continue;/, "null;")),
    lostAt: "after it has looked"
  }
}

/** The run has what it waits for, and nothing is left that would wake it. */
const isStuck = ({ id }) =>
  Effect.map(
    sql(`select from millrace.waiting join millrace.journal on job_id = id and journal.name = any (waits)
         where id = ${id} and stage = 'blocked' and not exists (select from millrace.wake where job_id = id)`),
    (rows) => rows.length > 0
  )

/** Works a workflow that waits for a signal or a child. The child has a pool of its own, and ends after `beforeEnd`. */
const hostWaiter = Effect.fnUntraced(function* (awaited, beforeEnd) {
  const [Parent, Child] = [makeWorkflow(), makeWorkflow().annotate(Workflows.Options, { queue: "children" })]
  yield* register(Parent, function* (payload) {
    return yield* awaited === "signal" ? approved : Child.execute(payload)
  })
  yield* register(Child, function* () {
    return yield* Effect.as(beforeEnd, "yes")
  })
  // No poll comes in time to hide a lost hint.
  const options = { gracefulShutdownTimeout: 0, pollInterval: "10 minutes" }
  const pool = (queue, workflow) => WorkerPool.named(queue, [Workflows.worker(workflow)], options)
  yield* Effect.forkScoped(WorkerPool.run([pool("default", Parent), pool("children", Child)]))
  return Parent
})

describe.runIf(needs("postgres"))("a run on PostgreSQL", () => {
  let url
  beforeAll(async () => {
    url = await migratedDatabase()
  })
  const test = (name, body) =>
    it(name, (context) => runWith(Layer.provideMerge(Workflows.layer, onPostgres(url)), body, context))

  for (const awaited of ["signal", "child"]) {
    describe(`whose ${awaited} comes during its suspend`, () => {
      for (const [rule, { remove, lostAt }] of Object.entries(rules)) {
        for (const moment of lostAt ? [lostAt] : Object.keys(moments)) {
          test(lostAt ? `is stuck ${rule}` : `is woken, if that is ${moment}`, function* () {
            yield* Effect.andThen(remove, moments[moment]("perform pg_advisory_xact_lock_shared(1);"))
            const childMayEnd = makeGate()
            const Waiter = yield* hostWaiter(awaited, childMayEnd.opened)
            const pause = yield* open(sql("select pg_advisory_xact_lock(1)::text"))
            const run = yield* Effect.tap(start(Waiter), lockWait)
            yield* awaited === "signal" ? approve(run) : childMayEnd.open
            yield* eventually(Effect.map(flow.entriesOf(run), (names) => names.some((n) => /^(signal|ended)/.test(n))))
            // As a claim in another process does.
            yield* sql("select from millrace.follow_up()")
            yield* pause.commit()
            if (lostAt) return yield* eventually(isStuck(run))
            expect(yield* exitOf(run)).toEqual(Exit.succeed("yes"))
          })
        }
      }

      test("is woken, among many that race a slow suspend", function* () {
        yield* moments["after it has looked"]("perform pg_sleep(0.002);")
        const Waiter = yield* hostWaiter(awaited, Effect.sleep(5))
        yield* Effect.forkScoped(Effect.forever(Effect.delay(sql("select from millrace.follow_up()"), 2)))
        const race = Effect.fnUntraced(function* (payload, n) {
          const run = yield* start(Waiter, payload)
          if (awaited === "signal") yield* Effect.delay(approve(run), 3 * (n % 20))
          return yield* Waiter.execute(payload)
        })
        expect(yield* Effect.forEach(numbered(100), race, { concurrency: 10 })).toEqual(Array(100).fill("yes"))
      })
    })
  }

  for (const when of ["before", "after"]) {
    test(`hears a signal that an open REPEATABLE READ transaction sends ${when} it suspends`, function* () {
      const [Flow, gate] = [makeWorkflow(), makeGate()]
      yield* host(Flow, function* () {
        return yield* Effect.andThen(gate.opened, approved)
      })
      const run = yield* Effect.tap(start(Flow), (run) => reaches(run, "running"))
      const outsider = yield* open(when === "before" ? approve(run) : sql("select 1"), "repeatable read")
      yield* Effect.andThen(gate.open, reaches(run, "suspended"))
      expect(yield* outsider.commit(when === "after" ? approve(run) : Effect.void)).toEqual(Exit.void)
      expect(yield* exitOf(run)).toEqual(Exit.succeed("yes"))
    })
  }

  for (const [end, winner] of [
    ["commits", "outsider"],
    ["rolls back", "own"]
  ]) {
    const finish = (outsider) => (end === "commits" ? outsider.commit() : outsider.rollBack)

    test(`that completes its own deferred waits alone for an outsider's transaction, which ${end}`, function* () {
      const [Flow, gate] = [makeWorkflow(), makeGate()]
      yield* host(Flow, function* () {
        yield* gate.opened
        yield* DurableDeferred.into(step([], "own"), approval)
        return yield* step([], "last", approved)
      })
      const [run, ...others] = yield* Effect.forEach([one, ...numbered(8)], (payload) => start(Flow, payload))
      const outsider = yield* open(approve(run, "outsider"))
      yield* Effect.andThen(gate.open, lockWait)
      expect(yield* Effect.forEach(others, exitOf)).toEqual(others.map(() => Exit.succeed("own")))
      yield* finish(outsider)
      expect(yield* exitOf(run)).toEqual(Exit.succeed(winner))
    })

    test(`starts once, and waits alone, if its key is in an outsider's transaction, which ${end}`, function* () {
      const [Flow, events] = [makeWorkflow(), []]
      yield* host(Flow, function* ({ id }) {
        return yield* step(events, id)
      })
      const outsider = yield* open(Flow.execute(one, { discard: true }))
      const payloads = numbered(20).toSpliced(10, 0, one)
      const fibers = yield* Effect.forEach(payloads, (payload) => Effect.forkChild(Flow.execute(payload)))
      yield* Fiber.joinAll(fibers.toSpliced(10, 1))
      expect(events).toHaveLength(20)
      yield* finish(outsider)
      expect([yield* Fiber.join(fibers[10]), events.length]).toEqual(["1", 21])
    })

    test(`whose early signal is in an open transaction starts when that ${end}`, function* () {
      const Flow = makeWorkflow()
      yield* host(Flow, function* () {
        return yield* approved
      })
      const outsider = yield* open(approve({ workflow: Flow, key: yield* Flow.executionId(one) }, "outsider"))
      const starting = yield* blocked(start(Flow))
      yield* finish(outsider)
      const run = yield* Effect.tap(Fiber.join(starting), (run) => approve(run, "own"))
      expect(yield* exitOf(run)).toEqual(Exit.succeed(winner))
    })
  }

  test("is neither started nor signalled by a transaction that rolls back", function* () {
    const Flow = makeWorkflow()
    yield* host(Flow, function* () {
      return yield* approved
    })
    const run = yield* Effect.tap(start(Flow), (run) => reaches(run, "suspended"))
    const outsider = yield* open(Effect.andThen(approve(run, "undone"), start(Flow, { id: "undone" })))
    yield* outsider.rollBack
    expect(yield* together([flow.find(outsider.value), flow.entriesOf(run)])).toEqual([undefined, []])
    yield* approve(run)
    expect(yield* exitOf(run)).toEqual(Exit.succeed("yes"))
  })
})
