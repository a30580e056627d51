import type { ComponentChildren } from "preact"
import type { State } from "../../../store/adminModel.ts"
import { relative } from "../../../admin/words.ts"
import type { JobSummary, Params } from "../api.ts"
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
  return (
    <Badge tone={job.cancelling ? "warn" : stateTones[job.state]}>
      {capital(job.cancelling ? "cancelling" : (stage ?? job.state))}
    </Badge>
  )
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
    <div>{children}</div>
  </div>
)

export const Loaded = <A,>({ live, children }: { live: Live<A>; children: (data: A) => ComponentChildren }) => {
  if (live.data !== undefined) {
    return (
      <>
        {live.error && <p class="stale error body">This is out of date. {live.error.message}</p>}
        {children(live.data)}
      </>
    )
  }
  if (live.error === undefined) return <div class="loading" role="progressbar" aria-label="Loading" />
  return (
    <Empty icon="search" title={live.error.status === 404 ? "Not found" : "This could not be loaded"}>
      {live.error.message}
    </Empty>
  )
}

/** Text as it is, such as JSON or a stack. */
export const Verbatim = ({ title, text }: { title: string; text: string | undefined }) => (
  <Card title={title}>{text === undefined ? <p class="muted body">None</p> : <pre tabIndex={0}>{text}</pre>}</Card>
)

export const indented = (value: unknown): string | undefined => JSON.stringify(value, null, 2)

export const Dash = () => <span class="faint">–</span>

/** The address holds the cursors of all the pages so far, so that each page knows the one before. */
export const lastCursor = (trail: string | undefined): string | undefined => trail?.split(",").at(-1) || undefined

export const Pager = (props: Parent & { page: string; params: Params; next: string | null | undefined }) => {
  const trail = props.params.cursor ? props.params.cursor.split(",") : []
  const to = (cursors: ReadonlyArray<string>) =>
    link(props.page, { ...props.params, cursor: cursors.join() || undefined })
  return (
    <nav class="controls pager" aria-label="Pages">
      <span class="muted">{props.children}</span>
      {trail.length > 1 && <a href={to([])}>First page</a>}
      {trail.length > 0 && <a href={to(trail.slice(0, -1))}>Previous page</a>}
      {props.next && <a href={to([...trail, props.next])}>Next page</a>}
    </nav>
  )
}
