/** What an operator sees of single jobs. */
import * as DateTime from "effect/DateTime"
import * as Effect from "effect/Effect"
import {
  type AdminStore,
  aheadCounted,
  type BatchFilter,
  excerptMargins,
  type Usage,
  type Listed,
  type Obstacles,
  payloadFields,
  type Position,
  previewLength,
  type Relations,
  type Sample,
  sampleSize,
  type StoredJob
} from "../admin.ts"
import type * as Filters from "../adminFilters.ts"
import type * as Model from "../adminModel.ts"
import { states } from "../adminModel.ts"
import { suspectAt } from "../constants.ts"
import { groupOf, left } from "../deadGroups.ts"
import type { Limits } from "../limits.ts"
import { masked } from "../secrets.ts"
import { bucketRules, heldUntilOf, keyRule, nameRule, namesOf, roomUnder, type Rule } from "./limits.ts"
import { byAge, isLive, keyOf, liveWorkers, type Row, type State } from "./state.ts"

export const timeOf = (millis: number): DateTime.Utc => DateTime.makeUnsafe(millis)

export const stageOf = (state: State, row: Row): Row["stage"] =>
  row.stage === "delayed" && row.runAt <= state.now() ? "ready" : row.stage

const matches = (row: Row, filter: BatchFilter): boolean =>
  (["queue", "name", "key"] as const).every((field) => row[field] === (filter[field] ?? row[field])) &&
  (filter.tag === undefined || row.tags.includes(filter.tag)) &&
  (filter.group === undefined || groupOf(row) === filter.group) &&
  (filter.error === undefined || (row.reason ?? "").toLowerCase().includes(filter.error.toLowerCase())) &&
  (filter.diedBy === undefined || Math.floor(row.finishedAt ?? 0) <= filter.diedBy.epochMilliseconds) &&
  (filter.enqueuedBy === undefined || Math.floor(row.enqueuedAt) <= filter.enqueuedBy.epochMilliseconds)

/** By rising id. */
export const select = (
  state: State,
  wanted: Model.State | ReadonlyArray<Model.State>,
  filter: BatchFilter
): Array<Row> => {
  const inStates = [wanted].flat()
  return [...state.jobs.values()]
    .filter((row) => inStates.includes(row.state) && matches(row, filter))
    .toSorted((a, b) => a.id - b.id)
}

const attemptsOf = (row: Row): Pick<Model.JobSummary, "attempts" | "lastAttempt"> => {
  const attempts = row.attempts + Number(row.state === "running")
  const begunSinceError = row.cancelled || !["waiting", "dead", "cancelled"].includes(row.state)
  const lastError = row.errors.at(-1)
  return { attempts, lastAttempt: Math.max(attempts, lastError ? lastError.attempt + Number(begunSinceError) : 0) }
}

const summaryOf = (state: State, row: Row): Model.JobSummary => ({
  id: String(row.id),
  queue: row.queue,
  name: row.name,
  state: row.state,
  stage: row.state === "waiting" ? stageOf(state, row) : null,
  key: row.key ?? null,
  priority: row.priority,
  ...attemptsOf(row),
  cancelling: row.state === "running" && row.cancelled,
  enqueuedAt: timeOf(row.enqueuedAt),
  at: timeOf((row.state === "running" ? row.startedAt : row.finishedAt) ?? row.runAt),
  preview: masked(left(row.payload ?? "", previewLength)),
  error: (isLive(row) ? row.errors.at(-1)?.message : row.reason) ?? null
})

export const detailOf = (state: State, row: Row): StoredJob => {
  const inHistory = !isLive(row) && row.state !== "dead"
  return {
    ...summaryOf(state, row),
    crashes: inHistory ? 0 : row.crashes,
    version: row.version ?? 1,
    dedupeKey: inHistory ? null : (row.dedupeKey ?? null),
    ...(row.state === "waiting" && row.waits && stageOf(state, row) !== "ready" && { waits: row.waits }),
    ...(row.payload !== undefined && payloadFields(masked(row.payload))),
    ...(row.result !== undefined && { result: JSON.parse(masked(row.result)) }),
    ...(row.progress !== undefined && { progress: JSON.parse(row.progress) }),
    ...(row.tags.length > 0 && { tags: row.tags.toSorted() }),
    ...(row.logs.length > 0 && { logs: row.logs.map((line) => ({ ...line, at: timeOf(line.at) })) }),
    errors: row.errors.map(({ attempt, at, message, stack }) => ({
      attempt,
      at: timeOf(at),
      message,
      ...(stack && { stack })
    }))
  }
}

const positionOf = (row: Row): Position => ({
  id: String(row.id),
  endedAt: String(Math.floor((row.finishedAt ?? 0) * 1000))
})

const listOne = (
  state: State,
  wanted: Model.State,
  filter: Filters.DeadFilter,
  after: Position | undefined,
  limit: number
): Array<Listed> => {
  const direction = wanted === "waiting" || wanted === "running" ? 1 : -1
  const order = (a: Position, b: Position) =>
    direction * (Number(a.endedAt) - Number(b.endedAt) || Number(a.id) - Number(b.id))
  return select(state, wanted, filter)
    .map((row) => ({ row, position: positionOf(row) }))
    .filter(({ position }) => after === undefined || order(position, after) > 0)
    .toSorted((a, b) => order(a.position, b.position))
    .slice(0, limit)
    .map(({ row, position }) => ({ job: summaryOf(state, row), position }))
}

export const list = (state: State, ...[wanted, filter, after, limit]: Parameters<AdminStore["list"]>): Array<Listed> =>
  [wanted]
    .flat()
    .flatMap((each, n) => listOne(state, each, filter, n === 0 ? after : undefined, limit))
    .slice(0, limit)

