/** Tells when a tree of fibers has nothing left to do but wait for one another, or for the test clock. */
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type * as Supervisor from "effect/Supervisor"

type AnyFiber = Fiber.Fiber<unknown, unknown>

export interface Quiescence {
  readonly supervisor: Supervisor.Supervisor
  /** A fiber that has waited `patience` real milliseconds for a promise or for I/O is taken to be waiting for ever. */
  readonly reached: (patience: number) => Effect.Effect<void>
}

const nextTurn = (millis: number): Effect.Effect<void> =>
  Effect.callback((resume) => void (millis === 0 ? setImmediate : setTimeout)(() => resume(Effect.void)))

export const makeQuiescence = (): Quiescence => {
  const runnable = new Set<AnyFiber>()
  const outsideSince = new Map<AnyFiber, number>()
  const isOutside = (patience: number): boolean =>
    [...outsideSince.values()].some((since) => performance.now() - since < patience)
  return {
    supervisor: {
      onStart: (fiber) => runnable.add(fiber),
      onEnd: (fiber) => runnable.delete(fiber),
      onBlock: (fiber, blockedOn) => {
        runnable.delete(fiber)
        if (blockedOn === undefined) outsideSince.set(fiber, performance.now())
      },
      onUnblock: (fiber) => {
        outsideSince.delete(fiber)
        runnable.add(fiber)
      }
    },
    reached: Effect.fnUntraced(function* (patience) {
      // Twice running, since a fiber can have been woken by a task that has not run yet.
      for (let calm = 0, turns = 0; calm < 2; turns++) {
        yield* nextTurn(runnable.size === 0 && turns > 50 && isOutside(patience) ? 1 : 0)
        calm = runnable.size > 0 || isOutside(patience) ? 0 : calm + 1
      }
    })
  }
}
