// Secret fields are masked wherever they are shown, and with `encryption` are in no table in clear.
import { Effect, Layer, Option, Redacted, Schema } from "effect"
import { Rpc } from "effect/rpc"
import { Activity, DurableDeferred, Workflow } from "effect/workflow"
import { Admin, DeadLetter, Job, JobStore, MemoryStore, WorkerConfig } from "millrace"
import { connect } from "millrace/app"
import { Actor } from "millrace/cluster"
import { EmbeddedStore } from "millrace/embedded"
import { PgStore } from "millrace/postgres"
import { Workflows } from "millrace/workflow"
import { describe, expect, it } from "vitest"
import { fromSchema } from "#internal/job/codec.js"
import { masked } from "#internal/store/secrets.js"
import { ended, eventually, runWith, work } from "./engine/support.js"
import { openApp, projectWith } from "./jobFiles/support.js"
import { embeddedFolder, migratedDatabase, needs, query, run } from "./support/index.js"

const [key, newKey] = ["a".repeat(32), "b".repeat(32)]
const Secret = Schema.Redacted(Schema.String)
const secret = Redacted.make('hunter2\t \t"é')
const hidden = "<redacted>"
const admin = (use) => Effect.provide(Admin.Admin.use(use), Admin.layer)
const withKeys = (url, ...keys) => PgStore.layerUrl(url, { encryption: keys.length > 0 ? { keys } : undefined })
const dump = (url) => run("pg_dump", ["--data-only", url])

class Card extends Schema.Class("Card")({ last4: Schema.String, token: Secret }) {}
const Tree = Schema.Struct({ token: Secret, children: Schema.Array(Schema.suspend(() => Tree)) })

it.for([
  ["the whole value", Secret, secret, hidden],
  ["a class", Card, new Card({ last4: "4242", token: secret }), { last4: "4242", token: hidden }],
  ["a tuple", Schema.Tuple([Schema.Int, Secret]), [1, secret], [1, hidden]],
  ["a record", Schema.Record(Schema.String, Secret), { a: secret }, { a: hidden }],
  ["an option", Schema.Option(Secret), Option.some(secret), { _tag: "Some", value: hidden }],
  ["a map", Schema.ReadonlyMap(Schema.String, Secret), new Map([["a", secret]]), [["a", hidden]]],
  [
    "an optional field",
    Schema.Struct({ a: Schema.optional(Secret), b: Schema.Int }),
    { a: secret, b: 1 },
    { a: hidden, b: 1 }
  ],
  ["a renamed field", Schema.Struct({ a: Secret }).pipe(Schema.encodeKeys({ a: "b" })), { a: secret }, { b: hidden }],
  [
    "JSON in a string",
    Schema.fromJsonString(Schema.Struct({ a: Schema.RedactedFromValue(Schema.String) })),
    { a: secret },
    hidden
  ],
  [
    "a recursive schema",
    Tree,
    { token: secret, children: [{ token: secret, children: [] }] },
    { token: hidden, children: [{ token: hidden, children: [] }] }
  ],
  ["text that looks like a mark", Schema.String, "\t \ta\t", "\t \ta\t"]
])("finds a secret in %s", ([, schema, value, shown]) => {
  const codec = fromSchema(schema)
  const json = Effect.runSync(codec.encode(value))
  expect(JSON.parse(masked(json))).toEqual(shown)
  expect(Effect.runSync(Effect.flatMap(codec.decode(json), codec.encode))).toBe(json)
})

it.for([{ keys: ["short"] }, { keys: [] }, { keys: [undefined] }, key, { key }])(
  "refuses bad encryption, and shows no key",
  async (encryption) => {
    const refusal = await Effect.runPromise(
      Effect.flip(Effect.sandbox(Effect.provide(Effect.void, MemoryStore.layerWith({ encryption }))))
    )
    expect(String(refusal)).toContain(
      "encryption must be { keys }, where each key is a random string of at least 32 characters"
    )
    expect(String(refusal)).not.toMatch(/short|aaaa/)
  }
)

