// Shared limits, versions and former names through the typed API and the engine, on each store.
import { Effect, Schema, Stream } from "effect"
import { SqlClient } from "effect/sql"
import { Admin, Job, JobStore, Limit, WorkerConfig, WorkerPool } from "millrace"
import { describe, expect, it } from "vitest"
import { eventually, makeGate, memoryTest, onEachStore, pass } from "../engine/support.js"

const payload = { tenant: Schema.String }
const by = ({ tenant }) => tenant
const echo = (job) => WorkerConfig.make(job, Effect.succeed)
const admin = (use) => Effect.provide(Admin.Admin.use(use), Admin.layer)
const reasonsOf = (id) => admin(({ why }) => Effect.map(why(id), ({ reasons }) => reasons))
const poolsOf = (...configs) => [
  WorkerPool.named(configs[0].job.queue, configs, { gracefulShutdownTimeout: 0, pollInterval: 60_000 })
]

/** Works the configs for as long as the body, a generator function, takes. */
const working = (configs, body) =>
  Effect.scoped(
    Effect.gen(function* () {
      yield* Effect.forkScoped(WorkerPool.run(poolsOf(...[configs].flat())))
      yield* eventually(Effect.map(WorkerPool.health, ({ ready }) => ready))
      return yield* Effect.gen(body)
    })
  )

const resultOf = (job, { id }) =>
  Effect.andThen(
    eventually(Effect.map(job.get(id), ({ state }) => state !== "waiting" && state !== "running")),
    job.await(id)
  )

/** Three releases of one job, each of which returns the payload that its handler was given. */
const releases = (name, options) => {
  const make = (fields, own) => Job.make(name, { payload: fields, result: Schema.Struct(fields), ...own, ...options })
  const upgrade = {
    1: ({ euros }) => ({ cents: euros.toFixed(2) * 100 }),
    2: (old) => ({ ...old, currency: "EUR" })
  }
  return [
    make({ euros: Schema.Number }),
    make({ cents: Schema.Number }, { version: 2, upgrade: { 1: upgrade[1] } }),
    make({ cents: Schema.Number, currency: Schema.String }, { version: 3, upgrade })
  ]
}

