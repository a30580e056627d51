import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { Job } from "millrace"

/** The payload is a name and a list of steps, such as `["write", "sleep 100"]`, which worker.js carries out. */
export const makeScript = (options) =>
  Job.make("script", {
    payload: Schema.Struct({ name: Schema.String, steps: Schema.Array(Schema.String) }),
    result: Schema.String,
    backoff: Schedule.spaced(10),
    ...options
  })
