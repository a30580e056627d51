import type * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import { Admin } from "../../../Admin.ts"
import { headline, inZone, loopStates, skipReasons } from "../../admin/words.ts"
import type { ScheduleFilter } from "../../store/adminFilters.ts"
import type { Loop, Recurring, Schedule } from "../../store/adminModel.ts"
import { printable } from "../../util/printable.ts"
import { report, table } from "../output.ts"
import { clip, fromNow } from "./format.ts"

const scheduleRow = (schedule: Schedule, now: DateTime.Utc) => {
  const { name, key, cron, timeZone, active, nextAt, lastJob, skipped, skips } = schedule
  const skip = skips.at(-1)
  return [
    key === null ? name : `${name} (${key})`,
    cron,
    timeZone,
    active ? `${fromNow(nextAt ?? now, now)} (${inZone((nextAt ?? now).epochMilliseconds, timeZone)})` : "no worker",
    lastJob === null ? "" : `${fromNow(lastJob.enqueuedAt, now)}, ${lastJob.state}`,
    skipped,
    skip === undefined ? "" : `${fromNow(skip.to, now)}: ${skipReasons[skip.reason]}`
  ]
}

const loopRow = ({ name, state, running, failure }: Loop) => [
  name,
  "continuous",
  "",
  state === "running" ? `${running} running` : loopStates[state],
  clip(headline(failure?.message ?? "")),
  "",
  ""
]

const renderRecurring = ({ schedules, next, loops }: Recurring, now: DateTime.Utc) =>
  schedules.length + loops.length === 0
    ? "No schedules."
    : table([
        ["SCHEDULE", "CRON", "ZONE", "NEXT", "LAST", "SKIPPED", "LAST SKIP"],
        ...schedules.map((schedule) => scheduleRow(schedule, now)),
        ...loops.map(loopRow)
      ]) + (next === null ? "" : `\nThere are more: add --cursor ${next}`)

export const listSchedules = Effect.fnUntraced(function* ({ json, ...filter }: ScheduleFilter & { json: boolean }) {
  const admin = yield* Admin
  const [recurring, now] = yield* Effect.all([admin.listSchedules(filter), admin.now])
  yield* report(json, recurring, () => renderRecurring(recurring, now))
})

interface OneSchedule {
  readonly name: string
  readonly key: string | undefined
  readonly json: boolean
}

export const runSchedule = Effect.fnUntraced(function* ({ name, key, json }: OneSchedule) {
  const admin = yield* Admin
  yield* admin.runNow(name, key)
  yield* report(json, { name, key, requested: true }, () => printable(`Asked a worker to run ${name} now.`))
})

export const removeSchedule = Effect.fnUntraced(function* ({ name, key, json }: OneSchedule) {
  const admin = yield* Admin
  yield* admin.removeSchedule(name, key)
  const what = key === undefined ? name : `${name} (${key})`
  yield* report(json, { name, key, removed: true }, () => printable(`Removed the schedule ${what}.`))
})
