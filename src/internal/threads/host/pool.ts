/** A pool of worker threads, started as they are needed. It knows tasks, and nothing of jobs. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Logger from "effect/Logger"
import * as Metric from "effect/Metric"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import { monotonic } from "../../util/time.ts"
import * as Rules from "./rules.ts"
import type { Ending, Request, Task } from "./task.ts"
import { WorkerThread } from "./workerThread.ts"

export interface Submitted {
  readonly ending: Effect.Effect<Ending>
  /** Interrupts the task. Its `ending` comes once it has really stopped. */
  readonly interrupt: Effect.Effect<void>
}

/** What the tasks of one program have in common. */
export type Demand = Pick<Request, "source" | "holdsConnection" | "warmUp">

export interface Pool {
  readonly submit: (request: Request) => Effect.Effect<Submitted>
  /** How many more such tasks have a seat. After 0, `onRoom` is called once one has. */
  readonly room: (demand: Demand, onRoom: () => void) => number
  /** Gives each thread at least this many connections. One that was started with fewer is replaced. */
  readonly growTo: (connections: number) => void
}

/** Remembers which programs have failed to load, so that threads are not started for them in a tight loop. */
const makeBackoffs = (now: () => number) => {
  const failing = new Map<string, { readonly failures: number; readonly until: number }>()
  const remaining = (key: string) => Math.max(0, Math.ceil((failing.get(key)?.until ?? 0) - now()))
  const record = (key: string, ending: Ending) => {
    if (ending._tag === "Returned") failing.delete(key)
    if (ending._tag !== "LoadFailed" || remaining(key) > 0) return
    const failures = (failing.get(key)?.failures ?? 0) + 1
    failing.set(key, { failures, until: now() + Rules.loadBackoff(failures) })
  }
  return { remaining, record }
}

/** Longer than a thread takes to be told to stop, close its services and be terminated. */
const closeLimit = "10 seconds"

const anyTask: Rules.Needs = { kind: "shared", holdsConnection: false }

