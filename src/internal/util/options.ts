/** Checks of options, shared by everything that takes them. A check returns what is wrong, or `undefined`. */
import * as Predicate from "effect/Predicate"
import { inspect } from "node:util"
import { longestTimer, toMillis } from "./time.ts"

export type Check = (value: unknown) => string | undefined

/** A field's check, or the shape of a field that is an object. Every field is optional unless it is `required`. */
export interface Shape {
  readonly [field: string]: Check | Shape
}

export const show = (value: unknown): string => {
  try {
    return inspect(value, { depth: 0, maxStringLength: 60, maxArrayLength: 3, breakLength: Infinity })
  } catch {
    return "a value that cannot be shown"
  }
}

export const must =
  (expected: string, test: (value: unknown) => boolean): Check =>
  (value) =>
    value === undefined || test(value) ? undefined : `must be ${expected}, but is ${show(value)}`

export const required =
  (check: Check): Check =>
  (value) =>
    value === undefined ? `is missing: it ${check(null)?.replace(/, but is null$/, "")}` : check(value)

const maxInt = 2 ** 31 - 1

export const wholeFrom = (least: number, most = maxInt): Check =>
  must(
    `a whole number from ${least} to ${most}`,
    (value) => Predicate.isNumber(value) && Number.isInteger(value) && value >= least && value <= most
  )

/** The longest delay, 100 years, which keeps every time within what a timestamp holds. */
export const maxDelay = 36_500 * 24 * 60 * 60_000

export const duration = must(`a duration such as "5 seconds", of at most 100 years`, (value) => {
  const millis = toMillis(value)
  return millis >= 0 && millis <= maxDelay
})

/** A duration that a Node timer can count. */
export const timer = must(`a duration such as "5 seconds", from 1 millisecond to 24 days`, (value) => {
  const millis = toMillis(value)
  return millis >= 1 && millis <= longestTimer
})

export const aFunction = must("a function", Predicate.isFunction)

export const aBoolean = must("true or false", Predicate.isBoolean)

export const oneOf = (...choices: ReadonlyArray<string>): Check =>
  must(choices.map((choice) => `"${choice}"`).join(" or "), (value) => choices.some((choice) => choice === value))

export const anything: Check = () => undefined

const fits = (text: string, bytes: number): boolean =>
  text.length <= bytes && Buffer.byteLength(text) <= bytes && text.isWellFormed()

export const aName = must(
  "a string of 1 to 200 bytes with no control character",
  (value) => Predicate.isString(value) && /^\P{Cc}+$/u.test(value) && fits(value, 200)
)

/** A queue's name must survive being listed in an environment variable. */
export const aQueueName: Check = (value) =>
  aName(value) ??
  must("a name with no comma, and no space at either end", (name) => !/,|^\s|\s$/.test(String(name)))(value)

/** The bound keeps an index entry within PostgreSQL's. A key is the user's data, so the message does not repeat it. */
export const aKey: Check = (value) =>
  Predicate.isString(value) && fits(value, 1024) && !value.includes("\0")
    ? undefined
    : "must be a string of at most 1,024 bytes, with no NUL and no lone surrogate"

/** Every problem of an options object, each naming its field. */
export const problemsOf = (shape: Shape, options: unknown, path = ""): Array<string> => {
  if (!Predicate.isObject(options))
    return [`${path.slice(0, -1) || "options"} must be an object, but is ${show(options)}`]
  const problems: Array<string> = []
  for (const field in options) {
    if (!Object.hasOwn(shape, field) && !field.startsWith("~")) {
      problems.push(`${path}${field} is not an option; the options are ${Object.keys(shape).join(", ")}`)
    }
  }
  for (const field in shape) {
    const rule = shape[field]
    const value = options[field]
    if (typeof rule === "function") {
      const problem = rule(value)
      if (problem !== undefined) problems.push(`${path}${field} ${problem}`)
    } else if (value !== undefined) {
      problems.push(...problemsOf(rule, value, `${path}${field}.`))
    }
  }
  return problems
}
