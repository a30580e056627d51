import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { Admin } from "../../../Admin.ts"
import { describeLimits, numeral, plural, span } from "../../admin/words.ts"
import { misspelt } from "../../jobFiles/nearest.ts"
import type { Holds } from "../../store/adminFilters.ts"
import type { Counts, JobCounts, Limits, Queue, SharedLimit, Status } from "../../store/adminModel.ts"
import { printable } from "../../util/printable.ts"
import { CommandError, note, report, table } from "../output.ts"
import { renderActors } from "./actors.ts"
import { fromNow } from "./format.ts"

const cells = (counts: Counts) => [
  counts.waiting,
  counts.running,
  counts.completed,
  counts.dead,
  counts.oldestWaitingMs === null ? "" : span(counts.oldestWaitingMs)
]

const jobNotes = (job: JobCounts) => [
  ...(job.waiting > 0 && job.workers === 0 ? ["no worker"] : []),
  ...(job.failed > 0 ? [`${numeral(job.failed)} FAILED`] : []),
  ...(job.heldByDead > 0 ? [`${numeral(job.heldByDead)} held up by a dead job`] : []),
  ...describeLimits(job.limits, job.override)
]

const queueRows = (queue: Queue) => [
  [queue.name, ...cells(queue), `${queue.paused ? "PAUSED, " : ""}${plural(queue.workers, "worker")}`],
  ...queue.jobs.map((job) => [`  ${job.name}`, ...cells(job), jobNotes(job).join(", ")])
]

const renderQueues = (queues: Status["queues"]) =>
  queues.length === 0
    ? "No jobs and no workers yet."
    : table([["QUEUE / JOB", "WAITING", "RUNNING", "COMPLETED", "DEAD", "OLDEST", ""], ...queues.flatMap(queueRows)])

const renderStatus = ({ queues, actors, warnings }: Status) =>
  [
    queues.length === 0 && actors.length > 0 ? "" : renderQueues(queues),
    actors.length === 0 ? "" : renderActors(actors),
    warnings.map(({ message }) => `! ${printable(message)}`).join("\n")
  ]
    .filter(Boolean)
    .join("\n\n")

export const status = Effect.fnUntraced(function* ({ json }: { json: boolean }) {
  const admin = yield* Admin
  yield* report(json, yield* admin.status, renderStatus)
})

/** A name may be used before its first job arrives, so an unknown one is only warned about. */
const warnIfUnknown = (what: string, name: string, known: ReadonlyArray<string>) => {
  if (known.includes(name)) return Effect.void
  const meant = misspelt(name, known)
  return note(printable(`There is no ${what} named "${name}" yet.${meant ? ` Did you mean "${meant}"?` : ""}`))
}

const setPaused = (paused: boolean) =>
  Effect.fnUntraced(function* ({ queue, json }: { queue: string; json: boolean }) {
    const admin = yield* Admin
    const { queues } = yield* admin.status
    yield* paused ? admin.pause(queue) : admin.resume(queue)
    yield* warnIfUnknown(
      "queue",
      queue,
      queues.map(({ name }) => name)
    )
    yield* report(json, { queue, paused }, () =>
      printable(paused ? `Paused ${queue}. Its running jobs will finish.` : `Resumed ${queue}.`)
    )
  })

export const pause = setPaused(true)
export const resume = setPaused(false)

export const limit = Effect.fnUntraced(function* (input: {
  name: string
  limits: Record<keyof Limits, number | null | undefined>
  clear: boolean
  json: boolean
}) {
  const { name, clear, json } = input
  const override = Record.filter(input.limits, Predicate.isNotUndefined)
  if (Record.isEmptyRecord(override) !== clear) {
    return yield* new CommandError({ message: "Give either limits, such as --max-concurrency 5, or --clear." })
  }
  const admin = yield* Admin
  const { queues } = yield* admin.status
  yield* admin.overrideLimits(name, override)
  yield* warnIfUnknown(
    "job",
    name,
    queues.flatMap(({ jobs }) => jobs.map((job) => job.name))
  )
  yield* report(json, { name, override }, () =>
    printable(clear ? `${name} has its own limits again.` : `${name}: ${describeLimits({}, override).join(", ")}`)
  )
})

export const release = Effect.fnUntraced(function* ({ json, ...holds }: Holds & { json: boolean }) {
  yield* (yield* Admin).release(holds)
  yield* report(json, { ...holds, released: true }, () => printable(`Released ${holds.name}.`))
})

const bucketRows = ({ name, limits, buckets }: SharedLimit) =>
  buckets.map(({ key, running, lastMinute, ready, override }) => [
    name,
    key,
    running,
    lastMinute,
    ready,
    describeLimits(limits, override).join(", ")
  ])

export const limits = Effect.fnUntraced(function* ({ json }: { json: boolean }) {
  const admin = yield* Admin
  const [{ holds, total }, shared, now] = yield* Effect.all([admin.holds, admin.sharedLimits, admin.now])
  const held = holds.map(({ name, key, until }) => [name, key ?? "", fromNow(until, now)])
  const used = shared.flatMap(bucketRows)
  yield* report(json, { holds, total, shared }, () =>
    [
      total === 0 ? "No holds." : table([["HELD", "KEY", "ENDS"], ...held]),
      ...(total > holds.length ? [`And ${plural(total - holds.length, "more hold")}.`] : []),
      used.length === 0
        ? "No shared limit is in use."
        : table([["SHARED LIMIT", "KEY", "RUNNING", "LAST MINUTE", "READY", ""], ...used])
    ].join("\n\n")
  )
})
