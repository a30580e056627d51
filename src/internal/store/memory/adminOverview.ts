/** What an operator sees of the whole. */
import * as Num from "effect/Number"
import * as Order from "effect/Order"
import * as Struct from "effect/Struct"
import { type ActivityStep, groupsListed, type Period, type ScheduleQuery } from "../admin.ts"
import type * as Model from "../adminModel.ts"
import { splitName } from "../recurring.ts"
import { deadHoldersOf, groupOf, select, stageOf, timeOf } from "./adminJobs.ts"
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

export const deadGroups = (state: State, filter: Model.DeadFilter): Array<Model.DeadGroup> =>
  groupsBy(select(state, "dead", filter), (row) => keyOf(row.queue, keyOf(row.name, groupOf(row))))
    .map((rows) => ({ newest: rows[rows.length - 1], times: rows.map(({ finishedAt = 0 }) => finishedAt) }))
    .toSorted((a, b) => b.times.length - a.times.length || b.newest.id - a.newest.id)
    .slice(0, groupsListed)
    .map(({ newest, times }) => ({
      queue: newest.queue,
      name: newest.name,
      group: groupOf(newest),
      example: newest.reason ?? "",
      count: times.length,
      firstAt: timeOf(times.reduce(Num.min)),
      lastAt: timeOf(times.reduce(Num.max))
    }))

export const workers = (state: State): Array<Model.Worker> =>
  liveWorkers(state)
    .toSorted((a, b) => Order.String(a.queue, b.queue))
    .map((pool) => ({
      ...Struct.pick(pool, ["id", "host", "pid", "queue", "concurrency"]),
      startedAt: timeOf(pool.startedAt),
      seenAt: timeOf(pool.seenAt),
      jobs: Object.entries(pool.jobs)
        .map(([name, { ordered = false, version = 1, shared = {}, ...limits }]) => ({
          name,
          ordered,
          version,
          shared,
          limits: Object.fromEntries(Object.entries(limits).filter(([, limit]) => limit !== undefined))
        }))
        .toSorted(byName)
    }))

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
        active: liveWorkers(state).some((pool) =>
          schedule.stored ? Object.hasOwn(pool.jobs, schedule.job) : pool.schedules[schedule.name] === schedule.version
        ),
        nextAt: schedule.nextAt === undefined ? null : timeOf(schedule.nextAt),
        lastJob:
          last === undefined ? null : { id: String(last.id), state: last.state, enqueuedAt: timeOf(last.enqueuedAt) },
        skips: schedule.skips.map((skip) => ({ ...skip, from: timeOf(skip.from), to: timeOf(skip.to) }))
      }
    })

export const loops = (state: State): Array<Model.Loop> =>
  groupsBy(
    [...state.loops.values()].filter(({ until }) => until > state.now()).toSorted(byName),
    ({ name }) => name
  ).map((leases) => ({ name: leases[0].name, queue: leases[0].queue, running: leases.length }))

export const activity = (
  state: State,
  { from, to, step }: Period,
  filter: Model.ActivityFilter
): Array<ActivityStep> => {
  const stepOf = ({ at }: { readonly at: number }) => Math.floor((at - from) / step)
  const chosen = [...state.activity.values()].filter(
    ({ at, queue, name }) =>
      at >= from && at < to && queue === (filter.queue ?? queue) && name === (filter.name ?? name)
  )
  return groupsBy(chosen, (bucket) => String(stepOf(bucket))).map((buckets) => {
    const sum = (field: Exclude<keyof ActivityStep, "step">) => Num.sumAll(buckets.map((bucket) => bucket[field]))
    return {
      step: stepOf(buckets[0]),
      started: sum("started"),
      waited: sum("waited"),
      completed: sum("completed"),
      retried: sum("retried"),
      dead: sum("dead")
    }
  })
}