const Charge = Job.make("charge", { payload: { user: Schema.String, token: Secret }, result: Secret })
const echo = WorkerConfig.make(Charge, ({ token }) => Effect.succeed(token))
const Login = Workflow.make("login", { payload: { token: Secret }, success: Secret, idempotencyKey: () => "1" })
const code = DurableDeferred.make("code", { success: Secret })
const Vault = Actor.make("vault", {
  state: Schema.Struct({ token: Schema.NullOr(Secret) }),
  initial: { token: null },
  messages: [
    Rpc.make("Put", { payload: { token: Secret }, success: Secret }),
    Rpc.make("Die", { payload: { token: Secret } })
  ]
})

/** Puts a secret in every kind of row, and checks that code gets it and operators do not. */
function* everywhere() {
  const body = Effect.fnUntraced(function* ({ token }) {
    const stepped = yield* Activity.make({ name: "step", success: Secret, execute: Effect.succeed(token) })
    yield* Effect.orDie(Charge.activity({ user: "child", token: stepped }, { name: "child" }))
    return yield* DurableDeferred.await(code)
  })
  const handlers = {
    Put: ({ token }, self) => Effect.as(self.set({ token }), token),
    Die: () => Effect.fail(new DeadLetter({ reason: "no" }))
  }
  const layers = Layer.merge(Login.toLayer(body), Vault.toLayer(handlers)).pipe(
    Layer.provideMerge([Workflows.layer, Actor.layer({ mode: "single" })])
  )
  yield* Effect.provideContext(
    Effect.gen(function* () {
      const payload = { user: "ada", token: secret }
      const { id } = yield* Charge.enqueue(payload)
      yield* Job.make("parent", { queue: "unserved" }).enqueue(undefined, { after: [id] })
      yield* Charge.enqueue(payload, { delay: "1 hour" })
      yield* Charge.schedule("nightly", { cron: "0 0 1 1 *", payload })
      yield* work([echo, Workflows.worker(Login)])
      yield* DurableDeferred.succeed(code, {
        token: yield* DurableDeferred.tokenFromPayload(code, { workflow: Login, payload }),
        value: secret
      })
      yield* Vault.tell("a", "Put", { token: secret }, { delay: "1 hour" })
      yield* Vault.tell("a", "Die", { token: secret })
      const results = [
        yield* Charge.await(id),
        (yield* Charge.get(id)).result,
        yield* Login.execute({ token: secret }),
        yield* Vault.ask("a", "Put", { token: secret })
      ]
      expect(results.map(Redacted.value)).toEqual(results.map(() => Redacted.value(secret)))

      const { jobs } = yield* admin(({ list }) => list())
      const shown = [
        jobs,
        yield* Effect.forEach(jobs, (job) => admin((service) => service.job(job.id))),
        yield* admin(({ actor }) => actor("vault", "a"))
      ]
      expect(JSON.stringify(shown)).not.toMatch(/hunter2|\$encrypted/)
      expect(yield* admin(({ job }) => job(id))).toMatchObject({
        payload: { user: "ada", token: hidden },
        result: hidden
      })
      const found = (search) => admin(({ list }) => Effect.map(list({ search }), (page) => page.jobs.length))
      expect([yield* found("hunter2"), yield* found("ada")]).toEqual([0, 2])
    }),
    yield* Layer.build(layers)
  )
}

it("masks secrets in memory", (context) =>
  runWith(MemoryStore.layerWith({ encryption: { keys: [key] } }), everywhere, context))

it("masks secrets on the embedded database", (context) =>
  runWith(
    EmbeddedStore.layer({ directory: embeddedFolder(), encryption: { keys: [Redacted.make(key)] } }),
    everywhere,
    context
  ))

