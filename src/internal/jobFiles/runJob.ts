/** `runJob`: the real engine on the memory store, with a clock that jumps whenever every job is waiting. */
import * as Clock from "effect/Clock"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as Predicate from "effect/Predicate"
import * as Struct from "effect/Struct"
import type { Knex } from "knex"
import type { SendMailOptions } from "nodemailer"
import { JobStore } from "../../JobStore.ts"
import * as MemoryStore from "../../MemoryStore.ts"
import * as WorkerPool from "../../WorkerPool.ts"
import { resolvePools } from "../engine/config.ts"
import { workPools } from "../engine/Supervisor.ts"
import { statusOf } from "../job/status.ts"
import { anything, maxDelay, must } from "../util/options.ts"
import { type Catalog, catalogOf, readJobs } from "./catalog.ts"
import { anObject, checkCall } from "./checks.ts"
import { type Settings, settingsFrom } from "./config.ts"
import { makeCache } from "./ctx/cache.ts"
import { mailInto } from "./ctx/mail.ts"
import { makeResources } from "./ctx/resources.ts"
import { withServices } from "./ctx/services.ts"
import { definitionWithoutFile, type JobFile } from "./jobFile.ts"
import { resultCodec } from "./payload.ts"
import { handlerOf } from "./poolEntries.ts"
import type { AnyJob, JobContext, JobStatus, Log, Outcome, PushOptions, Step } from "./types.ts"

type Replaceable = Pick<JobContext, "services" | "queue" | "events" | "cache" | "files" | "mail" | "log" | "job">

/** Options of `runJob`. One named after a member of `ctx` replaces it. A service needs only the methods that the job calls. */
export interface RunJobOptions<Payload = unknown>
  extends
    Partial<Pick<JobContext, "db" | "redis" | "signal" | "stopping">>,
    Partial<{ readonly [Name in keyof Replaceable]: Partial<Replaceable[Name]> }> {
  readonly payload?: Payload
  /** The values that `step.waitFor` gets, by name. Without one it times out, or leaves the job waiting. */
  readonly signals?: Readonly<Record<string, unknown>>
  /** What `ctx.outcomes` gives. */
  readonly outcomes?: ReadonlyArray<Partial<Outcome>>
  /** Other jobs by name, which run if it invokes or pushes them. Any other push is only recorded. */
  readonly jobs?: Readonly<Record<string, AnyJob>>
}

interface Records {
  readonly pushed: Array<{ readonly name: string; readonly payload: unknown; readonly options?: PushOptions }>
  readonly emitted: Array<{ readonly name: string; readonly payload: unknown }>
  readonly mailed: Array<SendMailOptions>
  readonly logged: Array<{ readonly level: keyof Log; readonly message: unknown; readonly fields?: object }>
}

/**
 * How a job ended under `runJob`, and what it did. `state` is `"waiting"` if the job threw `Nack`, or waits for a signal
 * or a job that it was not given.
 */
export interface RunJobResult<Result = unknown> extends Omit<JobStatus<Result>, "runAt">, Readonly<Records> {
  /** What its last attempt threw, unless it completed. */
  readonly error: unknown
}

const shape = {
  payload: anything,
  signals: anObject,
  outcomes: must("an array", Array.isArray),
  jobs: anObject,
  job: anObject,
  ...Object.fromEntries(
    ["services", "db", "queue", "events", "cache", "files", "mail", "log", "redis", "signal", "stopping"].map(
      (name) => [name, anything]
    )
  )
}

const missing = (name: string) => `runJob has no ${name === "db" ? "database" : name}. Give it ${name} as an option.`

/** Options that say where, when and how often a job runs, which would only hold up a test. */
const schedulingOptions = [
  "name",
  "queue",
  "formerly",
  "schedule",
  "timeZone",
  "catchUp",
  "overlap",
  "limits",
  "throughput",
  "retentionMs"
] as const

const withoutScheduling = (job: AnyJob): unknown =>
  Predicate.isObject(job) && Predicate.isFunction(job.handler)
    ? {
        ...Struct.omit(job, schedulingOptions),
        handler: job.handler.bind(job),
        perKey: job.perKey && { key: job.perKey.key }
      }
    : job

