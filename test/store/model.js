// Random sequences of store operations, and the rules that must hold after each of them.
import { Effect } from "effect"
import { expect } from "vitest"
import * as op from "./operations.js"

/** A seeded generator (xorshift), so that a failure can be repeated. */
export function makeRandom(seed) {
  let state = Math.imul(seed, 0x9e3779b1) | 1
  const below = (count) => {
    state ^= state << 13
    state ^= state >>> 17
    state ^= state << 5
    return (state >>> 0) % count
  }
  return { below, pick: (items) => items[below(items.length)], oneIn: (count) => below(count) === 0 }
}

const outcomes = [
  ...[1, 2, 3, 4].map((result) => op.completed(result)),
  ...[0, 400, 2_000].map((delay) => op.retry(delay)),
  ...[undefined, "key", "job"].map((hold) => op.nack(600, hold)),
  op.dead(),
  op.deadHolding,
  op.released,
  op.ended("failed", "exit")
]

const conflicts = [
  { onConflict: "ignore" },
  { onConflict: "ignore", keepFor: 900 },
  { onConflict: "replace" },
  { onConflict: "replace", maxWait: 500 }
]

const tenantOf = ({ payload }) => String(payload % 2)

const signalNames = ["go", "stop"]
const runKeys = ["r", "s", "t", "u", "v", "w"]

/** Drives one store. Jobs are known by their number in order of insertion, since each store has its own ids. */
export class Driver {
  ids = []
  /** The claims that are current, and those that no longer are. */
  held = []
  stale = []
  starts = []
  purged = new Set()
  now = 0

  /** `names` has each job name's limits, and whether it is `keyed`. `slots` picks the size of a claim, and `versions` its worker. */
  constructor({ queue, names, slots, seed, versions = [1, 2, 2] }) {
    Object.assign(this, { queue, names, slots, versions, random: makeRandom(seed) })
  }

  numberOf(id) {
    if (!this.ids.includes(id)) this.ids.push(id)
    return this.ids.indexOf(id)
  }

  requested(version) {
    return Object.fromEntries(Object.entries(this.names).map(([name, { limits }]) => [name, { limits, version }]))
  }

  recentId() {
    return this.random.pick(this.ids.filter((id) => !this.purged.has(id)).slice(-15)) ?? "0"
  }

  newJob() {
    const { below, pick, oneIn } = this.random
    const name = pick(Object.keys(this.names))
    const { keyed, limits } = this.names[name]
    const dedupe = oneIn(3) ? { key: pick(["d", "e"]), ...pick(conflicts) } : undefined
    const waits = this.ids.length > 0 && dedupe?.onConflict !== "replace" && oneIn(4)
    const label = below(1_000)
    return op.job(label, {
      queue: this.queue,
      name,
      // A dedupe key goes with one key, as it does where both come from the payload.
      key: keyed ? (dedupe?.key ?? pick(["d", "e", "f"])) : undefined,
      ordered: limits.ordered,
      priority: limits.ordered ? undefined : pick([0, 0, 0, -1, 1]),
      delay: limits.ordered ? undefined : pick([0, 0, 0, 200, 1_000]),
      dedupe,
      buckets: limits.shared?.tenant && { tenant: tenantOf({ payload: label }) },
      tags: oneIn(3) ? [pick(["t", "u"])] : undefined,
      version: pick([undefined, undefined, 2]),
      after: waits ? [this.recentId(), this.recentId()] : undefined,
      mustComplete: waits && oneIn(2)
    })
  }

  *enqueue() {
    const enqueue = op.enqueueAll(Array.from({ length: 1 + this.random.below(3) }, () => this.newJob()))
    if (this.random.oneIn(10)) return yield* op.rolledBack(enqueue)
    const enqueued = yield* this.random.oneIn(4) ? op.transaction(enqueue) : enqueue
    return enqueued.map(({ id, status }) => [this.numberOf(id), status])
  }

