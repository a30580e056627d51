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
  readonly want: NameRequest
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
  /** By bucket and job name: whether it is that name's turn, which is decided once in a claim. */
  readonly turns: Map<string, boolean>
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
const hasTurn = (claim: ClaimProgress, own: string, line: Contenders): boolean => {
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
const passesGates = (claim: ClaimProgress, { want, queue, limits }: NameProgress, row: Row): boolean =>
  (row.version ?? 1) <= (want.version ?? 1) &&
  (limits.shared === undefined ||
    bucketRules(claim.state, limits, row).every((rule) => {
      const [[bucket], own] = [rule.subjects, keyOf(queue, want.name)]
      const line = getOrAdd(claim.state.contenders, bucket, (): Contenders => new Map())
      const passes = hasRoom(claim, rule) && getOrAdd(claim.turns, keyOf(own, bucket), () => hasTurn(claim, own, line))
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
const nextKeyed = (claim: ClaimProgress, bid: NameProgress): Row | undefined => {
  const { lane, limits, names } = bid
  const first = lane.lastKey === undefined ? 0 : lane.keys.rank(lane.lastKey)
  for (let step = 0; step < lane.keys.size; step++) {
    const key = lane.keys.at((first + step) % lane.keys.size) ?? ""
    const mayBeFirst = (row: Row) => limits.ordered === true || (row.stage === "ready" && passesGates(claim, bid, row))
    const [head] = lane.byKey.get(key)?.take(1, mayBeFirst) ?? []
    if (head?.stage !== "ready" || (head.crashes >= suspectAt && !claim.suspect)) continue
    if (limits.ordered && isBehind(claim.state, bid, head)) continue
    if (hasRoom(claim, keyRule(names, key, limits)) && passesGates(claim, bid, head)) return head
  }
  return undefined
}

const nextOf = (claim: ClaimProgress, bid: NameProgress): Row | undefined => {
  const { lane, names, limits } = bid
  const mayStart = (row: Row) => row.key === undefined && passesGates(claim, bid, row)
  const [suspect] = claim.suspect ? lane.suspects.take(1, mayStart) : []
  const row = suspect ?? lane.ready.take(1, mayStart).at(0) ?? nextKeyed(claim, bid)
  if (row === undefined) return undefined
  if (claim.bytes > batchBytes) {
    claim.dueAt = claim.state.now()
    return undefined
  }
  return hasRoom(claim, nameRule(names, limits)) ? row : undefined
}

const take = (claim: ClaimProgress, bid: NameProgress, row: Row): void => {
  const { state } = claim
  const token = (bid.token ??= String(++state.lastToken))
  for (const rule of bucketRules(state, bid.limits, row)) {
    logStart(state, rule)
    bid.throttled ||= rule.windows.length > 0
  }
  if (bid.limits.shared) row.buckets = bucketsUnder(bid.limits, row)
  start(state, row, token, bid.want.lease, bid.limits.ordered === true)
  logStart(state, nameRule(bid.names, bid.limits))
  if (row.key !== undefined) {
    logStart(state, keyRule(bid.names, row.key, bid.limits))
    bid.lane.lastKey = row.key
  }
  if (row.crashes >= suspectAt) claim.suspect = false
  const { key, priority, enqueuedAt, attempts, crashes, trace, payload, version } = row
  claim.bytes += payload?.length ?? 0
  const waited = state.now() - row.runAt
  bid.jobs.push({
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
  bids: ReadonlyArray<NameProgress>
): { bid: NameProgress; row: Row } | undefined => {
  const offers = bids.flatMap((bid) => {
    const row =
      bid.slots < (bid.throttled || bid.limits.shared ? bid.want.promptSlots : bid.want.slots)
        ? nextOf(claim, bid)
        : undefined
    return row === undefined ? [] : [{ bid, row, served: bid.slots, rotation: bid.rotation }]
  })
  const unkeyed = offers.filter(({ row }) => row.key === undefined).toSorted((a, b) => byAge(a.row, b.row))
  const line = unkeyed.slice(0, 1).map((offer) => ({
    ...offer,
    served: unkeyed.reduce((sum, { served }) => sum + served, 0),
    rotation: Math.min(...unkeyed.map(({ rotation }) => rotation))
  }))
  return [...line, ...offers.filter(({ row }) => row.key !== undefined)].toSorted(
    (a, b) => a.row.priority - b.row.priority || a.served - b.served || a.rotation - b.rotation
  )[0]
}

const toBatch = ({ want, token = "", jobs, limits, throttled }: NameProgress): ClaimedBatch => ({
  name: want.name,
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
    turns: new Map(),
    suspect: request.suspect,
    dueAt: delayedIn(state, queue).at(0)?.runAt ?? Infinity
  }
  const bids = request.names.map((want, index): NameProgress => {
    const names = namesOf(state, want.name)
    const limits = { ...want.limits, ...overrideOf(state, names) }
    return {
      want,
      queue,
      names,
      lane: waitingOf(state, queue, want.name),
      limits,
      throttled: isThrottled(limits),
      rotation: (index + round) % request.names.length,
      jobs: [],
      slots: 0,
      token: undefined
    }
  })
  const suspectsWaiting = bids.some(({ lane }) => lane.suspects.size > 0)

  for (let slot = 0; slot < request.slots; slot++) {
    const next = nextInLine(claim, bids)
    if (next === undefined) break
    const { bid } = next
    const full = ++bid.slots * bid.want.batchSize
    for (let row: Row | undefined = next.row; row; row = bid.jobs.length < full ? nextOf(claim, bid) : undefined) {
      take(claim, bid, row)
    }
  }

  const batches = bids.filter(({ jobs }) => jobs.length > 0).map(toBatch)
  if (batches.length > 0) state.rounds.set(queue, round + 1)
  return { batches, dueIn: claim.dueAt === Infinity ? undefined : claim.dueAt - state.now(), suspectsWaiting }
}
