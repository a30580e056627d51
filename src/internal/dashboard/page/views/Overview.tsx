import type { State } from "../../../store/adminModel.ts"
import { numeral, plural, span } from "../../../admin/words.ts"
import type { Params, Queue, Status } from "../api.ts"
import { capital, Card, Choice, Empty, Heading, Notice, stateTones, total } from "../parts/basics.tsx"
import { go, link } from "../route.ts"
import { Charts } from "./Charts.tsx"
import { Queues } from "./Queues.tsx"

const periods = [
  ["15", "15m"],
  ["60", "1h"],
  ["360", "6h"],
  ["1440", "24h"]
]

const Tiles = ({ queues, queue }: { queues: ReadonlyArray<Queue>; queue: string | undefined }) => {
  const oldest = Math.max(0, ...queues.map(({ oldestWaitingMs }) => oldestWaitingMs ?? 0))
  const ready = total(queues, "ready")
  const tiles: ReadonlyArray<[State, string]> = [
    ["waiting", ready > 0 ? `${numeral(ready)} ready, oldest ${span(oldest)}` : "none ready"],
    ["running", `on ${plural(total(queues, "workers"), "worker")}`],
    ["completed", "kept in history"],
    ["dead", total(queues, "dead") > 0 ? "to retry or purge" : "nothing to mend"]
  ]
  return (
    <div class="tiles">
      {tiles.map(([state, detail]) => (
        <a key={state} class="card tile" href={link("jobs", { state, queue })}>
          <span class={`signal ${stateTones[state]}`}>{capital(state)}</span>
          <strong>{numeral(total(queues, state))}</strong>
          <span class="muted">{detail}</span>
        </a>
      ))}
    </div>
  )
}

/** Jobs that nothing will start until somebody acts. */
const stuckIn = ({ name: queue, paused, ready, waiting, jobs }: Queue) => {
  if (paused && ready > 0) return [{ text: `The queue ${queue} is paused`, waiting, filter: { queue } }]
  return jobs.flatMap((job) => {
    const filter = { queue, name: job.name }
    if (job.heldByDead > 0) return { text: `A dead job holds up ${job.name}`, waiting: job.heldByDead, filter }
    if (job.ready === 0 || job.workers > 0) return []
    return { text: `No live worker handles ${job.name}`, waiting: job.waiting, filter }
  })
}

const Stuck = ({ queues }: { queues: ReadonlyArray<Queue> }) => {
  const stuck = queues.flatMap(stuckIn).toSorted((a, b) => b.waiting - a.waiting)
  if (stuck.length === 0) return null
  return (
    <Notice tone="warn">
      {stuck.slice(0, 3).map(({ text, waiting, filter }) => (
        <span key={JSON.stringify(filter)} class="line">
          {text}: <a href={link("jobs", { state: "waiting", ...filter })}>{plural(waiting, "job")} waiting</a>
        </span>
      ))}
      {stuck.length > 3 && `And ${stuck.length - 3} more, marked below.`}
    </Notice>
  )
}

const Welcome = () => (
  <>
    <Heading title="Overview" about="There are no jobs and no workers." />
    <Card>
      <Empty icon="pulse" title="No queues yet">
        A queue appears here with its first job or worker. Try <code>millrace push NAME</code>, then{" "}
        <code>millrace run</code>.
      </Empty>
    </Card>
  </>
)

export const Overview = ({ status, params }: { status: Status; params: Params }) => {
  if (status.queues.length === 0) return <Welcome />
  const { queue, minutes = "15" } = params
  const queues = status.queues.filter(({ name }) => queue === undefined || name === queue)
  return (
    <>
      <Heading
        title="Overview"
        about={`${plural(queues.length, "queue")}, ${plural(total(queues, "workers"), "worker")}`}
      >
        <Choice
          label="Queue"
          all="All queues"
          names={status.queues.map(({ name }) => name)}
          value={queue}
          onChange={(queue) => go("", { ...params, queue })}
        />
        <nav class="segments" aria-label="Period of the charts">
          {periods.map(([value, label]) => (
            <a key={value} href={link("", { queue, minutes: value })} aria-current={value === minutes}>
              {label}
            </a>
          ))}
        </nav>
      </Heading>
      <Stuck queues={queues} />
      <Tiles queues={queues} queue={queue} />
      <Charts minutes={minutes} queue={queue} />
      <Card>
        <Queues queues={queues} />
      </Card>
    </>
  )
}
