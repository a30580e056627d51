// The store's operations, with defaults for whatever a test does not care about. Payloads are labels.
import { Effect } from "effect"
import { JobStore } from "millrace"
import { Controls } from "./backends.js"

export const lease = 60_000

export const store = (use) => JobStore.JobStore.use(use)

export const advance = (millis) => Controls.use((controls) => controls.advance(millis))

export const now = store(({ recurring }) => Effect.map(recurring.declare([]), (answer) => answer.now))

const toEffect = (body) => (Effect.isEffect(body) ? body : Effect.gen(body))

/** The body is an effect or a generator function. */
export const transaction = (body) => JobStore.withTransaction(toEffect(body))

/** Runs the body in a transaction, or a savepoint, that then rolls back. */
export const rolledBack = (body) =>
  JobStore.withTransaction(Effect.andThen(toEffect(body), Effect.fail("roll back"))).pipe(
    Effect.catchIf(
      (error) => error === "roll back",
      () => Effect.void
    )
  )

export const job = (label, fields) => ({ queue: "q", name: "a", payload: JSON.stringify(label), ...fields })

export const many = (count, fields) => Array.from({ length: count }, (_, index) => job(index, fields))

export const enqueueAll = (jobs) => store(({ producer }) => producer.enqueue(jobs))

export const enqueue = (label, fields) => Effect.map(enqueueAll([job(label, fields)]), ([enqueued]) => enqueued)

export const cancel = (id, name) => store(({ producer }) => producer.cancel(id, name))

export const retryDead = (id) => store(({ admin }) => Effect.map(admin.retry([id]), ([answer]) => answer))

export const purge = (id) => store(({ admin }) => admin.purge([id]))

export const labels = (jobs) => jobs.map(({ payload }) => JSON.parse(payload))

export const list = (name = "a") => store(({ producer }) => producer.list(name))

/** The state of each job, by label. */
export const states = (name) =>
  Effect.map(list(name), (jobs) => Object.fromEntries(jobs.map(({ payload, state }) => [JSON.parse(payload), state])))

// After a slow search a claim resumes from a bookmark for a while, so on a busy machine it could miss a job that was
// put back. Skipping that while makes every claim exact.
const realNow = performance.now.bind(performance)
let skipped = 0
let stoppedAt
performance.now = () => stoppedAt ?? realNow() + skipped

/** Runs an effect as if it took no time, so that its claims do not begin at the start again. */
export const betweenRewinds = (effect) =>
  Effect.acquireUseRelease(
    Effect.sync(() => (stoppedAt = performance.now())),
    () => effect,
    () => Effect.sync(() => (stoppedAt = undefined))
  )

/** `names` has the fields of each name's want, by name. With `resume`, bookmarks apply as they do for a pool. */
export const settleAndClaim = (settlements, request) =>
  store(({ worker }) => {
    if (request === undefined) return worker.settleAndClaim("q", settlements, undefined)
    const {
      queue = "q",
      slots = 100,
      suspect = false,
      resume = false,
      limits = {},
      names = { a: { limits } }
    } = request
    if (!resume) skipped += 10_000
    const defaults = { limits: {}, lease, batchSize: 1, slots, promptSlots: slots }
    return worker.settleAndClaim(queue, settlements, {
      slots,
      suspect,
      names: Object.entries(names).map(([name, want]) => ({ name, ...defaults, ...want }))
    })
  })

/** The SQL store passes an ending on in the next round trips, one for each level of dependants. */
export const followUp = Effect.repeat(settleAndClaim([]), { while: ({ dueIn }) => dueIn === 0 })

export const claimed = ({ batches }) => batches.flatMap(({ jobs }) => jobs)

export const claim = (request = {}) => Effect.map(settleAndClaim([], request), claimed)

export const claimLabels = (request) => Effect.map(claim(request), labels)

export const dueIn = (request = {}) => Effect.map(settleAndClaim([], request), (answer) => answer.dueIn)

/** Enqueues a job and claims it. */
export const running = Effect.fnUntraced(function* (label, fields, request) {
  const { id } = yield* enqueue(label, fields)
  return (yield* claim(request)).find((job) => job.id === id)
})

export const completed = (result) => ({ _tag: "Completed", result: JSON.stringify(result) })
export const retry = (delay, message = "failed") => ({ _tag: "Retry", delay, failure: { message } })
export const nack = (delay, hold) => ({ _tag: "Nack", delay, hold })
export const dead = (message = "failed") => ({ _tag: "Dead", failure: { message } })
export const deadHolding = { ...dead(), holdsKey: true }
export const crashed = { _tag: "Crashed", failure: { message: "crashed" } }
export const released = { _tag: "Released" }

export const settlements = (jobs, outcome = completed()) => jobs.map(({ id, token }) => ({ id, token, outcome }))

export const settleAll = (jobs, outcome) => settleAndClaim(settlements(jobs, outcome))

/** Gives the mismatch, if there is one. */
export const settle = (job, outcome) => Effect.map(settleAll([job], outcome), ({ mismatches }) => mismatches.get(0))

export const ack = (job, result, again = false) =>
  store(({ worker }) => worker.ack(job, completed(result), lease, again))

export const renew = ({ id, token }) => store(({ worker }) => worker.renew([{ token, lease, ids: [id] }]))

/** Twice, since the embedded database gives every lease one pass of grace. */
export const maintain = store(({ worker }) => Effect.all([worker.recover, worker.recover, worker.prune]))

export const awaitEnd = (id) => store(({ producer }) => producer.awaitEnd(id))

export const outcomes = (id, name = "a", afterId = undefined) =>
  store(({ producer }) => producer.outcomes(id, name, afterId))

export const backlog = store(({ worker }) => worker.backlog)

export const suspended = (waits, until) => ({ _tag: "Suspended", waits, until })
export const ended = (state, result) => ({ _tag: "Ended", state, result: JSON.stringify(result), reason: "why" })

/** The run of the name `a` that has this key. */
export const runKey = (key) => ({ name: "a", key })

export const start = (label, key, fields) => store(({ journal }) => journal.start({ job: job(label, fields), key }))

/** Starts a job of the name `child`. The parent's entries for it are `started LABEL` and `ended LABEL`. */
export const startChild = ({ id, token }, label, key, fields) => {
  const parent = { id, token, started: `started ${label}`, ended: `ended ${label}` }
  return store(({ journal }) => journal.start({ job: job(label, { name: "child", ...fields }), key, parent }, lease))
}

export const checkpoint = ({ id, token }, name, value = name, flags) =>
  store(({ journal }) => journal.checkpoint({ id, token }, { name, value: JSON.stringify(value), ...flags }, lease))

export const signal = (run, name, value = name, options) =>
  store(({ journal }) => journal.signal(run, { name, value: JSON.stringify(value) }, options))

export const wake = (id, name) => store(({ journal }) => journal.wake(id, name))

export const read = (id) => store(({ journal }) => journal.read(id))

export const look = (id, names) => store(({ journal }) => journal.look(id, names))

/** The values of a job's journal, by name. */
export const entries = (id) =>
  Effect.map(read(id), (journal) =>
    Object.fromEntries(journal.entries.map(({ name, value }) => [name, JSON.parse(value)]))
  )

export const find = (key, name = "a") => store(({ journal }) => journal.find({ name, key }))

/** A list to which the subject of each signal of a topic is added from now on. */
export const hints = (topic) => {
  const subjects = []
  const subscribe = store(({ signals }) => signals.subscribe(topic, ({ subject }) => subjects.push(subject)))
  return Effect.as(subscribe, subjects)
}
