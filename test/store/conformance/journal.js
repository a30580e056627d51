import { Cause, Effect } from "effect"
import { expect } from "vitest"
import * as op from "../operations.js"

const together = (effects) => Effect.all(effects, { concurrency: "unbounded" })
const reserve = { reserve: true }
const minute = 60_000
const names = (id) => Effect.map(op.read(id), ({ entries }) => entries.map(({ name }) => name))

export default (test) => {
  test("keeps the first write of each name, in the order written and with its time", function* () {
    const [job, began] = [yield* op.running("x"), yield* op.now]
    yield* op.checkpoint(job, "z", 1)
    yield* op.advance(1_000)
    yield* op.signal(job.id, "m", 2)
    yield* op.checkpoint(job, "a", 3)
    for (const flags of [{}, { contended: true }]) for (const name of "zm") yield* op.checkpoint(job, name, 0, flags)
    expect(yield* op.signal(job.id, "a", 0)).toBe("duplicate")
    const entries = [
      { name: "z", value: "1", at: began },
      { name: "m", value: "2", at: began + 1_000 },
      { name: "a", value: "3", at: began + 1_000 }
    ]
    expect(yield* op.read(job.id)).toEqual({ now: began + 1_000, key: undefined, entries })
    expect(yield* op.look(job.id, ["a", "absent", "z"])).toEqual([entries[2], entries[0]])
    expect(yield* op.look(job.id, [])).toEqual([])
  })

  test("keeps any name and value as it was given, and apart from other runs' that share its statement", function* () {
    const texts = ["NULL", 'a"b\\c', "{x,y}", "line\nbreak", " é😀 ", "'; --", ""]
    yield* op.enqueueAll(op.many(texts.length))
    const jobs = yield* op.claim()
    const values = texts.map((text) => [text, "\0", "\ud800"])
    yield* together(jobs.map((job, n) => op.checkpoint(job, texts[n], values[n])))
    expect(yield* together(jobs.map(({ id }) => op.entries(id)))).toEqual(
      texts.map((text, n) => ({ [text]: values[n] }))
    )
    expect(yield* together(jobs.map(({ id }) => op.look(id, texts)))).toMatchObject(texts.map((name) => [{ name }]))
    yield* op.settleAll(jobs, op.suspended(texts.map((text) => `${text}\\`)))
    for (const [n, { id }] of jobs.entries()) {
      yield* op.signal(id, `${texts[n]}\\`, values[n])
      expect(yield* op.claim()).toMatchObject([{ id }])
    }
  })

  test("wakes a run that waits for the name without an entry, once the transaction commits", function* () {
    const job = yield* op.running("x")
    yield* op.settle(job, op.suspended(["go"]))
    yield* op.wake(job.id, "other")
    yield* op.rolledBack(op.wake(job.id, "go"))
    expect(yield* op.claim()).toEqual([])
    yield* op.transaction(op.wake(job.id, "go"))
    expect(yield* op.claim()).toMatchObject([{ id: job.id }])
    expect(yield* op.entries(job.id)).toEqual({})
  })

  test("knows nothing of a job that does not exist", function* () {
    for (const id of ["999999", "no id"]) {
      expect([yield* op.entries(id), yield* op.look(id, ["a"]), yield* op.signal(id, "a")]).toEqual([
        {},
        [],
        "not-found"
      ])
    }
    expect([yield* op.signal(op.runKey("k"), "a"), yield* op.find("k")]).toEqual(["not-found", undefined])
  })

  for (const [how, spoil] of [
    ["passed to another claim", (job) => Effect.andThen(op.settle(job, op.released), op.claim({ slots: 1 }))],
    ["been suspended", (job) => op.settle(job, op.suspended(["go"]))],
    ["been cancelled", (job) => op.cancel(job.id)]
  ]) {
    test(`writes nothing for a job that has ${how}, nor does the transaction that tried`, function* () {
      const [job, other] = [yield* op.running("x"), yield* op.running("other")]
      yield* spoil(job)
      const writes = [
        op.checkpoint(job, "a"),
        op.checkpoint(job, "a", 1, { resetAttempts: true }),
        op.startChild(job, "c")
      ]
      const lost = { _tag: "LeaseLost", id: job.id }
      const sound = [op.checkpoint(other, "a"), op.checkpoint(other, "b"), op.startChild(other, "sound")]
      const answers = yield* together([...sound, ...writes.map(Effect.flip)])
      expect(answers.slice(sound.length)).toMatchObject([lost, lost, lost])
      for (const write of writes) {
        const exit = yield* Effect.exit(op.transaction(Effect.andThen(op.enqueue("before"), Effect.ignore(write))))
        expect(Cause.squash(exit.cause)._tag).toBe("StoreError")
      }
      expect([yield* names(job.id), (yield* names(other.id)).length]).toEqual([[], 3])
      expect(op.labels([...(yield* op.list()), ...(yield* op.list("child"))])).toEqual(["x", "other", "sound"])
    })
  }

  test("commits or rolls back its writes with the transaction, and hints only after a commit", function* () {
    const job = yield* op.running("x")
    const hints = [yield* op.hints("jobs"), yield* op.hints("journal")]
    const write = Effect.gen(function* () {
      yield* Effect.all([op.checkpoint(job, "step"), op.signal(job.id, "go"), op.startChild(job, "c")])
      yield* Effect.all([op.start("run", "k"), op.signal(op.runKey("later"), "early", 1, reserve)])
      expect(hints).toEqual([[], []])
    })
    yield* op.rolledBack(write)
    expect([yield* names(job.id), yield* op.find("k"), yield* op.list("child")]).toEqual([[], undefined, []])
    yield* op.transaction(write)
    expect(hints).toEqual([expect.arrayContaining(["q"]), expect.arrayContaining([job.id])])
    expect(yield* names(job.id)).toEqual(["step", "go", "started c"])
    expect(yield* op.entries(yield* op.start("run", "later"))).toEqual({ early: 1 })
  })

  test("lets a transaction signal and cancel the runs that it has started", function* () {
    const id = yield* op.transaction(function* () {
      const [kept, cancelled] = [yield* op.start("kept", "k"), yield* op.start("cancelled", "c")]
      expect([yield* op.signal(op.runKey("k"), "a"), yield* op.signal(kept, "b")]).toEqual(["stored", "stored"])
      expect([yield* op.start("again", "k"), yield* op.cancel(cancelled)]).toEqual([kept, true])
      return kept
    })
    expect([yield* names(id), yield* op.states()]).toEqual([["a", "b"], { kept: "waiting", cancelled: "cancelled" }])
  })

  test("gives a job its retries back with a checkpoint that asks", function* () {
    yield* op.settle(yield* op.running("x"), op.retry(0))
    for (const [resetAttempts, attempts] of [
      [false, 2],
      [true, 1]
    ]) {
      const [job] = yield* op.claim()
      yield* op.checkpoint(job, `step ${attempts}`, 1, { resetAttempts })
      yield* op.settle(job, op.retry(0))
      expect(yield* op.list()).toMatchObject([{ attempts }])
    }
  })

  test("starts one job for a name and key, in any state and however many ask at once", function* () {
    const [id, ...others] = yield* together(Array.from({ length: 6 }, () => op.start("first", "k")))
    expect(others).toEqual(Array(5).fill(id))
    const stillIs = Effect.fnUntraced(function* (found) {
      expect([yield* op.start("again", "k"), yield* op.find("k")]).toEqual([id, { id, name: "a", ...found }])
    })
    yield* stillIs({ state: "waiting", suspended: false })
    const [job] = yield* op.claim()
    yield* stillIs({ state: "running", suspended: false })
    yield* op.settle(job, op.suspended(["go"]))
    yield* stillIs({ state: "waiting", suspended: true })
    yield* op.signal(op.runKey("k"), "go")
    yield* op.settleAll(yield* op.claim(), op.dead("why"))
    yield* stillIs({ state: "dead", reason: "why", suspended: false })
    yield* op.retryDead(id)
    yield* op.settleAll(yield* op.claim(), op.completed(7))
    yield* stillIs({ state: "completed", result: "7", suspended: false })
    expect([(yield* op.read(id)).key, yield* op.states()]).toEqual(["k", { first: "completed" }])
    const apart = [op.start("x", "k", { name: "b" }), op.start("x", "K"), op.start("x"), op.start("x")]
    expect(new Set([id, ...(yield* together(apart))]).size).toBe(5)
  })

  test("keeps a signal that comes before the start, and the run takes its place in line when it starts", function* () {
    const early = (key, value) => op.signal(op.runKey(key), "go", value, reserve)
    for (const ordered of [true, false]) {
      const [key, fields] = [`${ordered}`, { key: "line", ordered }]
      expect([yield* early(key, 1), yield* early(key, 2)]).toEqual(["stored", "duplicate"])
      expect([yield* op.find(key), yield* op.claim()]).toEqual([undefined, []])
      yield* op.enqueue("ahead", fields)
      const id = yield* op.start("run", key, fields)
      expect([yield* early(key, 3), yield* op.entries(id)]).toEqual(["duplicate", { go: 1 }])
      for (const label of ["ahead", "run"]) {
        const jobs = yield* op.claim({ limits: ordered ? { ordered } : { keyMaxConcurrency: 1 } })
        expect(op.labels(jobs)).toEqual([label])
        yield* op.settleAll(jobs)
      }
    }
  })

  test(
    "keeps early signals for the retention after the last of them, and a started run's for good",
    function* () {
      for (const key of ["unused", "renewed", "started"]) yield* op.signal(op.runKey(key), "a", 1, reserve)
      yield* op.start("x", "started")
      yield* op.advance(minute - 1)
      yield* op.maintain
      yield* op.signal(op.runKey("renewed"), "b", 2, reserve)
      yield* op.advance(1)
      yield* op.maintain
      const kept = (key) => Effect.flatMap(op.start("x", key), names)
      expect(yield* Effect.forEach(["unused", "renewed", "started"], kept)).toEqual([[], ["a", "b"], ["a"]])
    },
    { retention: minute }
  )

  test("refuses a signal for a job that is in history, however it ended", function* () {
    for (const [key, outcome] of [op.completed(), op.ended("failed"), op.ended("cancelled")].entries()) {
      const id = yield* op.start("x", `${key}`)
      yield* op.settleAll(yield* op.claim(), outcome)
      const signals = [op.signal(id, "go"), op.signal(op.runKey(`${key}`), "go", 1, reserve)]
      expect([...(yield* Effect.all(signals)), yield* names(id)]).toEqual(["ended", "ended", []])
    }
  })

  test("takes signals for a dead job, and replaces an entry only then", function* () {
    const job = yield* op.running("x")
    const replace = (value) => op.signal(job.id, "go", value, { replace: true })
    expect([yield* replace(1), yield* replace(2)]).toEqual(["stored", "duplicate"])
    yield* op.settle(job, op.dead())
    expect([yield* op.signal(job.id, "go", 3), yield* op.signal(job.id, "other", 4)]).toEqual(["duplicate", "stored"])
    expect(yield* replace(5)).toBe("stored")
    yield* op.rolledBack(replace(6))
    expect([yield* op.entries(job.id), yield* op.claim()]).toEqual([{ go: 5, other: 4 }, []])
  })

  test("drops a failed entry on a retry from the DLQ, unless the run went on after it", function* () {
    const cases = [
      [() => Effect.void, ["earlier"]],
      [(job) => op.signal(job.id, "go"), ["earlier", "go"]],
      [(job) => op.checkpoint(job, "next"), ["earlier", "last", "next"]],
      [(job) => op.startChild(job, "c"), ["earlier", "last", "started c"]]
    ]
    for (const [afterwards, kept] of cases) {
      const job = yield* op.running("x")
      for (const name of ["earlier", "last"]) yield* op.checkpoint(job, name, 1, { failed: true })
      yield* afterwards(job)
      yield* op.settle(job, op.dead())
      yield* op.retryDead(job.id)
      expect(yield* names(job.id)).toEqual(kept)
    }
  })

  test("reads and looks in journals that together are larger than one answer", function* () {
    const value = "x".repeat(1_000_000)
    const steps = Array.from({ length: 17 }, (_, n) => `step ${n}`)
    const [large, small] = [yield* op.running("large"), yield* op.running("small")]
    yield* together([...steps.map((name) => op.checkpoint(large, name, value)), op.checkpoint(small, steps[0], value)])
    const sizes = (entries) => entries.map((entry) => entry.value.length)
    // The first calls go out at once. The rest share a statement.
    const ids = [small.id, small.id, large.id, small.id]
    const expected = ids.map((id) => Array(id === large.id ? steps.length : 1).fill(value.length + 2))
    expect((yield* together(ids.map(op.read))).map(({ entries }) => sizes(entries))).toEqual(expected)
    expect((yield* together(ids.map((id) => op.look(id, steps)))).map(sizes)).toEqual(expected)
  })
}
