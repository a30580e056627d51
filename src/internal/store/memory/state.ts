/** Everything that the memory store holds. Its operations are synchronous functions of this, and so are atomic. */
import type * as Clock from "effect/Clock"
import { presenceLasts } from "../constants.ts"
import type { Entry } from "../journal.ts"
import type { BucketLimits, Limits } from "../limits.ts"
import type { ListedMessage, NewMessage } from "../mailbox.ts"
import type { Activity, Ending, Failure, JobState, Json, LivePool, LogLine, StoredPayload } from "../model.ts"
import type { Declaration, Handover, LoopLease, Skip, StoredSchedule } from "../recurring.ts"
import { makeLocalSignals, type Signals } from "../signals.ts"
import type { Transactions } from "../transactions.ts"
import { SortedList } from "./sortedList.ts"

export interface Row {
  readonly id: number
  queue: string
  readonly name: string
  readonly dedupeKey: string | undefined
  enqueuedAt: number
  /** The schedule that it is a tick of. */
  schedule: string | undefined
  state: JobState
  /** While it is waiting. */
  stage: "ready" | "delayed" | "blocked"
  payload: Json
  trace: string | undefined
  key: string | undefined
  ordered: boolean
  version: number | undefined
  /** Its key under each shared limit. While it runs, it has every limit that it counts against. */
  buckets: Readonly<Record<string, string>> | undefined
  tags: ReadonlyArray<string>
  /** Its own, or else the store's. */
  retention: number
  keepFor: number | undefined
  progress: Json
  logs: ReadonlyArray<LogLine>
  /** Its order within its key; 0 once it has started. */
  place: number
  priority: number
  runAt: number
  attempts: number
  crashes: number
  errors: ReadonlyArray<Failure & { readonly attempt: number; readonly at: number }>
  /** The claim that holds it, or that last settled it. */
  token: string | undefined
  startedAt: number | undefined
  leaseUntil: number
  cancelled: boolean
  finishedAt: number | undefined
  result: Json
  reason: string | undefined
  /** The jobs that it was enqueued after or has started as children, by rising id. */
  needs: Array<Dependency>
  pending: number
  journal: Journal | undefined
  /** The entries that it waits for, while it is suspended. */
  waits: ReadonlyArray<string> | undefined
  /** The key that it was started with as a run. */
  runKey: string | undefined
  dependants: Array<{ readonly job: Row; readonly dependency: Dependency }>
}

/** By name, oldest first. `failed` is unset unless the run wrote the entry itself. `child` is the job whose ending it holds. */
export type Journal = Map<string, Entry & { readonly failed?: boolean; readonly child?: number }>

export type MessageRow = NewMessage & { -readonly [Field in keyof ListedMessage]: ListedMessage[Field] }

export interface Dependency {
  readonly id: number
  /** False where the job only queues behind the other. */
  readonly listed: boolean
  readonly mustComplete: boolean
  /** The outcome goes to the dependant's journal, under this name. */
  readonly entry?: string
  outcome: (Ending & StoredPayload) | undefined
}

/** The waiting jobs of one name in one queue that a claim may look at. */
export interface WaitingJobs {
  readonly ready: SortedList<Row>
  readonly suspects: SortedList<Row>
  readonly byKey: Map<string, SortedList<Row>>
  readonly keys: SortedList<string>
  lastKey: string | undefined
}

export interface Schedule extends Declaration {
  /** Unset if code declares it. */
  stored?: Pick<StoredSchedule, "template" | "catchUp" | "overlap">
  cursor: number
  nextAt: number | undefined
  lastJobId: string | undefined
  handover: Handover | undefined
  /** Its ticks that may be live, or dead. */
  readonly ticks: Set<Row>
  runRequested: boolean
  skipped: number
  skips: ReadonlyArray<Skip>
}

/** The job names that have found a bucket full, by queue and name, oldest first. */
export type Contenders = Map<string, { readonly queue: string; offeredUntil?: number }>

