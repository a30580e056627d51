/** The job store in a local folder, for when there is no PostgreSQL server. It runs one transaction at a time. */
import type * as PgClient from "@effect/sql-pg/PgClient"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import type * as SqlClient from "effect/sql/SqlClient"
import type { StoreError } from "./Errors.ts"
import * as EmbeddedClient from "./internal/embedded/sqlClient.ts"
import { anEncryption, type Encryption } from "./internal/store/encryption.ts"
import { makePgStore } from "./internal/store/postgres/store.ts"
import { checkOptions } from "./internal/store/settings.ts"
import { anything } from "./internal/util/options.ts"
import { permanentError } from "./internal/util/problems.ts"
import { JobStore } from "./JobStore.ts"

/** Where the database is, and how long it keeps finished jobs. */
export interface Options {
  /** The database's folder, made on first use. Any number of processes on this machine may share it. */
  readonly directory: string
  /** How long completed and cancelled jobs are kept. Default 7 days. With 0 there is no result to `await`. */
  readonly retention?: Duration.Input | undefined
  /** Encrypts secrets before they are stored. Default: they are masked where they are shown, and stored as they are. */
  readonly encryption?: Encryption | undefined
}

const acquire = (directory: string) =>
  Effect.mapError(EmbeddedClient.acquire(directory), ({ message, reason }) => permanentError(message, reason.cause))

/**
 * Provides a job store in a local folder, and a `SqlClient` for the application's own tables. Enqueues and acks join
 * that client's transactions.
 *
 * **Example**
 *
 * ```ts
 * import { Effect } from "effect"
 * import { Job } from "millrace"
 * import { EmbeddedStore } from "millrace/embedded"
 *
 * const Store = EmbeddedStore.layer({ directory: ".millrace/db" })
 * await Effect.runPromise(Effect.provide(Job.make("ping").enqueue(), Store))
 * ```
 */
export const layer = (options: Options): Layer.Layer<JobStore | SqlClient.SqlClient | PgClient.PgClient, StoreError> =>
  checkOptions({ directory: anything, retention: anything, encryption: anEncryption }, options).pipe(
    Effect.andThen(() => acquire(options.directory)),
    Effect.map((database) =>
      // The real path, so that a thread finds the same folder after the process has changed its own.
      Layer.effect(JobStore, makePgStore({ ...options, directory: database.directory })).pipe(
        Layer.provideMerge(Layer.orDie(EmbeddedClient.layerOn(database)))
      )
    ),
    Layer.unwrap
  )
