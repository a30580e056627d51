/** The types of `millrace/app`. None of them mentions Effect. */
import type { StandardSchemaV1 } from "@standard-schema/spec"
import type { Knex } from "knex"
import type { SendMailOptions } from "nodemailer"
import type { RedisClientType } from "redis"
import type { AsJson, JobId, JobName, JobPayload, JobResult, JobServices } from "./jobTypes.ts"

/** The default export of a file in `jobs/`. */
export interface JobDefinition<Payload = unknown, Result = unknown, Input = Payload> extends Limits {
  /** Does the work. What it returns is stored as the job's result. */
  readonly handler: (ctx: JobContext<Payload>) => Result | PromiseLike<Result>
  /** Default: the file's path under `jobs/`, without the extension. */
  readonly name?: string | undefined
  /** A cron expression, or `"continuous"` for a loop. */
  readonly schedule?: string | undefined
  /** The IANA zone of a cron schedule. Default: UTC. */
  readonly timeZone?: string | undefined
  /** Which of the ticks missed while no worker ran get a job. Default: `"latest"`; `"all"` is the last 100. */
  readonly catchUp?: ScheduleOptions["catchUp"]
  /** Whether a tick gets a job while the last one's has not ended. Default: `"skip"`. */
  readonly overlap?: ScheduleOptions["overlap"]
  /** Attempts after the first. Default: 0. */
  readonly retries?: number | undefined
  /** Retry N waits `backoffMs * 2^(N-1)`, at most an hour. Default: 1000. */
  readonly backoffMs?: number | undefined
  /** Continuous jobs: the least time from one iteration's start to the next. Default: 1000. */
  readonly cooldownMs?: number | undefined
  /** Milliseconds after which the handler is stopped. Default: `jobs.staleTimeoutMs`; none for a continuous job. */
  readonly staleTimeout?: number | undefined
  /** Default: `"default"`. */
  readonly queue?: string | undefined
  /** Limits and order for each key, such as a tenant. */
  readonly perKey?: PerKey<NoInfer<Payload>> | undefined
  /** Limits of the config that it shares with other jobs. With `by`, each key has a limit of its own. */
  readonly limits?:
    | ReadonlyArray<string | { readonly limit: string; readonly by: (payload: NoInfer<Payload>) => string | number }>
    | undefined
  /** The version of its payload. Default: 1. A worker leaves the jobs of a newer version than its own waiting. */
  readonly version?: number | undefined
  /** For each earlier version, a function from its payload to that of the next. */
  readonly upgrade?: { readonly [from: number]: { step(old: Record<string, unknown>): unknown }["step"] } | undefined
  /** Names and queues that it used to have. Workers take those jobs too. */
  readonly formerly?:
    | ReadonlyArray<{ readonly name?: string | undefined; readonly queue?: string | undefined }>
    | undefined
  /** Paths such as `"card.token"`, in its payload, result and steps, to mask wherever they are shown. */
  readonly secret?: ReadonlyArray<string> | undefined
  /** Labels to find, count, cancel and erase its jobs by. At most 16. */
  readonly tags?: ReadonlyArray<string> | ((payload: NoInfer<Payload>) => ReadonlyArray<string>) | undefined
  /** How long its jobs stay in history. Default: `jobs.retentionMs`. */
  readonly retentionMs?: number | undefined
  /** Keeps each job's last 200 lines of `ctx.log` with it. Default: false. */
  readonly keepLogs?: boolean | undefined
  /** The events that enqueue this job. `"millrace.dead"` is the death of any other job. */
  readonly on?: string | ReadonlyArray<string> | undefined
  /** Checked at push and before the handler, which gets the schema's output. */
  readonly payload?: StandardSchemaV1<Input, Payload> | StandardSchemaV1<unknown, Payload> | undefined
  /** Never set. It carries the type that a push takes. */
  readonly "~input"?: [Input]
}

/** A definition with any payload and any result. */
export type AnyJob = Omit<JobDefinition<never>, "payload" | "handler" | "~input"> & {
  readonly payload?: StandardSchemaV1 | undefined
  readonly handler: { run(ctx: JobContext): unknown }["run"]
}

/** Limits on a job, on each of its keys, or shared between jobs. */
export interface Limits {
  /** How many may run at once, across all processes. */
  readonly maxConcurrency?: number | undefined
  /** How many may start in any second and any minute, across all processes. */
  readonly throughput?:
    | { readonly maxPerSecond?: number | undefined; readonly maxPerMinute?: number | undefined }
    | undefined
}

