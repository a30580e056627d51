import type { ComponentChildren } from "preact"
import { useEffect } from "preact/hooks"
import { describeProcess, headline, numeral, payloadOf, timeLabels, wholeError } from "../../../admin/words.ts"
import { type JobDetail, jobPath, request, type Why } from "../api.ts"
import { refresh, useLive } from "../live.ts"
import { Action, Confirm } from "../parts/actions.tsx"
import { Badge, Card, Empty, Heading, indented, JobLink, Loaded, StateBadge, Time, Verbatim } from "../parts/basics.tsx"
import { PauseButton } from "../parts/changes.tsx"
import { Icon } from "../parts/Icon.tsx"
import { go, lastList, link } from "../route.ts"
import { SignalButton, Timeline } from "./Timeline.tsx"

const isLive = ({ state }: JobDetail) => state === "waiting" || state === "running"

const Actions = ({ job }: { job: JobDetail }) => {
  const { id, state, stage, steps, cancelling } = job
  const post = (verb: string, done: string) => () => request("POST", `${jobPath(id)}/${verb}`).then(() => done)
  const isSuspended = steps?.some((step) => step.state === "waiting")
  if (state === "dead") {
    return (
      <>
        <Action label="Retry" icon="retry" look="solid" run={post("retry", "The job is back in its queue.")} />
        <Confirm
          label="Purge"
          icon="trash"
          question={`Purge job ${id}?`}
          detail="It is deleted, and jobs that wait to run after it are cancelled. This cannot be undone."
          run={() => post("purge", `Purged job ${id}.`)().then((done) => (go("dead"), done))}
        />
      </>
    )
  }
  if (!isLive(job) || cancelling) return null
  return (
    <>
      {steps && <SignalButton id={id} steps={steps} />}
      {stage === "delayed" && !isSuspended && (
        <Action label="Run now" icon="play" run={post("promote", "The job is due now.")} />
      )}
      <Confirm
        label="Cancel job"
        icon="cross"
        question={`Cancel job ${id}?`}
        detail="It will not run again, nor will jobs that wait to run after it. If it is running, it is interrupted."
        run={post("cancel", state === "running" ? `Asked job ${id} to stop.` : `Cancelled job ${id}.`)}
      />
    </>
  )
}

const Reasons = ({ job }: { job: JobDetail }) => {
  const { data, error } = useLive<Why>(`${jobPath(job.id)}/why`, { every: job.state === "dead" ? 5000 : 1000 })
  // A dead job is not loaded again, so this is how a retry or a purge from elsewhere shows.
  const isOutdated = error?.status === 404 || (data !== undefined && data.state !== job.state)
  useEffect(() => void (isOutdated && refresh()), [isOutdated])
  const reasons = data?.reasons.filter(({ kind }) => kind !== "ended") ?? []
  if (isOutdated || reasons.length === 0) return null
  const titles: Partial<Record<string, string>> = { waiting: "Why it is waiting", running: "Where it is running" }
  return (
    <Card title={titles[job.state] ?? "What it holds up"}>
      <ul class="reasons">
        {reasons.map(({ kind, message, until, jobs }, index) => (
          <li key={index} class={kind === "running" || kind === "ready" ? "info" : "warn"}>
            <Icon
              name={kind === "paused" ? "pause" : kind === "no-worker" || kind === "running" ? "server" : "clock"}
            />
            <div>
              <p>{message}</p>
              <p class="muted small links">
                {until !== null && (
                  <span>
                    Ends <Time at={until} />
                  </span>
                )}
                {jobs.map((id) => (
                  <JobLink key={id} id={id} />
                ))}
              </p>
            </div>
            {kind === "paused" && <PauseButton queue={job.queue} paused />}
          </li>
        ))}
      </ul>
    </Card>
  )
}