  /** Claims as a pool does: again at once, for as long as it has slots and the store says that more may be due. */
  *claim(most = this.slots(this.random)) {
    const names = this.requested(this.random.pick(this.versions))
    const taken = []
    for (let round = 0, dueIn = 0; taken.length < most && dueIn <= 20 && round < 50; round++) {
      const answer = yield* op.settleAndClaim([], { queue: this.queue, slots: most - taken.length, names })
      taken.push(...answer.batches.flatMap(({ name, jobs }) => jobs.map((job) => ({ ...job, name, at: this.now }))))
      dueIn = answer.dueIn
    }
    expect(taken.length).toBeLessThanOrEqual(most)
    for (const job of taken) expect(job.version ?? 1).toBeLessThanOrEqual(names[job.name].version)
    taken.sort((a, b) => this.numberOf(a.id) - this.numberOf(b.id))
    this.held.push(...taken)
    this.starts.push(...taken)
    return taken.map(({ id, key, payload, attempts, crashes }) => [this.numberOf(id), key, payload, attempts, crashes])
  }

  takeHeld(count) {
    const claims = Array.from({ length: Math.min(count, this.held.length) }).flatMap(() =>
      this.held.splice(this.random.below(this.held.length), 1)
    )
    this.stale.push(...claims)
    return claims
  }

  *settle() {
    const stale = this.random.oneIn(4) ? this.stale.slice(-1) : []
    const claims = [...stale, ...this.takeHeld(4)]
    const { pick, oneIn } = this.random
    const until = (yield* op.now) + pick([200, 1_000])
    const suspended = () => op.suspended([pick(signalNames), `ended ${pick(runKeys)}`], pick([until, undefined]))
    const settlements = claims.map(({ id, token }) => ({ id, token, outcome: oneIn(4) ? suspended() : pick(outcomes) }))
    // Two claims of one job are sent apart: what the older is told depends on which is carried out first.
    const parts = [settlements.slice(0, stale.length), settlements.slice(stale.length)]
    return (yield* Effect.forEach(parts, (part) => op.settleAndClaim(part))).map(({ mismatches }) =>
      [...mismatches].toSorted(([a], [b]) => a - b)
    )
  }

  *ack() {
    const [claim] = this.takeHeld(1)
    if (claim === undefined) return undefined
    const acked = yield* Effect.isSuccess(op.transaction(op.ack(claim, "acked")))
    return acked || (yield* op.settle(claim, op.released))
  }

  /** A run by itself or as a child, with or without a key. */
  *start() {
    const { pick, oneIn } = this.random
    const { dedupe: _, after: __, ...job } = this.newJob()
    const [label, claim] = [pick(runKeys), oneIn(2) ? pick(this.held) : undefined]
    // An entry is named after the child's key, so that a parent has one for each child.
    const key = oneIn(3) ? undefined : label
    const parent = claim && { id: claim.id, token: claim.token, started: `started ${label}`, ended: `ended ${label}` }
    const start = op.store(({ journal }) => journal.start({ job, key, parent }, op.lease))
    // The memory store keeps a key's id through a rollback, which would change the order of the jobs.
    if (key === undefined && oneIn(4)) return yield* op.rolledBack(Effect.ignore(start))
    return yield* Effect.match(start, { onSuccess: (id) => this.numberOf(id), onFailure: ({ _tag }) => _tag })
  }

  *checkpoint() {
    const { below, pick, oneIn } = this.random
    const claim = pick(oneIn(4) ? this.stale : this.held)
    if (claim === undefined) return undefined
    const write = op.checkpoint(claim, pick(["a", "b", "go"]), below(9), { failed: oneIn(2), resetAttempts: oneIn(3) })
    return yield* Effect.isSuccess(oneIn(3) ? op.transaction(write) : write)
  }

  *signal() {
    const { below, pick, oneIn } = this.random
    const run = oneIn(3) ? { name: pick(Object.keys(this.names)), key: pick(runKeys) } : this.recentId()
    const options = { reserve: typeof run !== "string" && oneIn(2), replace: oneIn(3) }
    const signal = op.signal(run, pick(signalNames), below(9), options)
    return yield* !options.reserve && oneIn(8) ? op.rolledBack(signal) : signal
  }

