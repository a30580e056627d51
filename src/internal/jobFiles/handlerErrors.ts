/**
 * What a handler throws to choose its outcome. The engine knows these by their tags, as it does the typed API's, so
 * they can be plain errors that do not load Effect.
 */
import { inspect } from "node:util"

/** Milliseconds, or words such as `"5 seconds"`. */
type Delay = number | `${number} ${"milli" | "second" | "minute" | "hour" | "day" | "week"}${"" | "s"}`

interface Reason {
  readonly reason?: string | undefined
  readonly cause?: unknown
}

interface Delayed {
  readonly delayMs?: number | undefined
  /** The same as `delayMs`, under its name in the typed API. */
  readonly delay?: Delay | undefined
}

const second = 1000
const day = 86_400 * second
const units = { milli: 1, second, minute: 60 * second, hour: 3600 * second, day, week: 7 * day }

/** A negative delay is allowed and means no delay, since `time - Date.now()` can give one. */
const isMillis = (value: unknown): boolean => Number.isFinite(value) && Number(value) <= 36_500 * day

const isWords = (value: unknown): boolean => {
  const [, count, unit] = (typeof value === "string" && /^(-?\d+(?:\.\d+)?)\s+(\w+?)s?$/.exec(value)) || []
  return isMillis(Number(count) * Reflect.get(units, unit ?? ""))
}

type Rules = Readonly<Record<string, readonly [expected: string, test: (value: unknown) => boolean]>>

const reasonRules: Rules = {
  reason: ["a string", (value) => typeof value === "string"],
  cause: ["anything", () => true]
}

const delayRules: Rules = {
  delayMs: ["a number of milliseconds, of at most 100 years", isMillis],
  delay: [
    'milliseconds or words such as "5 seconds", of at most 100 years',
    (value) => isMillis(value) || isWords(value)
  ]
}

const nackRules: Rules = { ...delayRules, hold: ['"key" or "job"', (value) => value === "key" || value === "job"] }

/** Throws if the options are bad. The attempt then fails with that error, and not with an outcome nobody chose. */
const checked = <Options extends object>(name: string, rules: Rules, options: Options, more: Array<unknown>) => {
  const refuse = (problem: string) => new TypeError(`new ${name}: ${problem}.`)
  const known = Object.keys(rules).join(", ")
  if (Object.prototype.toString.call(options) !== "[object Object]" || more.some((value) => value !== undefined)) {
    throw refuse(`give the options as one object: { ${known} }`)
  }
  const given = Object.entries(options).filter(([, value]) => value !== undefined && value !== null)
  for (const [option, value] of given) {
    if (!Object.hasOwn(rules, option)) throw refuse(`${option} is not an option; the options are ${known}`)
    const [expected, test] = rules[option]
    if (!test(value)) throw refuse(`${option} must be ${expected}, but is ${inspect(value, { depth: 0 })}`)
  }
  if (given.filter(([option]) => option in delayRules).length > 1) throw refuse("give delayMs or delay, not both")
  return options
}

const asOptions = <Options extends Reason>(given: string | Error | Options): Options | Reason =>
  typeof given === "string" ? { reason: given } : given instanceof Error ? { cause: given } : given

class Explained extends Error {
  readonly reason: string

  constructor({ reason: stated, cause }: Reason, fallback: string) {
    const reason = stated ?? ((cause instanceof Error && cause.message) || fallback)
    super(reason, cause === undefined ? {} : { cause })
    this.reason = reason
  }
}

/** Fails the attempt. It uses a retry, and the job runs again after the delay, or else after its backoff. */
export class Retry extends Explained {
  readonly _tag = "Retry"
  override readonly name = "Retry"
  readonly delay: Delay | undefined

  constructor(given: string | Error | (Reason & Delayed) = {}, ...more: Array<never>) {
    const options: Reason & Delayed = checked("Retry", { ...reasonRules, ...delayRules }, asOptions(given), more)
    super(options, "The handler asked for a retry.")
    this.delay = options.delayMs ?? options.delay ?? undefined
  }
}

/** Puts the job back, by default for a second, without using a retry or recording an error. */
export class Nack extends Error {
  readonly _tag = "Nack"
  override readonly name = "Nack"
  readonly delay: Delay | undefined
  readonly hold: "key" | "job" | undefined

  /** `hold` also keeps every job of the same key, or of the same name, from starting for that long. */
  constructor(options: Delayed & { readonly hold?: "key" | "job" | undefined } = {}, ...more: Array<never>) {
    checked("Nack", nackRules, options, more)
    super("The handler put the job back.")
    this.delay = options.delayMs ?? options.delay ?? undefined
    this.hold = options.hold
  }
}

/** Sends the job to the dead-letter queue now, whatever retries it has left. */
export class DeadLetter extends Explained {
  readonly _tag = "DeadLetter"
  override readonly name = "DeadLetter"

  constructor(given: string | Error | Reason = {}, ...more: Array<never>) {
    super(checked("DeadLetter", reasonRules, asOptions(given), more), "The handler gave the job up.")
  }
}