/** The `perKey` option: limits and order for each value of `key`. */
export interface PerKey<Payload> extends Limits {
  /** Returns the key of a payload. It is called at the push. */
  readonly key: (payload: Payload) => string | number
  /** One job of a key at a time, in the order pushed. */
  readonly ordered?: boolean | undefined
  /** With `ordered`: `"hold"` (default) stops the key at a dead job until that is retried or purged. */
  readonly onFailure?: "hold" | "continue" | undefined
}

/** What handlers and web servers share. Each is loaded when it is first used. */
export interface Services {
  /** Knex on the project's database. */
  readonly db: Knex
  readonly queue: Queue
  readonly events: Events
  readonly cache: Cache
  readonly files: Files
  readonly mail: Mail
  readonly log: Log
  /** `undefined` unless the config has `redis.url`. */
  readonly redis: RedisClientType | undefined
}

/** `ctx`, the argument of a handler. */
export interface JobContext<Payload = unknown> extends Services {
  readonly payload: Payload
  readonly job: {
    readonly id: string
    /** The same for every attempt of this job, and for no other work. Unlike `id`, a failover never repeats it. */
    readonly idempotencyKey: string
    readonly name: string
    /** Counts from 1. */
    readonly attempt: number
  }
  /** Aborts on timeout, on cancel, and when the grace period of a shutdown is over. */
  readonly signal: AbortSignal
  /** Aborts when a shutdown begins, while the services still work. Throwing its abort uses no retry. */
  readonly stopping: AbortSignal
  readonly step: Step
  /** What the config's `setup` has returned in this thread. */
  readonly services: JobServices
  /** How the jobs that this one was pushed `after` have ended: all of them, or those of one name. */
  outcomes<Name extends JobName = JobName>(name?: Name): AsyncIterable<Outcome<Name>>
  /** Reports how far the job has come, as JSON of at most 16 KiB. It need not be awaited. The latest wins. */
  progress(value: unknown): void
  /**
   * Completes the job in your transaction, so that its writes commit exactly once. After the commit, the handler's
   * return, throw or timeout changes nothing. If it rolls back and is not called again, the attempt fails.
   */
  complete(result?: unknown, options?: CompleteOptions): Promise<void>
}

/** How a job ended, as `ctx.outcomes` returns it. `payload` is what was pushed. A job that was erased has none. */
export type Outcome<Name extends JobName = JobName> = Name extends unknown
  ? { readonly id: string; readonly name: Name } & (
      | { readonly state: "completed"; readonly payload: AsJson<JobPayload<Name>>; readonly result: JobResult<Name> }
      | {
          readonly state: "dead" | "cancelled" | "no-result"
          readonly payload: AsJson<JobPayload<Name>>
          readonly reason: string
        }
      | { readonly state: "erased"; readonly payload: undefined; readonly reason: string }
    )
  : never

/** Options of `ctx.complete`. */
export type CompleteOptions = Pick<PushOptions, "trx">

/** An open transaction on the jobs' database. The types ask only for a member that tells the libraries apart. */
export type Transaction =
  | Knex.Transaction
  /** A `pg` client after `BEGIN`, or anything else that runs a statement and gives its rows, or `{ rows }`. */
  | { query(text: string, values: Array<string | null>): PromiseLike<unknown> }
  /** Drizzle, on `pg` or postgres.js. */
  | { rollback(): never }
  /** Kysely. */
  | { readonly isTransaction: true }
  /** postgres.js. */
  | { readonly savepoint: unknown }
  /** Prisma. */
  | { readonly $queryRawUnsafe: unknown }

/** Steps whose results are stored. After a wait, a retry or a crash the handler runs again, and finished steps do not. */
export interface Step {
  /** Returns the result in its JSON form. A throw uses a retry, and only the last one reaches the handler. */
  run<Result>(name: string, work: () => Result): Promise<AsJson<Awaited<Result>>>
  /** Like `run`, in one transaction with the storing of its result, so that its writes commit exactly once. */
  transaction<Result>(name: string, work: (trx: Knex.Transaction) => Result): Promise<AsJson<Awaited<Result>>>
  /** Waits without holding a slot. */
  sleep(name: string, ms: number): Promise<void>
  /** Waits for `queue.signal` and returns its value, or `undefined` after `timeoutMs`. Default: no time limit. */
  waitFor<Value = unknown>(
    name: string,
    options?: { readonly timeoutMs?: number | undefined }
  ): Promise<Value | undefined>
  /** Pushes a job, once, and waits for its result. Rejects if that job is cancelled, or is purged after it died. */
  invoke<Result = unknown>(name: string, job: JobName, payload?: unknown): Promise<Result>
}

