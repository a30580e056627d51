/** Checks a schedule that is made at run time, and stores or removes it. */
import * as Clock from "effect/Clock"
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Result from "effect/Result"
import { InvalidPayload } from "../../Errors.ts"
import type { ScheduleOptions } from "../../Job.ts"
import { JobStore } from "../../JobStore.ts"
import { makeTimetable } from "../engine/recurring/timetable.ts"
import { joinName, type RecurringStore, type StoredSchedule } from "../store/recurring.ts"
import { aKey, anything, type Check, must, oneOf, problemsOf, required, show } from "../util/options.ts"
import type { Definition } from "./definition.ts"
import { toNewJob, toPlacement } from "./enqueue.ts"

/** The options that declared schedules have too. `makeTimetable` checks the zone. */
export const tickShape = {
  timeZone: anything,
  catchUp: oneOf("latest", "none", "all"),
  overlap: oneOf("skip", "allow")
}

const shape = {
  cron: required(
    must(
      'an expression of at most 1,000 characters, such as "0 9 * * mon-fri"',
      (value) => Predicate.isString(value) && value.length <= 1_000
    )
  ),
  ...tickShape,
  payload: (value: unknown) =>
    Predicate.isFunction(value) ? "must be the payload itself, since a function cannot be stored" : undefined,
  tags: anything
}

const aScheduleKey: Check = (key) => (key === "" ? "must not be empty" : aKey(key))

/** How far this process's clock may be ahead of the store's before a worker has to work out the first tick. */
const clockSlack = 5_000

/** Makes a change, and removes the key's schedules under the job's former names, which would otherwise go on ticking. */
const withoutFormer = <E>(
  { name, formerly }: Definition,
  key: string,
  change: (store: RecurringStore) => Effect.Effect<void, E>
) =>
  JobStore.use(({ recurring, transactions }) => {
    const removals = formerly.flatMap((former) =>
      former.name === name ? [] : [recurring.remove(joinName(former.name, key))]
    )
    return removals.length === 0
      ? change(recurring)
      : transactions.run(Effect.andThen(Effect.all(removals), change(recurring)))
  })

export const schedule = Effect.fnUntraced(function* (
  definition: Definition,
  key: string,
  options: ScheduleOptions<unknown>
) {
  const subject = `Job ${show(definition.name)} was not scheduled`
  const refuse = (problems: ReadonlyArray<string>) =>
    new InvalidPayload({ message: `${subject}: ${problems.join("; ")}` })
  const problems = [...problemsOf({ key: aScheduleKey }, { key }), ...problemsOf(shape, options)]
  if (problems.length > 0) return yield* refuse(problems)
  const timetable = makeTimetable(options.cron, options.timeZone)
  if (Result.isFailure(timetable)) return yield* refuse(timetable.failure)
  const template = yield* toPlacement(definition, { tags: options.tags }).pipe(
    Effect.flatMap((placement) => toNewJob(definition, options.payload, placement)),
    Effect.mapError(
      ({ message }) => new InvalidPayload({ message: message.replace("was not enqueued", "was not scheduled") })
    )
  )
  const { expression, zone, version, next } = timetable.success
  const now = yield* Clock.currentTimeMillis
  const after = next(now - clockSlack) > now ? now - clockSlack : now
  const stored: StoredSchedule = {
    name: joinName(definition.name, key),
    expression,
    zone: DateTime.zoneToString(zone),
    version,
    template,
    catchUp: options.catchUp ?? "latest",
    overlap: options.overlap ?? "skip",
    first: { after, at: next(after) }
  }
  yield* withoutFormer(definition, key, (recurring) => recurring.put(stored))
})

export const unschedule = Effect.fnUntraced(function* (definition: Definition, key: string) {
  const { name } = definition
  const problem = aScheduleKey(key)
  if (problem) return yield* new InvalidPayload({ message: `Job ${show(name)} was not unscheduled: key ${problem}` })
  yield* withoutFormer(definition, key, (recurring) => recurring.remove(joinName(name, key)))
})
