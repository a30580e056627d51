import { headline, numeral, timeLabels } from "../../../admin/words.ts"
import type { State } from "../../../store/adminModel.ts"
import type { JobSummary } from "../api.ts"
import { link } from "../route.ts"
import { capital, StateBadge, Time } from "./basics.tsx"
import { Table } from "./Table.tsx"

const Match = ({ match: { field, excerpt }, text }: { match: NonNullable<JobSummary["match"]>; text: string }) => {
  const sought = excerpt.toLowerCase().includes(text.toLowerCase()) ? text : JSON.stringify(text).slice(1, -1)
  const from = Math.max(0, excerpt.toLowerCase().indexOf(sought.toLowerCase()))
  const to = from + sought.length
  return (
    <span class="line lines mono">
      <span class="muted">{capital(field)}: </span>
      {excerpt.slice(0, from)}
      <mark>{excerpt.slice(from, to)}</mark>
      {excerpt.slice(to)}
    </span>
  )
}

/** `text` is what was searched for. */
export const JobTable = (props: { jobs: ReadonlyArray<JobSummary>; state?: State | undefined; text?: string }) => (
  <Table
    rows={props.jobs}
    keyOf={({ id }) => id}
    columns={[
      {
        label: "Job",
        kind: "lead",
        cell: ({ id, name }) => (
          <a class="titled" href={link("jobs", { id })} title={name}>
            <span class="clip">{name}</span> <span class="mono muted">#{id}</span>
          </a>
        )
      },
      { label: "State", cell: (job) => <StateBadge job={job} /> },
      { label: "Queue", cell: ({ queue }) => <span class="clip short">{queue}</span> },
      {
        label: props.text ? "Match" : "Payload",
        kind: "wide",
        cell: ({ preview, error, match }) => (
          <>
            {match && props.text && <Match match={match} text={props.text} />}
            {match?.field !== "payload" && <span class="clip mono muted">{preview}</span>}
            {error !== null && match?.field !== "error" && <span class="clip error small">{headline(error)}</span>}
          </>
        )
      },
      { label: "Attempts", kind: "number", cell: ({ lastAttempt }) => numeral(lastAttempt) },
      { label: props.state ? timeLabels[props.state] : "When", kind: "number", cell: ({ at }) => <Time at={at} /> }
    ]}
  />
)
