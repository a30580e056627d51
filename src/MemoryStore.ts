/** The job store in this process's memory. Its jobs are lost when the process ends. */
import * as Clock from "effect/Clock"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import { SqlClient } from "effect/sql/SqlClient"
import { anEncryption, encrypting, type Encryption, keysOf } from "./internal/store/encryption.ts"
import { makeMemoryStore } from "./internal/store/memory/store.ts"
import { checkOptions, toRetention } from "./internal/store/settings.ts"
import { anything } from "./internal/util/options.ts"
import { JobStore } from "./JobStore.ts"

/** The options of `layerWith`. */
export interface Options {
  /** How long completed and cancelled jobs are kept. Default 7 days. They take memory for that long. */
  readonly retention?: Duration.Input | undefined
  /** Encrypts secrets before they are stored. Default: they are masked where they are shown, and stored as they are. */
  readonly encryption?: Encryption | undefined
}

/**
 * Provides a job store in memory, with options. It keeps time by Effect's `Clock`, so it follows `TestClock`.
 *
 * **Example**
 *
 * ```ts
 * import { Effect } from "effect"
 * import { Job, MemoryStore } from "millrace"
 *
 * const Store = MemoryStore.layerWith({ retention: "1 hour" })
 * await Effect.runPromise(Effect.provide(Job.make("ping").enqueue(), Store))
 * ```
 */
export const layerWith = (options: Options): Layer.Layer<JobStore> =>
  Layer.effect(
    JobStore,
    Effect.gen(function* () {
      yield* checkOptions({ retention: anything, encryption: anEncryption }, options)
      const sql = Option.getOrUndefined(yield* Effect.serviceOption(SqlClient))
      const store = makeMemoryStore(yield* Clock.Clock, { retention: yield* toRetention(options.retention), sql })
      return encrypting(store, options.encryption && keysOf(options.encryption))
    }).pipe(Effect.orDie)
  )

/**
 * Provides a job store in memory, with the default options.
 *
 * **Example**
 *
 * ```ts
 * import { Effect } from "effect"
 * import { Job, MemoryStore } from "millrace"
 *
 * await Effect.runPromise(Effect.provide(Job.make("ping").enqueue(), MemoryStore.layer))
 * ```
 */
export const layer: Layer.Layer<JobStore> = layerWith({})
