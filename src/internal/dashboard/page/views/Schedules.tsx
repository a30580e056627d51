import { schedulesCounted } from "../../../store/admin.ts"
import type { Loop } from "../../../store/adminModel.ts"
import { headline, inZone, loopStates, numeral, plural, skipReasons } from "../../../admin/words.ts"
import { type Params, type Recurring, request, type Schedule, withParams } from "../api.ts"
import { useLive } from "../live.ts"
import { Action, Confirm } from "../parts/actions.tsx"
import {
  Badge,
  capital,
  Card,
  Dash,
  Empty,
  Heading,
  lastCursor,
  Loaded,
  Pager,
  stateTones,
  Time
} from "../parts/basics.tsx"
import { TextFilter } from "../parts/inputs.tsx"
import { type Column, Table } from "../parts/Table.tsx"
import { go, link } from "../route.ts"

type Named = Pick<Schedule, "name" | "key">

const titleOf = ({ name, key }: Named): string => (key === null ? name : `${name} (${key})`)

const runNow = async (schedule: Schedule) => {
  await request("POST", "/schedules/run", { name: schedule.name, key: schedule.key })
  return `Asked a worker to run ${titleOf(schedule)} now.`
}

const RemoveButton = ({ named }: { named: Named }) => (
  <Confirm
    label="Remove"
    icon="trash"
    question={`Remove ${titleOf(named)}?`}
    detail={
      named.key === null
        ? "No live worker has it. One that starts with it adds it again."
        : "It will enqueue no more jobs."
    }
    run={() => request("POST", "/schedules/remove", named).then(() => `Removed ${titleOf(named)}.`)}
  />
)

const Actions = ({ schedule }: { schedule: Schedule }) => (
  <>
    {schedule.active && <Action label="Run now" icon="play" run={() => runNow(schedule)} />}
    {(schedule.key !== null || !schedule.active) && <RemoveButton named={{ name: schedule.name, key: schedule.key }} />}
  </>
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
    cell: ({ active, nextAt, timeZone }) =>
      active && nextAt ? (
        <>
          {inZone(Date.parse(nextAt), timeZone)}
          <span class="line muted small">
            <Time at={nextAt} />
          </span>
        </>
      ) : (
        <Dash />
      )
  },
  {
    label: "Last",
    cell: ({ lastJob }) =>
      lastJob === null ? (
        <Dash />
      ) : (
        <a href={link("jobs", { id: lastJob.id })}>
          <Badge tone={stateTones[lastJob.state]}>{capital(lastJob.state)}</Badge>
          <span class="line muted small">
            <Time at={lastJob.enqueuedAt} />
          </span>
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

const loopTones = { running: "good", failing: "bad", paused: "warn", "no-worker": "bad" } as const

const loopColumns: ReadonlyArray<Column<Loop>> = [
  {
    label: "Continuous job",
    kind: "wide",
    cell: ({ name, failure }) => (
      <>
        <span class="strong lines">{name}</span> <span class="muted small">continuous</span>
        {failure && (
          <span class="line lines error small" title={failure.message}>
            {plural(failure.count, "failure")} in a row: {headline(failure.message)}
          </span>
        )}
      </>
    )
  },
  { label: "State", cell: ({ state }) => <Badge tone={loopTones[state]}>{capital(loopStates[state])}</Badge> },
  { label: "Queue", cell: ({ queue }) => <span class="clip short">{queue}</span> },
  { label: "Loops", kind: "number", cell: ({ running }) => numeral(running) },
  {
    label: "Actions",
    kind: "actions",
    cell: ({ name, running }) => running === 0 && <RemoveButton named={{ name, key: null }} />
  }
]

export const Schedules = ({ params: { search, cursor } }: { params: Params }) => (
  <>
    <Heading title="Schedules" about="Each tick is enqueued once, however many workers run.">
      <TextFilter label="Name or key" value={search} onChange={(text) => go("schedules", { search: text })} />
    </Heading>
    <Loaded live={useLive<Recurring>(withParams("/schedules", { search, cursor: lastCursor(cursor), limit: "50" }))}>
      {({ schedules, next, total, loops }) => (
        <>
          {loops.length > 0 && (
            <Card>
              <Table columns={loopColumns} rows={loops} keyOf={({ name }) => name} />
            </Card>
          )}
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
            <Pager page="schedules" params={{ search, cursor }} next={next}>
              {plural(total, "schedule")}
              {total >= schedulesCounted && " or more"}
            </Pager>
          </Card>
        </>
      )}
    </Loaded>
  </>
)
