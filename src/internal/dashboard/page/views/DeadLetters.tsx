import { headline, numeral, plural } from "../../../admin/words.ts"
import type { DeadGroup, Status } from "../api.ts"
import { useLive } from "../live.ts"
import { Card, Empty, Heading, Loaded, Time, total } from "../parts/basics.tsx"
import { DeadButtons } from "../parts/changes.tsx"
import { type Column, Table } from "../parts/Table.tsx"
import { link } from "../route.ts"

const columns: ReadonlyArray<Column<DeadGroup>> = [
  {
    label: "Error",
    kind: "wide",
    cell: ({ queue, name, group, example }) => (
      <>
        <a class="strong lines" href={link("jobs", { state: "dead", queue, name, group })}>
          {headline(example).slice(0, 200) || "No message"}
        </a>
        <span class="clip muted small">
          {name} in {queue}
        </span>
      </>
    )
  },
  { label: "Jobs", kind: "number", cell: ({ count }) => <strong class="error">{numeral(count)}</strong> },
  { label: "First", kind: "number", cell: ({ firstAt }) => <Time at={firstAt} /> },
  { label: "Latest", kind: "number", cell: ({ lastAt }) => <Time at={lastAt} /> },
  {
    label: "Actions",
    kind: "actions",
    cell: ({ queue, name, group, count }) => (
      <DeadButtons filter={{ queue, name, group }} what={`${plural(count, "job")} with this error`} />
    )
  }
]

export const DeadLetters = ({ status }: { status: Status }) => {
  const dead = total(status.queues, "dead")
  return (
    <>
      <Heading title="Dead letters" about="Jobs that have failed for good, grouped by error. They stay until you act.">
        {dead > 0 && <DeadButtons filter={{}} what={`every dead job (${numeral(dead)})`} suffix=" all" />}
      </Heading>
      <Card>
        <Loaded live={useLive<{ groups: ReadonlyArray<DeadGroup> }>("/dead")}>
          {({ groups }) =>
            groups.length > 0 ? (
              <Table
                columns={columns}
                rows={groups}
                keyOf={(row) => JSON.stringify([row.queue, row.name, row.group])}
              />
            ) : (
              <Empty icon="check" title="No dead letters">
                A job that runs out of retries lands here, with its payload and its errors.
              </Empty>
            )
          }
        </Loaded>
        {dead > 0 && (
          <div class="controls pager">
            <a href={link("jobs", { state: "dead" })}>List every dead job</a>
          </div>
        )}
      </Card>
    </>
  )
}