const Errors = ({ errors }: Pick<JobDetail, "errors">) => (
  <Card title="Errors">
    {errors.toReversed().map(({ attempt, at, message, stack }, index) => (
      <details key={`${attempt} ${at}`} open={index === 0}>
        <summary>
          <strong>Attempt {attempt}</strong>
          <span class="clip error">{headline(message)}</span>
          <Time at={at} />
        </summary>
        <pre tabIndex={0}>{wholeError({ message, stack })}</pre>
      </details>
    ))}
  </Card>
)

const Logs = ({ logs }: { logs: NonNullable<JobDetail["logs"]> }) => (
  <Verbatim title="Logs" text={logs.map(({ at, level, message }) => `${at} ${level} ${message}`).join("\n")} />
)

const Facts = ({ job }: { job: JobDetail }) => {
  const { queue, name, key, dependants, worker } = job
  const facts: Record<string, ComponentChildren> = {
    Queue: <a href={link("jobs", { queue })}>{queue}</a>,
    Job: <a href={link("jobs", { queue, name })}>{name}</a>,
    Key: key === null ? null : <a href={link("jobs", { queue, name, key })}>{key}</a>,
    "Dedupe key": job.dedupeKey,
    Tags: job.tags?.map((tag) => (
      <a key={tag} class="tag" href={link("jobs", { tag })}>
        {tag}
      </a>
    )),
    Parent: job.parent && <JobLink id={job.parent} />,
    Dependants: dependants && [
      ...dependants.ids.map((id) => <JobLink key={id} id={id} />),
      dependants.count > dependants.ids.length && `${numeral(dependants.count)} in all`
    ],
    Worker: worker && [
      describeProcess(worker),
      worker.lost && (
        <Badge key="lost" tone="bad">
          Lost
        </Badge>
      )
    ],
    Version: job.version > 1 ? job.version : null,
    Priority: job.priority,
    Attempts: job.lastAttempt,
    Crashes: job.crashes > 0 ? job.crashes : null,
    Enqueued: <Time at={job.enqueuedAt} />,
    [timeLabels[job.state]]: job.stage === "blocked" ? null : <Time at={job.at} />
  }
  return (
    <Card title="Details">
      <dl>
        {Object.entries(facts)
          .filter(([, value]) => value != null)
          .map(([label, value]) => (
            <div key={label}>
              <dt>{label}</dt>
              <dd>{value}</dd>
            </div>
          ))}
      </dl>
    </Card>
  )
}

const Details = ({ job }: { job: JobDetail }) => (
  <>
    <Heading
      title={
        <>
          {job.name} <StateBadge job={job} />
        </>
      }
      about={
        <>
          <a href={lastList}>Back to the list</a> · <span class="mono">#{job.id}</span>
        </>
      }
    >
      <Actions job={job} />
    </Heading>
    <div class="split">
      <div class="stack">
        {(job.state === "dead" || job.state === "failed") && (
          <Card title={job.state === "dead" ? "Why it died" : "Why it failed"}>
            <p class="body error lines">{job.error}</p>
          </Card>
        )}
        {(isLive(job) || job.state === "dead") && <Reasons key={job.state} job={job} />}
        {job.progress !== undefined && <Verbatim title="Progress" text={indented(job.progress)} />}
        {job.steps && <Timeline job={job} steps={job.steps} />}
        <Verbatim title="Payload" text={payloadOf(job)} />
        {job.state === "completed" && <Verbatim title="Result" text={indented(job.result)} />}
        {job.errors.length > 0 && <Errors errors={job.errors} />}
        {job.logs?.length ? <Logs logs={job.logs} /> : null}
      </div>
      <Facts job={job} />
    </div>
  </>
)

export const Job = ({ id }: { id: string }) => {
  const path = /^\d{1,19}$/.test(id) ? jobPath(id) : undefined
  const live = useLive<JobDetail>(path, { every: (job) => (isLive(job) ? 1000 : Infinity) })
  if (path) return <Loaded live={live}>{(job) => <Details job={job} />}</Loaded>
  return (
    <Empty icon="search" title="Not found">
      No job has the id “{id}”. <a href={link("search", { text: id })}>Search for it</a>
    </Empty>
  )
}
