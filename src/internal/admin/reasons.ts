/** Puts into words what a job is waiting for. Each rule matches one condition that a claim checks. */
import * as DateTime from "effect/DateTime"
import * as Num from "effect/Number"
import {
  aheadCounted,
  type Obstacles,
  type Relations,
  type Sample,
  type StoredJob,
  type Usage
} from "../store/admin.ts"
import type { Limits, Reason, Step, Worker } from "../store/adminModel.ts"
import { suspectAt } from "../store/constants.ts"
import { limitsOn } from "../store/limits.ts"
import { describeLimits, describeProcess, headline, numeral, plural } from "./words.ts"

export interface Facts extends Obstacles {
  readonly job: StoredJob
  readonly now: DateTime.Utc
  readonly paused: boolean
  /** The workers of every queue. */
  readonly workers: ReadonlyArray<Worker>
  /** The limits in force, with the override applied. */
  readonly limits: Limits
  readonly override: Limits
  readonly ordered: boolean
}

type Rule = (facts: Facts) => Reason | undefined

const reason = (kind: Reason["kind"], message: string, more?: Partial<Pick<Reason, "until" | "jobs">>): Reason => ({
  kind,
  message,
  until: null,
  jobs: [],
  ...more
})

const paused: Rule = ({ paused, job }) =>
  paused ? reason("paused", `The queue "${job.queue}" is paused, until someone resumes it.`) : undefined

const noWorker: Rule = ({ workers, job: { queue, name } }) => {
  const queues = workers.filter(({ jobs }) => jobs.some((job) => job.name === name)).map((pool) => pool.queue)
  if (queues.includes(queue)) return undefined
  if (queues.length > 0) {
    return reason("no-worker", `No live worker handles "${name}" in the queue "${queue}", only in "${queues[0]}".`)
  }
  return workers.some((pool) => pool.queue === queue)
    ? reason("no-worker", `No live worker of the queue "${queue}" has a handler for "${name}".`)
    : reason("no-worker", `No live worker serves the queue "${queue}".`)
}

const version: Rule = ({ workers, job }) => {
  const versions = workers.flatMap(({ queue, jobs }) =>
    queue === job.queue ? jobs.filter(({ name }) => name === job.name) : []
  )
  const newest = Math.max(...versions.map((each) => each.version))
  return versions.length > 0 && newest < job.version
    ? reason("version", `It is of version ${job.version}, and no live worker runs a version above ${newest}.`)
    : undefined
}

const deadJobs: Rule = ({ deadJobs: { count, ids } }) =>
  count > 0
    ? reason(
        "dead-job",
        `It is held up by ${plural(count, "dead job")}. A retry runs that first; a purge lets its key go on, and cancels the jobs after it.`,
        { jobs: ids }
      )
    : undefined

const dependencies: Rule = ({ dependencies: { count, ids } }) =>
  count > 0 ? reason("dependencies", `It runs after ${plural(count, "job")} yet to end.`, { jobs: ids }) : undefined

const predecessor: Rule = ({ predecessor }) =>
  predecessor === null
    ? undefined
    : reason("predecessor", "It follows an earlier job of its dedupe key or schedule.", { jobs: [predecessor] })

const time: Rule = ({ job, now, returned }) => {
  if (!DateTime.isGreaterThan(job.at, now)) return undefined
  if (!returned) return reason("delay", "It was enqueued to run later.", { until: job.at })
  const last = job.errors.at(-1)
  const failure = last === undefined ? "" : ` Attempt ${last.attempt} failed: ${headline(last.message)}`
  return reason("backoff", `It is waiting to run again.${failure}`, { until: job.at })
}

const aheadIn = ({ ahead }: Facts, more = 0) =>
  ahead.count >= aheadCounted ? `at least ${plural(aheadCounted, "job")}` : plural(ahead.count + more, "job")

const keyOrder: Rule = (facts) => {
  const { job, ordered, key, ahead } = facts
  const [first] = [...key.running.ids, ...ahead.ids]
  if (!ordered || job.key === null || first === undefined) return undefined
  const message = `The key "${job.key}" runs in order, and has ${aheadIn(facts, key.running.count)} before this one.`
  return reason("key-order", message, { jobs: [first] })
}

const subjects = {
  name: {
    concurrency: "concurrency",
    throughput: "throughput",
    ...limitsOn.name
  },
  key: {
    concurrency: "key-concurrency",
    throughput: "key-throughput",
    ...limitsOn.key
  }
} as const

const limitsIn = ({ limits, override }: Facts, names: ReadonlyArray<keyof Limits>) => {
  const only = (all: Limits) => Object.fromEntries(names.map((name) => [name, all[name] ?? undefined]))
  return describeLimits(only(limits), only(override)).join(" and ")
}

