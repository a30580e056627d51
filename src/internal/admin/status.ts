/** Builds the overview: counts by queue and job name, with their workers and limits. */
import * as Arr from "effect/Array"
import * as Effect from "effect/Effect"
import * as Num from "effect/Number"
import type { StoreError } from "../../Errors.ts"
import type { AdminStore, Controls } from "../store/admin.ts"
import type { Counts, JobCounts, Queue, Status, Worker } from "../store/adminModel.ts"
import type { MailboxStore } from "../store/mailbox.ts"
import { counts as actorCounts } from "./actors.ts"
import { loops } from "./schedules.ts"
import { warningsOf } from "./warnings.ts"
import { describeProcess } from "./words.ts"

const sum = (parts: ReadonlyArray<Counts>): Counts => {
  const total = (field: Exclude<keyof Counts, "oldestWaitingMs">) => Num.sumAll(parts.map((part) => part[field]))
  const ages = parts.flatMap(({ oldestWaitingMs }) => oldestWaitingMs ?? [])
  return {
    waiting: total("waiting"),
    ready: total("ready"),
    delayed: total("delayed"),
    blocked: total("blocked"),
    heldByDead: total("heldByDead"),
    running: total("running"),
    completed: total("completed"),
    failed: total("failed"),
    cancelled: total("cancelled"),
    dead: total("dead"),
    oldestWaitingMs: ages.length === 0 ? null : ages.reduce(Num.max)
  }
}

type Handlers = ReadonlyArray<Worker["jobs"][number]>

/** How each pool defines a job, or all its jobs, newest pool last. */
export const handlersOf = (workers: ReadonlyArray<Worker>, name?: string): Handlers =>
  workers
    .toSorted((a, b) => a.startedAt.epochMilliseconds - b.startedAt.epochMilliseconds)
    .flatMap(({ jobs }) => jobs.filter((job) => job.name === (name ?? job.name)))

export const isKeyed = (handlers: Handlers): boolean | null =>
  handlers.some(({ keyed }) => keyed) ||
  (handlers.length > 0 && handlers.every(({ keyed }) => keyed === false) ? false : null)

const processesOf = (pools: ReadonlyArray<Worker>): number => new Set(pools.map(describeProcess)).size

const sortedSet = (names: ReadonlyArray<string>) => [...new Set(names)].toSorted()

const toQueue = (
  queue: string,
  counts: ReadonlyArray<Counts & { readonly name: string }>,
  workers: ReadonlyArray<Worker>,
  { paused, overrides }: Controls
): Queue => {
  const byName = new Map(counts.map((count) => [count.name, [count]]))
  const names = sortedSet([...byName.keys(), ...workers.flatMap(({ jobs }) => jobs.map(({ name }) => name))])
  const jobs = names.map((name): JobCounts => {
    const handlers = handlersOf(workers, name)
    const limits = handlers.at(-1)?.limits ?? {}
    return {
      name,
      ...sum(byName.get(name) ?? []),
      workers: processesOf(workers.filter((pool) => pool.jobs.some((job) => job.name === name))),
      limits,
      keyed: isKeyed(handlers),
      override: overrides.get(name) ?? {}
    }
  })
  return { name: queue, ...sum(jobs), paused: paused.includes(queue), workers: processesOf(workers), jobs }
}

/** A queue is listed if it has a job, a worker or a pause. */
export const status = Effect.fnUntraced(function* (
  store: AdminStore,
  mailbox: MailboxStore
): Effect.fn.Return<Status, StoreError> {
  const [counts, workers, controls, now] = yield* Effect.all([store.counts, store.workers, store.controls, store.now])
  const names = sortedSet([...Arr.appendAll(counts, workers).map(({ queue }) => queue), ...controls.paused])
  const queues = names.map((name) => {
    const isOwn = ({ queue }: { readonly queue: string }) => queue === name
    return toQueue(name, counts.filter(isOwn), workers.filter(isOwn), controls)
  })
  const others = yield* Effect.all({
    actors: actorCounts(mailbox),
    lost: store.lostWorkers,
    idleSchedules: store.idleSchedules,
    loops: loops(store, controls.paused),
    holds: Effect.map(store.holds, ({ holds }) => holds)
  })
  const warnings = warningsOf({ now, queues, ...others })
  return { now, workers: processesOf(workers), queues, actors: others.actors, warnings }
})
