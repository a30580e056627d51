import { Schema } from "effect"
import { Job, Limit } from "millrace"

/** A payload says what its handler does: `sleep` some milliseconds, `fail` its first attempt, or `hang`. */
const payload = Schema.Struct({
  key: Schema.optionalKey(Schema.String),
  tenant: Schema.optionalKey(Schema.String),
  version: Schema.optionalKey(Schema.Number),
  n: Schema.optionalKey(Schema.Number),
  sleep: Schema.optionalKey(Schema.Number),
  fail: Schema.optionalKey(Schema.Boolean),
  hang: Schema.optionalKey(Schema.Boolean)
})

const toLimit = ([name, limits]) =>
  name === "tenant" ? { limit: Limit.make(name, limits), by: ({ tenant }) => tenant } : Limit.make(name, limits)

/**
 * A job from options that can be sent to another process. Its name is its queue's too. `limits` are by name, and the one
 * named `tenant` is by the payload's tenant. An upgrade to version 2 sets the payload's `version`.
 */
export const makeJob = (name, { perKey, limits = {}, ...options } = {}) =>
  Job.make(name, {
    payload,
    queue: name,
    ...options,
    perKey: perKey && { key: ({ key }) => key, ...perKey },
    limits: Object.entries(limits).map(toLimit),
    upgrade: options.version === 2 ? { 1: (old) => ({ ...old, version: 2 }) } : undefined
  })

/** Milliseconds on a clock that all processes of the machine share. */
export const machineTime = () => Number(process.hrtime.bigint() / 1_000n) / 1_000
