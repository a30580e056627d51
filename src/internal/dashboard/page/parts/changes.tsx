/** The buttons that more than one page offers. */
import type { DeadFilter } from "../../../store/adminFilters.ts"
import type { Purged, Retried } from "../../../store/adminModel.ts"
import { describeRetried, plural } from "../../../admin/words.ts"
import { request } from "../api.ts"
import { Action } from "./actions.tsx"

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

/** Retry and purge for the dead jobs that match, which `what` describes. */
export const DeadButtons = ({ filter, what, suffix = "" }: { filter: DeadFilter; what: string; suffix?: string }) => (
  <>
    <Action
      label={`Retry${suffix}`}
      icon="retry"
      ask={{ title: `Retry ${what}?`, detail: "They go back to their queues, with all their retries restored." }}
      run={async () => describeRetried(await request<Retried>("POST", "/dead/retry", filter))}
    />
    <Action
      label={`Purge${suffix}`}
      icon="trash"
      look="danger"
      ask={{ title: `Purge ${what}?`, detail: "They are deleted, with their payloads. This cannot be undone." }}
      run={async () => `Purged ${plural((await request<Purged>("POST", "/dead/purge", filter)).purged, "job")}.`}
    />
  </>
)
