/** The client's half of the SQL function `exchange`. */
import * as Effect from "effect/Effect"
import { type Limits, slackUnder } from "../limits.ts"
import type { ClaimedBatch, ClaimedJob, Settlement, SettleMismatch } from "../model.ts"
import type { WorkerStore } from "../Store.ts"
import { makeBookmarks, type Reached, type ReachedByName } from "./bookmarks.ts"
import type { Database } from "./database.ts"
import type { Endings } from "./endings.ts"
import { arrayOf } from "./values.ts"

type Row = [
  lane: number,
  id: string,
  key: string | null,
  priority: number,
  enqueuedAt: number,
  waited: number,
  attempts: number,
  crashes: number,
  trace: string | null,
  payload: string | null,
  version: number | null
]

/**
 * A class, as is each object that lasts as long as a claimed job. V8 sees a literal's objects outlive a collection, and
 * then makes them all in its old heap, which adds some 50 MB to a busy worker.
 */
class DecodedJob implements ClaimedJob {
  readonly id: string
  readonly token: string
  readonly key: string | undefined
  readonly priority: number
  readonly enqueuedAt: number
  readonly waited: number
  readonly attempts: number
  readonly crashes: number
  readonly trace: string | undefined
  readonly payload: string | undefined
  readonly version: number | undefined

  constructor(
    [, id, key, priority, enqueuedAt, waited, attempts, crashes, trace, payload, version]: Row,
    token: string
  ) {
    this.id = id
    this.token = token
    this.key = key ?? undefined
    this.priority = priority
    this.enqueuedAt = Math.floor(enqueuedAt)
    this.waited = waited
    this.attempts = attempts
    this.crashes = crashes
    this.trace = trace ?? undefined
    this.payload = payload ?? undefined
    this.version = version ?? undefined
  }
}

interface ReportedName extends ReachedByName {
  readonly token: number | null
  readonly limits: Limits
  readonly suspects: boolean
  readonly limited: boolean
  readonly throttled: boolean
}

interface Report extends Reached {
  readonly discrepancies: Readonly<Record<string, SettleMismatch>> | null
  readonly woken: ReadonlyArray<string> | null
  /** The running jobs whose journal has a new entry, such as a child's ending. */
  readonly told: ReadonlyArray<string> | null
  readonly dueIn: number | null
  readonly took: number
  readonly lanes: ReadonlyArray<ReportedName>
}

/** The positions of the settlements by rising id. Of two claims of one job, the search in SQL finds the later. */
const sortedPositions = (settlements: ReadonlyArray<Settlement>): Array<number> => {
  const ids = settlements.map(({ id }) => Number(id))
  return ids
    .map((_, position) => position)
    .toSorted((a, b) => ids[a] - ids[b] || Number(settlements[a].token) - Number(settlements[b].token))
}

const encodeSettlements = (sorted: ReadonlyArray<Settlement>): Array<string | null> => {
  if (sorted.length === 0) return [null, null, null, null]
  const others: Record<number, Settlement["outcome"]> = {}
  const results = sorted.map(({ outcome }, index) => {
    if (outcome._tag === "Completed" && outcome.unstored === undefined) return outcome.result
    others[index + 1] = outcome
    return undefined
  })
  return [
    arrayOf(sorted.map(({ id }) => id)),
    arrayOf(sorted.map(({ token }) => token)),
    results.some((result) => result !== undefined) ? JSON.stringify(results) : null,
    Object.keys(others).length > 0 ? JSON.stringify(others) : null
  ]
}

const decodeBatches = (rows: ReadonlyArray<Row>, { lanes, took }: Report): Array<ClaimedBatch> => {
  const batches = lanes.map(({ name, token, limits, limited, throttled }) => ({
    countedAfter: took,
    slack: slackUnder(limits),
    name,
    token: String(token),
    limited,
    throttled,
    jobs: new Array<ClaimedJob>()
  }))
  for (let index = 0; index < rows.length - 1; index++) {
    const { token, jobs } = batches[rows[index][0]]
    jobs.push(new DecodedJob(rows[index], token))
  }
  // They come in the order of their rows on disk, which is nearly always this one already.
  for (const { jobs } of batches)
    jobs.sort((a, b) => a.priority - b.priority || b.waited - a.waited || Number(a.id) - Number(b.id))
  return batches.filter(({ jobs }) => jobs.length > 0)
}

export const makeSettleAndClaim = (
  { s, engine, origin, signals }: Database,
  endings: Endings
): WorkerStore["settleAndClaim"] => {
  const statement = `
    select o_lane, o_id, o_key, o_priority, o_enqueued_at, o_waited, o_attempts, o_crashes, o_trace, o_payload, o_version
    from ${s}.exchange($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)`
  const read = makeBookmarks()
  const rounds = new Map<string, number>()

  return Effect.fnUntraced(function* (queue, settlements, request) {
    const positions = sortedPositions(settlements)
    const names = request?.names ?? []
    const reading = read(queue, names)
    const round = rounds.get(queue) ?? 0
    const lanes = names.map(({ name, version, limits, lease, batchSize, slots, promptSlots }, index) => ({
      name,
      version,
      limits,
      lease,
      batch: batchSize,
      slots,
      prompt_slots: promptSlots,
      rotation: (index + round) % names.length,
      ...reading.bookmarks[index]
    }))

    const rows = yield* engine<Row>(statement, [
      queue,
      ...encodeSettlements(positions.map((position) => settlements[position])),
      String(origin.retention !== 0),
      lanes.length > 0 ? JSON.stringify(lanes) : null,
      String(request?.slots ?? 0),
      request?.suspect ? "1" : "0",
      String(names.some(({ limits }) => limits.shared)),
      JSON.stringify(reading.resume)
    ])

    const report: Report = JSON.parse(rows[rows.length - 1][9] ?? "")
    const batches = decodeBatches(rows, report)
    if (batches.length > 0) rounds.set(queue, round + 1)
    reading.update(report)
    for (const woken of new Set(report.woken)) signals.send({ topic: "jobs", subject: woken })
    for (const id of report.told ?? []) signals.send({ topic: "journal", subject: id })
    // A claim that began at a bookmark may have missed something.
    const dueIn = Math.min(report.dueIn ?? Infinity, reading.rewindsIn)
    const mismatches = new Map(
      Object.entries(report.discrepancies ?? {}).map(([n, mismatch]) => [positions[Number(n) - 1], mismatch])
    )
    endings.tell(settlements, mismatches)
    return {
      mismatches,
      batches,
      dueIn: dueIn === Infinity ? undefined : Math.max(dueIn, 0),
      suspectsWaiting: report.lanes.some((lane) => lane.suspects)
    }
  })
}
