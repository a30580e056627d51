import { it } from "@effect/vitest"
import { Effect } from "effect"
import { MemoryStore } from "millrace"
import { expect } from "vitest"
import { list } from "#internal/admin/jobs.js"
import * as op from "../store/operations.js"

it.effect("a job that starts while the states are being read is listed once", () =>
  Effect.gen(function* () {
    const { id } = yield* op.enqueue("x")
    const admin = yield* op.store((store) => Effect.succeed(store.admin))
    const claimingAfterEachRead = { list: (...query) => Effect.tap(admin.list(...query), op.claim()) }
    expect((yield* list(claimingAfterEachRead, {})).jobs).toMatchObject([{ id, state: "running" }])
  }).pipe(Effect.provide(MemoryStore.layer))
)
