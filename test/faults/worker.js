/** A worker process for jobs.js. Its argument is its settings as JSON, and it reports each attempt over IPC. */
import { existsSync } from "node:fs"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import * as PgClient from "@effect/sql-pg/PgClient"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Redacted from "effect/Redacted"
import * as SqlClient from "effect/sql/SqlClient"
import { Job, Recurring, WorkerConfig, WorkerPool } from "millrace"
import { PgStore } from "millrace/postgres"
import { PoolTerms } from "#internal/engine/pool/terms.js"
import { makeScript } from "./jobs.js"

const {
  url,
  label,
  mode = "make",
  job,
  config,
  pool,
  skip = [],
  stubborn,
  skew = 0,
  cron
} = JSON.parse(process.argv[2])

const realNow = Date.now
Date.now = () => realNow() + skew

const Script = makeScript(job)
const go = Latch.makeUnsafe(false)
process.on("message", () => go.openUnsafe()).channel.unref()
const tell = (type, fields) => Effect.sync(() => void process.send({ type, ...fields }))

const actions = {
  sleep: (millis) => Effect.sleep(Number(millis)),
  /** Until the test sends a message. */
  wait: () => go.await,
  tellOfDrain: () => Effect.map(PoolTerms, ({ drain }) => drain.watch(() => Effect.runSync(tell("draining")))),
  write: (_, { name }) => SqlClient.SqlClient.use((sql) => sql`insert into writes values (${name}, ${label})`),
  ack: (_, { claim }) => claim.ack(label),
  tryAck: (_, { claim }) => Effect.catch(claim.ack(label), (error) => tell(error._tag)),
  fail: () => Effect.fail("Failed"),
  kill: () => Effect.sync(() => process.kill(process.pid, "SIGKILL")),
  freeze: () => Effect.andThen(tell("freezing"), actions.signal("SIGSTOP")),
  signal: (name) => Effect.sync(() => process.kill(process.pid, name)),
  /** Keeps the event loop until the file exists. */
  spin: (path) =>
    Effect.sync(() => {
      while (!existsSync(path)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10)
    }),
  enqueue: (delay) => Script.enqueue({ name: "child", steps: [] }, { delay: Number(delay) })
}

const perform = Effect.fnUntraced(
  function* ({ name, steps }, claim) {
    yield* Effect.acquireRelease(tell("start", { name }), () => tell("stop", { name }))
    for (const [action, argument] of steps.map((step) => step.split(" "))) {
      if (!skip.includes(action)) yield* actions[action](argument, { name, claim })
    }
    return label
  },
  (effect) => (stubborn ? Effect.uninterruptible(effect) : effect)
)

const handler =
  mode === "manual"
    ? (claim) => SqlClient.SqlClient.use((sql) => sql.withTransaction(perform(claim.payload, claim)))
    : (payload) => perform(payload)
const hooks = config?.hooks && { onSuccess: ({ payload: { name } }) => tell("success", { name }) }
const modes = { make: WorkerConfig.make, transactional: WorkerConfig.transactional, manual: WorkerConfig.manual }
const members = [
  modes[mode](Script, handler, { ...config, hooks }),
  ...(cron ? [Recurring.cron(Job.make("tick", { queue: "unworked" }), { cron, overlap: "allow" })] : [])
]

Effect.andThen(tell("ready"), Effect.never).pipe(
  Effect.provide(
    WorkerPool.layer([WorkerPool.named("default", members, pool)]).pipe(
      Layer.provide(PgStore.layer()),
      Layer.provide(PgClient.layer({ url: Redacted.make(url) }))
    )
  ),
  NodeRuntime.runMain
)
