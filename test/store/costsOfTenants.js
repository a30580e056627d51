// What one tenant's jobs cost beside those of others, in buffers. The benchmark runs these at full size.
import { Effect } from "effect"
import { Admin } from "millrace"
import { sql } from "./backends.js"
import { fill, metered, roundTrips, stepInto, warm } from "./costs.js"
import * as op from "./operations.js"

const shared = { tenant: { by: true, maxPerMinute: 1 } }
const big = { buckets: { tenant: "big" } }
const small = () => ({ buckets: { tenant: "small" } })
const ordered = (index) => ({ key: `key ${index}`, ordered: true })

/** Backlogs that cannot run, and the `fields` of jobs that can. Claims go through one that is `setAside` once. */
export const heldBack = {
  "a throttled tenant": { limits: { shared }, held: () => big, fields: small },
  "a throttled tenant's delayed jobs": {
    limits: { shared },
    held: () => ({ ...big, delay: 1 }),
    fields: small,
    setAside: true
  },
  "a throttled tenant's ordered keys": {
    limits: { shared, ordered: true },
    held: (index) => ({ ...big, ...ordered(index) }),
    fields: (index) => ({ ...small(), ...ordered(`of small ${index}`) })
  },
  "a newer version": { limits: {}, held: () => ({ version: 2 }), fields: () => ({}), setAside: true }
}

/** Ten jobs beside a tenth of `size` that cannot run, then beside all. */
export function* besideBacklog({ limits, held, fields, setAside }, size) {
  yield* op.store(({ producer }) => producer.setBucket("tenant\nsmall", { maxPerMinute: 1_000_000 }))
  yield* warm({ limits }, fields)
  const claim = op.settleAndClaim([], { limits, slots: 10 })
  const measure = Effect.fnUntraced(function* (count) {
    yield* fill(count, held)
    if (setAside) {
      yield* Effect.andThen(Effect.sleep(5), Effect.repeat(claim, { while: ({ dueIn }) => dueIn === 0 }))
      yield* sql("vacuum millrace.waiting")
    }
    // This takes the tenant's one start of the minute.
    yield* claim
    return yield* roundTrips({ limits }, 10, fill(10, fields))
  })
  return { few: yield* measure(size / 10), many: yield* measure(size) }
}

/** Stores jobs, of which a tenth wait and the others have completed. Every fifth has a tag. */
const insertOthers = (count) =>
  sql(`
    with job as (select n, nextval('millrace.job_id') as id from generate_series(1, ${count}) as n),
    waiting as (
      insert into millrace.waiting (id, place, run_at, enqueued_at, queue, name, stage)
      select id, id, now(), now(), 'q', 'other', 'ready' from job where n % 10 = 0
    ), history as (
      insert into millrace.history (id, enqueued_at, finished_at, queue, name, payload)
      select id, now(), now(), 'q', 'other', '"other"' from job where n % 10 > 0
    )
    insert into millrace.tag (job_id, tag) select id, 'user:' || n / 100 from job where n % 5 = 0`)

const withAdmin = (body) => Effect.provide(Admin.Admin.use(Effect.fnUntraced(body)), Admin.layer)

const expectCount = (found, count) => {
  if (found !== count) throw new Error(`Found ${found} jobs of ${count}`)
}

/** Each operation on a tag of `count` jobs, among as many others and then among `others`. `around` wraps each step. */
export function* taggedJobs(count, others, around = (_name, effect) => effect) {
  const filter = { tag: "import" }
  const round = (more) =>
    withAdmin(function* (admin) {
      const costs = {}
      const step = (name, effect) => stepInto(costs)(name, around(name, effect))
      yield* fill(count, () => ({ tags: [filter.tag] }))
      yield* insertOthers(more)
      yield* sql("analyze")
      expectCount((yield* step("count", admin.count(filter))).waiting, count)
      expectCount((yield* step("list", admin.list({ ...filter, state: "waiting", limit: 50 }))).jobs.length, 50)
      expectCount((yield* step("cancel", admin.cancelAll(filter))).cancelled, count)
      expectCount((yield* step("list ended", admin.list({ ...filter, state: "cancelled", limit: 50 }))).jobs.length, 50)
      expectCount((yield* step("erase", admin.erase(filter))).erased, count)
      return costs
    })
  return { few: yield* round(Math.max(count, 5_000)), many: yield* round(others) }
}

/** A search that the newest jobs answer, in a quarter of `size` jobs and then in all. */
export function* searchOfHistory(size) {
  const search = op.store(({ admin }) => admin.search("other", {}, undefined, 20))
  const measure = (count) =>
    Effect.map(Effect.all([insertOthers(count), search, metered(search)]), ([, , { value, buffers }]) => {
      expectCount(value.jobs.length, 20)
      return buffers
    })
  return { few: yield* measure(size / 4), many: yield* measure(size) }
}
