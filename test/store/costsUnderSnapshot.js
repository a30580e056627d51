// What one job costs, in buffers, beside what is dead or idle. The benchmark runs these at full size.
import { Effect } from "effect"
import { sql } from "./backends.js"
import { fill, median, metered, warm } from "./costs.js"
import { slowSearches } from "./interleave.js"
import * as op from "./operations.js"

const ofKeys = (count, more) => (index) => ({ key: `key ${index % count}`, ...more })

const ofTenants = (index) => ({ buckets: { tenant: `${index % 10}` } })

/** With `waits`, each job is a run that is suspended once, and woken by a signal. */
export const passing = {
  "that are deduplicated": { fields: (index) => ({ dedupe: { key: `${index}`, onConflict: "ignore" } }) },
  "that are delayed": { fields: () => ({ delay: 1 }) },
  "of three priorities": { fields: (index) => ({ priority: index % 3 }) },
  "on ordered keys": { limits: { ordered: true }, fields: ofKeys(100, { ordered: true }) },
  "on limited keys": { limits: { keyMaxConcurrency: 50 }, fields: ofKeys(10) },
  "each of its own key": { limits: { keyMaxConcurrency: 1 }, fields: ofKeys(Infinity) },
  "that wait for a signal": { fields: () => ({}), waits: true },
  "with tags and no history": { fields: () => ({ tags: ["tag"], retention: 0 }) },
  "under a shared limit": { limits: { shared: { all: { by: false, maxConcurrency: 10_000 } } }, fields: () => ({}) },
  "of tenants": { limits: { shared: { tenant: { by: true, maxConcurrency: 1_000 } } }, fields: ofTenants }
}

const suspendAndSignal = (jobs) =>
  Effect.andThen(
    op.settleAll(jobs, op.suspended(["go"])),
    sql("select count(millrace.put_entry(id, 'go', '1')) from unnest($1::bigint[]) as id", [
      `{${jobs.map(({ id }) => id)}}`
    ])
  )

/** One job's claims and outcomes before an old snapshot, and after `size` jobs have finished under it. */
export function* oneUnderSnapshot({ limits = {}, fields, waits }, size, snapshot) {
  let enqueued = 0
  // The sleep outlasts a job's delay.
  const enqueue = (count) =>
    Effect.andThen(
      fill(count, () => fields(enqueued++)),
      Effect.sleep(3)
    )
  const work = Effect.fnUntraced(function* (count) {
    for (const settle of waits ? [suspendAndSignal, op.settleAll] : [op.settleAll]) {
      for (let left = count; left > 0;) {
        const jobs = yield* op.claim({ limits, slots: waits ? count : Math.min(count, 500), resume: true })
        left -= jobs.length
        yield* settle(jobs)
      }
    }
  })
  const one = Effect.suspend(() => Effect.andThen(enqueue(1), metered(work(1))))
  // The first ones also step over the last batch.
  const usual = Effect.map(Effect.replicateEffect(one, 15), (all) =>
    median(all.slice(10).map(({ buffers }) => buffers))
  )

  yield* slowSearches
  yield* warm({ limits }, () => ({}))
  return yield* op.betweenRewinds(
    Effect.gen(function* () {
      const before = yield* usual
      yield* Effect.promise(() => snapshot.query("begin isolation level repeatable read; select 1"))
      for (let passed = 0; passed < size; passed += 1_000) yield* Effect.andThen(enqueue(1_000), work(1_000))
      const during = yield* usual
      yield* Effect.promise(() => snapshot.query("commit"))
      return { before, during }
    })
  )
}

/** One job in a pool of one name, and in a pool that also has `count` names with no work. */
export function* idleNames(count) {
  const measure = Effect.fnUntraced(function* (idle) {
    const names = Object.fromEntries(
      ["a", ...Array.from({ length: idle }, (_, n) => `idle ${n}`)].map((name) => [name, {}])
    )
    const one = Effect.andThen(op.enqueue("job"), metered(Effect.flatMap(op.claim({ names }), op.settleAll)))
    return Math.min(...(yield* Effect.replicateEffect(one, 5)).map(({ buffers }) => buffers))
  })
  yield* warm({}, () => ({}))
  return { few: yield* measure(0), many: yield* measure(count) }
}
