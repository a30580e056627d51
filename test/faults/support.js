import { Effect } from "effect"
import { onPostgres } from "../engine/support.js"
import { connect, migratedDatabase, startNode, until } from "../support/index.js"
import { makeScript } from "./jobs.js"

/** A new database with the store and a table `writes` in it, and ways to work it from other processes and to look at it. */
export async function makeCluster() {
  const url = await migratedDatabase()
  const run = (effect) => Effect.runPromise(Effect.provide(effect, onPostgres(url)))
  await run(Effect.void)
  const client = await connect(url)
  const rows = async (text, values) => (await client.query(text, values)).rows
  await rows("create table writes (name text, worker text)")

  const jobs = () =>
    rows(`select payload ->> 'name' as name, state, attempts, result, reason, coalesce(errors, '[]') as errors
          from millrace.jobs where name = 'script' order by id`)
  return {
    url,
    run,
    rows,
    jobs,
    /** Takes `{ name: steps }`. */
    enqueue: (scripts) =>
      run(makeScript().enqueueAll(Object.entries(scripts).map(([name, steps]) => ({ name, steps })))),
    /** The jobs, once none is live. */
    async ended() {
      await until(async () => (await jobs()).every(({ state }) => state !== "waiting" && state !== "running"))
      return jobs()
    },
    /** `"name by worker"` for each row that a `write` step has committed. */
    writes: async () => (await rows("select * from writes")).map((row) => `${row.name} by ${row.worker}`).toSorted(),
    start(label, settings) {
      const worker = startNode(new URL("worker.js", import.meta.url), [JSON.stringify({ url, label, ...settings })])
      const reported = (type) => worker.messages.filter((message) => message.type === type).map(({ name }) => name)
      return Object.assign(worker, { reported })
    }
  }
}

/** `count` scripts with the same steps, named `prefix` and a number. */
export const many = (count, prefix, steps = []) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`${prefix}${index}`, steps]))
