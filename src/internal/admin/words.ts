/** Wording that `why`, the command line and the page share. It imports only leaf modules, because the page bundles it. */
import type { JobCounts, JobDetail, Limits, Loop, Retried, Skip, State } from "../store/adminModel.ts"
import { openEnded } from "../store/deadGroups.ts"
import { limitAdvice, type LimitName, limitNames, limitRange, limitsOn, limitUnits } from "../store/limits.ts"

export const numeral = (n: number): string => n.toLocaleString("en-US")

export const plural = (n: number, noun: string): string => `${numeral(n)} ${noun}${n === 1 ? "" : "s"}`

const units = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000]
] as const

/** A length of time in at most two units, such as "3m 20s". */
export const span = (ms: number): string => {
  const first = units.findIndex(([, size]) => ms >= size)
  if (first === -1) return `${Math.max(0, Math.round(ms))}ms`
  const [unit, size] = units[first]
  const finer = units.at(first + 1)
  const rest = finer === undefined ? 0 : Math.floor((ms % size) / finer[1])
  return `${Math.floor(ms / size)}${unit}${rest > 0 ? ` ${rest}${finer?.[0]}` : ""}`
}

/** "in 5m" or "5m ago". */
export const relative = (time: number, now: number): string => {
  if (Math.abs(time - now) < 1000) return "now"
  return time > now ? `in ${span(time - now)}` : `${span(now - time)} ago`
}

/** A time as it is in a zone, such as "Mon 5 Jan, 09:00". */
export const inZone = (time: number, timeZone: string): string => {
  const digits = "2-digit"
  const second = time % 60_000 === 0 ? undefined : digits
  const format = { weekday: "short", day: "numeric", month: "short", hour: digits, minute: digits, second } as const
  try {
    return new Date(time).toLocaleString("en-GB", { ...format, timeZone })
  } catch {
    // A browser may not know a zone that the worker does.
    return `${new Date(time).toLocaleString("en-GB", { ...format, timeZone: "UTC" })} UTC`
  }
}

/** An error on one line: its first or, if that only introduces the rest, the start of all of them. */
export const headline = (text: string): string => {
  const [line] = text.split(/[\r\n]/, 1)
  return new RegExp(openEnded).test(line) ? text.slice(0, 1000).replace(/\s+/g, " ").trim() : line
}

/** An error's full text. A stack has only the start of a long message, which is then put before it. */
export const wholeError = ({ message, stack }: { message: string; stack?: string | undefined }): string =>
  stack?.includes(message) ? stack : [message, stack].filter(Boolean).join("\n\n")

/** A job's payload as indented JSON. It works on the text, so that no number is rounded. */
export const payloadOf = ({ payload, payloadText }: Pick<JobDetail, "payload" | "payloadText">): string | undefined => {
  if (payloadText === undefined) return JSON.stringify(payload, null, 2)
  let depth = 0
  const lineBreak = (change: number) => `\n${"  ".repeat(Math.min((depth += change), 40))}`
  return payloadText.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + lineBreak(1)
    if (token === "}" || token === "]") return lineBreak(-1) + token
    return token === "," ? token + lineBreak(0) : token === ":" ? ": " : token.trim()
  })
}

export const describeProcess = ({ host, pid }: { host: string; pid: number }): string => `${host} (pid ${pid})`

export const loopStates: Readonly<Record<Loop["state"], string>> = {
  running: "running",
  failing: "failing",
  paused: "paused",
  "no-worker": "no worker"
}

/** Why a value cannot override one of a job's limits, if it cannot. */
export const limitProblem = (
  job: Pick<JobCounts, "name" | "keyed">,
  limit: LimitName,
  value: number | null | undefined
): string | undefined => {
  if (value == null) return undefined
  if (job.keyed === false && [limitsOn.key.most, ...limitsOn.key.rates].some((name) => name === limit)) {
    return `${job.name} has no keys, so a limit per key would do nothing. Limit the whole job, or give it perKey.`
  }
  const fits = Number.isInteger(value) && value >= limitRange.minimum && value <= limitRange.maximum
  return fits ? undefined : `${limitAdvice}, or “none”.`
}

/** What a job's `at` means in each state. */
export const timeLabels: Readonly<Record<State, string>> = {
  waiting: "Due",
  running: "Started",
  completed: "Completed",
  failed: "Failed",
  cancelled: "Cancelled",
  dead: "Died"
}

/** The limits in force, such as "5 at once (override)". */
export const describeLimits = (limits: Limits, override: Limits): Array<string> =>
  limitNames.flatMap((name) => {
    const [own, given] = [limits[name], override[name]]
    if (given === undefined) return own == null ? [] : `${numeral(own)} ${limitUnits[name]}`
    return `${given === null ? "any number" : numeral(given)} ${limitUnits[name]} (override)`
  })

export const skipReasons: Readonly<Record<Skip["reason"], string>> = {
  missed: "no worker was up",
  overlap: "its last job was still live",
  payload: "its payload was invalid"
}

export const describeRetried = ({ retried, conflicts }: Retried): string =>
  `Retried ${plural(retried, "job")}.` +
  (conflicts > 0 ? ` ${plural(conflicts, "job")} stayed dead, because a live job has the same dedupe key.` : "")

export const describeUnserved = (count: number, name: string, queue: string, served: string): string =>
  `The queue "${queue}" has ${plural(count, "job")} named "${name}", which no worker takes there: it is worked in "${served}".`
