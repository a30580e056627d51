import { Cron } from "effect"
import { describe, expect, it } from "vitest"
import { planTicks } from "#internal/engine/recurring/plan.js"
import { makeTimetable } from "#internal/engine/recurring/timetable.js"

const [minute, hour, day] = [60_000, 3_600_000, 86_400_000]
const timetable = (cron, zone) => makeTimetable(cron, zone).success

function ticksOf({ next }, from, until) {
  const ticks = []
  for (let tick = next(from); tick < until; tick = next(tick)) ticks.push(tick)
  return ticks
}

/** Every quarter of an hour of a year, with what the zone's clocks show then. */
function quartersOf(timeZone, from, until) {
  const format = new Intl.DateTimeFormat("sv", { timeZone, dateStyle: "short", timeStyle: "short" })
  return Array.from({ length: (until - from) / (15 * minute) }, (_, index) => {
    const at = from + index * 15 * minute
    return { at, wall: Date.parse(`${format.format(at).replace(" ", "T")}Z`) }
  })
}

/**
 * The rule, worked out without `Cron`. A time that the clocks skip fires as if they had not yet changed. A time that
 * they repeat fires the first time only, unless the hour is a wildcard.
 */
function byTheRule(quarters, minutes, hours) {
  const matches = (wall) =>
    minutes.includes((wall % hour) / minute) && (hours?.includes(Math.floor((wall % day) / hour)) ?? true)
  const ticks = new Set()
  let latest = quarters[0].wall
  for (const { at, wall } of quarters.slice(1)) {
    for (let skipped = latest + 15 * minute, late = 0; skipped < wall; skipped += 15 * minute, late += 15 * minute) {
      if (matches(skipped)) ticks.add(at + late)
    }
    if (matches(wall) && (wall > latest || hours === undefined)) ticks.add(at)
    latest = Math.max(latest, wall)
  }
  return [...ticks].toSorted((a, b) => a - b)
}

describe("a year of ticks follows the rule for daylight saving", () => {
  const [from, until] = [Date.UTC(2026, 0), Date.UTC(2027, 0)]
  // These change at 02:00, at 01:00, at midnight, and by half an hour.
  it.for(["Europe/Oslo", "America/New_York", "Europe/London", "America/Santiago", "Australia/Lord_Howe"])(
    "in %s",
    (zone) => {
      const quarters = quartersOf(zone, from, until)
      const schedules = [
        [[30], [1]],
        [[30], [2]],
        [[0], [0]],
        [
          [15, 45],
          [0, 1, 2]
        ]
      ]
      if (zone === "Europe/Oslo" || zone === "Australia/Lord_Howe") schedules.push([[0], undefined])
      for (const [minutes, hours] of schedules) {
        const cron = `${minutes} ${hours ?? "*"} * * *`
        expect(ticksOf(timetable(cron, zone), from, until), cron).toEqual(byTheRule(quarters, minutes, hours))
      }
    }
  )
})

