// Runs in real processes that are killed, frozen or cut off from PostgreSQL, as Effect workflows and as job files.
import { Cause, Effect, Layer, ManagedRuntime } from "effect"
import { connect } from "millrace/app"
import { Workflows } from "millrace/workflow"
import { describe, expect, it } from "vitest"
import { onPostgres } from "../engine/support.js"
import { openApp, projectWith } from "../jobFiles/support.js"
import { defer, migratedDatabase, needs, query, startNode, startProxy, tempFolder, until } from "../support/index.js"
import { note, notesOf } from "./kills/points.js"
import { Go, Order } from "./kills/workflow.js"
import { approve, start } from "./support.js"

const inKills = (file) => new URL(`kills/${file}`, import.meta.url)

/** Each gives its database's `url`, `work(url)`, which starts a process, and `start(payload)`, which starts a run. */
const doors = {
  async "an Effect workflow"() {
    const url = await migratedDatabase()
    const runtime = ManagedRuntime.make(Layer.provideMerge(Workflows.layer, onPostgres(url)))
    defer(() => runtime.dispose())
    return {
      url,
      work: (through) => startNode(inKills("worker.js"), [through]),
      async start(payload) {
        const run = await runtime.runPromise(start(Order, payload))
        const result = Effect.catchCause(Order.execute(payload), (cause) => Effect.succeed(Cause.squash(cause)))
        return {
          jobId: run.id,
          signal: () => runtime.runPromise(approve(run, "go", Go)),
          result: () => runtime.runPromise(result)
        }
      }
    }
  },

  async "a job file in a thread"(retries = 2) {
    const file = (name) =>
      `{ retries: ${retries}, backoffMs: 10, handler: (await import("${inKills("jobs.js")}")).${name} }`
    const config = { jobs: { workerPoolSize: 1, tasksPerThread: 20, concurrency: 20, pollIntervalMs: 200 } }
    const project = await projectWith({ order: file("order"), shipment: file("shipment") }, config)
    const { queue } = await openApp(connect, project)
    return {
      url: project.url,
      work(connection) {
        project.write({
          "millrace.config.js": `export default ${JSON.stringify({ ...config, database: { connection } })}`
        })
        return project.spawn(["run"])
      },
      async start(payload) {
        const { id } = await queue.push("order", payload)
        return { jobId: id, signal: () => queue.signal(id, "go", "go"), result: () => queue.wait(id) }
      }
    }
  }
}

const forward = ["quote", "book", "book written", "confirm", "pack", "pack written", "ship"]
const backward = ["refund", "refund written", "undo"]

async function setUp(openDoor) {
  const [{ url, work, start }, folder] = [await openDoor(), tempFolder()]
  await query(url, "create table ledger (id text, name text, n serial)")
  let runs = 0

  /** Starts a run, and returns once it is held at a point, in its `sleep` or in its `wait`. */
  async function holdAt(at) {
    const id = `run-${++runs}`
    const run = await start({ folder, id, at })
    const notes = () => notesOf(folder, id)
    if (at !== "wait") await run.signal()
    const suspended = `select from millrace.waiting where id = $1 and
      ${at === "sleep" ? "run_at > now() + interval '1 hour'" : "'signal/go' = any (waits)"}`
    await until(async () =>
      ["sleep", "wait"].includes(at) ? (await query(url, suspended, [run.jobId])).length : notes().includes(at)
    )
    return {
      ...run,
      at,
      notes,
      async release() {
        note(folder, id, "release")
        await until(() => notes().includes("released"))
      },
      /** It has passed each point once, but for those of the step that was `cut`, and made each write once. */
      async expectEnded({ cut = false } = {}) {
        const declined = backward.includes(at)
        expect(await run.result(), at).toBe(declined ? "declined" : "go,ship")
        const points = declined ? [...forward, ...backward] : forward
        const upToCut = points.slice(0, points.indexOf(at) + 1)
        const expected = cut ? [...upToCut, ...points.slice(points.indexOf(at.replace(" written", "")))] : points
        expect(
          notes().filter((text) => !text.startsWith("release")),
          at
        ).toEqual(expected)
        const written = await query(url, "select name from ledger where id = $1 order by n", [id])
        expect(
          written.map(({ name }) => name),
          at
        ).toEqual(declined ? ["book", "pack", "refund"] : ["book", "pack"])
      }
    }
  }

  /** Every lease and every sleep ends. No process's own clock moves, so a frozen one still trusts its leases. */
  const skipTwoDays = () =>
    query(
      url,
      "create or replace function millrace.clock() returns timestamptz language sql return clock_timestamp() + interval '2 days'"
    )

  return { url, work: (through = url) => work(through), holdAt, skipTwoDays }
}

