// Judges a chaos run or a simulated one by the journals and by the effects that handlers wrote. All else that it takes from
// the store is the list of dead letters, since the DLQ is where a job that cannot complete is promised to be.
import { actorOf, atLeastOnce, isDoomed, limits as defined, ringsPerAlarm } from "./jobs.js"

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

function* bursts(spans, most) {
  const starts = spans.map(({ calledAt }) => calledAt).toSorted((a, b) => a - b)
  for (let index = most; index < starts.length; index++) {
    const took = starts[index] - starts[index - most]
    if (took < 1000) yield `${most + 1} ${spans[0].kind} jobs started in ${Math.round(took)} ms`
  }
}

const byKey = (records = []) => groupBy(records, ({ key }) => key).values()

/** Each key's accepted work must come in the order of `n`. A call that failed may have committed late, so it has no place. */
function* overtaken(records, accepted, kind) {
  const placed = new Set(accepted.filter((one) => one.kind === kind).map(({ n }) => n))
  const latest = new Map()
  for (const { key, n } of records.filter((record) => placed.has(record.n))) {
    if (n < latest.get(key)) yield `${kind} ${n} of key ${key} ran after ${latest.get(key)}`
    latest.set(key, n)
  }
}

function* lost({ accepted, done, written, dead }) {
  for (const { kind, n } of accepted) {
    if (kind === "deduped" || dead.has(n)) continue
    if (!(atLeastOnce.includes(kind) ? done : written).has(n)) yield `${kind} ${n} neither completed nor is dead`
  }
}

function* doubled({ written }) {
  for (const [n, [{ kind }, ...more]] of written) {
    if (more.length >= (kind === "alarm" ? ringsPerAlarm : 1)) yield `${kind} ${n} committed ${more.length + 1} times`
  }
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

function* concurrency({ spans, limits }) {
  yield* overlaps(spans.get("limited") ?? [], limits.concurrency)
  for (const ofKey of byKey(spans.get("tenant"))) yield* overlaps(ofKey, limits.tenant.concurrency)
  for (const kind of ["ordered", "deduped"]) for (const ofKey of byKey(spans.get(kind))) yield* overlaps(ofKey, 1)
}

function* throughput({ spans, limits }) {
  yield* bursts(spans.get("throttled") ?? [], limits.perSecond)
  for (const ofKey of byKey(spans.get("tenant"))) yield* bursts(ofKey, limits.tenant.perSecond)
}

function* order({ spans, effects, accepted }) {
  for (const records of [spans.get("ordered") ?? [], effects]) yield* overtaken(records, accepted, "ordered")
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

function* alarms({ events, written }) {
  for (const { n } of events("set")) {
    const rings = written.get(n)?.length ?? 0
    if (rings < ringsPerAlarm) yield `stored schedule ${n} had ${rings} of its ${ringsPerAlarm} ticks`
  }
}

/** A step may run again until it is stored. Once the run has gone past it, every replay must get the same result. */
function* steps({ events, written }) {
  for (const [n, replays] of groupBy(events("passed"), (event) => event.n)) {
    if (replays.some(({ result }) => result !== replays[0].result)) yield `a finished step of trip ${n} ran again`
    const [last] = written.get(n) ?? []
    if (last === undefined) continue
    if (!written.has(n + 1) || !written.has(n + 2)) yield `trip ${n} ended without its first step or its child`
    if (last.value !== n + (n + 2)) yield `trip ${n} summed its signal and its child's result to ${last.value}`
  }
}

function* turns({ events, effects, accepted, written }) {
  const handled = effects.filter(({ kind }) => kind === "message").toSorted((a, b) => a.value - b.value)
  for (const [actor, rows] of groupBy(handled, ({ key }) => actorOf(key))) {
    const place = rows.findIndex(({ value }, index) => value !== index)
    if (place >= 0) yield `actor ${actor} had the state ${rows[place].value} after ${place} messages`
  }
  yield* overtaken(handled, accepted, "tell")
  for (const { n, reply } of events("reply")) {
    if (written.get(n)?.[0].value !== reply) yield `ask ${n} got the reply ${reply} from a turn that did not commit`
  }
}

/** Gives the breaches of each rule, and what was counted on the way. */
export function check({ events, effects, deadLetters, absences, limits = defined }) {
  const run = {
    limits,
    events,
    effects,
    accepted: events("accepted").flatMap(({ kind, payloads }) => payloads.map((payload) => ({ kind, ...payload }))),
    done: groupBy(events("done"), ({ n }) => n),
    written: groupBy(effects, ({ n }) => n),
    dead: new Map(deadLetters.map(({ n, reason }) => [n, reason])),
    spans: groupBy(spansOf(events, absences), ({ kind }) => kind)
  }
  const rules = {
    lost,
    doubled,
    uncalledFor,
    concurrency,
    throughput,
    order,
    dedupe,
    fanIn,
    ticks,
    alarms,
    steps,
    turns
  }
  const count = (...kinds) => run.accepted.filter(({ kind }) => kinds.includes(kind)).length
  const [workflows, messages] = [count("trip"), count("tell", "ask", "timer")]
  return {
    breaches: Object.fromEntries(Object.entries(rules).map(([name, rule]) => [name, [...rule(run)]])),
    counts: {
      jobs: run.accepted.length - workflows - messages,
      workflows,
      messages,
      storedSchedules: events("set").length,
      completedByJobFiles: count("file"),
      transactionalEffects: effects.length,
      plainJobsRunAgain: [...run.done.values()].filter((runs) => runs.length > 1).length,
      deadAsMeant: deadLetters.filter(({ n }) => isDoomed(n)).length,
      deadOfCrashes: deadLetters.filter(({ n }) => !isDoomed(n)).length,
      ...Object.fromEntries([...run.spans].map(([kind, spans]) => [`${kind}Starts`, spans.length])),
      ticks: effects.filter(({ kind }) => kind === "tick").length
    }
  }
}
