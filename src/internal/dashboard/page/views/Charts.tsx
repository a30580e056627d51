import { numeral, span } from "../../../admin/words.ts"
import { type Activity, withParams } from "../api.ts"
import { useLive } from "../live.ts"
import { compact, total } from "../parts/basics.tsx"
import { Chart } from "../parts/Chart.tsx"

const rateSteps = [0.01, 0.1, 1, 10, 100, 1000, 1e4, 1e5, 1e6, 1e7].flatMap((step) => [step, 2 * step, 5 * step])
const timeSteps = [
  ...[1, 10, 100].flatMap((step) => [step, 2 * step, 5 * step]),
  ...[1000, 60_000].flatMap((unit) => [1, 2, 5, 10, 30].map((n) => n * unit)),
  ...[1, 2, 6, 12, 24, 72, 240, 720, 2400].map((hours) => hours * 3_600_000)
]

export const Charts = ({ minutes, queue }: { minutes: string; queue: string | undefined }) => {
  const { data } = useLive<Activity>(withParams("/activity", { minutes, queue }), 5000)
  const { points = [], stepSeconds = 60 } = data ?? {}
  const times = points.map(({ at }) => Date.parse(at) / 1000)
  const perMinute = (field: "completed" | "retried" | "dead") => points.map((at) => (at[field] * 60) / stepSeconds)
  const waits = points.flatMap(({ waitMs }) => waitMs ?? [])
  return (
    <div class="charts">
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
      <Chart
        title="Waiting time"
        summary={`Mean from due to started${waits.length > 0 ? ` · peak ${span(Math.max(...waits))}` : ""}`}
        times={times}
        lines={[{ label: "wait", tone: "info", values: points.map(({ waitMs }) => waitMs) }]}
        format={span}
        steps={timeSteps}
      />
    </div>
  )
}
