import type { RefObject } from "preact"
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks"
import { type ApiError, type Params, request, token, withParams } from "./api.ts"

export interface Route {
  readonly hash: string
  readonly page: string
  readonly params: Params
}

export const link = (page: string, params: Params = {}): string => withParams(`#/${page}`, params)

export const go = (page: string, params?: Params) => location.assign(link(page, params))

/** A link's token comes in the fragment, which no server or proxy sees, and leaves the address bar at once. */
const takeToken = () => {
  const bearer = new URLSearchParams(location.hash.slice(1)).get("token")
  if (bearer === null) return
  history.replaceState(null, "", link(""))
  if (token.get() === null) return token.set(bearer)
  // The link may be an old one, so its token replaces ours only once the server has let it in.
  request("GET", "/now", undefined, { bearer }).then(
    () => token.set(bearer),
    ({ status }: ApiError) => status === 503 && token.set(bearer)
  )
}

const read = (): Route => {
  takeToken()
  const { hash } = location
  const [page, ...search] = hash.slice(2).split("?")
  return { hash, page, params: Object.fromEntries(new URLSearchParams(search.join("?"))) }
}

const scrolls = new Map<string, number>()

/** The list from which a job was opened. */
export let lastList = link("jobs")

export const useRoute = (): Route => {
  const [route, setRoute] = useState(read)
  useLayoutEffect(() => {
    if (route.page === "search" || (route.page === "jobs" && !route.params.id)) lastList = route.hash
    const update = () => {
      scrolls.set(route.hash, scrollY)
      setRoute(read())
    }
    addEventListener("hashchange", update)
    return () => removeEventListener("hashchange", update)
  }, [route])
  return route
}

history.scrollRestoration = "manual"

/** Does on each new page what a browser does on loading one: it moves the focus, and on the way back the scroll. */
export const useArrival = ({ hash, page, params }: Route, main: RefObject<HTMLElement | null>) => {
  const from = useRef<Params | undefined>(undefined)
  useLayoutEffect(() => {
    const [element, last] = [main.current, from.current]
    from.current = params
    if (element === null || last === undefined) return undefined
    if (!document.activeElement?.matches("input")) element.focus({ preventScroll: true })
    const top = last.id ? (scrolls.get(hash) ?? 0) : 0
    // The list has yet to load, so the page may be too short.
    const growth = new ResizeObserver(() => {
      scrollTo(0, top)
      if (scrollY >= top - 1 || !element.querySelector(".loading")) growth.disconnect()
    })
    growth.observe(element)
    return () => growth.disconnect()
  }, [page, params.id, params.cursor])

  // A button is often removed once it is pressed, and the keyboard focus would be lost with it.
  useEffect(() => {
    let focused: Element | null = null
    const note = () => (focused = document.activeElement)
    const removals = new MutationObserver(() => {
      if (focused?.isConnected === false) main.current?.focus({ preventScroll: true })
    })
    addEventListener("focusin", note)
    removals.observe(document.body, { childList: true, subtree: true })
    return () => {
      removeEventListener("focusin", note)
      removals.disconnect()
    }
  }, [])
}
