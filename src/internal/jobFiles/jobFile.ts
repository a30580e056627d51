/** One file of `jobs/`: loaded, checked, and with its `Definition` for the engine. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import * as Schedule from "effect/Schedule"
import * as Schema from "effect/Schema"
import { makeTimetable } from "../engine/recurring/timetable.ts"
import { withSecrets } from "../job/codec.ts"
import { define, type Definition, type DefinitionOptions, definitionProblems } from "../job/definition.ts"
import type { Shared, SharedUse } from "../job/limits.ts"
import { tickShape } from "../job/schedule.ts"
import { secretsAt } from "../job/secrets.ts"
import { anything, must, required, show } from "../util/options.ts"
import { aTimeout, check, isText, millisecondsFrom } from "./checks.ts"
import type { Project } from "./catalog.ts"
import { problemsIn, type ProjectError, refusal } from "./error.ts"
import { defaultName, loadDefault } from "./loader.ts"
import { misspelt } from "./nearest.ts"
import { type Payload, payloadCodec, resultCodec } from "./payload.ts"
import type { JobDefinition } from "./types.ts"

/** What is known of a job without loading its file. Plain data, so a thread can be given it. */
export interface Listing {
  /** From the project's root. */
  readonly file: string
  readonly name: string
  readonly events: ReadonlyArray<string>
  readonly continuous: boolean
}

export interface JobFile extends Listing {
  readonly options: JobDefinition
  readonly definition: Definition
}

/** Options marked `anything` are the engine's, and it checks their values. */
const limits = { maxConcurrency: anything, throughput: { maxPerSecond: anything, maxPerMinute: anything } }

const shape = {
  handler: required(must("a function, async (ctx) => { … }", Predicate.isFunction)),
  name: anything,
  schedule: must('a cron expression such as "0 9 * * *", or "continuous"', isText),
  ...tickShape,
  retries: anything,
  backoffMs: millisecondsFrom(0),
  cooldownMs: millisecondsFrom(0),
  staleTimeout: aTimeout,
  queue: anything,
  limits: must(
    'an array such as ["crm", { limit: "tenant", by: (payload) => payload.tenant }]',
    (value) => Array.isArray(value) && value.every((use) => isText(use?.limit ?? use))
  ),
  version: anything,
  upgrade: anything,
  formerly: anything,
  secret: must(
    'an array of paths such as "card.token"',
    (value) => Array.isArray(value) && value.every((path) => isText(path) && /^[^.[\]*]+(\.[^.[\]*]+)*$/.test(path))
  ),
  tags: anything,
  retentionMs: millisecondsFrom(0),
  keepLogs: anything,
  ...limits,
  perKey: { key: anything, ordered: anything, onFailure: anything, ...limits },
  on: must("an event's name, or an array of names", (value) => [value].flat().every(isText)),
  payload: must(
    "a Standard Schema, as Zod, Valibot and Effect make",
    (value) => Predicate.hasProperty(value, "~standard") || Schema.isSchema(value)
  )
}

/** Options of other queues, whose nearest name here means something else. */
const hints = {
  concurrency:
    "concurrency is not an option of a job. How many jobs of a queue each process runs at once is jobs.concurrency in " +
    "the config. maxConcurrency here is different: a limit on this job across all processes together",
  attempts: "attempts is not an option. Use retries, which is one less: it does not count the first attempt"
}

const isContinuous = ({ schedule }: JobDefinition): boolean => schedule === "continuous"

export const cronOf = (options: JobDefinition): string | undefined =>
  isContinuous(options) || !isText(options.schedule) ? undefined : options.schedule

const ofCron = [
  ["timeZone", "the zone of a cron schedule"],
  ["catchUp", "for a cron schedule"],
  ["overlap", "for a cron schedule"]
] as const

const scheduleProblems = (options: JobDefinition): ReadonlyArray<string> => {
  if (isContinuous(options)) {
    return (
      [
        "on",
        "perKey",
        "payload",
        "timeZone",
        "catchUp",
        "overlap",
        "limits",
        "version",
        "formerly",
        "tags",
        "retentionMs",
        "keepLogs"
      ] as const
    )
      .filter((name) => options[name] !== undefined)
      .map((name) => `${name} does not apply to a continuous job, which is a loop and is never pushed: remove it`)
  }
  const cron = cronOf(options)
  if (cron === undefined) {
    return ofCron.flatMap(([name, is]) =>
      options[name] === undefined ? [] : `${name} is ${is}: add one, or remove it`
    )
  }
  if (misspelt(cron, ["continuous"])) return [`schedule is ${show(cron)}. Did you mean "continuous"?`]
  const timetable = makeTimetable(cron, options.timeZone)
  return Result.isFailure(timetable) ? timetable.failure.map((problem) => problem.replace(/^cron\b/, "schedule")) : []
}

/** Options that are harmless but do nothing for this kind of job. */
export const ineffectiveOptions = (options: JobDefinition): ReadonlyArray<string> =>
  (isContinuous(options) ? (["retries", "backoffMs"] as const) : (["cooldownMs"] as const)).filter(
    (name) => options[name] !== undefined
  )