/** A test's transaction is of another database than the memory store, or is no transaction at all. */
const withoutTrx = (options: PushOptions | undefined) => options && Struct.omit(options, ["trx"])

/** The members of `ctx` that stand in for the outside world. */
const standIns = (ctx: JobContext, records: Records, cached: Map<string, string>) => {
  const { queue, events, step } = ctx
  const logAt = (level: keyof Log) => (message: unknown, fields?: object) =>
    void records.logged.push({ level, message, ...(fields && { fields }) })
  const record = (name: string, payload: unknown, options: PushOptions | undefined) =>
    records.pushed.push({ name, payload, ...(options && Object.keys(options).length > 0 && { options }) })
  // The test's database, if it gives one, cannot store the step.
  const transaction: Step["transaction"] = <Result>(name: string, work: (trx: Knex.Transaction) => Result) =>
    step.run(name, () => ctx.db.transaction(async (trx) => work(trx)) as Result)
  const recording: Pick<JobContext, "step" | "queue" | "events" | "cache" | "mail" | "log"> = {
    step: { ...step, transaction },
    queue: {
      ...queue,
      push: async (name: string, payload?: unknown, given?: PushOptions) => {
        const pushed = await queue.push(name, payload, withoutTrx(given))
        record(name, payload, withoutTrx(given))
        return pushed
      },
      pushAll: async (name, payloads, given) => {
        const all = [...payloads]
        const options = all.map((payload, at) => withoutTrx(Predicate.isFunction(given) ? given(payload, at) : given))
        const pushed = await queue.pushAll(name, all, (_, at) => options[at])
        all.forEach((payload, at) => record(name, payload, options[at]))
        return pushed
      },
      schedule: (name: string, key, options) => queue.schedule(name, key, { ...options, trx: undefined }),
      unschedule: (name, key) => queue.unschedule(name, key),
      cancel: (id) => queue.cancel(id),
      signal: (id, name, value) => queue.signal(id, name, value)
    },
    events: {
      emit: async (name, payload) => {
        const pushed = await events.emit(name, payload)
        records.emitted.push({ name, payload })
        return pushed
      }
    },
    cache: makeCache(
      {
        get: async (key) => cached.get(key),
        set: async (key, json) => void cached.set(key, json),
        delete: async (key) => cached.delete(key)
      },
      ctx.signal
    ),
    mail: mailInto(records.mailed),
    log: { debug: logAt("debug"), info: logAt("info"), warn: logAt("warn"), error: logAt("error") }
  }
  return recording
}

/** Replaces members of the handler's `ctx`. There is no transaction, so `complete` takes effect if the handler returns. */
const withMembers = (job: JobFile, membersOf: (ctx: JobContext) => object): JobFile => {
  const handler = async (ctx: JobContext) => {
    const completed: Array<unknown> = []
    const complete = async (result: unknown) => void completed.push(result)
    for (const [name, value] of Object.entries({ ...membersOf(ctx), complete }))
      Object.defineProperty(ctx, name, { value, enumerable: true })
    const result = await job.options.handler(ctx)
    return completed.length > 0 ? completed.at(-1) : result
  }
  return { ...job, options: { ...job.options, handler } }
}

/** Accepts any name. An unknown job goes to a queue that no pool works, so it is only recorded. */
const openCatalog = (settings: Settings, jobs: ReadonlyArray<JobFile>): Catalog => {
  const { definitionOf, listeningTo } = catalogOf(settings, jobs)
  return {
    listeningTo,
    definitionOf: (name, stated) =>
      jobs.some((job) => job.name === name)
        ? definitionOf(name, stated)
        : Effect.sync(() => definitionWithoutFile(name, "recorded"))
  }
}

const jumpingClock = () => {
  const real = Clock.Clock.defaultValue()
  let ahead = 0
  const currentTimeMillisUnsafe = () => real.currentTimeMillisUnsafe() + ahead
  const clock: Clock.Clock = Object.assign(Object.create(real), {
    currentTimeMillisUnsafe,
    currentTimeMillis: Effect.sync(currentTimeMillisUnsafe)
  })
  return { clock, jumpTo: (time: number) => void (ahead += Math.max(0, time - currentTimeMillisUnsafe())) }
}

