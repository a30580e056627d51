import { cpSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { connect, openDatabase } from "../embedded/support.js"
import { embeddedFolder, root, runNode, tempProject } from "../support/index.js"

const killer = new URL("fixtures/kill.js", import.meta.url).href
const checkpoint = (step) => `step/1/${step}`

/** Each start goes on from the last kill. `steps` is how many steps the newest order has finished when it is killed. */
const kills = [
  // Order 1 is shipped. The first kill is in the transaction that places it.
  { pattern: "item.{1,6}lamp", moment: "answered", orders: 0, steps: 0 },
  { pattern: checkpoint("charge"), moment: "unsent", orders: 1, steps: 0 },
  { pattern: checkpoint("charge"), moment: "answered", orders: 1, steps: 1 },
  { pattern: checkpoint("ship"), moment: "answered", orders: 1, steps: 2 },
  { pattern: checkpoint("ship"), moment: "committed", orders: 1, steps: 3 },
  // Order 2 is sold out.
  { pattern: checkpoint("refund"), moment: "unsent", orders: 2, steps: 2 },
  { pattern: checkpoint("refund"), moment: "answered", orders: 2, steps: 3 },
  // Order 3 waits in vain.
  { pattern: checkpoint("reserve"), moment: "answered", orders: 3, steps: 1 },
  { pattern: checkpoint("reserve"), moment: "committed", orders: 3, steps: 2 },
  { pattern: "Suspended", moment: "answered", orders: 3, steps: 2 },
  { pattern: checkpoint("release"), moment: "answered", orders: 3, steps: 2 },
  { pattern: checkpoint("release"), moment: "committed", orders: 3, steps: 3 }
]

async function survive(door) {
  const project = tempProject()
  cpSync(join(root, "examples/orders"), project, { recursive: true, filter: (path) => !path.endsWith(".millrace") })
  const cwd = join(project, door)
  const database = await connect(await openDatabase(embeddedFolder(join(cwd, ".millrace"))))
  const payments = () =>
    readFileSync(join(cwd, ".millrace/payments.log"), { encoding: "utf8", flag: "a+" }).split("\n").slice(0, -1)

  for (const { pattern, moment, ...expected } of kills) {
    const env = { KILL_AT: JSON.stringify({ pattern, moment }) }
    const { signal, stderr } = await runNode("main.js", [], { cwd, env, execArgv: ["--import", killer] })
    const [progress] = await database.rows(`
        select count(*)::int as orders,
          (select count(*)::int from millrace.journal
           where name like 'step/%' and job_id = (select max(id::bigint) from millrace.jobs)) as steps
        from orders`)
    expect({ signal, ...progress }, `${door}: ${pattern} ${moment}\n${stderr}`).toEqual({
      signal: "SIGKILL",
      ...expected
    })
    // Spares the test the wait for the lease.
    await database.query("delete from millrace.renewal; update millrace.running set lease_until = now()")
  }

  const { code, stdout } = await runNode("main.js", [], { cwd })
  expect([code, ...stdout.match(/^order .*/gm)]).toEqual([
    0,
    "order 1: shipped as P-100",
    "order 2: refunded, sold out",
    "order 3: refunded, never packed"
  ])
  expect(await database.rows("select * from shipments")).toEqual([{ order_id: "1", parcel: "P-100" }])
  expect(await database.rows("select * from stock order by item")).toEqual([
    { item: "lamp", free: 9 },
    { item: "sofa", free: 0 }
  ])
  // Only the two requests that were cut off before their checkpoints were sent again.
  expect(payments()).toEqual(["charge-1", "charge-1", "charge-2", "refund-2", "refund-2", "charge-3", "refund-3"])
}

it(
  "each program of the orders example ends its orders right, though killed inside and after every step",
  { timeout: 180_000 },
  () => Promise.all(["effect", "job-files"].map(survive))
)
