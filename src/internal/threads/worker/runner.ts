/** The inside of a worker thread: starts programs on first use, and takes each task only when the event loop is free. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import { Drain, PoolTerms } from "../../engine/pool/terms.ts"
import { Roster } from "../../util/roster.ts"
import { loadModule } from "../load.ts"
import { packCause } from "../portable.ts"
import type { Address, Answer, Note, Offer, Source } from "../protocol.ts"
import * as Seats from "../seats.ts"
import { inherit } from "../telemetry.ts"

/** How a program or a task speaks to its `Peer` on the main thread. Messages arrive in the order sent. */
export interface Host<Question = unknown, News = unknown> {
  readonly ask: (question: Question) => Effect.Effect<unknown, unknown>
  readonly tell: (news: News) => void
}

/** After `windUp`, the task is no longer under its time limit and is not terminated for being slow to stop. */
export type RunTask<Input> = (input: Input, host: Host, windUp: Effect.Effect<void>) => Effect.Effect<unknown, unknown>

/** The default export of a `Source`'s module. It runs once in a thread, and its scope lasts as long as the thread. */
export type Program<Args, Input> = (args: Args, host: Host) => Effect.Effect<RunTask<Input>, unknown, Scope.Scope>

/** For this many milliseconds of a turn, a task may follow straight on from one that has ended. */
const timeSlice = 1

/**
 * Starts one task in each turn of the event loop, so that a task that blocks the loop keeps the next from being taken.
 * One that has already ended can block nothing, so the next need not wait for a turn of its own.
 */
const makeTurnstile = () => {
  const waiters: Array<(onEnd: () => void) => void> = []
  let isScheduled = false
  let turnBegan = 0
  let admitted = 0
  const admit = (): void => {
    const own = ++admitted
    waiters.shift()?.(() => {
      if (own === admitted && waiters.length > 0 && performance.now() - turnBegan < timeSlice)
        queueMicrotask(() => own === admitted && admit())
    })
  }
  const turn = (): void => {
    turnBegan = performance.now()
    admit()
    isScheduled = waiters.length > 0
    if (isScheduled) setImmediate(turn)
  }
  return (start: (typeof waiters)[number]): void => {
    waiters.push(start)
    if (!isScheduled) setImmediate(turn)
    isScheduled = true
  }
}

export const make = (options: {
  readonly seats: Seats.Seats
  readonly context: Context.Context<never>
  readonly hostFor: (address: Address) => Host
  readonly send: (note: Note) => void
}) => {
  const scope = Scope.makeUnsafe()
  const programs = new Map<string, Fiber.Fiber<RunTask<unknown>, unknown>>()
  const running = new Roster<number, Fiber.Fiber<unknown, unknown>>()
  /** From the offer on, since a drain can begin before the task is taken. */
  const drains = new Roster<number, Drain>()
  const inTurn = makeTurnstile()

  const start = Effect.fnUntraced(function* ({ args, key, module }: Source) {
    const program = (yield* Effect.promise(() => loadModule(module))).default as Program<unknown, unknown>
    return yield* Scope.provide(program(args, options.hostFor(key)), scope)
  })

  const programOf = (source: Offer["source"]): Fiber.Fiber<RunTask<unknown>, unknown> => {
    // A key comes alone only after the program has been loaded.
    if (typeof source === "string") return programs.get(source)!
    const program = programs.get(source.key) ?? Effect.runForkWith(options.context)(start(source))
    programs.set(source.key, program)
    return program
  }

  const answer = (id: number, given: Answer): void => {
    running.delete(id)
    drains.delete(id)
    try {
      options.send({ _tag: "Answered", id, answer: given })
    } catch (error) {
      // A value that cannot be cloned must not leave the main thread waiting.
      options.send({ _tag: "Answered", id, answer: { _tag: "Failed", cause: packCause(Cause.die(error)) } })
    }
  }

  const take = (offer: Offer, drain: Drain, runTask: RunTask<unknown>, onEnd: () => void): void => {
    const { id, input, origin, terms } = offer
    const end = (how: Answer): void => {
      answer(id, how)
      onEnd()
    }
    if (!Seats.take(options.seats, offer)) return end({ _tag: "Withdrawn" })
    const windUp = Effect.sync(() => Seats.windUp(options.seats, offer))
    const task = Effect.suspend(() => runTask(input, options.hostFor(id), windUp))
    const context = inherit(options.context, id, origin, options.send)
    const { concurrency, grace } = terms
    const fiber = Effect.runForkWith(Context.add(context, PoolTerms, { concurrency, grace, drain }))(task)
    running.add(id, fiber)
    fiber.addObserver((exit) =>
      end(
        Exit.isSuccess(exit)
          ? { _tag: "Returned", value: exit.value }
          : { _tag: "Failed", cause: packCause(exit.cause) }
      )
    )
  }

  const offer = (offers: ReadonlyArray<Offer>): void => {
    for (const offered of offers) {
      const drain = new Drain()
      drains.add(offered.id, drain)
      programOf(offered.source).addObserver((program) => {
        if (Exit.isSuccess(program)) inTurn((onEnd) => take(offered, drain, program.value, onEnd))
        else answer(offered.id, { _tag: "LoadFailed", cause: packCause(program.cause) })
      })
    }
  }

  const drain = (id: number) => Effect.sync(() => drains.get(id)?.begin())

  const abort = (id: number) => Effect.sync(() => running.get(id)?.interruptUnsafe())

  const close = Effect.suspend(() => Fiber.interruptAll([...running.values(), ...programs.values()])).pipe(
    Effect.andThen(Scope.close(scope, Exit.void)),
    Effect.catchCauseIf(
      (cause) => !Cause.hasInterruptsOnly(cause),
      (cause) => Effect.logWarning("A thread's services did not close cleanly", cause)
    )
  )

  return { offer, drain, abort, close }
}
