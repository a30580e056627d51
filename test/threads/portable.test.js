import * as Cause from "effect/Cause"
import * as Data from "effect/Data"
import * as Redacted from "effect/Redacted"
import { inspect } from "node:util"
import { expect, it } from "vitest"
import { pack, packCause, unpack, unpackCause } from "#internal/threads/portable.js"

const cross = (value) => unpack(structuredClone(pack(value)))

it("keeps plain data exactly", () => {
  const value = { n: 1n, at: new Date(5), list: [undefined, NaN], map: new Map([[1, new Set(["a"])]]), re: /a/g }
  expect(cross(value)).toEqual(value)
  expect(Object.keys(cross(JSON.parse('{"__proto__": 1}')))).toEqual(["__proto__"])
})

it("keeps an error's name, stack, fields and cause", () => {
  class Declined extends Data.TaggedError("Declined") {}
  const original = new Declined({ message: "no funds", code: 51, cause: new RangeError("below zero") })
  const cause = Cause.combine(Cause.fail(original), Cause.die("and this"))
  const crossed = unpackCause(structuredClone(packCause(cause)))
  expect(Cause.squash(crossed)).toMatchObject({ _tag: "Declined", name: "Declined", code: 51, stack: original.stack })
  expect(Cause.pretty(crossed)).toBe(Cause.pretty(cause))
})

it("keeps a secret hidden", () => {
  expect(inspect(cross({ password: Redacted.make("hunter2") }))).toBe("{ password: '<redacted>' }")
})

it("describes what cannot be copied", () => {
  const value = {
    send() {},
    tag: Symbol("tag"),
    get broken() {
      throw new Error("no")
    }
  }
  value.self = value
  expect(cross(value)).toEqual({
    send: "[Function send]",
    tag: "Symbol(tag)",
    broken: "[Unreadable]",
    self: "[Circular]"
  })
})

it("gives up on an object graph with more paths than can be walked", () => {
  let graph = {}
  for (let level = 0; level < 100; level++) graph = { left: graph, right: graph }
  expect(cross(graph).right).toBe("[Truncated]")
})