/** The first of a job's fields that has the text. */
const matchIn = ({ key, payload, result, reason, errors }: Row, text: string): Model.JobSummary["match"] => {
  const inJson = JSON.stringify(text).slice(1, -1)
  const { before, after } = excerptMargins
  for (const [field, whole = "", sought] of [
    ["key", key, text],
    ["payload", masked(payload ?? ""), inJson],
    ["result", masked(result ?? ""), inJson],
    ...[reason, ...errors.map(({ message }) => message)].map((error) => ["error", error, text] as const)
  ] as const) {
    const at = whole.toLowerCase().indexOf(sought.toLowerCase())
    if (at === -1) continue
    const excerpt = whole.slice(Math.max(at - before, 0), at + sought.length + after).toWellFormed()
    return { field, excerpt: (at > before ? "…" : "") + excerpt }
  }
  return undefined
}

export const makeSearch =
  (state: State): AdminStore["search"] =>
  (text, { state: wanted, ...filter }, beforeId, limit) =>
    Effect.sync(() => {
      const jobs = select(state, wanted ?? states, filter)
        .filter((row) => row.id < Number(beforeId ?? Infinity) && (text === "" || matchIn(row, text)))
        .toReversed()
        .slice(0, limit)
        .map((row) => ({ ...summaryOf(state, row), ...(text !== "" && { match: matchIn(row, text) }) }))
      const last = jobs.at(limit - 1)
      return { jobs, ...(last && { readTo: { id: last.id, enqueuedAt: last.enqueuedAt } }) }
    })

export const sampleOf = (jobs: ReadonlyArray<{ readonly id: number }>): Sample => ({
  count: jobs.length,
  ids: jobs.slice(0, sampleSize).map(({ id }) => String(id))
})

const usageOf = (state: State, rule: Rule, running: ReadonlyArray<Row>): Usage => {
  const ifToCome = (time = 0) => (time > state.now() && time < Infinity ? timeOf(time) : null)
  // A hold would hide when the windows open.
  const { opensAt } = roomUnder({ ...state, holds: new Map() }, rule)
  return { running: sampleOf(running), heldUntil: ifToCome(heldUntilOf(state, rule)), opensAt: ifToCome(opensAt) }
}

const aheadOf = (state: State, job: Row): Array<Row> => {
  const order = job.key === undefined ? byAge : (a: Row, b: Row) => a.priority - b.priority || a.place - b.place
  const isInLine = (row: Row) =>
    row.key === undefined ? row.stage === "ready" && row.crashes < suspectAt : row.stage === "ready" || row.ordered
  const lines = job.ordered
    ? namesOf(state, job.name).map((name) => ({ name }))
    : [{ queue: job.queue, name: job.name }]
  return lines
    .flatMap((line) => select(state, "waiting", line))
    .filter((row) => row.key === job.key && isInLine(row) && order(row, job) < 0)
    .toSorted(order)
    .slice(0, aheadCounted)
}

/** The dead jobs that hold a waiting job up directly, by rising id. */
export const deadHoldersOf = (state: State, job: Row): Array<Row> => {
  const needed = job.needs.flatMap(({ id, outcome }) => (outcome ? [] : (state.jobs.get(String(id)) ?? [])))
  const ofKey = namesOf(state, job.name).flatMap((name) => [...(state.deadHolders.get(keyOf(name, job.key)) ?? [])])
  const holders = new Set([...ofKey, ...needed])
  return [...holders].filter((row) => row.state === "dead").toSorted((a, b) => a.id - b.id)
}

export const obstaclesOf = (state: State, job: Row, limits: Limits): Obstacles => {
  const { key } = job
  const names = namesOf(state, job.name)
  const running = select(state, "running", {}).filter(({ name }) => names.includes(name))
  const needs = job.needs.filter(({ id, outcome }) => outcome === undefined && isLive(state.jobs.get(String(id))))
  return {
    deadJobs: sampleOf(deadHoldersOf(state, job)),
    returned: job.token !== undefined,
    dependencies: sampleOf(needs.filter(({ listed }) => listed)),
    predecessor: needs.find(({ listed, entry }) => !listed && entry === undefined)?.id.toString() ?? null,
    ahead: sampleOf(aheadOf(state, job)),
    name: usageOf(state, nameRule(names, limits), running),
    key:
      key === undefined
        ? { running: sampleOf([]), heldUntil: null, opensAt: null }
        : usageOf(
            state,
            keyRule(names, key, limits),
            running.filter((row) => row.key === key)
          ),
    fullBuckets: bucketRules(state, limits, job)
      .filter((rule) => roomUnder(state, rule).room === 0)
      .map((rule) => ({ limit: rule.limit, key: rule.key, opensAt: usageOf(state, rule, []).opensAt })),
    runningInQueue: select(state, "running", { queue: job.queue }).length
  }
}

export const relationsOf = (state: State, id: string): Relations => {
  const row = state.jobs.get(id)
  const open = (row?.dependants ?? []).filter(({ job, dependency }) => isLive(job) && dependency.outcome === undefined)
  const parent =
    open.find(({ dependency }) => dependency.entry !== undefined)?.job ??
    [...state.jobs.values()].find(({ journal }) =>
      [...(journal?.values() ?? [])].some(({ child }) => String(child) === id)
    )
  const token = row?.state === "running" ? row.token : undefined
  const pool = [...state.workers.values()].find(({ claims }) => token !== undefined && claims?.includes(token))
  return {
    dependants: sampleOf(open.flatMap(({ job, dependency }) => (dependency.listed ? job : []))),
    parent: parent ? String(parent.id) : null,
    worker: pool ? { host: pool.host, pid: pool.pid, lost: !liveWorkers(state).includes(pool) } : null
  }
}
