import { describeLimits, numeral, plural } from "../../../admin/words.ts"
import type { Bucket, SharedLimit } from "../../../store/adminModel.ts"
import { type HoldList, request } from "../api.ts"
import { useLive } from "../live.ts"
import { Action } from "../parts/actions.tsx"
import { Card, Dash, Heading, Loaded, Time } from "../parts/basics.tsx"
import { type Column, Table } from "../parts/Table.tsx"
import { link } from "../route.ts"

const holdColumns: ReadonlyArray<Column<HoldList["holds"][number]>> = [
  {
    label: "Job",
    kind: "lead",
    cell: ({ name, key }) => <a href={link("jobs", { state: "waiting", name, key: key ?? undefined })}>{name}</a>
  },
  {
    label: "Key",
    kind: "wide",
    cell: ({ key }) => <span class={key ? "mono lines" : "muted"}>{key ?? "Every key"}</span>
  },
  { label: "Ends", kind: "number", cell: ({ until }) => <Time at={until} /> },
  {
    label: "Actions",
    kind: "actions",
    cell: ({ name, key }) => (
      <Action
        label="Release"
        icon="play"
        run={() => request("POST", "/holds/release", { name, key: key ?? undefined }).then(() => `Released ${name}.`)}
      />
    )
  }
]

const Gauge = ({ used, most }: { used: number; most: number }) => (
  <>
    {numeral(used)} of {numeral(most)}
    <div class={used >= most ? "track warn" : "track info"}>
      <span style={{ left: 0, right: `${100 * Math.max(0, 1 - used / most)}%` }} />
    </div>
  </>
)

const gauges = [
  ["Running", "running", "maxConcurrency"],
  ["Last second", "lastSecond", "maxPerSecond"],
  ["Last minute", "lastMinute", "maxPerMinute"]
] as const

const bucketColumns = ({ limits }: SharedLimit): ReadonlyArray<Column<Bucket>> => [
  {
    label: "Key",
    kind: "wide",
    cell: ({ key, override }) => (
      <div class="name">
        <span class={key ? "mono" : "muted"}>{key || "All its jobs"}</span>
        <span class="muted small">{describeLimits({}, override).join(" · ")}</span>
      </div>
    )
  },
  ...gauges.map(([label, field, limit]): Column<Bucket> => ({
    label,
    kind: "number",
    cell: (bucket) => {
      const most = { ...limits, ...bucket.override }[limit]
      return most ? <Gauge used={bucket[field]} most={most} /> : <Dash />
    }
  })),
  { label: "Ready jobs", kind: "number", cell: ({ ready }) => numeral(ready) }
]

const Shared = ({ limit }: { limit: SharedLimit }) => (
  <Card title={`Shared limit ${limit.name}`}>
    <p class="filters muted">
      {describeLimits(limit.limits, {}).join(" · ")}, over {limit.jobs.join(", ")}.{" "}
      {limit.buckets.some(({ key }) => key) && "These are its busiest keys."}
      {limit.buckets.length === 0 && "Nothing is using it."}
    </p>
    {limit.buckets.length > 0 && <Table columns={bucketColumns(limit)} rows={limit.buckets} keyOf={({ key }) => key} />}
  </Card>
)

export const Limits = () => (
  <>
    <Heading title="Limits" about="Holds and shared limits. A job's own limits are on the overview." />
    <Card title="Holds">
      <Loaded live={useLive<HoldList>("/holds")}>
        {({ holds, total }) => (
          <>
            {total === 0 && <p class="body muted">None. A handler asks for one with a Nack.</p>}
            {total > 0 && (
              <Table columns={holdColumns} rows={holds} keyOf={({ name, key }) => JSON.stringify([name, key])} />
            )}
            {total > holds.length && <p class="pager muted">The first of {plural(total, "hold")}</p>}
          </>
        )}
      </Loaded>
    </Card>
    <Loaded live={useLive<{ limits: ReadonlyArray<SharedLimit> }>("/limits/shared")}>
      {({ limits }) =>
        limits.length > 0 ? (
          limits.map((limit) => <Shared key={limit.name} limit={limit} />)
        ) : (
          <Card title="Shared limits">
            <p class="body muted">No live worker uses one.</p>
          </Card>
        )
      }
    </Loaded>
  </>
)
