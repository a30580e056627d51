/** Checks of hand-written options: those of the engine, and on top a guess at what a misspelt name meant. */
import * as Predicate from "effect/Predicate"
import { type Check, maxDelay, must, problemsOf, type Shape, show } from "../util/options.ts"
import { misspelt } from "./nearest.ts"

export const isText = (value: unknown): value is string => Predicate.isString(value) && value.trim() !== ""

export const someText = must("a string that is not empty", isText)

const day = 24 * 60 * 60_000

export const millisecondsFrom = (least: number, most = maxDelay): Check => {
  const enough = must(
    `a number of milliseconds, ${least} or more`,
    (value) => Predicate.isNumber(value) && value >= least
  )
  const bounded = must(`at most ${Math.floor(most / day)} days`, (value) => Number(value) <= most)
  return (value) => enough(value) ?? bounded(value)
}

/** A time limit, which a Node timer has to be able to count. */
export const aTimeout = millisecondsFrom(1, 2 ** 31 - 1)

/** Like `must`, for a value that may hold a password and so is never shown. */
export const secretly =
  (expected: string, test: (value: unknown) => boolean): Check =>
  (value) =>
    value === undefined || test(value) ? undefined : `must be ${expected}`

export interface Checked {
  /** The known options, without those that are null, which is how "none" is often written. */
  readonly options: Record<string, unknown>
  readonly problems: ReadonlyArray<string>
}

/** `onForeign` takes the path of an unknown option that resembles no known one, which is then no problem. */
export const check = (shape: Shape, given: object, onForeign?: (path: string) => void): Checked => {
  const problems: Array<string> = []

  const reject = (name: string, known: ReadonlyArray<string>, prefix: string) => {
    const meant = misspelt(name, known)
    if (meant !== undefined) problems.push(`${prefix}${name} is not an option. Did you mean ${prefix}${meant}?`)
    else if (onForeign !== undefined) onForeign(prefix + name)
    else problems.push(`${prefix}${name} is not an option; the options are ${known.join(", ")}`)
  }

  const keepKnown = (fields: Shape, object: object, prefix: string) => {
    const kept: Record<string, unknown> = {}
    for (const [name, value] of Object.entries(object)) {
      const field = Object.hasOwn(fields, name) ? fields[name] : undefined
      if (field === undefined) reject(name, Object.keys(fields), prefix)
      else if (Predicate.isNullish(value)) continue
      else if (typeof field === "function") kept[name] = value
      else if (Predicate.isObject(value)) kept[name] = keepKnown(field, value, `${prefix}${name}.`)
      else problems.push(`${prefix}${name} must be an object: { ${Object.keys(field).join(", ")} }`)
    }
    return kept
  }

  const options = keepKnown(shape, given, "")
  return { options, problems: [...problems, ...problemsOf(shape, options)] }
}

export const sentence = (text: string): string => (/[.?]$/.test(text) ? text : `${text}.`)

/** The options of a call to one of the services. Throws if they are bad. */
export const checkCall = <A extends object>(call: string, shape: Shape, given: A): Partial<A> => {
  if (!Predicate.isObject(given)) throw new TypeError(`${call}: the options must be an object, but are ${show(given)}.`)
  const { options, problems } = check(shape, given)
  if (problems.length > 0) throw new TypeError(`${call}: ${problems.map(sentence).join(" ")}`)
  // They are the given options, less the nulls.
  return options as Partial<A>
}
