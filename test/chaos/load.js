// What a producer of a chaos run or of the simulation asks for.
import { Clock, Effect, FiberSet, Random, Schedule } from "effect"
import { DurableDeferred } from "effect/workflow"
import { JobStore } from "millrace"
import { actorOf, Approved, Counter, jobs, ringsPerAlarm, Trip } from "./jobs.js"

/** For calls that are safe to repeat. */
const insist = (effect) => Effect.retry(Effect.sandbox(effect), Schedule.spaced("100 millis"))

const slowly = (effect) => JobStore.withTransaction(Effect.andThen(effect, Effect.sleep("20 millis")))

/** Stores a schedule that has its few ticks in a moment, within one minute. Returns the time of the first. */
const setAlarm = Effect.fnUntraced(function* (payload) {
  const soon = Math.ceil((yield* Clock.currentTimeMillis) / 1000) + 1
  const first = new Date(1000 * (soon % 60 > 60 - ringsPerAlarm ? soon + 60 - (soon % 60) : soon))
  const seconds = `${first.getUTCSeconds()}-${first.getUTCSeconds() + ringsPerAlarm - 1}`
  const cron = `${seconds} ${first.getUTCMinutes()} ${first.getUTCHours()} ${first.getUTCDate()} ${first.getUTCMonth() + 1} *`
  yield* jobs.alarm.schedule(String(payload.n), { cron, payload, catchUp: "all", overlap: "allow" })
  return first.getTime()
})

/**
 * `mix` says how many of each kind a round has, and `keys` how widely they are spread. Gives `round`; `accepted`, the number of jobs so
 * far; and `finish`, which waits for what the rounds left under way.
 */
export const makeLoad = Effect.fnUntraced(function* ({ note, index, firstN, mix, keys }) {
  const background = yield* FiberSet.make()
  let lastN = firstN
  let accepted = 0

  const payloads = (count, spread, prefix = index) =>
    Array.from({ length: count }, () => ({ n: ++lastN, ...(spread && { key: `${prefix}-${lastN % spread}` }) }))

  /** A call that fails may have committed all the same, so its work may be done, but not twice. */
  const offer = (kind, given, call = jobs[kind].enqueueAll(given)) =>
    Effect.matchCauseEffect(call, {
      onSuccess: () =>
        Effect.sync(() => {
          note("accepted", { kind, payloads: given })
          if (kind in jobs) accepted += given.length
        }),
      onFailure: () => Effect.sleep("100 millis")
    })

  const oneByOne = (kind, given, call, concurrency = "unbounded") =>
    Effect.forEach(given, (payload) => offer(kind, [payload], call(payload)), { concurrency })

  const inSlowTransaction = (kind, given) => offer(kind, given, slowly(jobs[kind].enqueueAll(given)))

  const tell = (payload, options) => Counter.tell(actorOf(payload.key), "Count", payload, options)

  const rolledBack = (given) => {
    note("rolledBack", { payloads: given })
    const [job, message, { n }, alarm] = given
    const calls = [
      jobs.transactional.enqueue(job),
      tell(message),
      Trip.execute({ n }, { discard: true }),
      setAlarm(alarm)
    ]
    return Effect.ignoreCause(JobStore.withTransaction(Effect.all([...calls, Effect.fail("no")])))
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

  /** A schedule that was stored late starts from then, and so has fewer ticks. */
  const alarm = Effect.fnUntraced(function* ([payload]) {
    const first = yield* setAlarm(payload)
    if ((yield* Clock.currentTimeMillis) < first) note("set", payload)
  }, Effect.ignoreCause)

  /** The signal comes before the run waits for it, or after, or as it suspends. */
  const trip = Effect.fnUntraced(function* ([payload]) {
    const executionId = yield* insist(Trip.execute(payload, { discard: true }))
    note("accepted", { kind: "trip", payloads: [payload] })
    yield* Effect.sleep(yield* Random.nextIntBetween(0, 150))
    const token = DurableDeferred.tokenFromExecutionId(Approved, { workflow: Trip, executionId })
    yield* insist(DurableDeferred.succeed(Approved, { token, value: payload.n }))
  })

  const ask = (payload) =>
    Effect.map(Counter.ask(actorOf(payload.key), "Count", payload), (reply) => note("reply", { ...payload, reply }))

  const tells = (together, apart) =>
    Effect.andThen(
      offer("tell", together, slowly(Effect.forEach(together, (payload) => tell(payload)))),
      oneByOne("tell", apart, tell, 1)
    )

  /** The calls for one key follow one another, so their order is that of `n`. */
  const round = Effect.suspend(() =>
    Effect.all(
      [
        ...["plain", "batched", "manual", "threaded", "file", "limited", "throttled"].map((kind) =>
          offer(kind, payloads(mix[kind]))
        ),
        ...["pull", "push"].map((kind) => offer(kind, payloads(mix[kind], keys.tenants, "tenant"))),
        oneByOne("plain", payloads(mix.delayed), (payload) => jobs.plain.enqueue(payload, { delay: payload.n % 500 })),
        inSlowTransaction("transactional", payloads(mix.transactional)),
        inSlowTransaction("ordered", payloads(mix.ordered, keys.ordered)),
        rolledBack(payloads(4, keys.actors)),
        fanIn(payloads(mix.child), payloads(1)),
        oneByOne(
          "deduped",
          payloads(mix.deduped, 2),
          (payload) => jobs.deduped.enqueue(payload, { dedupe: { key: payload.key, onConflict: "replace" } }),
          1
        ),
        alarm(payloads(1)),
        ...Array.from({ length: mix.trip }, () => FiberSet.run(background, trip(payloads(3)))),
        tells(payloads(mix.toldTogether, keys.actors), payloads(mix.toldApart, keys.actors)),
        oneByOne("timer", payloads(mix.timer, keys.actors), (payload) => tell(payload, { delay: payload.n % 500 })),
        FiberSet.run(background, oneByOne("ask", payloads(mix.ask, keys.actors), ask))
      ],
      { concurrency: "unbounded", discard: true }
    )
  )

  return { round, accepted: () => accepted, finish: FiberSet.awaitEmpty(background) }
})
