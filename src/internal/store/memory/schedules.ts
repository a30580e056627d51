/** Schedules and the leases of continuous jobs, in memory. */
import * as Effect from "effect/Effect"
import * as Order from "effect/Order"
import { isDeepStrictEqual } from "node:util"
import { skipsKept } from "../constants.ts"
import type {
  Advance,
  Advanced,
  Declaration,
  Due,
  DueRequest,
  RecurringStore,
  ScheduleState,
  StoredSchedule
} from "../recurring.ts"
import { onCommit } from "../transactions.ts"
import { insert } from "./enqueue.ts"
import { SortedList } from "./sortedList.ts"
import { getOrAdd, isLive, keyOf, liveWorkers, type Row, type Schedule, type State } from "./state.ts"
import { detach, wait } from "./transitions.ts"

const dueAt = ({ runRequested, handover, cursor, nextAt }: Schedule): number =>
  runRequested || handover ? cursor : (nextAt ?? cursor)

const byDueTime = (a: Schedule, b: Schedule): number => dueAt(a) - dueAt(b) || Order.String(a.name, b.name)

const storedOf = (state: State, job: string): SortedList<Schedule> =>
  getOrAdd(state.dueSchedules, job, () => new SortedList(byDueTime))

/** Every change to a schedule goes through here, which keeps the stored ones in order. */
export const change = (state: State, schedule: Schedule, fields: Partial<Schedule>): void => {
  if (schedule.stored) storedOf(state, schedule.job).delete(schedule)
  state.schedules.set(schedule.name, Object.assign(schedule, fields))
  if (schedule.stored) storedOf(state, schedule.job).add(schedule)
}

const remove = (state: State, name: string): void => {
  const schedule = state.schedules.get(name)
  if (schedule?.stored) storedOf(state, schedule.job).delete(schedule)
  state.schedules.delete(name)
}

/** A dead tick is kept, since it may be retried. */
const forgetEnded = (state: State, { ticks }: Schedule): void => {
  for (const row of ticks)
    if (!isLive(row) && (row.state !== "dead" || !state.jobs.has(String(row.id)))) ticks.delete(row)
}

/** A tick left in a queue that nobody serves any more would stay live, and every later one would overlap it. */
const moveTicks = (state: State, { ticks, job }: Schedule, queue: string): void => {
  for (const row of ticks) {
    if (row.state !== "waiting" || row.name !== job || row.queue === queue) continue
    detach(state, row)
    wait(state, Object.assign(row, { queue }))
    state.signals.send({ topic: "jobs", subject: queue })
  }
}

/** Gives a schedule this timetable. If it is new, or had another version, it starts from now. */
const takeOver = (state: State, declaration: Declaration, nextAt?: number): Schedule => {
  const known = state.schedules.get(declaration.name)
  const schedule = known ?? {
    ...declaration,
    cursor: state.now(),
    nextAt,
    handover: undefined,
    lastJobId: undefined,
    runRequested: false,
    skipped: 0,
    skips: [],
    ticks: new Set()
  }
  const { cursor, expression, zone, version, handover = { from: cursor, expression, zone } } = schedule
  const afresh = version !== declaration.version && { cursor: Math.max(cursor, state.now()), handover, nextAt }
  change(state, schedule, { ...declaration, ...afresh })
  return schedule
}

const declare = (state: State, declaration: Declaration): ScheduleState => {
  const { name, version } = declaration
  const known = state.schedules.get(name)
  const standsBy =
    known && known.version !== version && liveWorkers(state).some(({ schedules }) => schedules[name] === known.version)
  const schedule = standsBy ? known : takeOver(state, declaration)
  moveTicks(state, schedule, schedule.queue)
  const { cursor, nextAt, runRequested, handover } = schedule
  return { active: !standsBy, cursor, nextAt, runRequested, handover }
}

const put = (state: State, { first, template, catchUp, overlap, ...timetable }: StoredSchedule): void => {
  const stored = { template, catchUp, overlap }
  const known = state.schedules.get(timetable.name)
  if (known && isDeepStrictEqual(known, { ...known, ...timetable, stored })) return
  const nextAt = first.after <= state.now() && state.now() < first.at ? first.at : undefined
  const schedule = takeOver(state, { ...timetable, queue: template.queue, job: template.name }, nextAt)
  change(state, schedule, { stored })
  state.signals.send({ topic: "schedule", subject: template.name })
}

