/** The job store in this process's memory. Its jobs are lost when the process ends. */
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { SqlClient } from "effect/sql/SqlClient"
import { makeMemoryStore } from "./internal/store/memory/store.ts"
import { checkOptions, toRetention } from "./internal/store/settings.ts"
import { anything } from "./internal/util/options.ts"
import { JobStore } from "./JobStore.ts"

export interface Options {
  /** How long completed and cancelled jobs are kept. Default 7 days. */
  readonly retention?: Duration.Input | undefined
}

/** Keeps time by Effect's `Clock`, so it follows `TestClock`. */
export const layerWith = (options: Options): Layer.Layer<JobStore> =>
  Layer.effect(
    JobStore,
    Effect.gen(function* () {
      yield* checkOptions({ retention: anything }, options)
      const sql = Option.getOrUndefined(yield* Effect.serviceOption(SqlClient))
      return makeMemoryStore(yield* Clock.Clock, { retention: yield* toRetention(options.retention), sql })
    }).pipe(Effect.orDie)
  )

/** `layerWith` at its defaults. */
export const layer: Layer.Layer<JobStore> = layerWith({})
