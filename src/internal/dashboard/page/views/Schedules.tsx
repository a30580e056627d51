import type { Loop } from "../../../store/adminModel.ts"
import { numeral, skipReasons } from "../../../admin/words.ts"
import { type Recurring, request, type Schedule } from "../api.ts"
import { useLive } from "../live.ts"
import { Action } from "../parts/actions.tsx"
import { Badge, capital, Card, Empty, Heading, Loaded, stateTones, Time } from "../parts/basics.tsx"
import { type Column, Table } from "../parts/Table.tsx"
import { link } from "../route.ts"

const runNow = async (name: string) => {
  await request("POST", "/schedules/run", { name })
  return `Asked a worker to run ${name} now.`
}

const scheduleColumns: ReadonlyArray<Column<Schedule>> = [
  {
    label: "Schedule",
    kind: "wide",
    cell: ({ name, queue, job, active, runRequested }) => (
      <>
        <div class="name">
          <a class="strong" href={link("jobs", { queue, name: job })}>
            {name}
          </a>
          {!active && <Badge tone="bad">No worker</Badge>}
          {runRequested && <Badge tone="info">Starting</Badge>}
        </div>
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
    cell: ({ name, active }) => active && <Action label="Run now" icon="play" run={() => runNow(name)} />
  }
]

const loopColumns: ReadonlyArray<Column<Loop>> = [
  { label: "Continuous job", kind: "wide", cell: ({ name }) => <span class="strong lines">{name}</span> },
  { label: "Queue", cell: ({ queue }) => <span class="clip short">{queue}</span> },
  { label: "Loops running", kind: "number", cell: ({ running }) => numeral(running) }
]

export const Schedules = () => (
  <>
    <Heading title="Schedules" about="Each tick is enqueued once, however many workers declare its schedule." />
    <Loaded live={useLive<Recurring>("/schedules")}>
      {({ schedules, loops }) => (
        <>
          <Card>
            {schedules.length > 0 ? (
              <Table columns={scheduleColumns} rows={schedules} keyOf={({ name }) => name} />
            ) : (
              <Empty icon="clock" title="No schedules">
                Give a job file a <code>schedule</code>, or add <code>Recurring.cron</code> to a pool.
              </Empty>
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
