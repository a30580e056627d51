/** What an operator sees of the whole store. */
import * as Num from "effect/Number"
import * as Order from "effect/Order"
import * as Struct from "effect/Struct"
import {
  type ActivityStep,
  type LimitUse,
  listedAtMost,
  type Period,
  sampleSize,
  type ScheduleQuery
} from "../admin.ts"
import type * as Filters from "../adminFilters.ts"
import type * as Model from "../adminModel.ts"
import { groupOf } from "../deadGroups.ts"
import { merge } from "../histogram.ts"
import { bucketOf, minuteWindow, secondWindow } from "../limits.ts"
import { splitName } from "../recurring.ts"
import { deadHoldersOf, select, stageOf, timeOf } from "./adminJobs.ts"
import { getOrAdd, keyOf, liveWorkers, type Row, type Schedule, type State } from "./state.ts"

const groupsBy = <A>(items: Iterable<A>, key: (item: A) => string): Array<Array<A>> => {
  const groups = new Map<string, Array<A>>()
  for (const item of items) getOrAdd(groups, key(item), () => []).push(item)
  return [...groups.values()]
}

const byName = Order.mapInput(Order.String, ({ name }: { readonly name: string }) => name)

export const counts = (state: State) =>
  groupsBy(state.jobs.values(), (row) => keyOf(row.queue, row.name)).map((rows) => {
    const inState = (wanted: Model.State) => rows.filter((row) => row.state === wanted)
    const inStage = (stage: Row["stage"]) => inState("waiting").filter((row) => stageOf(state, row) === stage)
    const ages = inStage("ready").map((row) => state.now() - Math.max(row.runAt, row.enqueuedAt))
    return {
      queue: rows[0].queue,
      name: rows[0].name,
      waiting: inState("waiting").length,
      ready: ages.length,
      delayed: inStage("delayed").length,
      blocked: inStage("blocked").length,
      heldByDead: inState("waiting").filter((row) => deadHoldersOf(state, row).length > 0).length,
      running: inState("running").length,
      completed: inState("completed").length,
      failed: inState("failed").length,
      cancelled: inState("cancelled").length,
      dead: inState("dead").length,
      oldestWaitingMs: ages.length === 0 ? null : Math.floor(ages.reduce(Num.max))
    }
  })

export const deadGroups = (
  state: State,
  filter: Filters.DeadFilter,
  offset: number,
  limit: number
): Model.DeadGroups => {
  const all = groupsBy(select(state, "dead", filter), (row) => keyOf(row.queue, keyOf(row.name, groupOf(row))))
  const groups = all
    .map((rows) => ({ rows, newest: rows[rows.length - 1], times: rows.map(({ finishedAt = 0 }) => finishedAt) }))
    .toSorted((a, b) => b.rows.length - a.rows.length || b.newest.id - a.newest.id)
    .slice(offset, offset + limit)
    .map(({ rows, newest, times }) => ({
      queue: newest.queue,
      name: newest.name,
      group: groupOf(newest),
      example: newest.reason ?? "",
      count: rows.length,
      varied: rows.some(({ reason }) => reason !== newest.reason),
      firstAt: timeOf(times.reduce(Num.min)),
      lastAt: timeOf(times.reduce(Num.max))
    }))
  return { groups, total: all.length }
}

const toWorker = (pool: ReturnType<typeof liveWorkers>[number]): Model.Worker => ({
  ...Struct.pick(pool, ["id", "host", "pid", "queue", "concurrency"]),
  startedAt: timeOf(pool.startedAt),
  seenAt: timeOf(pool.seenAt),
  jobs: Object.entries(pool.jobs)
    .map(([name, { ordered = false, keyed = null, version = 1, shared = {}, ...limits }]) => ({
      name,
      ordered,
      keyed,
      version,
      shared,
      limits: Object.fromEntries(Object.entries(limits).filter(([, limit]) => limit !== undefined))
    }))
    .toSorted(byName)
})

export const workers = (state: State): Array<Model.Worker> =>
  liveWorkers(state)
    .toSorted((a, b) => Order.String(a.queue, b.queue))
    .map(toWorker)

export const lostWorkers = (state: State): Array<Model.Worker> => {
  const live = new Set(liveWorkers(state))
  return [...state.workers.values()]
    .filter((pool) => !live.has(pool))
    .toSorted((a, b) => b.seenAt - a.seenAt)
    .slice(0, listedAtMost)
    .map(toWorker)
}

const isActive = (state: State, { stored, job, name, version }: Schedule): boolean =>
  liveWorkers(state).some((pool) => (stored ? Object.hasOwn(pool.jobs, job) : pool.schedules[name] === version))

export const idleSchedules = (state: State) =>
  groupsBy(
    [...state.schedules.values()].filter((schedule) => !isActive(state, schedule)),
    ({ queue, job }) => keyOf(queue, job)
  )
    .map(([{ queue, job }]) => ({ queue, name: job }))
    .toSorted(byName)

const placeOf = (name: string): string => `${splitName(name).key === null ? "declared" : "stored"} ${name}`

