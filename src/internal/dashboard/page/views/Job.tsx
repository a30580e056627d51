import type { ComponentChildren } from "preact"
import { headline, timeLabels } from "../../../admin/words.ts"
import { type JobDetail, jobPath, request, type Why } from "../api.ts"
import { useLive } from "../live.ts"
import { Action } from "../parts/actions.tsx"
import { Card, Heading, JobLink, Loaded, StateBadge, Time } from "../parts/basics.tsx"
import { PauseButton } from "../parts/changes.tsx"
import { Icon } from "../parts/Icon.tsx"
import { go, link } from "../route.ts"

const Actions = ({ job: { id, state, stage } }: { job: JobDetail }) => {
  const post = (verb: string, done: string) => () => request("POST", `${jobPath(id)}/${verb}`).then(() => done)
  if (state === "completed" || state === "failed" || state === "cancelled") return null
  if (state === "dead") {
    return (
      <>
        <Action label="Retry" icon="retry" look="solid" run={post("retry", "The job is back in its queue.")} />
        <Action
          label="Purge"
          icon="trash"
          look="danger"
          ask={{ title: `Purge job ${id}?`, detail: "It is deleted, with its payload. This cannot be undone." }}
          run={async () => {
            const done = await post("purge", `Purged job ${id}.`)()
            go("dead")
            return done
          }}
        />
      </>
    )
  }
  return (
    <>
      {stage === "delayed" && <Action label="Run now" icon="play" run={post("promote", "The job is due now.")} />}
      <Action
        label="Cancel job"
        icon="cross"
        look="danger"
        ask={{ title: `Cancel job ${id}?`, detail: "It will not run again. If it is running, it is interrupted." }}
        run={post("cancel", `Cancelled job ${id}.`)}
      />
    </>
  )
}

const Reasons = ({ job }: { job: JobDetail }) => {
  const { data } = useLive<Why>(`${jobPath(job.id)}/why`, 1000)
  if (data?.state !== job.state) return null
  return (
    <Card title={job.state === "waiting" ? "Why it is waiting" : "Where it is running"}>
      <ul class="reasons">
        {data.reasons.map(({ kind, message, until, jobs }, index) => (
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
        <pre tabIndex={0}>{stack ?? message}</pre>
      </details>
    ))}
  </Card>
)

const Json = ({ title, value }: { title: string; value: unknown }) => (
  <Card title={title}>
    {value === undefined ? <p class="muted body">None</p> : <pre tabIndex={0}>{JSON.stringify(value, null, 2)}</pre>}
  </Card>
)

const Facts = ({ job }: { job: JobDetail }) => {
  const { queue, name, key } = job
  const facts: Record<string, ComponentChildren> = {
    Queue: <a href={link("jobs", { queue })}>{queue}</a>,
    Job: <a href={link("jobs", { queue, name })}>{name}</a>,
    Key: key === null ? null : <a href={link("jobs", { queue, name, key })}>{key}</a>,
    "Dedupe key": job.dedupeKey,
    Priority: job.priority,
    Attempts: job.attempts,
    Crashes: job.crashes > 0 ? job.crashes : null,
    Enqueued: <Time at={job.enqueuedAt} />,
    [timeLabels[job.state]]: <Time at={job.at} />
  }
  return (
    <Card title="Details">
      <dl>
        {Object.entries(facts)
          .filter(([, value]) => value !== null)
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

export const Job = ({ id }: { id: string }) => (
  <Loaded live={useLive<JobDetail>(jobPath(id), 1000)}>
    {(job) => (
      <>
        <Heading
          title={
            <>
              {job.name} <StateBadge job={job} />
            </>
          }
          about={
            <>
              <a href={link("jobs")}>Jobs</a> / <span class="mono">#{job.id}</span>
            </>
          }
        >
          <Actions job={job} />
        </Heading>
        <div class="split">
          <div class="stack">
            {(job.state === "waiting" || job.state === "running") && <Reasons job={job} />}
            {(job.state === "dead" || job.state === "failed") && (
              <Card title={job.state === "dead" ? "Why it died" : "Why it failed"}>
                <p class="body error lines">{job.error}</p>
              </Card>
            )}
            <Json title="Payload" value={job.payload} />
            {job.state === "completed" && <Json title="Result" value={job.result} />}
            {job.errors.length > 0 && <Errors errors={job.errors} />}
          </div>
          <Facts job={job} />
        </div>
      </>
    )}
  </Loaded>
)
