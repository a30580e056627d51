import type { State, Warning } from "../../../store/adminModel.ts"
import { numeral, plural, span } from "../../../admin/words.ts"
import type { JobCounts, Params, Status } from "../api.ts"
import { capital, Card, Empty, Heading, Notice, stateTones, total } from "../parts/basics.tsx"
import { go, link } from "../route.ts"
import { Charts } from "./Charts.tsx"
import { QueueAndJob } from "./Jobs.tsx"
import { Queues } from "./Queues.tsx"

const periods = [
  ["15", "15m"],
  ["60", "1h"],
  ["360", "6h"],
  ["1440", "24h"]
]

const Tiles = (props: { jobs: ReadonlyArray<JobCounts>; workers: number; filter: Params }) => {
  const { jobs, workers, filter } = props
  const oldest = Math.max(0, ...jobs.map(({ oldestWaitingMs }) => oldestWaitingMs ?? 0))
  const ready = total(jobs, "ready")
  const tiles: ReadonlyArray<[State, string]> = [
    ["waiting", ready > 0 ? `${numeral(ready)} ready, oldest ${span(oldest)}` : "none ready"],
    ["running", workers > 0 ? `on ${plural(workers, "worker")}` : "no live worker"],
    ["completed", "kept in history"],
    ["dead", total(jobs, "dead") > 0 ? "to retry or purge" : "nothing to fix"]
  ]
  return (
    <div class="tiles">
      {tiles.map(([state, detail]) => (
        <a key={state} class="card tile" href={link("jobs", { state, ...filter })}>
          <span class={`signal ${stateTones[state]}`}>{capital(state)}</span>
          <strong>{numeral(total(jobs, state))}</strong>
          <span class="muted">{detail}</span>
        </a>
      ))}
    </div>
  )
}

const pageOf: Partial<Record<Warning["kind"], string>> = {
  "lost-worker": "workers",
  schedule: "schedules",
  loop: "schedules",
  "no-host": "actors",
  hold: "limits"
}

const WarningLine = ({ kind, message, queue, name, waiting }: Warning) => {
  const state = waiting > 0 ? "waiting" : "running"
  const page = pageOf[kind]
  return (
    <p>
      {message}:{" "}
      <a href={page ? link(page) : link("jobs", { state, queue: queue ?? undefined, name: name ?? undefined })}>
        {waiting > 0 ? `${plural(waiting, "job")} waiting` : `see ${page ?? "jobs"}`}
      </a>
    </p>
  )
}

const warningsShown = 5

const Warnings = ({ warnings }: Pick<Status, "warnings">) => {
  const lines = warnings.map((warning, index) => <WarningLine key={index} {...warning} />)
  if (lines.length === 0) return null
  return (
    <Notice tone="warn">
      {lines.slice(0, warningsShown)}
      {lines.length > warningsShown && (
        <details>
          <summary>{lines.length - warningsShown} more</summary>
          {lines.slice(warningsShown)}
        </details>
      )}
    </Notice>
  )
}

const Welcome = ({ status }: { status: Status }) => (
  <>
    <Heading title="Overview" about="There are no jobs and no live workers." />
    <Warnings warnings={status.warnings} />
    <Card>
      <Empty icon="pulse" title="No queues yet">
        A queue appears here with its first job or worker. Try <code>millrace push NAME</code>, then{" "}
        <code>millrace run</code>.
      </Empty>
    </Card>
  </>
)

export const Overview = ({ status, params }: { status: Status; params: Params }) => {
  if (status.queues.length === 0) return <Welcome status={status} />
  const filter = { queue: params.queue || undefined, name: params.name || undefined }
  const [minutes] = periods.find(([value]) => value === params.minutes) ?? periods[0]
  const queues = status.queues
    .map((queue) => ({ ...queue, jobs: queue.jobs.filter(({ name }) => name === (filter.name ?? name)) }))
    .filter(({ name, jobs }) => name === (filter.queue ?? name) && (jobs.length > 0 || !filter.name))
  const jobs = queues.flatMap((queue) => queue.jobs)
  const workers = filter.name ? total(jobs, "workers") : filter.queue ? total(queues, "workers") : status.workers
  return (
    <>
      <Heading title="Overview" about={`${plural(queues.length, "queue")}, ${plural(workers, "worker")}`}>
        <QueueAndJob status={status} filter={filter} change={(next) => go("", { ...filter, minutes, ...next })} />
        <nav class="segments" aria-label="Period of the charts">
          {periods.map(([value, label]) => (
            <a key={value} href={link("", { ...filter, minutes: value })} aria-current={value === minutes}>
              {label}
            </a>
          ))}
        </nav>
      </Heading>
      <Warnings warnings={status.warnings} />
      <Tiles jobs={jobs} workers={workers} filter={filter} />
      <Charts filter={{ ...filter, minutes }} />
      <Card>
        <Queues queues={queues} />
      </Card>
    </>
  )
}