onEachStore((test, kind) => {
  test("a tenant's limit counts two names, is explained, and can be set and cleared", function* () {
    const Tenant = Limit.make("tenant", { maxConcurrency: 1 })
    const [a, b] = ["a", "b"].map((name) => Job.make(name, { payload, limits: [{ limit: Tenant, by }] }))
    const [started, gate] = [[], makeGate()]
    const handler = ({ tenant }) => Effect.suspend(() => (started.push(tenant), gate.opened))
    const configs = [a, b].map((job) => WorkerConfig.make(job, handler))
    const expectFull = Effect.fnUntraced(function* () {
      const job = yield* b.enqueue({ tenant: "acme" })
      expect(yield* reasonsOf(job.id)).toMatchObject([
        { kind: "shared-limit", message: 'The limit "tenant" has no room for "acme".' }
      ])
      return job
    })
    yield* working(configs, function* () {
      yield* a.enqueue({ tenant: "acme" })
      yield* eventually(() => started.length === 1)
      yield* Effect.ignore(
        JobStore.withTransaction(Effect.andThen(Tenant.set("acme", { maxConcurrency: 9 }), Effect.fail(1)))
      )
      yield* expectFull()
      yield* b.enqueue({ tenant: "other" })
      yield* eventually(() => started.length === 2)
      yield* Tenant.set("acme", { maxConcurrency: 9 })
      yield* eventually(() => started.length === 3)
      yield* Tenant.clear("acme")
      const last = yield* expectFull()
      expect(started).toEqual(["acme", "other", "acme"])
      yield* Effect.andThen(gate.open, resultOf(b, last))
      expect(yield* b.get(last.id)).toMatchObject({ attempts: 1, errors: [] })
    })
  })

  test("a newer job waits and says why, and older ones are upgraded, also as outcomes", function* () {
    const [v1, v2, v3] = releases("versioned")
    const newer = yield* v3.enqueue({ cents: 3, currency: "USD" })
    yield* working(echo(v2), function* () {
      expect(yield* resultOf(v2, yield* v1.enqueue({ euros: 1 }))).toEqual({ cents: 100 })
      expect(yield* reasonsOf(newer.id)).toMatchObject([{ kind: "version" }])
    })
    const old = yield* v1.enqueue({ euros: 2 })
    yield* working(echo(v3), function* () {
      expect(yield* resultOf(v3, newer)).toEqual({ cents: 3, currency: "USD" })
      expect(yield* resultOf(v3, old)).toEqual({ cents: 200, currency: "EUR" })
    })
    const { id } = yield* Job.make("parent").enqueue(undefined, { after: [old.id] })
    expect(yield* Stream.runCollect(v3.outcomes(id))).toMatchObject([{ payload: { cents: 200, currency: "EUR" } }])
  })

  test("an upgrade that throws makes its job dead, with its payload as it was", function* () {
    const [, v2] = releases("throwing")
    const job = yield* Job.make("throwing", { payload }).enqueue({ tenant: "t" })
    const { reason } = yield* working(echo(v2), function* () {
      return yield* Effect.flip(resultOf(v2, job))
    })
    expect(reason).toMatch(/upgrade\.1 .* threw: .*toFixed/)
    expect(yield* admin((it) => it.job(job.id))).toMatchObject({ state: "dead", version: 1, payload: { tenant: "t" } })
  })

  test("a job takes each former name in each former queue, where a pause holds", function* (logs) {
    const options = { payload, result: Schema.Struct(payload) }
    const charge = Job.make("charge", { ...options, formerly: [{ name: "pay" }, { queue: "billing" }] })
    const pay = Job.make("pay", { ...options, queue: "billing" })
    const olds = [pay, Job.make("pay", options), Job.make("charge", { ...options, queue: "billing" })]
    yield* admin(({ pause }) => pause("billing"))
    const jobs = yield* Effect.forEach(olds, (old) => old.enqueue({ tenant: "t" }))
    yield* working(echo(charge), function* () {
      yield* resultOf(olds[1], jobs[1])
      expect(yield* reasonsOf(jobs[0].id)).toMatchObject([{ kind: "paused" }])
      yield* admin(({ resume }) => resume("billing"))
      for (const [index, old] of olds.entries())
        for (const job of [old, charge]) expect(yield* resultOf(job, jobs[index])).toEqual({ tenant: "t" })
    })
    expect(logs.filter(({ level }) => level === "Warn")).toEqual([])
  })

  test("an override on a former name holds, and room passes from one queue to the other", function* () {
    const old = Job.make("slow", { queue: "before" })
    const job = Job.make("quick", { formerly: [{ name: "slow", queue: "before" }] })
    const [gate, started] = [makeGate(), []]
    const handler = (_, { id }) => Effect.suspend(() => (started.push(id), gate.opened))
    yield* admin(({ overrideLimits }) => overrideLimits("slow", { maxConcurrency: 1 }))
    yield* old.enqueue()
    yield* working(WorkerConfig.make(job, handler), function* () {
      yield* eventually(() => started.length)
      const next = yield* job.enqueue()
      yield* pass(300)
      expect(started).toHaveLength(1)
      yield* Effect.andThen(gate.open, resultOf(job, next))
    })
  })

  if (kind === "memory") return

  const enqueue = Effect.fnUntraced(function* (args) {
    const sql = yield* SqlClient.SqlClient
    return (yield* sql.unsafe(`select millrace.enqueue(${args})::text as id`))[0]
  })

  test("SQL enqueues in the declared queue, also under a former name, and must give the version", function* () {
    const [, v2] = releases("invoice", { queue: "invoices", formerly: [{ name: "bill" }] })
    yield* working(echo(v2), function* () {
      for (const name of ["invoice", "bill"]) {
        expect(yield* resultOf(v2, yield* enqueue(`'${name}', '{"euros": 1}', version => 1`))).toEqual({ cents: 100 })
        expect(yield* resultOf(v2, yield* enqueue(`'${name}', '{"cents": 1}', version => 2`))).toEqual({ cents: 1 })
      }
      for (const [version, problem] of [
        ["null", "give the version"],
        [0, "version must be at least 1"]
      ]) {
        const { reason } = yield* Effect.flip(enqueue(`'invoice', '{}', version => ${version}`))
        expect(reason.cause.message).toContain(problem)
      }
    })
  })

  test("a job that goes back to an earlier name and queue keeps one rate, and is found from SQL", function* () {
    const places = ["x", "y", "x"].map((name) => ({ name, queue: name }))
    for (const [index, { name, queue }] of places.entries()) {
      const formerly = places.slice(0, index)
      const job = Job.make(name, { queue, formerly, throughput: { maxPerMinute: 3 } })
      yield* working(echo(job), function* () {
        const enqueued = yield* enqueue(`'${name}'`)
        yield* resultOf(job, enqueued)
        expect(yield* admin((it) => it.job(enqueued.id))).toMatchObject({ queue })
        if (index < 2) return
        const [own, former] = [yield* enqueue(`'x'`), yield* enqueue(`'y'`)]
        yield* pass(300)
        for (const { id } of [own, former]) expect(yield* job.get(id)).toMatchObject({ state: "waiting" })
      })
    }
  })
})

