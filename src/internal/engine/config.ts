/** Checks the pools that are to run, all at once, and fills in their defaults. */
import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import { PoolError } from "../../Errors.ts"
import type { Timings } from "../../WorkerConfig.ts"
import type { WorkerPool } from "../../WorkerPool.ts"
import { type Defined, type Definition, isJob, JobTypeId, namesOf as jobNames } from "../job/definition.ts"
import { aFunction, aQueueName, duration, must, problemsOf, required, show, timer, wholeFrom } from "../util/options.ts"
import { toMillis } from "../util/time.ts"
import {
  type AnyConfig,
  type CronEntry,
  type Handler,
  type HandlerEntry,
  type LoopEntry,
  type Mode,
  type PoolEntry,
  PoolEntryTypeId
} from "./poolEntry.ts"

export type AnyPool = WorkerPool<unknown, unknown>
type Provided = Pick<PoolEntry, "layer">

/** A pool, ready to start. Times are in milliseconds. */
export interface ResolvedPool {
  readonly queue: string
  readonly concurrency: number
  readonly pollInterval: number
  readonly grace: number
  /** The jobs to enqueue for each death. */
  readonly alerts: ReadonlyArray<Definition>
  /** Sorted by job name. */
  readonly handlers: ReadonlyArray<HandlerEntry & Provided & { readonly config: Handler }>
  readonly crons: ReadonlyArray<CronEntry>
  readonly loops: ReadonlyArray<LoopEntry & Provided>
}

/** The fields of a handler's config, once checked. */
interface Fields extends Timings, Pick<Handler, "handler" | "hooks"> {
  readonly job: Defined
  readonly batchSize?: number
}

const defaultLease = 60_000

const poolShape = {
  name: required(aQueueName),
  members: required(must("an array of worker configs", Array.isArray)),
  concurrency: wholeFrom(1),
  pollInterval: timer,
  gracefulShutdownTimeout: duration,
  onDead: must("a Job, or an array of them", (value) => [value].flat().every(isJob))
}

const handlerShape = {
  job: required(must("a Job", isJob)),
  handler: required(aFunction),
  concurrency: wholeFrom(1),
  visibilityTimeout: timer,
  jobHeartbeatInterval: timer,
  maxJobDuration: (value: unknown) => (toMillis(value ?? 0) === Infinity ? undefined : timer(value)),
  hooks: { onSuccess: aFunction, onRetry: aFunction, onDeadLetter: aFunction }
}

const batchSize = required(wholeFrom(1, 10_000))

/** Fills in the defaults of a config that has passed `configProblems`. */
export const toHandler = (config: AnyConfig, mode: Mode): Handler => {
  const fields = config as AnyConfig & Fields
  const lease = toMillis(fields.visibilityTimeout ?? defaultLease)
  const maxDuration = toMillis(fields.maxJobDuration ?? Infinity)
  return {
    definition: fields.job[JobTypeId],
    name: fields.job[JobTypeId].name,
    mode,
    handler: fields.handler,
    hooks: fields.hooks,
    batchSize: fields.batchSize ?? 1,
    concurrency: fields.concurrency ?? Infinity,
    lease,
    heartbeat: toMillis(fields.jobHeartbeatInterval ?? lease / 4),
    maxDuration: maxDuration === Infinity ? undefined : maxDuration
  }
}

const jobOf = (config: AnyConfig): Defined[typeof JobTypeId] | undefined =>
  Predicate.hasProperty(config, "job") && isJob(config.job) ? config.job[JobTypeId] : undefined

const configProblems = (config: AnyConfig, queue: string): Array<string> => {
  if (!Predicate.hasProperty(config, PoolEntryTypeId)) return [`${show(config)} is not a worker config`]
  const { pipe: _, ...fields } = config
  const entry = config[PoolEntryTypeId]
  if (entry.kind !== "handler") {
    return Object.keys(fields)
      .filter((field) => field !== PoolEntryTypeId)
      .map(
        (field) =>
          `${entry.kind} ${show(entry.name)}: ${field} is not an option here; give options to Recurring.${entry.kind}`
      )
  }
  const job = jobOf(config)
  const problems = problemsOf(entry.mode === "batched" ? { ...handlerShape, batchSize } : handlerShape, fields)
  const lease = toMillis(config.visibilityTimeout ?? defaultLease)
  if (toMillis(config.jobHeartbeatInterval ?? 0) >= lease && lease > 0) {
    problems.push(
      `jobHeartbeatInterval must be shorter than the visibilityTimeout of ${lease} ms, or the lease runs out between renewals`
    )
  }
  if (job !== undefined && job.queue !== queue) {
    problems.push(`it is enqueued on ${show(job.queue)}: move it to that pool, or change the job's queue`)
  }
  return problems.map((problem) => `job ${show(job?.name)}: ${problem}`)
}

const repeated = (names: ReadonlyArray<string | undefined>): Array<string> => {
  const seen = new Set<string | undefined>()
  return [...new Set(names.filter((name) => name !== undefined && (seen.has(name) || !seen.add(name))))].map(show)
}

