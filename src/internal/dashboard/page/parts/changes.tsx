/** The buttons that more than one page offers. */
import { useEffect, useState } from "preact/hooks"
import { describeRetried, plural } from "../../../admin/words.ts"
import type { Retried, StateCounts } from "../../../store/adminModel.ts"
import { type Params, request, withParams } from "../api.ts"
import { Action, Dialog, Opener } from "./actions.tsx"
import { capital } from "./basics.tsx"

export const PauseButton = ({ queue, paused }: { queue: string; paused: boolean }) => (
  <Action
    label={paused ? "Resume" : "Pause"}
    icon={paused ? "play" : "pause"}
    run={async () => {
      await request("POST", paused ? "/queues/resume" : "/queues/pause", { name: queue })
      return paused ? `Resumed ${queue}.` : `Paused ${queue}. Its running jobs will finish.`
    }}
  />
)

interface Counted {
  readonly count: number
  /** Added to the filter, it keeps out the jobs that came after the count. */
  readonly bound: Params
}

const countBefore = (path: string, field: string) => async (filter: Params) => {
  const { count, now } = await request<{ count: number; now: string }>("GET", withParams(path, filter))
  return { count, bound: { [field]: now } }
}

const post = (path: string, done: string) => async (filter: Params) => {
  const answer = await request<Record<string, number>>("POST", path, filter)
  return `${capital(done)} ${plural(answer[done], "job")}.`
}

const bulkChanges = {
  Retry: {
    icon: "retry",
    noun: "dead job",
    detail: "They go back to their queues, with all their retries restored.",
    count: countBefore("/count/dead", "diedBy"),
    run: async (filter: Params) => describeRetried(await request<Retried>("POST", "/dead/retry", filter))
  },
  Purge: {
    icon: "trash",
    noun: "dead job",
    detail: "They are deleted, and jobs that wait to run after them are cancelled. This cannot be undone.",
    count: countBefore("/count/dead", "diedBy"),
    run: post("/dead/purge", "purged")
  },
  Cancel: {
    icon: "cross",
    noun: "job",
    detail: "They will not run again, nor will jobs that wait to run after them. Running ones are interrupted.",
    count: countBefore("/count/live", "enqueuedBy"),
    run: post("/cancel", "cancelled")
  },
  Erase: {
    icon: "trash",
    noun: "job",
    detail:
      "Every job that has this tag by then is stopped and deleted, in any state and any queue, with its data and the tag's schedules. This cannot be undone.",
    count: async (filter: Params) => {
      const counts = await request<StateCounts>("GET", withParams("/count", filter))
      return { count: Object.values(counts).reduce((sum, count) => sum + count), bound: {} }
    },
    run: post("/erase", "erased")
  }
} as const

interface Bulk {
  readonly verb: keyof typeof bulkChanges
  readonly filter: Params
}

const filterLabels: Params = { name: "Job", error: "Error contains", group: "Error is like" }

const BulkDialog = ({ verb, filter, onClose }: Bulk & { onClose: () => void }) => {
  const { noun, detail, count, run } = bulkChanges[verb]
  const [counted, setCounted] = useState<Counted>()
  const [error, setError] = useState<Error>()
  useEffect(() => void count(filter).then(setCounted, setError), [])
  const given = Object.entries(filter).filter(([, value]) => value !== undefined)
  const isWorthDoing = counted && (counted.count > 0 || verb === "Erase")
  return (
    <Dialog
      title={counted ? `${verb} ${plural(counted.count, noun)}?` : error ? "They could not be counted" : "Counting…"}
      submit={verb}
      danger={verb !== "Retry"}
      run={isWorthDoing ? () => run({ ...filter, ...counted.bound }) : undefined}
      onClose={onClose}
    >
      <dl>
        {(given.length > 0 ? given : [["filter", "None"] as const]).map(([field, value]) => (
          <div key={field}>
            <dt>{filterLabels[field] ?? capital(field)}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      <p class={error && "error"}>{error?.message ?? detail}</p>
    </Dialog>
  )
}

/** Changes the jobs that match, after showing the filter and how many they are. */
export const BulkButton = ({ verb, filter, suffix = "" }: Bulk & { suffix?: string }) => (
  <Opener label={verb + suffix} icon={bulkChanges[verb].icon} look={verb === "Retry" ? undefined : "danger"}>
    {(close) => <BulkDialog key={verb + withParams("", filter)} verb={verb} filter={filter} onClose={close} />}
  </Opener>
)

export const DeadButtons = (props: { filter: Params; suffix?: string }) => (
  <>
    <BulkButton verb="Retry" {...props} />
    <BulkButton verb="Purge" {...props} />
  </>
)
