// MILLRACE_TEST_SEEDS=200 tries more sequences.
import { Effect, ManagedRuntime } from "effect"
import { beforeAll, describe, expect, it } from "vitest"
import { defer, needs } from "../support/index.js"
import { backends, Controls, sql } from "./backends.js"
import { Driver } from "./model.js"

const seeds = Array.from({ length: Number(process.env.MILLRACE_TEST_SEEDS ?? 2) }, (_, index) => index + 1)
const steps = 200

const few = (random) => 1 + random.below(4)
const unkeyed = { free: { limits: {} }, limited: { limits: { maxConcurrency: 3, maxPerSecond: 4, maxPerMinute: 15 } } }
const keyed = {
  fair: { keyed: true, limits: { keyMaxConcurrency: 2, keyMaxPerSecond: 2, keyMaxPerMinute: 6 } },
  ordered: { keyed: true, limits: { ordered: true } }
}

const all = { by: false, maxConcurrency: 3, maxPerSecond: 4 }
const tenant = { by: true, maxConcurrency: 2, maxPerSecond: 3 }

// When there is room for only some keys, which of them comes first is each store's own business. So the stores are
// compared where there is no such choice, and elsewhere only held to the rules.
const worlds = {
  "few slots and no keys": { names: unkeyed, slots: few, versions: [2], compare: true },
  "keys and slots to spare": { names: { ...keyed, free: unkeyed.free }, slots: () => 100, compare: true },
  "names that share limits": {
    names: {
      plain: { limits: { shared: { all, tenant } } },
      ordered: { keyed: true, limits: { ordered: true, shared: { tenant } } },
      fair: { keyed: true, limits: { ...keyed.fair.limits, shared: { all, tenant } } }
    },
    slots: few,
    compare: false
  },
  "keys that compete for slots and limits": {
    names: {
      both: { keyed: true, limits: { ...unkeyed.limited.limits, ...keyed.fair.limits } },
      free: unkeyed.free,
      ordered: { keyed: true, limits: { ordered: true, maxConcurrency: 2 } }
    },
    slots: few,
    compare: false
  }
}

/** The waiting jobs that nothing in the database would ever bring to a claim. */
const stranded = sql(`
  select id::text from millrace.waiting as job
  where stage <> 'ready' and exists (select from millrace.journal where job_id = job.id and name = any (waits))
  or gate is not null and not exists (
    select from (select name, key from millrace.turn union all select name, key from millrace.hold) as waker
    where (name, key) = (job.name || chr(10), job.gate))
  or stage = 'blocked' and gate is null and waits is null and not exists (
    select from millrace.dependency join millrace.jobs as needed on needed.id = needs_id
    where job_id = job.id and dependency.state is null and
      (needed.state in ('waiting', 'running') or needed.state = 'dead' and must_complete)
  ) or stage = 'ready' and key is not null and not exists (
    select from (
      select name, key from millrace.turn
      union all select name, key from millrace.hold
      union all select name, key from millrace.dead where holds = 'key'
      union all select name, key from millrace.running
      union all select name, key from millrace.waiting where ordered and stage <> 'ready' and place < job.place
    ) as waker where (name, key) = (job.name, job.key))`)

describe.runIf(needs("postgres"))("the memory and PostgreSQL stores under random operations", () => {
  let postgres
  beforeAll(async () => {
    postgres = ManagedRuntime.make((await backends.PostgreSQL.start())({}))
    defer(() => postgres.dispose())
  })

  for (const [world, { compare, ...setting }] of Object.entries(worlds)) {
    it.for(seeds)(`${compare ? "agree" : "keep the rules"} with ${world}, seed %i`, async (seed) => {
      const memory = ManagedRuntime.make((await backends.memory.start())({}))
      defer(() => memory.dispose())
      await postgres.runPromise(Controls.use(({ reset }) => reset))
      const [model, real] = [memory, postgres].map((runtime) => {
        const driver = new Driver({ ...setting, seed, queue: `${world} ${seed}` })
        return (method) => runtime.runPromise(Effect.gen(() => driver[method]()))
      })
      for (let step = 0; step < steps; step++) {
        const [expected, actual] = [await model("step"), await real("step")]
        if (compare) expect(actual, `step ${step}`).toEqual(expected)
        expect(await postgres.runPromise(stranded), `step ${step}`).toEqual([])
      }
      await model("drain")
      await real("drain")
    })
  }
})
