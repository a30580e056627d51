import { numeral } from "../../../admin/words.ts"
import type { Worker } from "../api.ts"
import { useLive } from "../live.ts"
import { Card, Empty, Heading, Loaded, Time } from "../parts/basics.tsx"
import { type Column, Table } from "../parts/Table.tsx"
import { link } from "../route.ts"

const columns: ReadonlyArray<Column<Worker>> = [
  {
    label: "Process",
    kind: "lead",
    cell: ({ host, pid }) => (
      <>
        {host} <span class="mono muted">pid {pid}</span>
      </>
    )
  },
  {
    label: "Queue",
    cell: ({ queue }) => (
      <a class="clip short" href={link("", { queue })}>
        {queue}
      </a>
    )
  },
  {
    label: "Jobs",
    kind: "wide",
    cell: ({ queue, jobs }) => (
      <div class="name">
        {jobs.map(({ name }) => (
          <a key={name} class="tag" href={link("jobs", { queue, name })}>
            {name}
          </a>
        ))}
      </div>
    )
  },
  { label: "Slots", kind: "number", cell: ({ concurrency }) => numeral(concurrency) },
  { label: "Started", kind: "number", cell: ({ startedAt }) => <Time at={startedAt} /> },
  { label: "Seen", kind: "number", cell: ({ seenAt }) => <Time at={seenAt} /> }
]

export const Workers = () => (
  <>
    <Heading title="Workers" about="Every live pool, in every process." />
    <Card>
      <Loaded live={useLive<{ workers: ReadonlyArray<Worker> }>("/workers")}>
        {({ workers }) =>
          workers.length > 0 ? (
            <Table columns={columns} rows={workers} keyOf={({ id }) => id} />
          ) : (
            <Empty icon="server" title="No live workers">
              Jobs wait until one starts, with <code>millrace run</code> or <code>WorkerPool.run</code>.
            </Empty>
          )
        }
      </Loaded>
    </Card>
  </>
)
