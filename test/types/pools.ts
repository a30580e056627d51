import { Effect, Layer } from "effect"
import type { SqlClient } from "effect/sql"
import { type JobStore, MemoryStore, type PoolError, type StoreError, WorkerConfig, WorkerPool } from "millrace"
import { PgStore } from "millrace/postgres"
import { TestJobs } from "millrace/testing"
import { expectTypeOf } from "vitest"
import { type Inbox, mailerLayer, type Secrets, SendEmail, type SmtpError, type Storage } from "./application.ts"
import { digests, emails, images, morning, polling, sweeps } from "./handlers.ts"

const emailPool = WorkerPool.named("email", [WorkerConfig.provide(mailerLayer)(emails), digests, morning, polling])
// A spread keeps what the config needs.
const imagePool = WorkerPool.named("images", [{ ...images, visibilityTimeout: "5 minutes" }, sweeps], {
  concurrency: 4
})
const pools = [emailPool, imagePool]

expectTypeOf(emailPool).toEqualTypeOf<WorkerPool.WorkerPool<Secrets | Inbox, SmtpError>>()
expectTypeOf(imagePool).toEqualTypeOf<WorkerPool.WorkerPool<Storage>>()

// However the pools are run, they need exactly what their members do, and the store.
type Services = Secrets | Inbox | Storage | JobStore.JobStore
type Errors = PoolError | SmtpError
expectTypeOf(WorkerPool.run(pools)).toEqualTypeOf<Effect.Effect<void, Errors, Services>>()
expectTypeOf(WorkerPool.layer(pools)).toEqualTypeOf<Layer.Layer<never, Errors, Services>>()
expectTypeOf(TestJobs.drain(pools)).toEqualTypeOf<Effect.Effect<void, Errors, Services>>()

const inline = WorkerPool.run([WorkerPool.named("images", [sweeps]), WorkerPool.named("email", [polling, morning])])
expectTypeOf(inline).toEqualTypeOf<Effect.Effect<void, PoolError, Inbox | JobStore.JobStore>>()

// Sizing the connections comes before there is a store, so it needs nothing.
const sizing = WorkerPool.poolConfigFor(pools)
expectTypeOf<Effect.Services<typeof sizing>>().toBeNever()

expectTypeOf(PgStore.layer()).toEqualTypeOf<Layer.Layer<JobStore.JobStore, StoreError, SqlClient.SqlClient>>()

const listed = TestJobs.list(SendEmail)
expectTypeOf<Effect.Success<typeof listed>[number]["payload"]["to"]>().toEqualTypeOf<string>()

declare const storage: Layer.Layer<Storage>
declare const others: Layer.Layer<Secrets | Inbox>
Effect.runFork(Effect.provide(WorkerPool.run(pools), Layer.mergeAll(MemoryStore.layer, storage, others)))
// @ts-expect-error: one handler's service is missing
Effect.runFork(Effect.provide(WorkerPool.run(pools), Layer.merge(MemoryStore.layer, others)))

// A simulation has its own store, and needs what its `layer` and `services` leave out.
const steps = { setup: TestJobs.list(SendEmail), check: TestJobs.list(SendEmail) }
const partly = TestJobs.simulate({ pools, layer: storage, ...steps })
expectTypeOf<Effect.Services<typeof partly>>().toEqualTypeOf<Secrets | Inbox>()
Effect.runFork(TestJobs.simulate({ pools, layer: storage, services: others, ...steps }))

// @ts-expect-error: the store is missing
Effect.runFork(Effect.provide(WorkerPool.run(pools), Layer.merge(storage, others)))

// @ts-expect-error: a pool's members are handlers, not jobs
WorkerPool.named("email", [SendEmail])
// @ts-expect-error: not a duration
WorkerPool.named("images", [{ ...images, visibilityTimeout: "a while" }])
// @ts-expect-error: handlers run in pools
void WorkerPool.run([emails])
// @ts-expect-error: a pool's needs cannot be forgotten
void (imagePool satisfies WorkerPool.WorkerPool)
