import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Job, Threads, WorkerConfig } from "millrace"

export const Noop = Job.make("noop", { payload: Schema.Struct({ n: Schema.Int }) })

export default Threads.make(
  import.meta.url,
  WorkerConfig.make(Noop, () => Effect.void)
)
