import * as Effect from "effect/Effect"
import { Admin } from "../../../Admin.ts"
import type { StoreError } from "../../../Errors.ts"
import type { NotFound, Refused } from "../../admin/errors.ts"
import { describeRetried, describeUnserved, headline, plural } from "../../admin/words.ts"
import type { DeadFilter, GroupFilter, JobFilter } from "../../store/adminFilters.ts"
import { printable } from "../../util/printable.ts"
import { CommandError, note, report, table } from "../output.ts"
import { confirmDeletion } from "./confirm.ts"
import { clip, fromNow } from "./format.ts"
import { isNarrowed, listJobs } from "./jobs.ts"

interface DeadSelection {
  readonly ids: ReadonlyArray<string>
  readonly filter: DeadFilter
  readonly json: boolean
}

export const listDead = (input: JobFilter & { json: boolean }) => listJobs({ ...input, state: "dead" })

export const groupDead = Effect.fnUntraced(function* ({ json, ...filter }: GroupFilter & { json: boolean }) {
  const admin = yield* Admin
  const [{ groups, total }, now] = yield* Effect.all([admin.listDeadGroups(filter), admin.now])
  const rows = groups.map((each) => [
    each.count,
    each.queue,
    each.name,
    fromNow(each.lastAt, now),
    clip(headline(each.example))
  ])
  const reached = (filter.offset ?? 0) + groups.length
  const more = reached < total ? `\nThere are ${plural(total, "group")}: add --offset ${reached}` : ""
  yield* report(json, { groups, total }, () =>
    rows.length === 0 ? "No jobs match." : table([["JOBS", "QUEUE", "JOB", "LATEST", "ERROR"], ...rows]) + more
  )
})

const refuseBoth = ({ ids, filter }: DeadSelection, all = false) =>
  ids.length > 0 && (all || isNarrowed(filter))
    ? Effect.fail(new CommandError({ message: "Give ids or a filter, not both." }))
    : Effect.void

/** One bad id does not stop the rest: all are tried, the changes are reported, and then the command fails. */
const changeEach = Effect.fnUntraced(function* (
  ids: ReadonlyArray<string>,
  change: (id: string) => Effect.Effect<void, NotFound | Refused | StoreError>,
  tell: (changed: number) => Effect.Effect<void>
) {
  const unique = new Set(ids)
  const problems: Array<string> = []
  const collect = ({ message }: Error) => Effect.sync(() => void problems.push(message))
  for (const id of unique) yield* Effect.catchTags(change(id), { NotFound: collect, Refused: collect })
  if (problems.length < unique.size) yield* tell(unique.size - problems.length)
  if (problems.length > 0) return yield* new CommandError({ message: problems.join("\n") })
})

/** A job goes back to the queue that it died in, which its definition may have left since. */
const noteUnserved = Effect.gen(function* () {
  const { queues } = yield* (yield* Admin).status
  for (const { name: queue, jobs } of queues) {
    for (const { name, waiting, workers } of jobs) {
      if (waiting === 0 || workers > 0) continue
      const served = queues.find((other) => other.jobs.some((job) => job.name === name && job.workers > 0))
      if (served) yield* note(printable(describeUnserved(waiting, name, queue, served.name)))
    }
  }
})

export const retry = Effect.fnUntraced(function* (selection: DeadSelection & { all: boolean }) {
  const { ids, filter, all, json } = selection
  const admin = yield* Admin
  yield* refuseBoth(selection, all)
  if (ids.length > 0) {
    yield* changeEach(ids, admin.retry, (retried) => report(json, { retried, conflicts: 0 }, describeRetried))
    return yield* noteUnserved
  }
  if (!all && !isNarrowed(filter)) {
    return yield* new CommandError({ message: "Say which jobs to retry: ids, a filter such as --name, or --all." })
  }
  yield* report(json, yield* admin.retryAll(filter), describeRetried)
  yield* noteUnserved
})

export const purge = Effect.fnUntraced(function* (selection: DeadSelection & { yes: boolean }) {
  const { ids, filter, yes, json } = selection
  const admin = yield* Admin
  const tell = (purged: number) => report(json, { purged }, () => `Purged ${plural(purged, "job")}.`)
  yield* refuseBoth(selection)
  // Jobs that die while the prompt is open were not counted in it, so they are not purged.
  const counted = { ...filter, diedBy: yield* admin.now }
  if (!yes)
    yield* confirmDeletion(ids.length > 0 ? new Set(ids).size : yield* admin.countDead(counted), "dead job", "purged")
  if (ids.length > 0) return yield* changeEach(ids, admin.purge, tell)
  yield* tell((yield* admin.purgeAll(counted)).purged)
})
