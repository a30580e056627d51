import * as Effect from "effect/Effect"
import { skipsKept } from "../constants.ts"
import type { Advance, Declaration, RecurringStore, ScheduleState } from "../recurring.ts"
import { insert } from "./enqueue.ts"
import { isLive, keyOf, liveWorkers, type Row, type Schedule, type State } from "./state.ts"
import { detach, wait } from "./transitions.ts"

/** A tick left in a queue that nobody serves any more would stay live, and every later one would overlap it. */
const moveTicks = (state: State, { ticks, queue, job }: Schedule): void => {
  for (const row of ticks) {
    if (!isLive(row) && (row.state !== "dead" || !state.jobs.has(String(row.id)))) ticks.delete(row)
    if (row.state !== "waiting" || row.name !== job || row.queue === queue) continue
    detach(state, row)
    wait(state, Object.assign(row, { queue }))
    state.signals.send({ topic: "jobs", subject: queue })
  }
}

const declare = (state: State, declaration: Declaration): ScheduleState => {
  const { name, version } = declaration
  const stored = state.schedules.get(name)
  const isDeclared = liveWorkers(state).some(({ schedules }) => schedules[name] === stored?.version)
  const schedule: Schedule =
    stored !== undefined && (stored.version === version || isDeclared)
      ? stored
      : {
          lastJobId: undefined,
          runRequested: false,
          skipped: 0,
          skips: [],
          ticks: new Set(),
          ...stored,
          ...declaration,
          cursor: Math.max(stored?.cursor ?? -Infinity, state.now()),
          handover:
            stored && (stored.handover ?? { from: stored.cursor, expression: stored.expression, zone: stored.zone }),
          nextAt: undefined
        }
  if (schedule.version === version) Object.assign(schedule, { queue: declaration.queue, job: declaration.job })
  state.schedules.set(name, schedule)
  moveTicks(state, schedule)
  const { cursor, nextAt, runRequested, handover } = schedule
  return { active: schedule.version === version, cursor, nextAt, runRequested, handover }
}

const advance = (state: State, { ticks, overlap, requested, handover, ...move }: Advance) => {
  const schedule = state.schedules.get(move.name)
  if (schedule?.version !== move.version || schedule.cursor !== move.from) return "stale"
  if ((requested && !schedule.runRequested) || (handover && !schedule.handover)) return "stale"

  const skips = [...move.skips]
  const last = state.jobs.get(schedule.lastJobId ?? "")
  const overlapped = overlap === "skip" && isLive(last) && last?.name === ticks.at(0)?.job.name
  if (overlapped) {
    skips.push({ from: ticks[0].at, to: ticks[ticks.length - 1].at, count: ticks.length, reason: "overlap" })
  } else {
    let behind: Row | undefined
    for (const { job } of ticks) {
      schedule.lastJobId = insert(state, ++state.lastId, job, [], behind).id
      const row = state.jobs.get(schedule.lastJobId)
      if (row) schedule.ticks.add(Object.assign(row, { schedule: schedule.name }))
      if (overlap === "skip") behind = row
    }
  }
  schedule.cursor = move.to
  schedule.nextAt = move.nextAt
  schedule.runRequested &&= !requested
  schedule.skipped += skips.reduce((sum, { count }) => sum + count, 0)
  schedule.skips = [...schedule.skips, ...skips].slice(-skipsKept)
  if (handover) schedule.handover = undefined
  return overlapped ? "overlapped" : "advanced"
}

export const makeRecurring = (state: State): RecurringStore => ({
  declare: (schedules) =>
    Effect.sync(() => ({ now: state.now(), states: schedules.map((schedule) => declare(state, schedule)) })),

  advance: (move) => Effect.sync(() => advance(state, move)),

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
      if (state.loops.get(keyOf(name, slot))?.holder === holder) state.loops.delete(keyOf(name, slot))
      state.signals.send({ topic: "recurring", subject: queue })
    })
})
