import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { InvalidPayload, type StoreError } from "../../../Errors.ts"
import { type Enqueued, type NewJob, unknownDependency } from "../model.ts"
import type { ProducerStore } from "../Store.ts"
import type { Query, Transaction } from "../transactions.ts"
import { coalesce } from "./coalesce.ts"
import type { Database } from "./database.ts"
import { enqueueStatements } from "./routines/enqueue.ts"
import { raised, toEpochMillis } from "./routines/fragments.ts"
import { columnOf, toId } from "./values.ts"

/** The most that one statement carries. */
const maxJobs = 5_000
const maxCharacters = 4_000_000

const isPlain = (job: NewJob): boolean => job.dedupe === undefined && job.after === undefined

const fitting = (jobs: ReadonlyArray<NewJob>, from = 0): number => {
  let count = 0
  let characters = 0
  while (from + count < jobs.length && count < maxJobs && characters < maxCharacters) {
    const job = jobs[from + count++]
    characters += (job.payload?.length ?? 0) + (job.after?.length ?? 0) * 10 + (job.tags?.length ?? 0) * 100
  }
  return count
}

type Statements = ReturnType<typeof enqueueStatements>

/** One statement. `signal` is a payload for it to NOTIFY with. */
type Insert = (
  query: Query,
  statements: Statements,
  jobs: ReadonlyArray<NewJob>,
  signal: string | null
) => Effect.Effect<Array<Enqueued>, StoreError>

const inserted = ([[ids]]: ReadonlyArray<[string]>): Array<Enqueued> =>
  ids.split(",").map((id) => ({ id, status: "inserted" }))

const insertOne: Insert = (query, { one }, [{ queue, name, payload, trace }], signal) =>
  Effect.map(query<[string]>(one, [signal, queue, name, payload ?? null, trace ?? null]), inserted)

const insertPlain: Insert = (query, { plain }, jobs, signal) =>
  Effect.map(
    query<[string]>(plain, [
      signal,
      jobs[0].queue,
      jobs[0].name,
      String(jobs[0].ordered === true),
      jobs.map((job) => job.payload ?? "-").join("\n"),
      columnOf(jobs, (job) => job.key),
      columnOf(jobs, (job) => job.priority),
      columnOf(jobs, (job) => job.delay),
      columnOf(jobs, (job) => job.runAt),
      columnOf(jobs, (job) => job.trace),
      columnOf(jobs, (job) => job.tags?.join("\n")),
      jobs[0].retention === undefined ? null : JSON.stringify({ retention: jobs[0].retention }),
      jobs[0].version?.toString() ?? null,
      columnOf(jobs, (job) => job.buckets && JSON.stringify(job.buckets))
    ]),
    inserted
  )

const insertAny: Insert = (query, { any }, jobs, signal) =>
  Effect.map(query<[string]>(any, [signal, JSON.stringify(jobs)]), ([[json]]) => {
    const answers: Array<[number, string, Enqueued["status"]]> = JSON.parse(json)
    return answers.toSorted(([a], [b]) => a - b).map(([, id, status]) => ({ id, status }))
  })

const ofDefinition = ["name", "queue", "ordered", "retention", "version"] as const

const insert: Insert = (query, statements, jobs, signal) => {
  const [first] = jobs
  const alike = jobs.every((job) => isPlain(job) && ofDefinition.every((field) => job[field] === first[field]))
  const { key, priority, delay, runAt, tags, retention, version, buckets } = first
  const isBare =
    jobs.length === 1 && (key ?? priority ?? delay ?? runAt ?? tags ?? retention ?? version ?? buckets) === undefined
  return (alike ? (isBare ? insertOne : insertPlain) : insertAny)(query, statements, jobs, signal)
}

const insertInParts = Effect.fnUntraced(function* (query: Query, statements: Statements, jobs: ReadonlyArray<NewJob>) {
  const enqueued: Array<Enqueued> = []
  while (enqueued.length < jobs.length) {
    const from = enqueued.length
    enqueued.push(...(yield* insert(query, statements, jobs.slice(from, from + fitting(jobs, from)), null)))
  }
  return enqueued
})

/** `undefined` stands for all queues. */
type Queues = Set<string | undefined>