export const make = Effect.fnUntraced(function* (initial: Rules.Limits): Effect.fn.Return<Pool, never, Scope.Scope> {
  // Threads live in real time, whatever clock the application runs on.
  const own = Context.add(yield* Effect.context<never>(), Clock.Clock, Clock.Clock.defaultValue())
  const now = () => monotonic(Context.get(own, Clock.Clock))
  const limits = { ...initial }
  const threads = new Set<WorkerThread>()
  const backoffs = makeBackoffs(now)
  /** By key: the programs that a thread is loading ahead of their tasks, or has failed to. */
  const warmUps = new Map<string, "loading" | "failed">()
  /** The keys of the programs that have overrun a time limit. Their tasks run alone, so that they can be terminated. */
  const isolated = new Set<string>()
  /** Who was told that there is no room. */
  const refused = new Map<Demand, () => void>()
  const changed = yield* Latch.make()
  const occupied = yield* Latch.make()
  /** Tasks for the extra threads are first, so that the rest can be passed over as soon as the threads are full. */
  let waiting: Array<Task> = []
  let latest: Context.Context<never> = own
  let closed = false

  const firstShared = (): number => {
    const index = waiting.findIndex(({ kind }) => kind === "shared")
    return index === -1 ? waiting.length : index
  }

  const enqueue = (task: Task, first: boolean) => {
    if (closed) return task.end({ _tag: "Stopped" })
    waiting.splice(task.kind !== "shared" || first ? firstShared() : waiting.length, 0, task)
    changed.openUnsafe()
  }

  /** The application's loggers and metrics may have been provided inside this pool's layer, where only its tasks see them. */
  const context = () =>
    own.pipe(
      Context.add(Logger.CurrentLoggers, Context.get(latest, Logger.CurrentLoggers)),
      Context.add(Metric.MetricRegistry, Context.get(latest, Metric.MetricRegistry)),
      Context.add(References.MinimumLogLevel, Context.get(latest, References.MinimumLogLevel))
    )

  const start = (): WorkerThread => {
    const thread = new WorkerThread({
      limits,
      now,
      context,
      runFork: Effect.runForkWith(context()),
      requeue: (task) => enqueue(task, true),
      overran: (key) => void (limits.tasksPerThread > 1 && isolated.add(key)),
      changed: () => void changed.openUnsafe()
    })
    threads.add(thread)
    thread.life.addObserver(() => threads.delete(thread))
    return thread
  }

  const active = () => Array.from(threads).filter((thread) => !thread.retired)

  const withProgram = (key: string) => active().filter((thread) => thread.loaded.has(key))

  const startWarmUp = (request: Request): Task => {
    const { key } = request.source
    warmUps.set(key, "loading")
    const end = (how: Ending) => {
      backoffs.record(key, how)
      if (how._tag === "Returned") warmUps.delete(key)
      else warmUps.set(key, "failed")
    }
    return { request, context: context(), kind: "shared", end }
  }

  /** Whether a thread has loaded the program, or has tried to: if that failed, its tasks are the ones to record why. */
  const isWarm = (warmUp: Request): boolean => {
    const { key } = warmUp.source
    if (withProgram(key).length > 0) {
      if (warmUps.get(key) === "failed") warmUps.delete(key)
      return true
    }
    if (!warmUps.has(key)) enqueue(startWarmUp(warmUp), false)
    return warmUps.get(key) === "failed"
  }

  const freeSeats = ({ holdsConnection, source, warmUp }: Demand): number => {
    const kind = isolated.has(source.key) ? "alone" : "shared"
    if (kind === "shared" && warmUp !== undefined && !isWarm(warmUp)) return 0
    const queued = waiting.filter((task) => task.kind === kind)
    let seats = limits.size * Rules.seatsOf(kind, limits) - queued.length
    let connections =
      limits.size * (limits.connections - 1) - queued.filter((task) => task.request.holdsConnection).length
    for (const thread of threads) {
      if (thread.retired || thread.kind !== kind) continue
      seats -= thread.tasks
      connections -= thread.heldConnections
    }
    return Math.max(0, holdsConnection ? Math.min(seats, connections) : seats)
  }

  const room: Pool["room"] = (demand, onRoom) => {
    const seats = freeSeats(demand)
    if (seats === 0) refused.set(demand, onRoom)
    return seats
  }

  const growTo = (connections: number) => {
    if (connections <= limits.connections) return
    limits.connections = connections
    for (const thread of threads) thread.retire()
    changed.openUnsafe()
  }

  /** A task with no time limit, such as a hook's, cannot overrun one. */
  const isIsolated = ({ source, timeLimit }: Request): boolean => timeLimit !== undefined && isolated.has(source.key)

  /** Returns whether a thread was given the task. */
  const tryToOffer = (task: Task): boolean => {
    const { holdsConnection, source, warmUp } = task.request
    const needs = { kind: task.kind, holdsConnection }
    const warm = warmUp === undefined || task.kind !== "shared" ? [] : withProgram(source.key)
    const place = Rules.leastLoaded(warm, needs, limits) ?? Rules.place(active(), needs, limits)
    if (place === "wait") return false
    const offer = (offered: Task) => (place === "new" ? start() : place).offer(offered)
    if (warmUp === undefined || warm.length === 0 || warm.some((thread) => thread === place)) {
      offer(task)
      return true
    }
    if (warmUps.get(source.key) !== "loading") offer(startWarmUp(warmUp))
    return false
  }

  const dispatch = () => {
    const postponed: Array<Task> = []
    const unseated: Array<Task> = []
    let full = false
    waiting = waiting.filter((task) => {
      if (full) return true
      if (backoffs.remaining(task.request.source.key) > 0) {
        postponed.push(task)
        return false
      }
      // It was submitted before its program was isolated, and has no seat on the extra threads.
      if (task.kind !== "alone" && isIsolated(task.request)) {
        unseated.push(task)
        return false
      }
      if (tryToOffer(task)) return false
      full = task.kind === "shared" && Rules.place(active(), anyTask, limits) === "wait"
      return true
    })
    for (const task of postponed) task.end({ _tag: "Postponed", delay: backoffs.remaining(task.request.source.key) })
    for (const task of unseated) task.end({ _tag: "Stopped" })
    // An extra thread that is idle again can leave the pool over its size. It is kept if isolated programs will need it.
    const kept = active().filter(({ kind }) => kind === "shared" || (kind === "alone" && isolated.size > 0))
    if (kept.length > limits.size * (isolated.size > 0 ? 2 : 1)) kept.findLast(({ tasks }) => tasks === 0)?.retire()
    for (const [demand, onRoom] of refused) if (!closed && freeSeats(demand) > 0 && refused.delete(demand)) onRoom()
    if (Array.from(threads).some((thread) => thread.tasks > 0)) occupied.openUnsafe()
    else occupied.closeUnsafe()
  }

  const interrupt = (task: Task) => {
    if (!waiting.includes(task)) return threads.forEach((thread) => thread.interrupt(task))
    waiting = waiting.filter((other) => other !== task)
    task.end({ _tag: "Stopped" })
  }

  const submit = (request: Request) =>
    Effect.contextWith((submitter: Context.Context<never>) => {
      const ending = Deferred.makeUnsafe<Ending>()
      const end = (how: Ending) => {
        backoffs.record(request.source.key, how)
        Deferred.doneUnsafe(ending, Exit.succeed(how))
      }
      const kind = request.alone || isIsolated(request) ? "alone" : "shared"
      const task: Task = { request, context: submitter, kind, end }
      latest = submitter
      enqueue(task, false)
      return Effect.succeed({ ending: Deferred.await(ending), interrupt: Effect.sync(() => interrupt(task)) })
    })

  const close = Effect.suspend(() => {
    closed = true
    for (const task of waiting.splice(0)) task.end({ _tag: "Stopped" })
    for (const thread of threads) thread.close()
    return Fiber.awaitAll(Array.from(threads, (thread) => thread.life))
  }).pipe(
    Effect.interruptible,
    Effect.timeoutOrElse({
      duration: closeLimit,
      orElse: () => Effect.logWarning("A worker thread cannot be terminated until a blocking native call returns")
    }),
    Effect.provideContext(own)
  )

  const loop = (step: Effect.Effect<void>) =>
    Effect.forkScoped(Effect.provideContext(Effect.forever(step, { disableYield: true }), own))
  // The yield keeps a dispatch out of the middle of whatever asked for it, and lets changes gather.
  yield* loop(changed.whenOpen(Effect.yieldNow.pipe(Effect.andThen(changed.close), Effect.map(dispatch))))
  const tick = Effect.sync(() => threads.forEach((thread) => thread.tick()))
  yield* loop(occupied.whenOpen(Effect.delay(tick, Rules.tickMillis)))
  // Added last, so that it runs while the two loops still do.
  yield* Effect.addFinalizer(() => close)

  return { submit, room, growTo }
})
