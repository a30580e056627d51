/** Checks a payload and its options, and turns them into the `NewJob` that a store takes. */
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import { InvalidPayload } from "../../Errors.ts"
import type { EnqueueOptions } from "../../Job.ts"
import type { Json, NewJob } from "../store/model.ts"
import { describe } from "../util/failure.ts"
import { aKey, type Check, duration, must, oneOf, problemsOf, required, show, wholeFrom } from "../util/options.ts"
import { toMillis } from "../util/time.ts"
import { attributesOf, isTracing, toTraceparent } from "../util/tracing.ts"
import { anOnFailure, type Definition, someTags } from "./definition.ts"

const maxAfter = 1_000_000

/** `DateTime` reads any other object, a `Duration` among them, as the start of 1970, and the job would run at once. */
const isTime = (input: unknown): boolean =>
  typeof input !== "object" ||
  Predicate.isDate(input) ||
  Predicate.hasProperty(input, "epochMilliseconds") ||
  Predicate.hasProperty(input, "year")

const toEpochMillis = (input: unknown): number =>
  // `make` returns None for anything else.
  Option.match(DateTime.make(input as DateTime.DateTime.Input), { onNone: () => NaN, onSome: DateTime.toEpochMillis })

const shape = {
  delay: duration,
  runAt: must("a time in the years 1970 to 9999", (value) => {
    const millis = isTime(value) ? toEpochMillis(value) : NaN
    return millis >= 0 && millis < Date.UTC(10_000)
  }),
  priority: wholeFrom(-(2 ** 31) + 1),
  dedupe: { key: aKey, onConflict: required(oneOf("ignore", "replace")), maxWait: duration, keepFor: duration },
  tags: someTags,
  onFailure: anOnFailure,
  after: must("a list of job ids", (value) => Predicate.isIterable(value) && !Predicate.isString(value))
}

const conflictIn = (options: EnqueueOptions, ordered: boolean | undefined): string | undefined => {
  if (options.delay !== undefined && options.runAt !== undefined) return "give delay or runAt, not both"
  if (options.onFailure !== undefined && options.after === undefined) return "onFailure goes with after"
  const { onConflict, maxWait, keepFor } = options.dedupe ?? {}
  if (maxWait !== undefined && onConflict !== "replace") return `dedupe.maxWait goes with onConflict "replace"`
  if (keepFor !== undefined && onConflict !== "ignore") return `dedupe.keepFor goes with onConflict "ignore"`
  const reordering = (["delay", "runAt", "priority"] as const).find((field) => options[field] !== undefined)
  if (ordered && reordering) return `an ordered job runs in the order enqueued, so it cannot take ${reordering}`
  if (options.after !== undefined && onConflict === "replace") {
    return `after cannot go with onConflict "replace", since the job replaced could come to wait for itself`
  }
  return undefined
}

export type Placement = Pick<NewJob, "priority" | "delay" | "runAt" | "dedupe" | "after" | "mustComplete" | "tags">

export const refuse = ({ name }: Definition, problem: string): Effect.Effect<never, InvalidPayload> =>
  Effect.fail(new InvalidPayload({ message: `Job ${show(name)} was not enqueued: ${problem}` }))

const millisOf = (input: unknown): number | undefined => (input === undefined ? undefined : toMillis(input))

export const toPlacement = (
  definition: Definition,
  options: EnqueueOptions | undefined
): Effect.Effect<Placement | undefined, InvalidPayload> => {
  if (options === undefined) return Effect.undefined
  const problem = problemsOf(shape, options).join("; ") || conflictIn(options, definition.limits.ordered)
  if (problem) return refuse(definition, problem)
  const after = options.after && [...options.after]
  if (after?.some((id) => typeof id !== "string"))
    return refuse(definition, "after must be a list of job ids, which are strings")
  if (after && after.length > maxAfter) return refuse(definition, "after has more than the limit of 1,000,000 ids")
  return Effect.succeed({
    priority: options.priority,
    delay: millisOf(options.delay),
    tags: options.tags?.length ? [...new Set(options.tags)] : undefined,
    runAt: options.runAt === undefined ? undefined : toEpochMillis(options.runAt),
    dedupe: options.dedupe && {
      key: options.dedupe.key,
      onConflict: options.dedupe.onConflict,
      maxWait: millisOf(options.dedupe.maxWait),
      keepFor: millisOf(options.dedupe.keepFor)
    },
    after: after?.length ? after : undefined,
    mustComplete: after?.length ? options.onFailure !== "continue" : undefined
  })
}

