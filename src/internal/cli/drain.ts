/** `run --drain`: when to stop, and what to say meanwhile and afterwards. */
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import * as Schedule from "effect/Schedule"
import { JobStore } from "../../JobStore.ts"
import { numeral } from "../admin/words.ts"
import type { ResolvedPool } from "../engine/config.ts"
import type { Backlog } from "../store/model.ts"

/** The live jobs, as this process sees them. */
interface Remainder {
  /** Ready, held by a limit, running or in backoff, and with a handler here. */
  readonly workable: number
  readonly delayed: number
  readonly blocked: number
  readonly paused: number
  readonly unhandled: number
}

const remainderOf = (backlog: ReadonlyArray<Backlog>, works: (row: Backlog) => boolean): Remainder => {
  const left = { workable: 0, delayed: 0, blocked: 0, paused: 0, unhandled: 0 }
  for (const row of backlog) {
    const { ready, running, backoff, delayed, blocked } = row
    if (!works(row)) {
      left.unhandled += ready + running + backoff + delayed + blocked
    } else if (row.paused) {
      left.workable += running
      left.paused += ready + backoff + delayed + blocked
    } else {
      left.workable += ready + running + backoff
      left.delayed += delayed
      left.blocked += blocked
    }
  }
  return left
}

const remainder = (resolved: ReadonlyArray<ResolvedPool>) => {
  const works = (row: Backlog) =>
    resolved.some(
      ({ queue, handlers }) => queue === row.queue && handlers.some(({ config }) => config.name === row.name)
    )
  return JobStore.use((store) => Effect.map(store.worker.backlog, (backlog) => remainderOf(backlog, works)))
}

/** How this process's attempts have ended. */
const attemptTotals = Effect.map(Metric.snapshot, (metrics) => {
  const totals = { completed: 0, retried: 0, dead: 0 }
  for (const { id, attributes, state } of metrics) {
    const outcome = attributes?.outcome
    if (id !== "millrace_attempts_total" || !("count" in state)) continue
    if (outcome === "completed" || outcome === "retried" || outcome === "dead") totals[outcome] += Number(state.count)
  }
  return totals
})

const inWords = (counts: Record<string, number>): string =>
  Object.entries(counts)
    .map(([label, n]) => `${numeral(n)} ${label}`)
    .join(", ")

const logEveryMs = 5_000

/** Ends when no job is left that these pools can work. Progress is one live line, or else a log entry now and then. */
export const untilDrained = Effect.fnUntraced(function* (resolved: ReadonlyArray<ResolvedPool>, live: boolean) {
  let loggedAt = performance.now()
  const count = Effect.retry(remainder(resolved), {
    while: (error) => error.retryable,
    schedule: Schedule.spaced(1000)
  })
  while (true) {
    const [took, { workable }] = yield* Effect.timed(count)
    if (workable === 0) return
    const progress = { ...(yield* attemptTotals), left: workable }
    if (live) {
      process.stdout.write(`\r\x1b[K${inWords(progress)}`)
    } else if (performance.now() - loggedAt >= logEveryMs) {
      loggedAt = performance.now()
      yield* Effect.annotateLogs(Effect.logInfo("Draining"), progress)
    }
    // Counting reads every live job, so the pause is ten times as long as the count took.
    yield* Effect.sleep(Math.max(100, 10 * Math.min(Duration.toMillis(took), 500)))
  }
})

export const reportDrain = Effect.fnUntraced(function* (resolved: ReadonlyArray<ResolvedPool>, readable: boolean) {
  const done = yield* attemptTotals
  const { workable, ...left } = yield* remainder(resolved)
  const labelled = Object.entries({
    "still to run": workable,
    delayed: left.delayed,
    "waiting for other jobs": left.blocked,
    "in paused queues": left.paused,
    "with no handler here": left.unhandled
  }).filter(([, n]) => n > 0)
  const message = `Done: ${inWords(done)}. Left: ${inWords(Object.fromEntries(labelled)) || "nothing"}`
  yield* Effect.annotateLogs(Effect.logInfo(message), readable ? {} : { ...done, left: { workable, ...left } })
})