const allProblems = (pools: ReadonlyArray<AnyPool>): Array<string> => {
  const configsOf = (pool: AnyPool): ReadonlyArray<AnyConfig> => (Array.isArray(pool?.members) ? pool.members : [])
  const configs = pools.flatMap(configsOf).filter((config) => Predicate.hasProperty(config, PoolEntryTypeId))
  const jobs = configs.flatMap((config) => jobOf(config) ?? [])
  const byName = new Map(jobs.map((job) => [job.name, job]))
  const shared = jobs.flatMap(({ limits }) => Object.entries(limits.shared ?? {}))
  const limits = [...new Set(shared.map(([name, limit]) => JSON.stringify([name, { ...limit, by: undefined }])))]
  const namesOf = (kind: PoolEntry["kind"]): Array<string | undefined> =>
    configs
      .map((config) => config[PoolEntryTypeId])
      .map((entry) => (entry.kind === kind && "name" in entry ? entry.name : undefined))
  return [
    ...pools.flatMap((pool) =>
      [...problemsOf(poolShape, pool), ...configsOf(pool).flatMap((config) => configProblems(config, pool.name))].map(
        (problem) => `Pool ${show(pool?.name)}: ${problem}.`
      )
    ),
    ...repeated(pools.map((pool) => pool?.name)).map((name) => `Queue ${name} has two pools: merge them.`),
    ...repeated([...byName.values()].flatMap(jobNames)).map(
      (name) => `Two handlers would take the jobs named ${name}: check formerly.`
    ),
    ...repeated(limits.map((limit) => JSON.parse(limit)[0])).map(
      (name) => `Limit ${name} has two definitions that differ: keep one.`
    ),
    ...repeated(configs.map((config) => jobOf(config)?.name)).map((name) => `Job ${name} has two handlers: keep one.`),
    ...repeated(namesOf("cron")).map((name) => `Two schedules are named ${name}: give each its own name.`),
    ...repeated(namesOf("continuous")).map((name) => `Two continuous jobs are named ${name}: rename one.`)
  ]
}

const resolvePool = (pool: AnyPool): ResolvedPool => {
  const entries = pool.members.map((config): PoolEntry => config[PoolEntryTypeId])
  return {
    queue: pool.name,
    concurrency: pool.concurrency ?? 10,
    pollInterval: toMillis(pool.pollInterval ?? 5_000),
    grace: toMillis(pool.gracefulShutdownTimeout ?? 25_000),
    alerts: [pool.onDead ?? []].flat().map((job) => job[JobTypeId]),
    handlers: entries.flatMap((entry, index) =>
      entry.kind === "handler" ? [{ ...entry, config: toHandler(pool.members[index], entry.mode) }] : []
    ),
    crons: entries.filter((entry) => entry.kind === "cron"),
    loops: entries.filter((entry) => entry.kind === "continuous")
  }
}

/**
 * Has each handler take every name that its job has had, in every queue that it has had. A former queue that has no pool
 * here gets a copy of the present one.
 */
const withFormer = (pools: ReadonlyArray<ResolvedPool>): Array<ResolvedPool> => {
  const byQueue = new Map<string, ResolvedPool>(pools.map((pool) => [pool.queue, { ...pool, handlers: [] }]))
  for (const pool of pools) {
    for (const entry of pool.handlers) {
      const { definition } = entry.config
      const handlers = jobNames(definition).map((name) => ({ ...entry, config: { ...entry.config, name } }))
      for (const queue of new Set([definition, ...definition.formerly].map((each) => each.queue))) {
        const into = byQueue.get(queue) ?? { ...pool, queue, handlers: [], crons: [], loops: [] }
        byQueue.set(queue, { ...into, handlers: [...into.handlers, ...handlers] })
      }
    }
  }
  return Array.from(byQueue.values(), (pool) => ({
    ...pool,
    handlers: pool.handlers.toSorted((a, b) => (a.config.name < b.config.name ? -1 : 1))
  }))
}

const enabledQueues = Effect.gen(function* () {
  for (const variable of ["MILLRACE_ENABLED_QUEUES", "ARBITER_ENABLED_QUEUES"]) {
    const value = yield* Config.withDefault(Config.String(variable), "")
    const names = value
      .split(",")
      .map((name) => name.trim())
      .filter(Boolean)
    if (names.length > 0) return { variable, names }
  }
  return undefined
}).pipe(Effect.mapError((cause) => new PoolError({ problems: [cause.message], cause })))

/** Checks every pool. With `filtered`, it returns only those that the environment enables. */
export const resolvePools = Effect.fnUntraced(function* (
  pools: ReadonlyArray<AnyPool>,
  filtered = true
): Effect.fn.Return<Array<ResolvedPool>, PoolError> {
  if (!Array.isArray(pools) || pools.length === 0) {
    return yield* new PoolError({ problems: [`Give an array of at least one pool, not ${show(pools)}.`] })
  }
  const enabled = filtered ? yield* enabledQueues : undefined
  const known = pools.map((pool) => pool?.name)
  const problems = [
    ...allProblems(pools),
    ...(enabled?.names ?? [])
      .filter((name) => !known.includes(name))
      .map(
        (name) => `${enabled?.variable} names ${show(name)}, which is not a pool. The pools are: ${known.join(", ")}.`
      )
  ]
  if (problems.length > 0) return yield* new PoolError({ problems })
  return withFormer(pools.filter((pool) => enabled?.names.includes(pool.name) ?? true).map(resolvePool))
})
