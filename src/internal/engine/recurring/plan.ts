/** Decides which of the ticks since a schedule's cursor get a job, and which count as missed. */
import * as Result from "effect/Result"
import type { CatchUp, Handover, Skip } from "../../store/recurring.ts"
import { makeTimetable, type Timetable } from "./timetable.ts"

const maxCatchUp = 100

/** Missed ticks are counted one by one, so past this many the count is a lower bound. */
const maxCounted = 2_000

const ticksBetween = ({ next }: Timetable, after: number, until: number, most: number): Array<number> => {
  const ticks: Array<number> = []
  for (let tick = next(after); tick <= until && ticks.length < most; tick = next(tick)) ticks.push(tick)
  return ticks
}

/** At least the last `count` ticks, found without walking through a long gap. */
const latestTicks = (timetable: Timetable, cursor: number, now: number, count: number): Array<number> => {
  for (let span = 1000; ; span *= 2) {
    const ticks = ticksBetween(timetable, Math.max(cursor, now - span), now, Infinity)
    if (ticks.length >= count || now - span <= cursor) return ticks
  }
}

export interface Plan {
  readonly fire: ReadonlyArray<number>
  readonly missed: Skip | undefined
  readonly cursor: number
}

/** Splits the due ticks into those that get a job and those that are missed. A tick before `onTimeSince` is late. */
export const planTicks = (
  timetable: Timetable,
  catchUp: CatchUp,
  times: { readonly cursor: number; readonly now: number; readonly onTimeSince: number }
): Plan => {
  const { cursor, now } = times
  const counted = ticksBetween(timetable, cursor, now, maxCounted)
  const due =
    counted.length < maxCounted
      ? counted
      : [...counted, ...latestTicks(timetable, counted[maxCounted - 1], now, maxCatchUp + 1)]
  const latest = due.at(-1) ?? cursor
  const firing = { all: maxCatchUp, latest: 1, none: latest >= times.onTimeSince ? 1 : 0 }[catchUp]
  const count = Math.max(due.length - firing, 0)
  return {
    fire: due.slice(count),
    missed: count > 0 ? { from: due[0], to: due[count - 1], count, reason: "missed" } : undefined,
    cursor: latest
  }
}

/** How many ticks of two versions are compared. Only a long outage before a change comes near it. */
const maxCompared = 20_000

/** Plans the ticks that both the version before and this one have, from the old one's last until the takeover. */
export const planHandover = (
  timetable: Timetable,
  catchUp: CatchUp,
  handover: Handover,
  { until, onTimeSince }: { readonly until: number; readonly onTimeSince: number }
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
