/** The services and jobs that the type tests share. These tests only compile: `npm run check`. */
import { Context, Data, Effect, Layer, Schema } from "effect"
import { Job } from "millrace"

export class Mailer extends Context.Service<Mailer, { send(to: string): Effect.Effect<string> }>()("Mailer") {}
export class Storage extends Context.Service<Storage, { resize(path: string): Effect.Effect<number> }>()("Storage") {}
export class Audit extends Context.Service<Audit, { record(event: string): Effect.Effect<void> }>()("Audit") {}
export class Inbox extends Context.Service<Inbox, { poll(): Effect.Effect<void> }>()("Inbox") {}
export class Secrets extends Context.Service<Secrets, { readonly smtpUrl: string }>()("Secrets") {}

export class SmtpError extends Data.TaggedError("SmtpError") {}

export declare const mailerLayer: Layer.Layer<Mailer, SmtpError, Secrets>

export const SendEmail = Job.make("send-email", {
  payload: Schema.Struct({ to: Schema.String, tenant: Schema.String }),
  result: Schema.String,
  queue: "email"
})

export const Digest = Job.make("digest", { payload: Schema.Struct({ day: Schema.DateTimeZoned }), queue: "email" })

export const Resize = Job.make("resize", {
  payload: Schema.Struct({
    path: Schema.String,
    // Optional to the producer, present for the handler.
    width: Schema.Number.pipe(Schema.withConstructorDefault(Effect.succeed(640)))
  }),
  result: Schema.Number,
  queue: "images"
})

export const Sweep = Job.make("sweep", { queue: "images" })
