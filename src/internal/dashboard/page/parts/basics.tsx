import type { ComponentChildren } from "preact"
import type { State } from "../../../store/adminModel.ts"
import { relative } from "../../../admin/words.ts"
import type { JobSummary } from "../api.ts"
import { clock, type Live } from "../live.ts"
import { link } from "../route.ts"
import { Icon, type IconName } from "./Icon.tsx"

export type Tone = "good" | "bad" | "warn" | "info" | "quiet"

interface Parent {
  readonly children?: ComponentChildren
}

const compactFormat = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 })

export const compact = (n: number): string => compactFormat.format(n)

export const total = <K extends string>(rows: ReadonlyArray<Readonly<Record<K, number>>>, field: K): number =>
  rows.reduce((sum, row) => sum + row[field], 0)

export const capital = (word: string): string => word[0].toUpperCase() + word.slice(1)

export const stateTones: Readonly<Record<State, Tone>> = {
  waiting: "warn",
  running: "info",
  completed: "good",
  failed: "bad",
  cancelled: "quiet",
  dead: "bad"
}

export const Badge = ({ tone, children }: Parent & { tone: Tone }) => <span class={`badge ${tone}`}>{children}</span>

export const StateBadge = ({ job }: { job: JobSummary }) => {
  const retrying = job.stage === "delayed" && job.error !== null
  const stage = retrying ? "retrying" : job.stage === "ready" ? null : job.stage
  return <Badge tone={stateTones[job.state]}>{capital(stage ?? job.state)}</Badge>
}

export const Time = ({ at }: { at: string }) => (
  <time dateTime={at} title={new Date(at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" })}>
    {relative(Date.parse(at), clock.now())}
  </time>
)

export const JobLink = ({ id }: { id: string }) => (
  <a class="mono" href={link("jobs", { id })}>
    #{id}
  </a>
)

export const Heading = ({
  title,
  about,
  children
}: Parent & { title: ComponentChildren; about: ComponentChildren }) => (
  <div class="heading">
    <div>
      <h1>{title}</h1>
      <p>{about}</p>
    </div>
    <div class="controls">{children}</div>
  </div>
)

export const Card = ({ title, children }: Parent & { title?: string }) => (
  <section class="card" aria-label={title}>
    {title && <h2>{title}</h2>}
    {children}
  </section>
)

export const Empty = ({ icon, title, children }: Parent & { icon: IconName; title: string }) => (
  <div class="empty">
    <Icon name={icon} />
    <strong>{title}</strong>
    <p>{children}</p>
  </div>
)

export const Notice = ({ tone, children }: Parent & { tone: Tone }) => (
  <div class={`notice ${tone}`} role="status">
    <Icon name="alert" />
    <p>{children}</p>
  </div>
)

export const Loaded = <A,>({ live, children }: { live: Live<A>; children: (data: A) => ComponentChildren }) => {
  if (live.data !== undefined) return <>{children(live.data)}</>
  if (live.error === undefined) return <div class="loading" role="progressbar" aria-label="Loading" />
  return (
    <Empty icon="search" title={live.error.status === 404 ? "Not found" : "This could not be loaded"}>
      {live.error.message}
    </Empty>
  )
}

/** Chooses one of some names, or all of them. */
export const Choice = (props: {
  label: string
  all: string
  names: ReadonlyArray<string>
  value: string | undefined
  onChange: (value: string | undefined) => void
}) => (
  <select
    aria-label={props.label}
    value={props.value ?? ""}
    onChange={(event) => props.onChange(event.currentTarget.value || undefined)}
  >
    <option value="">{props.all}</option>
    {[...new Set(props.names.concat(props.value ?? []))].map((name) => (
      <option key={name} value={name}>
        {name}
      </option>
    ))}
  </select>
)

/** Calls `use` with the form's fields in place of sending it. */
export const submitted =
  (use: (field: (name: string) => string) => void) => (event: Event & { currentTarget: HTMLFormElement }) => {
    event.preventDefault()
    const fields = new FormData(event.currentTarget)
    use((name) => String(fields.get(name) ?? "").trim())
  }
