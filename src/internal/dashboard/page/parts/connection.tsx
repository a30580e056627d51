/** Says whether the figures on the page can be trusted. */
import { useEffect, useMemo, useState } from "preact/hooks"
import { span } from "../../../admin/words.ts"
import type { ApiError } from "../api.ts"
import { clock, refresh, useLive } from "../live.ts"
import { Icon } from "./Icon.tsx"

/** Returns the error of an outage. The server replies within 3 seconds even if the database does not. */
export const useHeartbeat = (): ApiError | undefined => {
  const { data, error } = useLive<{ now: string }>("/now", { patience: 5000 })
  useMemo(() => data && clock.set(data.now), [data])
  // When the outage ends, other requests may still hang.
  useEffect(() => () => void (error && refresh()), [error === undefined])
  return error
}

const useAge = (asOf: string | undefined): number | undefined => {
  const [, tick] = useState(0)
  useEffect(() => {
    const timer = setInterval(() => tick(Date.now()), 1000)
    return () => clearInterval(timer)
  }, [])
  return asOf === undefined ? undefined : Math.max(1000, clock.now() - Date.parse(asOf))
}

interface Props {
  readonly error: ApiError | undefined
  /** When the counts were read. */
  readonly asOf: string | undefined
}

export const Freshness = ({ error, asOf }: Props) => {
  const age = useAge(asOf)
  if (error) return <span class="signal bad">Offline</span>
  if (age === undefined) return <span class="signal quiet">Loading</span>
  return age < 8000 ? <span class="signal good">Live</span> : <span class="signal warn">{span(age)} old</span>
}

export const Outage = ({ error, asOf }: Props & { error: ApiError }) => {
  const age = useAge(asOf)
  return (
    <div class="notice outage bad">
      <Icon name="alert" />
      <p>
        <strong role="alert">{error.message}</strong> {age !== undefined && `These figures are ${span(age)} old. `}
        Trying again…
      </p>
    </div>
  )
}
