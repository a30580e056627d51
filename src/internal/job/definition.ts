/** What Millrace knows about a job, behind the typed `Job` value. */
import * as Predicate from "effect/Predicate"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import type { Limits as LimitOptions, OnFailure } from "../../Job.ts"
import type { Limits } from "../store/limits.ts"
import {
  aBoolean,
  aFunction,
  aName,
  aQueueName,
  must,
  oneOf,
  problemsOf,
  required,
  show,
  wholeFrom
} from "../util/options.ts"
import { invalidDefinition } from "../util/problems.ts"
import { type Codec, fromSchema, noValue } from "./codec.ts"
import { limitsShape, toLimits } from "./limits.ts"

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
  readonly payload: Codec
  readonly result: Codec
}

export interface DefinitionOptions extends LimitOptions {
  readonly payload?: Schema.Codec<unknown, unknown> | undefined
  readonly result?: Schema.Codec<unknown, unknown> | undefined
  readonly queue?: string | undefined
  readonly retries?: number | undefined
  readonly backoff?: Schedule.Schedule<unknown> | undefined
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
const shape = {
  payload: aSchema,
  result: aSchema,
  queue: aQueueName,
  retries: (value: unknown) => (value === Infinity ? undefined : wholeFrom(0)(value)),
  backoff: must("a Schedule", Schedule.isSchedule),
  ...limitsShape,
  perKey: { key: required(aFunction), ordered: aBoolean, onFailure: anOnFailure, ...limitsShape }
}

/** Everything that is wrong with a job's name and options, each naming its field. */
export const definitionProblems = (name: unknown, options: DefinitionOptions): Array<string> => {
  const problems = [...problemsOf({ name: required(aName) }, { name }), ...problemsOf(shape, options)]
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
  const { perKey } = options
  return {
    name,
    queue: options.queue ?? "default",
    retries: options.retries ?? 9,
    backoff: options.backoff,
    limits: toLimits(options, perKey),
    // It is only ever called with what the payload's schema made.
    keyOf: perKey?.key as Definition["keyOf"],
    holdsKey: perKey?.ordered === true && perKey.onFailure !== "continue",
    payload: options.payload ? fromSchema(options.payload) : noValue,
    result: options.result ? fromSchema(options.result) : noValue
  }
}

export interface Defined {
  readonly [JobTypeId]: Definition
}

export const isJob = (value: unknown): value is Defined => Predicate.hasProperty(value, JobTypeId)
