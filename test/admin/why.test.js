import { DateTime } from "effect"
import { expect, it } from "vitest"
import { completed, dead, onBothStores, retried } from "./support.js"

const hour = 3_600_000
const deadHolding = { ...dead("No"), holdsKey: true }

onBothStores((fresh) => {
  /** A store with a worker for the job "a". `why` gives a job's reasons, with `until` in minutes from now. */
  async function setUp(limits = {}, pool) {
    const opened = await fresh()
    await opened.announce({ a: limits }, pool)
    const why = async (id) =>
      (await opened.admin.why(id)).reasons.map((reason) => ({
        ...reason,
        until: reason.until && Math.round((DateTime.toEpochMillis(reason.until) - Date.now()) / 60_000)
      }))
    return { ...opened, why, start: (slots = 1) => opened.hold("a", { limits, slots }) }
  }
  const saying = (text) => expect.stringContaining(text)

  it("tells a delay from a backoff, with its end and the last error", async () => {
    const { why, add, addEnded } = await setUp()
    expect(await why(await add("a", { delay: hour }))).toMatchObject([{ kind: "delay", until: 60 }])
    expect(await why(await addEnded("a", retried("SMTP is down\nmore", 2 * hour)))).toMatchObject([
      { kind: "backoff", until: 120, message: expect.stringMatching(/Attempt 1 failed: SMTP is down$/) }
    ])
  })

  it("names a pause first, and everything else that stands in the way", async () => {
    const { why, add, admin } = await setUp()
    const id = await add("a", { delay: hour })
    await admin.pause("default")
    expect(await why(id)).toMatchObject([{ kind: "paused", message: saying('"default"') }, { kind: "delay" }])
    await admin.resume("default")
    expect(await why(id)).toMatchObject([{ kind: "delay" }])
  })

  it("tells a queue with no worker from a name with none, and from a job in the wrong queue", async () => {
    const { why, add } = await setUp()
    const cases = [
      [await add("b", { queue: "other" }), 'No live worker serves the queue "other"'],
      [await add("b"), 'has a handler for "b"'],
      [await add("a", { queue: "other" }), 'only in "default"']
    ]
    for (const [id, text] of cases) expect(await why(id)).toMatchObject([{ kind: "no-worker", message: saying(text) }])
  })

  it("lists the dependencies that have not ended", async () => {
    const { why, add, admin } = await setUp()
    const after = []
    for (let n = 0; n < 23; n++) after.push(await add("child"))
    const id = await add("a", { after })
    await admin.cancel(after[0])
    expect(await why(id)).toMatchObject([
      { kind: "dependencies", message: saying("22 jobs"), jobs: after.slice(1, 21) }
    ])
  })

  it("names the running job that a replacement follows", async () => {
    const { why, add, start } = await setUp()
    const dedupe = { key: "d", onConflict: "replace" }
    const first = await add("a", { dedupe })
    await start()
    expect(await why(await add("a", { dedupe }))).toMatchObject([{ kind: "predecessor", jobs: [first] }])
  })

  it("names the job at the head of an ordered key, running or in backoff", async () => {
    const { why, add, start, settle } = await setUp({ ordered: true })
    const ids = []
    for (const key of ["k", "k", "k"]) ids.push(await add("a", { key, ordered: true }))
    const expected = [{ kind: "key-order", message: saying("2 jobs before"), jobs: [ids[0]] }]
    const [claim] = await start()
    expect(await why(ids[2])).toMatchObject(expected)
    await settle(claim, retried("no"))
    expect(await why(ids[2])).toMatchObject(expected)
    expect(await why(await add("a", { key: "free", ordered: true }))).toMatchObject([{ kind: "ready" }])
  })

  it("names the jobs that fill a concurrency limit, and goes by an override", async () => {
    const { why, add, start, admin } = await setUp({ maxConcurrency: 2 })
    const ids = [await add("a"), await add("a"), await add("a")]
    await start(3)
    expect(await why(ids[2])).toMatchObject([
      { kind: "concurrency", message: saying("2 at once."), jobs: ids.slice(0, 2) }
    ])
    await admin.overrideLimits("a", { maxConcurrency: 1 })
    expect(await why(ids[2])).toMatchObject([{ kind: "concurrency", message: saying("1 at once (override)") }])
    await admin.overrideLimits("a", { maxConcurrency: null })
    expect(await why(ids[2])).toMatchObject([{ kind: "ready" }])
  })

  it("says when a throughput limit opens", async () => {
    const { why, add, start } = await setUp({ maxPerMinute: 1 })
    const ids = [await add("a"), await add("a")]
    await start(2)
    expect(await why(ids[1])).toMatchObject([{ kind: "throughput", message: saying("1 a minute"), until: 1 }])
  })

  it("applies a key's limits to that key alone", async () => {
    const { why, add, start } = await setUp({ keyMaxConcurrency: 1, keyMaxPerMinute: 1 })
    const ids = [await add("a", { key: "k" }), await add("a", { key: "k" })]
    await start(2)
    expect(await why(ids[1])).toMatchObject([
      { kind: "key-concurrency", message: saying('"k"'), jobs: [ids[0]] },
      { kind: "key-throughput", until: 1 }
    ])
    expect(await why(await add("a", { key: "other" }))).toMatchObject([{ kind: "ready" }])
  })

  it("says how long a Nack holds a key or a whole name", async () => {
    const { why, add, addEnded } = await setUp()
    await addEnded("a", { _tag: "Nack", delay: hour, hold: "key" }, { key: "k" })
    const held = await add("a", { key: "k" })
    expect(await why(held)).toMatchObject([{ kind: "hold", message: saying('The key "k"'), until: 60 }])
    await addEnded("a", { _tag: "Nack", delay: 2 * hour, hold: "job" })
    expect(await why(await add("a"))).toMatchObject([{ kind: "hold", message: saying('"a"'), until: 120 }])
  })

  it("tells a job that only needs a free worker how many are before it", async () => {
    const { why, add, start } = await setUp({}, { concurrency: 1 })
    const ids = [await add("a"), await add("a"), await add("a")]
    expect(await why(ids[2])).toMatchObject([{ kind: "ready", message: saying("behind 2 jobs") }])
    await start()
    expect(await why(ids[2])).toMatchObject([{ kind: "busy", message: saying("behind 1 job ") }])
  })

  it("finds the order, the dead job, the limits and the override of a job's former name", async () => {
    const { why, add, admin, hold, settle, run, store } = await setUp()
    const pool = (queue, name, declared) => ({
      id: queue,
      queue,
      host: "h",
      pid: 1,
      concurrency: 9,
      schedules: {},
      jobs: { [name]: { ordered: true } },
      declared: { [name]: { version: 1, ...declared } }
    })
    await run(store.worker.leave(["default"]))
    await run(store.worker.announce([pool("default", "a", { hasFormer: true }), pool("r", "old", { root: "a" })], []))
    const inKey = { key: "k", ordered: true }
    const [first, id] = [await add("old", { ...inKey, queue: "r" }), await add("a", inKey)]
    expect(await why(id)).toMatchObject([{ kind: "key-order", jobs: [first] }])

    await admin.overrideLimits("old", { maxConcurrency: 1, maxPerMinute: 1 })
    const [claim] = await hold("old", { queue: "r", limits: { ordered: true } })
    expect(await why(id)).toMatchObject([
      { kind: "key-order", jobs: [first] },
      { kind: "concurrency", jobs: [first] },
      { kind: "throughput" }
    ])
    await admin.overrideLimits("old", {})
    await settle(claim, deadHolding)
    expect(await why(id)).toMatchObject([{ kind: "dead-job", jobs: [first] }])
    expect((await why(first))[1]).toMatchObject({ kind: "holding", jobs: [id] })
    expect((await admin.status()).queues).toContainEqual(expect.objectContaining({ name: "default", heldByDead: 1 }))
  })

  it("answers for a job that is not waiting", async () => {
    const { why, add, addEnded, start, run, store } = await setUp()
    expect(await why(await addEnded("a", completed()))).toMatchObject([{ kind: "ended" }])
    expect(await why(await addEnded("a", dead("Card declined")))).toMatchObject([
      { kind: "ended", message: saying("Card declined") }
    ])
    const id = await add("a")
    await start()
    expect(await why(id)).toMatchObject([{ kind: "running", message: saying("attempt 1") }])
    await run(store.worker.leave(["default"]))
    expect(await why(id)).toMatchObject([{ kind: "no-worker", message: saying("has gone") }])
  })
})
