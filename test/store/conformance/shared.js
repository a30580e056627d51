// Limits that span job names and queues, and differ by key.
import { Effect } from "effect"
import { expect } from "vitest"
import * as op from "../operations.js"

const whole = (limits) => ({ shared: { crm: { by: false, ...limits } } })
const byTenant = (limits, more) => ({ shared: { tenant: { by: true, ...limits } }, ...more })
const of = (tenant, labels, fields) => labels.map((label) => op.job(label, { buckets: { tenant }, ...fields }))

/** Claims as a pool does: again at once, for as long as the store says that more is due. */
const claimAll = Effect.fnUntraced(function* (request) {
  const taken = []
  for (let round = 0, dueIn = 0; dueIn <= 0 && round < 20; round++) {
    const answer = yield* op.settleAndClaim([], request)
    taken.push(...op.claimed(answer))
    dueIn = answer.dueIn
  }
  return taken
})
const labelsOf = (request) => Effect.map(claimAll(request), (jobs) => op.labels(jobs).toSorted())

export default (test) => {
  test("a limit counts every name and queue that has it", function* () {
    const limits = whole({ maxConcurrency: 3 })
    yield* op.enqueueAll([op.job("a"), op.job("b", { name: "b" }), ...op.many(3, { name: "c", queue: "r" })])
    const other = { queue: "r", names: { c: { limits } } }
    const first = yield* claimAll({ names: { a: { limits }, b: { limits } } })
    expect([first.length, yield* labelsOf(other)]).toEqual([2, [0]])
    yield* op.settle(first[0], op.retry(60_000))
    expect(yield* labelsOf(other)).toEqual([1])
  })

  test("two names in one claim do not pass a rate together", function* () {
    const limits = whole({ maxPerSecond: 3 })
    const request = { names: { a: { limits }, b: { limits } } }
    yield* op.enqueueAll([...op.many(5), ...op.many(5, { name: "b" })])
    expect(yield* claimAll(request)).toHaveLength(3)
    expect(yield* op.dueIn(request)).toBeGreaterThan(1000)
    yield* op.advance(1100)
    expect(yield* claimAll(request)).toHaveLength(3)
  })

  test("the name that has waited longest gets the next room, unless it does not come", function* () {
    const limits = whole({ maxConcurrency: 1 })
    const [a, b] = [
      { limits, slots: 1 },
      { queue: "r", slots: 1, names: { b: { limits } } }
    ]
    yield* op.enqueueAll([...op.many(3), ...op.many(3, { name: "b", queue: "r" })])
    const first = yield* op.claim(a)
    expect(yield* op.claim(b)).toEqual([])
    yield* op.settleAll(first)
    expect(yield* op.claim(a)).toEqual([])
    yield* op.settleAll(yield* op.claim(b))
    expect([(yield* op.states("b"))[0], yield* op.claim(b)]).toEqual(["completed", []])
    yield* op.advance(300)
    expect(yield* op.claimLabels(b)).toEqual([1])
  })

  test("a tenant at its limit delays no other, keeps its order, and uses no attempt", function* () {
    const request = { limits: byTenant({ maxConcurrency: 2 }), slots: 5 }
    yield* op.enqueueAll(
      of(
        "big",
        Array.from({ length: 30 }, (_, n) => `big ${n}`)
      )
    )
    yield* op.enqueueAll(of("small", ["small"], { dedupe: { key: "d", onConflict: "ignore" } }))
    const running = yield* claimAll(request)
    expect(op.labels(running).toSorted()).toEqual(["big 0", "big 1", "small"])
    yield* op.settleAll(running)
    const next = yield* claimAll(request)
    expect([op.labels(next), next.map(({ attempts }) => attempts)]).toEqual([
      ["big 2", "big 3"],
      [0, 0]
    ])
    expect(yield* op.backlog).toMatchObject([{ ready: 26, blocked: 0 }])
  })

  test("jobs with no key under a limit share one bucket, and delayed ones count when they are due", function* () {
    const request = { limits: byTenant({ maxConcurrency: 1 }) }
    yield* op.enqueueAll([op.job("old 1"), op.job("old 2"), ...of("t", ["t 1", "t 2"], { delay: 100 })])
    expect(yield* labelsOf(request)).toEqual(["old 1"])
    yield* op.advance(100)
    expect(yield* labelsOf(request)).toEqual(["t 1"])
  })

  test("a worker that does not have the limit takes the jobs", function* () {
    yield* op.enqueueAll(of("t", ["1", "2", "3"]))
    expect(yield* labelsOf({})).toEqual(["1", "2", "3"])
  })

  test("a job takes from none of its limits until all allow", function* () {
    const shared = { crm: { by: false, maxPerMinute: 2 }, tenant: { by: true, maxConcurrency: 1 } }
    const request = { limits: { shared, keyMaxPerMinute: 1 } }
    yield* op.enqueueAll(["k", "l", "m"].flatMap((key) => of("t", [key], { key })))
    const [first, ...others] = yield* claimAll(request)
    expect(others).toEqual([])
    yield* op.settle(first)
    const second = yield* claimAll(request)
    yield* op.settleAll(second)
    expect([second.length, yield* claimAll(request)]).toEqual([1, []])
  })

  test("an ordered key keeps its order across tenants, and its backlog takes no room from other keys", function* () {
    const request = { limits: byTenant({ maxConcurrency: 2 }, { ordered: true }) }
    const key = (name) => ({ key: name, ordered: true })
    yield* op.enqueueAll([
      ...of("t", ["k1", "k2", "k3"], key("k")),
      ...of("t", ["l1"], key("l")),
      ...of("t", ["m1"], key("m")),
      ...of("u", ["m2"], key("m"))
    ])
    const running = yield* claimAll(request)
    expect(op.labels(running).toSorted()).toEqual(["k1", "l1"])
    const order = []
    for (let jobs = running; jobs.length > 0; jobs = yield* claimAll(request)) {
      order.push(...op.labels(jobs))
      yield* op.settleAll(jobs)
    }
    expect(["k", "m"].map((name) => order.filter((label) => label[0] === name).join())).toEqual(["k1,k2,k3", "m1,m2"])
  })

  test("a tenant's stored limits apply at once, join a transaction, and can be cleared", function* () {
    const request = { limits: byTenant({ maxPerMinute: 1 }) }
    const set = (limits) => op.store(({ producer }) => producer.setBucket("tenant\nt", limits))
    yield* op.enqueueAll([...of("t", ["1", "2", "3", "4"]), ...of("u", ["5", "6"])])
    expect(yield* labelsOf(request)).toEqual(["1", "5"])
    yield* op.rolledBack(set({ maxPerMinute: 9 }))
    expect(yield* labelsOf(request)).toEqual([])
    yield* set({ maxPerMinute: 3 })
    expect(yield* labelsOf(request)).toEqual(["2", "3"])
    const [{ id }] = (yield* op.list()).filter(({ payload }) => payload === '"4"')
    const { fullBuckets } = yield* op.store(({ admin }) => admin.obstacles(id, request.limits))
    expect(fullBuckets).toMatchObject([{ limit: "tenant", key: "t", opensAt: { _tag: "Utc" } }])
    yield* Effect.andThen(set(undefined), op.advance(61_000))
    expect(yield* labelsOf(request)).toEqual(["4", "6"])
  })
}
