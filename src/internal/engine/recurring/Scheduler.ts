/**
 * Finds the schedules that are due: those that a pool declares, and the stored ones of the jobs that it handles. Every
 * process does so, and the stored cursor lets one of them win each tick.
 */
import * as Context from "effect/Context"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import { JobStore } from "../../../JobStore.ts"
import type { Declaration } from "../../store/recurring.ts"
import { about } from "../../store/signals.ts"
import { makeAlarm } from "../../util/alarm.ts"
import { stopwatch } from "../../util/time.ts"
import type { ResolvedPool } from "../config.ts"
import { Connectivity } from "../Connectivity.ts"
import type { CronEntry, Handler } from "../poolEntry.ts"
import { forkReported, Supervision } from "../Supervision.ts"
import { type DueEntry, enqueueTicks } from "./ticks.ts"

/** How often to poll, in case the signal for a new schedule, a takeover or a request to run now was lost. */
const pollEvery = 10_000

/** A tick that is handled later than this counts as missed, even if a process was running. */
const lateAfter = 60_000

/** How many stored schedules of one job are read at a time. */
const readAtOnce = 500

/** The wait before the next round, if all that was due was locked or went to another process. */
const contendedFor = 100

/** Whether pools enqueue ticks. A run that only empties its queues turns this off. */
export const FiresSchedules = Context.Reference<boolean>("millrace/engine/FiresSchedules", { defaultValue: () => true })

const toDeclaration = ({ name, definition, timetable }: CronEntry): Declaration => ({
  name,
  queue: definition.queue,
  job: definition.name,
  expression: timetable.expression,
  zone: DateTime.zoneToString(timetable.zone),
  version: timetable.version
})

/** A name that `formerly` puts in several queues has its stored schedules' ticks in one: the present one, if it can. */
const homeOf = ({ name, definition }: Handler): string | undefined => {
  const places = [definition, ...definition.formerly].filter((place) => place.name === name)
  return (places.find(({ queue }) => queue === definition.queue) ?? places.at(0))?.queue
}

const make = Effect.fnUntraced(function* ({ queue, crons, handlers }: ResolvedPool) {
  if (!(yield* FiresSchedules)) return
  const store = yield* JobStore
  const connectivity = yield* Connectivity
  const { stopping } = yield* Supervision
  const monotonic = yield* stopwatch
  const alarm = makeAlarm()
  const jobs = handlers.flatMap(({ config }) => (homeOf(config) === queue ? [config.name] : []))
  /** When each declared schedule is next due. Between polls, only those that are due are read. */
  const declared = new Map(crons.map((cron) => [cron, 0]))
  let pollAt = -Infinity
  let startedAt: number | undefined

  const readDeclared = Effect.fnUntraced(function* (until: number) {
    const wanted = crons.filter((cron) => declared.get(cron)! <= until)
    if (wanted.length === 0) return { now: until, due: [] }
    const declarations = wanted.map(toDeclaration)
    const { now, states } = yield* connectivity.persist(store.recurring.declare(declarations))
    const due = wanted.flatMap((cron, index): Array<DueEntry> => {
      const { active, ...state } = states[index]
      const dueAt = !active ? Infinity : state.handover || state.runRequested ? now : (state.nextAt ?? now)
      declared.set(cron, dueAt)
      const { catchUp, overlap } = cron
      return dueAt > now ? [] : [{ ...declarations[index], ...state, catchUp, overlap, bytes: 0, cron }]
    })
    return { now, due }
  })

  const round = Effect.gen(function* () {
    const polling = monotonic() >= pollAt
    if (polling) {
      pollAt = store.capabilities.shared ? monotonic() + pollEvery : Infinity
      for (const cron of crons) declared.set(cron, -Infinity)
    }
    const request = { jobs, queue, limit: readAtOnce, moveTicks: polling }
    const stored = yield* connectivity.persist(store.recurring.due(request))
    const { now, due } = yield* readDeclared(stored.now)
    // Only the store's clock says what time it is. This one only measures how long to sleep.
    const readAt = monotonic()
    startedAt ??= now

    const onTimeSince = Math.max(startedAt - 1_000, now - lateAfter)
    const advanced = yield* enqueueTicks([...due, ...stored.schedules], queue, { now, onTimeSince })
    let dueAt = stored.nextAt ?? Infinity
    for (const [cron, before] of declared) {
      const at = advanced.get(cron.name) ?? before
      declared.set(cron, at)
      dueAt = Math.min(dueAt, at)
    }
    const dueIn = dueAt <= stored.now && advanced.size === 0 ? contendedFor : dueAt - now - (monotonic() - readAt)
    yield* alarm.wait(Math.min(dueIn, pollAt - monotonic()))
  })

  const poll = (): void => {
    pollAt = -Infinity
    alarm.ring()
  }
  yield* store.signals.subscribe("recurring", about(queue, poll))
  yield* store.signals.subscribe("schedule", ({ subject }) => {
    if (subject === undefined || jobs.includes(subject)) alarm.ring()
  })
  yield* forkReported(Effect.raceFirst(Effect.forever(round), stopping.await))
})

export class Scheduler extends Context.Service<Scheduler, void>()("millrace/engine/Scheduler") {
  static readonly make = make
}