/** Waits until no job that has a handler can run. Returns when the first of them is due, which may be never. */
const nextDue = Effect.fnUntraced(function* (jobs: ReadonlyArray<JobFile>, isOver: () => boolean) {
  const { producer, worker } = yield* JobStore
  const isBusy = Effect.map(worker.backlog, (rows) =>
    rows.some(({ queue, ready, running }) => queue === "default" && ready + running > 0)
  )
  let now: number
  do now = yield* Effect.andThen(Effect.sleep(1), Clock.currentTimeMillis)
  while (!isOver() && (yield* isBusy))
  const listed = (yield* Effect.forEach(jobs, ({ name }) => producer.list(name))).flat()
  const statuses = yield* Effect.forEach(listed, ({ id }) => statusOf(id, resultCodec))
  // One may have come due meanwhile.
  if (statuses.some((status) => status?.state === "running") || (yield* isBusy)) return now
  const times = statuses.flatMap((status) => (status?.runAt ? DateTime.toEpochMillis(status.runAt) : []))
  // One whose time has passed waits for another job, and a wait with no time limit is stored as the longest delay.
  return Math.min(...times.filter((time) => time >= now && time < now + maxDelay / 2))
})

export const runJob = async (job: AnyJob, options: RunJobOptions): Promise<RunJobResult> => {
  const {
    payload: _,
    signals = {},
    outcomes = [],
    jobs: others,
    job: attempt,
    ...given
  } = checkCall("runJob", shape, options)
  const records: Records = { pushed: [], emitted: [], mailed: [], logged: [] }
  const cached = new Map<string, string>()
  const { clock, jumpTo } = jumpingClock()
  const name = Object(job).name ?? "job"
  let id: string | undefined
  let error: unknown

  const program = Effect.gen(function* () {
    const settings: Settings = {
      ...(yield* settingsFrom(process.cwd(), { jobs: { driver: "memory" } }, { NODE_ENV: "test" })),
      database: { _tag: "Unnamed", problem: missing("db") },
      filesRefusal: missing("files")
    }
    const definitions = Object.entries<AnyJob>({ ...others, [name]: job }).map(([key, each]) => [
      key,
      withoutScheduling(each)
    ])
    const jobs = (yield* readJobs(settings, Object.fromEntries(definitions))).map((each) =>
      withMembers(each, (ctx) => ({
        ...standIns(ctx, records, cached),
        outcomes: async function* (of?: string) {
          yield* outcomes.filter((outcome) => of === undefined || outcome.name === of)
        },
        ...given,
        job: { ...ctx.job, ...(ctx.job.id === id && attempt) }
      }))
    )
    const resources = yield* makeResources(settings, openCatalog(settings, jobs))
    const holder = { signal: yield* Effect.abortSignal, transactions: new Set<never>() }
    const { queue } = withServices({}, { resources, context: yield* Effect.context<JobStore>(), holder })
    const pushed = yield* Effect.promise(() => queue.push(name, options.payload))
    id = pushed.id
    for (const [signal, value] of Object.entries(signals))
      yield* Effect.promise(() => queue.signal(pushed.id, signal, value))

    const observe = (failed: string, thrown: unknown) => void (failed === id && (error = thrown))
    const configs = jobs.map((each) => handlerOf(resources, each, observe))
    // The environment's choice of queues is not for this pool.
    const pools = yield* resolvePools([WorkerPool.named("default", configs, { gracefulShutdownTimeout: 0 })], false)
    yield* Effect.forkScoped(workPools(pools))

    const isNacked = () => Predicate.isTagged(error, "Nack")
    while (true) {
      const due = yield* nextDue(jobs, isNacked)
      const { runAt: _at, ...status } = (yield* Effect.promise(() => queue.get(pushed.id)))!
      const isLive = status.state === "waiting" || status.state === "running"
      if (!isLive || due === Infinity || isNacked()) {
        const state = isLive ? "waiting" : status.state
        return { ...status, ...records, state, error: state === "completed" ? undefined : error } satisfies RunJobResult
      }
      jumpTo(due)
      ;(yield* JobStore).signals.send({ topic: "jobs" })
    }
  })

  return program.pipe(
    Effect.scoped,
    Effect.provide(Layer.merge(MemoryStore.layerWith({ retention: "36500 days" }), Logger.layer([]))),
    Effect.provideService(Clock.Clock, clock),
    Effect.runPromise
  )
}
