import { describe, expect, it } from "vitest"
import { connect, migratedDatabase, needs, query, until } from "../support/index.js"
import { onPostgres, open } from "./support.js"

/** Rows end a second apart in threes, over the last few hours. One name is rare, and some rows are cancelled. */
const fill = (from, to) => `
  insert into millrace.history (id, enqueued_at, finished_at, queue, name, key, cancelled)
  select n, now(), date_trunc('minute', now()) - interval '6 hours' + (n / 3) * interval '1.000001 second', 'q' || n % 2,
         case when n % 1999 = 0 then 'rare' else 'common' end, 'k' || n % 5000, n % 7 = 0
  from generate_series(${from}, ${to}) as n`

async function setUp() {
  const url = await migratedDatabase()
  const { admin, run, store } = await open(onPostgres(url))
  const sql = (text, values) => query(url, text, values)
  const maintain = async () => {
    while ((await run(store.worker.prune)) === 0);
  }
  const segments = async () => (await sql("select distinct until from millrace.segment")).length
  const expectExactCounts = async () => {
    const { queues } = await admin.status()
    const counted = queues.flatMap(({ name: queue, jobs }) =>
      jobs.map(({ name, completed, cancelled }) => ({ queue, name, completed, cancelled }))
    )
    const truth = `select queue, name, count(*) filter (where not cancelled)::int as completed,
      count(*) filter (where cancelled)::int as cancelled from millrace.history group by 1, 2 order by 1, 2`
    expect(counted).toEqual(await sql(truth))
  }
  return { url, admin, sql, maintain, segments, expectExactCounts }
}

describe.runIf(needs("postgres"))("a long history", () => {
  it("is counted exactly as it is summarised, pruned, deleted from by hand and truncated", async () => {
    const { url, sql, maintain, segments, expectExactCounts } = await setUp()
    await sql(fill(1, 35_000))
    await expectExactCounts()
    // A pass that finds another one pruning takes it for a writer, and leaves the cut to a later pass.
    await until(() => Promise.all([maintain(), maintain(), maintain()]).then(segments))
    expect(await segments()).toBe(3)
    await expectExactCounts()

    const shorter = await open(onPostgres(url, { retention: "290 minutes" }))
    while ((await shorter.run(shorter.store.worker.prune)) === 0);
    expect(await segments()).toBe(2)
    await expectExactCounts()
    await sql("delete from millrace.history where name = 'rare' or id % 11 = 0")
    await expectExactCounts()
    await sql("truncate millrace.history")
    await expectExactCounts()
  })

  it("counts a job whose transaction commits long after the time in its row", async () => {
    const { url, sql, maintain, segments, expectExactCounts } = await setUp()
    const slow = await connect(url)
    await slow.query(`begin; ${fill(1, 1)}`)
    await sql(fill(2, 12_000))
    for (let pass = 0; pass < 3; pass++) await maintain()
    expect(await segments()).toBe(0)
    await slow.query("commit")
    await maintain()
    expect(await segments()).toBe(1)
    await expectExactCounts()
  })

  it("is counted and searched without reading what has been summarised", async () => {
    const { url, sql, maintain } = await setUp()
    await sql(fill(1, 60_500))
    await sql("update millrace.history set name = 'single' where id = 5")
    await maintain()
    const client = await connect(url)
    await client.query(`begin; select millrace.history_counts()`)
    const page = await client.query(
      "select millrace.history_page(false, null, 'single', null, 'infinity', 0, 51) as ids"
    )
    expect(page.rows).toEqual([{ ids: ["5"] }])
    const { rows } = await client.query(
      "select (seq_tup_read + idx_tup_fetch)::int as read from pg_stat_xact_user_tables where relname = 'history'"
    )
    expect(rows[0].read).toBeLessThan(2000)
  })

  it("is listed in full and in order across its segments", async () => {
    const { admin, sql, maintain } = await setUp()
    await sql(fill(1, 25_000))
    await maintain()
    for (const [filter, where] of [
      [{ state: "completed", name: "rare", limit: 2 }, "not cancelled and name = 'rare'"],
      [{ state: "completed", key: "k17", limit: 1 }, "not cancelled and key = 'k17'"],
      [{ state: "cancelled", queue: "q1", limit: 500 }, "cancelled and queue = 'q1'"]
    ]) {
      const pages = [await admin.list(filter)]
      while (pages.at(-1).next !== null) pages.push(await admin.list({ ...filter, cursor: pages.at(-1).next }))
      const truth = await sql(`select id from millrace.history where ${where} order by finished_at desc, id desc`)
      expect(pages.flatMap(({ jobs }) => jobs.map(({ id }) => id))).toEqual(truth.map(({ id }) => id))
    }
  })
})