describe("a timetable", () => {
  it.for([
    ["@hourly", "2030-01-02T04:00Z"],
    ["@daily", "2030-01-03T00:00Z"],
    [" @Midnight\n", "2030-01-03T00:00Z"],
    ["@weekly", "2030-01-06T00:00Z"],
    ["@monthly", "2030-02-01T00:00Z"],
    ["@yearly", "2031-01-01T00:00Z"],
    ["@annually", "2031-01-01T00:00Z"],
    ["*/10 * * * * *", "2030-01-02T03:04:10Z"],
    [" 0  9\t* * MON-fri ", "2030-01-02T09:00Z"],
    ["0 0 29 2 *", "2032-02-29T00:00Z"],
    ["0 0 13 * fri", "2030-01-04T00:00Z"],
    ["0 0 */2 * fri", "2030-01-11T00:00Z"],
    ["0 0 L * ?", "2030-01-31T00:00Z"],
    ["0 0 l 2 *", "2030-02-28T00:00Z"],
    ["0 0 L-2 * *", "2030-01-29T00:00Z"],
    ["0 0 L-30 2,3 *", "2030-03-01T00:00Z"],
    ["0 0 15,L * *", "2030-01-15T00:00Z"],
    ["0 0 ? * FRIL", "2030-01-25T00:00Z"],
    ["0 0 * * 7L", "2030-01-27T00:00Z"],
    ["0 0 * * mon#2", "2030-01-14T00:00Z"],
    ["0 0 * 2 mon#5", "2044-02-29T00:00Z"],
    ["0 0 L * mon", "2030-01-07T00:00Z"],
    ["0 0 */2 * mon#2", "2030-02-11T00:00Z"],
    [Cron.parseUnsafe("0 9 * * *"), "2030-01-02T09:00Z"],
    [Cron.parseUnsafe("0 9 * * *", "Europe/Oslo"), "2030-01-02T08:00Z"]
  ])("reads %j, in UTC unless it has a zone", ([cron, next]) => {
    expect(timetable(cron).next(Date.parse("2030-01-02T03:04:05.678Z"))).toBe(Date.parse(next))
  })

  it("has the same version however it is written, and another for other ticks", () => {
    const versions = (...all) => new Set(all.map((args) => timetable(...args).version)).size
    expect(versions(["@daily"], ["0 0 * * *", "UTC"], ["0 0 0 * * *"], [Cron.parseUnsafe("0 0 * * *")])).toBe(1)
    expect(versions(["@daily"], ["@daily", "Europe/Oslo"], ["0 0 */2 * fri"], ["0 0 1-31/2 * fri"])).toBe(4)
  })

  it.for([
    ["0 9 * * MON-SUN", "0 9 * * 0-6"],
    ["0 9 * * fri-mon", "0 9 * * 5,6,0,1"],
    ["0 9 * * 7-2", "0 9 * * 0-2"],
    ["0 9 * * fri-tue/2", "0 9 * * 5,0,2"],
    ["50-10/5 22-2 30-2 nov-feb *", "50,55,0,5,10 22,23,0-2 30,31,1,2 11,12,1,2 *"],
    ["0 9 ? * mon", "0 9 * * mon"],
    ["0 9 1 * ?", "0 9 1 * *"],
    ["0 9 ? * FRIL,mon#1", "0 9 * * 1#1,5#L"]
  ])("reads %j as %j", ([written, plain]) => {
    expect(timetable(written).version).toBe(timetable(plain).version)
  })

  it.for([
    ["@daily", "0 0 * * * false earlier UTC"],
    ["*/15 * * * MON-fri", "0-45/15 * * * 1-5 false both UTC"],
    ["0 0 */2 * 0-7", "0 0 1-31/2 * 0-6 true earlier UTC"],
    ["5 0 9 13 jul 5-7", "5 0 9 13 7 0,5,6 false earlier UTC"]
  ])("gives %j the version that format 1 stored", ([cron, version]) => {
    expect(timetable(cron).version).toBe(version)
  })

  it("has a version for each rule of moving days", () => {
    const days = ["* * *", "L * *", "L-1 * *", "1,L * *", "* * 1#1", "* * 1L", "L * 1", "*/2 * 1#1", "1-31/2 * 1#1"]
    expect(new Set(days.map((fields) => timetable(`0 0 ${fields}`).version)).size).toBe(days.length)
  })

  // Each zone changes its clocks on a last Sunday, Nuuk's across midnight.
  it.for([
    ["30 2 * 3,10 sunL", "30 2 25-31 3,10 *", "Europe/Oslo", 0],
    ["30 * * 3,10 sunL", "30 * 25-31 3,10 *", "Europe/Oslo", 0],
    ["30 23 * 3 satL", "30 23 28 3 *", "America/Nuuk", undefined],
    ["0 0,23 L 1,3,12 *", "0 0,23 31 1,3,12 *", "Pacific/Kiritimati", undefined]
  ])("ticks for %j as for %j in %s", ([moving, fixed, timeZone, weekday]) => {
    const year = [Date.UTC(2026, 0, 2), Date.UTC(2027, 0, 2)]
    const weekdayOf = (at) => new Date(new Date(at).toLocaleDateString("sv", { timeZone })).getUTCDay()
    const expected = ticksOf(timetable(fixed, timeZone), ...year).filter(
      (at) => weekday === undefined || weekdayOf(at) === weekday
    )
    expect(expected).not.toEqual([])
    expect(ticksOf(timetable(moving, timeZone), ...year)).toEqual(expected)
  })

  it.for([
    ["60 * * * * *", "the second field is '60'"],
    ["? * * * *", "the minute field is '?'"],
    ["0 22-24 * * *", "the hour field is '22-24'"],
    ["0 22-2/0 * * *", "the hour field"],
    ["0 0 15W * *", "the day field is '15W'"],
    ["0 0 L, * *", "the day field"],
    ["0 0 * L *", "the month field"],
    ["0 0 * * mon#6", "the weekday field"],
    ["0 0 * * L", "the weekday field"],
    ["0 0 * *", "five fields"],
    ["0 0 L-30 2 *", "never comes round"]
  ])("refuses %j: %s", ([cron, problem]) => {
    expect(makeTimetable(cron).failure).toEqual([expect.stringContaining(problem)])
  })

  it("refuses abbreviations of zones, but UTC", () => {
    for (const zone of ["BST", "ist", "EST", "CET", "GMT"])
      expect(makeTimetable("@daily", zone).failure).toEqual([expect.stringContaining("is an abbreviation")])
    for (const zone of ["UTC", "utc", "Etc/GMT", "Japan", "+02:00"]) expect(timetable("@daily", zone)).toBeDefined()
  })

  it("finds the last ticks of a gap of years without walking through it", () => {
    const everySecond = timetable("* * * * * *")
    let calls = 0
    const counted = { ...everySecond, next: (after) => (calls++, everySecond.next(after)) }
    const now = 1_000 * day
    const { fire, missed, cursor } = planTicks(counted, "all", { cursor: 0, now, onTimeSince: now })
    expect([fire.length, fire[0], cursor]).toEqual([100, now - 99_000, now])
    expect(missed).toMatchObject({ from: 1_000, to: now - 100_000 })
    expect(calls).toBeLessThan(3_000)
  })
})
