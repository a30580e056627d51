/* The signal that aborts when a pool begins to drain. The grace period here is longer than any test. */
import * as Effect from "effect/Effect"
import { Recurring } from "millrace"
import { describe, expect, it } from "vitest"
import { needs } from "../support/index.js"
import { longPoll, polling } from "./fixtures/handlers.js"
import { startApp } from "./support.js"

const pool = { gracefulShutdownTimeout: "1 hour" }

describe.runIf(needs("postgres"))("stopping", () => {
  it.for([1, 0])("aborts at the drain, leaves services working, and costs no retry (size %i)", async (size) => {
    const app = await startApp([polling], { pool, threads: { size } })
    const [returns, throws] = [await app.enqueue(polling, "return"), await app.enqueue(polling, "throw")]
    await app.heard("polling", 2)
    await app.stop()
    expect(await app.marks()).toEqual(["aborted: false"])
    expect(await app.row(returns)).toMatchObject({ state: "completed" })
    expect(await app.row(throws)).toMatchObject({ state: "waiting", attempts: 0 })
  })

  it("ends the iteration of a continuous job", async () => {
    const iteration = Effect.flatMap(longPoll("return"), (aborted) => Effect.log("ended", aborted))
    const app = await startApp([Recurring.continuous("poll", iteration)], { pool })
    await app.heard("polling")
    await app.stop()
    expect(app.logged("ended").map(({ message }) => message[1])).toEqual([false])
  })
})
