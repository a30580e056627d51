import { Effect } from "effect"
import { DeadLetter, Nack, Recurring, Retry, WorkerConfig } from "millrace"
import { expectTypeOf } from "vitest"
import { Audit, Digest, Inbox, Mailer, mailerLayer, Resize, SendEmail, Storage, Sweep } from "./application.ts"
import type { Secrets, SmtpError } from "./application.ts"

type Config<R = never, E = never> = WorkerConfig.WorkerConfig<R, E>

// Each kind of handler is given the job's payload, and its services become the config's.
export const emails = WorkerConfig.transactional(SendEmail, (payload, attempt) => {
  expectTypeOf(payload).toEqualTypeOf<{ readonly to: string; readonly tenant: string }>()
  expectTypeOf(attempt).toEqualTypeOf<WorkerConfig.Attempt>()
  return Mailer.use((mailer) => mailer.send(payload.to))
})
expectTypeOf(emails).toEqualTypeOf<Config<Mailer>>()

export const images = WorkerConfig.batched(
  Resize,
  Effect.fn(function* (claims) {
    const storage = yield* Storage
    for (const claim of claims) {
      expectTypeOf(claim.payload.width).toEqualTypeOf<number>()
      yield* claim.ack(yield* storage.resize(claim.payload.path))
    }
  }),
  { batchSize: 50 }
)
expectTypeOf(images).toEqualTypeOf<Config<Storage>>()

export const sweeps = WorkerConfig.manual(Sweep, (claim) => claim.ack())
expectTypeOf(sweeps).toEqualTypeOf<Config>()

// The engine supplies a scope and the store, and a handler may fail with anything.
export const digests = WorkerConfig.make(Digest, () =>
  Effect.gen(function* () {
    yield* Effect.addFinalizer(() => Effect.void)
    const { status } = yield* SendEmail.enqueue({ to: "a@example.com", tenant: "a" })
    if (status === "duplicate") return yield* new Nack({ hold: "key" })
    if (status === "replaced") return yield* new Retry({ reason: "raced" })
  })
)
expectTypeOf(digests).toEqualTypeOf<Config>()

// Hooks see the payload and the result, and each adds its own services.
const hooked = WorkerConfig.make(SendEmail, () => Effect.succeed("id"), {
  hooks: {
    onSuccess: ({ result }) => Audit.use((audit) => audit.record(result)),
    onRetry: () => Inbox.use((inbox) => inbox.poll()),
    onDeadLetter: ({ payload }) => Mailer.use((mailer) => mailer.send(payload.to))
  }
})
expectTypeOf(hooked).toEqualTypeOf<Config<Audit | Inbox | Mailer>>()

// A layer trades the services that it gives for its own needs and errors.
expectTypeOf(WorkerConfig.provide(mailerLayer)(hooked)).toEqualTypeOf<Config<Audit | Inbox | Secrets, SmtpError>>()
expectTypeOf(emails.pipe(WorkerConfig.provide(mailerLayer))).toEqualTypeOf<Config<Secrets, SmtpError>>()

export const morning = Recurring.cron(Digest, { cron: "0 9 * * *", payload: (tick) => ({ day: tick }) })
expectTypeOf(morning).toEqualTypeOf<Config>()
expectTypeOf(Recurring.cron(Sweep, { cron: "@daily" })).toEqualTypeOf<Config>()

export const polling = Recurring.continuous(
  "poll-inbox",
  Inbox.use((inbox) => inbox.poll())
)
expectTypeOf(polling).toEqualTypeOf<Config<Inbox>>()

// @ts-expect-error: the result is a string
WorkerConfig.make(SendEmail, () => Effect.succeed(1))
// @ts-expect-error: the result is missing
WorkerConfig.transactional(SendEmail, () => Effect.void)
// @ts-expect-error: a handler gives an Effect
WorkerConfig.make(SendEmail, async () => "id")
// @ts-expect-error: the payload has no such field
WorkerConfig.make(SendEmail, ({ path }) => Effect.succeed(path))
// @ts-expect-error: the handler is for another payload
WorkerConfig.make(SendEmail, (payload: { path: string }) => Effect.succeed(payload.path))
// @ts-expect-error: the handler wants more than the payload has
WorkerConfig.make(SendEmail, (payload: { to: string; tenant: string; cc: string }) => Effect.succeed(payload.cc))
// @ts-expect-error: the result is a number
WorkerConfig.manual(Resize, (claim) => claim.ack("done"))
// @ts-expect-error: a claim fails with Retry or DeadLetter
WorkerConfig.manual(Resize, (claim) => claim.fail(new Error("no")))
// @ts-expect-error: a dead letter has a reason
WorkerConfig.manual(Resize, (claim) => claim.fail(new DeadLetter({})))
// @ts-expect-error: a batch needs a size
WorkerConfig.batched(Resize, () => Effect.void, {})
// @ts-expect-error: only a batched handler has a size
WorkerConfig.make(Sweep, () => Effect.void, { batchSize: 10 })
// @ts-expect-error: this job needs a payload at each tick
Recurring.cron(Digest, { cron: "@daily" })
// @ts-expect-error: the payload is not the job's
Recurring.cron(Digest, { cron: "@daily", payload: () => ({ day: "Monday" }) })
