import { payloadCodec } from "#internal/jobFiles/payload.js"
import { toPlainJson } from "#internal/job/plainJson.js"
import { Effect, Schema } from "effect"
import * as v from "valibot"
import { describe, expect, it } from "vitest"
import { z } from "zod"

const problemOf = (effect) => Effect.runSync(Effect.flip(effect))

class Hidden {
  #amount = 5
  get amount() {
    return this.#amount
  }
}

class Order {
  id = 7
  describe = () => "an order"
}

describe("toPlainJson", () => {
  it.each([
    ["an instance of Set", new Set([1])],
    ["an instance of Map", new Map([[1, 2]])],
    ["an instance of Error", Object.assign(new Error("secret"), { code: 1 })],
    ["an instance of RegExp", /a/],
    ["an instance of Uint8Array", new Uint8Array(1)],
    ["an instance of URLSearchParams", new URLSearchParams("a=1")],
    ["an instance of Hidden", new Hidden()],
    ["a promise", Promise.resolve(1)],
    ["NaN", NaN],
    ["NaN", { toJSON: () => NaN }],
    ["-Infinity", -Infinity],
    ["an invalid Date", new Date(NaN)],
    ["a BigInt", 1n],
    ["a function", () => {}],
    ["a symbol", Symbol("a")]
  ])("refuses %s, and names its path", (what, value) => {
    expect(problemOf(toPlainJson(value))).toBe(`it is ${what}, which JSON cannot hold`)
    expect(problemOf(toPlainJson({ ok: {}, a: [0, { b: value }] }))).toBe(`a.1.b is ${what}, which JSON cannot hold`)
  })

  it("refuses a cycle, a getter that throws, and what is past the limits", () => {
    const cycle = {}
    cycle.self = cycle
    const unreadable = {
      get a() {
        throw new Error("closed")
      }
    }
    const nested = (depth) => Array.from({ length: depth }).reduce((inner) => [inner], 0)
    expect([cycle, unreadable, nested(501), nested(100_000)].map((value) => problemOf(toPlainJson(value)))).toEqual([
      "self is a circular reference, which JSON cannot hold",
      "closed",
      "it is nested deeper than the limit of 500",
      "it is nested too deeply"
    ])
  })

  it("follows JSON.stringify for the rest", () => {
    const shared = { a: 1 }
    const values = [undefined, [undefined], [shared, shared], new Date(0), new URL("https://example.com"), new Order()]
    for (const value of [...values, Buffer.from("a"), Object.create(null), Object("a")]) {
      expect(Effect.runSync(toPlainJson(value))).toBe(JSON.stringify(value))
    }
  })
})

describe("a schema's error", () => {
  const refusal = (schema, payload) => problemOf(payloadCodec(schema).make(payload))

  it.each([
    [v.number(), "Hunter2", "card: Invalid type: Expected number but received …"],
    [v.string(), 4111111111111111, "card: Invalid type: Expected string but received …"],
    [v.string(), undefined, 'card: Invalid key: Expected "card" but received undefined'],
    [v.pipe(v.string(), v.toLowerCase(), v.email()), "Hunter2", "card: Invalid email: Received …"],
    [
      v.union([v.number(), v.literal("none")]),
      "Hunter2",
      'card: Invalid type: Expected (number | "none") but received …'
    ],
    [v.pipe(v.string(), v.parseJson()), "Hunter2", "card: Invalid JSON: Received …"],
    [
      v.pipe(v.string(), v.parseJson(), v.array(v.number())),
      '["Hunter2"]',
      "card.0: Invalid type: Expected number but received …"
    ],
    [v.number((issue) => `${issue.input} is no number`), "Hunter2", "card: … is no number"]
  ])("from Valibot gives the path and not the value (%#)", (card, value, message) => {
    expect(refusal(v.object({ card }), { card: value })).toBe(message)
  })

  it("from Zod or Effect has no value to hide, and keeps its limits", () => {
    const schemas = [
      z.number(),
      z.email(),
      z.enum(["a"]),
      Schema.Number,
      Schema.Literal("a"),
      Schema.String.check(Schema.isMaxLength(2))
    ]
    for (const schema of schemas) expect(refusal(schema, "Hunter2")).not.toContain("Hunter2")
    expect(refusal(z.number().positive(), 0)).toContain(">0")
  })
})
