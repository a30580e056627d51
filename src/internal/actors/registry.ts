/** The behaviours that this process has. They come and go with their layers, while messages may arrive at any time. */
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Latch from "effect/Latch"
import * as Scope from "effect/Scope"
import { show } from "../util/options.ts"
import type { Behaviour } from "./behaviour.ts"
import { invalid } from "./definition.ts"

export interface Registry {
  readonly register: (actor: string, behaviour: Behaviour) => Effect.Effect<void, never, Scope.Scope>
  /** Waits for the actor's behaviour. If its layer closes meanwhile, the work is interrupted and waits for another. */
  readonly use: <A>(actor: string, work: (behaviour: Behaviour) => Effect.Effect<A>) => Effect.Effect<A>
}

interface Entry {
  current?: { readonly behaviour: Behaviour; readonly scope: Scope.Scope } | undefined
  readonly present: Latch.Latch
  warned: boolean
}

/** Longer than the layers of a starting process take. */
const patience = "10 seconds"

export const makeRegistry = (): Registry => {
  const entries = new Map<string, Entry>()
  const entryOf = (actor: string): Entry => {
    const entry = entries.get(actor) ?? { present: Latch.makeUnsafe(), warned: false }
    entries.set(actor, entry)
    return entry
  }

  const register = Effect.fnUntraced(function* (actor: string, behaviour: Behaviour) {
    const entry = entryOf(actor)
    if (entry.current) return yield* Effect.die(invalid(actor, ["it has two sets of handlers: keep one toLayer"]))
    entry.current = { behaviour, scope: yield* Scope.fork(yield* Effect.scope, "parallel") }
    yield* Effect.addFinalizer(() =>
      Effect.sync(() => {
        entry.current = undefined
        entry.present.closeUnsafe()
      })
    )
    yield* entry.present.open
  })

  const arrival = Effect.fnUntraced(function* (actor: string, entry: Entry) {
    if (entry.warned) return yield* entry.present.await
    entry.warned = true
    const warning = `Messages are waiting for actor ${show(actor)}, which has no handlers here. Provide its toLayer.`
    yield* Effect.timeoutOrElse(entry.present.await, { duration: patience, orElse: () => Effect.logWarning(warning) })
  })

  const use = Effect.fnUntraced(function* <A>(actor: string, work: (behaviour: Behaviour) => Effect.Effect<A>) {
    const entry = entryOf(actor)
    while (true) {
      const { current } = entry
      if (current === undefined) {
        yield* arrival(actor, entry)
        continue
      }
      const exit = yield* Effect.acquireUseRelease(
        Effect.forkIn(work(current.behaviour), current.scope),
        Fiber.await,
        Fiber.interrupt
      )
      if (Exit.isSuccess(exit) || entry.current === current) return yield* exit
    }
  })

  return { register, use }
}
