// A producer process of a chaos run: `node producer.js DATABASE_URL INDEX`. Asked for so many jobs, it answers once it
// has had that many accepted.
import { Effect, ManagedRuntime } from "effect"
import { JobStore } from "millrace"
import { jobs, storeAt } from "./jobs.js"
import { note } from "./journal.js"

const [url, index] = process.argv.slice(2)
// Far above any tick, whose number is its second.
let lastN = Number(index) * 1e10
let accepted = 0

const payloads = (count, keyOf) =>
  Array.from({ length: count }, () => ({ n: ++lastN, ...(keyOf && { key: `${index}-${keyOf(lastN)}` }) }))

/** A call that fails may have committed all the same, so its jobs may run, but not twice. */
const offer = (kind, given, enqueue = jobs[kind].enqueueAll(given)) =>
  Effect.matchCauseEffect(enqueue, {
    onSuccess: () =>
      Effect.sync(() => {
        note("accepted", { kind, payloads: given })
        accepted += given.length
      }),
    onFailure: () => Effect.sleep("100 millis")
  })

const oneByOne = (kind, given, options = () => undefined, concurrency = "unbounded") =>
  Effect.forEach(given, (payload) => offer(kind, [payload], jobs[kind].enqueue(payload, options(payload))), {
    concurrency
  })

const inSlowTransaction = (kind, given) =>
  offer(kind, given, JobStore.withTransaction(Effect.andThen(jobs[kind].enqueueAll(given), Effect.sleep("20 millis"))))

const rolledBack = (kind, given) => {
  note("rolledBack", { payloads: given })
  return Effect.ignoreCause(JobStore.withTransaction(Effect.andThen(jobs[kind].enqueueAll(given), Effect.fail("no"))))
}

/** The children are already being worked when the parent is enqueued. */
const fanIn = Effect.fnUntraced(function* (children, [parent]) {
  const enqueued = []
  yield* offer(
    "child",
    children,
    Effect.map(jobs.child.enqueueAll(children), (all) => enqueued.push(...all))
  )
  if (enqueued.length === 0) return
  note("family", { parent: parent.n, children: children.map(({ n }) => n) })
  yield* offer(
    "parent",
    [parent],
    jobs.parent.enqueue(parent, { after: enqueued.map(({ id }) => id), onFailure: "continue" })
  )
})

/** About a thousand jobs. The calls for one key follow one another, so their order is that of `n`. */
const round = Effect.suspend(() =>
  Effect.all(
    [
      offer("plain", payloads(780)),
      oneByOne("plain", payloads(20), ({ n }) => ({ delay: n % 500 })),
      offer("batched", payloads(80)),
      inSlowTransaction("transactional", payloads(25)),
      rolledBack("transactional", payloads(3)),
      offer("manual", payloads(10)),
      offer("threaded", payloads(10)),
      fanIn(payloads(10), payloads(1)),
      offer("limited", payloads(12)),
      offer("throttled", payloads(20)),
      inSlowTransaction(
        "ordered",
        payloads(24, (n) => n % 6)
      ),
      oneByOne(
        "deduped",
        payloads(8, (n) => n % 2),
        ({ key }) => ({ dedupe: { key, onConflict: "replace" } }),
        1
      )
    ],
    { concurrency: "unbounded", discard: true }
  )
)

const runtime = ManagedRuntime.make(storeAt(url))
process.on("message", async ({ total }) => {
  await runtime.runPromise(Effect.whileLoop({ while: () => accepted < total, body: () => round, step: () => {} }))
  process.send({ total })
})
await runtime.runPromise(Effect.void)
process.send("started")
