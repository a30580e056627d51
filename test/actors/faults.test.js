import { Effect, ManagedRuntime } from "effect"
import { JobStore } from "millrace"
import { describe, expect, it } from "vitest"
import { defer, freshDatabase, needs, query, until } from "../support/index.js"
import { audit, spawnRunner, startLoad, startRunner, surviveFaults } from "./fixtures/faults.js"
import { deadLetters } from "./fixtures/hosts.js"
import { Account, createApplied, onPostgres } from "./fixtures/ledger.js"

const none = { lost: 0, twice: 0, overtaken: 0, receipts: 0, dead: 0 }

describe.runIf(needs("postgres"))("actors in real processes", () => {
  it(
    "lose, repeat and reorder nothing as runners are killed, frozen, thawed and added",
    { timeout: 180_000 },
    async () => {
      const { faults, transfers } = await surviveFaults(await freshDatabase(), { accounts: 12, calm: 500 })
      expect(faults).toEqual({ ...none, money: 0 })
      expect(transfers).toBeGreaterThan(12 * 4)
    }
  )

  it("stay right with two processes in single mode, one of which is killed", async () => {
    const url = await freshDatabase()
    await query(url, createApplied)
    const [first] = await Promise.all([startRunner(url), startRunner(url)])
    const client = ManagedRuntime.make(onPostgres(url, { mode: "client" }))
    defer(() => client.dispose())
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

  it("dead-letter a message that keeps killing its process, and not its neighbour", async () => {
    const url = await freshDatabase()
    const client = ManagedRuntime.make(onPostgres(url, { mode: "client" }))
    defer(() => client.dispose())
    await client.runPromise(
      JobStore.withTransaction(Effect.all([Account.tell("a", "Crash"), Account.tell("b", "Linger")]))
    )
    for (let crashes = 0; crashes < 5; crashes++) await spawnRunner(url).exited
    spawnRunner(url)
    await client.runPromise(Effect.forEach(["a", "b"], (id) => Account.ask(id, "Balance")))
    const dead = await client.runPromise(deadLetters)
    expect(dead.map(({ payload }) => payload.message)).toEqual(["Crash"])
  })
})
