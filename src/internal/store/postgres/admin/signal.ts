import * as Effect from "effect/Effect"
import type { Signal } from "../../signals.ts"
import type { Database } from "../database.ts"

/** Once the change has committed, which is at once unless the caller has a transaction open. */
export const signal = ({ origin, signals }: Database, what: Signal): Effect.Effect<void> =>
  origin.client.afterCommit(Effect.sync(() => signals.send(what)))
