import { type LimitName, type Limits, limitsOn, minuteWindow, secondWindow } from "../limits.ts"
import { getOrAdd, keyOf, type State } from "./state.ts"

/** The limits on one subject: a whole name, or one of its keys. */
export interface Rule {
  readonly subject: string
  readonly concurrency: number
  readonly windows: ReadonlyArray<{ readonly allowed: number; readonly span: number }>
}

const windows = (limits: Limits, [perSecond, perMinute]: ReadonlyArray<LimitName>): Rule["windows"] =>
  [
    { allowed: limits[perSecond] ?? Infinity, span: secondWindow },
    { allowed: limits[perMinute] ?? Infinity, span: minuteWindow }
  ].filter(({ allowed }) => allowed < Infinity)

export const nameRule = (name: string, limits: Limits): Rule => ({
  subject: name,
  concurrency: limits.maxConcurrency ?? Infinity,
  windows: windows(limits, limitsOn.name.rates)
})

export const keyRule = (name: string, key: string, limits: Limits): Rule => ({
  subject: keyOf(name, key),
  concurrency: limits.ordered ? 1 : (limits.keyMaxConcurrency ?? Infinity),
  windows: windows(limits, limitsOn.key.rates)
})

/** How many more jobs may start, and when time alone will allow more if none may. */
export const roomUnder = (state: State, rule: Rule): { readonly room: number; readonly opensAt: number } => {
  const now = state.now()
  const heldUntil = state.holds.get(rule.subject) ?? now
  if (heldUntil > now) return { room: 0, opensAt: heldUntil }
  let room = rule.concurrency - (state.runningCount.get(rule.subject) ?? 0)
  let opensAt: number | undefined
  const starts = state.starts.get(rule.subject) ?? []
  for (const { allowed, span } of rule.windows) {
    const used = starts.length - 1 - starts.findLastIndex((at) => at <= now - span)
    room = Math.min(room, allowed - used)
    if (used >= allowed) opensAt = Math.max(opensAt ?? now, starts[starts.length - allowed] + span)
  }
  return { room: Math.max(room, 0), opensAt: opensAt ?? Infinity }
}

export const logStart = (state: State, rule: Rule): void => {
  if (rule.windows.length === 0) return
  const starts = getOrAdd(state.starts, rule.subject, () => [])
  const now = state.now()
  starts.push(now)
  while (starts[0] <= now - minuteWindow) starts.shift()
}