memoryTest("a schedule that an older release stored under another name ticks once, upgraded", function* () {
  const [v1] = releases("old digest", { queue: "old" })
  const [, , v3] = releases("digest", { formerly: [{ name: "old digest", queue: "old" }] })
  yield* v1.schedule("user", { cron: "* * * * *", payload: { euros: 1 } })
  const seen = []
  const config = WorkerConfig.make(v3, (given) => Effect.sync(() => (seen.push(given), given)))
  yield* working(config, function* () {
    yield* Effect.andThen(
      pass(60_000),
      eventually(() => seen.length)
    )
    yield* pass(30_000)
  })
  expect(seen).toEqual([{ cents: 100, currency: "EUR" }])
})

describe("bad input is refused by name", () => {
  const Crm = Limit.make("crm", { maxConcurrency: 1 })
  const step = (old) => old

  it.for([
    [() => Limit.make("", {}), "name must"],
    [() => Limit.make("crm", { maxConcurency: 1 }), "maxConcurency"],
    [() => Limit.make("crm", { throughput: { maxPerSecond: 0 } }), "throughput.maxPerSecond"],
    [() => Job.make("a", { limits: ["crm"] }), "limits must each be a Limit"],
    [() => Job.make("a", { limits: [{ limit: Crm }] }), /limits .*by/],
    [() => Job.make("a", { limits: [Crm, { limit: Crm, by }] }), "'crm' twice"],
    [() => Job.make("a", { version: 0 }), "version must"],
    [() => Job.make("a", { version: 3, upgrade: { 2: step } }), "upgrade.1"],
    [() => Job.make("a", { version: 2, upgrade: { 1: step, 2: step } }), "upgrade.2"],
    [() => Job.make("a", { version: 2, upgrade: null }), "upgrade"],
    [() => Job.make("a", { upgrade: { 1: step } }), "upgrade needs a version"],
    [() => Job.make("a", { formerly: "b" }), "formerly must be an array"],
    [() => Job.make("a", { formerly: [{}] }), "no name and no queue"],
    [() => Job.make("a", { formerly: [undefined] }), "formerly has"],
    [() => Job.make("a", { formerly: [{ queue: "a,b" }] }), /formerly .*queue/]
  ])("in definition %#", ([make, problem]) => expect(make).toThrow(problem))

  memoryTest("in a run of pools", function* () {
    const refusalOf = (...jobs) => {
      const pools = jobs.map((job) => WorkerPool.named(job.queue, [echo(job)]))
      return Effect.map(Effect.flip(WorkerPool.run(pools)), ({ message }) => message)
    }
    const b = Job.make("b", { queue: "b", limits: [Limit.make("crm", { maxConcurrency: 2 })] })
    expect(yield* refusalOf(Job.make("a", { limits: [Crm] }), b)).toContain("Limit 'crm' has two definitions")
    expect(yield* refusalOf(Job.make("a", { formerly: [{ name: "b" }] }), b)).toContain(
      "jobs named 'b': check formerly"
    )
  })

  memoryTest("in a call", function* () {
    const refusalOf = (effect) => Effect.map(Effect.flip(effect), ({ message }) => message)
    expect(yield* refusalOf(Crm.set("t", { maxConcurrency: -1 }))).toMatch(/'crm' was not changed: maxConcurrency/)
    expect(yield* refusalOf(Crm.set("t"))).toContain("'crm' was not changed")
    expect(yield* refusalOf(Crm.clear())).toContain("'crm' was not changed: key")
    expect(yield* refusalOf(Job.make("a", { limits: [{ limit: Crm, by: () => 1 }] }).enqueue())).toContain("crm")
  })
})
