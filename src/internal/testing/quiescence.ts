/** Tells when a tree of fibers has nothing left to do but wait for one another, or for the test clock. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Pool from "effect/Pool"
import type * as Supervisor from "effect/Supervisor"
import { type AnyFiber, isDead } from "./process.ts"

export interface Quiescence {
  readonly supervisor: Supervisor.Supervisor
  /** A fiber that has waited `patience` real milliseconds for a promise or for I/O is taken to be waiting for ever. */
  readonly reached: (patience: number) => Effect.Effect<void>
  /** Whether a fiber is waiting for a promise or for I/O, and has not yet for `patience`. */
  readonly isOutside: (patience: number) => boolean
}

/** Lets the real event loop run: for one iteration if `millis` is 0, and else for a millisecond. */
export const yieldToEventLoop = (millis: number): Effect.Effect<void> =>
  Effect.callback((resume) => void (millis === 0 ? setImmediate : setTimeout)(() => resume(Effect.void)))

/** The fibers in what a fiber waits on: one for a join, several for a race or a concurrent loop. */
const fibersIn = (blockedOn: object): Array<AnyFiber> =>
  (blockedOn instanceof Set || Array.isArray(blockedOn) ? [...blockedOn] : [blockedOn]).filter(Fiber.isFiber)

export const makeQuiescence = (): Quiescence => {
  const watched = new WeakSet<AnyFiber>()
  const runnable = new Set<AnyFiber>()
  /** Only those that may be waiting for something outside the tree. */
  const blocked = new Map<AnyFiber, { readonly on: object | undefined; readonly since: number }>()

  // A pool opens its connections with the services that it was built with, so in fibers that are not watched.
  const isUnwatched = (on: object | undefined): boolean =>
    on === undefined ||
    (Pool.isPool(on)
      ? Effect.runSync(Pool.stats(on)).acquiring > 0
      : fibersIn(on).some((fiber) => !watched.has(fiber) && fiber.pollUnsafe() === undefined))

  const isOutside = (patience: number): boolean =>
    blocked.size > 0 &&
    [...blocked.values()].some(({ on, since }) => performance.now() - since < patience && isUnwatched(on))

  const isBusy = (): boolean => [...runnable].some((fiber) => !isDead(fiber))

  return {
    isOutside,
    supervisor: {
      onStart: (fiber) => {
        watched.add(fiber)
        runnable.add(fiber)
      },
      onEnd: (fiber) => runnable.delete(fiber),
      onBlock: (fiber, on) => {
        runnable.delete(fiber)
        if (Pool.isPool(on) || isUnwatched(on)) blocked.set(fiber, { on, since: performance.now() })
      },
      onUnblock: (fiber) => {
        blocked.delete(fiber)
        runnable.add(fiber)
      }
    },
    reached: Effect.fnUntraced(function* (patience) {
      // It must be idle twice in a row, since a fiber can have been woken by a task that has not run yet.
      for (let idle = 0, checks = 0; idle < 2; checks++) {
        yield* yieldToEventLoop(!isBusy() && checks > 50 && isOutside(patience) ? 1 : 0)
        idle = isBusy() || isOutside(patience) ? 0 : idle + 1
      }
    })
  }
}
