import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import * as Num from "effect/Number"
import { Admin } from "../../../Admin.ts"
import { describeProcess, headline, payloadOf, plural, timeLabels, wholeError } from "../../admin/words.ts"
import { messageOf } from "../../jobFiles/error.ts"
import type { JobFilter, Selection } from "../../store/adminFilters.ts"
import type { JobDetail, JobPage, JobSummary, Reason, Step } from "../../store/adminModel.ts"
import { parseJson } from "../../util/parseJson.ts"
import { printable, printableLines } from "../../util/printable.ts"
import { CommandError, report, table } from "../output.ts"
import { confirmDeletion } from "./confirm.ts"
import { clip, exactly, fromNow } from "./format.ts"

interface OneJob {
  readonly id: string
  readonly json: boolean
}

export const isNarrowed = (filter: object) => Object.values(filter).some((value) => value !== undefined)

const stateOf = ({ state, stage, cancelling }: JobSummary) =>
  cancelling ? "cancelling" : stage === null || stage === "ready" ? state : `${state} (${stage})`

const renderPage = ({ jobs, next, searchedTo }: JobPage, now: DateTime.Utc) => {
  const more = searchedTo
    ? `Searched back to ${exactly(searchedTo, now)}. To go on, add --cursor ${next}`
    : `There are more: add --cursor ${next}`
  if (jobs.length === 0) return next === null ? "No jobs match." : more
  const rows = jobs.map((job) => {
    const detail = clip(job.match?.excerpt ?? (job.error === null ? job.preview : headline(job.error)))
    return [job.id, job.queue, job.name, stateOf(job), job.lastAttempt, fromNow(job.at, now), detail]
  })
  const headings = ["ID", "QUEUE", "JOB", "STATE", "ATTEMPTS", "WHEN", "ERROR OR PAYLOAD"]
  return table([headings, ...rows]) + (next === null ? "" : `\n${more}`)
}

export const listJobs = Effect.fnUntraced(function* ({ json, ...filter }: JobFilter & { json: boolean }) {
  const admin = yield* Admin
  const [page, now] = yield* Effect.all([admin.list(filter), admin.now])
  yield* report(json, page, () => renderPage(page, now))
})

const section = (title: string, text: string) => `${title}\n${printableLines(text).replace(/^/gm, "  ")}`

const renderSteps = (steps: ReadonlyArray<Step>, now: DateTime.Utc) =>
  table([
    ["STEP", "KIND", "STATE", "WHEN", "RESULT OR ERROR"],
    ...steps.map(({ kind, name, number, state, at, job, result, error }) => [
      clip(number > 1 ? `${name} (${number})` : name),
      job === null ? kind : `job ${job}`,
      state,
      at === null ? "" : exactly(at, now),
      clip(headline(error ?? result ?? ""))
    ])
  ])

const renderJob = (job: JobDetail, now: DateTime.Utc) => {
  const facts = Object.entries({
    Id: job.id,
    Job: job.name,
    Queue: job.queue,
    State: stateOf(job),
    Key: job.key,
    "Dedupe key": job.dedupeKey,
    Tags: job.tags?.join(", ") ?? null,
    Version: job.version > 1 ? job.version : null,
    Priority: job.priority,
    Attempts: job.lastAttempt,
    Crashes: job.crashes > 0 ? job.crashes : null,
    Worker: job.worker ? `${describeProcess(job.worker)}${job.worker.lost ? ", lost" : ""}` : null,
    Parent: job.parent ?? null,
    Dependants: job.dependants ? `${plural(job.dependants.count, "job")}: ${job.dependants.ids.join(", ")}` : null,
    Enqueued: exactly(job.enqueuedAt, now),
    [timeLabels[job.state]]: exactly(job.at, now)
  })
  const values = Object.entries({
    Payload: payloadOf(job),
    Progress: JSON.stringify(job.progress, null, 2),
    Result: JSON.stringify(job.result, null, 2)
  })
  return [
    table(facts.flatMap(([label, value]) => (value === null ? [] : [[label, String(value)]]))),
    ...(job.state === "dead" ? [section("Why it died", job.error ?? "")] : []),
    ...(job.state === "failed" ? [section("Why it failed", job.error ?? "")] : []),
    ...values.flatMap(([title, value]) => (value === undefined ? [] : section(title, value))),
    ...(job.steps ? [renderSteps(job.steps, now)] : []),
    ...(job.logs
      ? [
          section(
            "Log",
            job.logs.map(({ at, level, message }) => `${DateTime.formatIso(at)} ${level} ${message}`).join("\n")
          )
        ]
      : []),
    ...job.errors.map(({ attempt, at, message, stack }) =>
      section(`Attempt ${attempt} failed at ${exactly(at, now)}`, wholeError({ message, stack }))
    )
  ].join("\n\n")
}

