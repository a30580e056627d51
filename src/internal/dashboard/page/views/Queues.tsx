import type { State } from "../../../store/adminModel.ts"
import { describeLimits, limitProblem, numeral, span } from "../../../admin/words.ts"
import { limitNames, limitUnits } from "../../../store/limits.ts"
import { type JobCounts, type Queue, request } from "../api.ts"
import { Dialog, Opener } from "../parts/actions.tsx"
import { Badge, capital, Dash } from "../parts/basics.tsx"
import { PauseButton } from "../parts/changes.tsx"
import { Field, type Fields } from "../parts/inputs.tsx"
import { type Column, Table } from "../parts/Table.tsx"
import { link } from "../route.ts"

/** A queue, or one of its jobs. */
interface Row {
  readonly queue: Queue
  readonly job?: JobCounts
}

const toLimit = (text: string) =>
  text === "" ? undefined : text === "none" ? null : /^\d+$/.test(text) ? Number(text) : NaN

const LimitsButton = ({ job }: { job: JobCounts }) => {
  const save = async (field: Fields) => {
    const given = limitNames.filter((name) => field(name) !== "").map((name) => [name, toLimit(field(name))])
    await request("PUT", "/limits", { name: job.name, override: Object.fromEntries(given) })
    return given.length > 0 ? `Overrode the limits of ${job.name}.` : `${job.name} has its own limits again.`
  }
  return (
    <Opener label="Limits" name={`Limits of ${job.name}`} icon="sliders" look="plain">
      {(close) => (
        <Dialog title={`Limits of ${job.name}`} submit="Save" run={save} onClose={close}>
          <p>A number, or “none”, overrides the job's own limit on every worker. Empty a field to go back.</p>
          <div class="fields">
            {limitNames.map((name) => (
              <Field
                key={name}
                name={name}
                label={capital(limitUnits[name])}
                initial={job.override[name] === null ? "none" : job.override[name]?.toString()}
                hint={job.limits[name]?.toString() ?? "none"}
                check={(text) => limitProblem(job, name, toLimit(text))}
              />
            ))}
          </div>
        </Dialog>
      )}
    </Opener>
  )
}

const Name = ({ queue, job }: Row) => (
  <div class="name">
    <a href={link("jobs", { queue: queue.name, name: job?.name })}>{(job ?? queue).name}</a>
    {job === undefined && queue.paused && <Badge tone="warn">Paused</Badge>}
    {job && job.workers === 0 && job.waiting + job.running > 0 && <Badge tone="bad">No worker</Badge>}
    {job && job.failed > 0 && <Badge tone="bad">{numeral(job.failed)} failed</Badge>}
    {job && job.heldByDead > 0 && <Badge tone="bad">{numeral(job.heldByDead)} held up by a dead job</Badge>}
    {job && <span class="muted small">{describeLimits(job.limits, job.override).join(" · ")}</span>}
  </div>
)

const countColumn = (state: State): Column<Row> => ({
  label: capital(state),
  kind: "number",
  cell: ({ queue, job }) => {
    const count = (job ?? queue)[state]
    if (count === 0) return <span class="faint">0</span>
    return (
      <a class={state === "dead" ? "error" : ""} href={link("jobs", { state, queue: queue.name, name: job?.name })}>
        {numeral(count)}
      </a>
    )
  }
})

const columns: ReadonlyArray<Column<Row>> = [
  { label: "Queue and job", kind: "wide", cell: (row) => <Name {...row} /> },
  ...(["waiting", "running", "completed", "dead"] as const).map(countColumn),
  {
    label: "Oldest",
    kind: "number",
    cell: ({ queue, job }) => {
      const { oldestWaitingMs } = job ?? queue
      return oldestWaitingMs === null ? <Dash /> : span(oldestWaitingMs)
    }
  },
  {
    label: "Actions",
    kind: "actions",
    cell: ({ queue, job }) =>
      job ? <LimitsButton job={job} /> : <PauseButton queue={queue.name} paused={queue.paused} />
  }
]

export const Queues = ({ queues }: { queues: ReadonlyArray<Queue> }) => (
  <Table
    columns={columns}
    rows={queues.flatMap((queue): Array<Row> => [{ queue }, ...queue.jobs.map((job) => ({ queue, job }))])}
    keyOf={({ queue, job }) => JSON.stringify([queue.name, job?.name])}
    classOf={({ job }) => (job ? "child" : "parent")}
  />
)
