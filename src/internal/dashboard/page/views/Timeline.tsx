/** A run's steps, waits and children, and a way to signal it. */
import { useState } from "preact/hooks"
import { numeral, span } from "../../../admin/words.ts"
import { parseJson } from "../../../util/parseJson.ts"
import { type JobDetail, jobPath, request, type Step } from "../api.ts"
import { clock } from "../live.ts"
import { Dialog, Opener } from "../parts/actions.tsx"
import { Badge, capital, Card, JobLink, stateTones, Time } from "../parts/basics.tsx"
import { Field, type Fields } from "../parts/inputs.tsx"

const checkJson = (text: string) => {
  try {
    return void parseJson(text || "null", "Put text in double quotes.")
  } catch (error) {
    return capital((error as Error).message)
  }
}

export const SignalButton = ({ id, steps }: { id: string; steps: ReadonlyArray<Step> }) => {
  const awaited = steps.find(({ kind, state }) => kind === "signal" && state === "waiting")
  const send = async (field: Fields) => {
    const value = field("value") === "" ? undefined : JSON.parse(field("value"))
    await request("POST", `${jobPath(id)}/signal`, { name: field("name"), value })
    return `Sent the signal ${field("name")}.`
  }
  return (
    <Opener label="Signal" icon="mail" look={awaited && "solid"}>
      {(close) => (
        <Dialog title={`Signal job ${id}`} submit="Send" run={send} onClose={close}>
          <p>The first signal of a name counts, and cannot be taken back.</p>
          <Field
            name="name"
            label="Name"
            initial={awaited?.name}
            check={(name) => (name ? undefined : "Give a name.")}
          />
          <Field name="value" label="Value, as JSON" hint="None" check={checkJson} />
        </Dialog>
      )}
    </Opener>
  )
}

const latestShown = 100

export const Timeline = ({ job, steps }: { job: JobDetail; steps: ReadonlyArray<Step> }) => {
  const [showsAll, setShowsAll] = useState(false)
  const skipped = showsAll ? 0 : Math.max(0, steps.length - latestShown)
  const start = Date.parse(job.enqueuedAt)
  const end = job.state === "waiting" || job.state === "running" ? clock.now() : Date.parse(job.at)
  const share = (time: number) => Math.min(1, Math.max(0, (time - start) / Math.max(1, end - start)))

  const row = ({ kind, name, number, state, startedAt, at, job: child, result, error }: Step, index: number) => {
    // The journal has only the end of a step, so its bar begins where the entry before it ended.
    const before = steps[skipped + index - 1]
    const since = startedAt ?? (before?.state === "completed" ? before.at : before?.startedAt) ?? job.enqueuedAt
    const to = at === null ? end : Math.min(end, Date.parse(at))
    const from = Math.min(to, Date.parse(since))
    return (
      <li key={`${kind} ${number} ${name}`} class={stateTones[state]}>
        <div class="name">
          <span class="muted small">{capital(kind)}</span>
          <strong>{name}</strong>
          {number > 1 && <span class="muted">({number})</span>}
          {child && <JobLink id={child} />}
          <Badge tone={stateTones[state]}>{capital(state)}</Badge>
          <span class="muted small when">
            {at ? <Time at={at} /> : state === "waiting" && `for ${span(to - from)}`}
          </span>
        </div>
        <div class="track">
          <span style={{ left: `${99 * share(from)}%`, right: `${99 * (1 - share(to))}%` }} />
        </div>
        {error !== null && <p class="error small lines">{error}</p>}
        {result !== null && <p class="mono muted">{result}</p>}
      </li>
    )
  }
  return (
    <Card title="Timeline">
      {skipped > 0 && (
        <div class="filters">
          <button onClick={() => setShowsAll(true)}>Show all {numeral(steps.length)} entries</button>
        </div>
      )}
      <ol class="timeline">{steps.slice(skipped).map(row)}</ol>
    </Card>
  )
}
