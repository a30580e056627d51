import type * as Actors from "../../store/actorModel.ts"
import type * as Model from "../../store/adminModel.ts"

export type Status = typeof Model.Status.Encoded
export type Queue = typeof Model.Queue.Encoded
export type JobCounts = typeof Model.JobCounts.Encoded
export type JobPage = typeof Model.JobPage.Encoded
export type JobSummary = typeof Model.JobSummary.Encoded
export type JobDetail = typeof Model.JobDetail.Encoded
export type Why = typeof Model.Why.Encoded
export type Step = typeof Model.Step.Encoded
export type DeadGroups = typeof Model.DeadGroups.Encoded
export type DeadGroup = typeof Model.DeadGroup.Encoded
export type Recurring = typeof Model.Recurring.Encoded
export type Schedule = typeof Model.Schedule.Encoded
export type Worker = typeof Model.Worker.Encoded
export type Activity = typeof Model.Activity.Encoded
export type HoldList = typeof Model.HoldList.Encoded
export type ActorDetail = typeof Actors.ActorDetail.Encoded

/** The page is served at the dashboard's root, wherever that is mounted. */
const apiRoot = `${location.origin}${location.pathname.replace(/\/+$/, "")}/api`

// Not a cookie: browsers send those to every port of a host, and with requests that other sites make.
const tokenKey = `millrace-token ${apiRoot}`

/** Sends `storage` when the token changes, as the browser does for a change in another tab. */
const storeToken = (value: string | null) => {
  if (value === null) localStorage.removeItem(tokenKey)
  else localStorage.setItem(tokenKey, value)
  dispatchEvent(new StorageEvent("storage", { key: tokenKey }))
}

export const token = { key: tokenKey, get: () => localStorage.getItem(tokenKey), set: storeToken }

export class ApiError extends Error {
  /** 0 if the server did not answer. */
  readonly status: number
  /** Whether a token would be accepted. */
  readonly wantsToken: boolean

  constructor(message: string, response?: Response) {
    super(message)
    this.status = response?.status ?? 0
    this.wantsToken = response?.headers.get("www-authenticate") === "Bearer"
  }
}

export const request = async <A>(
  method: string,
  path: string,
  body?: object,
  { signal = null, bearer = token.get() }: { signal?: AbortSignal | null; bearer?: string | null } = {}
): Promise<A> => {
  const silent = () => {
    const doubt = method === "GET" ? "" : " The change may or may not have been made."
    throw new ApiError(`The dashboard's server does not answer.${doubt}`)
  }
  const response = await fetch(apiRoot + path, {
    method,
    headers: { "content-type": "application/json", ...(bearer && { authorization: `Bearer ${bearer}` }) },
    ...(body && { body: JSON.stringify(body) }),
    // A browser's cache makes a request wait for an earlier one of the same address, even if that hangs.
    cache: "no-store",
    signal
  }).catch(silent)
  const answer = await response.json().catch(() => (response.status === 200 ? silent() : undefined))
  if (response.ok) return answer
  throw new ApiError(answer?.message ?? `The dashboard's server answered ${response.status}.`, response)
}

export type Params = Readonly<Record<string, string | undefined>>

export const withParams = (path: string, params: Params): string => {
  const search = new URLSearchParams()
  for (const [name, value] of Object.entries(params)) if (value !== undefined) search.set(name, value)
  return search.size > 0 ? `${path}?${search}` : path
}

export const jobPath = (id: string): string => `/jobs/${encodeURIComponent(id)}`
