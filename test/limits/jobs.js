import { Schema } from "effect"
import { Job } from "millrace"

/** A payload says what its handler does: `sleep` some milliseconds, `fail` its first attempt, or `hang`. */
const payload = Schema.Struct({
  key: Schema.optionalKey(Schema.String),
  n: Schema.optionalKey(Schema.Number),
  sleep: Schema.optionalKey(Schema.Number),
  fail: Schema.optionalKey(Schema.Boolean),
  hang: Schema.optionalKey(Schema.Boolean)
})

/** A job from options that can be sent to another process. Its name is its queue's too. */
export const makeJob = (name, { perKey, ...options } = {}) =>
  Job.make(name, { payload, queue: name, ...options, perKey: perKey && { key: ({ key }) => key, ...perKey } })

/** Milliseconds on a clock that all processes of the machine share. */
export const machineTime = () => Number(process.hrtime.bigint() / 1_000n) / 1_000
