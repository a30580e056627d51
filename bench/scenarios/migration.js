import assert from "node:assert/strict"
import { readFileSync } from "node:fs"
import { Effect } from "effect"
import { pgStore } from "../../test/store/backends.js"
import { connect, query } from "../../test/support/postgres.js"

export default {
  title: "Migrating format 1 with 5,000,000 rows of history and 100,000 waiting jobs on 1,000 keys, while work goes on",
  rounds: 1,
  async run({ url, scale }) {
    await query(url, readFileSync(new URL("../../test/stored/format-1/postgres.sql", import.meta.url), "utf8"))
    await query(
      url,
      `insert into millrace.history (id, enqueued_at, finished_at, queue, name, payload)
       select -n, now(), now() - n * interval '1 millisecond', 'q', 'old', '{}' from generate_series(1, ${5_000_000 * scale}) as n;
       select count(millrace.enqueue('keyed', key => (n % 1000)::text, wake => false))
       from generate_series(1, ${100_000 * scale}) as n`
    )
    // The life of one job touches every table that a worker does, so its time shows any wait for a lock.
    const worker = await connect(url)
    const lane = { name: "probe", limits: {}, lease: 60_000, batch: 1, slots: 1, prompt_slots: 1, rotation: 0 }
    const start = { head_priority: -1, head_run_at: "-infinity", head_id: 0, low_token: 0 }
    const exchange = "select * from millrace.exchange('probe', $1, $2, null, null, true, $3, 1, 0)"
    const life = async () => {
      const startedAt = performance.now()
      await worker.query(
        "select millrace.enqueue('probe', queue => 'probe', key => 'k', dedupe_key => 'k', on_conflict => 'ignore')"
      )
      const [job, report] = (await worker.query(exchange, [null, null, JSON.stringify([{ ...lane, ...start }])])).rows
      await worker.query(exchange, [[job.o_id], [JSON.parse(report.o_payload).lanes[0].token], null])
      return performance.now() - startedAt
    }
    await life()
    const startedAt = performance.now()
    const migration = { took: undefined }
    const migrating = Effect.runPromise(Effect.provide(Effect.void, pgStore(url))).finally(
      () => (migration.took = performance.now() - startedAt)
    )
    let longest = 0
    while (migration.took === undefined) longest = Math.max(longest, await life())
    await migrating
    assert(longest < 2_000, `Work was blocked for ${longest} ms`)
    return { "ms to migrate": migration.took, "ms, longest wait of a job": longest }
  }
}
