import { numeral, span } from "../../../admin/words.ts"
import { type Activity, type Params, withParams } from "../api.ts"
import { useLive } from "../live.ts"
import { compact, Loaded, total } from "../parts/basics.tsx"
import { Chart } from "../parts/Chart.tsx"

const rateSteps = [0.01, 0.1, 1, 10, 100, 1000, 1e4, 1e5, 1e6, 1e7].flatMap((step) => [step, 2 * step, 5 * step])
const timeSteps = [
  ...[1, 10, 100].flatMap((step) => [step, 2 * step, 5 * step]),
  ...[1000, 60_000].flatMap((unit) => [1, 2, 5, 10, 30].map((n) => n * unit)),
  ...[1, 2, 6, 12, 24, 72, 240, 720, 2400].map((hours) => hours * 3_600_000)
]

const percentiles = [
  { label: "p50", tone: "info" },
  { label: "p95", tone: "warn" }
] as const

const Plots = ({ activity, isOneJob }: { activity: Activity; isOneJob: boolean }) => {
  const { points, stepSeconds } = activity
  const times = points.map(({ at }) => Date.parse(at) / 1000)
  const perMinute = (field: "completed" | "retried" | "dead") => points.map((at) => (at[field] * 60) / stepSeconds)
  const waits = points.flatMap(({ waitMs }) => waitMs ?? [])
  const durations = (title: string, field: "wait" | "run", overall = activity[field]) => (
    <Chart
      key={field}
      title={title}
      summary={overall ? `p50 ${span(overall.p50)} · p95 ${span(overall.p95)}` : "No job in this period"}
      times={times}
      lines={percentiles.map((line) => ({ ...line, values: points.map((at) => at[field]?.[line.label] ?? null) }))}
      format={span}
      steps={timeSteps}
    />
  )
  return (
    <div class={isOneJob ? "charts four" : "charts"}>
      <Chart
        title="Throughput"
        summary={`Jobs a minute · ${numeral(total(points, "completed"))} completed`}
        times={times}
        lines={[{ label: "a minute", tone: "good", values: perMinute("completed") }]}
        format={compact}
        steps={rateSteps}
      />
      <Chart
        title="Failures"
        summary={`Jobs a minute · ${numeral(total(points, "retried"))} retried, ${numeral(total(points, "dead"))} dead`}
        times={times}
        lines={[
          { label: "retried", tone: "warn", values: perMinute("retried") },
          { label: "dead", tone: "bad", values: perMinute("dead") }
        ]}
        format={compact}
        steps={rateSteps}
      />
      {isOneJob ? (
        [durations("Waiting time", "wait"), durations("Run time", "run")]
      ) : (
        <Chart
          title="Waiting time"
          summary={`Mean from due to started${waits.length > 0 ? ` · peak ${span(Math.max(...waits))}` : ""}`}
          times={times}
          lines={[{ label: "wait", tone: "info", values: points.map(({ waitMs }) => waitMs) }]}
          format={span}
          steps={timeSteps}
        />
      )}
    </div>
  )
}

/** With a job's name in the filter, it has that job's percentiles too. */
export const Charts = ({ filter }: { filter: Params }) => (
  <Loaded live={useLive<Activity>(withParams("/activity", filter), { every: 5000 })}>
    {(activity) => <Plots activity={activity} isOneJob={filter.name !== undefined} />}
  </Loaded>
)