  /** A recent job's journal, without the ids in it. */
  *read() {
    const entries = Object.entries(yield* op.entries(this.recentId()))
    return Object.fromEntries(entries.map(([name, value]) => [name, value.id ? this.numberOf(value.id) : value]))
  }

  *cancel() {
    return yield* op.cancel(this.recentId())
  }

  *retryDead() {
    return yield* op.retryDead(this.recentId())
  }

  *purge() {
    const id = this.recentId()
    const count = yield* op.purge(id)
    if (count > 0) this.purged.add(id)
    return count
  }

  /** Of those that no worker holds, which the driver would have to forget. */
  *erase() {
    const ids = yield* op.store(({ admin }) =>
      admin.ids(["waiting", "dead", "completed"], { tag: this.random.pick(["t", "u"]) }, "0")
    )
    for (const id of ids) this.purged.add(id)
    return [ids.map((id) => this.numberOf(id)).toSorted(), yield* op.store(({ admin }) => admin.erase(ids))]
  }

  *release() {
    return yield* op.store(({ admin }) => admin.release({ name: this.random.pick(Object.keys(this.names)) }))
  }

  *report() {
    const claim = this.random.pick([...this.held, ...this.stale.slice(-2)])
    if (claim === undefined) return undefined
    yield* op.store(({ worker }) => worker.report(claim, { progress: String(this.random.below(9)), logs: [] }))
    return (yield* op.store(({ admin }) => admin.job(claim.id)))?.progress
  }

  *outcomes() {
    const claim = this.random.pick(this.held)
    const found = yield* Effect.forEach(Object.keys(this.names), (name) => op.outcomes(claim?.id ?? "0", name))
    return found.flat().map((outcome) => ({ ...outcome, id: this.numberOf(outcome.id) }))
  }

  /** Stores, replaces or removes a schedule. */
  *schedule() {
    const { pick, oneIn } = this.random
    const { dedupe: _, after: __, delay: ___, ...template } = this.newJob()
    const [name, version, now] = [`${template.name}\n${pick(["s", "t"])}`, pick(["1", "1", "2"]), yield* op.now]
    const timetable = { name, version, expression: version, zone: "UTC", first: { after: now, at: now + 200 } }
    const schedule = { ...timetable, template, catchUp: "all", overlap: pick(["skip", "allow"]) }
    const removes = oneIn(5)
    const write = op.store(({ recurring }) => (removes ? recurring.remove(name) : recurring.put(schedule)))
    yield* oneIn(8) ? op.rolledBack(write) : oneIn(3) ? op.transaction(write) : write
  }

  /** Enqueues ticks for the schedules that are due, now and then as a worker that has read an old cursor. */
  *tick() {
    const { below, oneIn } = this.random
    const { queue } = this
    const jobs = Object.keys(this.names)
    const { recurring } = yield* op.store(Effect.succeed)
    const { now, nextAt, schedules } = yield* recurring.due({ jobs, queue, limit: 100, moveTicks: oneIn(2) })
    const due = schedules.toSorted((a, b) => (a.name < b.name ? -1 : 1))
    const answers = yield* recurring.advance(
      due.map(({ name, version, cursor, overlap, handover }) => ({
        name,
        version,
        queue,
        overlap,
        from: oneIn(6) ? cursor - 1 : cursor,
        to: now,
        nextAt: now + 1_000,
        ticks: Array.from({ length: below(3) }, () => ({ at: now })),
        skips: [],
        requested: false,
        handover: Boolean(handover)
      }))
    )
    const ids = (yield* Effect.forEach(jobs, (name) => op.list(name))).flat().map(({ id }) => id)
    for (const id of ids.toSorted((a, b) => a - b)) this.numberOf(id)
    const seen = due.map(({ name, version, cursor, handover }) => [name, version, now - cursor, handover?.expression])
    return { seen, answers, dueIn: nextAt === undefined ? undefined : nextAt - now }
  }

