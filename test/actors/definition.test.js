import { describe, expect, it } from "@effect/vitest"
import { Effect, Layer, Schema } from "effect"
import { Rpc } from "effect/rpc"
import { MemoryStore } from "millrace"
import { Actor } from "millrace/cluster"
import { hosts, on } from "./fixtures/hosts.js"
import { List, makeList, serve } from "./fixtures/list.js"

const memory = hosts["the memory store"]()

describe("a bad definition is refused", () => {
  it.for([
    [{ retry: 3 }, "retry is not an option"],
    [{ initial: 7 }, "initial does not fit"],
    [{ version: 0 }, "version must be a whole number from 1"],
    [{ version: 2, upgrade: { 2: (old) => old } }, "upgrade.2 is not from a version below 2"],
    [{ version: 2, upgrade: { 1: "same" } }, "upgrade.1 must be a function"],
    [{ state: undefined }, "state is missing"],
    [{ messages: [] }, "at least one Rpc"],
    [{ maxDuration: "soon" }, "maxDuration must be a duration"],
    [{ messages: [Rpc.make("A"), Rpc.make("A")] }, "'A' is listed twice"],
    [{ messages: [Rpc.make("A", { stream: true })] }, "'A' is a stream"],
    [
      { messages: [Rpc.make("A", { payload: { key: Schema.String }, primaryKey: ({ key }) => key })] },
      "has a primaryKey"
    ]
  ])("case %#", ([options, problem]) => {
    expect(() => makeList(options)).toThrow(problem)
  })

  it("with a name that could be taken for another's id", () => {
    expect(() => Actor.make("a/b", { state: Schema.Int, initial: 0, messages: [Rpc.make("A")] })).toThrow(
      "name must be"
    )
  })

  it("with a handler missing or misspelt", () => {
    const handler = () => Effect.void
    expect(() => List.toLayer({ Add: handler, Do: handler, get: handler })).toThrow(
      /handlers\.get .*handlers\.Get is missing/s
    )
  })

  it.live(
    "with two sets of handlers",
    on(memory, function* () {
      yield* serve()
      const defect = yield* Effect.catchDefect(serve(), Effect.succeed)
      expect(defect.message).toContain("two sets of handlers")
    })
  )
})

it.live.each([
  [["", "Get"], "an id must be"],
  [[7, "Get"], "an id must be"],
  [["x".repeat(201), "Get"], "1 to 200 characters"],
  [["a\0", "Get"], "no NUL"],
  [["\ud800", "Get"], "no lone surrogate"],
  [["a", "Nope"], "the messages are Add, Do, Get"],
  [["a", "Add", { item: 7 }], `["item"]`],
  [["a", "Add", { item: "x".repeat(2 ** 20) }], "the limit is 1 MiB"],
  [["a", "Get", undefined, { delay: "soon" }], "delay must be a duration"],
  [["a", "Get", { timer: "expiry" }], "timer goes with delay or runAt"],
  [["a", "Get", { timer: "", delay: 1 }], "timer must be a string of 1 to 200 bytes"],
  [["a", "Get", undefined, { priority: 1 }], "priority is not an option"]
])("a bad message is refused, case %#", ([args, problem]) =>
  on(memory, function* () {
    const error = yield* Effect.flip(List.tell(...args))
    expect(error._tag).toBe("InvalidPayload")
    expect(error.message).toContain(problem)
  })()
)

it.live.each([
  [undefined, "must be an object"],
  [{ mode: "server" }, `"single" or "client" or "runner"`],
  [{ mode: "runner" }, "port is missing"],
  [{ mode: "runner", port: 1, host: "" }, "host must be"],
  [{ mode: "runner", port: 1, host: "0.0.0.0" }, "are for listenHost"],
  [{ mode: "single", port: 1 }, "port is not an option"]
])("a bad layer is refused, case %#", ([options, problem]) =>
  Effect.map(Effect.flip(Layer.build(Layer.provide(Actor.layer(options), MemoryStore.layer))), (error) =>
    expect(error.message).toContain(problem)
  )
)
