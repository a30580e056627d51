/** The job store in PostgreSQL. */
import * as PgClient from "@effect/sql-pg/PgClient"
import * as Config from "effect/Config"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Predicate from "effect/Predicate"
import * as Redacted from "effect/Redacted"
import * as SqlClient from "effect/sql/SqlClient"
import type { StoreError } from "./Errors.ts"
import { anEncryption, type Encryption } from "./internal/store/encryption.ts"
import { isPgClient } from "./internal/store/postgres/connections.ts"
import { makeClient } from "./internal/store/postgres/pooler.ts"
import { makePgStore } from "./internal/store/postgres/store.ts"
import { ignoredTls, readServer, toClientConfig, withCertificateAdvice } from "./internal/store/postgres/url.ts"
import { checkOptions } from "./internal/store/settings.ts"
import { toStoreError } from "./internal/store/sqlError.ts"
import { aBoolean, anything, type Check } from "./internal/util/options.ts"
import { permanentError } from "./internal/util/problems.ts"
import { JobStore } from "./JobStore.ts"

/** Says where the store keeps its tables, and for how long it keeps ended jobs. */
export interface Options {
  /** Default `millrace`. Two schemas are two separate stores. */
  readonly schema?: string | undefined
  /** Default `true`. With `false` the layer only checks the schema, and fails if it is behind. */
  readonly migrate?: boolean | undefined
  /**
   * How long completed and cancelled jobs are kept. Default: what was last set for this schema, or else 7 days.
   * With 0 there is no result to `await`.
   */
  readonly retention?: Duration.Input | undefined
  /** Encrypts secrets before they are stored. Default: they are masked where they are shown, and stored as they are. */
  readonly encryption?: Encryption | undefined
}

const fromUrl = ["url", "host", "port", "path", "database", "username"] as const

/** Adds the client's settings to the store's options. */
export interface UrlOptions extends Options {
  /** Any setting of `PgClient` but the address and the user, such as `maxConnections`. */
  readonly client?: Omit<PgClient.PgPoolConfig, (typeof fromUrl)[number]> | undefined
}

const shape = { schema: anything, migrate: aBoolean, retention: anything, encryption: anEncryption }

const clientSettings: Check = (value) => {
  if (value === undefined) return undefined
  if (!Predicate.isObject(value)) return "must be an object"
  const name = fromUrl.find((name) => value[name] !== undefined)
  return name && `cannot set ${name}, which comes from the URL`
}

/**
 * Provides a store and its client, a `PgClient` and `SqlClient` for the application's own tables, from a URL.
 * Enqueues and acks join that client's transactions.
 *
 * The URL and the `PG*` variables are read with libpq's parameter names, exactly as for job files. A parameter that
 * cannot be honoured fails the layer with a `StoreError` that names it. Behind a pooler, `prepare` defaults to `false`.
 *
 * **Example**
 *
 * ```ts
 * import { Config, Effect, Schema } from "effect"
 * import { Job } from "millrace"
 * import { PgStore } from "millrace/postgres"
 *
 * const Greet = Job.make("greet", { payload: Schema.String })
 *
 * const Store = PgStore.layerUrl(Config.Redacted("DATABASE_URL"), { client: { maxConnections: 5 } })
 *
 * await Effect.runPromise(Effect.provide(Greet.enqueue("world"), Store))
 * ```
 */
export const layerUrl = (
  url: string | Redacted.Redacted | Config.Config<string | Redacted.Redacted>,
  options: UrlOptions = {}
): Layer.Layer<JobStore | SqlClient.SqlClient | PgClient.PgClient, StoreError | Config.ConfigError> =>
  Layer.unwrap(
    Effect.gen(function* () {
      yield* checkOptions({ ...shape, client: clientSettings }, options)
      const { client: { ssl, ...client } = {}, ...store } = options
      const given = Config.isConfig(url) ? yield* url : url
      const connectionString = Redacted.isRedacted(given) ? Redacted.value(given) : given
      // An unset variable must not come to mean the server on this machine.
      if (!Predicate.isString(connectionString) || connectionString === "") {
        return yield* permanentError("PgStore.layerUrl needs a postgres:// URL, and was given none.")
      }
      const config = toClientConfig(yield* readServer({ connectionString, ssl }, process.env))
      const acquire = makeClient({
        ...config,
        ...Object.fromEntries(Object.entries(client).filter(([, value]) => value !== undefined)),
        startupParameters: { ...config.startupParameters, ...client.startupParameters }
      })
      return Layer.provideMerge(
        Layer.effect(JobStore, Effect.mapError(makePgStore(store), withCertificateAdvice)),
        PgClient.layerFrom(Effect.mapError(acquire, (error) => withCertificateAdvice(toStoreError(error))))
      )
    })
  )

const refuseIgnoredTls = SqlClient.SqlClient.use((client) => {
  const setting = isPgClient(client) ? ignoredTls(client.config, process.env) : undefined
  if (setting === undefined) return Effect.void
  return Effect.fail(
    permanentError(
      `${setting} asks for TLS, but PgClient ignores it and would connect in plain text. ` +
        "Use PgStore.layerUrl, or set the client's ssl option."
    )
  )
})

/**
 * Provides a store on a `PgClient` that the application has built itself. Enqueues and acks join that client's
 * transactions. To connect by a URL, use `layerUrl`: the driver's own reading of one leaves out most TLS parameters.
 *
 * **Example**
 *
 * ```ts
 * import { PgClient } from "@effect/sql-pg"
 * import { Config, Effect, Layer, Schema } from "effect"
 * import { Job } from "millrace"
 * import { PgStore } from "millrace/postgres"
 *
 * const Greet = Job.make("greet", { payload: Schema.String })
 *
 * const Database = PgClient.layerConfig({ url: Config.Redacted("DATABASE_URL") })
 * const Store = Layer.provideMerge(PgStore.layer({ schema: "mailer" }), Database)
 *
 * await Effect.runPromise(Effect.provide(Greet.enqueue("world"), Store))
 * ```
 */
export const layer = (options: Options = {}): Layer.Layer<JobStore, StoreError, SqlClient.SqlClient> =>
  Layer.effect(
    JobStore,
    checkOptions(shape, options).pipe(Effect.andThen(refuseIgnoredTls), Effect.andThen(makePgStore(options)))
  )
