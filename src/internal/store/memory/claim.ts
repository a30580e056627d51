/** The memory store's claim: one slot at a time, to whichever name is next in line. */
import { batchBytes, offerLasts, suspectAt } from "../constants.ts"
import { isThrottled, type Limits, slackUnder } from "../limits.ts"
import type { ClaimedBatch, ClaimedJob, ClaimRequest, NameRequest, SettleAndClaimResult } from "../model.ts"
import {
  bucketRules,
  bucketsUnder,
  keyRule,
  logStart,
  nameRule,
  namesOf,
  overrideOf,
  roomUnder,
  type Rule
} from "./limits.ts"
import {
  byAge,
  type Contenders,
  delayedIn,
  getOrAdd,
  keyOf,
  rootOf,
  type Row,
  type State,
  type WaitingJobs,
  waitingOf
} from "./state.ts"
import { detach, start, wait } from "./transitions.ts"

/** One name within one claim. */
interface NameProgress {
  readonly requested: NameRequest
  readonly queue: string
  readonly names: ReadonlyArray<string>
  readonly lane: WaitingJobs
  readonly limits: Limits
  throttled: boolean
  readonly rotation: number
  readonly jobs: Array<ClaimedJob>
  slots: number
  token: string | undefined
}

interface ClaimProgress {
  readonly state: State
  /** Whether a suspect may still be taken. */
  suspect: boolean
  dueAt: number
  bytes: number
  /** By bucket and job name: whether that name is the first contender, which is decided once in a claim. */
  readonly isFirst: Map<string, boolean>
}

const promote = (state: State, queue: string): void => {
  const delayed = delayedIn(state, queue)
  for (let row = delayed.at(0); row !== undefined && row.runAt <= state.now(); row = delayed.at(0)) {
    detach(state, row)
    wait(state, row)
  }
}

const hasRoom = (claim: ClaimProgress, rule: Rule): boolean => {
  const { room, opensAt } = roomUnder(claim.state, rule)
  claim.dueAt = Math.min(claim.dueAt, opensAt)
  return room > 0
}

/** Room in a bucket is kept for a while for the name that has waited longest, so that no name starves another. */
const isFirstContender = (claim: ClaimProgress, own: string, line: Contenders): boolean => {
  const now = claim.state.now()
  for (const [name, first] of line) {
    if (name !== own && first.offeredUntil === undefined) {
      first.offeredUntil = now + offerLasts
      claim.state.signals.send({ topic: "jobs", subject: first.queue })
    }
    if (name !== own && Number(first.offeredUntil) > now) {
      claim.dueAt = Math.min(claim.dueAt, Number(first.offeredUntil))
      return false
    }
    line.delete(name)
    if (name === own) break
  }
  return true
}

/** Whether the pool can run the job's version, and all its buckets have room. */
const passesGates = (claim: ClaimProgress, { requested, queue, limits }: NameProgress, row: Row): boolean =>
  (row.version ?? 1) <= (requested.version ?? 1) &&
  (limits.shared === undefined ||
    bucketRules(claim.state, limits, row).every((rule) => {
      const [[bucket], own] = [rule.subjects, keyOf(queue, requested.name)]
      const line = getOrAdd(claim.state.contenders, bucket, (): Contenders => new Map())
      const passes =
        hasRoom(claim, rule) && getOrAdd(claim.isFirst, keyOf(own, bucket), () => isFirstContender(claim, own, line))
      if (!passes && !line.has(own)) line.set(own, { queue })
      if (line.size === 0) claim.state.contenders.delete(bucket)
      return passes
    }))

/** Whether its key has an earlier job under another of the job's names or queues, or a dead one that holds it. */
const isBehind = (state: State, { names }: NameProgress, head: Row): boolean =>
  names.some((name) => state.deadHolders.has(keyOf(name, head.key))) ||
  (rootOf(state, head.name) !== undefined &&
    [...state.declared].some(([lane, { name }]) => {
      const other =
        names.includes(name) &&
        state.lanes
          .get(lane)
          ?.byKey.get(head.key ?? "")
          ?.at(0)
      return other && (other.priority - head.priority || other.place - head.place) < 0
    }))

/** The next job of the first key, going round from the last one served, that its limits let start. */
const nextKeyed = (claim: ClaimProgress, progress: NameProgress): Row | undefined => {
  const { lane, limits, names } = progress
  const first = lane.lastKey === undefined ? 0 : lane.keys.rank(lane.lastKey)
  for (let step = 0; step < lane.keys.size; step++) {
    const key = lane.keys.at((first + step) % lane.keys.size) ?? ""
    const mayBeFirst = (row: Row) =>
      limits.ordered === true || (row.stage === "ready" && passesGates(claim, progress, row))
    const [head] = lane.byKey.get(key)?.take(1, mayBeFirst) ?? []
    if (head?.stage !== "ready" || (head.crashes >= suspectAt && !claim.suspect)) continue
    if (limits.ordered && isBehind(claim.state, progress, head)) continue
    if (hasRoom(claim, keyRule(names, key, limits)) && passesGates(claim, progress, head)) return head
  }
  return undefined
}

