/** Checks of hand-written options: the engine's checks, plus a guess at what a misspelt name meant. */
import * as Predicate from "effect/Predicate"
import { type Check, maxDelay, must, problemsOf, type Shape, show } from "../util/options.ts"
import { longestTimer } from "../util/time.ts"
import { misspelt } from "./nearest.ts"

export const isText = (value: unknown): value is string => Predicate.isString(value) && value.trim() !== ""

export const someText = must("a string that is not empty", isText)

export const anObject = must("an object", Predicate.isObject)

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
export const aTimeout = millisecondsFrom(1, longestTimer)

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

/**
 * Checks `given` against the shape. With `onForeign`, an unknown option that resembles no known one is passed to it and
 * is not a problem. `hints` maps the path of an unknown option to the message to give in place of a guess.
 */
export const check = (
  shape: Shape,
  given: object,
  onForeign?: (path: string) => void,
  hints: Readonly<Record<string, string>> = {}
): Checked => {
  const problems: Array<string> = []

  const reject = (name: string, known: ReadonlyArray<string>, prefix: string) => {
    const meant = misspelt(name, known)
    if (Object.hasOwn(hints, prefix + name)) problems.push(hints[prefix + name])
    else if (meant !== undefined) problems.push(`${prefix}${name} is not an option. Did you mean ${prefix}${meant}?`)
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
  // A Date or a signal has no fields, and would pass for no options.
  if (Object.prototype.toString.call(given) !== "[object Object]") {
    throw new TypeError(`${call}: the options must be an object, but are ${show(given)}.`)
  }
  const { options, problems } = check(shape, given)
  if (problems.length > 0) throw new TypeError(`${call}: ${problems.map(sentence).join(" ")}`)
  // They are the given options, less the nulls.
  return options as Partial<A>
}

/** `ids.map(queue.wait)` adds an index and the array to each call. */
const isFromMap = (args: ReadonlyArray<unknown>): boolean =>
  args.length === 3 && Predicate.isNumber(args[1]) && Array.isArray(args[2]) && args[2][args[1]] === args[0]

/** Makes each method reject arguments past its `parameters`, such as options that it does not have. */
export const withParameters = <Service extends object>(
  name: string,
  service: Service,
  parameters: { readonly [Method in keyof Service]: ReadonlyArray<string> }
): Service => {
  const checked = Object.entries<ReadonlyArray<string>>(parameters).map(([method, names]) => [
    method,
    (...args: Array<unknown>) => {
      const given = isFromMap(args) ? args.slice(0, 1) : args
      if (given.slice(names.length).some(Predicate.isNotNullish)) {
        return Promise.reject(
          new TypeError(`${name}.${method} takes (${names.join(", ")}), and no further argument or option.`)
        )
      }
      try {
        return Object(service)[method](...given)
      } catch (error) {
        return Promise.reject(error)
      }
    }
  ])
  return Object.fromEntries(checked)
}

/**
 * Makes a call that takes no options reject a plain object. It ignores other arguments, such as a signal's name or an
 * object with methods, because the call is often used as an event listener or a framework's hook.
 */
export const refusingOptions =
  (call: string, run: () => Promise<void>) =>
  (given?: unknown): Promise<void> =>
    Predicate.isObject(given) &&
    Object.getPrototypeOf(given) === Object.prototype &&
    Object.keys(given).length > 0 &&
    !Object.values(given).some(Predicate.isFunction)
      ? Promise.reject(new TypeError(`${call} takes no options, but was given ${Object.keys(given).join(", ")}.`))
      : run()
