import type { Loop } from "../../../store/adminModel.ts"
import { numeral, skipReasons } from "../../../admin/words.ts"
import { type Params, type Recurring, request, type Schedule, withParams } from "../api.ts"
import { useLive } from "../live.ts"
import { Action } from "../parts/actions.tsx"
import { Badge, capital, Card, Empty, Heading, Loaded, stateTones, Time } from "../parts/basics.tsx"
import { type Column, Table } from "../parts/Table.tsx"
import { go, link } from "../route.ts"
import { Search } from "./Jobs.tsx"

const titleOf = ({ name, key }: Schedule): string => (key === null ? name : `${name} (${key})`)

const runNow = async (schedule: Schedule) => {
  await request("POST", "/schedules/run", { name: schedule.name, key: schedule.key })
  return `Asked a worker to run ${titleOf(schedule)} now.`
}

const remove = async (schedule: Schedule) => {
  await request("POST", "/schedules/remove", { name: schedule.name, key: schedule.key })
  return `Removed ${titleOf(schedule)}.`
}

const Actions = ({ schedule }: { schedule: Schedule }) => (
  <div class="controls">
    {schedule.active && <Action label="Run now" icon="play" run={() => runNow(schedule)} />}
    {(schedule.key !== null || !schedule.active) && (
      <Action
        label="Remove"
        icon="trash"
        look="danger"
        ask={{ title: "Remove this schedule?", detail: `${titleOf(schedule)} will enqueue no more jobs.` }}
        run={() => remove(schedule)}
      />
    )}
  </div>
)

const scheduleColumns: ReadonlyArray<Column<Schedule>> = [
  {
    label: "Schedule",
    kind: "wide",
    cell: ({ name, key, queue, job, active, runRequested }) => (
      <>
        <div class="name">
          <a class="strong" href={link("jobs", { queue, name: job })}>
            {name}
          </a>
          {!active && <Badge tone="bad">No worker</Badge>}
          {runRequested && <Badge tone="info">Starting</Badge>}
        </div>
        {key !== null && (
          <span class="clip mono small" title={key}>
            {key}
          </span>
        )}
        <span class="clip muted small">{job === name ? `in ${queue}` : `${job} in ${queue}`}</span>
      </>
    )
  },
  {
    label: "Cron",
    cell: ({ cron, timeZone }) => (
      <>
        <span class="clip short mono" title={cron}>
          {cron}
        </span>
        <span class="clip short muted small">{timeZone}</span>
      </>
    )
  },
  {
    label: "Next",
    cell: ({ active, nextAt }) => (active && nextAt ? <Time at={nextAt} /> : <span class="faint">–</span>)
  },
  {
    label: "Last",
    cell: ({ lastJob }) =>
      lastJob === null ? (
        <span class="faint">–</span>
      ) : (
        <a href={link("jobs", { id: lastJob.id })}>
          <Badge tone={stateTones[lastJob.state]}>{capital(lastJob.state)}</Badge> <Time at={lastJob.enqueuedAt} />
        </a>
      )
  },
  {
    label: "Skipped ticks",
    cell: ({ skipped, skips }) => (
      <>
        <span class={skipped > 0 ? "" : "faint"}>{numeral(skipped)}</span>
        {skips.slice(-1).map(({ to, reason }) => (
          <span key={to} class="line muted small">
            <Time at={to} />: {skipReasons[reason]}
          </span>
        ))}
      </>
    )
  },
  {
    label: "Actions",
    kind: "actions",
    cell: (schedule) => <Actions schedule={schedule} />
  }
]

const loopColumns: ReadonlyArray<Column<Loop>> = [
  { label: "Continuous job", kind: "wide", cell: ({ name }) => <span class="strong lines">{name}</span> },
  { label: "Queue", cell: ({ queue }) => <span class="clip short">{queue}</span> },
  { label: "Loops running", kind: "number", cell: ({ running }) => numeral(running) }
]

export const Schedules = ({ params: { search, cursor } }: { params: Params }) => (
  <>
    <Heading title="Schedules" about="Each tick is enqueued once, however many workers run.">
      <Search label="Name or key" value={search} onSearch={(text) => go("schedules", { search: text })} />
    </Heading>
    <Loaded live={useLive<Recurring>(withParams("/schedules", { search, cursor, limit: "50" }))}>
      {({ schedules, next, loops }) => (
        <>
          <Card>
            {schedules.length > 0 ? (
              <Table
                columns={scheduleColumns}
                rows={schedules}
                keyOf={({ name, key }) => JSON.stringify([name, key])}
              />
            ) : (search ?? cursor) === undefined ? (
              <Empty icon="clock" title="No schedules">
                Give a job file a <code>schedule</code>, or add <code>Recurring.cron</code> to a pool.
              </Empty>
            ) : (
              <Empty icon="search" title={cursor ? "No more schedules" : "No schedule matches"}>
                <a href={link("schedules")}>Show all</a>
              </Empty>
            )}
            {(cursor !== undefined || next !== null) && (
              <nav class="controls pager" aria-label="Pages">
                {cursor !== undefined && <a href={link("schedules", { search })}>First page</a>}
                {next !== null && <a href={link("schedules", { search, cursor: next })}>Next page</a>}
              </nav>
            )}
          </Card>
          {loops.length > 0 && (
            <Card>
              <Table columns={loopColumns} rows={loops} keyOf={({ name }) => name} />
            </Card>
          )}
        </>
      )}
    </Loaded>
  </>
)
