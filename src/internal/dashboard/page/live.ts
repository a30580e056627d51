import { useEffect, useState } from "preact/hooks"
import { type ApiError, request } from "./api.ts"

const refreshes = new EventTarget()

/** Makes everything on the page load again now. */
export const refresh = () => refreshes.dispatchEvent(new Event("refresh"))

document.addEventListener("visibilitychange", refresh)

export interface Live<A> {
  readonly data?: A | undefined
  readonly error?: ApiError
}

/** Keeps an answer of the API fresh while the tab is visible. A slow answer is asked for less often. */
export const useLive = <A>(path: string, everyMs = 2000): Live<A> => {
  const [state, setState] = useState<Live<A> & { path: string }>({ path })
  useEffect(() => {
    let timer: number | undefined
    let loading: AbortController | undefined
    const stop = () => {
      clearTimeout(timer)
      loading?.abort()
    }
    const load = async () => {
      stop()
      const { signal } = (loading = new AbortController())
      const started = performance.now()
      const next = await request<A>("GET", path, undefined, signal).then(
        (data) => ({ data }),
        (error: ApiError) => ({ error })
      )
      if (signal.aborted) return
      // Through an outage the last answer stays on show, but a job that has gone does not.
      const keep = "error" in next && next.error.status !== 404
      setState((last) => ({ path, data: keep && last.path === path ? last.data : undefined, ...next }))
      const wait = Math.min(30_000, Math.max(everyMs, 5 * (performance.now() - started)))
      if (!document.hidden) timer = window.setTimeout(load, wait)
    }
    void load()
    refreshes.addEventListener("refresh", load)
    return () => {
      stop()
      refreshes.removeEventListener("refresh", load)
    }
  }, [path, everyMs])
  return state.path === path ? state : {}
}

let skewMs: number | undefined

/** Ages are told by the database's clock, which the browser's may not match. */
export const clock = {
  // An answer may be some seconds old, and never early.
  set: (now: string) => void (skewMs = Math.max(skewMs ?? -Infinity, Date.parse(now) - Date.now())),
  now: () => Date.now() + (skewMs ?? 0)
}
