import { Effect } from "effect"
import { TestJobs } from "millrace/testing"
import { describe, expect, it } from "vitest"
import { runNode } from "../support/index.js"
import { mixed } from "./mixed.js"

describe("a simulation of the mixed load", () => {
  it("keeps every promise", () => Effect.runPromise(TestJobs.simulate({ ...mixed, runs: 20 })))

  it("passes seed 812, which once froze a worker between the check of its lease and its commit", () =>
    Effect.runPromise(TestJobs.simulate({ ...mixed, seed: 812, runs: 1 })))

  it.each([
    ["fencing", "committed 2 times"],
    ["wake-up", "neither completed nor is dead"]
  ])("finds the fault without %s", async (safeguard, breach) => {
    const { code, stdout } = await runNode(new URL("run.js", import.meta.url), ["--runs", 250, "--without", safeguard])
    expect(stdout).toContain(breach)
    expect(code).toBe(1)
  })
})
