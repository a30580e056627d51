/** Reads a cron expression. Effect's `Cron` does most of it; this adds macros, wrapping ranges, `?`, `L` and `#`. */
import * as Cron from "effect/Cron"
import * as Result from "effect/Result"
import { show } from "../../util/options.ts"

/** Days that depend on the month, which a `Cron` cannot hold. */
export interface MovingDays {
  /** The same for two rules that differ only in case, order or names. */
  readonly text: string
  /** Takes a date at midnight UTC. */
  readonly includes: (date: Date) => boolean
}

interface Expression {
  readonly cron: Cron.Cron
  /** Replaces both day fields of `cron`. */
  readonly movingDays?: MovingDays | undefined
}

const macros: ReadonlyMap<string, string> = new Map([
  ["@yearly", "0 0 1 1 *"],
  ["@annually", "0 0 1 1 *"],
  ["@monthly", "0 0 1 * *"],
  ["@weekly", "0 0 * * 0"],
  ["@daily", "0 0 * * *"],
  ["@midnight", "0 0 * * *"],
  ["@hourly", "0 * * * *"]
])

const fields = [
  { name: "second", key: "seconds", min: 0, max: 59, takes: "0-59" },
  { name: "minute", key: "minutes", min: 0, max: 59, takes: "0-59" },
  { name: "hour", key: "hours", min: 0, max: 23, takes: "0-23" },
  { name: "day", key: "days", min: 1, max: 31, takes: "1-31, L, L-2 or ?" },
  { name: "month", key: "months", min: 1, max: 12, takes: "1-12 or jan-dec" },
  { name: "weekday", key: "weekdays", min: 0, max: 6, takes: "0-7, sun-sat, friL, fri#1 to fri#5 or ?" }
] as const

type Field = (typeof fields)[number]

const [, , , dayField, , weekdayField] = fields

/** The values of one field, as Effect parses it. An empty list means every value. */
const valuesOf = (field: Field, text: string): Result.Result<Array<number>, Cron.CronParseError> =>
  Result.map(Cron.parse(fields.map((other) => (other === field ? text : "*")).join(" ")), (cron) => [
    ...cron[field.key]
  ])

const valueOf = (field: Field, word: string | undefined): number | undefined =>
  word === undefined ? undefined : Result.getOrUndefined(valuesOf(field, word))?.[0]

/** Turns a range that passes the end of its field, such as `fri-mon`, into a list. */
const unwrap = (field: Field, item: string): string => {
  const [, first, last, step = "1"] = /^(\w+)-(\w+)(?:\/(\d+))?$/.exec(item) ?? []
  const [from, to] = [valueOf(field, first), valueOf(field, last)]
  if (from === undefined || to === undefined || Result.isSuccess(valuesOf(field, item))) return item
  if (Result.isFailure(valuesOf(field, `*/${step}`))) return item
  const size = field.max - field.min + 1
  const length = Math.floor(((to - from + size) % size) / Number(step)) + 1
  return Array.from({ length }, (_, index) => field.min + ((from - field.min + index * Number(step)) % size)).join(",")
}

const daysLeft = (date: Date): number =>
  new Date(Date.UTC(date.getUTCFullYear(), date.getUTCMonth() + 1, 0)).getUTCDate() - date.getUTCDate()

const toMovingDays = (field: Field, item: string): MovingDays | undefined => {
  if (field === dayField) {
    const [matched, before = "0"] = /^l(?:-([12]?\d|30))?$/.exec(item) ?? []
    return matched ? { text: `L-${before}`, includes: (date) => daysLeft(date) === Number(before) } : undefined
  }
  const [, word, nth] = /^(\w+)(?:#([1-5])|#?l)$/.exec(item) ?? []
  const weekday = field === weekdayField ? valueOf(field, word) : undefined
  if (weekday === undefined) return undefined
  return {
    text: `${weekday}#${nth ?? "L"}`,
    includes: (date) =>
      date.getUTCDay() === weekday && (nth ? Math.ceil(date.getUTCDate() / 7) === Number(nth) : daysLeft(date) < 7)
  }
}

interface ParsedField {
  /** What `Cron` can read of the field. Absent if it has only moving days. */
  readonly fixed: string | undefined
  readonly values: ReadonlyArray<number>
  readonly moving: ReadonlyArray<MovingDays>
}

const parseField = (field: Field, text: string): Result.Result<ParsedField, string> => {
  const items = (text === "?" && (field === dayField || field === weekdayField) ? "*" : text.toLowerCase()).split(",")
  const moving = items.flatMap((item) => toMovingDays(field, item) ?? [])
  const others = items.filter((item) => toMovingDays(field, item) === undefined)
  if (others.length === 0) return Result.succeed({ fixed: undefined, values: [], moving })
  const fixed = others.map((item) => unwrap(field, item)).join(",")
  // An empty field would shift the others when they are joined.
  return Result.mapBoth(valuesOf(field, fixed || ","), {
    onSuccess: (values) => ({ fixed, values, moving }),
    onFailure: ({ message }) => `the ${field.name} field is ${show(text)} and takes ${field.takes}. ${message}`
  })
}

/** A date must match either field, unless one of them starts with a star: then it must match both. */
const combineDays = (day: ParsedField, weekday: ParsedField): MovingDays => {
  const both = [day, weekday].some(({ fixed }) => fixed?.startsWith("*"))
  const has = ({ fixed, values, moving }: ParsedField, value: number, date: Date): boolean =>
    (fixed !== undefined && (values.length === 0 || values.includes(value))) ||
    moving.some(({ includes }) => includes(date))
  const describe = ({ moving }: ParsedField): string => [...new Set(moving.map(({ text }) => text))].toSorted().join()
  return {
    text: [day, weekday].map(describe).join(both ? "&" : "|"),
    includes: (date) => {
      const matches = [has(day, date.getUTCDate(), date), has(weekday, date.getUTCDay(), date)]
      return both ? matches.every(Boolean) : matches.some(Boolean)
    }
  }
}

const parseText = (text: string): Result.Result<Expression, string> => {
  const words = (macros.get(text.toLowerCase()) ?? text).split(/\s+/)
  if (words.length === 5) words.unshift("0")
  if (words.length !== 6) return Result.fail("it must have five fields, or six with seconds first")
  return Result.map(Result.all(fields.map((field, index) => parseField(field, words[index]))), (parsed) => ({
    cron: Cron.parseUnsafe(parsed.map(({ fixed }) => fixed ?? "*").join(" ")),
    movingDays: parsed.some(({ moving }) => moving.length > 0) ? combineDays(parsed[3], parsed[5]) : undefined
  }))
}

export const parseExpression = (cron: unknown): Result.Result<Expression, string> => {
  if (Cron.isCron(cron)) return Result.succeed({ cron })
  const fix = `write minute, hour, day, month and weekday, as in "0 9 * * mon-fri", or one of ${[...macros.keys()].join(", ")}`
  if (typeof cron !== "string") return Result.fail(`cron is ${show(cron)}: ${fix}`)
  return Result.mapError(parseText(cron.trim()), (problem) => `cron ${show(cron)} is not valid (${problem}): ${fix}`)
}
