/** The types of a project's config, and of the options of `connect` and `start`. */
import type { ConnectionFields } from "../store/postgres/connectionFields.ts"
import type { JobServices } from "./jobTypes.ts"
import type { AnyJob, JobContext, Limits } from "./types.ts"

/** Options of `connect` and `start`. */
export interface AppOptions {
  /** The project's folder, or any folder inside it. Default: the current folder. */
  readonly root?: string | undefined
  /** Definitions by name, in place of the job files. `start` runs them inline. */
  readonly jobs?: Readonly<Record<string, AnyJob>> | undefined
  /** In place of the config file. A worker thread cannot be given it, so `start` takes it only to run jobs inline. */
  readonly config?: Config | undefined
}

/** A logger with pino's order of arguments. An error is the field `err`. */
export type AppLogger = Readonly<
  Record<"debug" | "info" | "warn" | "error", (fields: Record<string, unknown>, message: string) => unknown>
>

/** The default export of `millrace.config.js`. Paths are relative to that file. */
export interface Config {
  /** Limits that job files can share, by name. */
  readonly limits?: Readonly<Record<string, Limits>> | undefined
  readonly database?: {
    /** A PostgreSQL URL, or Knex's object form. Default: `DATABASE_URL`, else the embedded database. */
    readonly connection?: string | ConnectionObject | undefined
    /** The embedded database's folder, used when there is no `connection`. Default: `.millrace`. */
    readonly embedded?: string | undefined
    /** Encrypts the fields that job files list under `secret`. The first key encrypts, and all of them decrypt. */
    readonly encryption?: { readonly keys: ReadonlyArray<string> } | undefined
    /** The PostgreSQL schema of Millrace's tables. Default: `millrace`. */
    readonly schema?: string | undefined
    /** Whether to create and update those tables at start. Default: true. */
    readonly migrate?: boolean | undefined
    /** Whether to prepare statements. Default: true, but false for `connect`, and behind a pooler, which may lose them. */
    readonly prepare?: boolean | undefined
    /** The size of the `db` pool on the main thread, and of the worker threads' pools together. Default: 20. */
    readonly maxConnections?: number | undefined
  }
  readonly jobs?: {
    /** The folder of the job files. Default: `jobs`. */
    readonly dir?: string | undefined
    /** `"knex"` (default) keeps jobs in the database; `"memory"` keeps them in one process and loses them on exit. */
    readonly driver?: "knex" | "memory" | undefined
    /** Worker threads; 0 runs handlers inline. Default: one less than the machine's cores, at least 1. */
    readonly workerPoolSize?: number | undefined
    /** Jobs of one queue that this process runs at once. Default: 10. */
    readonly concurrency?: number | undefined
    /** Jobs that one thread runs at once. Default: as many as all the queues have slots. */
    readonly tasksPerThread?: number | undefined
    /** The `staleTimeout` of jobs that set none. Default: 5 minutes. */
    readonly staleTimeoutMs?: number | undefined
    /** How long running jobs may take to finish at shutdown. Default: 25 seconds. */
    readonly shutdownTimeoutMs?: number | undefined
    /** How long a job can wait if its wake-up is lost, as it is behind a pooler. Default: 5 seconds. */
    readonly pollIntervalMs?: number | undefined
    /** How long completed and cancelled jobs are kept. Default: 7 days. */
    readonly retentionMs?: number | undefined
  }
  readonly mail?: {
    /** An `smtp://` or `smtps://` URL. */
    readonly url?: string | undefined
    /** A folder for `.eml` files, used when there is no `url`. */
    readonly outbox?: string | undefined
    readonly from?: string | undefined
  }
  readonly redis?: { readonly url?: string | undefined }
  /** Default root: `storage`. */
  readonly files?: { readonly root?: string | undefined }
  /** Runs once in each thread of a worker, before its first job. What it returns is `ctx.services`. */
  readonly setup?: (() => JobServices | void | PromiseLike<JobServices | void>) | undefined
  /** Runs when such a thread ends in good order, for at most 5 seconds. */
  readonly teardown?: { run(services: JobServices): unknown }["run"] | undefined
  /** Wraps every call of a handler, in its thread. The handler's outcome stands unless this throws. */
  readonly around?: ((ctx: JobContext, next: () => Promise<unknown>) => unknown) | undefined
  /** Makes the logger that gets every entry, in place of standard output. Called once, on the main thread. */
  readonly logger?: (() => AppLogger | PromiseLike<AppLogger>) | undefined
}

/** `database.connection` in Knex's object form. */
export interface ConnectionObject extends ConnectionFields {
  readonly ssl?: boolean | import("node:tls").ConnectionOptions | undefined
  /** Anything else goes to `pg` for `ctx.db`. */
  readonly [option: string]: unknown
}
