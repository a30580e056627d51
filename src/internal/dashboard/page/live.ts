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

interface Options<A> {
  /** The pause after an answer, in milliseconds. With `Infinity` it loads again only on a `refresh`. */
  readonly every?: number | ((data: A) => number)
  /** How long a request may take before it counts as unanswered. */
  readonly patience?: number
}

/** Keeps an answer of the API fresh while the tab is visible. A slow answer is asked for less often. */
export const useLive = <A>(path: string | undefined, { every = 2000, patience = 30_000 }: Options<A> = {}): Live<A> => {
  const [state, setState] = useState<Live<A> & { path?: string }>({})
  useEffect(() => {
    if (path === undefined) return undefined
    let timer: number | undefined
    let loading: AbortController | undefined
    const stop = () => {
      clearTimeout(timer)
      loading?.abort()
      loading = undefined
    }
    const load = async () => {
      stop()
      const own = (loading = new AbortController())
      const started = performance.now()
      timer = window.setTimeout(() => own.abort(), patience)
      const next: Live<A> = await request<A>("GET", path, undefined, { signal: own.signal }).then(
        (data) => ({ data }),
        (error: ApiError) => ({ error })
      )
      if (loading !== own) return
      clearTimeout(timer)
      // Through an outage the last answer stays on show, but a job that has gone does not.
      const keep = next.error !== undefined && next.error.status !== 404
      setState((last) => ({ path, data: keep && last.path === path ? last.data : undefined, ...next }))
      const pause = next.data === undefined ? 2000 : typeof every === "number" ? every : every(next.data)
      const forLoad = next.error ? 0 : Math.min(patience / 2, 5 * (performance.now() - started))
      if (!document.hidden && pause < Infinity) timer = window.setTimeout(load, Math.max(pause, forLoad))
    }
    void load()
    refreshes.addEventListener("refresh", load)
    return () => {
      stop()
      refreshes.removeEventListener("refresh", load)
    }
  }, [path])
  return state.path === path ? state : {}
}

let skewMs = 0

/** Ages are told by the database's clock, which the browser's may not match. */
export const clock = {
  set: (now: string) => void (skewMs = Date.parse(now) - Date.now()),
  now: () => Date.now() + skewMs
}
