/** The job store in PostgreSQL. */
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as SqlClient from "effect/sql/SqlClient"
import type { StoreError } from "./Errors.ts"
import { makePgStore } from "./internal/store/postgres/store.ts"
import { checkOptions } from "./internal/store/settings.ts"
import { aBoolean, anything } from "./internal/util/options.ts"
import { JobStore } from "./JobStore.ts"

export interface Options {
  /** Default `millrace`. Two schemas are two separate stores. */
  readonly schema?: string | undefined
  /** Default `true`. With `false` the layer only checks the schema, and fails if it is behind. */
  readonly migrate?: boolean | undefined
  /** How long completed and cancelled jobs are kept. Default 7 days. With 0 there is no result to `await`. */
  readonly retention?: Duration.Input | undefined
}

const shape = { schema: anything, migrate: aBoolean, retention: anything }

/** Stores jobs through the application's own `SqlClient`, whose transactions enqueues and acks then join. */
export const layer = (options: Options = {}): Layer.Layer<JobStore, StoreError, SqlClient.SqlClient> =>
  Layer.effect(JobStore, Effect.andThen(checkOptions(shape, options), makePgStore(options)))
