import { Effect, ManagedRuntime } from "effect"
import { JobStore } from "millrace"
import { describe, expect, it } from "vitest"
import { defer, migratedDatabase, needs, query, startPostgres, until } from "../support/index.js"
import { audit, spawnRunner, startLoad, startRunner, surviveFaults } from "./fixtures/faults.js"
import { deadLetters } from "./fixtures/hosts.js"
import { Account, createApplied, onPostgres } from "./fixtures/ledger.js"

const none = { lost: 0, twice: 0, overtaken: 0, receipts: 0, dead: 0 }

async function clientOf(url) {
  const client = ManagedRuntime.make(onPostgres(url, { mode: "client" }))
  defer(() => client.dispose())
  await client.context()
  return client
}

describe.runIf(needs("postgres", "postgres-server"))("actors in real processes", () => {
  it(
    "lose, repeat and reorder nothing as runners are killed, frozen, thawed and added",
    { timeout: 180_000 },
    async () => {
      const { faults, transfers } = await surviveFaults(await migratedDatabase(), { accounts: 12, calm: 500 })
      expect(faults).toEqual({ ...none, money: 0 })
      expect(transfers).toBeGreaterThan(12 * 4)
    }
  )

  it("stay right with two processes in single mode, one of which is killed", async () => {
    const url = await migratedDatabase()
    await query(url, createApplied)
    const [first] = await Promise.all([startRunner(url), startRunner(url)])
    const client = await clientOf(url)
    const ids = ["a", "b", "c", "d"]
    const stopLoad = startLoad(client, ids)
    await until(async () => (await query(url, "select from applied")).length > 100)
    await first.kill("SIGKILL")
    const transfers = await stopLoad()
    const balances = Effect.forEach(ids, (id) => Account.ask(id, "Balance"))
    const settled = await client.runPromise(Effect.andThen(balances, balances))
    expect(await audit(url, transfers)).toEqual(none)
    expect(settled.reduce((sum, balance) => sum + balance)).toBe(4000)
  })

  it("lose and repeat nothing when the database crashes and restarts", async () => {
    const server = await startPostgres()
    await query(server.url, createApplied)
    const client = await clientOf(server.url)
    const ids = ["a", "b", "c", "d"]
    const send = (id, number) => Account.tell(id, "Transfer", { number, to: ids[number % 4], amount: 1 })
    const numbers = Array.from({ length: 150 }, (_, index) => index + 1)
    await client.runPromise(
      JobStore.withTransaction(Effect.forEach(numbers, (n) => Effect.forEach(ids, (id) => send(id, n))))
    )
    spawnRunner(server.url)
    await until(async () => (await query(server.url, "select from applied")).length > 10)
    await server.crash()
    await server.start()
    await until(async () => (await query(server.url, "select from millrace.actor_mailbox")).length === 0)
    expect(await audit(server.url, 600)).toEqual(none)
  })

  it(
    "dead-letter a message that keeps killing its process, and not those before or beside it",
    { timeout: 120_000 },
    async () => {
      const url = await migratedDatabase()
      const client = await clientOf(url)
      const messages = [
        Account.tell("a", "Weigh", { text: "x" }),
        Account.tell("a", "Crash"),
        Account.tell("b", "Linger")
      ]
      await client.runPromise(JobStore.withTransaction(Effect.all(messages)))
      for (let crashes = 0; crashes < 6; crashes++) await spawnRunner(url).exited
      spawnRunner(url)
      expect(await client.runPromise(Effect.forEach(["a", "b"], (id) => Account.ask(id, "Balance")))).toEqual([
        1001, 1000
      ])
      const dead = await client.runPromise(deadLetters)
      expect(dead.map(({ payload }) => payload.message)).toEqual(["Crash"])
    }
  )

  it("count no crash for a clean shutdown during a slow handler", { timeout: 120_000 }, async () => {
    const url = await migratedDatabase()
    await (await clientOf(url)).runPromise(Account.tell("a", "Hang"))
    for (let starts = 0; starts < 5; starts++) {
      const runner = spawnRunner(url)
      await runner.waitForMessage("hanging")
      await runner.kill("SIGTERM")
    }
    expect(await query(url, "select attempts, crashes from millrace.actor_mailbox")).toEqual([
      { attempts: 0, crashes: 0 }
    ])
  })

  it("drain 600 waiting messages of 500 kB in a heap of 128 MB", { timeout: 180_000 }, async () => {
    const url = await migratedDatabase()
    await clientOf(url)
    // Half of them for one actor, and half for an actor each.
    await query(
      url,
      `insert into millrace.actor_mailbox (key, tag, payload)
       select 'account/' || n % 2 * n, 'Weigh', '{"text":"' || repeat('x', 500000) || '"}' from generate_series(1, 600) as n`
    )
    const runner = spawnRunner(url, undefined, { execArgv: ["--max-old-space-size=128"] })
    const weight = "select sum((state ->> 'balance')::int - 1000)::int as sum from millrace.actor_state"
    await until(async () => !runner.running || (await query(url, weight))[0].sum === 600 * 500_000, {
      timeout: 150_000
    })
    expect(runner.running, runner.output).toBe(true)
  })
})
