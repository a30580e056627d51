// One workflow of no-op steps on each engine. Each gives `run(id, steps)`, which resolves with how many steps were done.
import { PgClient } from "@effect/sql-pg"
import { Effect, Layer, ManagedRuntime, Redacted, Schema } from "effect"
import { Activity, DurableClock, DurableDeferred, Workflow } from "effect/workflow"
import { WorkerPool } from "millrace"
import { PgStore } from "millrace/postgres"
import { Workflows } from "millrace/workflow"

export const Steps = Workflow.make("steps", {
  payload: {
    id: Schema.String,
    steps: Schema.Int,
    signals: Schema.optionalKey(Schema.Int),
    sleeps: Schema.optionalKey(Schema.Boolean)
  },
  success: Schema.Int,
  idempotencyKey: ({ id }) => id
})

export const go = (n) => DurableDeferred.make(`go-${n}`)

const StepsLive = Steps.toLayer(
  Effect.fnUntraced(function* ({ steps, signals = 0, sleeps }) {
    let sum = 0
    for (let n = 0; n < steps; n++)
      sum += yield* Activity.make({ name: `step-${n}`, success: Schema.Int, execute: Effect.succeed(1) })
    for (let n = 0; n < signals; n++) yield* DurableDeferred.await(go(n))
    if (sleeps) yield* DurableClock.sleep({ name: "sleep", duration: "3 days" })
    return sum
  })
)

async function build(layer) {
  const runtime = ManagedRuntime.make(layer)
  await runtime.context()
  return { runtime, run: (id, steps) => runtime.runPromise(Steps.execute({ id, steps })) }
}

export const typed = (url, concurrency) =>
  build(
    WorkerPool.layer([WorkerPool.named("default", [Workflows.worker(Steps)], { concurrency })]).pipe(
      Layer.provide(StepsLive),
      Layer.provideMerge(Workflows.layer),
      Layer.provide(PgStore.layer()),
      Layer.provide(PgClient.layer({ url: Redacted.make(url) }))
    )
  )

export async function jobFiles(url, inlineSlots = "") {
  // The config is read from the environment, here and in each thread.
  Object.assign(process.env, { DATABASE_URL: url, INLINE_SLOTS: inlineSlots, MILLRACE_LOG_LEVEL: "warn" })
  const { start } = await import("millrace/app")
  const app = await start({ root: import.meta.dirname })
  return { app, run: async (_, steps) => app.queue.wait((await app.queue.push("steps", { steps })).id) }
}

/** Effect's own engine, on one runner with its messages in PostgreSQL, with the fastest settings that we found. */
async function cluster(url) {
  const { ClusterWorkflowEngine, SingleRunner } = await import("effect/cluster")
  const { NodeCrypto } = await import("@effect/platform-node")
  const shardingConfig = {
    shardsPerGroup: 1,
    entityMessagePollInterval: 100,
    entityReplyPollInterval: 100,
    entityTerminationTimeout: 0,
    simulateRemoteSerialization: false
  }
  return build(
    StepsLive.pipe(
      Layer.provideMerge(ClusterWorkflowEngine.layer),
      Layer.provide(SingleRunner.layer({ runnerStorage: "memory", shardingConfig })),
      Layer.provide([PgClient.layer({ url: Redacted.make(url), maxConnections: 10 }), NodeCrypto.layerDigest])
    )
  )
}

export const engines = {
  "typed, 100 slots": (url) => typed(url, 100),
  DBOS: async (url) => (await import("../../peers/dbos.js")).open(url),
  "typed, defaults": typed,
  "cluster engine": cluster,
  "job files, 100 slots inline": (url) => jobFiles(url, 100),
  "job files, defaults": jobFiles
}
