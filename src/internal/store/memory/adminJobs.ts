/** What an operator sees of single jobs. */
import * as DateTime from "effect/DateTime"
import {
  aheadCounted,
  type Gate,
  groupLength,
  type Listed,
  type Obstacles,
  type Position,
  previewLength,
  type Sample,
  sampleSize,
  varyingWord
} from "../admin.ts"
import type * as Model from "../adminModel.ts"
import { suspectAt } from "../constants.ts"
import { keyRule, nameRule, roomUnder, type Rule } from "./limits.ts"
import { byAge, isLive, keyOf, type Row, type State } from "./state.ts"

export const timeOf = (millis: number): DateTime.Utc => DateTime.makeUnsafe(millis)

/** By characters, as PostgreSQL counts them. */
const left = (text: string, length: number): string =>
  Array.from(text.slice(0, 2 * length))
    .slice(0, length)
    .join("")

const varying = new RegExp(varyingWord, "g")

export const groupOf = ({ reason = "" }: Row): string =>
  left(reason, groupLength)
    .split(/[\r\n]/)[0]
    .replace(varying, "#")

export const stageOf = (state: State, row: Row): Row["stage"] =>
  row.stage === "delayed" && row.runAt <= state.now() ? "ready" : row.stage

/** By rising id. */
export const select = (state: State, wanted: Model.State, filter: Model.DeadFilter): Array<Row> =>
  [...state.jobs.values()]
    .filter(
      (row) =>
        row.state === wanted &&
        (["queue", "name", "key"] as const).every((field) => row[field] === (filter[field] ?? row[field])) &&
        (filter.group === undefined || groupOf(row) === filter.group) &&
        (filter.error === undefined || row.reason?.toLowerCase().includes(filter.error.toLowerCase())) &&
        (filter.diedBy === undefined || Math.floor(row.finishedAt ?? 0) <= filter.diedBy.epochMilliseconds)
    )
    .toSorted((a, b) => a.id - b.id)

const summaryOf = (state: State, row: Row): Model.JobSummary => ({
  id: String(row.id),
  queue: row.queue,
  name: row.name,
  state: row.state,
  stage: row.state === "waiting" ? stageOf(state, row) : null,
  key: row.key ?? null,
  priority: row.priority,
  attempts: row.attempts + (row.state === "running" ? 1 : 0),
  enqueuedAt: timeOf(row.enqueuedAt),
  at: timeOf((row.state === "running" ? row.startedAt : row.finishedAt) ?? row.runAt),
  preview: left(row.payload ?? "", previewLength),
  error: (isLive(row) ? row.errors.at(-1)?.message : row.reason) ?? null
})

export const detailOf = (state: State, row: Row): Model.StoredJob => {
  const inHistory = !isLive(row) && row.state !== "dead"
  return {
    ...summaryOf(state, row),
    crashes: inHistory ? 0 : row.crashes,
    dedupeKey: inHistory ? null : (row.dedupeKey ?? null),
    ...(row.state === "waiting" && row.waits && stageOf(state, row) !== "ready" && { waits: row.waits }),
    ...(row.payload !== undefined && { payload: JSON.parse(row.payload) }),
    ...(row.result !== undefined && { result: JSON.parse(row.result) }),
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

export const list = (
  state: State,
  wanted: Model.State,
  filter: Model.DeadFilter,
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

export const sampleOf = (jobs: ReadonlyArray<{ readonly id: number }>): Sample => ({
  count: jobs.length,
  ids: jobs.slice(0, sampleSize).map(({ id }) => String(id))
})

const gateOf = (state: State, rule: Rule, running: ReadonlyArray<Row>): Gate => {
  const ifToCome = (time = 0) => (time > state.now() && time < Infinity ? timeOf(time) : null)
  // A hold would hide when the windows open.
  const { opensAt } = roomUnder({ ...state, holds: new Map() }, rule)
  return { running: sampleOf(running), heldUntil: ifToCome(state.holds.get(rule.subject)), opensAt: ifToCome(opensAt) }
}

const aheadOf = (state: State, job: Row): Array<Row> => {
  const order = job.key === undefined ? byAge : (a: Row, b: Row) => a.priority - b.priority || a.place - b.place
  const isInLine = (row: Row) =>
    row.key === undefined ? row.stage === "ready" && row.crashes < suspectAt : row.stage === "ready" || row.ordered
  return select(state, "waiting", { queue: job.queue, name: job.name })
    .filter((row) => row.key === job.key && isInLine(row) && order(row, job) < 0)
    .toSorted(order)
    .slice(0, aheadCounted)
}

/** The dead jobs that hold a waiting job up directly, by rising id. */
export const deadHoldersOf = (state: State, job: Row): Array<Row> => {
  const needed = job.needs.flatMap(({ id, outcome }) => (outcome ? [] : (state.jobs.get(String(id)) ?? [])))
  const holders = new Set([...(state.deadHolders.get(keyOf(job.name, job.key)) ?? []), ...needed])
  return [...holders].filter((row) => row.state === "dead").toSorted((a, b) => a.id - b.id)
}

export const obstaclesOf = (state: State, job: Row, limits: Model.Limits): Obstacles => {
  const { name, key } = job
  const needs = job.needs.filter(({ id, outcome }) => outcome === undefined && isLive(state.jobs.get(String(id))))
  return {
    deadJobs: sampleOf(deadHoldersOf(state, job)),
    returned: job.token !== undefined,
    dependencies: sampleOf(needs.filter(({ listed }) => listed)),
    predecessor: needs.find(({ listed, entry }) => !listed && entry === undefined)?.id.toString() ?? null,
    ahead: sampleOf(aheadOf(state, job)),
    name: gateOf(state, nameRule(name, limits), select(state, "running", { name })),
    key:
      key === undefined
        ? { running: sampleOf([]), heldUntil: null, opensAt: null }
        : gateOf(state, keyRule(name, key, limits), select(state, "running", { name, key })),
    runningInQueue: select(state, "running", { queue: job.queue }).length
  }
}