export const showJob = Effect.fnUntraced(function* ({ id, json }: OneJob) {
  const admin = yield* Admin
  const [job, now] = yield* Effect.all([admin.job(id), admin.now])
  yield* report(json, job, () => renderJob(job, now))
})

const renderReason = ({ kind, message, until, jobs }: Reason, now: DateTime.Utc) =>
  [
    `- ${printable(message)}`,
    ...(until === null ? [] : [`  Until ${exactly(until, now)}`]),
    ...(jobs.length === 0
      ? []
      : [`  ${kind === "holding" ? "Holds up" : "Waits for"} ${jobs.length === 1 ? "job" : "jobs"} ${jobs.join(", ")}`])
  ].join("\n")

export const why = Effect.fnUntraced(function* ({ id, json }: OneJob) {
  const admin = yield* Admin
  const [answer, now] = yield* Effect.all([admin.why(id), admin.now])
  yield* report(json, answer, ({ state, reasons }) =>
    [`Job ${id} is ${state}.`, ...reasons.map((reason) => renderReason(reason, now))].join("\n")
  )
})

export const cancel = Effect.fnUntraced(function* ({
  id,
  filter,
  json
}: {
  id: string | undefined
  filter: Selection
  json: boolean
}) {
  const admin = yield* Admin
  if (id === undefined) {
    return yield* report(
      json,
      yield* admin.cancelAll(filter),
      ({ cancelled }) => `Cancelled ${plural(cancelled, "job")}.`
    )
  }
  if (isNarrowed(filter)) return yield* new CommandError({ message: "Give an id or a filter, not both." })
  yield* admin.cancel(id)
  // With no history, a cancelled job is gone at once.
  const job = yield* Effect.catchTag(admin.job(id), "NotFound", () => Effect.undefined)
  yield* report(json, { id, cancelled: true }, () =>
    job?.cancelling ? `Cancelling job ${id}. It is running until its handler stops.` : `Cancelled job ${id}.`
  )
})

export const promote = Effect.fnUntraced(function* ({ id, json }: OneJob) {
  const admin = yield* Admin
  yield* admin.promote(id)
  yield* report(json, { id, promoted: true }, () => `Job ${id} is due now.`)
})

export const signal = Effect.fnUntraced(function* (input: OneJob & { name: string; value: string; replace: boolean }) {
  const { id, name, replace, json } = input
  const value = yield* Effect.try({
    try: () => parseJson(input.value, `A string needs its quotes, such as '"yes"'.`),
    catch: (error) => new CommandError({ message: `No signal was sent, because of the value: ${messageOf(error)}` })
  })
  const admin = yield* Admin
  yield* admin.signal(id, { name, value, replace })
  yield* report(json, { id, name, signalled: true }, () => printable(`Sent the signal "${name}" to job ${id}.`))
})

export const erase = Effect.fnUntraced(function* ({ tag, yes, json }: { tag: string; yes: boolean; json: boolean }) {
  const admin = yield* Admin
  if (!yes) {
    const jobs = Num.sumAll(Object.values(yield* admin.count({ tag })))
    const { schedules } = yield* admin.listSchedules({ tag })
    yield* jobs > 0 ? confirmDeletion(jobs, "job", "erased") : confirmDeletion(schedules.length, "schedule", "erased")
  }
  yield* report(json, yield* admin.erase({ tag }), ({ erased }) => `Erased ${plural(erased, "job")}.`)
})
