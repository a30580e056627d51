/** Counts running jobs and recent starts against limits. */
import * as Num from "effect/Number"
import * as Record from "effect/Record"
import { bucketOf, type LimitName, type Limits, limitsOn, minuteWindow, secondWindow } from "../limits.ts"
import { getOrAdd, keyOf, rootOf, type Row, type State } from "./state.ts"

/** The limits on one subject: a whole name, one of its keys, or a bucket of a shared limit. */
export interface Rule {
  /** The first has the log of starts. The others are those of a job's former names. */
  readonly subjects: ReadonlyArray<string>
  readonly concurrency: number
  readonly windows: ReadonlyArray<{ readonly allowed: number; readonly span: number }>
}

const windows = (limits: Limits, [perSecond, perMinute]: ReadonlyArray<LimitName>): Rule["windows"] =>
  [
    { allowed: limits[perSecond] ?? Infinity, span: secondWindow },
    { allowed: limits[perMinute] ?? Infinity, span: minuteWindow }
  ].filter(({ allowed }) => allowed < Infinity)

export const nameRule = (names: ReadonlyArray<string>, limits: Limits): Rule => ({
  subjects: names,
  concurrency: limits.maxConcurrency ?? Infinity,
  windows: windows(limits, limitsOn.name.rates)
})

export const keyRule = (names: ReadonlyArray<string>, key: string, limits: Limits): Rule => ({
  subjects: names.map((name) => keyOf(name, key)),
  concurrency: limits.ordered ? 1 : (limits.keyMaxConcurrency ?? Infinity),
  windows: windows(limits, limitsOn.key.rates)
})

/** Every name of a job, the present one first. */
export const namesOf = (state: State, name: string): Array<string> => {
  const root = rootOf(state, name)
  const former = [...state.declared.values()].filter((each) => root !== undefined && each.root === root)
  return [...new Set([root ?? name, ...former.map((each) => each.name).toSorted()])]
}

/** The override on a job's present name, or else one that was set on a former name. */
export const overrideOf = (state: State, names: ReadonlyArray<string>): Limits | undefined =>
  names.map((name) => state.overrides.get(name)).find(Boolean)

/** A job's key under each of the limits that a pool has for it. */
export const bucketsUnder = ({ shared = {} }: Limits, { buckets }: Row): Record<string, string> =>
  Record.map(shared, ({ by }, limit) => (by && buckets && Object.hasOwn(buckets, limit) ? buckets[limit] : ""))

export const bucketRules = (
  state: State,
  limits: Limits,
  row: Row
): Array<Rule & { readonly limit: string; readonly key: string }> =>
  Object.entries(bucketsUnder(limits, row)).map(([limit, key]) => {
    const bucket = bucketOf(limit, key)
    return { limit, key, ...nameRule([keyOf("", bucket)], { ...limits.shared?.[limit], ...state.buckets.get(bucket) }) }
  })

export const heldUntilOf = ({ holds }: State, { subjects }: Rule): number =>
  Math.max(...subjects.map((subject) => holds.get(subject) ?? 0))

/** How many more jobs may start, and when time alone will allow more if none may. */
export const roomUnder = (state: State, rule: Rule): { readonly room: number; readonly opensAt: number } => {
  const now = state.now()
  const heldUntil = heldUntilOf(state, rule)
  if (heldUntil > now) return { room: 0, opensAt: heldUntil }
  let room = rule.concurrency - Num.sumAll(rule.subjects.map((subject) => state.runningCount.get(subject) ?? 0))
  let opensAt: number | undefined
  const starts = state.starts.get(rule.subjects[0]) ?? []
  for (const { allowed, span } of rule.windows) {
    const used = starts.length - 1 - starts.findLastIndex((at) => at <= now - span)
    room = Math.min(room, allowed - used)
    if (used >= allowed) opensAt = Math.max(opensAt ?? now, starts[starts.length - allowed] + span)
  }
  return { room: Math.max(room, 0), opensAt: opensAt ?? Infinity }
}

export const logStart = (state: State, rule: Rule): void => {
  if (rule.windows.length === 0) return
  const starts = getOrAdd(state.starts, rule.subjects[0], () => [])
  const now = state.now()
  starts.push(now)
  while (starts[0] <= now - minuteWindow) starts.shift()
}
