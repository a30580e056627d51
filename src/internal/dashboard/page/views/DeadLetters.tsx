import { headline, numeral, plural } from "../../../admin/words.ts"
import { type DeadGroup, type DeadGroups, type Params, type Status, withParams } from "../api.ts"
import { useLive } from "../live.ts"
import { Card, Empty, Heading, lastCursor, Loaded, Pager, Time, total } from "../parts/basics.tsx"
import { DeadButtons } from "../parts/changes.tsx"
import { type Column, Table } from "../parts/Table.tsx"
import { link } from "../route.ts"

const columns: ReadonlyArray<Column<DeadGroup>> = [
  {
    label: "Error",
    kind: "wide",
    cell: ({ queue, name, group, example, varied }) => (
      <>
        <a class="strong lines" href={link("jobs", { state: "dead", queue, name, group })}>
          {headline(example).slice(0, 200) || "No message"}
        </a>
        <span class="clip muted small">
          {name} in {queue}
          {varied && " · details vary"}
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
    cell: ({ queue, name, group }) => <DeadButtons filter={{ queue, name, group }} />
  }
]

const pageSize = 50

export const DeadLetters = ({ status, params: { cursor } }: { status: Status; params: Params }) => {
  const offset = Number(lastCursor(cursor)) || 0
  const live = useLive<DeadGroups>(withParams("/dead", { offset: String(offset), limit: String(pageSize) }))
  const groupCount = live.data?.total ?? 0
  const dead = total(status.queues, "dead")
  return (
    <>
      <Heading title="Dead letters" about="Jobs that have failed for good, grouped by error. They stay until you act.">
        {dead > 0 && <DeadButtons filter={{}} suffix=" all" />}
      </Heading>
      <Card>
        <Loaded live={live}>
          {({ groups }) =>
            groups.length > 0 ? (
              <Table
                columns={columns}
                rows={groups}
                keyOf={(row) => JSON.stringify([row.queue, row.name, row.group])}
              />
            ) : (
              <Empty icon="check" title={groupCount > 0 ? "No more groups" : "No dead letters"}>
                A job that runs out of retries lands here, with its payload and its errors.
              </Empty>
            )
          }
        </Loaded>
        {(groupCount > 0 || cursor) && (
          <Pager page="dead" params={{ cursor }} next={offset + pageSize < groupCount ? `${offset + pageSize}` : null}>
            {plural(groupCount, "group")} · <a href={link("jobs", { state: "dead" })}>List every dead job</a>
          </Pager>
        )}
      </Card>
    </>
  )
}
