import { type Effect, Schedule, Schema, type Stream } from "effect"
import { Job, type JobFailed, type JobStore, type StoreError } from "millrace"
import { expectTypeOf } from "vitest"
import { type Audit, Resize, SendEmail, Sweep } from "./application.ts"

const email = { to: "a@example.com", tenant: "a" }

// Every verb needs the store and nothing else.
expectTypeOf(SendEmail.enqueue(email)).toEqualTypeOf<Effect.Effect<Job.Enqueued, Job.EnqueueError, JobStore.JobStore>>()
expectTypeOf(SendEmail.await("1")).toEqualTypeOf<Effect.Effect<string, JobFailed | StoreError, JobStore.JobStore>>()

// A job without schemas takes nothing and gives nothing.
const swept = Sweep.await("1")
expectTypeOf<Effect.Success<typeof swept>>().toBeVoid()
void Sweep.enqueue()

// A field with a default may be left out, and is there in the outcome.
void Resize.enqueue({ path: "a.png" })
declare const outcome: Stream.Success<ReturnType<typeof Resize.outcomes>>
expectTypeOf(outcome.payload.width).toEqualTypeOf<number>()
if (outcome.state === "completed") expectTypeOf(outcome.result).toEqualTypeOf<number>()
// @ts-expect-error: only a completed job has a result
void outcome.result

// Payloads are decoded values, wherever they appear.
const Remind = Job.make("remind", {
  payload: Schema.Struct({ at: Schema.Date, cents: Schema.BigInt }),
  backoff: Schedule.exponential("1 second"),
  perKey: { key: ({ at }) => at.toISOString(), ordered: true }
})
void Remind.enqueueAll([{ at: new Date(), cents: 1n }], ({ at }) => ({ runAt: at }))

// @ts-expect-error: the encoded form is not the payload
void Remind.enqueue({ at: "2030-01-01", cents: "1" })
// @ts-expect-error: a field is missing
void SendEmail.enqueue({ to: "a@example.com" })
// @ts-expect-error: a field is unknown
void SendEmail.enqueue({ to: "a@example.com", tenant: "a", cc: "b@example.com" })
// @ts-expect-error: the payload is missing
void SendEmail.enqueue()
// @ts-expect-error: this job takes no payload
void Sweep.enqueue({ folder: "tmp" })
// @ts-expect-error: one of the payloads is another job's
void SendEmail.enqueueAll([email, { path: "a.png" }])
// @ts-expect-error: dedupe must say what a conflict does
void SendEmail.enqueue(email, { dedupe: { key: "a" } })
// @ts-expect-error: not a duration
void SendEmail.enqueue(email, { delay: "soon" })

// @ts-expect-error: the option is `retries`
Job.make("misspelt", { retry: 3 })
// @ts-expect-error: the key must come from the payload
Job.make("keyed", { payload: Schema.Struct({ to: Schema.String }), perKey: { key: ({ tenant }) => tenant } })

declare const auditedSchema: Schema.Codec<string, string, Audit>
// @ts-expect-error: a payload must decode in any process, with no service
Job.make("needy-schema", { payload: auditedSchema })

declare const auditedSchedule: Schedule.Schedule<number, unknown, never, Audit>
// @ts-expect-error: a backoff must need no service
Job.make("needy-backoff", { backoff: auditedSchedule })

// A stored schedule needs a payload if its job has one.
void Sweep.schedule("a", { cron: "@daily" })
void SendEmail.schedule("a", { cron: "@daily", payload: email })
// @ts-expect-error: the payload is missing
void SendEmail.schedule("a", { cron: "@daily" })
// @ts-expect-error: the payload is of another type
void SendEmail.schedule("a", { cron: "@daily", payload: 1 })