/** In a step, in a transaction after its write, in a child, and in each kind of compensation. */
const inSteps = ["confirm", "book written", "ship", "refund written", "undo"]

describe.runIf(needs("postgres")).for(Object.keys(doors))("%s", (door) => {
  it("repeats only the step that SIGKILL cut short, and no write", async () => {
    const { work, holdAt, skipTwoDays } = await setUp(doors[door])
    const killed = work()
    const [asleep, waiting, ...busy] = await Promise.all(["sleep", "wait", ...inSteps].map(holdAt))
    await killed.kill()
    await Promise.all([waiting.signal(), skipTwoDays()])
    work()
    for (const run of [asleep, waiting]) await run.expectEnded()
    for (const run of busy) await run.expectEnded({ cut: true })
  })

  it("writes nothing and starts no step in a process that thaws after its jobs have passed on", async () => {
    const { url, work, holdAt, skipTwoDays } = await setUp(doors[door])
    const frozen = work()
    const runs = await Promise.all(inSteps.map(holdAt))
    frozen.freeze()
    await skipTwoDays()
    work()
    for (const run of runs) await run.expectEnded({ cut: true })
    const tables = ["millrace.jobs", "millrace.journal", "millrace.run", "ledger"]
    const stored = () => Promise.all(tables.map((table) => query(url, `select t::text from ${table} as t order by 1`)))
    const before = await stored()

    frozen.thaw()
    await Promise.all(runs.map((run) => run.release()))
    await frozen.kill("SIGTERM")
    expect(await stored()).toEqual(before)
    for (const run of runs) await run.expectEnded({ cut: true })
  })

  it("outlasts an outage and lost replies, and compensates for none of them", async () => {
    const { url, work, holdAt } = await setUp(doors[door])
    const proxy = await startProxy(url)
    work(proxy.url)
    const runs = await Promise.all(["confirm", "ship", "undo", "book", "book written", "refund written"].map(holdAt))
    proxy.refuse()
    await Promise.all(runs.map((run) => run.release()))
    const refused = proxy.accepted
    await until(() => proxy.accepted > refused + 10)
    proxy.resume()
    // A step that has finished waits to be stored. One in a transaction went with its connection.
    for (const run of runs) await run.expectEnded({ cut: /^(book|refund)/.test(run.at) })

    for (const [at, statement] of [
      ["confirm", ".checkpoint("],
      ["confirm", ".start_runs("],
      ["book written", /^commit/i],
      ["refund written", /^commit/i],
      ["book written", ".checkpoint("]
    ]) {
      const run = await holdAt(at)
      await Promise.all([proxy.dropReplyAfter(statement), run.release()])
      await run.expectEnded({ cut: at === "book written" && statement === ".checkpoint(" })
    }
    expect(await query(url, "select from millrace.jobs where name = 'shipment'")).toHaveLength(runs.length + 5)
  })
})

describe.runIf(needs("postgres"))("a job file on its last attempt", () => {
  it("dies, and does not compensate, if a step's transaction loses its connection", async () => {
    const { url, work, holdAt } = await setUp(() => doors["a job file in a thread"](0))
    const proxy = await startProxy(url)
    work(proxy.url)
    const run = await holdAt("book")
    proxy.drop()
    await run.release()
    await expect(run.result()).rejects.toMatchObject({ state: "dead" })
    expect(run.notes()).toEqual(["quote", "book", "release", "released"])
    expect(await query(url, "select name from millrace.journal where failed")).toEqual([])
  })
})