/** Derives a key or the tags from a payload, with the user's function. Throws a message if that throws or fails the check. */
const derive = <A>(option: string, from: (payload: unknown) => unknown, payload: unknown, check: Check): A => {
  let value
  try {
    value = from(payload)
  } catch (error) {
    throw `${option} threw: ${describe(error).message}`
  }
  const problem = check(value ?? null)
  if (problem) throw `the ${option === "tags" ? "tags" : "key"} that ${option} gives for it ${problem}`
  // It has passed the check.
  return value as A
}

const assemble = (
  definition: Definition,
  value: unknown,
  payload: Json,
  placement: Placement | undefined,
  trace: string | undefined
): Effect.Effect<NewJob, string> => {
  const { queue, name, limits, retention, keyOf, tagsOf, bucketsOf } = definition
  try {
    const key = keyOf && derive<string>("perKey.key", keyOf, value, aKey)
    const buckets =
      bucketsOf.length === 0
        ? undefined
        : Object.fromEntries(
            bucketsOf.map(([limit, by]) => [limit, derive<string>(`by of the limit ${show(limit)}`, by, value, aKey)])
          )
    const version = definition.version > 1 ? definition.version : undefined
    const job: NewJob = {
      queue,
      name,
      payload,
      key,
      ordered: limits.ordered,
      version,
      buckets,
      retention,
      trace,
      ...placement
    }
    if (tagsOf === undefined) return Effect.succeed(job)
    const tags = [...new Set([...derive<Array<string>>("tags", tagsOf, value, someTags), ...(job.tags ?? [])])]
    const problem = someTags(tags)
    return problem
      ? Effect.fail(`its tags ${problem}`)
      : Effect.succeed({ ...job, tags: tags.length > 0 ? tags : undefined })
  } catch (problem) {
    return Effect.fail(String(problem))
  }
}

/** Validates and encodes one job. It uses the eager operators for speed: a bulk enqueue calls this for each of its jobs. */
export const toNewJob = (
  definition: Definition,
  input: unknown,
  placement?: Placement,
  trace?: string,
  index?: number
): Effect.Effect<NewJob, InvalidPayload> => {
  const job = Effect.flatMapEager(definition.payload.make(input), (value) =>
    Effect.flatMapEager(definition.payload.encode(value), (payload) =>
      assemble(definition, value, payload, placement, trace)
    )
  )
  return Effect.catchEager(job, (problem) =>
    refuse(
      definition,
      `${index === undefined ? "its payload" : `the payload at index ${index}`} is invalid: ${problem}`
    )
  )
}

export const traced = <A, E, R>(
  definition: Definition,
  enqueue: (trace: string | undefined) => Effect.Effect<A, E, R>
): Effect.Effect<A, E, R> =>
  Effect.withFiber((fiber) => {
    if (!isTracing(fiber)) return enqueue(undefined)
    return Effect.useSpan(
      `enqueue ${definition.name}`,
      { kind: "producer", attributes: attributesOf(definition, "enqueue") },
      (span) => Effect.withParentSpan(enqueue(toTraceparent(span)), span)
    )
  })

export const toNewJobs = Effect.fnUntraced(function* (
  definition: Definition,
  payloads: Iterable<unknown>,
  options: EnqueueOptions | ((payload: unknown) => EnqueueOptions) | undefined,
  trace: string | undefined
) {
  if (typeof payloads === "string" || !Predicate.isIterable(payloads)) {
    return yield* refuse(definition, "enqueueAll takes a list of payloads. For one payload, use enqueue")
  }
  const shared = typeof options === "function" ? undefined : yield* toPlacement(definition, options)
  const jobs: Array<NewJob> = []
  for (const payload of payloads) {
    const placement = typeof options === "function" ? yield* toPlacement(definition, options(payload)) : shared
    jobs.push(yield* toNewJob(definition, payload, placement, trace, jobs.length))
  }
  return jobs
})
