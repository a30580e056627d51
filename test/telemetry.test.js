import { telemetryLayer } from "#internal/cli/telemetry.js"
import { once } from "node:events"
import { createServer } from "node:http"
import { json } from "node:stream/consumers"
import { inspect } from "node:util"
import { Effect, Layer, Metric, Option, Schema, Tracer } from "effect"
import { PrometheusMetrics } from "effect/observability"
import { DeadLetter, Job, Nack, WorkerConfig, WorkerPool } from "millrace"
import { TestJobs } from "millrace/testing"
import { describe, expect, it } from "vitest"
import { exportTo, Invoice, Order } from "./engine/fixtures/traced.js"
import { ended, eventually, makeJob, memoryTest, onPostgres, runWith, stored, work } from "./engine/support.js"
import { defer, migratedDatabase, needs, startNode, startProxy } from "./support/index.js"

const drain = (...configs) => TestJobs.drain([WorkerPool.named("default", configs)], { advance: "1 minute" })

/** An OTLP endpoint that keeps what it is sent. */
async function startCollector() {
  const bodies = []
  const server = createServer(async (request, response) => {
    bodies.push(await json(request))
    response.setHeader("content-type", "application/json").end("{}")
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  defer(() => server.close().closeAllConnections())
  const all = (kind, field) =>
    bodies
      .flatMap((body) => body[`resource${kind}`] ?? [])
      .flatMap((group) => group[`scope${kind}`].flatMap((scope) => scope[field].map((item) => ({ ...item, group }))))
  return { url: `http://127.0.0.1:${server.address().port}`, bodies, all }
}

const attributesOf = ({ attributes }) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]))