describe.runIf(needs("postgres"))("on PostgreSQL", () => {
  it("masks secrets with no encryption, and SQL can still read them", async (context) => {
    const url = await migratedDatabase()
    await runWith(withKeys(url), everywhere, context)
    const rows = await query(
      url,
      "select distinct payload ->> 'token' as token from millrace.jobs where name = 'charge'"
    )
    expect(rows).toEqual([{ token: Redacted.value(secret) }])
  })

  it("leaves no secret in a dump with encryption", async (context) => {
    const url = await migratedDatabase()
    await runWith(withKeys(url, key), everywhere, context)
    const text = await dump(url)
    expect([text.includes("hunter2"), text.includes('"ada"'), text.includes("$encrypted")]).toEqual([false, true, true])
  })

  it("keeps a job waiting for its key, and moves every job that it claims to the first key", async (context) => {
    const url = await migratedDatabase()
    const enqueue = function* () {
      yield* Charge.enqueue({ user: "ada", token: secret })
    }
    await runWith(withKeys(url, key), enqueue, context)
    await runWith(
      withKeys(url, newKey),
      function* (logs) {
        yield* work(echo)
        yield* eventually(() => logs.some(({ text }) => text.includes("none of the keys")))
      },
      context
    )
    expect(await query(url, "select state, attempts from millrace.jobs")).toEqual([{ state: "waiting", attempts: 0 }])

    await runWith(withKeys(url), enqueue, context)
    await query(url, `select millrace.enqueue('charge', '{"user": "sql", "token": "hunter2"}')`)
    await runWith(
      withKeys(url, newKey, `${key}\n`),
      function* () {
        yield* Effect.andThen(
          admin(({ promote }) => promote("1")),
          work(echo)
        )
        expect(yield* ended(Charge)).toEqual(["completed/1", "completed/1", "completed/1"])
      },
      context
    )
    expect(await dump(url)).not.toContain("hunter2")
    await runWith(
      withKeys(url, newKey),
      function* () {
        const jobs = yield* JobStore.JobStore.use(({ producer }) => producer.list("charge"))
        expect(jobs.map(({ payload }) => payload.includes("hunter2"))).toEqual([true, true, true])
      },
      context
    )
  })

  it("protects the whole of an earlier version's payload, which may have the secret anywhere", async (context) => {
    const url = await migratedDatabase()
    const job = Job.make("moved", {
      payload: { token: Secret },
      version: 2,
      upgrade: { 1: ({ old }) => ({ token: old }) }
    })
    await runWith(
      withKeys(url, key),
      function* () {
        yield* Job.make("moved", { payload: { old: Schema.String } }).enqueue({ old: "hunter2" })
        yield* work(WorkerConfig.make(job, () => Effect.void))
        expect(yield* ended(job)).toEqual(["completed/1"])
      },
      context
    )
    expect(await dump(url)).not.toContain("hunter2")
  })

  it.for([
    ["encryption", [key], "ada", hidden],
    ["a secret in the payload", [], secret, hidden],
    ["no secret", [], "ada", "hunter2"]
  ])("protects an operator's signal where it may be a secret: %s", async ([, keys, user, shown], context) => {
    const url = await migratedDatabase()
    const payload = { user: user === secret ? Secret : Schema.String }
    const Verify = Workflow.make("verify", { payload, success: Secret, idempotencyKey: () => "1" })
    const typed = DurableDeferred.make("code", { success: Schema.String })
    const body = () => Effect.map(DurableDeferred.await(typed), Redacted.make)
    await runWith(
      Layer.provideMerge(Verify.toLayer(body), Layer.provideMerge(Workflows.layer, withKeys(url, ...keys))),
      function* () {
        yield* Verify.execute({ user }, { discard: true })
        yield* admin(({ signal }) => signal("1", { name: "code", value: "hunter2" }))
        expect((yield* admin(({ job }) => job("1"))).steps).toMatchObject([{ result: JSON.stringify(shown) }])
        yield* work(Workflows.worker(Verify))
        expect(Redacted.value(yield* Verify.execute({ user }))).toBe("hunter2")
      },
      context
    )
    if (keys.length > 0) expect(await dump(url)).not.toContain("hunter2")
  })

  it("hides a job file's secret paths, in threads, in its steps and signals, and in its log", async () => {
    const project = await projectWith(
      {
        pay: `{ secret: ["cards.token"], keepLogs: true, handler: async ({ payload, log, step }) => {
          log.info("paying with " + payload.cards[0].token, payload)
          const signalled = await step.waitFor("go")
          return step.run("copy", () => signalled)
        } }`
      },
      { database: { encryption: { keys: [key] } } }
    )
    const worker = project.spawn(["run"])
    const app = await openApp(connect, project)
    const payload = { cards: [{ token: "hunter2", last4: "4242" }] }
    const { id } = await app.queue.push("pay", payload)
    await app.queue.signal(id, "go", payload)
    expect(await app.queue.wait(id)).toEqual(payload)
    await worker.waitForLine("paying with <redacted>")
    const { stdout } = await project.cli(["jobs", "show", id])
    expect(stdout).toContain('"token": "<redacted>"')
    for (const text of [stdout, worker.output, await dump(project.url)])
      expect([text.includes("4242"), text.includes("hunter2")]).toEqual([true, false])
  })
})
