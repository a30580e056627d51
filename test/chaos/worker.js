// A worker process of a chaos run: `node worker.js DATABASE_URL INDEX PORT`.
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Effect, Layer, References } from "effect"
import { Threads, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"
import { makeHandlers } from "./handlers.js"
import { startJobFiles } from "./jobFiles.js"
import { storeAt } from "./jobs.js"
import { note, now } from "./journal.js"

const [url, , port] = process.argv.slice(2)
const { pools, services } = makeHandlers({ note, now, cron: "* * * * * *" })

Effect.gen(function* () {
  const layer = services.pipe(
    Layer.provideMerge(Actor.layer({ mode: "runner", port: Number(port), concurrency: 2 })),
    Layer.provideMerge(storeAt(url, yield* WorkerPool.poolConfigFor(pools))),
    Layer.merge(Threads.layer({ size: 1 }))
  )
  const started = Effect.sync(() => process.send("started"))
  yield* Effect.provide(Effect.all([startJobFiles(url), started, WorkerPool.run(pools)]).pipe(Effect.scoped), layer)
}).pipe(
  Effect.provideService(References.MinimumLogLevel, "Fatal"),
  Effect.tapCause((cause) => Effect.sync(() => console.error(String(cause)))),
  NodeRuntime.runMain
)