describe("the OTEL variables", () => {
  const exportWith = (env) =>
    Effect.runPromise(
      Effect.provide(Effect.withSpan(Effect.logDebug("hello"), "work"), [
        telemetryLayer({ OTEL_EXPORTER_OTLP_PROTOCOL: "http/json", ...env }),
        Layer.succeed(Metric.MetricRegistry, new Map())
      ])
    )

  it("export a signal that has an endpoint and a protocol of its own, and no other", async () => {
    const { url, all, bodies } = await startCollector()
    await exportWith({
      OTEL_EXPORTER_OTLP_ENDPOINT: "",
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/protobuf",
      OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: `${url}/spans`,
      OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: "http/json"
    })
    expect(bodies.flatMap(Object.keys)).toEqual(["resourceSpans"])
    expect(all("Spans", "spans")).toMatchObject([{ name: "work" }])
    await expect(exportWith({ OTEL_EXPORTER_OTLP_LOGS_ENDPOINT: "localhost:4318" })).rejects.toThrow(
      "OTEL_EXPORTER_OTLP_LOGS_ENDPOINT must be a URL"
    )
  })

  it.each(["true", "TRUE"])("export and check nothing with OTEL_SDK_DISABLED=%s", async (OTEL_SDK_DISABLED) => {
    const { url, bodies } = await startCollector()
    await exportWith({ OTEL_SDK_DISABLED, OTEL_EXPORTER_OTLP_ENDPOINT: url })
    await exportWith({ OTEL_SDK_DISABLED, OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" })
    expect(bodies).toEqual([])
  })

  it("give each run a service.instance.id, unless they name one", async () => {
    const { url, all } = await startCollector()
    for (const OTEL_RESOURCE_ATTRIBUTES of ["", "", "a=b, service.instance.id=pod-1"]) {
      await exportWith({ OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_SDK_DISABLED: "false", OTEL_RESOURCE_ATTRIBUTES })
    }
    const ids = all("Spans", "spans").map(({ group }) => attributesOf(group.resource)["service.instance.id"])
    expect([...new Set(ids)]).toEqual([expect.any(String), expect.any(String), "pod-1"])
  })
})

describe("traces", () => {
  it.runIf(needs("postgres"))("run unbroken from an enqueue, through another process, into its thread", async () => {
    const [url, collector] = await Promise.all([migratedDatabase(), startCollector()])
    // Migrates, which makes spans of its own.
    await runWith(onPostgres(url), function* () {})
    const worker = startNode(new URL("engine/fixtures/traced-worker.js", import.meta.url), [url, collector.url])
    await runWith(Layer.provideMerge(onPostgres(url), exportTo(collector.url, "shop")), function* () {
      yield* Effect.withSpan(Order.enqueue("classified"), "checkout")
      yield* Effect.withTracerEnabled(Effect.andThen(ended(Order), ended(Invoice)), false)
    })
    await worker.kill("SIGTERM")

    const spans = collector.all("Spans", "spans")
    const render = spans.find(({ name }) => name === "render")
    const path = []
    for (let span = render; span; span = spans.find(({ spanId }) => spanId === span.parentSpanId)) path.unshift(span)
    expect(path.map(({ name, group }) => `${attributesOf(group.resource)["service.name"]}: ${name}`)).toEqual([
      "shop: checkout",
      "shop: enqueue order",
      "worker: process order",
      "worker: check stock",
      "worker: enqueue invoice",
      "worker: process invoice",
      "worker: render"
    ])
    expect(new Set(path.map(({ traceId }) => traceId)).size).toBe(1)
    expect(attributesOf(path[2])).toMatchObject({ "millrace.job": "order", "messaging.message.id": "1" })
    expect([path[1], path[2]].map((span) => attributesOf(span)["messaging.operation.name"])).toEqual([
      "enqueue",
      "process"
    ])
    // The engine's own statements make no spans.
    expect(spans.filter(({ traceId }) => traceId !== render.traceId).map(({ name }) => name)).toEqual([])

    const logged = collector.all("Logs", "logRecords").find(({ body }) => body.stringValue === "Rendered")
    expect([logged.traceId, attributesOf(logged)]).toMatchObject([render.traceId, { job: "invoice", id: "2" }])
    expect(collector.all("Metrics", "metrics").map(({ name }) => name)).toContain("millrace_attempts_total")
    expect(JSON.stringify(collector.bodies)).not.toContain("classified")
  })

  function makeTracer() {
    const spans = []
    const tracer = Tracer.make({ span: (options) => spans[spans.push(new Tracer.NativeSpan(options)) - 1] })
    return { traced: Effect.withTracer(tracer), named: (name) => spans.filter((span) => span.name === name) }
  }

  memoryTest("give each attempt a span under its enqueue, which fails if the attempt does", function* () {
    const job = makeJob()
    const { traced, named } = makeTracer()
    yield* traced(job.enqueue("a"))
    yield* traced(
      drain(WorkerConfig.make(job, (_, { number }) => (number > 1 ? Effect.succeed("") : Effect.fail("No"))))
    )
    const [{ spanId }] = named("enqueue work")
    expect(
      named("process work").map(({ parent, status }) => [Option.getOrThrow(parent).spanId, status.exit._tag])
    ).toEqual([
      [spanId, "Failure"],
      [spanId, "Success"]
    ])
  })

  memoryTest("link a batch to each of its enqueues", function* () {
    const job = makeJob()
    const { traced, named } = makeTracer()
    for (const payload of "ab") yield* traced(job.enqueue(payload))
    const handler = (claims) => Effect.forEach(claims, (claim) => claim.ack(""))
    yield* traced(drain(WorkerConfig.batched(job, handler, { batchSize: 2 })))
    const [batch] = named("process work")
    expect(batch.links.map(({ span }) => span.spanId)).toEqual(named("enqueue work").map(({ spanId }) => spanId))
  })
})

describe("metrics", () => {
  memoryTest("reach Prometheus, by queue, job and outcome", function* () {
    const job = makeJob({ retries: 1 })
    const endings = {
      fine: () => Effect.as(Effect.sleep("2 seconds"), ""),
      failing: () => Effect.fail("No"),
      nacked: () => new Nack({ delay: "1 day" }),
      endless: () => Effect.never
    }
    const scrapes = Effect.gen(function* () {
      yield* job.enqueueAll(Object.keys(endings))
      const pools = yield* work(WorkerConfig.make(job, (payload) => endings[payload]()))
      yield* eventually(Effect.map(stored(job), ([{ state }]) => state === "completed"))
      return yield* Effect.all([PrometheusMetrics.format(), WorkerPool.shutdown(pools), PrometheusMetrics.format()])
    })
    const [during, , after] = yield* Effect.provideService(scrapes, Metric.MetricRegistry, new Map())
    const value = (text, name, more = "") =>
      Number(
        new RegExp(`^${name}\\{(?=.*queue="default")(?=.*job_name="work")(?=.*${more}).*\\} (.*)$`, "m").exec(text)?.[1]
      )

    expect(after).not.toMatch(/[{,]job="/)
    expect([during, after].map((text) => value(text, "millrace_handlers_running"))).toEqual([1, 0])
    const outcomes = ["completed", "retried", "dead", "nacked", "released"]
    expect(outcomes.map((one) => value(after, "millrace_attempts_total", `outcome="${one}"`))).toEqual([1, 1, 1, 1, 1])
    expect(value(during, "millrace_handler_duration_seconds_sum")).toBe(2)
    expect(value(after, "millrace_handler_duration_seconds_count")).toBe(5)
    expect(value(after, "millrace_job_wait_seconds_count")).toBe(5)
  })
})

describe("logs", () => {
  memoryTest("of a handler, its hook and its failures carry the queue, job, id and attempt", function* (logs) {
    const job = makeJob({ retries: 1 })
    const { id } = yield* job.enqueue("classified")
    const handler = () => Effect.andThen(Effect.log("Working"), Effect.fail(new Error("No")))
    yield* drain(WorkerConfig.make(job, handler, { hooks: { onDeadLetter: () => Effect.log("Hook") } }))
    expect(logs).toEqual(
      [
        [1, "Info", /^Working$/],
        [1, "Warn", /^The attempt failed; the next is in 0.01 s: No$/],
        [2, "Info", /^Working$/],
        [2, "Error", /^The job goes to the dead-letter queue: No\n {4}at .*telemetry\.test\.js/],
        [2, "Info", /^Hook$/]
      ].map(([attempt, level, text]) => {
        return { queue: "default", job: "work", id, attempt, level, text: expect.stringMatching(text) }
      })
    )
  })

  memoryTest("of a batch say which job each failure is of", function* (logs) {
    const job = makeJob({ retries: 0 })
    const jobs = yield* job.enqueueAll(["a", "b"])
    yield* drain(WorkerConfig.batched(job, () => Effect.fail("No"), { batchSize: 2 }))
    expect(logs).toMatchObject(jobs.map(({ id }) => ({ job: "work", id, attempt: 1 })))
  })

  for (const [what, schema] of Object.entries({
    "a number": Schema.Number,
    "a literal": Schema.Literals(["visa", "amex"]),
    "a pattern": Schema.String.check(Schema.isPattern(/^\d+$/)),
    "a union": Schema.Union([Schema.Boolean, Schema.Struct({ number: Schema.Number })]),
    "a date": Schema.Date,
    "a big integer": Schema.BigInt,
    "a URL": Schema.URL,
    "a JSON text": Schema.fromJsonString(Schema.Unknown),
    "a time": Schema.DateTimeUtc,
    bytes: Schema.Uint8Array
  })) {
    memoryTest(`give the path of what is not ${what}, and not its value`, function* (logs) {
      const [loose, strict] = [Schema.String, schema].map((card) => Schema.Struct({ card }))
      const [payload, result] = [Job.make("payload", { payload: strict }), Job.make("result", { result: strict })]
      yield* Job.make("payload", { payload: loose }).enqueue({ card: "classified!" })
      yield* result.enqueue()
      const handler = () => Effect.succeed({ card: "classified!" })
      yield* drain(WorkerConfig.make(payload, handler), WorkerConfig.make(result, handler))
      expect(logs.find(({ job }) => job === "payload").text).toContain('["card"]')
      expect(JSON.stringify(logs)).not.toContain("classified")
    })
  }

  memoryTest("spell out control characters, and give no stack for a dead letter made on purpose", function* (logs) {
    const job = makeJob()
    yield* job.enqueue("a")
    yield* drain(WorkerConfig.make(job, () => new DeadLetter({ reason: "No file \u001b[2J" })))
    expect(logs[0].text).toBe("The job goes to the dead-letter queue: No file \\u001b[2J")
  })

  it.runIf(needs("postgres"))("and errors never hold the database's password", async () => {
    const proxy = await startProxy(await migratedDatabase())
    const url = new URL(proxy.url)
    url.password ||= "classified"
    const job = makeJob()
    const said = []
    await runWith(onPostgres(url.href), function* (logs) {
      yield* work(WorkerConfig.transactional(job, Effect.succeed), { pollInterval: 20 })
      proxy.refuse()
      yield* eventually(() => logs.some(({ text }) => text.includes("cannot be reached")))
      said.push(logs, yield* Effect.flip(job.enqueue("a")))
    })
    said.push(await runWith(onPostgres(url.href), function* () {}).catch((error) => error))
    expect(said[2]._tag).toMatch(/Error$/)
    expect(inspect(said, { depth: 12 })).not.toContain(`:${url.password}@`)
    expect(inspect(said, { depth: 12 })).not.toContain("classified")
  })
})
