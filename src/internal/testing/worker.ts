/** A simulated worker process. It counts the steps of its handlers, so that a fault or a delay can come between any two. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import type { SchedulerDispatcher } from "effect/Scheduler"
import type { Attempt } from "../../WorkerConfig.ts"
import type { ResolvedPool } from "../engine/config.ts"
import type { Handler, Hooks, UserEffect } from "../engine/poolEntry.ts"
import { Threads } from "../threads/inThread.ts"
import { CurrentWorkflowRun, InActivity } from "../workflows/current.ts"
import { type AnyFiber, Process } from "./process.ts"
import type { World } from "./world.ts"

/** One call of a handler or a hook. */
export interface HandlerCall {
  /** The jobs that it works. */
  readonly ids: ReadonlyArray<string>
  steps: number
  /** Runs before the step of this number. */
  readonly fault?: { readonly step: number; readonly strike: () => void } | undefined
  /** The handler waits here, as it would for I/O, and so lets others overtake it. */
  readonly delay?: { readonly step: number; readonly millis: number } | undefined
}

export const CurrentHandlerCall = Context.Reference<HandlerCall | undefined>("millrace/TestJobs/CurrentHandlerCall", {
  defaultValue: () => undefined
})

/** Between its activities a workflow only replays, and takes a pause there to mean that every branch is waiting. */
const mayBeDelayed = (fiber: AnyFiber): boolean =>
  fiber.getRef(CurrentWorkflowRun) === undefined || fiber.getRef(InActivity)

export class SimulatedWorker extends Process {
  readonly name: string
  readonly calls = new Set<HandlerCall>()
  /** Its main fiber, until it is told to stop. */
  main: AnyFiber | undefined
  private readonly world: World
  /** For the fiber that is yielding right now. */
  private delay = 0

  constructor(world: World, name: string) {
    super(world)
    this.world = world
    this.name = name
  }

  override shouldYield(fiber: AnyFiber): boolean {
    if (this.state !== "up") return true
    const call = this.calls.size === 0 ? undefined : fiber.getRef(CurrentHandlerCall)
    if (call === undefined) return super.shouldYield(fiber)
    const step = call.steps++
    if (step === call.fault?.step) call.fault.strike()
    if (step === call.delay?.step && mayBeDelayed(fiber)) this.delay = call.delay.millis
    return this.delay > 0 || this.state !== "up" || fiber.currentOpCount >= fiber.cache.maxOpsBeforeYield
  }

  private readonly dispatcher: SchedulerDispatcher = {
    scheduleTask: (task) => {
      if (this.delay > 0) this.world.after(this.delay, () => this.run(task))
      else this.world.scheduleTask(() => this.run(task))
      this.delay = 0
    },
    flush: () => {}
  }

  override makeDispatcher(): SchedulerDispatcher {
    return this.dispatcher
  }

  during<A, E>(
    call: HandlerCall,
    effect: Effect.Effect<A, E>,
    onExit?: (exit: Exit.Exit<A, E>) => void
  ): Effect.Effect<A, E> {
    this.calls.add(call)
    return Effect.onExit(Effect.provideService(effect, CurrentHandlerCall, call), (exit) => {
      this.calls.delete(call)
      onExit?.(exit)
      return Exit.void
    })
  }
}

const attemptsOf = ({ mode }: Handler, input: unknown, attempt: Attempt | undefined): Array<Attempt> =>
  attempt && (mode === "make" || mode === "transactional")
    ? [attempt]
    : ([input].flat() as Array<{ readonly attempt: Attempt }>).map((claim) => claim.attempt)

/** Passes each call of the pools' handlers to `onAttempt`, and of their hooks to `onHook`. */
export const watchPools = (
  pools: ReadonlyArray<ResolvedPool>,
  onAttempt: (name: string, attempts: ReadonlyArray<Attempt>, effect: UserEffect) => UserEffect,
  onHook: (effect: UserEffect) => UserEffect
): Array<ResolvedPool> => {
  // What is not an Effect is left for the engine to refuse.
  const watch = (returned: UserEffect, wrap: typeof onHook) => (Effect.isEffect(returned) ? wrap(returned) : returned)
  const watchHook = <Event>(hook: ((event: Event) => UserEffect) | undefined) =>
    hook && ((event: Event) => watch(hook(event), onHook))
  const watchHooks = (hooks: Hooks): Hooks => ({
    onSuccess: watchHook(hooks.onSuccess),
    onRetry: watchHook(hooks.onRetry),
    onDeadLetter: watchHook(hooks.onDeadLetter)
  })
  const watchHandler = (config: Handler): Handler => ({
    ...config,
    hooks: config.hooks && watchHooks(config.hooks),
    handler: (input, attempt) =>
      watch(config.handler(input, attempt), (effect) =>
        onAttempt(config.name, attemptsOf(config, input, attempt), effect)
      )
  })
  // A config that was made for threads refuses a replaced handler, so that is watched once it has been checked.
  const watchThreads = Effect.updateService(Threads, (threads) => ({
    makeExecutor: (config, placement) => threads.makeExecutor(watchHandler(config), placement)
  }))
  return pools.map((pool) => ({
    ...pool,
    handlers: pool.handlers.map(({ makeExecutor, ...entry }) =>
      makeExecutor
        ? // Every simulated process has `Threads`.
          { ...entry, makeExecutor: (config) => watchThreads(makeExecutor(config)) as ReturnType<typeof makeExecutor> }
        : { ...entry, config: watchHandler(entry.config) }
    )
  }))
}
