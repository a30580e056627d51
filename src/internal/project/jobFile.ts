import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import { defaultName } from "./discovery.ts"
import { ProjectError, refusal } from "./error.ts"
import { loadDefault } from "./load.ts"
import * as Rules from "./rules.ts"
import type { JobDefinition } from "./types.ts"

export interface JobFile {
  /** From the project's root. */
  readonly file: string
  readonly name: string
  readonly events: ReadonlyArray<string>
  readonly options: JobDefinition
}

const limits = {
  maxConcurrency: Rules.wholeNumber(1),
  throughput: Rules.section({ maxPerSecond: Rules.wholeNumber(1), maxPerMinute: Rules.wholeNumber(1) })
}

const rules = {
  handler: Rules.required(Rules.rule("a function, async (ctx) => { … }", Predicate.isFunction)),
  name: Rules.text,
  schedule: Rules.rule('a cron expression such as "0 9 * * *", or "continuous"', Rules.isText),
  timeZone: Rules.rule('an IANA time zone such as "Europe/Oslo"', Rules.isText),
  retries: Rules.wholeNumber(0),
  backoffMs: Rules.milliseconds(0),
  cooldownMs: Rules.milliseconds(0),
  staleTimeout: Rules.milliseconds(1),
  queue: Rules.text,
  ...limits,
  perKey: Rules.section({
    key: Rules.required(Rules.rule("a function, (payload) => key", Predicate.isFunction)),
    ordered: Rules.flag,
    ...limits
  }),
  on: Rules.rule("an event's name, or an array of names", (value) => [value].flat().every(Rules.isText)),
  payload: Rules.rule(
    "a Standard Schema, as Zod, Valibot and Effect make",
    (value) => Predicate.hasProperty(value, "~standard") || Schema.isSchema(value)
  )
}

export const isContinuous = (options: JobDefinition): boolean => options.schedule === "continuous"

export const cronOf = (options: JobDefinition): string | undefined =>
  isContinuous(options) ? undefined : options.schedule

/** Options that would promise something and do nothing. */
const contradictions = (options: JobDefinition): Array<string> => {
  if (isContinuous(options)) {
    return (["on", "perKey", "payload", "timeZone"] as const)
      .filter((name) => options[name] !== undefined)
      .map((name) => `"${name}" does not apply to a continuous job, which is a loop and is never pushed. Remove it.`)
  }
  return options.timeZone !== undefined && options.schedule === undefined
    ? ['"timeZone" is the zone of a cron schedule. Add "schedule", or remove it.']
    : []
}

export const loadJobFile = Effect.fnUntraced(function* (root: string, file: string) {
  const exported = yield* loadDefault(root, file)
  if (!Predicate.isObject(exported) || Object.keys(exported).length === 0) {
    return yield* refusal(
      `${file} exports no job. Write: export default { handler: async (ctx) => { … } }. ` +
        'If it is not a job, start its name with "_".'
    )
  }
  // Null is how "none" is often written. The rules mirror the type, and the value is used only if they pass.
  const options = withoutNulls(exported) as unknown as JobDefinition
  const problems = [...Rules.check(options, rules), ...contradictions(options)]
  if (problems.length > 0) return yield* new ProjectError({ problems: problems.map((text) => `${file}: ${text}`) })
  return {
    file,
    name: options.name ?? defaultName(file),
    events: [...new Set([options.on ?? []].flat())],
    options
  } satisfies JobFile
})

const withoutNulls = (options: object) =>
  Object.fromEntries(Object.entries(options).filter(([, value]) => value !== null))