/** An open project, as `connect` and `start` return it. */
export interface App extends Services {
  /** Lets running jobs finish, then closes every connection and thread. */
  stop(): Promise<void>
}

/** `ctx.queue` and `app.queue`: pushes jobs, and follows and changes them. */
export interface Queue {
  /** Enqueues a job and returns its id. Rejects if the name, the payload or an option is bad. */
  push<Name extends JobName>(
    name: Name,
    ...rest: undefined extends JobPayload<Name>
      ? [payload?: JobPayload<Name>, options?: PushOptions]
      : [payload: JobPayload<Name>, options?: PushOptions]
  ): Promise<Pushed<JobResult<Name>>>
  /** All or nothing. Returns the jobs in the order given. A function gives each its own options, with one `trx` for all. */
  pushAll<Name extends JobName, Payload extends JobPayload<Name>>(
    name: Name,
    payloads: Iterable<Payload>,
    options?: PushOptions | ((payload: Payload, index: number) => PushOptions | undefined)
  ): Promise<Array<Pushed<JobResult<Name>>>>
  /** Stores a schedule that pushes the job at each tick until it is removed, or replaces the one that has this key. */
  schedule<Name extends JobName>(
    name: Name,
    key: string,
    options: ScheduleOptions<JobPayload<Name>> &
      (undefined extends JobPayload<Name> ? unknown : { readonly payload: unknown })
  ): Promise<void>
  /** Removes the job's schedule that has this key, if there is one. Jobs that it has pushed stay. */
  unschedule(name: JobName, key: string, options?: Pick<PushOptions, "trx">): Promise<void>
  /** False if the job had already ended. A running handler gets its `signal`, and is stopped. */
  cancel(id: string, options?: Pick<PushOptions, "trx">): Promise<boolean>
  /** Stores limits for one key of a limit of the config. With `null`, the key has the config's again. */
  setLimit(
    limit: string,
    key: string | number,
    limits: Limits | null,
    options?: Pick<PushOptions, "trx">
  ): Promise<void>
  /** Cancels the jobs that match, and refuses an empty filter. */
  cancelAll(filter: JobFilter & { readonly key?: string | undefined }): Promise<{ cancelled: number }>
  /** Stops and permanently deletes the jobs that have the tag, with every copy of their data. */
  erase(filter: { readonly tag: string }): Promise<{ erased: number }>
  /** Counts the jobs that match, by state. */
  count(filter?: JobFilter): Promise<Record<JobStatus["state"], number>>
  /** `undefined` if there is no such job. */
  get<Result = unknown>(id: JobId<Result>): Promise<JobStatus<Result> | undefined>
  /** The job's status as it changes, until it has ended. */
  watch<Result = unknown>(id: JobId<Result>): AsyncIterable<JobStatus<Result>>
  /** Ends that job's `step.waitFor`, now or when it gets there. False if the job has ended, or has had this signal. */
  signal(id: string, name: string, value?: unknown, options?: Pick<PushOptions, "trx">): Promise<boolean>
  /** The job's result, once it has completed. Rejects if it is dead, cancelled or unknown. */
  wait<Result = unknown>(id: JobId<Result>, options?: WaitOptions): Promise<Result>
}

/** Options of `queue.wait`. Either ends the wait, and leaves the job as it is. */
export interface WaitOptions {
  /** Rejects with a `TimeoutError` after this long. Default: no time limit. */
  readonly timeoutMs?: number | undefined
  /** Rejects with the signal's reason. */
  readonly signal?: AbortSignal | undefined
}

/** Selects the jobs that match every field that is given. */
export interface JobFilter {
  readonly tag?: string | undefined
  readonly name?: string | undefined
  readonly queue?: string | undefined
}

/** A job as `queue.get` and `queue.watch` return it. */
export interface JobStatus<Result = unknown> {
  readonly state: "waiting" | "running" | "completed" | "failed" | "cancelled" | "dead"
  readonly progress: unknown
  readonly result: Result | undefined
  /** Those of its latest attempts, oldest first. */
  readonly errors: ReadonlyArray<{ readonly attempt: number; readonly at: Date; readonly message: string }>
  readonly attempts: number
  /** When it is due, while it is waiting. */
  readonly runAt: Date | undefined
}

