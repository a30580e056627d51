/** A process's part in the actors: a sender and, unless it is only a client, a host. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Store } from "../store/Store.ts"
import type { Behaviour } from "./behaviour.ts"
import { type HostOptions, makeHost } from "./host.ts"
import { startMessageJobs } from "./messageJobs.ts"
import { makeSender, type Sender } from "./sender.ts"

/** The service that `Actor.layer` and `TestJobs.layer` provide. Its members are internal: use `Actor`. */
export class Actors extends Context.Service<
  Actors,
  Sender & {
    readonly store: Store
    /** Handles an actor's messages until the scope closes. */
    readonly register: (behaviour: Behaviour) => Effect.Effect<void, never, Scope.Scope>
  }
>()("millrace/Actors") {}

/** Builds the service on any store. With no `hosting`, it only sends messages. */
export const makeActors = Effect.fnUntraced(function* (
  store: Store,
  hosting: HostOptions | undefined
): Effect.fn.Return<Actors["Service"], never, Scope.Scope> {
  const host = hosting && (yield* makeHost(store, hosting, (ask, reply) => sender.deliver(ask, reply)))
  const sender: Effect.Success<ReturnType<typeof makeSender>> = yield* makeSender(store, host)
  const { tell, ask } = sender
  if (host === undefined) return { store, tell, ask, register: () => Effect.void }

  const context = yield* Effect.context<Scope.Scope>()
  const started = yield* Effect.cached(Effect.setContext(startMessageJobs(store, tell), context))
  // In memory, not until there is an actor, so that a test of jobs alone has no pool that it did not start.
  if (store.capabilities.shared) yield* started
  return { store, tell, ask, register: (behaviour) => Effect.andThen(started, host.register(behaviour)) }
})

export const inMemory: HostOptions = { concurrency: Infinity }