export interface State {
  readonly now: () => number
  readonly retention: number
  readonly signals: Signals
  readonly transactions: Transactions
  /** Whether a pool can die without leaving, as when several processes are simulated. */
  readonly shared: boolean
  /** Maintenance is asked to run by this time, at which a lease may end. */
  leaseDueAt: number
  lastId: number
  lastToken: number
  readonly jobs: Map<string, Row>
  /** An id that a transaction was given, to that of the job which took its dedupe key before it committed. */
  readonly merged: Map<string, string>
  /** By queue and name. */
  readonly lanes: Map<string, WaitingJobs>
  /** By queue. */
  readonly delayed: Map<string, SortedList<Row>>
  readonly running: Set<Row>
  /** Completed and cancelled jobs, oldest first, by their retention. */
  readonly history: Map<number, Set<Row>>
  /** By name and dedupe key: the completed job that a newcomer still counts as a duplicate of. */
  readonly keptKeys: Map<string, { readonly id: number; readonly until: number }>
  /** By name and dedupe key: the live job and, if it is running, its successor. */
  readonly dedupe: Map<string, Array<Row>>
  /** By name and key: the dead jobs that hold an ordered key. */
  readonly deadHolders: Map<string, Set<Row>>
  /** By name and key: the job id of each run, and the journal of one that has not started. */
  readonly runs: Map<string, { readonly id: number; readonly at: number; readonly journal: Journal }>
  /** The next three are by name, by name and key, or by a line break and a bucket. */
  readonly runningCount: Map<string, number>
  readonly holds: Map<string, number>
  readonly starts: Map<string, Array<number>>
  /** The next two are by bucket. */
  readonly buckets: Map<string, BucketLimits>
  readonly contenders: Map<string, Contenders>
  /** By queue and name: each that a worker has declared, with the present name if the job has left it. */
  readonly declared: Map<string, { readonly queue: string; readonly name: string; readonly root: string | undefined }>
  /** Since when, by queue. */
  readonly pauses: Map<string, number>
  readonly overrides: Map<string, Limits>
  readonly workers: Map<string, LivePool & { readonly startedAt: number; readonly seenAt: number }>
  /** By bucket, queue and name, oldest first. */
  readonly activity: Map<string, Activity & { readonly at: number }>
  readonly schedules: Map<string, Schedule>
  /** The stored schedules by job, in the order that they are due. */
  readonly dueSchedules: Map<string, SortedList<Schedule>>
  /** By name and slot. */
  readonly loops: Map<string, LoopLease & { readonly until: number }>
  /** By actor: its messages, oldest first. */
  readonly mailboxes: Map<string, Array<MessageRow>>
  /** By queue: the claims that found something, which rotates the name that goes first. */
  readonly rounds: Map<string, number>
}

export const makeState = (
  clock: Clock.Clock,
  retention: number,
  transactions: Transactions,
  shared: boolean
): State => ({
  shared,
  transactions,
  now: () => clock.currentTimeMillisUnsafe(),
  retention,
  signals: makeLocalSignals(),
  leaseDueAt: Infinity,
  lastId: 0,
  lastToken: 0,
  jobs: new Map(),
  merged: new Map(),
  lanes: new Map(),
  delayed: new Map(),
  running: new Set(),
  history: new Map(),
  keptKeys: new Map(),
  dedupe: new Map(),
  deadHolders: new Map(),
  runs: new Map(),
  runningCount: new Map(),
  holds: new Map(),
  starts: new Map(),
  buckets: new Map(),
  contenders: new Map(),
  declared: new Map(),
  pauses: new Map(),
  overrides: new Map(),
  workers: new Map(),
  activity: new Map(),
  schedules: new Map(),
  dueSchedules: new Map(),
  loops: new Map(),
  mailboxes: new Map(),
  rounds: new Map()
})

/** A map key of one or two parts. The first is a name, which cannot hold a line break. */
export const keyOf = (first: string, second?: string | number): string =>
  second === undefined ? first : `${first}\n${second}`

export const getOrAdd = <K, V>(map: Map<K, V>, key: K, make: () => V): V => {
  const value = map.get(key) ?? make()
  map.set(key, value)
  return value
}

export const byAge = (a: Row, b: Row): number => a.priority - b.priority || a.runAt - b.runAt || a.id - b.id

export const waitingOf = (state: State, queue: string, name: string): WaitingJobs =>
  getOrAdd(state.lanes, keyOf(queue, name), () => ({
    ready: new SortedList(byAge),
    suspects: new SortedList<Row>((a, b) => a.id - b.id),
    byKey: new Map(),
    keys: new SortedList<string>((a, b) => (a < b ? -1 : a > b ? 1 : 0)),
    lastKey: undefined
  }))

export const delayedIn = (state: State, queue: string): SortedList<Row> =>
  getOrAdd(state.delayed, queue, () => new SortedList((a, b) => a.runAt - b.runAt || a.id - b.id))

/** The job that does the work of an id which an enqueue returned. */
export const jobFor = ({ jobs, merged }: State, id: string): Row | undefined => jobs.get(merged.get(id) ?? id)

export const isLive = (row: Row | undefined): boolean => row?.state === "waiting" || row?.state === "running"

export const liveWorkers = ({ workers, shared, now }: State) =>
  [...workers.values()].filter(({ seenAt }) => !shared || seenAt > now() - presenceLasts)

/** The name whose limits and order a job is under, if it has other names or queues. */
export const rootOf = ({ declared }: State, name: string): string | undefined => {
  for (const each of declared.values())
    if (each.root !== undefined && (each.name === name || each.root === name)) return each.root
  return undefined
}
