import { Effect, type Layer } from "effect"
import { SqlClient } from "effect/sql"
import { type JobStore, type PoolError, Threads, WorkerConfig, WorkerPool } from "millrace"
import { expectTypeOf } from "vitest"
import { type Inbox, type SmtpError, type Storage, Sweep } from "./application.ts"
import { images, polling } from "./handlers.ts"

declare const storage: Layer.Layer<Storage, SmtpError, SqlClient.SqlClient>

// A thread has a SqlClient of its own, so the process that runs the pool needs only the threads.
const querying = WorkerConfig.make(Sweep, () => Effect.asVoid(SqlClient.SqlClient))
expectTypeOf(Threads.make(import.meta.url, querying)).toEqualTypeOf<WorkerConfig.WorkerConfig<Threads.Threads>>()

const threaded = Threads.make(import.meta.url, WorkerConfig.provide(storage)(images))
expectTypeOf(WorkerPool.run([WorkerPool.named("images", [threaded, polling])])).toEqualTypeOf<
  Effect.Effect<void, PoolError | SmtpError, Threads.Threads | Inbox | JobStore.JobStore>
>()

// @ts-expect-error: no other service crosses into a thread
Threads.make(import.meta.url, images)
