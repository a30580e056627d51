/** Wording that `why`, the command line and the page share. It imports only leaf modules, because the page bundles it. */
import type { Limits, Retried, Skip, State } from "../store/adminModel.ts"
import { limitNames, limitUnits } from "../store/limits.ts"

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

export const firstLine = (text: string): string => text.split(/[\r\n]/, 1)[0]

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
