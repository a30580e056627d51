/** Turns schedules that are due, declared or stored, into their ticks' jobs, a batch to a commit. */
import * as Cause from "effect/Cause"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { JobStore } from "../../../JobStore.ts"
import { toNewJob } from "../../job/enqueue.ts"
import { type Advance, type DueSchedule, type Skip, splitName } from "../../store/recurring.ts"
import { describe } from "../../util/failure.ts"
import { Connectivity } from "../Connectivity.ts"
import type { CronEntry } from "../poolEntry.ts"
import { type Plan, planHandover, planTicks } from "./plan.ts"
import { makeTimetable, type Timetable } from "./timetable.ts"

/** A declared schedule has its entry, which makes a payload for each tick. */
export interface DueEntry extends DueSchedule {
  readonly cron?: CronEntry | undefined
}

export interface Times {
  readonly now: number
  /** A tick before this counts as missed. */
  readonly onTimeSince: number
}

/** A batch ends with the schedule that takes it to this many schedules and ticks, or bytes of payload. */
const maxRows = 1_000
const maxBytes = 4_000_000

/** How long a stored schedule is left to other processes, if this one cannot read its expression or zone. */
const unreadableFor = 60_000

const toTicks = Effect.fnUntraced(function* (cron: CronEntry, times: ReadonlyArray<number>) {
  const ticks: Array<Advance["ticks"][number]> = []
  const skips: Array<Skip> = []
  for (const at of times) {
    const tick = DateTime.makeZonedUnsafe(at, { timeZone: cron.timetable.zone })
    const job = yield* Effect.exit(Effect.suspend(() => toNewJob(cron.definition, cron.payload(tick))))
    if (job._tag === "Success") {
      ticks.push({ at, job: job.value })
    } else {
      skips.push({ from: at, to: at, count: 1, reason: "payload" })
      const problem = describe(Cause.squash(job.cause)).message
      yield* logged(cron.name, Effect.logError(`The tick at ${DateTime.formatIso(tick)} is skipped: ${problem}`))
    }
  }
  return { ticks, skips }
})

/** A key is the user's data, so a stored schedule is logged under its job's name alone. */
const logged = (name: string, log: Effect.Effect<void>): Effect.Effect<void> =>
  Effect.annotateLogs(log, { schedule: splitName(name).name })

/** Schedules that tick alike and have missed the same ticks share a plan, which after an outage is slow to make. */
const makePlanner = ({ now, onTimeSince }: Times) => {
  const plans = new Map<string, Plan>()
  return Effect.fnUntraced(function* (timetable: Timetable, { catchUp, cursor, handover }: DueSchedule) {
    if (handover) return planHandover(timetable, catchUp, handover, { until: cursor, onTimeSince })
    const first = timetable.next(cursor)
    if (first > now) return { fire: [], missed: undefined, cursor } satisfies Plan
    const key = `${timetable.version} ${catchUp} ${first}`
    const known = plans.get(key)
    if (known) return known
    const plan = planTicks(timetable, catchUp, { cursor, now, onTimeSince })
    plans.set(key, plan)
    // So that many long plans do not keep the process from renewing its leases.
    if (plan.missed) yield* Effect.yieldNow
    return plan
  })
}

const toAdvance = Effect.fnUntraced(function* (
  due: DueEntry,
  queue: string,
  now: number,
  planner: ReturnType<typeof makePlanner>
): Effect.fn.Return<Advance> {
  const { name, version, cursor, cron, overlap, runRequested } = due
  const handover = due.handover !== undefined
  const common = { name, version, from: cursor, queue: cron?.definition.queue ?? queue, overlap, handover }
  const timetable = cron ? Result.succeed(cron.timetable) : makeTimetable(due.expression, due.zone)
  if (Result.isFailure(timetable)) {
    yield* logged(name, Effect.logError(`A stored schedule cannot be read here: ${timetable.failure.join("; ")}`))
    const ticks = runRequested ? [{ at: now }] : []
    return { ...common, to: cursor, nextAt: now + unreadableFor, ticks, skips: [], requested: runRequested }
  }
  const plan = yield* planner(timetable.success, due)
  const requested = !handover && runRequested && plan.cursor === cursor
  const times = requested ? [now] : plan.fire
  const { ticks, skips } = cron ? yield* toTicks(cron, times) : { ticks: times.map((at) => ({ at })), skips: [] }
  return {
    ...common,
    to: plan.cursor,
    nextAt: timetable.success.next(plan.cursor),
    ticks,
    skips: plan.missed ? [plan.missed, ...skips] : skips,
    overlap: requested ? "allow" : overlap,
    requested
  }
})

/** Returns the advances that were not stale. Logs one line for each name and reason, however many keys there are. */
const commit = Effect.fnUntraced(function* (batch: ReadonlyArray<Advance>) {
  const store = yield* JobStore
  const results = yield* (yield* Connectivity).persist(store.recurring.advance(batch))
  const skipped = new Map<string, { overlapped: number; missed: number }>()
  for (const [index, advance] of batch.entries()) {
    if (results[index] === "stale") continue
    const { name } = splitName(advance.name)
    const counts = skipped.get(name) ?? { overlapped: 0, missed: 0 }
    if (results[index] === "overlapped") counts.overlapped += advance.ticks.length
    counts.missed += advance.skips.find(({ reason }) => reason === "missed")?.count ?? 0
    skipped.set(name, counts)
  }
  for (const [name, { overlapped, missed }] of skipped) {
    const overlap = `${overlapped} tick(s) get no job, because the job of an earlier tick has not ended`
    if (overlapped > 0) yield* logged(name, Effect.logWarning(overlap))
    if (missed > 0) yield* logged(name, Effect.logWarning(`${missed} missed tick(s) get no job`))
  }
  return batch.filter((_, index) => results[index] !== "stale")
})

/**
 * Enqueues the due ticks of these schedules, the stored ones' in `queue`. Returns, by name, when each that it advanced is
 * next due.
 */
export const enqueueTicks = Effect.fnUntraced(function* (
  schedules: ReadonlyArray<DueEntry>,
  queue: string,
  times: Times
) {
  const planner = makePlanner(times)
  const dueAt = new Map<string, number>()
  for (let index = 0; index < schedules.length;) {
    const batch: Array<Advance> = []
    const stillRequested = new Set<string>()
    for (let rows = 0, bytes = 0; index < schedules.length && rows < maxRows && bytes < maxBytes; index++) {
      const due = schedules[index]
      const advance = yield* toAdvance(due, queue, times.now, planner)
      batch.push(advance)
      rows += 1 + advance.ticks.length
      for (const { job } of advance.ticks) bytes += job ? Buffer.byteLength(job.payload ?? "") : due.bytes
      if (due.runRequested && !advance.requested) stillRequested.add(due.name)
    }
    for (const { name, nextAt } of yield* commit(batch)) dueAt.set(name, stillRequested.has(name) ? times.now : nextAt)
  }
  return dueAt
})