export const schedules = (
  state: State,
  { name, search = "", tag, after, limit }: ScheduleQuery
): Array<Model.Schedule> =>
  [...state.schedules.values()]
    .filter((each) => each.name === (name ?? each.name) && placeOf(each.name) > placeOf(after ?? ""))
    .filter((each) => tag === undefined || each.stored?.template.tags?.includes(tag))
    .filter((each) => keyOf(each.job, each.name).toLowerCase().includes(search.toLowerCase()))
    .toSorted(Order.mapInput(Order.String, (each: Schedule) => placeOf(each.name)))
    .slice(0, limit)
    .map((schedule) => {
      const last = state.jobs.get(schedule.lastJobId ?? "")
      return {
        ...splitName(schedule.name),
        ...Struct.pick(schedule, ["queue", "job", "skipped", "runRequested"]),
        cron: schedule.expression,
        timeZone: schedule.zone,
        active: isActive(state, schedule),
        nextAt: schedule.nextAt === undefined ? null : timeOf(schedule.nextAt),
        lastJob:
          last === undefined ? null : { id: String(last.id), state: last.state, enqueuedAt: timeOf(last.enqueuedAt) },
        skips: schedule.skips.map((skip) => ({ ...skip, from: timeOf(skip.from), to: timeOf(skip.to) }))
      }
    })

export const loops = (state: State): Array<Omit<Model.Loop, "state">> =>
  groupsBy(
    [...state.loops.values()].toSorted((a, b) => byName(a, b) || b.until - a.until),
    ({ name }) => name
  ).map((slots) => {
    const held = slots.filter(({ until }) => until > state.now())
    const [failure = null] = held.flatMap((slot) => slot.failure ?? []).toSorted((a, b) => b.count - a.count)
    return { name: slots[0].name, queue: slots[0].queue, running: held.length, failure }
  })

export const holds = (state: State): Model.HoldList => {
  const held = [...state.holds]
    .filter(([, until]) => until > state.now())
    .toSorted(([a], [b]) => Number(a.includes("\n")) - Number(b.includes("\n")) || Order.String(a, b))
  return {
    holds: held.slice(0, listedAtMost).map(([subject, until]) => ({ ...splitName(subject), until: timeOf(until) })),
    total: held.length
  }
}

export const buckets = (state: State, uses: ReadonlyArray<LimitUse>): Array<Model.Bucket> =>
  groupsBy(uses, ({ limit }) => limit).flatMap((ofLimit) => {
    const [{ limit }] = ofLimit
    const subjectOf = (key: string) => keyOf("", bucketOf(limit, key))
    const ready = new Map(ofLimit.some(({ by }) => !by) ? [["", 0]] : [])
    for (const row of select(state, "waiting", {})) {
      const use = ofLimit.find(({ names }) => names.includes(row.name))
      if (use === undefined || stageOf(state, row) !== "ready") continue
      const key = (use.by && row.buckets?.[limit]) || ""
      ready.set(key, (ready.get(key) ?? 0) + 1)
    }
    const busy = [...state.runningCount.keys(), ...state.starts.keys()].flatMap((subject) =>
      subject.startsWith(subjectOf("")) ? subject.slice(subjectOf("").length) : []
    )
    const startsIn = (key: string, span: number) =>
      state.starts.get(subjectOf(key))?.filter((at) => at > state.now() - span).length ?? 0
    return [...new Set([...ready.keys(), ...busy])]
      .toSorted()
      .map((key) => ({
        limit,
        key,
        override: state.buckets.get(bucketOf(limit, key)) ?? {},
        running: state.runningCount.get(subjectOf(key)) ?? 0,
        lastSecond: startsIn(key, secondWindow),
        lastMinute: startsIn(key, minuteWindow),
        ready: ready.get(key) ?? 0
      }))
      .toSorted((a, b) => b.ready - a.ready || b.running - a.running || b.lastMinute - a.lastMinute)
      .slice(0, sampleSize)
  })

export const activity = (
  state: State,
  { from, to, step }: Period,
  filter: Filters.ActivityFilter
): Array<ActivityStep> => {
  const stepOf = ({ at }: { readonly at: number }) => Math.floor((at - from) / step)
  const chosen = [...state.activity.values()].filter(
    ({ at, queue, name }) =>
      at >= from && at < to && queue === (filter.queue ?? queue) && name === (filter.name ?? name)
  )
  return groupsBy(chosen, (bucket) => String(stepOf(bucket))).map((buckets) => {
    const sum = (field: Exclude<keyof ActivityStep, "step" | "waits" | "runs">) =>
      Num.sumAll(buckets.map((bucket) => bucket[field]))
    return {
      step: stepOf(buckets[0]),
      started: sum("started"),
      waited: sum("waited"),
      completed: sum("completed"),
      retried: sum("retried"),
      dead: sum("dead"),
      ...(filter.name !== undefined && {
        waits: merge(buckets.map(({ waits }) => waits)),
        runs: merge(buckets.map(({ runs }) => runs))
      })
    }
  })
}
