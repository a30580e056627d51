import { describeProcess, numeral, plural } from "../../../admin/words.ts"
import type { Worker } from "../api.ts"
import { useLive } from "../live.ts"
import { Badge, Card, Empty, Heading, Loaded, Time } from "../parts/basics.tsx"
import { type Column, Table } from "../parts/Table.tsx"
import { link } from "../route.ts"

/** A process, and its pools. */
interface Row {
  readonly pools: ReadonlyArray<Worker>
  readonly lost: boolean
}

const byProcess = (pools: ReadonlyArray<Worker>, lost: boolean): Array<Row> =>
  [...new Set(pools.map(describeProcess))].map((name) => ({
    pools: pools.filter((pool) => describeProcess(pool) === name),
    lost
  }))

const Pool = ({ queue, concurrency, jobs }: Worker) => (
  <div class="name pool">
    <a class="strong" href={link("", { queue })}>
      {queue}
    </a>
    <span class="muted small">{plural(concurrency, "slot")}</span>
    {jobs.map(({ name }) => (
      <a key={name} class="tag" href={link("jobs", { queue, name })}>
        {name}
      </a>
    ))}
  </div>
)

const columns: ReadonlyArray<Column<Row>> = [
  {
    label: "Process",
    kind: "lead",
    cell: ({ pools: [{ host, pid }] }) => (
      <span class="titled" title={host}>
        <span class="clip">{host}</span> <span class="mono muted">pid {pid}</span>
      </span>
    )
  },
  { label: "State", cell: ({ lost }) => <Badge tone={lost ? "bad" : "good"}>{lost ? "Lost" : "Live"}</Badge> },
  {
    label: "Queues and jobs",
    kind: "wide",
    cell: ({ pools }) => pools.map((pool) => <Pool key={pool.id} {...pool} />)
  },
  { label: "Started", kind: "number", cell: ({ pools }) => <Time at={pools[0].startedAt} /> },
  { label: "Seen", kind: "number", cell: ({ pools }) => <Time at={pools[0].seenAt} /> }
]

export const Workers = () => (
  <Loaded live={useLive<Record<"workers" | "lost", ReadonlyArray<Worker>>>("/workers")}>
    {({ workers, lost }) => {
      const [alive, gone] = [byProcess(workers, false), byProcess(lost, true)]
      return (
        <>
          <Heading
            title="Workers"
            about={`${numeral(alive.length)} live, ${numeral(gone.length)} lost in the last hour`}
          />
          <Card>
            {alive.length + gone.length > 0 ? (
              <Table columns={columns} rows={[...alive, ...gone]} keyOf={({ pools }) => pools[0].id} />
            ) : (
              <Empty icon="server" title="No live workers">
                Jobs wait until one starts, with <code>millrace run</code> or <code>WorkerPool.run</code>.
              </Empty>
            )}
          </Card>
        </>
      )
    }}
  </Loaded>
)