const addQueues = (queues: Queues, jobs: ReadonlyArray<NewJob>): Queues => {
  // A dependency could not be claimed while it was locked, and it may be in any queue.
  for (const job of jobs) queues.add(job.after === undefined ? job.queue : undefined)
  return queues
}

export const makeEnqueue = Effect.fnUntraced(function* ({
  s,
  app,
  origin,
  signals,
  transactions
}: Database): Effect.fn.Return<ProducerStore["enqueue"], never, Scope.Scope> {
  const statements = enqueueStatements(s, origin.schema)
  const wake = (queues: Queues): Effect.Effect<void> =>
    Effect.sync(() => queues.forEach((queue) => signals.send({ topic: "jobs", subject: queue })))

  // One callback for each transaction or savepoint, which holds only queue names: there may be millions of enqueues.
  const toWake = new WeakMap<object, Queues>()
  const wakeAfter = ({ level, afterCommit }: Transaction, jobs: ReadonlyArray<NewJob>): Effect.Effect<void> => {
    const known = toWake.get(level)
    const queues = addQueues(known ?? new Set(), jobs)
    toWake.set(level, queues)
    return known ? Effect.void : afterCommit(wake(queues))
  }
  const insertAndWake = (jobs: ReadonlyArray<NewJob>): Effect.Effect<Array<Enqueued>, StoreError> =>
    Effect.suspend(() => signals.after(addQueues(new Set(), jobs), (signal) => insert(app, statements, jobs, signal)))
  const insertShared = yield* coalesce(insertAndWake, fitting)

  const enqueue: ProducerStore["enqueue"] = (jobs) =>
    Effect.flatMap(transactions.current, (transaction) => {
      if (transaction !== undefined) {
        return Effect.tap(insertInParts(transaction.query, statements, jobs), () => wakeAfter(transaction, jobs))
      }
      // A job with dedupe or dependencies can wait on a lock, and would hold up its whole group. The embedded
      // database has to see who is asking, to refuse a caller that is waiting on its own transaction.
      if (jobs.length === 1 && isPlain(jobs[0]) && !origin.singleSession) {
        return Effect.map(insertShared(jobs[0]), (enqueued) => [enqueued])
      }
      return fitting(jobs) === jobs.length ? insertAndWake(jobs) : transactions.run(enqueue(jobs))
    })

  return (jobs) => {
    if (jobs.length === 0) return Effect.succeed([])
    if (jobs.every(isPlain)) return enqueue(jobs)
    const malformed = jobs.flatMap((job) => job.after ?? []).find((id) => toId(id) !== id)
    if (malformed !== undefined) return Effect.fail(new InvalidPayload({ message: unknownDependency(malformed) }))
    return Effect.mapError(enqueue(jobs), (error) =>
      error._tag === "StoreError" && error.code === raised.unknownDependency
        ? new InvalidPayload({ message: unknownDependency(/\d+$/.exec(error.message)?.[0] ?? error.message) })
        : error
    )
  }
})

export const makeInsertDead = ({ s, app, transactions }: Database): ProducerStore["insertDead"] =>
  Effect.fnUntraced(function* (job, failure) {
    const query = (yield* transactions.current)?.query ?? app
    const [[id]] = yield* query<[string]>(
      `insert into ${s}.dead (id, enqueued_at, finished_at, attempts, queue, name, key, ordered, payload, holds, reason, errors)
         select nextval('${s}.job_id'), now, now, 1, $1, $2, $3, $4, $5, 'dependants', $6::jsonb ->> 'message',
                jsonb_build_array($6::jsonb || jsonb_build_object('attempt', 1, 'at', floor(${toEpochMillis("now")})))
         from ${s}.clock() as now
         returning id::text`,
      [job.queue, job.name, job.key ?? null, String(job.ordered === true), job.payload ?? null, JSON.stringify(failure)]
    )
    return id
  })

export const makeSetBucket = ({ s, app, signals, transactions }: Database): ProducerStore["setBucket"] =>
  Effect.fnUntraced(function* (bucket, limits) {
    const transaction = yield* transactions.current
    yield* (transaction?.query ?? app)(`select ${s}.set_bucket($1, $2)::text`, [
      bucket,
      limits ? JSON.stringify(limits) : null
    ])
    const wake = Effect.sync(() => signals.send({ topic: "jobs" }))
    yield* transaction?.afterCommit(wake) ?? wake
  })
