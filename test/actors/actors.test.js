import { describe, expect, it } from "@effect/vitest"
import { Effect, Exit, Fiber, Latch, Layer, Schedule, Schema, Scope } from "effect"
import { Rpc } from "effect/rpc"
import { DeadLetter, JobStore, Nack, Retry, WorkerConfig, WorkerPool } from "millrace"
import { Actor } from "millrace/cluster"
import { TestJobs } from "millrace/testing"
import { needs } from "../support/index.js"
import { add, handlers, List, makeList, Note, serve, TooMany } from "./fixtures/list.js"
import { deadLetters, eventually, hosts, mailboxOf, on, retryDeadLetter } from "./fixtures/hosts.js"

const notes = Effect.map(TestJobs.list(Note), (jobs) => jobs.map(({ payload }) => payload))

/** The items of the timers that have not fired. */
const timers = JobStore.JobStore.use((store) => store.producer.list("actor-message")).pipe(
  Effect.map((jobs) => jobs.filter(({ state }) => state === "waiting")),
  Effect.map((jobs) => jobs.map(({ payload }) => JSON.parse(payload).payload?.item))
)

/** Changes everything that a handler can change. */
const doEverything = Effect.fnUntraced(function* ({ item }, self) {
  yield* add({ item }, self)
  yield* Note.enqueue(item)
  yield* List.tell("other", "Add", { item })
})

const everything = Effect.all({ own: List.ask("a", "Get"), other: List.ask("other", "Get"), notes })

