// Claims that start at a bookmark, while an old snapshot keeps finished rows in the indexes, and what commits behind it.
import { Effect } from "effect"
import { describe, expect } from "vitest"
import { needs } from "../support/index.js"
import { backends, sql } from "./backends.js"
import { testsOn } from "./harness.js"
import { open, slowSearches } from "./interleave.js"
import * as op from "./operations.js"

const ordered = { key: "k", ordered: true }
const inOrder = { limits: { ordered: true } }
const ofTenant = { buckets: { tenant: "t" } }
const byTenant = { limits: { shared: { tenant: { by: true, maxConcurrency: 1 } } } }

const claim = (request) => op.claim({ ...request, resume: true })

/** Completes jobs until a claim finds none. Gives their labels. */
const drain = Effect.fnUntraced(function* (request) {
  const labels = []
  for (let jobs; (jobs = yield* claim(request)).length > 0; yield* op.settleAll(jobs)) labels.push(...op.labels(jobs))
  return labels
})

/** Moves the bookmarks on, past jobs with these fields. */
const pass = Effect.fnUntraced(function* (fields, request) {
  yield* op.enqueueAll(op.many(12, fields))
  expect(yield* drain(request)).toHaveLength(12)
})

describe.runIf(needs("postgres"))("under an old snapshot", () => {
  const onPostgres = testsOn(backends.PostgreSQL)
  const test = (title, body) =>
    onPostgres(title, function* () {
      const snapshot = yield* open(sql("select 1"), "repeatable read")
      yield* op.betweenRewinds(Effect.gen(body))
      yield* snapshot.commit()
    })

  for (const [what, fields, request] of [
    ["an ordered key", ordered, inOrder],
    ["a limited key", { key: "k" }, { limits: { keyMaxConcurrency: 1 } }],
    ["a tenant", ofTenant, byTenant],
    ["a tenant's ordered key", { ...ofTenant, ...ordered }, { limits: { ...byTenant.limits, ordered: true } }]
  ]) {
    test(`a job of ${what} that commits late, or is more urgent, is the next to start`, function* () {
      const late = yield* open(op.enqueue("late", fields))
      yield* pass(fields, request)
      expect(yield* sql("select from millrace.key_bookmark")).not.toEqual([])
      yield* op.enqueue("last", fields)
      yield* late.commit()
      yield* op.enqueue("urgent", { ...fields, priority: -1 })
      expect(yield* drain(request)).toEqual(["urgent", "late", "last"])
    })
  }

  test("a key whose only job commits late gets its turn", function* () {
    const late = yield* open(op.enqueue("late", { ...ordered, key: "other" }))
    yield* pass(ordered, inOrder)
    yield* late.commit()
    expect(yield* drain(inOrder)).toEqual(["late"])
  })

  test("an ordered key waits for a delayed job that commits late, and for a retry", function* () {
    const late = yield* open(op.enqueueAll([op.job("late", { ...ordered, ...ofTenant, delay: 1_000 })]))
    yield* pass(ordered, inOrder)
    yield* Effect.andThen(op.enqueue("last", ordered), late.commit())
    expect(yield* claim(inOrder)).toEqual([])
    yield* op.advance(1_000)
    yield* op.settleAll(yield* claim(inOrder), op.retry(0))
    expect(yield* drain(inOrder)).toEqual(["late", "last"])
  })

  test("a job that has been running all along still counts against its key and its tenant", function* () {
    const request = { limits: { ...byTenant.limits, keyMaxConcurrency: 1 } }
    yield* op.enqueueAll([op.job("of the key", { key: "k" }), op.job("of the tenant", ofTenant)])
    const running = yield* claim(request)
    expect(running).toHaveLength(2)
    yield* op.enqueueAll([op.job("next", { key: "k" }), op.job("next", ofTenant)])
    yield* pass({ key: "other", buckets: { tenant: "other" } }, request)
    yield* op.settleAll(running)
    expect(yield* drain(request)).toEqual(["next", "next"])
  })

  test("an ack and a signal that commit late free what waits for them", function* () {
    const [child, run] = [yield* op.running("child"), yield* op.running("run")]
    yield* op.enqueue("parent", { after: [child.id] })
    yield* op.settle(run, op.suspended(["go"]))
    const late = yield* open(Effect.andThen(op.ack(child), op.signal(run.id, "go")))
    for (const key of ["a", "b", "c"])
      yield* op.settle(yield* op.running(key, { dedupe: { key, onConflict: "ignore" } }))
    yield* late.commit()
    yield* op.followUp
    expect(yield* sql("select stage::text from millrace.waiting")).toEqual([["ready"], ["ready"]])
  })

  onPostgres("jobs without keys keep to their priorities, and one behind a bookmark waits for a rewind", function* () {
    yield* slowSearches
    const late = yield* open(op.enqueue("late"))
    const dueIn = yield* op.betweenRewinds(
      Effect.gen(function* () {
        for (const priority of [0, 2]) yield* pass({ priority }, { slots: 2 })
        yield* op.enqueueAll([3, 2, 1, 0, -1].map((priority) => op.job(priority, { priority })))
        expect(yield* drain({ slots: 2 })).toEqual([-1, 0, 1, 2, 3])
        yield* late.commit()
        return yield* op.dueIn({ resume: true })
      })
    )
    expect(dueIn).toBeLessThan(2_001)
    expect(yield* op.claimLabels()).toEqual(["late"])
  })
})
