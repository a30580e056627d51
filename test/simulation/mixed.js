// The chaos run's load in small, as options of `TestJobs.simulate`, and judged by the same checker.
import assert from "node:assert"
import { Clock, Context, Effect, Fiber, Layer, Random, Scheduler } from "effect"
import { JobStore } from "millrace"
import { TestJobs } from "millrace/testing"
import { check } from "../chaos/checker.js"
import { makeHandlers } from "../chaos/handlers.js"
import { jobs, limits, Trip, Written } from "../chaos/jobs.js"
import { makeLoad } from "../chaos/load.js"

const mix = {
  plain: 3,
  delayed: 1,
  batched: 3,
  transactional: 2,
  manual: 1,
  threaded: 1,
  file: 0,
  child: 2,
  limited: 5,
  throttled: 3,
  pull: 3,
  push: 3,
  ordered: 4,
  deduped: 4,
  trip: 2,
  toldTogether: 3,
  toldApart: 2,
  timer: 1,
  ask: 1
}
const keys = { tenants: 1, ordered: 2, actors: 2 }

/** Low enough to hold back so few jobs. */
const perSecond = 2

/** The events of one run, by name. */
const Journal = Context.Service("Journal")

const current = (key) => Context.getUnsafe(Fiber.getCurrent().context, key)
const now = () => current(Clock.Clock).currentTimeMillisUnsafe()

/** A simulated process is the scheduler of its fibers. */
const note = (event, fields) => {
  const journal = current(Journal)
  if (!journal.has(event)) journal.set(event, [])
  journal.get(event).push({ pid: current(Scheduler.Scheduler).name, at: now(), ...fields })
}

const absencesIn = (timeline) =>
  timeline.flatMap(({ at, event }) => {
    const [, pid] = /^(worker \d+) (crashes|freezes)/.exec(event) ?? []
    const thaw = pid && timeline.find((later) => later.at > at && later.event === `${pid} thaws`)
    return pid ? { pid, from: at, to: thaw?.at ?? Infinity } : []
  })

const setup = Effect.gen(function* () {
  yield* JobStore.JobStore.use(({ admin }) => admin.setOverride(jobs.throttled.name, { maxPerSecond: perSecond }))
  // Until the workers have declared their schedule, which starts from then.
  yield* Effect.sleep(200)
  // Job 4001 is doomed and job 4009 fails once, so each seed gives those fates to other kinds.
  const load = yield* makeLoad({ note, index: 1, firstN: 4000 - (yield* Random.nextIntBetween(0, 45)), mix, keys })
  yield* load.round
  yield* load.finish
})

const deadLetters = Effect.gen(function* () {
  const { admin, producer } = yield* JobStore.JobStore
  const all = yield* Effect.forEach([...Object.keys(jobs), Trip._tag, "actor-message"], (name) => producer.list(name))
  return yield* Effect.forEach(
    all.flat().filter(({ state }) => state === "dead"),
    ({ id, payload }) =>
      Effect.map(admin.job(id), ({ errors }) => ({ n: JSON.parse(payload).n, reason: errors.at(-1).message }))
  )
})

const keptEveryPromise = Effect.gen(function* () {
  const journal = yield* Journal
  const { breaches } = check({
    events: (name) => journal.get(name) ?? [],
    effects: (yield* TestJobs.list(Written)).map(({ payload }) => payload),
    deadLetters: yield* deadLetters,
    absences: absencesIn((yield* Scheduler.Scheduler).machine.timeline),
    limits: { ...limits, perSecond }
  })
  const found = Object.values(breaches).flat()
  assert(found.length === 0, found.join("; "))
})

export const mixed = {
  ...makeHandlers({ note, now, cron: "1-3 0 0 1 1 *" }),
  layer: Layer.sync(Journal, () => new Map()),
  setup,
  advance: "1 minute",
  check: keptEveryPromise
}