describe.for(Object.keys(hosts))("actors on %s", (name) => {
  const available = !name.includes("PostgreSQL") || needs("postgres")
  const host = available ? hosts[name]() : undefined
  const test = (title, body) => it.live.runIf(available)(title, on(host, body))

  test("keeps a state for each id, and answers the asker", function* () {
    yield* serve()
    expect(yield* List.state("a")).toEqual([])
    expect(yield* List.ask("a", "Add", { item: "one" })).toBe(1)
    expect(yield* List.ask("a", "Add", { item: "two" })).toBe(2)
    expect(yield* List.ask("b/c", "Add", { item: "three" })).toBe(1)
    expect([yield* List.state("a"), yield* List.state("b/c")]).toEqual([["one", "two"], ["three"]])
  })

  test("handles one message at a time, in the order sent", function* () {
    let running = 0
    let most = 0
    yield* serve(
      Effect.fnUntraced(function* (payload, self) {
        most = Math.max(most, ++running)
        yield* Effect.sleep(1)
        yield* add(payload, self)
        running--
      })
    )
    const items = Array.from({ length: 30 }, (_, index) => String(index))
    yield* Effect.forEach(items, (item) => List.tell("a", "Do", { item }))
    expect(yield* List.ask("a", "Get")).toEqual(items)
    expect(most).toBe(1)
  })

  test("commits state, jobs and messages together, or none of them after a declared error", function* () {
    yield* serve((payload, self) =>
      Effect.andThen(doEverything(payload, self), () =>
        self.state.length > 1 ? Effect.fail(new TooMany({ length: self.state.length })) : Effect.void
      )
    )
    yield* List.ask("a", "Do", { item: "kept" })
    const error = yield* Effect.flip(List.ask("a", "Do", { item: "refused" }))
    expect(error).toBeInstanceOf(TooMany)
    expect(error.length).toBe(2)
    expect(yield* everything).toEqual({ own: ["kept"], other: ["kept"], notes: ["kept"] })
    expect(yield* deadLetters).toEqual([])
  })

  test("retries a failure from the state before it, ahead of later messages", function* () {
    const failures = [
      Effect.fail(new Retry({ reason: "not yet" })),
      Effect.fail(new Nack({ delay: 1 })),
      Effect.interrupt
    ]
    yield* serve(
      Effect.fnUntraced(function* (payload, self) {
        if (failures.length > 0) self.state.push("changed in place")
        yield* doEverything(payload, self)
        yield* failures.shift() ?? Effect.void
      })
    )
    yield* List.tell("a", "Add", { item: "first" })
    yield* List.tell("a", "Do", { item: "second" })
    yield* List.tell("a", "Add", { item: "third" })
    expect(yield* everything).toEqual({ own: ["first", "second", "third"], other: ["second"], notes: ["second"] })
  })

  test("dead-letters a message that keeps failing, tells the asker, goes on, and takes it again", function* () {
    let attempts = 0
    yield* serve((payload, self) => {
      if (++attempts <= 3) throw new TypeError("a bug")
      return add(payload, self)
    })
    const error = yield* Effect.flip(List.ask("a", "Do", { item: "poison" }))
    expect(error).toMatchObject({ _tag: "MessageFailed", reason: "TypeError: a bug" })
    expect(yield* deadLetters).toEqual([
      { id: error.jobId, payload: { actor: "list", id: "a", message: "Do", payload: { item: "poison" } } }
    ])
    yield* List.ask("a", "Add", { item: "next" })
    yield* retryDeadLetter(error.jobId)
    yield* eventually(List.state("a"), ["next", "poison"])
    expect(attempts).toBe(4)
  })

  test("dead-letters at once on DeadLetter, and a payload that no longer fits", function* () {
    let attempts = 0
    yield* serve((payload, self) =>
      Effect.andThen(doEverything(payload, self), new DeadLetter({ reason: `hopeless ${++attempts}` }))
    )
    expect((yield* Effect.flip(List.ask("a", "Do", { item: "x" }))).reason).toBe("hopeless 1")
    const Older = makeList({ messages: [Rpc.make("Add", { payload: { count: Schema.Int } })] })
    expect((yield* Effect.flip(Older.ask("a", "Add", { count: 7 }))).reason).toMatch(/payload does not fit.*item/s)
    expect((yield* deadLetters).map(({ payload }) => payload.payload)).toEqual([{ item: "x" }, { count: 7 }])
    expect(yield* everything).toEqual({ own: [], other: [], notes: [] })
  })

  test("ends a handler that hangs, and one whose state cannot be stored", function* () {
    const Hasty = makeList({ retries: 0, maxDuration: 500 })
    const misdeeds = {
      hang: () => Effect.never,
      type: (self) => self.set(7),
      size: (self) => self.set(["x".repeat(2 ** 20)])
    }
    yield* serve(({ item }, self) => misdeeds[item](self), Hasty)
    const reason = (item) => Effect.map(Effect.flip(Hasty.ask("a", "Do", { item })), (error) => error.reason)
    expect(yield* reason("hang")).toContain("maxDuration of 500 ms")
    expect(yield* reason("type")).toContain("The state could not be stored")
    expect(yield* reason("size")).toContain("the limit is 1 MiB")
    expect(yield* Hasty.ask("a", "Get")).toEqual([])
  })

  test("keeps no other actor waiting for messages in backoff, however many", function* () {
    const Patient = makeList({ backoff: Schedule.spaced("1 hour") })
    const failed = new Set()
    yield* serve((_, self) => Effect.die(failed.add(self.id)), Patient)
    for (let index = 0; index < 20; index++) {
      yield* Patient.tell(`poisoned ${index}`, "Do", { item: "" })
      yield* Patient.tell(`poisoned ${index}`, "Add", { item: "behind" })
    }
    yield* eventually(
      Effect.sync(() => failed.size),
      20
    )
    expect(yield* Patient.ask("healthy", "Add", { item: "x" })).toBe(1)
    expect(yield* Patient.state("poisoned 0")).toEqual([])
  })

  test("sends a transaction's messages only if it commits, and refuses to ask inside one", function* () {
    yield* serve(() => List.ask("b", "Get"))
    const tellBoth = (item) =>
      Effect.andThen(List.tell("a", "Add", { item }), List.tell("a", "Add", { item }, { delay: 1 }))
    yield* Effect.flip(JobStore.withTransaction(Effect.andThen(tellBoth("rolled back"), Effect.fail("no"))))
    yield* JobStore.withTransaction(tellBoth("committed"))
    yield* eventually(List.ask("a", "Get"), ["committed", "committed"])
    expect((yield* Effect.flip(JobStore.withTransaction(List.ask("a", "Get")))).message).toContain(
      "inside a transaction"
    )
    expect((yield* Effect.flip(List.ask("a", "Do", { item: "" }))).reason).toContain("inside a transaction")
  })

  test("takes one message from a transactional job, however often that is tried", function* () {
    yield* serve()
    const worker = WorkerConfig.transactional(Note, (item, { number }) =>
      Effect.andThen(
        List.tell("a", "Add", { item }),
        number < 3 ? new Retry({ reason: "again", delay: 1 }) : Effect.void
      )
    )
    yield* Layer.build(WorkerPool.layer([WorkerPool.named("default", [worker])]))
    yield* Note.await((yield* Note.enqueue("once")).id)
    expect(yield* List.ask("a", "Get")).toEqual(["once"])
  })

  test("lets an actor set itself a timer, which holds up nothing", function* () {
    yield* serve(({ item }, self) => List.tell(self.id, "Add", { item }, { delay: item }))
    yield* List.ask("a", "Do", { item: "1 hour" })
    yield* List.ask("a", "Do", { item: "50 millis" })
    yield* eventually(List.state("a"), ["50 millis"])
  })

  test("replaces and cancels a named timer, unless the transaction rolls back", function* () {
    yield* serve()
    const set = (timer, item, delay) => List.tell("a", "Add", { item }, { timer, delay })
    yield* set("one", "replaced", "1 hour")
    yield* set("two", "cancelled", "1 hour")
    yield* set("two!", "kept", "1 hour")
    yield* List.cancelTimer("a", "two")
    yield* List.cancelTimer("b", "two!")
    yield* Effect.flip(JobStore.withTransaction(Effect.andThen(List.cancelTimer("a", "two!"), Effect.fail("no"))))
    yield* set("one", "replacement", 1)
    yield* eventually(List.state("a"), ["replacement"])
    yield* eventually(timers, ["kept"])
  })

  test("calls off a timer that already waits in the mailbox, and lets a timer set itself again", function* () {
    const queued = yield* Latch.make()
    const again = (id) => List.tell(id, "Do", { item: "tick" }, { timer: "tick", delay: 1 })
    yield* serve(({ item }, self) =>
      item === "tick"
        ? Effect.andThen(add({ item }, self), (length) => (length < 3 ? again(self.id) : Effect.void))
        : Effect.andThen(queued.await, List.cancelTimer(self.id, "expiry"))
    )
    yield* List.tell("a", "Do", { item: "pay" })
    yield* List.tell("a", "Add", { item: "expired" }, { timer: "expiry", delay: 1 })
    yield* eventually(mailboxOf("list/a"), ["Do", "Add"])
    yield* queued.open
    expect(yield* List.ask("a", "Get")).toEqual([])
    yield* again("b")
    yield* eventually(List.state("b"), ["tick", "tick", "tick"])
  })

  test("deletes an actor's state, mailbox and timers, and no other's", function* () {
    const Patient = makeList({ backoff: Schedule.spaced("1 hour") })
    yield* serve(() => Effect.die("poison"), Patient)
    for (const id of ["a", "ab"]) {
      yield* Patient.ask(id, "Add", { item: id })
      yield* Patient.tell(id, "Add", { item: id }, { delay: "1 hour" })
      yield* Patient.tell(id, "Add", { item: id }, { delay: "1 hour", timer: "named" })
    }
    yield* Patient.tell("a", "Do", { item: "" })
    const asker = yield* Effect.forkChild(Effect.flip(Patient.ask("a", "Get")))
    yield* eventually(mailboxOf("list/a"), ["Do: poison", "Get"])
    yield* Patient.delete("a")
    expect((yield* Fiber.join(asker)).message).toContain("deleted before it handled 'Get'")
    expect([yield* Patient.ask("a", "Get"), yield* Patient.state("ab"), yield* timers]).toEqual([
      [],
      ["ab"],
      ["ab", "ab"]
    ])
  })

  test("lets an actor delete itself, with the rest of its turn", function* () {
    yield* serve(({ item }, self) =>
      Effect.all([
        List.delete(self.id),
        Note.enqueue(item),
        item === "refuse" ? new TooMany({ length: 0 }) : Effect.void
      ])
    )
    yield* List.ask("a", "Add", { item: "one" })
    yield* Effect.flip(List.ask("a", "Do", { item: "refuse" }))
    expect(yield* List.state("a")).toEqual(["one"])
    yield* List.ask("a", "Do", { item: "close" })
    expect((yield* JobStore.JobStore.use((store) => store.mailbox.inspect("list/a"))).state).toBeUndefined()
    expect([yield* List.ask("a", "Add", { item: "anew" }), yield* notes]).toEqual([1, ["close"]])
  })

  test("takes the options of a message that has no payload in its place", function* () {
    yield* List.tell("a", "Get", { delay: "1 hour" })
    yield* List.tell("a", "Get", undefined, { delay: "1 hour" })
    expect([yield* timers, yield* mailboxOf("list/a")]).toEqual([[undefined, undefined], []])
  })

  test("says so when a handler returns a promise", function* () {
    yield* serve(() => Promise.reject(new Error("unheard")))
    const { reason } = yield* Effect.flip(List.ask("a", "Do", { item: "" }))
    expect(reason).toContain("The handler of 'Do' must return an Effect, but returned a promise")
  })

  test("keeps a message of an unknown type, and those behind it, for a host that knows it", function* () {
    const Older = makeList({ messages: [Rpc.make("Get", { success: Schema.Array(Schema.String) })], retries: 0 })
    const scope = yield* Scope.make()
    yield* Layer.buildWithScope(Older.toLayer({ Get: (_, self) => Effect.succeed(self.state) }), scope)
    yield* List.tell("a", "Add", { item: "new" })
    yield* eventually(mailboxOf("list/a"), ["Add: This process has no handler for 'Add'."])
    const asker = yield* Effect.forkChild(List.ask("a", "Get"))
    yield* eventually(
      Effect.map(mailboxOf("list/a"), ({ length }) => length),
      2
    )
    expect(yield* List.ask("b", "Get")).toEqual([])
    yield* Scope.close(scope, Exit.void)
    yield* serve()
    expect([yield* Fiber.join(asker), yield* deadLetters]).toEqual([["new"], []])
  })

  test("handles a message whose asker has stopped waiting", function* () {
    const [started, release] = [yield* Latch.make(), yield* Latch.make()]
    yield* serve((payload, self) =>
      started.open.pipe(Effect.andThen(release.await), Effect.andThen(add(payload, self)))
    )
    const asker = yield* Effect.forkChild(List.ask("a", "Do", { item: "x" }))
    yield* started.await
    yield* Fiber.interrupt(asker)
    yield* release.open
    expect(yield* List.ask("a", "Get")).toEqual(["x"])
  })

  test("keeps a message while the actor has no handlers, and when they close under it", function* () {
    const Strict = makeList({ retries: 0 })
    const started = yield* Latch.make()
    yield* Strict.tell("a", "Do", { item: "x" })
    const scope = yield* Scope.make()
    const hang = (payload, self) => Effect.all([doEverything(payload, self), started.open, Effect.never])
    yield* Layer.buildWithScope(handlers(hang, Strict), scope)
    yield* started.await
    yield* Scope.close(scope, Exit.void)
    yield* serve(doEverything, Strict)
    expect(yield* everything).toEqual({ own: ["x"], other: ["x"], notes: ["x"] })
  })

  test("carries any value that its schema can encode, under any id", function* () {
    const Value = Schema.Struct({ text: Schema.String, at: Schema.Date, count: Schema.BigInt })
    const Box = Actor.make("box", {
      state: Schema.NullOr(Value),
      initial: null,
      messages: [Rpc.make("Put", { payload: Value, success: Value })]
    })
    yield* Layer.build(Box.toLayer({ Put: (value, self) => Effect.as(self.set(value), value) }))
    const value = { text: "\0 \ud800 ' \\ 😀", at: new Date(1), count: 2n ** 70n }
    const id = `'; -- "😀" /`.padEnd(200, "é")
    expect(yield* Box.ask(id, "Put", value)).toEqual(value)
    expect(yield* Box.state(id)).toEqual(value)
  })
})
