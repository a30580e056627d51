/**
 * Checks of hand-written options. They list every problem, suggest the name that was meant, and can leave a value out
 * of the message, which matters where it may hold a password.
 */
import * as Predicate from "effect/Predicate"
import { inspect } from "node:util"
import { misspelt } from "./nearest.ts"

export interface Rule {
  /** Completes "… must be". */
  readonly expected: string
  readonly accepts: (value: unknown) => boolean
  readonly required?: boolean
  readonly secret?: boolean
  readonly fields?: Rules
}

export type Rules = Readonly<Record<string, Rule>>

export const rule = (expected: string, accepts: Rule["accepts"]): Rule => ({ expected, accepts })

export const required = (self: Rule): Rule => ({ ...self, required: true })

export const secret = (self: Rule): Rule => ({ ...self, secret: true })

export const isText = (value: unknown): value is string => Predicate.isString(value) && value.trim() !== ""

export const text = rule("a string that is not empty", isText)

export const flag = rule("true or false", Predicate.isBoolean)

export const wholeNumber = (least: number): Rule =>
  rule(`a whole number, ${least} or more`, (value) => Number.isSafeInteger(value) && Number(value) >= least)

export const milliseconds = (least: number): Rule =>
  rule(`a number of milliseconds, ${least} or more`, (value) => Number.isFinite(value) && Number(value) >= least)

export const oneOf = (...values: ReadonlyArray<string>): Rule =>
  rule(values.map((value) => `"${value}"`).join(" or "), (value) => values.some((known) => known === value))

export const section = (fields: Rules): Rule => ({
  expected: `an object, { ${Object.keys(fields).join(", ")} }`,
  accepts: Predicate.isObject,
  fields
})

export interface CheckOptions {
  /** Takes the path of an unknown field that resembles no known one, which is then no problem. */
  readonly onForeign?: ((path: string) => void) | undefined
}

/** Every problem of `value`. A field that is `undefined` counts as left out. */
export const check = (value: object, rules: Rules, options: CheckOptions = {}, prefix = ""): Array<string> => [
  ...Object.keys(value)
    .filter((name) => !Object.hasOwn(rules, name))
    .flatMap((name) => checkUnknown(name, Object.keys(rules), options, prefix)),
  ...Object.entries(rules).flatMap(([name, self]) => checkField(Reflect.get(value, name), self, options, prefix + name))
]

/** For the options of a call. */
export const assertOptions = (call: string, options: unknown, rules: Rules): void => {
  const problems = Predicate.isObject(options)
    ? check(options, rules)
    : [`the options must be ${section(rules).expected}, not ${show(options)}.`]
  if (problems.length > 0) throw new TypeError(`${call}: ${problems.join(" ")}`)
}

const checkUnknown = (name: string, known: ReadonlyArray<string>, options: CheckOptions, prefix: string) => {
  const meant = misspelt(name, known)
  if (meant !== undefined) return [`unknown option "${prefix}${name}". Did you mean "${prefix}${meant}"?`]
  if (options.onForeign === undefined) return [`unknown option "${prefix}${name}". Use one of: ${known.join(", ")}.`]
  options.onForeign(prefix + name)
  return []
}

const checkField = (value: unknown, self: Rule, options: CheckOptions, path: string): Array<string> => {
  if (value === undefined) return self.required ? [`"${path}" is missing. It must be ${self.expected}.`] : []
  if (!self.accepts(value)) return [`"${path}" must be ${self.expected}${self.secret ? "" : `, not ${show(value)}`}.`]
  return self.fields && Predicate.isObject(value) ? check(value, self.fields, options, `${path}.`) : []
}

export const show = (value: unknown): string =>
  Predicate.isString(value)
    ? JSON.stringify(value.slice(0, 80))
    : inspect(value, { depth: 0, maxArrayLength: 5, maxStringLength: 40, breakLength: Infinity })
