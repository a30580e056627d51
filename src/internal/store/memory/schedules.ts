import * as Effect from "effect/Effect"
import { skipsKept } from "../constants.ts"
import type { Advance, Declaration, ScheduleState } from "../model.ts"
import type { RecurringStore } from "../Store.ts"
import { insert } from "./enqueue.ts"
import { isLive, keyOf, liveWorkers, type Row, type Schedule, type State } from "./state.ts"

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
          ...stored,
          ...declaration,
          cursor: Math.max(stored?.cursor ?? -Infinity, state.now()),
          nextAt: undefined
        }
  if (schedule.version === version) Object.assign(schedule, { queue: declaration.queue, job: declaration.job })
  state.schedules.set(name, schedule)
  const { cursor, nextAt, runRequested } = schedule
  return { active: schedule.version === version, cursor, nextAt, runRequested }
}

const advance = (state: State, { ticks, overlap, requested, ...move }: Advance): boolean => {
  const schedule = state.schedules.get(move.name)
  if (schedule?.version !== move.version || schedule.cursor !== move.from) return false
  if (requested && !schedule.runRequested) return false

  const skips = [...move.skips]
  if (overlap === "skip" && ticks.length > 0 && isLive(state.jobs.get(schedule.lastJobId ?? ""))) {
    skips.push({ from: ticks[0].at, to: ticks[ticks.length - 1].at, count: ticks.length, reason: "overlap" })
  } else {
    let behind: Row | undefined
    for (const { job } of ticks) {
      schedule.lastJobId = insert(state, ++state.lastId, job, [], behind).id
      if (overlap === "skip") behind = state.jobs.get(schedule.lastJobId)
    }
  }
  schedule.cursor = move.to
  schedule.nextAt = move.nextAt
  schedule.runRequested &&= !requested
  schedule.skipped += skips.reduce((sum, { count }) => sum + count, 0)
  schedule.skips = [...schedule.skips, ...skips].slice(-skipsKept)
  return true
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
