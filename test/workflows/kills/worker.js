// Works the workflows of `workflow.js`: `node worker.js DATABASE_URL`.
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { PgClient } from "@effect/sql-pg"
import { Layer, Redacted } from "effect"
import { WorkerPool } from "millrace"
import { PgStore } from "millrace/postgres"
import { Workflows } from "millrace/workflow"
import { bodies, Order, Shipment } from "./workflow.js"

const workers = [Workflows.worker(Order), Workflows.worker(Shipment)]

WorkerPool.layer([WorkerPool.named("default", workers, { concurrency: 20, pollInterval: 200 })]).pipe(
  Layer.provide(bodies),
  Layer.provide(Workflows.layer),
  Layer.provide(PgStore.layer()),
  Layer.provide(PgClient.layer({ url: Redacted.make(process.argv[2]) })),
  Layer.launch,
  NodeRuntime.runMain
)
