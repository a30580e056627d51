/** Finds what will not get better until a person acts. */
import type { Hold, Loop, Status, Warning, Worker } from "../store/adminModel.ts"
import { describeProcess, headline, plural, relative } from "./words.ts"

interface Facts extends Pick<Status, "now" | "queues" | "actors"> {
  readonly lost: ReadonlyArray<Worker>
  readonly idleSchedules: ReadonlyArray<{ readonly queue: string; readonly name: string }>
  readonly loops: ReadonlyArray<Loop>
  readonly holds: ReadonlyArray<Hold>
}

type Rule = (facts: Facts) => ReadonlyArray<Warning>

const warning = (
  kind: Warning["kind"],
  message: string,
  { queue = null, name = null, waiting = 0 }: Partial<Warning> = {}
): Warning => ({ kind, message, queue, name, waiting })

/** How long the warning about a lost worker lasts, if another worker serves its queue. */
const warnOfLostFor = 5 * 60_000

const lostWorkers: Rule = ({ lost, queues, now: { epochMilliseconds: now } }) => {
  const isServed = (queue: string) => queues.some(({ name, workers }) => name === queue && workers > 0)
  const missed = lost.filter(({ queue, seenAt }) => !isServed(queue) || seenAt.epochMilliseconds > now - warnOfLostFor)
  if (missed.length === 0) return []
  const others = new Set(missed.map(describeProcess)).size - 1
  const seen = relative(missed[0].seenAt.epochMilliseconds, now)
  const more = others > 0 ? `, and ${plural(others, "other")} before it` : ""
  return [warning("lost-worker", `The worker ${describeProcess(missed[0])} is lost, last seen ${seen}${more}`)]
}

const jobsOf = ({ queues }: Facts) =>
  queues
    .flatMap(({ name: queue, jobs }) => jobs.map((job) => ({ ...job, queue })))
    .toSorted((a, b) => b.waiting - a.waiting)

const noWorker: Rule = (facts) =>
  jobsOf(facts)
    .filter(({ workers, ready, running }) => workers === 0 && ready + running > 0)
    .map((job) => {
      const left = job.running > 0 ? `, which has ${plural(job.running, "job")} still marked as running` : ""
      return warning("no-worker", `No live worker handles ${job.name}${left}`, job)
    })

const schedules: Rule = ({ idleSchedules }) =>
  idleSchedules.map((job) => warning("schedule", `No live worker fires a schedule of ${job.name}`, job))

const continuous: Rule = ({ loops }) =>
  loops.flatMap(({ name, queue, state, failure }) => {
    if (state === "running") return []
    const problem = {
      failing: `is failing: ${headline(failure?.message ?? "")}`,
      paused: "is paused",
      "no-worker": "has no worker"
    }[state]
    return warning("loop", `The continuous job ${name} ${problem}`, { queue, name })
  })

const noHost: Rule = ({ actors }) =>
  actors
    .filter(({ hosts, waiting }) => hosts === 0 && waiting > 0)
    .map(({ name, waiting }) =>
      warning("no-host", `No live host handles the actor ${name}, which has ${plural(waiting, "message")}`, { name })
    )

const deadJobs: Rule = (facts) =>
  jobsOf(facts)
    .filter(({ heldByDead }) => heldByDead > 0)
    .map((job) => warning("dead-job", `A dead job holds up ${job.name}`, { ...job, waiting: job.heldByDead }))

const paused: Rule = ({ queues }) =>
  queues
    .filter((queue) => queue.paused && queue.ready > 0)
    .map(({ name, waiting }) => warning("paused", `The queue ${name} is paused`, { queue: name, waiting }))

/** Warns only of holds on a whole name, since a hold on one key is normal. */
const held: Rule = ({ holds, now }) =>
  holds
    .filter(({ key }) => key === null)
    .map(({ name, until }) => {
      const ends = relative(until.epochMilliseconds, now.epochMilliseconds)
      return warning("hold", `A hold on ${name} ends ${ends}`, { name })
    })

export const warningsOf: Rule = (facts) =>
  [lostWorkers, noWorker, schedules, continuous, noHost, deadJobs, paused, held].flatMap((rule) => rule(facts))
