/** Handles the actors that this process has handlers for, in the shards that it owns. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Metric from "effect/Metric"
import * as Random from "effect/Random"
import * as References from "effect/References"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { hostname } from "node:os"
import { addressOf, shardCount, shardOf } from "../store/mailbox.ts"
import type { Store } from "../store/Store.ts"
import { makeAlarm } from "../util/alarm.ts"
import { uniqueId } from "../util/ids.ts"
import { doubling, monotonic, RealClock } from "../util/time.ts"
import { ActiveActor, type HostedBehaviour, type HostContext } from "./activeActor.ts"
import type { Behaviour } from "./behaviour.ts"
import { invalid } from "./definition.ts"
import { Inbox } from "./inbox.ts"
import { topics } from "./message.ts"
import { Timings } from "./timings.ts"

export interface HostOptions {
  /** How many turns may hold a connection. */
  readonly concurrency: number
  /** Unset if this process handles every shard. */
  readonly runner?: { readonly address: string; readonly owns: (shard: number) => boolean } | undefined
}

const allShards = Array.from({ length: shardCount }, (_, shard) => shard)

const gauge = (name: string, description: string, actor: string) =>
  Metric.gauge(`millrace_actor_${name}`, { description, attributes: { actor } })

export const makeHost = Effect.fnUntraced(function* (
  store: Store,
  { concurrency, runner }: HostOptions,
  deliver: HostContext["deliver"]
) {
  const { mailbox, signals, capabilities } = store
  const timings = yield* Timings
  const clock = yield* RealClock
  const random = yield* Random.Random
  const services = Context.omit(Scope.Scope)(yield* Effect.context<never>())
  const identity = { id: yield* uniqueId, host: hostname(), pid: process.pid, address: runner?.address ?? null }
  const behaviours = new Map<string, HostedBehaviour>()
  const alarm = makeAlarm()
  const warned = new Set<string>()
  /** What the store was last told that this host handles. */
  let announced = { actors: new Array<string>(), shards: new Array<number>(), changes: 0 }
  /** How often handlers have come or gone. */
  let changes = 0
  let isAnnouncementDue = false

  const hostContext: HostContext = {
    store,
    maxIdle: timings.transactionExpiry,
    now: () => monotonic(clock),
    random: () => random.nextDoubleUnsafe(),
    slots: Semaphore.makeUnsafe(concurrency),
    suspects: Semaphore.makeUnsafe(1),
    detach: Effect.runForkWith(services),
    deliver,
    changed: (actor) => void ((inbox.isFull || inbox.wants(actor)) && alarm.ring()),
    warn: (text) => Effect.suspend(() => (warned.size < warned.add(text).size ? Effect.logWarning(text) : Effect.void))
  }
  const inbox = new Inbox((key) => new ActiveActor(key, hostContext))
  const handles = (key: string) => behaviours.has(addressOf(key).actor) && (runner?.owns(shardOf(key)) ?? true)

  /** Records this host's shards. That comes before any work in a new shard, since the record is how a crash is detected. */
  const announce = Effect.gen(function* () {
    const actors = [...behaviours.keys()]
    const shards = actors.length === 0 ? [] : allShards.filter((shard) => runner?.owns(shard) ?? true)
    const isChanged = changes !== announced.changes || shards.join() !== announced.shards.join()
    const next = { actors, shards, changes }
    if (!isChanged && !isAnnouncementDue) return
    isAnnouncementDue = false
    yield* mailbox.announce(
      { ...identity, actors, shards },
      shards.filter((shard) => !announced.shards.includes(shard))
    )
    announced = next
    if (!isChanged) return
    // A turn that is running goes on: the fence decides between it and the shard's new host.
    for (const [key, actor] of inbox.actors) {
      if (!actors.includes(addressOf(key).actor) || !shards.includes(shardOf(key))) actor.stopped = "put off"
    }
    inbox.rescan()
  })

  const read = Effect.gen(function* () {
    yield* announce
    const { actors, shards } = announced
    if (shards.length === 0) return false
    const request = inbox.nextRequest()
    const result = yield* mailbox.read({ ...request, actors, shards: runner && shards })
    for (const actor of inbox.accept(request, result)) {
      const behaviour = behaviours.get(addressOf(actor.key).actor)
      if (behaviour) actor.start(behaviour)
      else actor.stopped = "reload"
    }
    return inbox.isBehind
  })

  let failures = 0
  const round = Effect.matchCauseEffect(read, {
    onSuccess: (isBehind) => {
      failures = 0
      return alarm.wait(isBehind ? 0 : capabilities.shared ? timings.poll : Infinity)
    },
    onFailure: Effect.fnUntraced(function* (cause) {
      // After a failover, the new primary may use the same transaction ids again.
      inbox.rescan()
      if (++failures === 1) yield* Effect.logWarning("Actors are waiting for the database", cause)
      yield* Effect.sleep(doubling(failures, 20_000) / 10)
    })
  })

  const report = Effect.sync(() => {
    isAnnouncementDue = true
    inbox.retryPutOff()
    alarm.ring()
  })

  const measured = new Set<string>()
  const measure = Effect.gen(function* () {
    const hosts = yield* mailbox.hosts
    const backlog = new Map((yield* mailbox.backlog).map((row) => [row.name, row]))
    for (const name of [...backlog.keys(), ...behaviours.keys()]) measured.add(name)
    for (const name of measured) {
      const { waiting = 0, oldestWaitingMs = 0 } = backlog.get(name) ?? {}
      yield* Metric.update(gauge("messages_waiting", "Messages in the mailboxes, in all processes", name), waiting)
      yield* Metric.update(
        gauge("oldest_message_seconds", "The age of the oldest of them", name),
        oldestWaitingMs / 1000
      )
      const hosting = hosts.filter(({ actors }) => actors.includes(name)).length
      yield* Metric.update(gauge("hosts", "Live processes that have its handlers", name), hosting)
      if (waiting === 0 || behaviours.has(name)) continue
      yield* hostContext.warn(
        `Messages are waiting for actor "${name}", which has no handlers here. Provide its toLayer.`
      )
    }
  })

  // Without this, the next host of these shards would take the record for a crash.
  yield* Effect.addFinalizer(() =>
    Effect.ignore(Effect.timeout(Effect.interruptible(mailbox.leave(identity.id)), 1000))
  )
  yield* signals.subscribe(topics.messages, ({ subject }) => {
    if (subject !== undefined) inbox.actors.get(subject)?.resting?.openUnsafe()
    alarm.ring()
  })
  yield* Effect.forkScoped(Effect.forever(round))
  if (capabilities.shared) {
    const every = (millis: number, duty: Effect.Effect<void, unknown>) =>
      Effect.forkScoped(Effect.forever(Effect.delay(Effect.ignore(duty), millis)))
    yield* every(timings.report, report)
    yield* every(2 * timings.report, measure)
    yield* every(timings.retention / 60, mailbox.prune(timings.retention))
  }

  const register = Effect.fnUntraced(function* (behaviour: Behaviour) {
    const { name } = behaviour.definition
    if (behaviours.has(name)) return yield* Effect.die(invalid(name, ["it has two sets of handlers: keep one toLayer"]))
    // A turn's transaction would otherwise make spans for statements that are never sent.
    const context = Context.add(Context.merge(services, behaviour.context), References.TracerEnabled, false)
    const hosted = {
      ...behaviour,
      fork: yield* Effect.provideContext(FiberSet.makeRuntime(), context),
      isClosed: false
    }
    const setOpen = (isOpen: boolean) =>
      Effect.sync(() => {
        hosted.isClosed = !isOpen
        if (isOpen) behaviours.set(name, hosted)
        else behaviours.delete(name)
        changes++
        alarm.ring()
      })
    yield* Effect.acquireRelease(setOpen(true), () => setOpen(false))
  })

  return { register, handles, wake: alarm.ring }
})
