/** Tells when a tree of fibers has nothing left to do but wait for one another, or for the test clock. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Pool from "effect/Pool"
import type * as Supervisor from "effect/Supervisor"

type AnyFiber = Fiber.Fiber<unknown, unknown>

export interface Quiescence {
  readonly supervisor: Supervisor.Supervisor
  /** A fiber that has waited `patience` real milliseconds for a promise or for I/O is taken to be waiting for ever. */
  readonly reached: (patience: number) => Effect.Effect<void>
}

const nextTurn = (millis: number): Effect.Effect<void> =>
  Effect.callback((resume) => void (millis === 0 ? setImmediate : setTimeout)(() => resume(Effect.void)))

/** The fibers in what a fiber waits on: one for a join, several for a race or a concurrent loop. */
const fibersIn = (blockedOn: object): Array<AnyFiber> =>
  (blockedOn instanceof Set || Array.isArray(blockedOn) ? [...blockedOn] : [blockedOn]).filter(Fiber.isFiber)

export const makeQuiescence = (): Quiescence => {
  const watched = new WeakSet<AnyFiber>()
  const runnable = new Set<AnyFiber>()
  const blocked = new Map<AnyFiber, { readonly on: object | undefined; readonly since: number }>()

  // A pool opens its connections with the services that it was built with, so in fibers that are not watched.
  const isBeyondSight = (on: object | undefined): boolean =>
    on === undefined ||
    (Pool.isPool(on)
      ? Effect.runSync(Pool.stats(on)).acquiring > 0
      : fibersIn(on).some((fiber) => !watched.has(fiber) && fiber.pollUnsafe() === undefined))

  const isOutside = (patience: number): boolean =>
    [...blocked.values()].some(({ on, since }) => performance.now() - since < patience && isBeyondSight(on))

  return {
    supervisor: {
      onStart: (fiber) => {
        watched.add(fiber)
        runnable.add(fiber)
      },
      onEnd: (fiber) => runnable.delete(fiber),
      onBlock: (fiber, on) => {
        runnable.delete(fiber)
        blocked.set(fiber, { on, since: performance.now() })
      },
      onUnblock: (fiber) => {
        blocked.delete(fiber)
        runnable.add(fiber)
      }
    },
    reached: Effect.fnUntraced(function* (patience) {
      // Two turns in a row, since a fiber can have been woken by a task that has not run yet.
      for (let calm = 0, turns = 0; calm < 2; turns++) {
        yield* nextTurn(runnable.size === 0 && turns > 50 && isOutside(patience) ? 1 : 0)
        calm = runnable.size > 0 || isOutside(patience) ? 0 : calm + 1
      }
    })
  }
}
