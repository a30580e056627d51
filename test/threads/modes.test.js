import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { SqlClient } from "effect/sql/SqlClient"
import * as Tracer from "effect/Tracer"
import { inspect } from "node:util"
import { MemoryStore } from "millrace"
import { EmbeddedStore } from "millrace/embedded"
import { TestJobs } from "millrace/testing"
import { beforeAll, describe, expect, it } from "vitest"
import { embeddedFolder, needs, until } from "../support/index.js"
import * as handlers from "./fixtures/handlers.js"
import { startApp } from "./support.js"

const { awaiting, batched, chaining, echo, ending, manual, talking, transactional, where } = handlers
const all = [awaiting, batched, chaining, echo, ending, manual, talking, transactional, where]

const payloadsOf = async (app, { job }) => (await app.run(TestJobs.list(job))).map(({ payload }) => payload)

describe.runIf(needs("postgres")).for([
  ["in a thread", 1],
  ["with size 0", 0]
])("on PostgreSQL, %s", ([, size]) => {
  const spans = []
  const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
  const expectPlace = (threadId) => expect(threadId > 0).toBe(size > 0)
  let app
  beforeAll(async () => {
    app = await startApp(all, { threads: { size }, around: Layer.succeed(Tracer.Tracer, tracer) })
  })
  const hook = (name, id) => until(() => app.logged(name).find(({ annotations }) => annotations.id === id))

  it("passes payloads and results exactly, and runs the success hook beside the handler", async () => {
    const payload = { at: new Date(5), big: 2n ** 70n, map: new Map([["a", 1]]) }
    const id = await app.enqueue(echo, payload)
    expect(await app.outcome(echo, id)).toEqual(payload)
    const [, event, threadId] = (await hook("onSuccess", id)).message
    expect(event).toMatchObject({ payload, result: payload, attempt: { id, number: 1 } })
    expectPlace(threadId)
  })

  it("retries a failure, then dead-letters it with its stack", async () => {
    const id = await app.enqueue(ending, "fail")
    expect(await app.outcome(ending, id)).toMatchObject({ state: "dead", reason: "Declined: no funds" })
    expect(JSON.stringify((await app.row(id)).errors)).toContain("fixtures/handlers.js")
    const error = Cause.squash((await hook("onRetry", id)).cause)
    expect(error).toMatchObject({ _tag: "Declined", code: 51, stack: expect.stringContaining("fixtures/handlers.js") })
    expect((await hook("onDeadLetter", id)).message[1]).toMatchObject({ attempt: { number: 2, isLast: true } })
  })

  it("honours DeadLetter and Nack", async () => {
    expect(await app.call(ending, "deadLetter")).toMatchObject({ state: "dead", reason: "hopeless" })
    const id = await app.enqueue(ending, "nack")
    expect(await app.outcome(ending, id)).toBe("back")
    expect(await app.row(id)).toMatchObject({ attempts: 1 })
  })

  it("does not run a job again because its result cannot be stored", async () => {
    const failed = await app.call(ending, "unstorableResult")
    expect(failed).toMatchObject({ state: "no-result", reason: expect.stringContaining("could not be stored") })
    expect(app.logged("ran").filter(({ message }) => message[1] === "unstorableResult")).toHaveLength(1)
  })

  it("records an error that cannot be serialised", async () => {
    const { reason } = await app.call(ending, "unclonableError")
    expect(reason).toBe("<ref *1> { send: [Function: send], tag: Symbol(tag), self: [Circular *1] }")
  })

  it("commits a transactional handler's writes and enqueues with its ack, and rolls back a failed attempt's", async () => {
    expectPlace(await app.outcome(where, await app.call(transactional, "once")))
    expect((await app.marks()).filter((mark) => mark.startsWith("once"))).toEqual(["once 2"])
    expect((await payloadsOf(app, where)).filter((payload) => payload.startsWith("once"))).toEqual(["once 2"])
  })

  it("lets a manual handler ack in its own transaction", async () => {
    const id = await app.enqueue(manual, "by hand")
    expectPlace(await app.outcome(manual, id))
    expect(await app.marks()).toContain("by hand")
    expect((await hook("onSuccess", id)).message[1].payload).toBe("by hand")
  })

  it("settles each claim of a batch on its own", async () => {
    const enqueued = await app.run(batched.job.enqueueAll(["ack", "fail", "leave"]))
    const [acked, failed, left] = await Promise.all(enqueued.map(({ id }) => app.outcome(batched, id)))
    expectPlace(acked)
    expect([failed.reason, left.reason]).toEqual(["its own error", "the batch's error"])
    expect(app.logged("batch").map(({ message }) => message[1])).toEqual([3])
  })

  it("lets a handler await another job", async () => {
    expectPlace(await app.call(awaiting, "child"))
  })

  it("gives logs to the application's logger, with their level and annotations", async () => {
    const id = await app.enqueue(talking, "")
    const { annotations, level, message } = await hook("said", id)
    expect(level).toBe("Warn")
    expect(annotations).toEqual({ queue: "default", job: "talking", id, attempt: 1, tenant: 7 })
    expect(message[1].at).toEqual(new Date(5))
    expect(inspect(message)).not.toContain("hunter2")
    expect(app.logged("hidden")).toEqual([])
  })

  it("gives spans to the application's tracer, in the trace of the enqueue", async () => {
    const { id } = await app.run(Effect.withSpan(talking.job.enqueue(""), "request"))
    const seenByHandler = await app.outcome(talking, id)
    const { traceId } = spans.find(({ name }) => name === "request")
    const named = (wanted) => spans.find((span) => span.traceId === traceId && span.name === wanted)
    await until(() => named("process talking").status._tag === "Ended")
    expect(named("process talking").parent.value.spanId).toBe(named("enqueue talking").spanId)
    expect(named("process talking").spanId).toBe(seenByHandler)
    expect(named("inner").parent.value).toBe(named("process talking"))
    expect(named("inner").attributes.get("rows")).toBe(3)
    expect(Cause.squash(named("inner").status.exit.cause)).toMatchObject({ _tag: "Declined", message: "no funds" })
  })
})

describe.concurrent.for([
  ["the memory store", () => MemoryStore.layer],
  ["the embedded database", () => EmbeddedStore.layer({ directory: embeddedFolder() })]
])("on %s", ([name, makeStore]) => {
  it("gives a thread the application's store, transactions included", async () => {
    const app = await startApp(all, { store: makeStore() })
    const { id, refused } = await app.call(chaining, "")
    expect(refused).toBe("InvalidPayload")
    expect(await app.outcome(where, id)).toBeGreaterThan(0)
    expect(await payloadsOf(app, where)).toEqual(["attempt 2"])
    expect(await app.call(awaiting, "child")).toBeGreaterThan(0)
    if (name === "the memory store") return
    await app.run(SqlClient.use((sql) => sql`create table marks (mark_text text)`))
    await app.call(transactional, "once")
    expect(await app.run(SqlClient.use((sql) => sql`select * from marks`.values))).toEqual([["once 2"]])
  })
})