const nextOf = (claim: ClaimProgress, progress: NameProgress): Row | undefined => {
  const { lane, names, limits } = progress
  const mayStart = (row: Row) => row.key === undefined && passesGates(claim, progress, row)
  const [suspect] = claim.suspect ? lane.suspects.take(1, mayStart) : []
  const row = suspect ?? lane.ready.take(1, mayStart).at(0) ?? nextKeyed(claim, progress)
  if (row === undefined) return undefined
  if (claim.bytes > batchBytes) {
    claim.dueAt = claim.state.now()
    return undefined
  }
  return hasRoom(claim, nameRule(names, limits)) ? row : undefined
}

const take = (claim: ClaimProgress, progress: NameProgress, row: Row): void => {
  const { state } = claim
  const token = (progress.token ??= String(++state.lastToken))
  for (const rule of bucketRules(state, progress.limits, row)) {
    logStart(state, rule)
    progress.throttled ||= rule.windows.length > 0
  }
  if (progress.limits.shared) row.buckets = bucketsUnder(progress.limits, row)
  start(state, row, token, progress.requested.lease, progress.limits.ordered === true)
  logStart(state, nameRule(progress.names, progress.limits))
  if (row.key !== undefined) {
    logStart(state, keyRule(progress.names, row.key, progress.limits))
    progress.lane.lastKey = row.key
  }
  if (row.crashes >= suspectAt) claim.suspect = false
  const { key, priority, enqueuedAt, attempts, crashes, trace, payload, version } = row
  claim.bytes += payload?.length ?? 0
  const waited = state.now() - row.runAt
  progress.jobs.push({
    id: String(row.id),
    token,
    key,
    priority,
    enqueuedAt,
    waited,
    attempts,
    crashes,
    trace,
    payload,
    version
  })
}

/**
 * Priority comes first. Within one priority the names without keys form one line, oldest first, and that line takes
 * turns with each keyed name.
 */
const nextInLine = (
  claim: ClaimProgress,
  byName: ReadonlyArray<NameProgress>
): { progress: NameProgress; row: Row } | undefined => {
  const candidates = byName.flatMap((progress) => {
    const row =
      progress.slots <
      (progress.throttled || progress.limits.shared ? progress.requested.promptSlots : progress.requested.slots)
        ? nextOf(claim, progress)
        : undefined
    return row === undefined ? [] : [{ progress, row, served: progress.slots, rotation: progress.rotation }]
  })
  const unkeyed = candidates.filter(({ row }) => row.key === undefined).toSorted((a, b) => byAge(a.row, b.row))
  const line = unkeyed.slice(0, 1).map((candidate) => ({
    ...candidate,
    served: unkeyed.reduce((sum, { served }) => sum + served, 0),
    rotation: Math.min(...unkeyed.map(({ rotation }) => rotation))
  }))
  return [...line, ...candidates.filter(({ row }) => row.key !== undefined)].toSorted(
    (a, b) => a.row.priority - b.row.priority || a.served - b.served || a.rotation - b.rotation
  )[0]
}

const toBatch = ({ requested, token = "", jobs, limits, throttled }: NameProgress): ClaimedBatch => ({
  name: requested.name,
  token,
  jobs,
  limited: Object.values(limits).some((limit) => limit !== undefined && limit !== null),
  throttled,
  countedAfter: 0,
  slack: slackUnder(limits)
})

export const claimJobs = (
  state: State,
  queue: string,
  request: ClaimRequest | undefined
): Omit<SettleAndClaimResult, "mismatches"> => {
  if (request === undefined || state.pauses.has(queue)) return { batches: [], dueIn: undefined, suspectsWaiting: false }
  promote(state, queue)
  const round = state.rounds.get(queue) ?? 0
  const claim: ClaimProgress = {
    state,
    bytes: 0,
    isFirst: new Map(),
    suspect: request.suspect,
    dueAt: delayedIn(state, queue).at(0)?.runAt ?? Infinity
  }
  const byName = request.names.map((requested, index): NameProgress => {
    const names = namesOf(state, requested.name)
    const limits = { ...requested.limits, ...overrideOf(state, names) }
    return {
      requested,
      queue,
      names,
      lane: waitingOf(state, queue, requested.name),
      limits,
      throttled: isThrottled(limits),
      rotation: (index + round) % request.names.length,
      jobs: [],
      slots: 0,
      token: undefined
    }
  })
  const suspectsWaiting = byName.some(({ lane }) => lane.suspects.size > 0)

  for (let slot = 0; slot < request.slots; slot++) {
    const next = nextInLine(claim, byName)
    if (next === undefined) break
    const { progress } = next
    const full = ++progress.slots * progress.requested.batchSize
    let row: Row | undefined = next.row
    while (row !== undefined) {
      take(claim, progress, row)
      row = progress.jobs.length < full ? nextOf(claim, progress) : undefined
    }
  }

  const batches = byName.filter(({ jobs }) => jobs.length > 0).map(toBatch)
  if (batches.length > 0) state.rounds.set(queue, round + 1)
  return { batches, dueIn: claim.dueAt === Infinity ? undefined : claim.dueAt - state.now(), suspectsWaiting }
}
