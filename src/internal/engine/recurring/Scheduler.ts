/** Enqueues the ticks of a pool's cron schedules. Every process does so, and the stored cursor lets one of them win. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import { JobStore } from "../../../JobStore.ts"
import { toNewJob } from "../../job/enqueue.ts"
import type { Advance, Handover, ScheduleState, Skip } from "../../store/recurring.ts"
import { about } from "../../store/signals.ts"
import { makeAlarm } from "../../util/alarm.ts"
import { describe } from "../../util/failure.ts"
import { stopwatch } from "../../util/time.ts"
import { Connectivity } from "../Connectivity.ts"
import type { CronEntry } from "../poolEntry.ts"
import { forkReported, Supervision } from "../Supervision.ts"
import { makeTimetable, type Plan, planTicks } from "./timetable.ts"

/** How often to poll, in case the signal for a takeover or for an operator's request to run now was lost. */
const pollEvery = 10_000

/** A tick that is handled later than this counts as missed, even if a process was running. */
const lateAfter = 60_000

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
      yield* Effect.logError(
        `The tick at ${DateTime.formatIso(tick)} is skipped: ${describe(Cause.squash(job.cause)).message}`
      )
    }
  }
  return { ticks, skips }
})

/** How many ticks of two versions are compared. Only a long outage before a change comes near it. */
const maxCompared = 20_000

/** Plans the ticks that both the version before and this one have, from the old one's last until the takeover. */
const planHandover = (
  { timetable, catchUp }: CronEntry,
  handover: Handover,
  until: number,
  onTimeSince: number
): Plan => {
  const before = Result.getOrUndefined(makeTimetable(handover.expression, handover.zone))
  let compared = 0
  const next = (after: number): number => {
    if (before === undefined) return Infinity
    for (let tick = timetable.next(after); tick <= until && compared < maxCompared; compared++) {
      const theirs = before.next(tick - 1)
      if (theirs === tick) return tick
      tick = timetable.next(theirs - 1)
    }
    return Infinity
  }
  const times = { cursor: handover.from, now: until, onTimeSince }
  return { ...planTicks({ ...timetable, next }, catchUp, times), cursor: until }
}

const make = Effect.fnUntraced(function* (queue: string, crons: ReadonlyArray<CronEntry>) {
  const store = yield* JobStore
  const connectivity = yield* Connectivity
  const { stopping } = yield* Supervision
  const monotonic = yield* stopwatch
  const alarm = makeAlarm()
  const declarations = crons.map(({ name, definition, timetable }) => ({
    name,
    queue: definition.queue,
    job: definition.name,
    expression: timetable.expression,
    zone: DateTime.zoneToString(timetable.zone),
    version: timetable.version
  }))
  let startedAt: number | undefined

  /** Enqueues a schedule's due ticks, and returns the time at which to check it again. */
  const enqueueDue = Effect.fnUntraced(
    function* (cron: CronEntry, state: ScheduleState, now: number) {
      const { name, timetable, overlap } = cron
      const { handover } = state
      if (!state.active) return Infinity
      if (!handover && state.nextAt !== undefined && state.nextAt > now && !state.runRequested) return state.nextAt

      const onTimeSince = Math.max((startedAt ?? now) - 1_000, now - lateAfter)
      const plan = handover
        ? planHandover(cron, handover, state.cursor, onTimeSince)
        : planTicks(timetable, cron.catchUp, { cursor: state.cursor, now, onTimeSince })
      const requested = !handover && state.runRequested && plan.cursor === state.cursor
      const { ticks, skips } = yield* toTicks(cron, requested ? [now] : plan.fire)
      const nextAt = timetable.next(plan.cursor)
      const result = yield* connectivity.persist(
        store.recurring.advance({
          name,
          version: timetable.version,
          from: state.cursor,
          to: plan.cursor,
          nextAt,
          ticks,
          skips: plan.missed ? [plan.missed, ...skips] : skips,
          overlap: requested ? "allow" : overlap,
          requested,
          handover: handover !== undefined
        })
      )
      const advanced = result !== "stale"
      if (result === "overlapped") {
        yield* Effect.logWarning(`${ticks.length} tick(s) get no job, because the job of an earlier tick has not ended`)
      }
      if (advanced && plan.missed) yield* Effect.logWarning(`${plan.missed.count} missed tick(s) get no job`)
      return advanced && requested === state.runRequested ? nextAt : now
    },
    (effect, cron) => Effect.annotateLogs(effect, { schedule: cron.name })
  )

  const round = Effect.gen(function* () {
    const { now, states } = yield* connectivity.persist(store.recurring.declare(declarations))
    // Only the store's clock says what time it is. This one only measures how long to sleep.
    const readAt = monotonic()
    startedAt ??= now
    const dueAt = Math.min(...(yield* Effect.forEach(crons, (cron, index) => enqueueDue(cron, states[index], now))))
    yield* alarm.wait(Math.min(dueAt - now - (monotonic() - readAt), store.capabilities.shared ? pollEvery : Infinity))
  })
  yield* store.signals.subscribe("recurring", about(queue, alarm.ring))
  yield* forkReported(Effect.raceFirst(Effect.forever(round), stopping.await))
})

export class Scheduler extends Context.Service<Scheduler, void>()("millrace/engine/Scheduler") {
  static readonly make = make
}
