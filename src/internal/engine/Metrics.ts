/** Counts what the jobs of a run do: as Effect metrics, and as the activity that the dashboard charts. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import { type Histogram, record } from "../store/histogram.ts"
import type { Activity, Outcome } from "../store/model.ts"
import { type Alarm, makeAlarm } from "../util/alarm.ts"
import type { SettledAs } from "./attempt/execute.ts"

const boundaries = [0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1800]

const attemptsOf = (attributes: Metric.Metric.Attributes): Metric.Counter<number> =>
  Metric.counter("millrace_attempts_total", {
    description: "Attempts that have ended, by outcome",
    incremental: true,
    attributes
  })

const metricsOf = (attributes: Metric.Metric.Attributes) => ({
  running: Metric.gauge("millrace_handlers_running", { description: "Handlers running in this process", attributes }),
  durations: Metric.histogram("millrace_handler_duration_seconds", {
    description: "How long a handler ran",
    boundaries,
    attributes
  }),
  waits: Metric.histogram("millrace_job_wait_seconds", {
    description: "How long a job was due before its claim",
    boundaries,
    attributes
  })
})

const labels = {
  Completed: "completed",
  Retry: "retried",
  Nack: "nacked",
  Dead: "dead",
  Crashed: "crashed",
  Ended: "failed",
  Suspended: "suspended",
  Released: "released"
} as const

type Label = (typeof labels)[Outcome["_tag"]] | "cancelled" | "lost"

/** The counters of one job name. */
export interface JobMetrics {
  readonly handlersRunning: (change: number) => void
  readonly handlerEnded: (millis: number) => void
  readonly jobStarted: (waited: number) => void
  readonly jobClosed: (settledAs: SettledAs, outcome: Outcome | undefined) => void
}

interface Service {
  readonly forJob: (queue: string, name: string) => JobMetrics
  /** The activity since the last call. */
  readonly take: () => Array<Activity>
  /** Rings when there is activity again after a `take`. */
  readonly alarm: Alarm
}

type Counting = { -readonly [K in keyof Activity]: Activity[K] } & { waits: Histogram; runs: Histogram }

const make = Effect.map(Effect.context<never>(), (services): Service => {
  // Every update looks both of these up, which is quickest in a context that holds nothing else.
  const context = Context.make(Metric.MetricRegistry, Context.get(services, Metric.MetricRegistry)).pipe(
    Context.add(Metric.CurrentMetricAttributes, Context.get(services, Metric.CurrentMetricAttributes))
  )
  const alarm = makeAlarm()
  let recent = new Map<JobMetrics, Counting>()

  const forJob = (queue: string, name: string): JobMetrics => {
    // Prometheus gives every series a label `job` of its own, the name of the scrape.
    const attributes = { queue, job_name: name }
    const { running, durations, waits } = metricsOf(attributes)
    const counters: Partial<Record<Label, Metric.Metric<number, unknown>>> = {}

    const activity = () => {
      let entry = recent.get(metrics)
      if (entry === undefined) {
        entry = { queue, name, started: 0, waited: 0, completed: 0, retried: 0, dead: 0, waits: {}, runs: {} }
        recent.set(metrics, entry)
        alarm.ring()
      }
      return entry
    }
    const metrics: JobMetrics = {
      handlersRunning: (change) => running.modifyUnsafe(change, context),
      handlerEnded: (millis) => {
        record(activity().runs, millis)
        durations.updateUnsafe(millis / 1000, context)
      },
      jobStarted: (waited) => {
        const entry = activity()
        entry.started++
        entry.waited += waited
        record(entry.waits, waited)
        waits.updateUnsafe(waited / 1000, context)
      },
      jobClosed: (settledAs, outcome) => {
        const label = settledAs === "waiting" ? labels[outcome?._tag ?? "Released"] : settledAs
        if (label === "completed" || label === "retried" || label === "dead") activity()[label]++
        counters[label] ??= attemptsOf({ ...attributes, outcome: label })
        counters[label].updateUnsafe(1, context)
      }
    }
    return metrics
  }

  return {
    forJob,
    alarm,
    take: () => {
      const taken = [...recent.values()]
      recent = new Map()
      return taken
    }
  }
})

export class Metrics extends Context.Service<Metrics, Service>()("millrace/engine/Metrics") {
  static readonly make = make
}
