import { useEffect, useState } from "preact/hooks"
import { type Params, token, withParams } from "./api.ts"
import { refresh } from "./live.ts"

export interface Route {
  readonly page: string
  readonly params: Params
}

export const link = (page: string, params: Params = {}): string => withParams(`#/${page}`, params)

export const go = (page: string, params?: Params) => location.assign(link(page, params))

/** A link's token comes in the fragment, which no server or proxy sees, and leaves the address bar at once. */
const takeToken = () => {
  const given = new URLSearchParams(location.hash.slice(1)).get("token")
  if (given === null) return
  token.set(given)
  history.replaceState(null, "", link(""))
  refresh()
}

const read = (): Route => {
  takeToken()
  const [page, ...search] = location.hash.slice(2).split("?")
  return { page, params: Object.fromEntries(new URLSearchParams(search.join("?"))) }
}

export const useRoute = (): Route => {
  const [route, setRoute] = useState(read)
  useEffect(() => {
    const update = () => setRoute(read())
    addEventListener("hashchange", update)
    update()
    return () => removeEventListener("hashchange", update)
  }, [])
  return route
}
