import { describe, expect, it } from "@effect/vitest"
import { Clock, Effect } from "effect"
import { Retry, WorkerConfig, WorkerPool } from "millrace"
import { TestJobs } from "millrace/testing"
import { runNode, tempProject } from "../support/index.js"
import { deadLetters, on } from "./fixtures/hosts.js"
import { add, List, makeList, Note, serve } from "./fixtures/list.js"

const aPromise = Effect.promise(() => new Promise((resolve) => setTimeout(resolve, 2)))
const test = (title, body) => it.effect(title, on(TestJobs.layer, body))

describe("actors under TestJobs", () => {
  test("answer with no drain and no time passing", function* () {
    yield* serve()
    yield* List.tell("a", "Add", { item: "one" })
    expect(yield* List.ask("a", "Add", { item: "two" })).toBe(2)
    expect(yield* Clock.currentTimeMillis).toBe(0)
  })

  test("fire each timer at its own time", function* () {
    const day = 24 * 60 * 60_000
    yield* serve(
      Effect.fnUntraced(function* (payload, self) {
        yield* aPromise
        yield* add({ item: `day ${(yield* Clock.currentTimeMillis) / day}` }, self)
        yield* List.tell(self.id, "Do", payload, { delay: "1 day" })
      })
    )
    yield* List.tell("a", "Do", { item: "" })
    yield* TestJobs.drain([], { advance: "60 hours" })
    expect(yield* List.state("a")).toEqual(["day 0", "day 1", "day 2"])
  })

  test("retry after 1, 2, 4, 8 and 16 seconds by default, then dead-letter", function* () {
    const Usual = makeList({ retries: undefined, backoff: undefined })
    const times = []
    const fail = Effect.flatMap(Clock.currentTimeMillis, (now) => Effect.die(times.push(now / 1000)))
    yield* serve(() => Effect.andThen(aPromise, fail), Usual)
    yield* Usual.tell("a", "Do", { item: "" })
    yield* TestJobs.drain([], { advance: "1 minute" })
    expect(times).toEqual([0, 1, 3, 7, 15, 31])
    expect(yield* deadLetters).toHaveLength(1)
  })

  test("wait as long as a Retry says", function* () {
    const times = []
    const retry = new Retry({ reason: "later", delay: "1 hour" })
    yield* serve(() => Effect.flatMap(Clock.currentTimeMillis, (now) => (times.push(now) < 2 ? retry : Effect.void)))
    yield* List.tell("a", "Do", { item: "" })
    yield* TestJobs.drain([], { advance: "2 hours" })
    expect(times).toEqual([0, 3_600_000])
  })

  test("are drained together with the jobs that they enqueue and that tell them", function* () {
    yield* serve(({ item }, self) =>
      Effect.all([aPromise, add({ item }, self), item.length < 4 ? Note.enqueue(item) : Effect.void])
    )
    const echo = WorkerConfig.transactional(Note, (item) =>
      Effect.andThen(aPromise, List.tell("a", "Do", { item: `${item}x` }))
    )
    yield* List.tell("a", "Do", { item: "x" })
    yield* TestJobs.drain([WorkerPool.named("default", [echo])])
    expect(yield* List.state("a")).toEqual(["x", "xx", "xxx", "xxxx"])
  })

  it("need nothing of effect/cluster", async () => {
    const folder = tempProject({
      "hooks.js": `export const resolve = (name, context, next) => {
        if (name.startsWith("effect/cluster")) throw new Error(name)
        return next(name, context)
      }`,
      "main.js": `import { register } from "node:module"
        register("./hooks.js", import.meta.url)
        await import("millrace/testing")
        console.log(await import("millrace/cluster").catch(() => "only this needs it"))`
    })
    expect((await runNode(`${folder}/main.js`)).stdout).toBe("only this needs it\n")
  })
})
