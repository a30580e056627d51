/** The memory store's claim: one slot at a time, to whichever name is next in line. */
import { batchBytes, suspectAt } from "../constants.ts"
import { isThrottled, type Limits, slackUnder } from "../limits.ts"
import type { ClaimedBatch, ClaimedJob, ClaimRequest, NameRequest, SettleAndClaimResult } from "../model.ts"
import { keyRule, logStart, nameRule, roomUnder } from "./limits.ts"
import { byAge, delayedIn, keyOf, type Row, type State, type WaitingJobs, waitingOf } from "./state.ts"
import { detach, start, wait } from "./transitions.ts"

/** One name within one claim. */
interface NameProgress {
  readonly want: NameRequest
  readonly lane: WaitingJobs
  readonly limits: Limits
  readonly throttled: boolean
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
}

const promote = (state: State, queue: string): void => {
  const delayed = delayedIn(state, queue)
  for (let row = delayed.at(0); row !== undefined && row.runAt <= state.now(); row = delayed.at(0)) {
    detach(state, row)
    wait(state, row)
  }
}

/** The next job of the first key, going round from the last one served, that its limits let start. */
const nextKeyed = (claim: ClaimProgress, { want, lane, limits }: NameProgress): Row | undefined => {
  const first = lane.lastKey === undefined ? 0 : lane.keys.rank(lane.lastKey)
  for (let step = 0; step < lane.keys.size; step++) {
    const key = lane.keys.at((first + step) % lane.keys.size) ?? ""
    const [head] = lane.byKey.get(key)?.take(1, (row) => limits.ordered === true || row.stage === "ready") ?? []
    if (head?.stage !== "ready" || (head.crashes >= suspectAt && !claim.suspect)) continue
    if (limits.ordered && claim.state.deadHolders.has(keyOf(want.name, key))) continue
    const { room, opensAt } = roomUnder(claim.state, keyRule(want.name, key, limits))
    if (room > 0) return head
    claim.dueAt = Math.min(claim.dueAt, opensAt)
  }
  return undefined
}

const nextOf = (claim: ClaimProgress, bid: NameProgress): Row | undefined => {
  const { lane, want, limits } = bid
  const [suspect] = claim.suspect ? lane.suspects.take(1, (row) => row.key === undefined) : []
  const row = suspect ?? lane.ready.at(0) ?? nextKeyed(claim, bid)
  if (row === undefined) return undefined
  if (claim.bytes > batchBytes) {
    claim.dueAt = claim.state.now()
    return undefined
  }
  const { room, opensAt } = roomUnder(claim.state, nameRule(want.name, limits))
  claim.dueAt = Math.min(claim.dueAt, opensAt)
  return room > 0 ? row : undefined
}

const take = (claim: ClaimProgress, bid: NameProgress, row: Row): void => {
  const { state } = claim
  const token = (bid.token ??= String(++state.lastToken))
  start(state, row, token, bid.want.lease, bid.limits.ordered === true)
  logStart(state, nameRule(row.name, bid.limits))
  if (row.key !== undefined) {
    logStart(state, keyRule(row.name, row.key, bid.limits))
    bid.lane.lastKey = row.key
  }
  if (row.crashes >= suspectAt) claim.suspect = false
  const { key, priority, enqueuedAt, attempts, crashes, trace, payload } = row
  claim.bytes += payload?.length ?? 0
  const waited = state.now() - row.runAt
  bid.jobs.push({ id: String(row.id), token, key, priority, enqueuedAt, waited, attempts, crashes, trace, payload })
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
    const row = bid.slots < (bid.throttled ? bid.want.promptSlots : bid.want.slots) ? nextOf(claim, bid) : undefined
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
    suspect: request.suspect,
    dueAt: delayedIn(state, queue).at(0)?.runAt ?? Infinity
  }
  const bids = request.names.map((want, index): NameProgress => {
    const limits = { ...want.limits, ...state.overrides.get(want.name) }
    return {
      want,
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
