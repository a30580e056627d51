import type { State } from "../../../store/adminModel.ts"
import { headline, numeral, timeLabels } from "../../../admin/words.ts"
import { type JobPage, type JobSummary, type Params, type Status, withParams } from "../api.ts"
import { useLive } from "../live.ts"
import {
  capital,
  Card,
  Choice,
  compact,
  Empty,
  Heading,
  Loaded,
  StateBadge,
  submitted,
  Time,
  total
} from "../parts/basics.tsx"
import { DeadButtons } from "../parts/changes.tsx"
import { Icon } from "../parts/Icon.tsx"
import { type Column, Table } from "../parts/Table.tsx"
import { go, link } from "../route.ts"

const tabs: ReadonlyArray<State> = ["waiting", "running", "completed", "failed", "cancelled", "dead"]

const columnsOf = (state: State | undefined): ReadonlyArray<Column<JobSummary>> => [
  {
    label: "Job",
    kind: "lead",
    cell: ({ id, name }) => (
      <a href={link("jobs", { id })}>
        {name} <span class="mono muted">#{id}</span>
      </a>
    )
  },
  { label: "State", cell: (job) => <StateBadge job={job} /> },
  { label: "Queue", cell: ({ queue }) => <span class="clip short">{queue}</span> },
  {
    label: "Payload",
    kind: "wide",
    cell: ({ preview, error }) => (
      <>
        <span class="clip mono muted">{preview}</span>
        {error !== null && <span class="clip error small">{headline(error)}</span>}
      </>
    )
  },
  { label: "Attempts", kind: "number", cell: ({ attempts }) => numeral(attempts) },
  { label: state ? timeLabels[state] : "When", kind: "number", cell: ({ at }) => <Time at={at} /> }
]

export const Search = (props: {
  label: string
  value?: string | undefined
  onSearch: (text: string | undefined) => void
}) => (
  <form class="search" onSubmit={submitted((field) => props.onSearch(field("text") || undefined))}>
    <Icon name="search" />
    <input
      key={props.value}
      name="text"
      aria-label={props.label}
      placeholder={props.label}
      defaultValue={props.value}
    />
  </form>
)

const Filters = ({ status, filter }: { status: Status; filter: Params }) => {
  const change = (params: Params) => go("jobs", { ...filter, ...params })
  const queues = status.queues.filter(({ name }) => filter.queue === undefined || name === filter.queue)
  return (
    <div class="controls filters">
      <Choice
        label="Queue"
        all="All queues"
        names={status.queues.map(({ name }) => name)}
        value={filter.queue}
        onChange={(queue) => change({ queue, name: undefined })}
      />
      <Choice
        label="Job"
        all="All jobs"
        names={queues.flatMap(({ jobs }) => jobs.map(({ name }) => name))}
        value={filter.name}
        onChange={(name) => change({ name })}
      />
      <Search label="Key" value={filter.key} onSearch={(key) => change({ key })} />
      {filter.state === "dead" && (
        <Search label="Error contains" value={filter.error} onSearch={(error) => change({ error })} />
      )}
      {filter.group !== undefined && (
        <button title="Remove this filter" onClick={() => change({ group: undefined })}>
          <span class="clip short">{filter.group}</span>
          <Icon name="cross" />
        </button>
      )}
    </div>
  )
}

const Tabs = ({ status, filter: { state, queue, name, key } }: { status: Status; filter: Params }) => {
  const counted = status.queues
    .filter((each) => queue === undefined || each.name === queue)
    .flatMap(({ jobs }) => jobs.filter((job) => name === undefined || job.name === name))
  return (
    <nav class="tabs" aria-label="States">
      <a href={link("jobs", { queue, name, key })} aria-current={state === undefined}>
        All
      </a>
      {tabs.map((tab) => (
        <a key={tab} href={link("jobs", { state: tab, queue, name, key })} aria-current={tab === state}>
          {capital(tab)}
          {key === undefined && <span class="pill">{compact(total(counted, tab))}</span>}
        </a>
      ))}
    </nav>
  )
}

export const Jobs = ({ status, params }: { status: Status; params: Params }) => {
  const { cursor, ...filter } = params
  const { queue, name, key, error, group } = filter
  const state = tabs.find((tab) => tab === filter.state)
  const page = useLive<JobPage>(withParams("/jobs", params))
  const filtered = [queue, name, key, error, group].some((value) => value !== undefined)
  const next = page.data?.next ?? undefined
  return (
    <>
      <Heading title="Jobs" about="Open one to see its errors and what it waits for.">
        {state === "dead" && Boolean(page.data?.jobs.length) && (
          <DeadButtons
            filter={{ queue, name, key, error, group }}
            what={filtered ? "every dead job that matches these filters" : "every dead job"}
            suffix={filtered ? " these" : " all"}
          />
        )}
        <Search label="Go to a job's id" onSearch={(id) => id && go("jobs", { id: id.replace(/^#/, "") })} />
      </Heading>
      <Card>
        <Tabs status={status} filter={filter} />
        <Filters status={status} filter={filter} />
        <Loaded live={page}>
          {({ jobs }) =>
            jobs.length > 0 ? (
              <Table columns={columnsOf(state)} rows={jobs} keyOf={({ id }) => id} />
            ) : (
              <Empty icon="list" title={`No ${cursor ? "more " : ""}${state ?? ""} jobs`}>
                {filtered ? <a href={link("jobs", { state })}>Clear the filters</a> : "They appear here as they come."}
              </Empty>
            )
          }
        </Loaded>
        {(cursor ?? next) !== undefined && (
          <nav class="controls pager" aria-label="Pages">
            {cursor !== undefined && <a href={link("jobs", filter)}>First page</a>}
            {next !== undefined && <a href={link("jobs", { ...filter, cursor: next })}>Next page</a>}
          </nav>
        )}
      </Card>
    </>
  )
}
