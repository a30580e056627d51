/**
 * Signals between processes, over LISTEN and NOTIFY on a channel named after the schema. A payload is
 * `sender:topic:subject`, with an empty subject for all of them.
 */
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Queue from "effect/Queue"
import type * as Scope from "effect/Scope"
import { StoreError } from "../../../Errors.ts"
import { makeAlarm } from "../../util/alarm.ts"
import { uniqueId } from "../../util/ids.ts"
import { inRealTime } from "../../util/time.ts"
import { makeLocalSignals, type Signals } from "../signals.ts"
import { toStoreError } from "../sqlError.ts"
import type { Connections } from "./connections.ts"
import { columnOf } from "./values.ts"

/** The least time between two NOTIFYs of one process. Signals in between go out together. */
const gap = 3

const silent = (): Effect.Effect<never, StoreError> =>
  Effect.fail(
    new StoreError({
      message: "A test notification did not arrive. The connection is dead, or goes through a transaction pooler.",
      retryable: true
    })
  )

export interface Notifications extends Signals {
  /** How many calls of `listen` are under way, and how many of them are known to hear. */
  readonly listeners: Readonly<Record<"started" | "hearing", number>>
  /**
   * Runs a statement that commits by itself, and signals its queues. If this process has been quiet, the statement is
   * given a payload to NOTIFY with, which saves its jobs a round trip.
   */
  readonly after: <A, E>(
    queues: ReadonlySet<string | undefined>,
    statement: (payload: string | null) => Effect.Effect<A, E>
  ) => Effect.Effect<A, E>
}

export const makeNotifications = Effect.fnUntraced(function* (
  channel: string,
  engine: Connections,
  listener: Connections
): Effect.fn.Return<Notifications, never, Scope.Scope> {
  const self = yield* uniqueId
  const local = makeLocalSignals()
  const unsent = new Set<string>()
  const alarm = makeAlarm()
  const listeners = { started: 0, hearing: 0 }
  const countAs = (state: keyof typeof listeners) =>
    Effect.acquireRelease(
      Effect.sync(() => listeners[state]++),
      () => Effect.sync(() => listeners[state]--)
    )
  let signalledAt = -Infinity

  const notify = (payloads: ReadonlyArray<string>): Effect.Effect<unknown, StoreError> =>
    engine.query("select count(pg_notify($1, payload)) from unnest($2::text[]) as payload", [
      channel,
      columnOf(payloads, (payload) => `${self}:${payload}`)
    ])

  // Sent apart from the transaction that caused them: NOTIFY takes a lock that makes all its commits go one by one.
  const flush = Effect.suspend(() => {
    const payloads = [...unsent]
    unsent.clear()
    return payloads.length === 0
      ? Effect.void
      : Effect.onInterrupt(Effect.ignore(notify(payloads)), () =>
          Effect.sync(() => payloads.forEach((payload) => unsent.add(payload)))
        )
  })
  yield* Effect.addFinalizer(() => Effect.timeoutOption(Effect.interruptible(flush), "1 second"))
  yield* Effect.forkScoped(Effect.forever(alarm.wait().pipe(Effect.andThen(flush), Effect.andThen(Effect.sleep(gap)))))

  const listen = Effect.fnUntraced(
    function* (checkEvery: number, onListening: Effect.Effect<void>) {
      yield* countAs("started")
      const notifications = yield* Effect.mapError(listener.client.listen(channel), toStoreError)
      const heard = Latch.makeUnsafe(false)
      const receive = Effect.map(Effect.mapError(Queue.takeAll(notifications), toStoreError), (received) => {
        heard.openUnsafe()
        for (const { payload } of received) {
          const [, sender, topic, subject] = /^([^:]*):([^:]*):(.*)$/s.exec(payload) ?? []
          if (sender !== self) local.send({ topic, subject: subject || undefined })
        }
      })
      const check = Effect.gen(function* () {
        heard.closeUnsafe()
        yield* notify(["test:"])
        yield* Effect.timeoutOrElse(heard.await, { duration: checkEvery, orElse: silent })
      })
      const watch = Effect.gen(function* () {
        // Whatever was signalled while nobody listened has been missed.
        local.sendAll()
        yield* check
        yield* countAs("hearing")
        yield* onListening
        while (true) {
          heard.closeUnsafe()
          yield* Effect.sleep(checkEvery)
          if (!heard.isOpen()) yield* check
        }
      })
      return yield* Effect.raceFirst(Effect.forever(receive), Effect.forever(watch))
    },
    Effect.scoped,
    inRealTime
  )

  const send: Signals["send"] = (signal) => {
    local.send(signal)
    unsent.add(`${signal.topic}:${signal.subject ?? ""}`)
    alarm.ring()
  }

  return {
    send,
    after: (queues, statement) => {
      const carried = queues.size === 1 && performance.now() - signalledAt > gap
      signalledAt = performance.now()
      return Effect.map(statement(carried ? `${self}:jobs:${[...queues][0] ?? ""}` : null), (answer) => {
        for (const queue of queues) (carried ? local.send : send)({ topic: "jobs", subject: queue })
        return answer
      })
    },
    listeners,
    subscribe: local.subscribe,
    listen
  }
}, inRealTime)
