/** A pool of worker threads, started as they are needed. It knows tasks, and nothing of jobs. */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Logger from "effect/Logger"
import * as References from "effect/References"
import type * as Scope from "effect/Scope"
import * as Rules from "./rules.ts"
import type { Ending, Request, Task } from "./task.ts"
import { WorkerThread } from "./workerThread.ts"

export interface Submitted {
  readonly ending: Effect.Effect<Ending>
  /** Interrupts the task. Its `ending` comes once it has really stopped. */
  readonly interrupt: Effect.Effect<void>
}

export interface Pool {
  readonly submit: (request: Request) => Effect.Effect<Submitted>
  /** Whether a thread that takes tasks has loaded the program with this key. */
  readonly hasLoaded: (key: string) => boolean
}

/** Remembers which programs have failed to load, so that threads are not started for them in a tight loop. */
const makeBackoffs = () => {
  const failing = new Map<string, { readonly failures: number; readonly until: number }>()
  const remaining = (key: string) => Math.max(0, Math.ceil((failing.get(key)?.until ?? 0) - performance.now()))
  const record = (key: string, ending: Ending) => {
    if (ending._tag === "Returned") failing.delete(key)
    if (ending._tag !== "LoadFailed" || remaining(key) > 0) return
    const failures = (failing.get(key)?.failures ?? 0) + 1
    failing.set(key, { failures, until: performance.now() + Rules.loadBackoff(failures) })
  }
  return { remaining, record }
}

/** Longer than a thread takes to be told to stop, close its services and be terminated. */
const closeLimit = "10 seconds"

const anyTask: Rules.Needs = { alone: false, holdsConnection: false }

export const make = Effect.fnUntraced(function* (limits: Rules.Limits): Effect.fn.Return<Pool, never, Scope.Scope> {
  // Threads live in real time, whatever clock the application runs on.
  const own = Context.add(yield* Effect.context<never>(), Clock.Clock, Clock.Clock.defaultValue())
  const threads = new Set<WorkerThread>()
  const backoffs = makeBackoffs()
  /** The keys of the programs that one more thread is loading. */
  const warming = new Set<string>()
  const changed = yield* Latch.make()
  const occupied = yield* Latch.make()
  /** Tasks that run alone are first, so that the rest can be passed over as soon as the threads are full. */
  let waiting: Array<Task> = []
  let latest: Context.Context<never> = own
  let closed = false

  const enqueue = (task: Task, first: boolean) => {
    if (closed) return task.end({ _tag: "Stopped" })
    const behindAlone = task.alone || first ? waiting.findIndex((other) => !other.alone) : -1
    waiting.splice(behindAlone === -1 ? waiting.length : behindAlone, 0, task)
    changed.openUnsafe()
  }

  /** The application's loggers may have been provided inside this pool's layer, where only its tasks see them. */
  const context = () =>
    own.pipe(
      Context.add(Logger.CurrentLoggers, Context.get(latest, Logger.CurrentLoggers)),
      Context.add(References.MinimumLogLevel, Context.get(latest, References.MinimumLogLevel))
    )

  const start = (): WorkerThread => {
    const thread = new WorkerThread({
      limits,
      context,
      runFork: Effect.runForkWith(context()),
      requeue: (task) => enqueue(task, true),
      changed: () => void changed.openUnsafe()
    })
    threads.add(thread)
    thread.life.addObserver(() => threads.delete(thread))
    return thread
  }

  const active = () => Array.from(threads).filter((thread) => !thread.retired)

  const withProgram = (key: string) => active().filter((thread) => thread.loaded.has(key))

  /** Answers with whether a thread was given the task. */
  const tryToOffer = (task: Task): boolean => {
    const { holdsConnection, source, warmUp } = task.request
    const needs = { alone: task.alone, holdsConnection }
    const warm = warmUp === undefined || task.alone ? [] : withProgram(source.key)
    const place = Rules.leastLoaded(warm, needs, limits) ?? Rules.place(active(), needs, limits)
    if (place === "wait") return false
    const offer = (offered: Task) => (place === "new" ? start() : place).offer(offered)
    if (warmUp === undefined || warm.length === 0 || warm.some((thread) => thread === place)) {
      offer(task)
      return true
    }
    if (!warming.has(source.key)) {
      warming.add(source.key)
      const end = (how: Ending) => {
        backoffs.record(source.key, how)
        warming.delete(source.key)
      }
      offer({ request: warmUp, context: task.context, alone: false, end })
    }
    return false
  }

  const dispatch = () => {
    const postponed: Array<Task> = []
    let full = false
    waiting = waiting.filter((task) => {
      if (full) return true
      if (backoffs.remaining(task.request.source.key) > 0) {
        postponed.push(task)
        return false
      }
      if (tryToOffer(task)) return false
      full = !task.alone && Rules.place(active(), anyTask, limits) === "wait"
      return true
    })
    for (const task of postponed) task.end({ _tag: "Postponed", delay: backoffs.remaining(task.request.source.key) })
    // A thread that is no longer reserved can leave the pool over its size.
    const shared = active().filter((thread) => !thread.reserved)
    if (shared.length > limits.size) shared.findLast((thread) => thread.tasks === 0)?.retire()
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
      const task: Task = { request, context: submitter, alone: request.alone, end }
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

  return { submit, hasLoaded: (key) => withProgram(key).length > 0 }
})
