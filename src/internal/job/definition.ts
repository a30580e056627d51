/** What Millrace knows about a job, behind the typed `Job` value. */
import type * as Duration from "effect/Duration"
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import type { Fields, Former, Limits as LimitOptions, OnFailure } from "../../Job.ts"
import type { Limits } from "../store/limits.ts"
import {
  aBoolean,
  aFunction,
  aName,
  anything,
  aQueueName,
  type Check,
  duration,
  must,
  oneOf,
  problemsOf,
  required,
  show,
  wholeFrom
} from "../util/options.ts"
import { invalidDefinition } from "../util/problems.ts"
import { toMillis } from "../util/time.ts"
import { type Codec, fromSchema, noValue } from "./codec.ts"
import { limitsShape, type SharedUse, someLimits, toLimits, toShared } from "./limits.ts"
import { someFormer, upgradeProblems, type Upgrades } from "./versions.ts"

export const JobTypeId = "~millrace/Job"

export interface Definition {
  readonly name: string
  readonly queue: string
  readonly retries: number
  readonly backoff: Schedule.Schedule<unknown> | undefined
  readonly limits: Limits
  readonly keyOf: ((payload: unknown) => string) | undefined
  /** Whether a dead job holds up the rest of its ordered key. */
  readonly holdsKey: boolean
  readonly bucketsOf: ReadonlyArray<readonly [limit: string, by: (payload: unknown) => string]>
  readonly version: number
  readonly upgrade: Upgrades
  /** The other names and queues that its jobs may have. */
  readonly formerly: ReadonlyArray<{ readonly name: string; readonly queue: string }>
  readonly tagsOf: ((payload: unknown) => unknown) | undefined
  readonly retention: number | undefined
  readonly keepLogs: boolean
  readonly payload: Codec
  readonly result: Codec
}

export interface DefinitionOptions extends LimitOptions {
  readonly payload?: Schema.Codec<unknown, unknown> | Fields | undefined
  readonly result?: Schema.Codec<unknown, unknown> | undefined
  readonly queue?: string | undefined
  readonly retries?: number | undefined
  readonly backoff?: Schedule.Schedule<unknown> | undefined
  readonly tags?: ReadonlyArray<string> | ((payload: never) => ReadonlyArray<string>) | undefined
  readonly limits?: ReadonlyArray<SharedUse> | undefined
  readonly version?: number | undefined
  readonly upgrade?: Upgrades | undefined
  readonly formerly?: ReadonlyArray<Former> | undefined
  readonly retention?: Duration.Input | undefined
  readonly keepLogs?: boolean | undefined
  readonly perKey?:
    | (LimitOptions & {
        readonly key: (payload: never) => string
        readonly ordered?: boolean | undefined
        readonly onFailure?: OnFailure | undefined
      })
    | undefined
}

export const anOnFailure = oneOf("hold", "continue")

const aSchema = must("a Schema", Schema.isSchema)
const isFields = (value: unknown): value is Fields =>
  Predicate.isObject(value) &&
  !Schema.isSchema(value) &&
  Object.keys(value).length > 0 &&
  Object.values(value).every(Schema.isSchema)

export const someTags: Check = (value) => {
  if (value === undefined) return undefined
  if (!Array.isArray(value)) return `must be an array of strings, but is ${show(value)}`
  if (new Set(value).size > 16) return "must be at most 16"
  // A tag may be the user's data, so the message does not repeat it.
  return value.some((tag) => required(aName)(tag))
    ? "must be strings of 1 to 200 bytes with no control character"
    : undefined
}

const shape = {
  payload: must("a Schema, or an object of Schemas", (value) => Schema.isSchema(value) || isFields(value)),
  result: aSchema,
  queue: aQueueName,
  retries: (value: unknown) => (value === Infinity ? undefined : wholeFrom(0)(value)),
  backoff: must("a Schedule", Schedule.isSchedule),
  tags: (value: unknown) => (Predicate.isFunction(value) ? undefined : someTags(value)),
  limits: someLimits,
  version: wholeFrom(1, 1000),
  upgrade: anything,
  formerly: someFormer,
  retention: duration,
  keepLogs: aBoolean,
  ...limitsShape,
  perKey: { key: required(aFunction), ordered: aBoolean, onFailure: anOnFailure, ...limitsShape }
}

/** Everything that is wrong with a job's name and options, each naming its field. */
export const definitionProblems = (name: unknown, options: DefinitionOptions): Array<string> => {
  const problems = [...problemsOf({ name: required(aName) }, { name }), ...problemsOf(shape, options)]
  problems.push(...upgradeProblems(options?.version, options?.upgrade))
  if (options?.perKey?.ordered && (options.perKey.maxConcurrency ?? 1) > 1) {
    problems.push("perKey.maxConcurrency must be 1 or left out, since an ordered key runs one job at a time")
  }
  if (options?.perKey?.onFailure !== undefined && !options.perKey.ordered) {
    problems.push("perKey.onFailure needs perKey.ordered, since a dead job holds up only an ordered key")
  }
  return problems
}

/** Checks a job's options and fills in their defaults. Throws `InvalidDefinition` if one is bad. */
export const define = (name: string, options: DefinitionOptions): Definition => {
  const problems = definitionProblems(name, options)
  if (problems.length > 0) throw invalidDefinition(`Job ${show(name)}`, problems)
  const { payload, perKey, tags, queue = "default" } = options
  const { shared, bucketsOf } = toShared(options.limits)
  const formerly = (options.formerly ?? []).map((former) => ({
    name: former.name ?? name,
    queue: former.queue ?? queue
  }))
  return {
    name,
    queue,
    retries: options.retries ?? 9,
    backoff: options.backoff,
    limits: { ...toLimits(options, perKey), ...(shared && { shared }) },
    bucketsOf,
    version: options.version ?? 1,
    upgrade: options.upgrade ?? {},
    formerly: formerly.filter((former) => former.name !== name || former.queue !== queue),
    // It is only ever called with what the payload's schema made.
    keyOf: perKey?.key as Definition["keyOf"],
    holdsKey: perKey?.ordered === true && perKey.onFailure !== "continue",
    tagsOf: tags && ((value) => (Predicate.isFunction(tags) ? tags(value as never) : tags)),
    retention: options.retention === undefined ? undefined : toMillis(options.retention),
    keepLogs: options.keepLogs ?? false,
    payload: payload ? fromSchema(isFields(payload) ? Schema.Struct(payload) : payload) : noValue,
    result: options.result ? fromSchema(options.result) : noValue
  }
}

export interface Defined {
  readonly [JobTypeId]: Definition
}

export const isJob = (value: unknown): value is Defined => Predicate.hasProperty(value, JobTypeId)

export const namesOf = ({ name, formerly }: Definition): Array<string> => [
  ...new Set([name, ...formerly.map((former) => former.name)])
]
