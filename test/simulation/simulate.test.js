import { PgClient } from "@effect/sql-pg"
import { Clock, Effect, Layer, Redacted } from "effect"
import { SqlClient } from "effect/sql"
import { TestClock } from "effect/testing"
import { Job, WorkerConfig } from "millrace"
import { TestJobs } from "millrace/testing"
import { describe, expect, it } from "vitest"
import { migratedDatabase, needs, query, runNode, tempProject } from "../support/index.js"
import { actor, Bank, Charge, charge, charged, FakeBank, job, order, poolOf, step } from "./cases.js"

const simulate = (options) => Effect.runPromise(TestJobs.simulate(options))
const failureOf = (options) => Effect.runPromise(Effect.flip(TestJobs.simulate(options)))
const faultsOf = ({ timeline }) => timeline.filter(({ isFault }) => isFault)

describe("TestJobs.simulate", () => {
  it.each([
    ["a charge that a crash doubles", job, 1, "a book, a book"],
    ["a step that is not idempotent", step, 1, "deposit, rest, rest"],
    ["jobs that assume an order", order, 0, "charged for"],
    ["a message that is not idempotent", actor, 1, "charged for"]
  ])("finds %s, and passes its fixed form", async (_, program, faults, message) => {
    const failure = await failureOf(program(false))
    expect(failure).toBeInstanceOf(TestJobs.SimulationFailed)
    expect(failure.cause.message).toContain(message)
    expect(faultsOf(failure)).toHaveLength(faults)
    await simulate({ ...program(true), runs: 20 })
  })

  it("tells of a doubled charge in a few lines", async () => {
    const { message } = await failureOf(job(false))
    expect(message.split("\n").length).toBeLessThanOrEqual(15)
    expect(message).toMatch(/starts charge #1\n! .*\n.*lease of charge #1 runs out\n.*starts charge #1/)
  })

  it("repeats a seed's timeline in another process", async () => {
    const failures = await Promise.all([step, actor].map((program) => failureOf(program(false))))
    const folder = tempProject({
      "main.js": `
        import { Effect } from "effect"
        import { TestJobs } from "millrace/testing"
        import { actor, step } from ${JSON.stringify(new URL("cases.js", import.meta.url))}
        const again = (program, seed) => Effect.flip(TestJobs.simulate({ ...program(false), seed, runs: 1 }))
        const failures = await Effect.runPromise(Effect.all([again(step, ${failures[0].seed}), again(actor, ${failures[1].seed})]))
        console.log(JSON.stringify(failures.map(({ timeline }) => timeline)))`
    })
    expect(JSON.parse((await runNode(`${folder}/main.js`)).stdout)).toEqual(failures.map(({ timeline }) => timeline))
  })

  it("keeps the time of a handler, of setup and of a service through days of idling", async () => {
    const hour = 3_600_000
    const chargeAfter = (hours) =>
      Effect.flatMap(Effect.delay(Clock.currentTimeMillis, hours * hour), (now) =>
        charge(Math.floor(now / 1000), hours)
      )
    await simulate({
      pools: poolOf(WorkerConfig.make(Charge, () => Effect.void)),
      layer: FakeBank,
      services: Layer.effectDiscard(Effect.forkScoped(chargeAfter(20))),
      setup: Effect.andThen(Charge.enqueue("a book"), chargeAfter(30)),
      advance: "2 days",
      check: charged([20 * 3600, 30 * 3600]),
      runs: 3
    })
  })

  it("waits for a handler's promises", async () => {
    const later = Effect.promise(() => new Promise((resolve) => setTimeout(resolve, 2)))
    const handler = (what) => Effect.andThen(later, charge(what, what))
    await simulate({ ...job(true), pools: poolOf(WorkerConfig.make(Charge, handler)), runs: 5 })
  })

  it("blames no fault for a check that always fails, or a setup that never ends", async () => {
    expect(await failureOf({ ...job(true), check: Effect.fail("no") })).toMatchObject({ seed: 0, cause: "no" })
    const { message } = await failureOf({ ...job(true), setup: Effect.sleep("2 hours") })
    expect(message).toContain("setup was still waiting")
  })

  it.each([
    [{ check: undefined }, "check"],
    [{ runs: 0 }, "runs"],
    [{ seeds: 5 }, "seeds"],
    [{ advance: "1 minute" }, "advance must be over"],
    [{ setup: Effect.void, check: Effect.void }, "no worker did anything"]
  ])("refuses %o", async (options, problem) => {
    await expect(simulate({ ...job(true), ...options })).rejects.toThrow(problem)
  })

  it.runIf(needs("postgres"))(
    "commits a transactional handler's SQL once, and finds a plain one's doubled",
    async () => {
      const url = await migratedDatabase()
      await query(url, "create table charges (what text)")
      const sql = (text) => SqlClient.SqlClient.use((client) => client.unsafe(text))
      const withSql = (config) => ({
        pools: poolOf(config(Charge, () => Effect.asVoid(sql("insert into charges values ('a book')")))),
        layer: PgClient.layer({ url: Redacted.make(url) }),
        setup: Effect.andThen(sql("delete from charges"), Charge.enqueue("a book")),
        check: Effect.map(sql("select from charges"), (rows) => expect(rows).toHaveLength(1)),
        patience: "30 seconds"
      })
      await simulate({ ...withSql(WorkerConfig.transactional), runs: 25 })
      expect(faultsOf(await failureOf(withSql(WorkerConfig.make)))).toHaveLength(1)
    }
  )
})

describe("TestJobs.crash", () => {
  const Receipt = Job.make("receipt", { queue: "unworked" })
  const inMemory = (body) =>
    Effect.runPromise(
      Effect.provide(Effect.gen(body), Layer.provideMerge(Layer.merge(TestJobs.layer, FakeBank), TestClock.layer()))
    )

  const crashesOnce = WorkerConfig.transactional(Charge, (_, { id }) =>
    Effect.gen(function* () {
      yield* Receipt.enqueue()
      yield* charge("before")
      if ((yield* Bank).charges.length === 1) yield* TestJobs.crash(id)
      yield* charge("after")
    }).pipe(Effect.ensuring(charge("finalizer")))
  )
  const recovered = Effect.gen(function* () {
    yield* charged(["before", "before", "after", "finalizer"])
    expect(yield* TestJobs.list(Charge)).toMatchObject([{ state: "completed", attempts: 1 }])
    expect(yield* TestJobs.list(Receipt)).toHaveLength(1)
  })

  it("stops a handler with no finalizer and no commit, until its lease has run out", () =>
    inMemory(function* () {
      yield* Charge.enqueue("a book")
      yield* TestJobs.drain(poolOf(crashesOnce), { advance: "59 seconds" })
      yield* charged(["before"])
      yield* TestJobs.drain(poolOf(crashesOnce), { advance: "1 minute" })
      yield* recovered
    }))

  it("does the same in a simulation", async () => {
    const check = Effect.andThen(recovered, Effect.fail("checked"))
    const failure = await failureOf({ ...job(true), pools: poolOf(crashesOnce), check })
    expect(failure.cause).toBe("checked")
    expect(faultsOf(failure)).toMatchObject([{ event: expect.stringContaining("TestJobs.crash") }])
  })

  it("refuses a job that is not running", () =>
    expect(
      inMemory(function* () {
        yield* TestJobs.crash((yield* Charge.enqueue("a book")).id)
      })
    ).rejects.toThrow("is not running"))
})