/** The holds and limits on the job's whole name, or on its key. */
const reasonsOfUsage = (facts: Facts, subject: keyof typeof subjects): Array<Reason> => {
  const { concurrency, throughput, most, rates } = subjects[subject]
  const { running, heldUntil, opensAt }: Usage = facts[subject]
  const who = subject === "name" ? `"${facts.job.name}"` : `The key "${facts.job.key}"`
  const reasons: Array<Reason> = []
  if (heldUntil !== null) {
    reasons.push(
      reason("hold", `${who} is on hold, because a handler asked for that with a Nack.`, { until: heldUntil })
    )
  }
  if (running.count >= (facts.limits[most] ?? Infinity)) {
    const message = `${who} has ${numeral(running.count)} running, and its limit is ${limitsIn(facts, [most])}.`
    reasons.push(reason(concurrency, message, { jobs: running.ids }))
  }
  if (opensAt !== null) {
    reasons.push(reason(throughput, `${who} has used its throughput of ${limitsIn(facts, rates)}.`, { until: opensAt }))
  }
  return reasons
}

/** The reason for a job that waits only for a worker to claim it. */
const inLine = (facts: Facts): Reason => {
  const { job, workers, ahead, runningInQueue } = facts
  const slots = Num.sumAll(workers.map(({ queue, concurrency }) => (queue === job.queue ? concurrency : 0)))
  const line = ahead.count > 0 ? ` It is behind ${aheadIn(facts)} of its ${job.key === null ? "name" : "key"}.` : ""
  const suspect =
    job.crashes >= suspectAt ? " It has crashed before, and a process runs only one such job at a time." : ""
  const load = `The queue "${job.queue}" has ${plural(runningInQueue, "job")} running on ${plural(slots, "worker slot")}.`
  return runningInQueue >= slots
    ? reason("busy", `It needs a free worker. ${load}${line}${suspect}`)
    : reason("ready", `It is ready, and starts when a worker next claims.${line}${suspect}`)
}

export const reasonsOfWaiting = (facts: Facts): ReadonlyArray<Reason> => {
  const reasons = [
    ...[paused, deadJobs, noWorker, version, dependencies, predecessor, time, keyOrder].flatMap(
      (rule) => rule(facts) ?? []
    ),
    ...reasonsOfUsage(facts, "name"),
    ...reasonsOfUsage(facts, "key"),
    ...facts.fullBuckets.map(({ limit, key, opensAt }) =>
      reason("shared-limit", `The limit "${limit}" has no room${key === "" ? "" : ` for "${key}"`}.`, {
        until: opensAt
      })
    )
  ]
  return reasons.length > 0 ? reasons : [inLine(facts)]
}

const awaiting = ({ kind, name, at, job }: Step, isDead: boolean): Reason => {
  if (kind === "timer") return reason(kind, `It waits for the timer "${name}".`, { until: at })
  if (job === null) return reason("signal", `It waits for the signal "${name}".`)
  return isDead
    ? reason("dead-job", `Its child "${name}" is dead. It waits until that is retried and ends, or is purged.`, {
        jobs: [job]
      })
    : reason("child", `It waits for its child "${name}".`, { jobs: [job] })
}

/** A suspended run goes on when any one of its waits ends. `dead` has the ids of those children that are dead. */
export const reasonsOfSuspended = (
  facts: Facts,
  waits: ReadonlyArray<Step>,
  dead: ReadonlySet<string | null>
): ReadonlyArray<Reason> => [
  ...[paused, noWorker].flatMap((rule) => rule(facts) ?? []),
  ...waits
    .toSorted((a, b) => Number(dead.has(b.job)) - Number(dead.has(a.job)))
    .slice(0, 20)
    .map((step) => awaiting(step, dead.has(step.job)))
]

/** `worker` is null until one has reported the claim. Until then, any live worker of its name may have it. */
export const running = (job: StoredJob, worker: Relations["worker"], isServed: boolean): Reason => {
  const who = worker && `The worker ${describeProcess(worker)}`
  if (worker ? worker.lost : !isServed) {
    const next = job.cancelling ? "It ends as cancelled" : "It runs again"
    return reason(
      "no-worker",
      `${who ?? "The worker that claimed it"} has gone. ${next} once its lease ends and a worker is up.`
    )
  }
  return job.cancelling
    ? reason(
        "cancelling",
        `It has been cancelled, and its handler has yet to stop. ${who ?? "A worker"} still holds it.`
      )
    : reason("running", `${who ?? "A worker"} holds it, for attempt ${job.lastAttempt}.`)
}

export const ended = ({ state, error }: StoredJob): Reason =>
  state === "dead"
    ? reason("ended", `It stays dead until it is retried. It died of: ${headline(error ?? "")}`)
    : reason(
        "ended",
        state === "failed"
          ? `It has ended in failure: ${headline(error ?? "")}`
          : "It has ended, and waits for nothing."
      )

export const holding = ({ count, ids }: Sample): ReadonlyArray<Reason> =>
  count > 0
    ? [reason("holding", `It holds up ${plural(count, "job")} until it is retried or purged.`, { jobs: ids })]
    : []