  /** In steps that never land on the end of a window, where the SQL store is a microsecond stricter. */
  *advance(millis = this.random.pick([200, 200, 400, 1_200])) {
    this.now += millis
    yield* op.advance(millis)
  }

  /** Every worker dies, except that one which holds a job that has crashed before stops in good order. */
  *crash() {
    const claims = this.takeHeld(Infinity)
    yield* op.settleAll(
      claims.filter(({ crashes }) => crashes > 0),
      op.released
    )
    yield* this.advance(op.lease)
    yield* op.maintain
  }

  /** Gives everything that can be seen of the step. */
  *step() {
    const weights = {
      enqueue: 8,
      claim: 8,
      settle: 7,
      advance: 4,
      ack: 2,
      cancel: 2,
      retryDead: 3,
      purge: 2,
      outcomes: 2,
      start: 3,
      checkpoint: 2,
      signal: 4,
      read: 3,
      schedule: 2,
      tick: 2,
      erase: 1,
      release: 1,
      report: 1
    }
    const actions = Object.entries(weights).flatMap(([action, weight]) => Array(weight).fill(action))
    const action = this.random.oneIn(50) ? "crash" : this.random.pick(actions)
    const answer = yield* this[action]()
    // The SQL store passes outcomes on to dependants in the next round trip.
    yield* op.followUp
    return { action, answer, jobs: yield* this.check() }
  }

  *check() {
    const jobs = (yield* Effect.forEach(Object.keys(this.names), (name) => op.list(name))).flat()
    expect(jobs.map(({ id }) => id).toSorted(), "each job is in one place").toEqual(
      this.ids.filter((id) => !this.purged.has(id)).toSorted()
    )
    const running = jobs.filter(({ state }) => state === "running")
    expect(running.map(({ id }) => id).toSorted()).toEqual(this.held.map(({ id }) => id).toSorted())

    for (const { name, key, at, payload } of this.starts.filter((start) => start.at === this.now)) {
      const { limits } = this.names[name]
      const count = (claims, sameKey, span = Infinity) =>
        claims.filter((other) => other.name === name && (!sameKey || other.key === key) && other.at > at - span).length
      const used = {
        maxConcurrency: count(this.held, false),
        maxPerSecond: count(this.starts, false, 1_000),
        maxPerMinute: count(this.starts, false, 60_000),
        keyMaxConcurrency: count(this.held, true),
        keyMaxPerSecond: count(this.starts, true, 1_000),
        keyMaxPerMinute: count(this.starts, true, 60_000),
        ordered: count(this.held, true)
      }
      const { shared = {}, ...own } = limits
      for (const limit in own) expect(used[limit], `${limit} of ${name}`).toBeLessThanOrEqual(Number(limits[limit]))
      for (const [limit, { by, maxConcurrency, maxPerSecond }] of Object.entries(shared)) {
        const isAlike = (other) =>
          this.names[other.name].limits.shared?.[limit] && (!by || tenantOf(other) === tenantOf({ payload }))
        expect(this.held.filter(isAlike).length, limit).toBeLessThanOrEqual(maxConcurrency)
        expect(
          this.starts.filter((other) => isAlike(other) && other.at > at - 1_000).length,
          limit
        ).toBeLessThanOrEqual(maxPerSecond)
      }
    }
    return jobs.map((job) => ({ ...job, id: this.numberOf(job.id) }))
  }

  /** Completes everything, waiting only as long as the store says, so a job that it has forgotten is left over. */
  *drain() {
    const names = this.requested(2)
    for (const id of this.ids) {
      yield* op.purge(id)
      for (const name of signalNames) yield* op.signal(id, name)
    }
    let jobs = this.takeHeld(Infinity)
    for (let dueIn = 0; jobs.length > 0 || dueIn !== undefined;) {
      if (jobs.length === 0) yield* op.advance(Math.ceil(dueIn))
      const answer = yield* op.settleAndClaim(op.settlements(jobs), { queue: this.queue, names })
      ;[jobs, dueIn] = [op.claimed(answer), answer.dueIn]
    }
    expect(yield* op.backlog, "no job is stranded").toEqual([])
  }
}
