// Judges a chaos run by the journals and by the rows that handlers wrote. All that it takes from the store is the list
// of dead letters, since the DLQ is where a job that cannot complete is promised to be.
import { exactlyOnce, isDoomed, limits } from "./jobs.js"

const groupBy = (items, keyOf) => {
  const groups = new Map()
  for (const item of items) (groups.get(keyOf(item)) ?? groups.set(keyOf(item), []).get(keyOf(item))).push(item)
  return groups
}

/** A thawed process takes this long at most to find that its leases have gone. */
const waking = 250

/** When each handler ran. A frozen or killed one counts until it was frozen or killed. */
function spansOf(events, absences) {
  const stops = new Map(events("stop").map(({ pid, span, at }) => [`${pid} ${span}`, at]))
  return events("start").flatMap((start) => {
    const own = absences.filter(({ pid }) => pid === start.pid)
    if (own.some(({ from, to }) => from <= start.at && start.at <= to + waking)) return []
    const ends = own.map(({ from }) => from).filter((from) => from > start.at)
    return [{ ...start, until: Math.min(stops.get(`${start.pid} ${start.span}`) ?? Infinity, ...ends) }]
  })
}

function* overlaps(spans, most) {
  let running = []
  for (const span of spans) {
    running = [...running.filter(({ until }) => until > span.at), span]
    if (running.length > most) yield `jobs ${running.map(({ n }) => n)} ran at once`
  }
}

function* lost({ accepted, done, written, dead }) {
  for (const { kind, n } of accepted) {
    if (kind === "deduped" || dead.has(n)) continue
    if (!(exactlyOnce.includes(kind) ? written : done).has(n)) yield `${kind} job ${n} neither completed nor is dead`
  }
}

function* doubled({ written }) {
  for (const [n, rows] of written) if (rows.length > 1) yield `${rows[0].kind} job ${n} committed ${rows.length} times`
}

function* uncalledFor({ events, written, dead }) {
  for (const { n } of events("rolledBack").flatMap(({ payloads }) => payloads)) {
    if (written.has(n)) yield `job ${n} ran though its enqueue was rolled back`
  }
  for (const [n, reason] of dead) {
    if (written.has(n)) yield `job ${n} is dead, and yet its writes committed`
    if (!isDoomed(n) && !reason.includes("crashed")) yield `job ${n} is dead for no fault of its own: ${reason}`
  }
}

function* concurrency({ spans }) {
  yield* overlaps(spans.get("limited") ?? [], limits.concurrency)
  for (const kind of ["ordered", "deduped"]) {
    for (const ofKey of groupBy(spans.get(kind) ?? [], ({ key }) => key).values()) yield* overlaps(ofKey, 1)
  }
}

function* throughput({ spans }) {
  const starts = spans.get("throttled") ?? []
  for (let index = limits.perSecond; index < starts.length; index++) {
    const took = starts[index].at - starts[index - limits.perSecond].at
    if (took < 1000) yield `${limits.perSecond + 1} jobs started in ${Math.round(took)} ms`
  }
}

function* order({ spans, effects, accepted }) {
  // A call that failed may have committed late, so only the accepted jobs have a known place.
  const placed = new Set(accepted.filter(({ kind }) => kind === "ordered").map(({ n }) => n))
  for (const records of [spans.get("ordered") ?? [], effects.filter(({ kind }) => kind === "ordered")]) {
    const latest = new Map()
    for (const { key, n } of records.filter((record) => placed.has(record.n))) {
      if (n < latest.get(key)) yield `job ${n} of key ${key} ran after job ${latest.get(key)}`
      latest.set(key, n)
    }
  }
}

function* dedupe({ accepted, events, dead }) {
  const last = new Map(accepted.filter(({ kind }) => kind === "deduped").map(({ key, n }) => [key, n]))
  for (const [key, n] of last) {
    const ran = events("done").some((done) => done.key === key && done.n >= n)
    if (!ran && !dead.has(n)) yield `the last payload of dedupe key ${key}, ${n}, never ran`
  }
}

function* fanIn({ events, written }) {
  for (const { parent, children } of events("family")) {
    const [row] = written.get(parent) ?? []
    const expected = children.filter((n) => written.has(n)).reduce((sum, n) => sum + n, 0)
    if (row && row.value !== expected) yield `parent ${parent} summed its children to ${row.value}, not ${expected}`
  }
}

function* ticks({ effects, dead }) {
  const seconds = effects.filter(({ kind }) => kind === "tick").map(({ n }) => n)
  const fired = new Set(seconds)
  if (seconds.length === 0) yield "no tick fired"
  for (let second = Math.min(...seconds); second < Math.max(...seconds); second++) {
    if (!fired.has(second) && !dead.has(second)) yield `the tick of second ${second} did not fire`
  }
}

/** Gives the breaches of each rule, and what was counted on the way. */
export function check({ events, effects, deadLetters, absences }) {
  const run = {
    events,
    effects,
    accepted: events("accepted").flatMap(({ kind, payloads }) => payloads.map((payload) => ({ kind, ...payload }))),
    done: groupBy(events("done"), ({ n }) => n),
    written: groupBy(effects, ({ n }) => n),
    dead: new Map(deadLetters.map(({ n, reason }) => [n, reason])),
    spans: groupBy(spansOf(events, absences), ({ kind }) => kind)
  }
  const rules = { lost, doubled, uncalledFor, concurrency, throughput, order, dedupe, fanIn, ticks }
  return {
    breaches: Object.fromEntries(Object.entries(rules).map(([name, rule]) => [name, [...rule(run)]])),
    counts: {
      accepted: run.accepted.length,
      transactionalEffects: effects.length,
      plainJobsRunAgain: [...run.done.values()].filter((runs) => runs.length > 1).length,
      deadAsMeant: deadLetters.filter(({ n }) => isDoomed(n)).length,
      deadOfCrashes: deadLetters.filter(({ n }) => !isDoomed(n)).length,
      ...Object.fromEntries([...run.spans].map(([kind, spans]) => [`${kind}Starts`, spans.length])),
      ticks: effects.filter(({ kind }) => kind === "tick").length
    }
  }
}
