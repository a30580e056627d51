/** The inside of a worker thread: starts programs on first use, and runs their tasks one turn of the loop apart. */
import * as Cause from "effect/Cause"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import { Drain, PoolTerms } from "../../engine/pool/terms.ts"
import { loadModule } from "../load.ts"
import { packCause } from "../portable.ts"
import type { Address, Answer, Offer, Source } from "../protocol.ts"
import * as Seats from "../seats.ts"
import { inherit, type Telemetry } from "../telemetry.ts"

/** How a program or a task speaks to its `Peer` on the main thread. Messages arrive in the order sent. */
export interface Host<Question = unknown, News = unknown> {
  readonly ask: (question: Question) => Effect.Effect<unknown, unknown>
  readonly tell: (news: News) => void
}

/** After `windUp`, the task is no longer under its time limit and is not terminated for being slow to stop. */
export type RunTask<Input> = (input: Input, host: Host, windUp: Effect.Effect<void>) => Effect.Effect<unknown, unknown>

/** The default export of a `Source`'s module. It runs once in a thread, and its scope lasts as long as the thread. */
export type Program<Args, Input> = (args: Args, host: Host) => Effect.Effect<RunTask<Input>, unknown, Scope.Scope>

/** Lets one waiter go on in each turn of the event loop, so a task that blocks the loop keeps the next from starting. */
const makeTurnstile = (): Effect.Effect<void> => {
  const waiters: Array<(turn: Effect.Effect<void>) => void> = []
  const admit = () => {
    waiters[0]?.(Effect.void)
    waiters.shift()
    if (waiters.length > 0) setImmediate(admit)
  }
  return Effect.callback((resume) => {
    if (waiters.push(resume) === 1) setImmediate(admit)
  })
}

export const make = (options: {
  readonly seats: Seats.Seats
  readonly context: Context.Context<never>
  readonly hostFor: (address: Address) => Host
  readonly send: (telemetry: Telemetry) => void
}) => {
  const scope = Scope.makeUnsafe()
  const programs = new Map<string, Fiber.Fiber<RunTask<unknown>, unknown>>()
  const running = new Map<number, Fiber.Fiber<unknown, unknown>>()
  /** From the offer on, since a drain can begin before the task is taken. */
  const drains = new Map<number, Drain>()
  const nextTurn = makeTurnstile()

  const start = Effect.fnUntraced(function* ({ args, key, module }: Source) {
    const program = (yield* Effect.promise(() => loadModule(module))).default as Program<unknown, unknown>
    return yield* Scope.provide(program(args, options.hostFor(key)), scope)
  })

  const programOf = (source: Source) => {
    const program = programs.get(source.key) ?? Effect.runForkWith(options.context)(start(source))
    programs.set(source.key, program)
    return Fiber.await(program)
  }

  const take = Effect.fnUntraced(function* (offer: Offer, drain: Drain): Effect.fn.Return<Answer> {
    const program = yield* programOf(offer.source)
    if (Exit.isFailure(program)) return { _tag: "LoadFailed", cause: packCause(program.cause) }
    yield* nextTurn
    if (!Seats.take(options.seats, offer)) return { _tag: "Withdrawn" }
    const windUp = Effect.sync(() => Seats.windUp(options.seats, offer))
    const task = Effect.suspend(() => program.value(offer.input, options.hostFor(offer.id), windUp))
    const context = inherit(options.context, offer.id, offer.origin, options.send)
    const fiber = Effect.runForkWith(Context.add(context, PoolTerms, { ...offer.terms, drain }))(task)
    running.set(offer.id, fiber)
    const exit = yield* Fiber.await(fiber)
    running.delete(offer.id)
    return Exit.isSuccess(exit)
      ? { _tag: "Returned", value: exit.value }
      : { _tag: "Failed", cause: packCause(exit.cause) }
  })

  const run = (offer: Offer): Effect.Effect<Answer> =>
    Effect.suspend(() => {
      const drain = new Drain()
      drains.set(offer.id, drain)
      return Effect.ensuring(
        take(offer, drain),
        Effect.sync(() => drains.delete(offer.id))
      )
    })

  const drain = (id: number) => Effect.sync(() => drains.get(id)?.begin())

  const abort = (id: number) => Effect.sync(() => running.get(id)?.interruptUnsafe())

  const close = Effect.suspend(() => Fiber.interruptAll([...running.values(), ...programs.values()])).pipe(
    Effect.andThen(Scope.close(scope, Exit.void)),
    Effect.catchCauseIf(
      (cause) => !Cause.hasInterruptsOnly(cause),
      (cause) => Effect.logWarning("A thread's services did not close cleanly", cause)
    )
  )

  return { run, drain, abort, close }
}
