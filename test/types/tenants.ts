import { type DateTime, type Effect, Schema, type Stream } from "effect"
import { Job, type JobFailed, type JobStore, Limit, type StoreError, WorkerPool } from "millrace"
import { type App, type Config, defineJob } from "millrace/app"
import { expectTypeOf } from "vitest"

const Crm = Limit.make("crm", { throughput: { maxPerSecond: 5 } })
const Tenant = Limit.make("tenant", { maxConcurrency: 2 })
// @ts-expect-error: a shared limit has no order
Limit.make("bad", { ordered: true })

const changed = Tenant.set("acme", { throughput: { maxPerMinute: 600 } })
expectTypeOf<Effect.Services<typeof changed>>().toEqualTypeOf<JobStore.JobStore>()
expectTypeOf(Tenant.clear("acme")).toEqualTypeOf<typeof changed>()
// @ts-expect-error: clear removes them
void Tenant.set("acme")

// Fields stand for a struct, and each function of the payload is given the decoded value.
const payload = { tenant: Schema.String, at: Schema.Date }
const Charge = Job.make("charge", {
  payload,
  result: Schema.Number,
  limits: [Crm, { limit: Tenant, by: ({ tenant, at }) => tenant + at.getFullYear() }],
  tags: ({ at }) => [at.toISOString()],
  version: 3,
  upgrade: { 1: (old) => ({ ...old, tenant: "none" }), 2: (old: { tenant: string }) => ({ ...old, at: old.tenant }) },
  formerly: [{ name: "pay" }, { queue: "billing" }],
  retention: "1 hour",
  keepLogs: true
})
void Charge.enqueue(
  { tenant: "a", at: new Date() },
  { tags: ["import:7"], dedupe: { key: "k", onConflict: "ignore", keepFor: "1 day" } }
)
// @ts-expect-error: a field is missing
void Charge.enqueue({ tenant: "a" })
// @ts-expect-error: a key is a string
Job.make("bad", { payload, limits: [{ limit: Tenant, by: ({ at }) => at }] })
// @ts-expect-error: only job files name a limit
Job.make("bad", { limits: ["crm"] })
// @ts-expect-error: tags are an array
Job.make("bad", { payload, tags: ({ tenant }) => tenant })
// @ts-expect-error: an entry says whether it is a name or a queue
Job.make("bad", { formerly: ["pay"] })
// @ts-expect-error: a step is a function
Job.make("bad", { version: 2, upgrade: { 1: {} } })

type Status = Job.Status<number>
expectTypeOf(Charge.get("1")).toEqualTypeOf<Effect.Effect<Status | undefined, StoreError, JobStore.JobStore>>()
expectTypeOf(Charge.watch("1")).toEqualTypeOf<Stream.Stream<Status, JobFailed | StoreError, JobStore.JobStore>>()
expectTypeOf<Status["result"]>().toEqualTypeOf<number | undefined>()
expectTypeOf<Status["runAt"]>().toEqualTypeOf<DateTime.Utc | undefined>()

const Alert = Job.make("alert", {
  payload: { id: Schema.String, name: Schema.String, queue: Schema.String, reason: Schema.String }
})
WorkerPool.named("default", [], { onDead: Alert })
// @ts-expect-error: a death is not this job's payload
WorkerPool.named("default", [], { onDead: Charge })

// Job files.
declare const app: App
void ({ limits: { crm: { throughput: { maxPerSecond: 5 } } } } satisfies Config)
defineJob({
  payload: Schema.toStandardSchemaV1(Schema.Struct({ tenant: Schema.Number })),
  limits: ["crm", { limit: "tenant", by: ({ tenant }) => tenant }],
  tags: ({ tenant }) => [tenant.toFixed()],
  version: 2,
  upgrade: { 1: (old) => ({ tenant: old.account }) },
  formerly: [{ name: "pay", queue: "billing" }],
  retentionMs: 1_000,
  keepLogs: true,
  handler: ({ payload: { tenant }, progress }) => progress({ done: tenant })
})
// @ts-expect-error: a job file names a limit of the config
defineJob({ limits: [Crm], handler() {} })
void app.queue.setLimit("tenant", 7, { maxConcurrency: 3 })
void app.queue.setLimit("tenant", "acme", null)
// @ts-expect-error: only a tag can be erased
void app.queue.erase({ name: "charge" })
expectTypeOf((await app.queue.get<number>("1"))?.result).toEqualTypeOf<number | undefined>()
for await (const { runAt } of app.queue.watch("1")) expectTypeOf(runAt).toEqualTypeOf<Date | undefined>()