const engineOptions = ({
  queue,
  retries = 0,
  maxConcurrency,
  throughput,
  perKey,
  tags,
  retentionMs,
  keepLogs,
  version,
  upgrade,
  formerly
}: JobDefinition): DefinitionOptions => ({
  version,
  upgrade,
  formerly,
  // The engine passes what `payloadCodec` made.
  tags: Predicate.isFunction(tags) ? (payload: Payload) => tags(payload.value) : tags,
  retention: Number.isFinite(retentionMs) && Number(retentionMs) >= 0 ? retentionMs : undefined,
  keepLogs,
  queue,
  retries,
  maxConcurrency,
  throughput,
  // The engine checks that `key` is a function and, at each push, that it gives a string.
  perKey: perKey as DefinitionOptions["perKey"]
})

type Known = Readonly<Record<string, Shared>>

type Use = NonNullable<JobDefinition["limits"]>[number]

const nameOf = (use: Use): string => (Predicate.isString(use) ? use : use?.limit)

const usesOf = ({ limits: uses }: JobDefinition): ReadonlyArray<Use> =>
  Array.isArray(uses) ? uses.filter((use) => isText(nameOf(use))) : []

export const unknownLimit = (name: string, { limits: known, configName }: Project): string | undefined =>
  Object.hasOwn(known, name)
    ? undefined
    : `there is no limit ${show(name)} under limits in ${configName}, which has: ${Object.keys(known).join(", ") || "none"}`

const sharedOf = (options: JobDefinition, known: Known): Array<SharedUse> =>
  usesOf(options)
    .filter((use) => Object.hasOwn(known, nameOf(use)))
    .map((use) => {
      if (Predicate.isString(use)) return known[use]
      // The engine passes what `payloadCodec` made, and refuses a `by` that is no function.
      const by = Predicate.isFunction(use.by) ? (payload: Payload) => asKey(use.by(payload.value)) : use.by
      return { ...use, limit: known[use.limit], by }
    })

const longestBackoff = 60 * 60_000

const toDefinition = (name: string, options: JobDefinition, known: Known): Definition => {
  const { backoffMs = 1000, perKey, secret = [] } = options
  const secrets = secretsAt(secret.map((path) => path.split(".")))
  // Past 64 doublings nothing changes, and 0 times infinity is not a number.
  const delay = (retry: number) => Duration.millis(Math.min(backoffMs * 2 ** Math.min(retry, 64), longestBackoff))
  const backoff = Schedule.modifyDelay(Schedule.forever, ({ output }) => Effect.succeed(delay(output)))
  return {
    ...define(name, { ...engineOptions(options), backoff, limits: sharedOf(options, known) }),
    // The engine passes what `payloadCodec` made.
    keyOf: perKey && ((payload) => asKey(perKey.key((payload as Payload).value))),
    payload: withSecrets(secrets, payloadCodec(options.payload)),
    result: withSecrets(secrets, resultCodec)
  }
}

/** The definition of a job whose file is not here. It takes any JSON as its payload. */
export const definitionWithoutFile = (name: string, queue: string): Definition => ({
  ...define(name, { queue }),
  payload: payloadCodec(undefined),
  result: resultCodec
})

/** Ids are often numbers. Anything else but a string is left for the engine to refuse. */
export const asKey = (key: string | number): string => (Number.isFinite(key) ? String(key) : (key as string))

/** A file's job, or its problems. The name is known in either case, so that a duplicate can be reported too. */
export interface Read {
  readonly file: string
  readonly name: string
  readonly job: Result.Result<JobFile, ProjectError>
}

const isJobLike = (exported: unknown): exported is object =>
  Predicate.isObject(exported) && Object.keys(exported).some((key) => misspelt(key, Object.keys(shape)))

const jobForm = "{ handler: async (ctx) => { … } }"

export const readJobFile = (project: Project, file: string): Effect.Effect<Read, ProjectError> =>
  Effect.flatMap(loadDefault(project.root, file), (exported) =>
    isJobLike(exported)
      ? readJob(project, file, defaultName(project.jobsDir, file), exported)
      : refusal(
          `${file} exports no job. Write export default ${jobForm}, or, if it is not a job, start its name with "_".`
        )
  )

/** Fails only if `exported` is not a job at all. `file` is what messages call the definition. */
export const readJob = Effect.fnUntraced(function* (
  project: Project,
  file: string,
  nameByDefault: string,
  exported: unknown
): Effect.fn.Return<Read, ProjectError> {
  if (!isJobLike(exported)) return yield* refusal(`${file} is no job. Give a job file's default export: ${jobForm}.`)
  const known = project.limits
  const checked = check(shape, exported, undefined, hints)
  // The shape mirrors the type. Until it has passed, these are read only to find more problems.
  const options = checked.options as unknown as JobDefinition
  const name = options.name ?? nameByDefault
  const problems = [
    ...checked.problems,
    ...definitionProblems(name, { ...engineOptions(options), limits: sharedOf(options, known) }),
    ...usesOf(options).flatMap((use) => unknownLimit(nameOf(use), project) ?? []),
    ...scheduleProblems(options)
  ]
  const toJobFile = (): JobFile => ({
    file,
    name,
    events: [...new Set([options.on ?? []].flat())],
    continuous: isContinuous(options),
    // The handler stays a method of its object.
    options: { ...options, handler: options.handler.bind(exported) },
    definition: toDefinition(name, options, known)
  })
  return {
    file,
    name,
    job: problems.length > 0 ? Result.fail(problemsIn(file, problems)) : Result.succeed(toJobFile())
  }
})
