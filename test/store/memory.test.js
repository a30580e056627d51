// Where the memory store, which takes no locks, has to differ from the SQL.
import { it } from "@effect/vitest"
import { Deferred, Effect, Fiber } from "effect"
import { MemoryStore } from "millrace"
import { expect } from "vitest"
import * as op from "./operations.js"

it.effect("the ids that two open transactions get for one dedupe key both name its one job", () =>
  Effect.gen(function* () {
    const dedupe = { key: "k", onConflict: "ignore" }
    const resume = yield* Deferred.make()
    const slow = op.transaction(function* () {
      const { id } = yield* op.enqueue("second", { dedupe })
      yield* op.enqueue("dependant", { after: [id] })
      yield* Deferred.await(resume)
      return id
    })
    const second = yield* Effect.forkChild(slow, { startImmediately: true })
    yield* op.transaction(op.enqueue("first", { dedupe }))
    yield* Deferred.succeed(resume, undefined)
    const id = yield* Fiber.join(second)

    const claimed = yield* op.claim()
    expect(claimed).toMatchObject([{ payload: '"first"' }])
    yield* op.settleAll(claimed)
    expect(yield* op.awaitEnd(id)).toMatchObject({ state: "completed" })
    expect(yield* op.claimLabels()).toEqual(["dependant"])
  }).pipe(Effect.provide(MemoryStore.layer))
)
