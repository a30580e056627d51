import { Effect, Layer } from "effect"
import { Admin } from "millrace"
import { describe, expect, it } from "vitest"
import { eventually, on, run } from "../actors/fixtures/hosts.js"
import { onPostgres } from "../actors/fixtures/ledger.js"
import { List, serve } from "../actors/fixtures/list.js"
import { freshDatabase, needs, startNode } from "../support/index.js"
import { underRelease } from "../support/release.js"

describe.runIf(needs("postgres"))("the actors of 0.1.0", () => {
  it("keep their states, waiting messages and timers, and an old sender is refused", { timeout: 120_000 }, async () => {
    const url = await freshDatabase()
    const id = `é/"\\`
    const old = startNode(await underRelease("0.1.0", new URL("actorsBefore.js", import.meta.url)), [url, id])
    await old.waitForMessage("stored", { timeout: 90_000 })

    const check = on(Layer.provideMerge(Admin.layer, onPostgres(url, { mode: "single" })), function* () {
      old.send("again")
      const refusal = yield* Effect.promise(() => old.waitForMessage(({ message }) => message))
      expect(refusal.message).toContain("Millrace has been upgraded")

      yield* serve()
      const items = ["handled", "1", "2 \0 \ud800 ' \\ 🌊", "3"]
      expect(yield* List.ask(id, "Get")).toEqual(items)
      yield* List.delete(`${id}!`)
      const timers = yield* run("select id::text from millrace.jobs where state = 'waiting'")
      expect(timers).toHaveLength(1)
      yield* (yield* Admin.Admin).promote(timers[0])
      yield* eventually(List.state(id), [...items, "timer \0"])
    })
    await Effect.runPromise(check())
  })
})
