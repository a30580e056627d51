// Hosts of different versions take turns on one state, as in a deploy and its rollback.
import { describe, expect, it } from "@effect/vitest"
import { Context, Effect, Layer, Schema, SchemaTransformation } from "effect"
import { Rpc } from "effect/rpc"
import { JobStore } from "millrace"
import { Actor } from "millrace/cluster"
import { toBehaviour } from "#internal/actors/behaviour.js"
import { define } from "#internal/actors/definition.js"
import { needs } from "../support/index.js"
import { eventually, hosts, mailboxOf, on } from "./fixtures/hosts.js"

const cart = (state, initial, options) =>
  Actor.make("cart", { state, initial, messages: [Rpc.make("Change")], retries: 0, ...options })

const hosting = (Cart, change, body) =>
  Effect.scoped(Effect.andThen(Layer.build(Cart.toLayer({ Change: (_, self) => self.set(change(self.state)) })), body))

/** Has a host of this definition change the state, once for each id given. */
const changed = (Cart, change, ids = ["a"]) =>
  hosting(
    Cart,
    change,
    Effect.forEach(ids, (id) => Cart.ask(id, "Change"), { concurrency: "unbounded" })
  )

const stored = JobStore.JobStore.use((store) => store.mailbox.state("cart/a")).pipe(
  Effect.map(({ text, version }) => ({ version, state: JSON.parse(text) }))
)

const { Array: List, Int, String: Text, Struct } = Schema
const Old = cart(Struct({ items: List(Struct({ sku: Text })), to: Struct({ city: Text }) }), {
  items: [],
  to: { city: "" }
})
const whole = {
  items: [
    { sku: "a", gift: 1 },
    { sku: "b", gift: 2 }
  ],
  to: { city: "Oslo", zip: 150 },
  coupon: "TEN"
}
const Wide = cart(
  Struct({ items: List(Struct({ sku: Text, gift: Int })), to: Struct({ city: Text, zip: Int }), coupon: Text }),
  whole
)

describe.for(["the memory store", "PostgreSQL"])("versions of an actor's state on %s", (name) => {
  const test = (title, body) =>
    it.live.runIf(name !== "PostgreSQL" || needs("postgres"))(title, on(hosts[name](), body))

  test("an older host keeps the fields that it does not know, with no option set", function* () {
    yield* changed(Wide, () => whole)
    yield* changed(Old, ({ items }) => ({ items: [{ sku: "c" }, ...items], to: { city: "Bergen" } }), ["a", "a"])
    yield* changed(Old, ({ items, to }) => ({ items: items.filter(({ sku }) => sku !== "a"), to }))
    expect((yield* stored).state).toEqual({
      items: [{ sku: "c" }, { sku: "c" }, { sku: "b", gift: 2 }],
      to: { city: "Bergen", zip: 150 },
      coupon: "TEN"
    })
  })

  test("it leaves the message to a newer host where it cannot tell whose fields they are", function* () {
    const rename = (state) => ({
      ...state,
      items: state.items.map((item) => ({ ...item, sku: item.sku.toUpperCase() }))
    })
    yield* changed(Wide, () => whole)
    yield* Old.tell("a", "Change")
    yield* hosting(Old, rename, eventually(mailboxOf("cart/a"), [expect.stringContaining("an element of an array")]))
    yield* hosting(Wide, rename, eventually(Wide.state("a"), rename(whole)))
  })

  test("it does not keep an old form that its schema converts", function* () {
    const [Before, After] = [Struct({ name: Text }), Struct({ title: Text })]
    const convert = SchemaTransformation.transform({
      decode: ({ name }) => ({ title: name }),
      encode: ({ title }) => ({ name: title })
    })
    yield* changed(cart(Before, { name: "" }), () => ({ name: "old" }))
    const Both = cart(Schema.Union([After, Before.pipe(Schema.decodeTo(After, convert))]), { title: "" })
    yield* changed(Both, ({ title }) => ({ title: `${title}er` }))
    expect(yield* Both.state("a")).toEqual({ title: "older" })
  })

  test("each upgrade runs in turn, and an older host then waits", function* () {
    const First = cart(Int, 0)
    const upgrade = { 1: (count) => ({ count }), 3: ({ count }) => ({ cents: 100 * count }) }
    const Fourth = cart(Struct({ cents: Int }), { cents: 0 }, { version: 4, upgrade })
    const addCent = ({ cents }) => ({ cents: cents + 1 })
    yield* changed(First, () => 7)
    expect([yield* Fourth.state("a"), yield* stored]).toEqual([{ cents: 700 }, { version: 1, state: 7 }])
    yield* changed(Fourth, addCent)
    expect(yield* stored).toEqual({ version: 4, state: { cents: 701 } })

    const tooNew = "A state has version 4, and this process knows 1."
    expect((yield* Effect.flip(First.state("a"))).message).toBe(tooNew)
    yield* First.tell("a", "Change")
    yield* hosting(First, () => 0, eventually(mailboxOf("cart/a"), [`Change: ${tooNew}`]))
    yield* hosting(Fourth, addCent, eventually(Fourth.state("a"), { cents: 702 }))
  })

  test("an upgrade that throws leaves the state as it is", function* () {
    yield* changed(cart(Int, 0), () => 7)
    const Broken = cart(Int, 0, { version: 2, upgrade: { 1: (old) => old.a.b } })
    expect((yield* Effect.flip(changed(Broken, () => 0))).reason).toContain("upgrade[1] threw")
    expect(yield* stored).toEqual({ version: 1, state: 7 })
  })
})

it.effect("a state that is still in memory when the handlers are replaced keeps the fields that they do not know", () =>
  Effect.gen(function* () {
    const turn = (fields, initial, next, state) => {
      const definition = define("cart", { state: Struct(fields), initial, messages: [Rpc.make("Change")] })
      const { handle } = toBehaviour(definition, { Change: (_, self) => self.set(next) }, Context.empty())
      return handle("cart/a", { id: "1", tag: "Change", payload: "null" }, state, () => 0)
    }
    const wide = yield* turn({ count: Int, coupon: Text }, { count: 0, coupon: "" }, { count: 1, coupon: "TEN" })
    const old = yield* turn({ count: Int }, { count: 0 }, { count: 2 }, wide.state)
    expect(JSON.parse(old.state.text)).toEqual({ count: 2, coupon: "TEN" })
  })
)
