/** Computes when a cron schedule ticks, in its time zone. */
import * as Cron from "effect/Cron"
import * as DateTime from "effect/DateTime"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { show } from "../../util/options.ts"
import { type MovingDays, parseExpression } from "./expression.ts"

export interface Timetable {
  readonly expression: string
  readonly zone: DateTime.TimeZone
  /** The same for two timetables that tick alike, however they were written. */
  readonly version: string
  /** The first tick that is later than a time. */
  readonly next: (after: number) => number
}

/** `Intl` knows some, but not as people mean them: BST is Bangladesh, and EST has no summer time. */
const isAbbreviation = (name: string): boolean => /^(?!utc)[a-z]{2,3}$/i.test(name)

const toZone = (timeZone: unknown, cron: unknown): Result.Result<DateTime.TimeZone, string> => {
  if (timeZone === undefined && Cron.isCron(cron) && Option.isSome(cron.tz)) return Result.succeed(cron.tz.value)
  const name = timeZone === undefined ? "UTC" : timeZone
  const refuse = (why: string): string =>
    `timeZone ${show(name)} ${why}: use an IANA name such as "Europe/Oslo", or "UTC"`
  if (typeof name !== "string") return Result.fail(refuse("is not known"))
  if (isAbbreviation(name)) return Result.fail(refuse("is an abbreviation, which can mean several zones"))
  return Result.fromOption(DateTime.zoneFromString(name), () => refuse("is not known"))
}

/** Whether day and weekday must both match, as they do when one starts with a star. `Cron.make` takes this, but a `Cron` hides it. */
const needsBothDays = (cron: Cron.Cron): boolean => Predicate.hasProperty(cron, "and") && cron.and === true

const inZone = (cron: Cron.Cron, zone: DateTime.TimeZone): Cron.Cron => {
  // When the clocks go back an hour comes twice. A fixed time should fire once; "every hour" should not go quiet.
  const everyHour = cron.hours.size === 0 || cron.hours.size === 24
  const { seconds, minutes, hours, days, months, weekdays } = cron
  const and = needsBothDays(cron)
  const onDstOverlap = cron.onDstOverlap === "earlier" && everyHour ? "both" : cron.onDstOverlap
  return Cron.make({ seconds, minutes, hours, days, months, weekdays, and, tz: zone, onDstOverlap })
}

const offsetAt = (zone: DateTime.TimeZone, time: number): number =>
  DateTime.zonedOffset(DateTime.makeZonedUnsafe(time, { timeZone: zone }))

/** The furthest that any zone puts its clocks forward. */
const longestGap = 2 * 60 * 60_000

/**
 * A time that the clocks skip fires as if they had not yet changed. `Cron.next` finds such a time only from before the
 * change, so alone it would lose all but the first of them.
 */
const nextTick = (cron: Cron.Cron, zone: DateTime.TimeZone, after: number): number => {
  const next = Cron.next(cron, after).getTime()
  const oldOffset = offsetAt(zone, after - longestGap)
  const gap = offsetAt(zone, after) - oldOffset
  if (gap <= 0) return next
  const unchanged = Cron.next(inZone(cron, DateTime.zoneMakeOffset(oldOffset)), after).getTime()
  return unchanged < next && unchanged - after < gap && offsetAt(zone, unchanged - gap) === oldOffset ? unchanged : next
}

/** More than any zone's distance from UTC. */
const margin = 2 * 24 * 60 * 60_000

/** Weekdays and leap years repeat within 40 years, even across the end of a century. */
const monthsToSearch = 41 * 12

/** Works out the days of each month in turn, and leaves the times of day to `Cron`. */
const nextMovingTick = (cron: Cron.Cron, moving: MovingDays, zone: DateTime.TimeZone, after: number): number => {
  const { seconds, minutes, hours, months, onDstOverlap } = cron
  const from = new Date(after - margin)
  for (let ahead = 0; ahead < monthsToSearch; ahead++) {
    const dateOf = (day: number): Date => new Date(Date.UTC(from.getUTCFullYear(), from.getUTCMonth() + ahead, day))
    const month = dateOf(1).getUTCMonth() + 1
    if (months.size > 0 && !months.has(month)) continue
    const days = Array.from({ length: 31 }, (_, index) => index + 1).filter(
      (day) => dateOf(day).getUTCDate() === day && moving.includes(dateOf(day))
    )
    if (days.length === 0) continue
    const inMonth = Cron.make({ seconds, minutes, hours, days, months: [month], weekdays: [], tz: zone, onDstOverlap })
    const tick = nextTick(inMonth, zone, Math.max(after, dateOf(1).getTime() - margin))
    if (tick < dateOf(32).getTime() + margin) return tick
  }
  throw new RangeError("The schedule has no next tick")
}

/** How many gaps between ticks a timetable remembers. */
const gapsKept = 4

/** Finding a tick in a zone is slow, and the schedules that share a timetable ask about the same few gaps. */
const remembering = (next: Timetable["next"]): Timetable["next"] => {
  let gaps: ReadonlyArray<{ readonly from: number; readonly to: number }> = []
  return (after) => {
    const known = gaps.find(({ from, to }) => from <= after && after < to)
    if (known) return known.to
    const to = next(after)
    gaps = [{ from: after, to }, ...gaps.filter((gap) => gap.to !== to)].slice(0, gapsKept)
    return to
  }
}

const parseTimetable = (cron: unknown, timeZone: unknown): Result.Result<Timetable, ReadonlyArray<string>> => {
  const parsed = parseExpression(cron)
  const named = toZone(timeZone, cron)
  if (Result.isFailure(parsed) || Result.isFailure(named)) {
    return Result.fail([
      ...(Result.isFailure(parsed) ? [parsed.failure] : []),
      ...(Result.isFailure(named) ? [named.failure] : [])
    ])
  }
  const zone = named.success
  const { movingDays } = parsed.success
  const zoned = inZone(parsed.success.cron, zone)
  const expression = typeof cron === "string" ? cron.trim() : Cron.format(zoned)
  const next = remembering((after) =>
    movingDays ? nextMovingTick(zoned, movingDays, zone, after) : nextTick(zoned, zone, after)
  )
  if (Result.isFailure(Result.try(() => next(0)))) {
    return Result.fail([`cron ${show(expression)} never comes round: choose a day that the month has`])
  }
  // It is stored, and a schedule whose version changes starts afresh.
  const version = [
    Cron.format(zoned),
    needsBothDays(zoned),
    zoned.onDstOverlap,
    DateTime.zoneToString(zone),
    ...(movingDays ? [movingDays.text] : [])
  ].join(" ")
  return Result.succeed({ expression, zone, version, next })
}

const timetablesKept = 2_000
const timetables = new Map<string, Timetable>()

/** Fails with what is wrong with the expression and the zone. Schedules that are written alike share one timetable. */
export const makeTimetable: typeof parseTimetable = (cron, timeZone) => {
  if (typeof cron !== "string" || (typeof timeZone !== "string" && timeZone !== undefined))
    return parseTimetable(cron, timeZone)
  const key = JSON.stringify([cron, timeZone])
  const known = timetables.get(key)
  if (known) return Result.succeed(known)
  if (timetables.size >= timetablesKept) timetables.clear()
  return Result.map(parseTimetable(cron, timeZone), (timetable) => {
    timetables.set(key, timetable)
    return timetable
  })
}
