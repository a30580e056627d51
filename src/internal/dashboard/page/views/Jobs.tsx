import { plural } from "../../../admin/words.ts"
import type { State, StateCounts } from "../../../store/adminModel.ts"
import { type JobPage, type Params, type Status, withParams } from "../api.ts"
import { useLive } from "../live.ts"
import { capital, Card, compact, Empty, Heading, lastCursor, Loaded, Pager, Time, total } from "../parts/basics.tsx"
import { BulkButton, DeadButtons } from "../parts/changes.tsx"
import { Icon } from "../parts/Icon.tsx"
import { Choice, TextFilter } from "../parts/inputs.tsx"
import { JobTable } from "../parts/JobTable.tsx"
import { go, link } from "../route.ts"

const tabs: ReadonlyArray<State> = ["waiting", "running", "completed", "failed", "cancelled", "dead"]

const isLive = (state: string | undefined) => state === "waiting" || state === "running"

export const QueueAndJob = (props: { status: Status; filter: Params; change: (params: Params) => void }) => {
  const { status, filter, change } = props
  const queues = status.queues.filter(({ name }) => name === (filter.queue ?? name))
  return (
    <>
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
    </>
  )
}

const Filters = ({ status, state, filter }: { status: Status; state: State | undefined; filter: Params }) => {
  const change = (params: Params) => go("jobs", { state, ...filter, ...params })
  return (
    <div class="controls filters">
      <QueueAndJob status={status} filter={filter} change={change} />
      <TextFilter label="Tag" value={filter.tag} onChange={(tag) => change({ tag })} />
      <TextFilter label="Key" value={filter.key} onChange={(key) => change({ key })} />
      {state === "dead" && (
        <TextFilter label="Error contains" value={filter.error} onChange={(error) => change({ error })} />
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

/** The counts of the tabs, and of the list. History cannot be counted by key. */
const useCounts = (status: Status, state: State | undefined, filter: Params) => {
  const { queue, name, tag, key, error, group } = filter
  const jobs = status.queues
    .flatMap((each) => (each.name === (queue ?? each.name) ? each.jobs : []))
    .filter((job) => job.name === (name ?? job.name))
  const tagged = useLive<StateCounts>(tag && withParams("/count", { queue, name, tag })).data
  const ofTab = (tab: State) => (key ? undefined : tag ? tagged?.[tab] : total(jobs, tab))

  const isNarrower = (key ?? error ?? group) !== undefined
  const path = state === "dead" ? withParams("/count/dead", filter) : withParams("/count/live", { state, ...filter })
  const narrow = useLive<{ count: number }>(isNarrower && (state === "dead" || isLive(state)) ? path : undefined).data
  const ofAll = tag && !tagged ? undefined : tabs.reduce((sum, tab) => sum + (ofTab(tab) ?? 0), 0)
  return { ofTab, ofList: isNarrower ? narrow?.count : state ? ofTab(state) : ofAll }
}

export const Jobs = ({ status, params }: { status: Status; params: Params }) => {
  const state = tabs.find((tab) => tab === params.state)
  const [queue, name, key, tag, error] = ["queue", "name", "key", "tag", "error"].map((n) => params[n] || undefined)
  const selection = { queue, name, key, tag }
  const filter = state === "dead" ? { ...selection, error, group: params.group } : selection
  const filtered = Object.values(filter).some((value) => value !== undefined)

  // A tag or a key can be spread over all history, and an empty search reads that for a bounded time.
  const search = (tag ?? key) !== undefined && state !== "dead" && !isLive(state) ? "" : undefined
  const page = useLive<JobPage>(withParams("/jobs", { state, ...filter, search, cursor: lastCursor(params.cursor) }))
  const { ofTab, ofList } = useCounts(status, state, filter)
  const { next, searchedTo } = page.data ?? {}
  return (
    <>
      <Heading title="Jobs" about="Open one to see its errors and what it waits for.">
        {state === "dead" && <DeadButtons filter={filter} suffix={filtered ? " these" : " all"} />}
        {filtered && (state === undefined || isLive(state)) && (
          <BulkButton verb="Cancel" filter={{ state, ...selection }} suffix=" these" />
        )}
        {tag && (state ?? queue ?? name ?? key) === undefined && (
          <BulkButton verb="Erase" filter={{ tag }} suffix=" this tag" />
        )}
      </Heading>
      <Card>
        <nav class="tabs" aria-label="States">
          {[undefined, ...tabs].map((tab) => {
            const count = tab && ofTab(tab)
            return (
              <a key={tab} href={link("jobs", { state: tab, ...selection })} aria-current={tab === state}>
                {capital(tab ?? "all")}
                {count !== undefined && <span class="pill">{compact(count)}</span>}
              </a>
            )
          })}
        </nav>
        <Filters status={status} state={state} filter={filter} />
        <Loaded live={page}>
          {({ jobs }) =>
            jobs.length > 0 ? (
              <JobTable jobs={jobs} state={state} />
            ) : (
              <Empty icon="list" title={next ? "None so far" : `No ${params.cursor ? "more " : ""}${state ?? ""} jobs`}>
                {filtered ? <a href={link("jobs", { state })}>Clear the filters</a> : "They appear here as they come."}
              </Empty>
            )
          }
        </Loaded>
        <Pager page="jobs" params={{ state, ...filter, cursor: params.cursor }} next={next}>
          {ofList !== undefined
            ? plural(ofList, "job")
            : searchedTo && (
                <>
                  Read back to jobs enqueued <Time at={searchedTo} />
                </>
              )}
        </Pager>
      </Card>
    </>
  )
}