/** Options of `queue.push` and `queue.pushAll`. */
export interface PushOptions {
  /** Added to those of the job's file. */
  readonly tags?: ReadonlyArray<string> | undefined
  readonly delayMs?: number | undefined
  /** A `Date`, milliseconds since 1970, or an ISO 8601 time with its offset. */
  readonly runAt?: Date | number | string | undefined
  /** Lower runs first. Default: 0. */
  readonly priority?: number | undefined
  /** At most one live job of this name has the key. */
  readonly dedupe?:
    | {
        readonly key: string
        readonly onConflict: "ignore" | "replace"
        /** With `replace`: however often it is replaced, the job is due this long after its first push. */
        readonly maxWaitMs?: number | undefined
        /** With `ignore`: a second push is still a duplicate for this long after the job has completed. */
        readonly keepForMs?: number | undefined
      }
    | undefined
  /** Ids of jobs that must complete first. */
  readonly after?: ReadonlyArray<string> | undefined
  /**
   * With `after`: `"hold"` (default) waits while one of those jobs is dead, and is cancelled if one is cancelled or
   * purged. `"continue"` runs however they end.
   */
  readonly onFailure?: "hold" | "continue" | undefined
  /** Only where there are no job files: what the job's `perKey.key` would give for this payload. Required if it has one. */
  readonly key?: string | number | undefined
  /** Only where there are no job files: the version of this payload. Required once a worker has declared one above 1. */
  readonly version?: number | undefined
  /** Default: the transaction whose `db.transaction` callback is running. */
  readonly trx?: Transaction | undefined
}

/** Options of `queue.schedule`. */
export interface ScheduleOptions<Payload = unknown> extends Pick<PushOptions, "tags" | "key" | "version" | "trx"> {
  /** Five fields, six with seconds first, or a macro such as `@daily`. */
  readonly cron: string
  /** An IANA name. Default: UTC. */
  readonly timeZone?: string | undefined
  /** The same for every tick. */
  readonly payload?: Payload
  /** Which of the ticks missed while no worker ran get a job. Default: `"latest"`; `"all"` is the last 100. */
  readonly catchUp?: "latest" | "none" | "all" | undefined
  /** Whether a tick gets a job while the last one's has not ended. Default: `"skip"`. */
  readonly overlap?: "skip" | "allow" | undefined
}

/** The result of a push. With `dedupe`, `id` may be that of a job that was already there. */
export interface Pushed<Result = unknown> {
  readonly id: JobId<Result>
  readonly status: "inserted" | "duplicate" | "replaced"
}

/** `ctx.events` and `app.events`. */
export interface Events {
  /**
   * Enqueues every job whose `on` names the event, all or nothing. Rejects for an unknown event that differs from a
   * known one only in case or separators.
   */
  emit(name: string, payload?: unknown, options?: Pick<PushOptions, "trx">): Promise<Array<Pushed & { name: string }>>
}

/** `ctx.cache` and `app.cache`: JSON values, kept in Redis if the config has `redis.url`, and else in the database. */
export interface Cache {
  /** `undefined` if the key is missing or has expired. */
  get<Value = unknown>(key: string): Promise<Value | undefined>
  /** Stores at most 8 MiB of JSON, by default with no expiry. `undefined` deletes the key. */
  set(key: string, value: unknown, options?: { readonly ttlMs?: number | undefined }): Promise<void>
  /** Whether there was a value. */
  delete(key: string): Promise<boolean>
}

/** `ctx.files` and `app.files`. Paths are relative to `files.root`, and may not lead out of it. */
export interface Files {
  read(path: string): Promise<Buffer>
  read(path: string, encoding: BufferEncoding): Promise<string>
  /** Creates folders as needed. Readers see the old content or the new, never a part. */
  write(path: string, data: string | Uint8Array | AsyncIterable<string | Uint8Array>): Promise<void>
  /** The files under a folder, at any depth, as sorted paths from the root. */
  list(folder?: string): Promise<Array<string>>
  exists(path: string): Promise<boolean>
  /** Whether there was a file. */
  delete(path: string): Promise<boolean>
}

/** `ctx.mail` and `app.mail`. */
export interface Mail {
  /** Takes any Nodemailer message, and refuses a field that Nodemailer does not have. */
  send(message: SendMailOptions): Promise<SentMail>
}

/** The result of `mail.send`. */
export interface SentMail {
  readonly messageId: string
  readonly accepted: ReadonlyArray<string>
  /** Recipients that the server refused. If it refuses all of `to`, `send` rejects. */
  readonly rejected: ReadonlyArray<string>
}

/** `ctx.log` and `app.log`. A handler's entries carry its job's name and id. */
export type Log = Readonly<Record<"debug" | "info" | "warn" | "error", (message: unknown, fields?: object) => void>>
