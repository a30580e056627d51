/** Gauges of what the store holds, for any one process to export. */
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import type { Status } from "../store/adminModel.ts"

const descriptions = {
  millrace_jobs_waiting: "Jobs that wait, by stage",
  millrace_jobs_dead: "Jobs in the dead-letter queue",
  millrace_oldest_waiting_seconds: "How long the oldest ready job has been due"
}

type Reading = readonly [name: keyof typeof descriptions, attributes: Record<string, string>, value: number]

const readingsOf = ({ queues }: Status): Array<Reading> =>
  queues.flatMap(({ name: queue, jobs }) =>
    jobs.flatMap((job): Array<Reading> => {
      const attributes = { queue, job_name: job.name }
      return [
        ...(["ready", "delayed", "blocked"] as const).map((stage): Reading => [
          "millrace_jobs_waiting",
          { ...attributes, stage },
          job[stage]
        ]),
        ["millrace_jobs_dead", attributes, job.dead],
        ["millrace_oldest_waiting_seconds", attributes, (job.oldestWaitingMs ?? 0) / 1000]
      ]
    })
  )

/** Returns a function that sets the gauges. Those of a job name that has gone from the status fall to 0. */
export const makeGauges = (): ((status: Status) => Effect.Effect<void>) => {
  let before: ReadonlyArray<Reading> = []
  return (status) => {
    const cleared = before.map(([name, attributes]): Reading => [name, attributes, 0])
    before = readingsOf(status)
    const readings = new Map([...cleared, ...before].map((reading) => [JSON.stringify(reading.slice(0, 2)), reading]))
    return Effect.forEach(
      readings.values(),
      ([name, attributes, value]) =>
        Metric.update(Metric.gauge(name, { description: descriptions[name], attributes }), value),
      { discard: true }
    )
  }
}