const due = (state: State, request: DueRequest): Due => {
  const now = state.now()
  const schedules: Array<Due["schedules"][number]> = []
  let earliest = Infinity
  for (const job of request.jobs) {
    const list = storedOf(state, job)
    if (request.moveTicks) for (const schedule of list.take(Infinity)) moveTicks(state, schedule, request.queue)
    for (const schedule of list.take(request.limit)) {
      earliest = Math.min(earliest, dueAt(schedule))
      const { name, expression, zone, version, cursor, nextAt, runRequested, handover, stored } = schedule
      if (stored === undefined || dueAt(schedule) > now) break
      const { template, ...rules } = stored
      const bytes = Buffer.byteLength(template.payload ?? "")
      schedules.push({ name, expression, zone, version, cursor, nextAt, runRequested, handover, bytes, ...rules })
    }
  }
  return { now, schedules, nextAt: earliest === Infinity ? undefined : earliest }
}

const advance = (state: State, { ticks, overlap, requested, handover, queue, ...move }: Advance): Advanced => {
  const schedule = state.schedules.get(move.name)
  if (schedule?.version !== move.version || schedule.cursor !== move.from) return "stale"
  if ((requested && !schedule.runRequested) || (handover && !schedule.handover)) return "stale"

  const template = schedule.stored && { ...schedule.stored.template, queue }
  const jobs = ticks.flatMap(({ job }) => template ?? job ?? [])
  const skips = [...move.skips]
  const last = state.jobs.get(schedule.lastJobId ?? "")
  const overlapped = overlap === "skip" && isLive(last) && last?.name === jobs.at(0)?.name
  if (overlapped) {
    skips.push({ from: ticks[0].at, to: ticks[ticks.length - 1].at, count: ticks.length, reason: "overlap" })
  } else {
    forgetEnded(state, schedule)
    let behind: Row | undefined
    for (const job of jobs) {
      schedule.lastJobId = insert(state, ++state.lastId, job, [], behind).id
      const row = state.jobs.get(schedule.lastJobId)
      if (row) schedule.ticks.add(Object.assign(row, { schedule: schedule.name }))
      if (overlap === "skip") behind = row
    }
  }
  change(state, schedule, {
    queue: template?.queue ?? schedule.queue,
    cursor: move.to,
    nextAt: move.nextAt,
    runRequested: schedule.runRequested && !requested,
    skipped: skips.reduce((sum, { count }) => sum + count, schedule.skipped),
    skips: [...schedule.skips, ...skips].slice(-skipsKept),
    handover: handover ? undefined : schedule.handover
  })
  return overlapped ? "overlapped" : "advanced"
}

export const makeRecurring = (state: State): RecurringStore => ({
  declare: (schedules) =>
    Effect.sync(() => ({ now: state.now(), states: schedules.map((schedule) => declare(state, schedule)) })),

  put: (schedule) => onCommit(state.transactions, () => put(state, schedule)),

  remove: (name) => onCommit(state.transactions, () => remove(state, name)),

  eraseTagged: (tag) =>
    Effect.sync(() => {
      const tagged = [...state.schedules.values()].filter(({ stored }) => stored?.template.tags?.includes(tag))
      for (const { name } of tagged) remove(state, name)
      return tagged.length
    }),

  due: (request) => Effect.sync(() => due(state, request)),

  advance: (advances) => Effect.sync(() => advances.map((each) => advance(state, each))),

  leaseLoop: (request) =>
    Effect.sync(() => {
      const key = keyOf(request.name, request.slot)
      const current = state.loops.get(key)
      const held = current === undefined || current.holder === request.holder || current.until <= state.now()
      if (held) state.loops.set(key, { ...request, until: state.now() + request.lease })
      return { held, paused: state.pauses.has(request.queue) }
    }),

  releaseLoop: ({ name, slot, queue, holder }) =>
    Effect.sync(() => {
      const current = state.loops.get(keyOf(name, slot))
      if (current?.holder === holder) state.loops.set(keyOf(name, slot), { ...current, until: state.now() })
      state.signals.send({ topic: "recurring", subject: queue })
    })
})
